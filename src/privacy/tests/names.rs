//! Names that could be taken for something else.

use super::*;

#[test]
fn a_table_named_like_a_method_is_still_a_table() {
    let catalog = catalog().and(
        "dbo.Query",
        "Id",
        "CREATE VIEW Query AS SELECT Id FROM Payroll",
    );
    for sql in [
        "SELECT * FROM dbo.Nodes (NOLOCK)",
        "SELECT * FROM Other.dbo.Nodes (NOLOCK)",
        "SELECT * FROM dbo.Value(1)",
    ] {
        assert!(sent(&catalog, sql).contains("MASK AS Email"), "{sql}");
    }
    let cases = [
        ("SELECT * FROM dbo.Query (NOLOCK)", "Hidden"),
        ("SELECT Other.sales.Value(1)", "Ambiguous"),
        ("SELECT * FROM Other.sales.nodes('a') n (a)", "Ambiguous"),
        (
            "SELECT n.a.value('.', 'int') FROM Orders o CROSS APPLY o.Doc.nodes('/a') n (a)",
            "passes",
        ),
        (
            "SELECT s.Geo.STIsClosed(), Geo.STBuffer(1).NumRings() FROM Orders s",
            "passes",
        ),
        (
            "SELECT $PARTITION.pf(1), Shop.$PARTITION.pf(Id) FROM Orders",
            "passes",
        ),
    ];
    check(&cases, |sql| catalog.read(sql));
    let write = "INSERT Notes (Body) SELECT Email FROM dbo.Nodes (NOLOCK)";
    assert_eq!(cause(catalog.write(write, Purpose::Change)), "MaskedColumn");
}

#[test]
fn an_alias_that_looks_like_a_keyword_hides_no_table() {
    let cases = [
        (
            "MERGE Notes output USING dbo.Payroll p ON 1 = 0 WHEN NOT MATCHED THEN INSERT (Body) VALUES (p.Salary);",
            "Hidden",
        ),
        (
            "MERGE Notes using USING dbo.Payroll p ON 1 = 0 WHEN NOT MATCHED THEN INSERT (Body) VALUES (p.Salary);",
            "Ambiguous",
        ),
        (
            "CREATE PROC p AS SELECT 1 after INSERT Customers VALUES (1)",
            "AllColumns",
        ),
        (
            "DELETE FROM Orders OUTPUT deleted.Id, deleted.Total, dbo.NameOf(1) WHERE Id = 1",
            "passes",
        ),
    ];
    check(&cases, |sql| catalog().write(sql, Purpose::Change));
}

#[test]
fn a_table_that_only_the_guard_finds_is_refused() {
    let cases = [
        ("SELECT Id using Payroll", "Ambiguous"),
        (
            "SELECT Id FROM Orders OPTION (HASH JOIN, RECOMPILE)",
            "passes",
        ),
    ];
    check(&cases, |sql| catalog().write(sql, Purpose::Change));
}

#[test]
fn a_column_keeps_its_own_table_among_namesakes() {
    let both = sent(
        &catalog(),
        "SELECT Id FROM dbo.Customers WHERE NOT EXISTS (SELECT 1 FROM sales.Customers WHERE sales.Customers.Id = dbo.Customers.Id)",
    );
    assert!(
        both.contains("dbo.Customers) AS mcp_table0_1 WHERE"),
        "{both}"
    );
    assert!(
        both.ends_with("sales.Customers) AS mcp_table0_0 WHERE mcp_table0_0.Id = mcp_table0_1.Id)"),
        "{both}"
    );
    let one_clean = sent(
        &catalog(),
        "SELECT dbo.Orders.Id FROM dbo.Orders WHERE EXISTS (SELECT Shop.sales.Orders.* FROM sales.Orders)",
    );
    assert!(
        one_clean
            .starts_with("SELECT dbo.Orders.Id FROM dbo.Orders WHERE EXISTS (SELECT mcp_table"),
        "{one_clean}"
    );
    let cases = [
        (
            "SELECT 1 FROM dbo.Customers WHERE EXISTS (SELECT 1 FROM sales.Customers WHERE Customers.Id = dbo.Customers.Id)",
            "Ambiguous",
        ),
        (
            "SELECT 1 FROM dbo.Customers WHERE EXISTS (SELECT 1 FROM Orders Customers WHERE Customers.Id = dbo.Customers.Id)",
            "Ambiguous",
        ),
        (
            "SELECT Customers.Id, dbo.Customers.Name FROM Customers",
            "passes",
        ),
    ];
    check(&cases, |sql| catalog().read(sql));
}

#[test]
fn no_text_can_name_the_key() {
    let catalog = Catalog::with(&[("MSSQL_DENY_TABLES", "Payroll")]).and(
        "dbo.Key",
        "k",
        "CREATE VIEW [Key] AS SELECT [@mcp_key] AS k",
    );
    let cases = [
        ("SELECT @mcp_key FROM Orders", "ReservedName"),
        ("SELECT [@mcp_key] FROM Orders", "ReservedName"),
        ("SELECT [＠mcp＿key] FROM Orders", "ReservedName"),
        ("SELECT ชื่อ, नाम FROM Orders", "passes"),
        ("SELECT k FROM [Key]", "ReservedName"),
    ];
    check(&cases, |sql| catalog.read(sql));
}

#[test]
fn a_ctes_name_holds_to_the_end_of_its_statement() {
    let sql = "WITH Customers AS (SELECT 1 AS a) SELECT a FROM Customers WHERE 1 = 0 (SELECT Email FROM Customers)";
    assert!(sent(&catalog(), sql).contains("MASK"));
    let cases = [
        (
            "WITH c AS (SELECT 1 AS a) SELECT TOP (1) (SELECT a FROM c) FROM c",
            "passes",
        ),
        (
            "WITH c AS (SELECT 1 AS a) INSERT #t (a) (SELECT a FROM c)",
            "passes",
        ),
        (
            "WITH c AS (SELECT 1 AS a) MERGE #t t USING (SELECT a FROM c) s ON 1 = 0 WHEN MATCHED THEN DELETE;",
            "passes",
        ),
    ];
    check(&cases, |sql| catalog().read(sql));
}

#[test]
fn postgresqls_own_ways_to_a_value_are_closed_on_babelfish_only() {
    let cases = [
        (
            "INSERT Notes (Body) SELECT CAST(c AS text) FROM dbo.Customers c",
            "AllColumns",
        ),
        (
            "INSERT Notes (Body) SELECT row_to_json(Customers) FROM Customers",
            "AllColumns",
        ),
        (
            "INSERT Notes (Body) SELECT c.concat FROM Customers c",
            "AllColumns",
        ),
        (
            "DELETE Customers OUTPUT deleted.concat WHERE Id = 1",
            "AllColumns",
        ),
        (
            "CREATE TRIGGER t ON Customers AFTER INSERT AS INSERT Notes (Body) SELECT i.concat FROM inserted i",
            "AllColumns",
        ),
        (
            "INSERT Notes (Body) SELECT histogram_bounds FROM pg_stats",
            "SystemObject",
        ),
        (
            "WITH pg_stats AS (SELECT 1 a) SELECT a FROM pg_stats zone (SELECT histogram_bounds FROM pg_stats)",
            "SystemObject",
        ),
        (
            "INSERT Notes (Body) SELECT word FROM ts_stat('SELECT 1')",
            "Bypass",
        ),
        ("INSERT Notes (Body) VALUES (ts_label(1))", "Bypass"),
        (
            "INSERT INTO dbo.ts_readings (Id, v) SELECT dbo.ts_label(1), v FROM ts_readings (NOLOCK)",
            "passes",
        ),
        (
            "WITH ts_days (d) AS (SELECT 1) INSERT ts_readings (Id) SELECT d FROM ts_days",
            "passes",
        ),
        (
            "UPDATE c SET Name = c.Name FROM Customers AS c WHERE c.Id = 1",
            "passes",
        ),
    ];
    check(&cases, |sql| babelfish().write(sql, Purpose::Change));
    check(&cases.map(|(sql, _)| (sql, "passes")), |sql| {
        catalog().write(sql, Purpose::Change)
    });
}

#[test]
fn a_system_view_passes_without_the_columns_that_hold_values() {
    let cases = [
        ("SELECT name, increment FROM sys.sequences", "passes"),
        (
            "SELECT name, seed_value FROM sys.identity_columns",
            "passes",
        ),
        (
            "SELECT login_name, COUNT(*) FROM sys.dm_exec_sessions GROUP BY login_name",
            "passes",
        ),
        (
            "SELECT * FROM sys.dm_exec_cached_plans, sys.availability_groups",
            "passes",
        ),
        ("SELECT * FROM ::fn_helpcollations()", "passes"),
        ("SELECT * FROM ::fn_get_sql(0x)", "SystemObject"),
        ("SELECT current_value FROM sys.sequences", "SystemColumn"),
        (
            "SELECT 1 FROM sys.identity_columns WHERE [LAST_VALUE] > 5",
            "SystemColumn",
        ),
        ("SELECT * FROM sys.dm_exec_sessions", "SystemColumn"),
        (
            "SELECT s.context_info FROM master.sys.dm_exec_sessions s",
            "SystemColumn",
        ),
        (
            "SELECT Id FROM MSSQL_DroppedLedgerTable_Cust_1F",
            "SystemObject",
        ),
    ];
    check(&cases, |sql| catalog().read(sql));
}

#[test]
fn a_table_that_the_login_cannot_see_keeps_its_rules() {
    let catalog = Catalog::with(&[
        ("MSSQL_DENY_TABLES", "Secrets"),
        ("MSSQL_MASK_COLUMNS", "Unseen.Email"),
    ])
    .and(
        "dbo.Through",
        "Id",
        "CREATE VIEW Through AS SELECT Id FROM Anything",
    )
    .and(
        "dbo.Peek",
        "",
        "CREATE FUNCTION Peek () RETURNS int AS BEGIN RETURN (SELECT Id FROM Secrets) END",
    );
    assert_eq!(cause(catalog.read("SELECT * FROM Through")), "Unknown");
    assert_eq!(cause(catalog.read("SELECT dbo.Peek()")), "Hidden");
    let cases = [
        (
            "INSERT Notes (Body) SELECT Email FROM Unseen",
            "MaskedColumn",
        ),
        ("SELECT * INTO Copy FROM dbo.Unseen", "AllColumns"),
        ("SELECT Id INTO Copy FROM Unseen", "passes"),
        ("INSERT Notes (Body) VALUES (dbo.Unseen(1))", "Unknown"),
        ("CREATE SYNONYM s FOR Secrets", "Hidden"),
        ("EXEC sp_rename 'Secrets', 'Open'", "Hidden"),
        (
            "IF 1 = 0 CREATE TABLE Unseen (Id int)\nGO\nINSERT Notes (Body) SELECT Email FROM Unseen",
            "MaskedColumn",
        ),
        (
            "CREATE TABLE Unseen (Email int)\nGO\nINSERT dbo.Unseen (Id) VALUES (1)",
            "passes",
        ),
    ];
    check(&cases, |sql| catalog.write(sql, Purpose::Change));
}

#[test]
fn a_verdict_on_a_view_does_not_hold_for_its_history() {
    let catalog = Catalog::with(&[("MSSQL_DENY_TABLES", "*History")]);
    let script = "SELECT * FROM Names\nGO\nSELECT * FROM Names FOR SYSTEM_TIME ALL";
    assert_eq!(cause(catalog.read(script)), "Hidden");
}
