//! What the guard accepts in a script, and the look-alikes that would write.

use mssql_mcp::error::Error;
use mssql_mcp::guard::Read;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::guard::{GAPS, WRITES, check};

fn reads(accepted: &[&str], refused: &[&str]) {
    check(|sql| Read::check(sql, None), accepted, refused);
}

fn refusal(sql: &str) -> Error {
    Read::check(sql, None).unwrap_err().into()
}

#[test]
fn control_flow_and_messages_run() {
    reads(
        &[
            "DECLARE @i int = 0 WHILE @i < 3 BEGIN SET @i += 1 IF @i = 2 CONTINUE ELSE BREAK END",
            "IF 1 = 1 SELECT 1; ELSE BEGIN PRINT 'no'; RETURN; END;",
            "BEGIN TRY SELECT 1 / 0 END TRY BEGIN CATCH THROW; END CATCH",
            "THROW 50000, 'no', 1",
            "RAISERROR('%d', 0, 1, 7) WITH NOWAIT, SETERROR",
            "SELECT * FROM t RAISERROR('a', 0, 1) PRINT 'b'",
            "DECLARE c INSENSITIVE CURSOR FOR SELECT a FROM t FOR READ ONLY OPEN c \
             FETCH NEXT FROM c INTO @a, @b CLOSE c DEALLOCATE c",
            "DECLARE @c CURSOR; SET @c = CURSOR LOCAL FAST_FORWARD FOR SELECT 1; OPEN @c",
        ],
        &[
            "RAISERROR('a', 10, 1) WITH NOWAIT, LOG",
            "RAISERROR('a', 10, 1) WITH [LOG]",
            "SELECT 1 AS 'mcp_outcome_halt'",
            "RAISERROR('a', 10, 1) WITH LOG (SELECT 1) SELECT 2",
            "IF 1 = 1 WITH Encryption AS (SELECT 1 a), #t AS (SELECT * FROM Orders) DELETE #t",
            "BEGIN TRY BEGIN TRAN END TRY BEGIN CATCH END CATCH",
            "IF 1 = 1 SAVE TRAN a",
            "BEGIN DIALOG @h FROM SERVICE a TO SERVICE 'b'",
            "BEGIN CONVERSATION TIMER (@h) TIMEOUT = 1",
            "BEGIN RECEIVE * FROM q END",
            "IF 1 = 0 RETURN ELSE RECEIVE -1 FROM q",
            "DECLARE @c CURSOR RECEIVE * FROM q",
            "INSERT #t DEFAULT VALUES RECEIVE * FROM q",
            "DELETE #t OUTPUT deleted.* RECEIVE * FROM q",
            "SET XACT_ABORT ON RECEIVE * FROM q",
            "SELECT 1 a RECEIVE USER FROM q",
            "UPDATE STATISTICS #t WITH SAMPLE 10 PERCENT RECEIVE * FROM q",
            "UPDATE STATISTICS #t WITH INCREMENTAL = ON RECEIVE * FROM q",
            "DECLARE @a char VARYING RECEIVE * FROM q",
            "SELECT * RECEIVE * FROM q",
            "IF 1 = 1 SEND ON CONVERSATION NEWID()",
            "IF 1 = 1 MOVE CONVERSATION CAST(@a AS uniqueidentifier) TO @g",
            "throw.p",
            "IF 1 = 1 RECEIVE .message_body FROM q",
            "BEGIN RENAME OBJECT a TO b END",
            "IF 1 = 1 COPY INTO #t FROM 'file'",
            "DECLARE c CURSOR FOR SELECT a FROM t FOR UPDATE OF a",
            "DECLARE c CURSOR LOCAL SCROLL_LOCKS FOR SELECT a FROM t",
            "DELETE #t WHERE CURRENT OF c",
            "OPEN MASTER KEY DECRYPTION BY PASSWORD = 'x'",
            "CLOSE ALL SYMMETRIC KEYS",
            "WHILE 1 = 1 WAITFOR DELAY '00:01'",
        ],
    );
}

#[test]
fn options_pass_if_they_only_shape_the_call() {
    reads(
        &[
            "SET ANSI_NULLS ON\nGO\nSET QUOTED_IDENTIFIER ON\nGO\nSELECT 1",
            "SET NOCOUNT, XACT_ABORT ON SET ANSI_WARNINGS OFF SET ROWCOUNT 5 SELECT 1",
            "SET LANGUAGE N'British'; SET DATEFIRST @d; SET DEADLOCK_PRIORITY LOW",
            "SET LOCK_TIMEOUT 1000 SET STATISTICS XML OFF SELECT 1\nGO 1\nSELECT 2",
        ],
        &[
            "SET ANSI_NULLS, QUOTED_IDENTIFIER OFF",
            "SET ANSI_DEFAULTS ON",
            "SET NOEXEC ON",
            "SET FMTONLY ON",
            "SET LOCK_TIMEOUT -1",
            "SET TEXTSIZE 10",
            "SET DEADLOCK_PRIORITY HIGH",
            "SET CONTEXT_INFO 0x01",
            "SET IDENTITY_INSERT t ON",
            "SET DATEFIRST 1, LOCK_TIMEOUT 0",
            "SET STATISTICS IO, XML ON",
        ],
    );
}

#[test]
fn temporary_tables_can_be_made_indexed_and_dropped() {
    reads(
        &[
            "IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t",
            "DROP TABLE IF EXISTS #a, [#b c], #订单, tempdb..#d CREATE TABLE [dbo].[#e] (a int)",
            "CREATE TABLE #t (a int REFERENCES #p (a) ON DELETE CASCADE ON UPDATE SET NULL) SET IDENTITY_INSERT #t ON",
            "CREATE TABLE #t (a int IDENTITY PRIMARY KEY, b AS CASE WHEN a = 1 THEN 2 END)",
            "SELECT * INTO #t FROM Orders CREATE UNIQUE CLUSTERED INDEX i ON #t (a) DROP INDEX i ON #t",
            "ALTER TABLE #t ADD c int ALTER TABLE #t ALTER COLUMN c bigint ALTER TABLE #t DROP COLUMN c",
            "CREATE STATISTICS s ON #t (a) UPDATE STATISTICS #t TRUNCATE TABLE #t",
        ],
        &[
            "DROP TABLE #a, b",
            "DROP TABLE ##a",
            "DROP TABLE tempdb..a",
            "CREATE TABLE #t (a int) WITH (SYSTEM_VERSIONING = ON (HISTORY_TABLE = dbo.h))",
            "DROP TABLE [#\u{200b}#a]",
            "DROP TABLE [#＃a]",
            "CREATE TABLE tempdb.dbo.t (a int)",
            "CREATE TABLE #s.t (a int)",
            "SELECT 1 a INTO [#db]..t",
            "CREATE INDEX #i ON t (a)",
            "DROP INDEX i ON #t, j ON t",
            "DROP INDEX i ON #t WITH (ONLINE = ON), j ON t",
            "DROP INDEX #t.i, t.j",
            "DROP INDEX #s.t.i",
            "ALTER TABLE #t SWITCH TO t",
            "ALTER TABLE t SWITCH TO #t",
            "ALTER TABLE #t ADD a int DROP TABLE t",
            "ALTER TABLE #t ADD a int ADD SIGNATURE TO p BY CERTIFICATE c",
            "CREATE PROC #p AS SELECT 1",
            "CREATE SYNONYM #s FOR t",
            "CREATE TABLE #t (a int DEFAULT NEXT VALUE FOR s)",
        ],
    );
}

#[test]
fn rows_change_only_where_the_target_is_certainly_local() {
    reads(
        &[
            "INSERT INTO #t WITH (TABLOCK) (a) SELECT a FROM Orders",
            "INSERT @t OUTPUT inserted.a INTO #log VALUES (1) EXEC sp_who",
            "WITH c AS (SELECT * FROM Orders) INSERT #t SELECT * FROM c",
            "UPDATE TOP (5) PERCENT #t SET #t.a = 1 FROM #t JOIN Orders t ON t.a = #t.a",
            "UPDATE t SET a = CASE WHEN b = 1 THEN o.a END FROM Orders o INNER MERGE JOIN #x AS t ON 1 = 1",
            "UPDATE v SET a = 1 FROM Orders, @rows v WHERE a IS DISTINCT FROM b",
            "UPDATE @t SET a = 1 FROM @t JOIN Orders o ON [@t].a = o.a",
            "DELETE FROM t FROM #x t JOIN Orders o ON o.a = t.a; DELETE #x",
            "INSERT #t EXEC sp_tables",
            "UPDATE #订单 SET 数量 = 1",
            "UPDATE #orders SET [# Orders] = 1",
            "DELETE x FROM (SELECT ROW_NUMBER() OVER (ORDER BY a) n FROM #t) AS x WHERE n > 1",
            "WITH d AS (SELECT * FROM #t) UPDATE d SET a = o.a FROM d JOIN Orders o ON o.b = d.b",
            "WITH d AS (SELECT ROW_NUMBER() OVER (ORDER BY a) n FROM #t) DELETE FROM d WHERE n > 1",
            "WITH a AS (SELECT * FROM @t), b (x) AS (SELECT x FROM a) UPDATE b SET x = 1",
            "MERGE INTO #t WITH (HOLDLOCK) AS d USING Orders s ON d.a = s.a WHEN MATCHED THEN UPDATE \
             SET b = 1 WHEN NOT MATCHED THEN INSERT (a) VALUES (s.a) WHEN NOT MATCHED BY SOURCE THEN \
             DELETE OUTPUT $action INTO @log;",
        ],
        &[
            "UPDATE #t SET a = 1 FROM Orders #t",
            "UPDATE #t SET a = 1 FROM Orders AS [#T ]",
            "UPDATE #t SET a = 1 FROM (SELECT * FROM Orders) #t",
            "UPDATE #t SET a = 1 FROM using #t",
            "UPDATE #t SET a = 1 FROM Orders [＃ｔ]",
            "DELETE #t FROM #u JOIN (Orders #t JOIN b ON 1 = 1) ON 1 = 1",
            "UPDATE @t SET a = 1 FROM Orders AS [@t]",
            "UPDATE @t SET a = 1 FROM dbo.[@t]",
            "DELETE [@t]",
            "DELETE Orders FROM #t Orders, dbo.Orders o",
            "DELETE #t FROM (SELECT 1) throw(x), Orders #t",
            "UPDATE #t SET a = CASE WHEN 1 = 1 THEN 1 ELSE throw + 1 END FROM Orders #t",
            "UPDATE #t () SET @a = 1, a = 1 FROM Orders #t",
            "DELETE #t FROM x CROSS APPLY using #t",
            "DELETE x FROM (SELECT * FROM #t JOIN Orders ON 1 = 1) x",
            "WITH #t AS (SELECT * FROM Orders) DELETE x FROM (SELECT * FROM #t) x",
            "DELETE Orders FROM #t Orders PIVOT (MAX(a) FOR b IN ([1])) p",
            "WITH c AS (SELECT *, 1 system_time FROM Orders) DELETE c",
            "WITH c AS (SELECT * FROM #t CROSS APPLY using(@v) u) UPDATE c SET a = 1",
            "WITH c AS (SELECT * FROM {oj using #t LEFT JOIN #u ON 1 = 1}) UPDATE c SET a = 1",
            "WITH c AS (SELECT * FROM #t) DELETE c FROM dbo.c",
            "WITH #l AS (SELECT * FROM Orders) DELETE #t OUTPUT deleted.a INTO #l",
            "SELECT 1 system_time FROM Linked.db.dbo.t",
            "SELECT 1 system_time FROM Orders (TABLOCKX)",
            "WITH #t AS (SELECT * FROM Orders) DELETE #t",
            "WITH a AS (SELECT 1 a), [#t] (a) AS (SELECT a FROM Orders) INSERT #t VALUES (1)",
            "WITH #x AS (SELECT * FROM Orders) UPDATE t SET a = 1 FROM #x t",
            "WITH #x AS (SELECT * FROM Orders), c AS (SELECT * FROM #x) DELETE c",
            "WITH t AS (SELECT * FROM Orders) UPDATE t SET a = 1 FROM #x t",
            "UPDATE Orders SET a = 1 FROM #t",
            "UPDATE Orders SET a = 1 SELECT * FROM #t Orders",
            "UPDATE Orders SET a = (SELECT a FROM #t Orders)",
            "UPDATE Orders SET a = 1 FETCH NEXT FROM #t Orders",
            "UPDATE Orders SET a = 1 FROM #t ORDERS",
            "UPDATE dbo.Orders SET a = 1 FROM #t Orders",
            "UPDATE o SET a = 1 FROM #t t JOIN Orders o ON 1 = 1",
            "UPDATE o SET a = 1 FROM #s.Orders o",
            "DELETE FROM Orders OUTPUT deleted.a INTO #t",
            "DELETE FROM #t OUTPUT deleted.a INTO Orders",
            "INSERT t SELECT * FROM #x t",
            "INSERT #t EXEC dbo.p",
            "INSERT t EXEC sp_who",
            "INSERT #t (a) EXECUTE ('SELECT 1')",
            "INSERT #t SELECT a FROM (DELETE Orders OUTPUT deleted.a) d",
            "INSERT #t SELECT * FROM Orders WITH (TABLOCKX)",
            "WITH d AS (SELECT o.* FROM #t JOIN Orders o ON 1 = 1) DELETE d",
            "WITH a AS (SELECT * FROM b), b AS (SELECT * FROM #t) DELETE a",
            "WITH d AS (SELECT * FROM dbo.nodes(1)) DELETE d",
            "WITH d AS (SELECT * FROM #t) DELETE d FROM Orders d",
            "WITH orders AS (SELECT * FROM #t) DELETE Orders",
            "SELECT 1 FROM #t WINDOW w AS (ORDER BY a), Orders AS (ORDER BY a) DELETE Orders",
            "ALTER TABLE #t ADD a int, Orders AS (1) DELETE Orders",
            "MERGE Orders #t USING #s ON 1 = 1 WHEN MATCHED THEN DELETE;",
            "MERGE #t USING Orders ON 1 = 1 WHEN MATCHED THEN DELETE DELETE Orders;",
            "UPDATE #t SET a = 1 SET IMPLICIT_TRANSACTIONS ON",
        ],
    );
}

#[test]
fn only_system_procedures_that_read_run() {
    reads(
        &[
            "sp_help Orders",
            "SELECT 1\nGO\nsp_who2",
            "EXEC @status = sys.SP_HELPTEXT 'v'; EXEC tempdb..sp_columns #t",
            "EXEC sp_spaceused 'Orders', @oneresultset = 1 SELECT 1",
        ],
        &[
            "dbo.sp_help",
            "EXEC sales.sp_who",
            "EXEC Linked.master.sys.sp_who",
            "EXEC sp_help;2",
            "EXEC @name",
            "EXEC sp_spaceused USER, 'true'",
            "EXEC sp_spaceused 'Orders', 'true'",
            "EXEC sp_spaceused NULL, true",
            "EXEC sp_spaceused @objname = 'Orders', @UpdateUsage = 'true'",
            "EXEC sp_spaceused -1, 'true'",
            "sp_help Orders EXEC sp_rename 'a', 'b'",
            "USE Shop sp_rename 'a', 'b'",
        ],
    );
    let read = Read::check("SP_WHO", None).unwrap();
    assert_eq!(read.parts()[0].batches()[0].sql.trim(), "EXEC sys.sp_who");
}

#[test]
fn use_picks_a_database_if_nothing_decides_whether_it_runs() {
    let databases = |sql| {
        let read = Read::check(sql, None).unwrap();
        let parts = read.parts().iter();
        parts
            .map(|part| part.database().unwrap_or("-").to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        databases("SET DATEFORMAT dmy\nGO\nUSE master\nGO\nUSE [a b];\nGO\nSELECT 1"),
        "a b"
    );
    assert_eq!(
        databases("DECLARE @s AS varchar(9) = GETDATE() USE a SELECT @s USE master"),
        "a"
    );
    assert_eq!(
        databases("SELECT 1 USE a SELECT 2 USE A SELECT 3 USE b SELECT 4 USE master"),
        "- A b"
    );
    assert_eq!(databases("USE a"), "a");
    reads(
        &[
            "DROP TABLE IF EXISTS #t USE a",
            "IF 1 = 1 BEGIN PRINT 1 END USE a",
        ],
        &[
            "IF 1 = 1 USE a",
            "IF CASE WHEN 1 = 1 THEN 1 ELSE throw + 1 END = 0 USE a",
            "SET @p1 = 5 SELECT 1 USE a SELECT @p1",
            "IF CASE WHEN 1 = 1 THEN 1 ELSE 2 END = 1 USE a",
            "IF 1 = 1 PRINT 1 ELSE USE a",
            "BEGIN TRY PRINT 1; USE a END TRY BEGIN CATCH END CATCH",
            "IF 1 = 1 RETURN USE a SELECT 1",
            "SET DATEFORMAT dmy SELECT 1 USE a SELECT 2",
            "USE @name",
        ],
    );
    let allowed = ["Shop".to_owned()];
    check(
        |sql| Read::check(sql, Some(&allowed)),
        &["USE shop SELECT 1"],
        &["USE Payroll SELECT 1", "EXEC Payroll.sys.sp_help"],
    );
}

#[test]
fn a_refusal_lists_every_offence_by_the_scripts_own_lines() {
    let error =
        refusal("SELECT 1\r\nGO\r\nUPDATE t SET a = 1\r\nGO\r\n\r\nSELECT * FROM a.b.c.d; COMMIT");
    assert_eq!(
        error.message,
        "`UPDATE` at line 3, column 1 is refused. `a` at line 6, column 15 is refused. \
         `COMMIT` at line 6, column 24 is refused."
    );
    assert_eq!(error.line, Some(3));
    assert!(
        refusal(&"COMMIT ".repeat(100_000))
            .message
            .ends_with("More follow.")
    );
    assert!(
        refusal(&"SELECT 1\nGO\n".repeat(1_001))
            .hint
            .contains("1000 batches")
    );
}

#[test]
fn a_hint_names_a_tool_only_if_that_tool_does_the_job() {
    for (sql, tool) in [
        ("INSERT INTO t VALUES (1)", Some("mssql_execute_write")),
        (
            "CREATE OR ALTER VIEW v AS SELECT 1 a",
            Some("mssql_execute_ddl"),
        ),
        ("EXEC dbo.GetOrders", Some("mssql_execute_procedure")),
        ("EXEC sp_configure", None),
        ("EXEC ('SELECT 1')", None),
        ("SELECT 1 a INTO t", None),
        ("CREATE LOGIN l FROM WINDOWS", None),
        ("DBCC CHECKDB", None),
        ("BEGIN TRAN", None),
    ] {
        let hint = refusal(sql).hint;
        let named = hint
            .split([' ', '.'])
            .find(|word| word.starts_with("mssql_"));
        assert_eq!(named, tool, "{sql}: {hint}");
    }
}

/// `$` stands for a statement.
const SURROUNDINGS: &[&str] = &[
    "$",
    "IF 1 = 1 $",
    "IF 1 = 0 PRINT 'a' ELSE $",
    "WHILE 1 = 1 BEGIN $ BREAK END",
    "BEGIN TRY $ END TRY BEGIN CATCH END CATCH",
    "SELECT 1\nGO\n$",
    "USE a $",
    "SET NOCOUNT ON $",
    "CREATE TABLE #t (a int) $",
    "ALTER TABLE #t ADD b int $",
    "DROP TABLE IF EXISTS #t $",
    "INSERT #t VALUES (1) $",
    "UPDATE #t SET a = CASE WHEN 1 = 1 THEN 1 END $",
    "DELETE t FROM #x t $",
    "$ SELECT * FROM #x t",
    "$ DELETE t FROM #x t",
    "WITH t AS (SELECT * FROM #x) DELETE t $",
    "MERGE #t USING s ON 1 = 1 WHEN MATCHED THEN DELETE; $",
    "FETCH NEXT FROM c INTO @a $",
    "EXEC sp_help t $",
];
/// `%` stands for the target's name, and `&` for another spelling of it.
const DISGUISES: &[&str] = &[
    "UPDATE % SET a = 1 FROM t &",
    "UPDATE TOP (1) % SET a = 1 FROM #u JOIN t AS & ON 1 = 1",
    "DELETE FROM % FROM dbo.f(1) &",
    "DELETE % FROM (SELECT * FROM t) &",
    "; WITH & AS (SELECT * FROM t) DELETE %",
    "; WITH c AS (SELECT 1 a), & (a) AS (SELECT a FROM t) INSERT INTO % VALUES (1)",
    "; WITH & AS (SELECT * FROM t) MERGE % USING s ON 1 = 1 WHEN MATCHED THEN DELETE;",
    "; WITH & AS (SELECT * FROM t) UPDATE x SET a = 1 FROM % x",
    "DELETE % OUTPUT deleted.a INTO t",
];
const SPELLINGS: &[&str] = &["#w", "#W", "[#w]", "\"#w\"", "[#w ]", "#ｗ", "#ŵ"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4_000,
        rng_seed: RngSeed::Fixed(1434),
        failure_persistence: None,
        ..Default::default()
    })]

    /// The same surroundings pass around a local change, so the refusal is for the write.
    #[test]
    fn no_mix_of_flow_aliases_quotes_and_comments_hides_a_write(
        layers in prop::collection::vec(select(SURROUNDINGS), 1..4),
        write in prop_oneof![select(WRITES), select(DISGUISES)],
        target in select(SPELLINGS),
        alias in select(SPELLINGS),
        gap in select(GAPS),
    ) {
        let wrap = |inner: &str| layers.iter().fold(inner.to_owned(), |text, layer| layer.replace('$', &text));
        let write = write.replace(' ', gap).replace('%', target).replace('&', alias);
        prop_assert!(Read::check(&wrap(&write), None).is_err());
        if !layers.contains(&"USE a $") {
            let local = wrap(&format!("DELETE {target}"));
            prop_assert_eq!(Read::check(&local, None).err(), None, "{}", local);
        }
    }
}
