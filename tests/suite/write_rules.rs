//! The guard's rules for scripts that write.

use mssql_mcp::guard::{Dml, Effect, Reach, Refusal, Script};
use mssql_mcp::text::one_line;
use mssql_mcp::tsql::{ObjectName, with_verb};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::guard::check;

fn rows(sql: &str) -> Result<Script, Refusal> {
    Script::check(sql, Reach::Rows, None)
}

pub fn schema(sql: &str) -> Result<Script, Refusal> {
    Script::check(sql, Reach::Schema, None)
}

/// Each lasting change as `line:verb target`, with a `?` if it may not run.
pub fn listed(script: &Script) -> String {
    let mut listed = Vec::new();
    for statement in script.statements() {
        let change = match &statement.effect {
            Effect::Call { procedure, .. } => format!("call {procedure}"),
            Effect::Rows(dml) => format!("{:?} {}", dml.action, dml.target),
            Effect::Schema { ddl, .. } => format!("{:?} {}", ddl.verb, ddl.targets[0]),
        };
        let doubt = if statement.is_conditional { "?" } else { "" };
        listed.push(format!("{}:{change}{doubt}", statement.lines.start()));
    }
    listed.join(", ")
}

#[test]
fn a_change_to_rows_has_a_filter_and_hides_nothing() {
    check(
        rows,
        &[
            "INSERT INTO t (a) VALUES (NEXT VALUE FOR s), (?);",
            "INSERT t DEFAULT VALUES",
            "INSERT t (a) (SELECT 1) UNION ALL SELECT 2",
            "INSERT t (a) OUTPUT inserted.a SELECT a FROM s UNION (SELECT 2)",
            "UPDATE TOP (5) t WITH (ROWLOCK) SET a = ISNULL((SELECT 1), 0) OUTPUT deleted.a WHERE \
             b = 1 OPTION (MAXDOP 1)",
            "UPDATE o SET a = CASE WHEN b = 1 THEN 2 END FROM Orders o INNER MERGE JOIN s ON s.id \
             = o.id",
            "UPDATE o SET a = x.a FROM t o CROSS APPLY (SELECT 1 a) x WHERE EXISTS (SELECT 1)",
            "DELETE t WHERE a IN (SELECT a FROM s)",
            ";WITH old AS (SELECT TOP (5) * FROM t WHERE a < 3 ORDER BY a) DELETE FROM old",
            "MERGE INTO t WITH (HOLDLOCK) AS d USING (SELECT 1 a) s ON d.a = s.a WHEN MATCHED AND \
             d.b = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET b = 1 WHEN NOT MATCHED THEN INSERT \
             (a) VALUES (s.a) OUTPUT $action;",
        ],
        &[
            "",
            "SELECT 1",
            "UPDATE t SET a = 1",
            "UPDATE t SET a = (SELECT b FROM s WHERE c = 1) -- WHERE a = 1",
            "DELETE TOP (5) FROM t",
            "DELETE t FROM t CROSS JOIN s",
            "DELETE #t FROM (SELECT 1) throw(x), Orders #t DELETE t WHERE a = 1",
            "UPDATE #t SET a = b AT TIME ZONE (SELECT 'UTC') FROM Orders #t DELETE t WHERE a = 1",
            "INSERT t o SELECT * FROM s",
            "WITH c AS (SELECT * FROM t), d AS (SELECT 1 a WHERE 1 = 1) DELETE c",
            "DELETE t SELECT 1 WHERE 1 = 1",
            "DELETE x FROM t x ((SELECT 1)) WHERE 1 = 1",
            "UPDATE t SET a = 1 WHERE a = 2 SET XACT_ABORT OFF",
            "INSERT t EXEC p",
            "INSERT t SELECT a FROM (DELETE s OUTPUT deleted.a) d",
            "INSERT t SELECT * FROM OPENROWSET(BULK 'f', SINGLE_BLOB) f",
            "DELETE t OUTPUT deleted.a INTO s WHERE a = 1",
            "DELETE Linked.db.dbo.t WHERE a = 1",
            "UPDATE STATISTICS t",
            "INSERT BULK t (a int)",
            "MERGE t USING s ON 1 = 1 WHEN MATCHED THEN DELETE DELETE s",
            "TRUNCATE TABLE t",
        ],
    );
}

#[test]
fn a_schema_change_is_of_a_known_kind() {
    check(
        schema,
        &[
            "CREATE TABLE t (a int REFERENCES s (a) ON DELETE SET NULL ON UPDATE NO ACTION, b AS \
             CASE WHEN a = 1 THEN 2 END, c datetime2 GENERATED ALWAYS AS ROW END);",
            "ALTER TABLE t WITH NOCHECK ADD CONSTRAINT f FOREIGN KEY (a) REFERENCES s (a) ON \
             DELETE CASCADE",
            "ALTER TABLE t ALTER COLUMN a bigint NOT NULL",
            "ALTER TABLE t ALTER COLUMN a ADD PERSISTED",
            "ALTER TABLE t SET (SYSTEM_VERSIONING = OFF)",
            "ALTER TABLE t DISABLE TRIGGER ALL",
            "CREATE UNIQUE NONCLUSTERED INDEX i ON t (a) INCLUDE (b) WHERE a > 1 WITH (ONLINE = \
             ON)",
            "ALTER INDEX ALL ON t REBUILD",
            "DROP INDEX IF EXISTS i ON t",
            "CREATE OR ALTER VIEW v AS WITH c AS (SELECT 1 a) SELECT a FROM c UNION ALL SELECT 2",
            "CREATE PROC p @a int AS BEGIN SET NOCOUNT ON; CREATE TABLE #t (a int); BEGIN TRAN; \
             DELETE t; EXEC dbo.q @a; COMMIT; END",
            "CREATE TRIGGER g ON t AFTER INSERT, UPDATE AS IF UPDATE(a) THROW 50000, 'no', 1;",
            "CREATE FUNCTION f () RETURNS int AS BEGIN RETURN 1; END",
            "CREATE SCHEMA s AUTHORIZATION dbo",
            "TRUNCATE TABLE t",
            "CREATE SEQUENCE s AS int START WITH 5 INCREMENT BY 1",
            "CREATE TYPE p AS TABLE (a int PRIMARY KEY) CREATE TYPE q FROM varchar(5) NOT NULL",
            "CREATE SYNONYM s FOR other.dbo.t",
            "CREATE STATISTICS s ON t (a) UPDATE STATISTICS t WITH FULLSCAN DROP STATISTICS t.s",
            "SELECT a INTO copy FROM t",
            "EXEC sp_rename 't.a', 'b', 'COLUMN'",
            "EXEC sys.sp_addextendedproperty @name = N'MS_Description', @value = N'x', @level0type = SCHEMA1",
            "CREATE PROC p WITH EXECUTE AS OWNER AS EXEC sp_executesql @sql; EXEC (@sql)",
        ],
        &[
            "DROP DATABASE d",
            "EXEC sp_rename 'd', 'e', 'DATABASE'",
            "EXEC sp_rename @objtype = 'database', @objname = 'd', @newname = 'e'",
            "DROP TABLE t EXEC ('DROP DATABASE d')",
            "CREATE SYNONYM s FOR far.other.dbo.t",
            "CREATE TYPE p EXTERNAL NAME a.b",
            "SELECT a INTO copy FROM OPENROWSET(BULK 'f', SINGLE_BLOB) f",
            "DROP TABLE t CREATE VIEW v AS SELECT 1 a",
            "CREATE PROC p AS EXEC ('x') AT far",
            "CREATE PROC p AS EXECUTE AS LOGIN = 'sa'",
            "CREATE PROC p AS SET PARSEONLY OFF",
            "CREATE LOGIN l WITH PASSWORD = 'x'",
            "ALTER ROLE db_owner ADD MEMBER u",
            "CREATE EXTERNAL TABLE t (a int)",
            "CREATE SCHEMA s GRANT CONTROL ON SCHEMA::s TO public",
            "CREATE VIEW v AS SELECT 1 a DELETE t",
            "CREATE VIEW v AS SELECT 1 a SELECT 2",
            "CREATE PROC p AS EXEC master..xp_cmdshell 'dir'",
            "CREATE PROC p AS EXEC sys.sp_addrolemember 'db_owner', 'u'",
            "CREATE PROC p AS ALTER ROLE db_owner ADD MEMBER u",
            "CREATE TRIGGER g ON t AFTER INSERT AS GRANT CONTROL TO public",
            "CREATE TRIGGER g ON ALL SERVER FOR LOGON AS ROLLBACK",
            "DROP TRIGGER g ON DATABASE",
        ],
    );
    let script = schema("ALTER TABLE t DROP CONSTRAINT IF EXISTS k, COLUMN a, [b c]").unwrap();
    let dropping = script.statements()[0].ddl().unwrap();
    assert_eq!(dropping.dropped_parts, ["k"]);
    assert_eq!(dropping.dropped_columns, ["a", "b c"]);
}

#[test]
fn a_script_is_cut_into_statements_without_semicolons() {
    for (sql, expected) in [
        (
            "INSERT t SELECT 1 SELECT 2\nINSERT s VALUES (1) SELECT 1",
            "1:Insert t, 2:Insert s",
        ),
        (
            "IF EXISTS (SELECT 1 FROM t WITH (UPDLOCK, HOLDLOCK))\n UPDATE t SET a = CASE WHEN b = 1 THEN 2 ELSE 3 END WHERE b = 1\nELSE\n INSERT t (a) VALUES (1)\nDELETE s WHERE a = 1",
            "2:Update t?, 4:Insert t?, 5:Delete s",
        ),
        (
            "SELECT a INTO #k FROM s UPDATE #k SET a = 1 UPDATE k SET a = 2 FROM #k k\nUPDATE o SET a = 1 FROM sales.[Order Lines] o JOIN #k k ON k.a = o.a DROP TABLE #k",
            "2:Update sales.[Order Lines]",
        ),
        ("UPDATE #t SET a = 1 FROM t AS #t WHERE a = 2", ""),
        (
            "DECLARE @k TABLE (a int) INSERT t (a) OUTPUT inserted.a INTO @k SELECT 1 SET @n = 1",
            "1:Insert t",
        ),
        (
            "BEGIN TRY BEGIN TRAN\nDELETE t WHERE a = 1\nCOMMIT TRAN END TRY BEGIN CATCH IF @@TRANCOUNT > 0 ROLLBACK; THROW END CATCH",
            "2:Delete t",
        ),
        (
            "WHILE @n < 3 BEGIN\nWITH c AS (SELECT * FROM dbo.t WHERE a = 1) DELETE c SET @n += 1 END",
            "2:Delete dbo.t?",
        ),
        (
            "DECLARE c CURSOR FOR SELECT a FROM s OPEN c FETCH NEXT FROM c INTO @a IF @a = 1 RETURN\nINSERT t VALUES (@a)",
            "2:Insert t?",
        ),
        (
            "MERGE t USING (SELECT 1 a) s ON 1 = 1 WHEN MATCHED THEN UPDATE SET a = 1;\nGO\n\nDELETE s WHERE a = 1",
            "1:Merge t, 4:Delete s",
        ),
    ] {
        assert_eq!(
            rows(sql).map(|script| listed(&script)).unwrap_or_default(),
            expected,
            "{sql}"
        );
    }
    let migration = "USE d\nGO\nSET ANSI_NULLS ON\nGO\nIF OBJECT_ID('t') IS NULL CREATE TABLE t (a int REFERENCES s ON DELETE SET NULL)\n\
        ALTER TABLE t DROP COLUMN IF EXISTS b DROP TABLE IF EXISTS old ALTER TABLE t SET (LOCK_ESCALATION = AUTO)\n\
        UPDATE t SET a = 0 WHERE a IS NULL\nGO\nCREATE PROC p AS DELETE t\nGO";
    assert_eq!(
        listed(&schema(migration).unwrap()),
        "5:Create t?, 6:Alter t, 6:Drop old, 6:Alter t, 7:Update t, 9:Create p"
    );
}

#[test]
fn a_script_cannot_reach_its_wrapper_or_its_transaction() {
    check(
        |sql| rows(&format!("DELETE t WHERE a = 1\n{sql}")),
        &[
            "SET XACT_ABORT ON",
            "SET IDENTITY_INSERT dbo.t ON",
            "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
            "SELECT mcp_name FROM t",
        ],
        &[
            "SET @mcp_total = 0",
            "SET @MCP_TOTAL = 0",
            "SET @ｍcp_total = 0",
            "DELETE [#mcp_rows0]",
            "SELECT 1 AS 'mcp_outcome_counts'",
            "SET XACT_ABORT OFF",
            "SET IMPLICIT_TRANSACTIONS ON",
            "SET ROWCOUNT 1",
            "SET NOEXEC ON",
            "BEGIN TRAN",
            "SAVE TRAN s",
            "COMMIT TRAN a b c",
            "GOTO done",
            "done: PRINT 1",
            "EXEC p",
            "GO\np",
            "EXEC sp_rename 'a', 'b'",
            "SELECT 1 a INTO copy",
            "IF 1 = 1 DROP TABLE t",
            "GO\nCREATE VIEW v AS SELECT 1 a",
            "WITH #k AS (SELECT a FROM s) DELETE t OUTPUT deleted.a INTO #k WHERE a = 1",
            "SELECT 1 a INTO #k IF 1 = 1 RETURN\nGO\nINSERT t SELECT a FROM #k",
        ],
    );
}

#[test]
fn our_clauses_go_where_the_grammar_has_them() {
    for (sql, expected) in [
        (
            "UPDATE o SET a = ? FROM t AS o WHERE b = 1",
            "UPDATE top o SET a = @p1 output FROM t AS o WHERE b = 1",
        ),
        (
            "UPDATE t SET a = IIF(b IS DISTINCT FROM c, 1, 0) OUTPUT inserted.a WHERE b = 1",
            "UPDATE top t SET a = IIF(b IS DISTINCT FROM c, 1, 0) output OUTPUT inserted.a WHERE b = 1",
        ),
        (
            "INSERT INTO t (a) SELECT 1 -- one",
            "INSERT top INTO t (a) output SELECT 1",
        ),
        (
            "MERGE t USING s ON 1 = 1 WHEN MATCHED THEN DELETE OPTION (MAXDOP 1);",
            "MERGE top t USING s ON 1 = 1 WHEN MATCHED THEN DELETE output OPTION (MAXDOP 1)",
        ),
    ] {
        let script = rows(sql).unwrap();
        assert_eq!(
            one_line(&script.statements()[0].dml().unwrap().with("top", "output")),
            expected
        );
    }
}

#[test]
fn a_stored_module_is_altered_under_the_name_that_it_has_now() {
    let name = ObjectName::parse("dbo.New");
    for (stored, expected) in [
        (
            "-- CREATE\ncreate   proc [dbo].[New] AS SELECT 1",
            "-- CREATE\nALTER proc [dbo].[New] AS SELECT 1",
        ),
        (
            "CREATE OR ALTER VIEW Old(a) AS SELECT 1",
            "ALTER VIEW dbo.New(a) AS SELECT 1",
        ),
    ] {
        assert_eq!(with_verb("ALTER", stored, &name), expected);
    }
}

/// Each with the lasting changes that it holds.
const STATEMENTS: &[(&str, usize)] = &[
    ("INSERT t VALUES (1)", 1),
    ("INSERT t (a) SELECT a FROM s UNION ALL SELECT 1", 1),
    (
        "UPDATE t SET a = CASE WHEN a = 1 THEN 2 ELSE 3 END WHERE a = 1",
        1,
    ),
    ("DELETE x FROM t x JOIN #k k ON k.a = x.a", 1),
    ("MERGE t USING s ON 1 = 1 WHEN MATCHED THEN DELETE;", 1),
    (";WITH c AS (SELECT * FROM t WHERE a = 1) DELETE c", 1),
    ("INSERT #k SELECT a FROM t", 0),
    ("UPDATE #k SET a = 1", 0),
    ("SELECT 'DELETE t' AS [INSERT]", 0),
    ("SET @n = (SELECT 1)", 0),
    ("PRINT @@ROWCOUNT", 0),
    ("RETURN", 0),
];
const FRAMES: &[&str] = &[
    "_",
    "IF @n = 1 _",
    "IF EXISTS (SELECT 1) PRINT 1 ELSE _",
    "WHILE @n < 1 BEGIN _ END",
    "BEGIN TRY _ END TRY BEGIN CATCH END CATCH",
    "BEGIN TRAN _ COMMIT",
];
const GAPS: &[&str] = &[" ", "\n", "; ", " /* ; */ ", " -- END\n", "\nGO\n"];
const DEFINITIONS: &[&str] = &[
    "DROP TABLE t",
    "ALTER TABLE t ADD b int",
    "TRUNCATE TABLE t",
    "SELECT 1 a INTO copy",
    "CREATE INDEX i ON t (a)",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(1433),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_arrangement_hides_a_change_or_lets_a_definition_pass_for_one(
        parts in prop::collection::vec((select(STATEMENTS), select(FRAMES), select(GAPS)), 0..6),
        definition in (select(DEFINITIONS), select(FRAMES)),
        place in 0..6usize,
    ) {
        let mut texts: Vec<String> = parts.iter().map(|((sql, _), frame, gap)| frame.replace('_', sql) + gap).collect();
        texts.push("DELETE s WHERE a = 1 ".to_owned());
        let changes = 1 + parts.iter().map(|((_, changes), ..)| changes).sum::<usize>();
        match rows(&texts.concat()) {
            Ok(script) => prop_assert_eq!(script.statements().len(), changes),
            Err(refusal) => prop_assert!(refusal.to_string().contains("RETURN"), "{refusal}"),
        }
        texts.insert(place.min(texts.len()), definition.1.replace('_', definition.0) + " ");
        prop_assert!(rows(&texts.concat()).is_err());
        if let Ok(script) = schema(&texts.concat()) {
            prop_assert_eq!(script.statements().len(), changes + 1);
        }
    }
}

fn only_change(sql: &str) -> Dml {
    rows(sql).unwrap().statements()[0].dml().unwrap().clone()
}

#[test]
fn a_subquerys_alias_is_never_the_target() {
    for (sql, target, is_direct) in [
        (
            "UPDATE P SET v = 'x' WHERE id = 1 AND EXISTS (SELECT 1 FROM B AS P)",
            "P",
            true,
        ),
        (
            "UPDATE P SET v = (SELECT MAX(v) FROM B P) WHERE id = 1",
            "P",
            true,
        ),
        (
            "DELETE P WHERE EXISTS (SELECT 1 FROM (B P JOIN A ON 1 = 1))",
            "P",
            true,
        ),
        (
            "DELETE P WHERE EXISTS (SELECT 1 FROM (SELECT 1 a) P)",
            "P",
            true,
        ),
        (
            "DELETE P FROM (SELECT id FROM B P) d JOIN A P ON P.id = d.id",
            "A",
            true,
        ),
        (
            "DELETE t FROM ((SELECT 1 a) d JOIN (A t JOIN B ON 1 = 1) ON 1 = 1) WHERE a = 1",
            "A",
            true,
        ),
        (
            "WITH c AS (SELECT (SELECT 1 FROM B) n, v FROM P) DELETE c WHERE n = 1",
            "P",
            false,
        ),
    ] {
        let dml = only_change(sql);
        assert_eq!(
            (dml.target.name.as_str(), dml.is_direct),
            (target, is_direct),
            "{sql}"
        );
    }
}

#[test]
fn an_alias_for_the_target_is_noticed() {
    for (sql, is_aliased) in [
        ("UPDATE t SET v = 'k' FROM A t WHERE id = 2", true),
        ("UPDATE A SET v = 'k' FROM dbo.A t WHERE t.id = 2", true),
        ("UPDATE A SET v = 'k' FROM A JOIN B t ON t.id = A.id", false),
        (
            "UPDATE A SET v = 'k' WHERE id IN (SELECT id FROM A t)",
            false,
        ),
    ] {
        assert_eq!(only_change(sql).is_aliased, is_aliased, "{sql}");
    }
}

#[test]
fn a_change_that_may_use_a_sequence_is_noticed() {
    for (sql, may_use_sequence) in [
        ("INSERT t (a) VALUES (1)", true),
        ("INSERT t DEFAULT VALUES", true),
        ("INSERT t (a) OUTPUT inserted.a VALUES (1)", true),
        ("INSERT t (a) SELECT NEXT VALUE FOR s FROM u", true),
        ("UPDATE t SET a = NEXT VALUE FOR s WHERE b = 1", true),
        ("INSERT t (a) SELECT a FROM (VALUES (1)) v (a)", false),
    ] {
        assert_eq!(only_change(sql).may_use_sequence, may_use_sequence, "{sql}");
    }
}

#[test]
fn a_change_to_a_cte_is_followed_through_earlier_ones() {
    let sql = "WITH a AS (SELECT Id AS n FROM Orders), b AS (SELECT * FROM a) DELETE b WHERE n = 1";
    let script = rows(sql).unwrap();
    assert_eq!(listed(&script), "1:Delete Orders");
    assert!(!script.statements()[0].dml().unwrap().is_direct);
}
