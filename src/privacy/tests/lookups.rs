use super::*;
use crate::driver::{Param, ParamValue};

fn catalog() -> Catalog {
    let settings = [
        ("MSSQL_MASK_COLUMNS", "Email, Card, Pay"),
        ("MSSQL_MASK_LOOKUP", "Email, Staff.Pay"),
    ];
    let mut catalog = Catalog::with(&settings).and("dbo.Staff", "Id, Pay:int", "");
    catalog.params = vec![Param::text("p1", "b")];
    catalog
}

#[test]
fn a_lookup_moves_into_the_subquery_with_its_values_as_parameters() {
    let sql = "SELECT * FROM Nodes WHERE Id = 1 AND (Email IN ('a', @p1))";
    assert_eq!(
        sent(&catalog(), sql),
        "SELECT * FROM (SELECT Id, MASK AS Email FROM dbo.Nodes WHERE Email IN (@mcp_lookup0, @mcp_lookup1)) \
         AS Nodes WHERE Id = 1 AND 1 = 1"
    );
    let used = catalog()
        .read("SELECT Id FROM Staff WHERE '7' = Pay")
        .unwrap()
        .remove(0)
        .used;
    assert_eq!(
        used.lookup_values,
        [Param::new("mcp_lookup0", "int", ParamValue::Integer(7))]
    );
}

#[test]
fn only_a_plain_lookup_on_a_listed_column_runs() {
    let cases = [
        (
            "SELECT 1 FROM Orders o LEFT JOIN Nodes n ON n.Email = 'a' AND n.Id = o.Id",
            "passes",
        ),
        (
            "SELECT 1 FROM Orders WHERE Id IN (SELECT Id FROM Nodes WHERE Email = 'a')",
            "passes",
        ),
        ("SELECT 1 FROM Staff WHERE Pay = 'many'", "LookupMisfit"),
        ("SELECT 1 FROM Customers WHERE Card = '1'", "NeedsRealValue"),
        ("SELECT 1 FROM Nodes WHERE Email LIKE 'a'", "NeedsRealValue"),
        ("SELECT 1 FROM Nodes WHERE Email <> 'a'", "NeedsRealValue"),
        (
            "SELECT 1 FROM Nodes WHERE NOT Email = 'a'",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes WHERE Email = 'a' OR Id = 1",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes WHERE Email = 'a' + 'b'",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes WHERE Email = 'a' COLLATE Latin1_General_BIN",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes WHERE Email = @@SERVERNAME",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes WHERE Email IN (SELECT Contact FROM Leads)",
            "NeedsRealValue",
        ),
        (
            "SELECT CASE WHEN Email = 'a' THEN 1 END FROM Nodes",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes WHERE NOT EXISTS (SELECT 1 WHERE Email = 'a')",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Nodes n LEFT JOIN Orders o ON n.Email = 'a'",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM Orders o LEFT JOIN Nodes n ON n.Id = o.Id WHERE Email = 'a'",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 FROM (SELECT TOP 1 Email FROM Nodes) d WHERE Email = 'a'",
            "NeedsRealValue",
        ),
        ("SELECT 1 FROM Mails WHERE Mail = 'a'", "NeedsRealValue"),
        (
            "SELECT 1 FROM CustomersHistory WHERE Email = 'a'",
            "NeedsRealValue",
        ),
        (
            "SET @p1 = 'c' SELECT 1 FROM Nodes WHERE Email = @p1",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 SELECT 1 FROM Nodes WHERE Email = 'a'",
            "NeedsRealValue",
        ),
        (
            "SELECT 1 a INTO #t FROM Nodes WHERE Email = 'a'",
            "NeedsRealValue",
        ),
    ];
    check(&cases, |sql| catalog().read(sql));
}

#[test]
fn a_lookup_is_sent_once_however_its_condition_is_written() {
    for sql in [
        "SELECT Id FROM dbo.Nodes WHERE dbo.Nodes.Email = 'a'",
        "SELECT Id FROM dbo.Nodes WHERE 'a' = dbo.Nodes.Email",
        "WITH r AS (SELECT Id FROM Nodes WHERE Email = 'a' UNION ALL SELECT Id + 1 FROM r) SELECT Id FROM r",
    ] {
        let sent = sent(&catalog(), sql);
        assert!(
            sent.contains("WHERE 1 = 1") && !sent.contains("'a'"),
            "{sent}"
        );
        assert_eq!(sent.matches("@mcp_lookup").count(), 1, "{sent}");
        assert_eq!(catalog().read(sql).unwrap()[0].used.lookup_values.len(), 1);
    }
}
