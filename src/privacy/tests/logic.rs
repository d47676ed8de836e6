//! Which uses of a masked column are still right.

use super::*;
use crate::driver::Param;
use crate::privacy::Cause;

fn staff() -> Catalog {
    let masks = "Email, Pay, Exact, Stamp, Day, Born:year, Card:last4, Site:domain, Note:null";
    let columns = "Id:int, Name, Email, Pay:int, Exact:nvarchar:CS, Stamp:datetime, Day:date, Born:date, Card, Site, Note";
    let view = "CREATE VIEW Yearly AS SELECT Id, Pay * 12 AS Sum, Email FROM Staff";
    let totals = "CREATE VIEW Totals2 AS SELECT COUNT(*) AS Heads, SUM(Pay) AS Sum FROM Staff";
    let grouped = "CREATE VIEW Grouped AS WITH t AS (SELECT Id, SUM(Pay) AS Sum FROM Staff GROUP BY Id) SELECT * FROM t";
    let ranked = "CREATE VIEW Ranked AS SELECT (SELECT Name FROM Staff ORDER BY Pay FOR XML PATH('')) AS Names";
    Catalog::with(&[("MSSQL_MASK_COLUMNS", masks)])
        .and("dbo.Staff", columns, "")
        .and("dbo.Yearly", "Id, Sum, Email", view)
        .and("dbo.Totals2", "Heads, Sum", totals)
        .and("dbo.Grouped", "Id, Sum", grouped)
        .and("dbo.Ranked", "Names", ranked)
        .and("dbo.Timed", "Id:int, Since:datetime2:HIDDEN, Pay:int", "")
}

/// `runs`, `warns`, or what the refusal says that it needs.
fn verdict(catalog: &Catalog, sql: &str) -> String {
    match catalog.read(sql) {
        Ok(parts) if parts[0].used.warnings.is_empty() => "runs".to_owned(),
        Ok(_) => "warns".to_owned(),
        Err(blocked) => match blocked.cause {
            Cause::NeedsRealValue { need, .. } => format!("{need:?}"),
            other => format!("{other:?}"),
        },
    }
}

#[test]
fn each_use_runs_warns_or_is_refused() {
    let cases = [
        (
            "runs",
            "SELECT * FROM Staff WHERE Name LIKE 'a%' ORDER BY Id",
        ),
        (
            "runs",
            "SELECT Email, COUNT(DISTINCT Pay), COUNT(Card) FROM Staff GROUP BY Email",
        ),
        (
            "runs",
            "SELECT 1 FROM Staff WHERE Email IS NULL OR Email IN ('tok_1', 'tok_2')",
        ),
        (
            "runs",
            "SELECT 1 FROM Staff s JOIN Nodes n ON n.Email = s.Email",
        ),
        (
            "runs",
            "SELECT ISNULL(Email, 'none'), CASE WHEN Id = 1 THEN Card END FROM Staff",
        ),
        (
            "runs",
            "SELECT YEAR(Born), MIN(Born), DATEDIFF(yy, Born, GETDATE()) FROM Staff WHERE Born < '1970-01-01' GROUP BY YEAR(Born)",
        ),
        (
            "runs",
            "SELECT RIGHT(Card, 4) FROM Staff WHERE Card LIKE '%1234' AND Site LIKE '%@b.example'",
        ),
        (
            "runs",
            "SELECT COUNT(*) OVER (PARTITION BY Email), LAG(Pay) OVER (ORDER BY Id) FROM Staff",
        ),
        ("runs", "SELECT (SELECT Email FROM Staff FOR JSON PATH)"),
        (
            "runs",
            "SELECT Id FROM (SELECT Id, LOWER(Email) AS e FROM Staff) d",
        ),
        (
            "runs",
            "SELECT Id, Email INTO #t FROM Staff SELECT Email FROM #t WHERE Id = 1 GROUP BY Email",
        ),
        ("runs", "SELECT Id, Email FROM Yearly WHERE Id = 1"),
        ("runs", "SELECT Heads FROM Totals2"),
        ("warns", "SELECT Name FROM Staff ORDER BY Email"),
        ("warns", "SELECT Born FROM Staff ORDER BY 1 DESC"),
        ("warns", "SELECT Site, COUNT(*) FROM Staff GROUP BY Site"),
        ("warns", "SELECT DISTINCT Card FROM Staff"),
        ("Filter", "SELECT 1 FROM Staff WHERE Email = 'a@b.example'"),
        ("Filter", "SELECT 1 FROM Staff WHERE 'a' <> email"),
        ("Filter", "SELECT 1 FROM Staff WHERE Email NOT LIKE '%a%'"),
        ("Filter", "SELECT 1 FROM Staff WHERE Email > 'tok_1'"),
        ("Filter", "SELECT 1 FROM Staff WHERE Born <= '1970-01-01'"),
        ("Filter", "SELECT 1 FROM Staff WHERE Born >= '1970-06-01'"),
        ("Filter", "SELECT 1 FROM Staff WHERE Card LIKE '%12345'"),
        ("Filter", "SELECT 1 FROM Staff WHERE Note IS NULL"),
        ("Filter", "SELECT ISNULL(Note, 'none') FROM Staff"),
        ("Filter", "SELECT COUNT(Note) FROM Staff"),
        ("Filter", "SELECT CASE Email WHEN 'a' THEN 1 END FROM Staff"),
        (
            "Filter",
            "WITH a (x) AS (SELECT Email FROM Staff) SELECT 1 FROM a WHERE x = 'a'",
        ),
        (
            "Filter",
            "SELECT Email e INTO #t FROM Staff\nGO\nSELECT 1 FROM #t WHERE e = 'a'",
        ),
        (
            "Filter",
            "DECLARE @t TABLE (e text) INSERT @t (e) SELECT Email FROM Staff DELETE @t WHERE e = 'a'",
        ),
        (
            "Filter",
            "IF EXISTS (SELECT 1 FROM Staff WHERE Pay > 5) PRINT 'a'",
        ),
        (
            "Join",
            "SELECT 1 FROM Staff s JOIN Leads l ON l.Contact = s.Email",
        ),
        (
            "Join",
            "SELECT 1 FROM Staff a JOIN Staff b ON a.Email = b.Exact",
        ),
        (
            "Join",
            "SELECT 1 FROM Staff a JOIN Staff b ON a.Day = b.Stamp",
        ),
        (
            "Join",
            "SELECT 1 FROM Staff a JOIN Staff b ON a.Card = b.Card",
        ),
        (
            "Join",
            "SELECT 1 FROM Leads WHERE Contact IN (SELECT Email FROM Staff)",
        ),
        ("Sort", "SELECT TOP 1 Name FROM Staff ORDER BY Born"),
        ("Sort", "SELECT Name FROM Staff ORDER BY Pay OFFSET 1 ROWS"),
        ("Sort", "SELECT RANK() OVER (ORDER BY Pay) FROM Staff"),
        ("Grouping", "SELECT COUNT(DISTINCT Site) FROM Staff"),
        (
            "Calculation",
            "SELECT 1 FROM Staff a JOIN Nodes b ON LOWER(a.Email) = LOWER(b.Email)",
        ),
        ("Calculation", "SELECT AVG(Pay) FROM Staff"),
        ("Calculation", "SELECT MAX(Email) FROM Staff"),
        ("Calculation", "SELECT MONTH(Born) FROM Staff"),
        ("Calculation", "SELECT Name + Email FROM Staff"),
        (
            "Calculation",
            "SELECT 1 FROM Staff WHERE Email COLLATE Latin1_General_BIN = 'tok_1'",
        ),
        ("Filter", "SELECT 1 FROM Staff WHERE Card = '***1234'"),
        ("Sort", "SELECT TOP 1 * FROM Timed ORDER BY 2"),
        (
            "Unsure",
            "SELECT TOP 1 * FROM Timed WHERE Since > 0 ORDER BY 2",
        ),
        (
            "Calculation",
            "DECLARE @t TABLE (e nvarchar(50), n AS LEN(e)) INSERT @t (e) SELECT Email FROM Staff SELECT AVG(n) FROM @t",
        ),
        (
            "Calculation",
            "SELECT Email INTO #t FROM Staff ALTER TABLE #t ADD n AS LEN(Email) SELECT n FROM #t",
        ),
        ("ViewColumn", "SELECT Names FROM Ranked"),
        ("ViewColumn", "SELECT * FROM Yearly"),
        ("ViewColumn", "SELECT Id FROM Yearly ORDER BY Sum"),
        (
            "Passing",
            "DECLARE @e varchar(5) = (SELECT TOP 1 Email FROM Staff)",
        ),
        (
            "Passing",
            "SELECT 1 FROM Staff CROSS APPLY STRING_SPLIT(Email, '@')",
        ),
        (
            "Passing",
            "WHILE 1 = 0 INSERT #t (e) SELECT Email FROM Staff",
        ),
        (
            "Unsure",
            "INSERT #t SELECT Id, Email FROM Staff SELECT 1 FROM #t WHERE a = 1",
        ),
        ("Unsure", "SELECT 1 FROM Staff WHERE CHECKSUM(*) = 1"),
        ("Unsure", "SELECT Email FROM Staff COMPUTE MAX(Email)"),
    ];
    let catalog = staff();
    let faults = cases.iter().filter_map(|(expected, sql)| {
        let found = verdict(&catalog, sql);
        (found != *expected).then(|| format!("{found}, not {expected}: {sql}\n"))
    });
    assert_eq!(faults.collect::<String>(), "");
}

#[test]
fn a_parameter_may_hold_a_token() {
    for (value, expected) in [("tok_12", "runs"), ("a@b.example", "Filter")] {
        let mut catalog = staff();
        catalog.params = vec![Param::text("p1", value)];
        assert_eq!(
            verdict(&catalog, "SELECT 1 FROM Staff WHERE Email = ?"),
            expected
        );
    }
}

#[test]
fn a_views_item_that_computes_with_a_mask_is_not_sent() {
    let sql = sent(&staff(), "SELECT Id FROM Yearly");
    assert!(sql.contains("SELECT Id, NULL AS Sum, Email FROM"), "{sql}");
    let sql = sent(&staff(), "SELECT Heads FROM Totals2");
    assert!(sql.contains("COUNT(*) AS Sum FROM"), "{sql}");
    let sql = sent(&staff(), "SELECT Id FROM Grouped");
    assert!(sql.contains("COUNT(*) AS Sum FROM"), "{sql}");
}

#[test]
fn a_computed_column_of_a_view_shows_no_real_value_under_its_own_rule() {
    let view = "CREATE VIEW v AS SELECT Contact + n.Email AS Email FROM Leads, Nodes n";
    let catalog = catalog().and("dbo.v", "Email", view);
    let sql = sent(&catalog, "SELECT 1 AS Email FROM v");
    assert!(sql.contains("(SELECT NULL AS Email FROM ("), "{sql}");
}
