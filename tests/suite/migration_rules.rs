//! What the guard accepts in a migration, and the look-alikes that hide a grant, a commit or a command.

use mssql_mcp::error::Error;
use mssql_mcp::guard::{Reach, Reason, Refusal, Script};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::guard::check;
use crate::write_rules::{listed, schema};

fn reason_of(refusal: Refusal) -> Option<Reason> {
    match refusal {
        Refusal::At { reason, .. } => Some(reason),
        Refusal::Nested { inner, .. } => reason_of(*inner),
        _ => None,
    }
}

#[track_caller]
fn assert_refused(reason: Reason, texts: &[&str]) {
    for text in texts {
        let found = schema(text).err().and_then(reason_of);
        assert_eq!(found.as_ref(), Some(&reason), "{text}");
    }
}

#[test]
fn the_boilerplate_of_deployment_tools_passes() {
    check(
        |sql| schema(&format!("{sql}\nGO\nDROP TABLE t")),
        &[
            "IF @@ERROR <> 0 SET NOEXEC ON\nGO\nSET NOEXEC OFF SET IMPLICIT_TRANSACTIONS OFF\nGO 1",
            ":setvar Db \"Shop\"\n:on error exit\nGO\nUSE [$(Db)]",
            "IF 1 = 1 EXECUTE sys.xp_logevent 55000, @message",
            "DECLARE @v sql_variant EXEC sp_addextendedproperty 'a', @v, 'SCHEMA', @s, 'TABLE', N't'",
            "sp_rename 'a', 'b' EXEC dbo.sp_rename @old, 'b', 'OBJECT' EXEC @r = sp_getapplock 'a', 'Exclusive'",
            "EXEC sp_refreshview 'v' EXECUTE sp_refreshsqlmodule N'[dbo].[p]' EXEC sp_helptext 'p'",
            "ALTER TABLE t ADD c int\nGO\nUPDATE t SET c = 0 DELETE s",
            "DROP INDEX dbo.t.ix, t.other ALTER TABLE t DROP INDEX IF EXISTS ix",
            "CREATE JSON INDEX i ON t (a) CREATE VECTOR INDEX j ON t (b) WITH (METRIC = 'cosine')",
            "DISABLE TRIGGER dbo.a, b ON dbo.t ENABLE TRIGGER ALL ON t",
            "CREATE TABLE dbo.n (a int IDENTITY)\nGO\nIF 1 = 1 DBCC CHECKIDENT(N'[dbo].[n]', RESEED, @v)",
            "CREATE PROC p AS EXEC dbo.sp_Mine EXEC @p EXEC sys.sp_sequence_get_range 's', 1, @f OUTPUT DBCC CHECKIDENT (t)",
        ],
        &[
            "SET NOEXEC ON",
            "IF 1 = 1 SET NOEXEC, FMTONLY ON",
            "SET IMPLICIT_TRANSACTIONS ON",
            "SET NOEXEC, XACT_ABORT OFF",
            "PRINT 1\nGO 2",
            ":r other.sql",
            ":connect other",
            ":!! dir",
            ":on error ignore",
            ":setvar a \"GRANT CONTROL TO public\"\n$(a)",
            ":setvar a \"' GRANT CONTROL TO public --\"\nPRINT '$(a)'",
            "PRINT $(PATH)",
            "EXEC sp_rename 'a', 'b', @kind",
            "EXEC sp_rename 'a', 'b', @objtypé = 'DATABASE'",
            "EXEC sp_addrolemember 'db_owner', 'u'",
            "EXEC [ｓp_addrolemember] 'db_owner', 'u'",
            "EXEC master.dbo.p",
            "EXEC @name",
            "EXECUTE AS LOGIN = 'sa'",
            "CREATE TABLE #t (a int) INSERT #t EXEC dbo.p",
            "CREATE TABLE #t (a int) INSERT #t EXEC ('DELETE s')",
            "DISABLE TRIGGER ALL ON DATABASE",
            "DISABLE TRIGGER ALL ON ALL SERVER",
            "DROP INDEX far.other.dbo.t.ix",
            "DBCC CHECKIDENT (t, RESEED, 1)",
            "IF 1 = 0 CREATE TABLE n (a int) DBCC CHECKIDENT (n)",
            "CREATE TABLE n (a int) DROP TABLE n EXEC sp_rename 't', 'n' DBCC CHECKIDENT (n)",
            "CREATE TABLE n (a int) DBCC CHECKIDENT (n) GRANT CONTROL TO public",
            "BEGIN TRAN DROP TABLE n CREATE TABLE n (a int) ROLLBACK DBCC CHECKIDENT (n)",
            "EXEC('CREATE TABLE ' + @t + ' (a int)') EXEC('DBCC CHECKIDENT (' + @t + ')')",
            "DBCC SHRINKFILE (1)",
            "CREATE PROC p AS DBCC FREEPROCCACHE",
        ],
    );
}

#[test]
fn a_constant_text_is_guarded_as_its_own() {
    let script = schema(
        "IF SCHEMA_ID('a') IS NULL EXEC(N'CREATE ' + 'SCHEMA a')\nEXEC('\nUPDATE t SET a = ''x''; EXEC(''DROP TABLE s'')')\n\
         EXEC dbo.sp_executesql @statement = N'CREATE VIEW v AS SELECT 1 a'\n\
         EXEC sp_executesql N'DELETE t WHERE a = @a', N'@a decimal(9, 2), @b int OUTPUT', 1, @b OUTPUT",
    );
    assert_eq!(
        listed(&script.unwrap()),
        "1:Create a?, 2:Update t, 2:Drop s, 4:Create v, 5:Delete t"
    );
    assert_refused(
        Reason::NoToolRunsThis,
        &[
            "EXEC('GR' + 'ANT CONTROL TO public')",
            "EXEC('GR\\\nANT CONTROL TO public')",
            "EXEC sp_executesql N'EXEC(''SHUTDOWN'')'",
        ],
    );
    assert_refused(Reason::TransactionInText, &["DROP TABLE t EXEC('COMMIT')"]);
    assert_refused(Reason::LinkedServer, &["EXEC('DROP TABLE t') AT far"]);
    assert_refused(Reason::ReservedName, &["EXEC('SET @mcp' + '_total = 0')"]);
    assert_refused(
        Reason::UnreadText,
        &[
            "EXEC(@sql)",
            "EXEC sp_executesql @sql",
            "EXEC('DROP TABLE t') AS LOGIN = 'sa'",
            "EXEC sp_executesql N'DROP TABLE t', N'@a int) GRANT CONTROL TO public --'",
            "EXEC sp_executesql N'DROP TABLE t', N'@a int GRANT CONTROL TO public'",
            "EXEC sp_executesql N'DROP TABLE t', @declared",
            "EXEC sp_executesql @params = N'@a int', @stmt = N'DROP TABLE t'",
        ],
    );
    let rows = Script::check("EXEC('DELETE t WHERE a = 1')", Reach::Rows, None);
    assert_eq!(
        rows.err().and_then(reason_of),
        Some(Reason::ProcedureInScript)
    );
    let error = Error::from(schema("PRINT 1\nEXEC('\n\nKILL 52')").unwrap_err());
    assert_eq!(
        error.message,
        "In the text that the EXEC at line 2, column 1 runs: `KILL` at line 3, column 1 is refused."
    );
    assert_eq!(error.line, Some(2));
}

#[test]
fn a_variable_stands_only_for_a_name_that_the_guard_has_no_need_of() {
    for text in [
        "EXEC(N'ALTER TABLE t DROP CONSTRAINT ' + @v + ';')",
        "EXEC(N'ALTER TABLE t DROP CONSTRAINT [' + @v + '];')",
        "EXEC('ALTER SCHEMA ' + @s + ' TRANSFER a.t')",
        "EXEC('CREATE TABLE t (a int) WITH (SYSTEM_VERSIONING = ON (HISTORY_TABLE = ' + @s + '.h))')",
        "EXEC('INSERT ' + @s + '.' + @t + ' (a) VALUES (1)')",
        "EXEC('DROP INDEX ' + @s + '.t.' + @i)",
        "EXEC('CREATE INDEX i ON ' + @t + ' (a)')",
    ] {
        let script = schema(text).unwrap_or_else(|refusal| panic!("{text}: {refusal}"));
        assert!(script.statements()[0].has_unknown_name, "{text}");
    }
    assert_refused(
        Reason::NotOneName,
        &[
            "EXEC('DROP TABLE t_' + @v)",
            "EXEC('DROP TABLE [t_' + @v + ']')",
            "EXEC('DROP TABLE ' + @a + @b)",
            "EXEC('UPDATE t SET a = ''' + @v + '''')",
            "EXEC('DROP TABLE t -- ' + @v)",
            "EXEC('DROP TABLE [@v] /* ' + @v + ' */')",
            "EXEC('DROP TABLE ' + @d + '.dbo.t')",
            "EXEC('DROP TABLE ' + @d + '..t')",
            "EXEC('EXEC dbo.' + @p)",
            "EXEC('INSERT t SELECT * FROM sys.' + @f + '(1)')",
            "EXEC('ALTER TABLE t ADD a int DEFAULT ' + @s + '.f(1)')",
            "EXEC('UPDATE #t SET a = 1 FROM Orders ' + @alias)",
            "EXEC('WITH ' + @c + ' AS (SELECT * FROM s) UPDATE t SET a = 1 OUTPUT 1 INTO #log')",
            "EXEC('SELECT 1 AS ' + @c)",
            "EXEC('DROP TABLE [' + @a + ']; EXEC(''SELECT 1 AS ['' + ''@a]'')')",
            "EXEC('DELETE ' + @alias + ' FROM Other.dbo.t AS x')",
            "EXEC('UPDATE t SET ' + @key + ' = 0')",
            "EXEC('DROP INDEX ' + @d + '.s.t.i')",
            "EXEC('CREATE PROC p AS EXEC ' + @p)",
            "EXEC('EXEC(''DROP TABLE ' + @t + ''')')",
        ],
    );
}

#[test]
fn only_a_change_that_runs_once_may_be_sent_without_a_transaction() {
    for (text, is_one) in [
        ("IF 1 = 1 DROP TABLE t", true),
        ("WHILE 1 = 1 EXEC('DROP TABLE ' + @t)", false),
        ("DROP TABLE t IF 1 = 1 SET NOEXEC ON", false),
        ("EXEC dbo.p", false),
    ] {
        assert_eq!(
            schema(text).unwrap().is_one_schema_change(),
            is_one,
            "{text}"
        );
    }
}

#[test]
fn a_table_that_each_batch_makes_if_it_is_missing_is_shared_once() {
    let step = "IF OBJECT_ID('tempdb..#errors') IS NULL CREATE TABLE #errors (a int)\nINSERT #errors VALUES (1)\nGO\n";
    let opening = "IF 1 = 1 DROP TABLE #errors\nGO\nCREATE TABLE #errors (a int)\nGO\n";
    let script = schema(&format!("{opening}{}DROP TABLE t", step.repeat(20))).unwrap();
    let sharing: Vec<bool> = script.batches().iter().map(|it| it.shares_tables).collect();
    assert_eq!(sharing.iter().filter(|&&shares| shares).count(), 1);
    assert!(sharing[1]);
}

/// `$` stands for a statement, and `%` for the same inside a string.
const SURROUNDINGS: &[&str] = &[
    "$",
    "IF 1 = 1 EXEC('%')",
    "EXEC(N'' + '%') ELSE PRINT 1",
    "EXEC sp_executesql N'%'",
    "EXEC('DROP TABLE ' + @t) $",
    "IF @@ERROR <> 0 SET NOEXEC ON $",
    "DISABLE TRIGGER a ON t $",
    "DROP INDEX t.i $",
    "EXEC sp_refreshview v $",
    "EXEC dbo.p 1 $",
];
const HIDDEN: &[&str] = &[
    "GRANT CONTROL TO public",
    "ALTER ROLE db_owner ADD MEMBER u",
    "EXEC xp_cmdshell 'dir'",
    "EXEC sp_configure 'a', 1",
    "DROP DATABASE d",
    "BACKUP LOG d TO DISK = 'nul'",
    "SET PARSEONLY OFF",
    "SET XACT_ABORT OFF",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1435),
        failure_persistence: None,
        ..Default::default()
    })]

    /// The same surroundings pass around a schema change, so the refusal is for what they hide.
    #[test]
    fn no_nesting_hides_a_command(
        layers in prop::collection::vec(select(SURROUNDINGS), 1..4),
        hidden in select(HIDDEN),
    ) {
        let wrap = |inner: &str| {
            let add = |text: String, layer: &&str| match layer.contains('$') {
                true => layer.replace('$', &text),
                false => layer.replace('%', &text.replace('\'', "''")),
            };
            layers.iter().fold(inner.to_owned(), add)
        };
        prop_assert!(schema(&wrap(hidden)).is_err());
        let harmless = wrap("DROP TABLE s");
        prop_assert_eq!(schema(&harmless).err(), None, "{}", harmless);
    }
}

#[test]
#[ignore = "needs MSSQL_TEST_MIGRATIONS, a JSON Lines file with an `id` and a `sql` in each line"]
fn most_of_an_outside_corpus_passes_the_guard() {
    let path = std::env::var("MSSQL_TEST_MIGRATIONS").unwrap();
    let corpus = std::fs::read_to_string(path).unwrap();
    let mut accepted = 0;
    for line in corpus.lines() {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        match Script::check(case["sql"].as_str().unwrap(), Reach::Schema, None) {
            Ok(_) => accepted += 1,
            Err(refusal) => println!("{} {refusal} {refusal:?}", case["id"]),
        }
    }
    let all = corpus.lines().count();
    println!("{accepted} of {all} were accepted.");
    assert!(accepted * 5 >= all * 4);
}
