use super::*;
use crate::config::Mask;

#[test]
fn a_text_that_touches_nothing_protected_is_sent_unchanged() {
    for sql in [
        "SELECT Email, Payroll.Total AS Customers FROM Orders Payroll /* Customers */ WHERE 'Payroll' = ''",
        "WITH Recent AS (SELECT * FROM Orders) SELECT * FROM Recent r, OPENJSON('[]') j",
        "SELECT TRIM('x' FROM Customers), dbo.NameOf(1) FROM Names JOIN Sales ON 1 = 1 OPTION (LOOP JOIN, RECOMPILE)",
        "DECLARE c CURSOR FOR SELECT 1 OPEN c FETCH NEXT FROM c SELECT 1 AS Email INTO #Customers",
        "SELECT x.doc.value('.', 'int') FROM sys.tables t, INFORMATION_SCHEMA.COLUMNS, sysobjects",
        "UPDATE t SET a = 1 FROM #t t JOIN Orders o ON o.Id = t.a",
    ] {
        assert_eq!(catalog().read(sql).unwrap()[0].part.batches()[0].sql, sql);
    }
}

#[test]
fn each_masked_table_becomes_a_subquery_with_its_clauses_inside() {
    const COLUMNS: &str = "SELECT Id, Tenant, Name, MASK AS Email, MASK AS Card FROM dbo.Customers";
    for (sql, expected) in [
        ("SELECT * FROM customers", "SELECT * FROM (@) AS customers"),
        (
            "SELECT * FROM Orders o, Shop..Customers AS c WITH (NOLOCK) WHERE 1 = 1",
            "SELECT * FROM Orders o, (@ WITH (NOLOCK)) AS c WHERE 1 = 1",
        ),
        (
            "SELECT * FROM Customers (NOLOCK) c",
            "SELECT * FROM (@ WITH (NOLOCK)) AS c",
        ),
        (
            "SELECT * FROM Customers FOR SYSTEM_TIME FROM @a TO @b c",
            "SELECT * FROM (@ FOR SYSTEM_TIME FROM @a TO @b) AS c",
        ),
        (
            "SELECT * FROM Customers TABLESAMPLE (5 PERCENT) REPEATABLE (1)",
            "SELECT * FROM (@ TABLESAMPLE (5 PERCENT) REPEATABLE (1)) AS Customers",
        ),
        (
            "SELECT dbo.Customers.Email, dbo.Customers.* FROM dbo.Customers",
            "SELECT Customers.Email, Customers.* FROM (@) AS Customers",
        ),
        (
            "SELECT * FROM {oj Orders o LEFT JOIN Customers c ON CASE WHEN 1 = 1 THEN 1 END = 1}, (Customers d CROSS JOIN Orders)",
            "SELECT * FROM {oj Orders o LEFT JOIN (@) AS c ON CASE WHEN 1 = 1 THEN 1 END = 1}, ( (@) AS d CROSS JOIN Orders)",
        ),
        (
            "WITH Customers AS (SELECT * FROM dbo.Customers) SELECT * FROM Customers SELECT * FROM Customers",
            "WITH mcp_cte0 AS (SELECT * FROM (@) AS Customers) SELECT * FROM mcp_cte0 AS Customers SELECT * FROM (@) AS Customers",
        ),
        (
            "WITH Payroll AS (SELECT * FROM #t) DELETE FROM Payroll",
            "WITH mcp_cte0 AS (SELECT * FROM #t) DELETE FROM mcp_cte0",
        ),
    ] {
        assert_eq!(
            sent(&catalog(), sql),
            expected.replace("(@", &format!("({COLUMNS}"))
        );
    }
}

#[test]
fn the_subquery_names_only_the_columns_that_the_text_may_use() {
    const ALL: &str = "Id, Tenant, Name, MASK AS Email, MASK AS Card";
    for (sql, columns) in [
        ("SELECT name FROM Customers WHERE ID = 1", "Id, Name"),
        ("SELECT COUNT(*) FROM Customers", "1 AS mcp_row"),
        ("SELECT 1 FROM Customers ORDER BY Card", "MASK AS Card"),
        (
            "SELECT o.* FROM Orders o JOIN Customers c ON c.Id = 1",
            "Id",
        ),
        ("SELECT * FROM (SELECT Name FROM Customers) d", "Name"),
        ("SELECT * FROM Orders SELECT Name FROM Customers", "Name"),
        ("WITH c AS (SELECT Id FROM Customers) SELECT * FROM c", "Id"),
        ("SELECT TOP 1 *, (SELECT 1) FROM Customers", ALL),
        (
            "SELECT * FROM (SELECT 1 a) d, (Orders o CROSS JOIN Customers)",
            ALL,
        ),
        (
            "SELECT d.* FROM Customers C CROSS APPLY (SELECT c.*) d",
            ALL,
        ),
        (
            "SELECT u.* FROM Customers UNPIVOT (v FOR k IN (Name, Tenant)) u",
            ALL,
        ),
        (
            "SELECT v FROM Customers UNPIVOT (v FOR k IN (Name, Tenant)) u",
            "Tenant, Name",
        ),
        (
            "SELECT p.a FROM Customers PIVOT (MAX(Id) FOR Name IN (a)) p",
            ALL,
        ),
    ] {
        let sent = sent(&catalog(), sql);
        let subquery = format!("(SELECT {columns} FROM dbo.Customers)");
        assert!(sent.contains(&subquery), "{sql}: {sent}");
    }
}

#[test]
fn a_formula_that_cannot_be_read_is_masked_with_the_grant_as_its_reason() {
    let mut catalog = catalog();
    catalog.sees_all = false;
    let used = catalog
        .read("SELECT Next FROM People")
        .unwrap()
        .remove(0)
        .used;
    let note = used.notes.first().unwrap();
    assert!(
        note.starts_with("dbo.People.Next is given as NULL")
            && note.contains("GRANT VIEW DEFINITION"),
        "{note}"
    );
}

#[test]
fn a_reply_names_the_masked_columns_that_it_may_have_used() {
    let masked =
        |sql| Vec::from_iter(catalog().read(sql).unwrap().remove(0).used.columns).join(" ");
    assert_eq!(
        masked("SELECT Name, COUNT(*) FROM Customers GROUP BY Name"),
        ""
    );
    assert_eq!(
        masked("SELECT Name FROM Customers ORDER BY EMAIL"),
        "dbo.Customers.Email"
    );
    assert_eq!(
        masked("SELECT * FROM Customers"),
        "dbo.Customers.Card dbo.Customers.Email"
    );
    assert_eq!(masked("SELECT a FROM Listed"), "dbo.Customers.Email");
    assert_eq!(masked("SELECT b FROM Listed"), "dbo.Customers.Email");
}

#[test]
fn computed_columns_history_and_change_tables_inherit_their_masks() {
    let catalog = Catalog::with(&[("MSSQL_MASK_COLUMNS", "Customers.Card:last4, People.Email")]);
    for (table, columns) in [
        (
            "People",
            "Id, MASK AS Email, MASK AS Lower, Next, NULL AS Other",
        ),
        ("CustomersHistory", "Id, Tenant, Name, Email, MASK AS Card"),
        (
            "cdc.dbo_Customers_CT",
            "__$operation, Id, MASK AS Card, MASK AS OldMail",
        ),
    ] {
        let sent = sent(&catalog, &format!("SELECT * FROM {table}"));
        assert!(sent.contains(&format!("(SELECT {columns} FROM")), "{sent}");
    }
    let on_history = Catalog::with(&[("MSSQL_DENY_TABLES", "*History")]);
    assert_eq!(cause(on_history.read("SELECT * FROM Customers")), "passes");
    assert_eq!(
        cause(on_history.read("SELECT * FROM Names FOR SYSTEM_TIME ALL")),
        "Hidden"
    );
}

#[test]
fn what_cannot_be_masked_is_refused_with_its_reason() {
    for (sql, expected) in [
        ("SELECT * FROM [payroll]", "Hidden"),
        ("SELECT * FROM PayrollHistory", "Hidden"),
        ("SELECT * FROM Pay", "Hidden"),
        ("SELECT * FROM CHANGETABLE(CHANGES Payroll, 0) c", "Hidden"),
        (
            "SELECT * FROM CONTAINSTABLE(Customers, *, 'ann') c",
            "MaskedObject",
        ),
        (
            "SELECT 1 FROM Customers WHERE CONTAINS(*, 'ann')",
            "FullText",
        ),
        (
            "SELECT 1 FROM Customers WITH (INDEX(ix_email))",
            "IndexHint",
        ),
        (
            "SELECT 1 FROM Customers c OPTION (TABLE HINT (c, INDEX(ix_email)))",
            "IndexHint",
        ),
        (
            "SELECT 1 FROM People a, Orders o, People FOR PATH b WHERE MATCH(a-(o)->b)",
            "GraphPattern",
        ),
        ("SELECT * FROM Gmail", "NeedsRealValue"),
        ("SELECT * FROM Tree", "CannotExpand"),
        ("SELECT * FROM Remote", "OtherServer"),
        ("SELECT * FROM Encrypted", "UnreadableText"),
        ("SELECT * FROM Clients", "AllColumns"),
        ("SELECT dbo.MailOf(1)", "MaskedColumn"),
        ("SELECT TOP (1) .dbo.MailOf(1)", "MaskedColumn"),
        (
            "WITH Ping AS (SELECT 1 AS a) SELECT dbo.Pong() FROM Ping",
            "AllColumns",
        ),
        ("SELECT * FROM Nowhere", "Unknown"),
        ("SELECT dbo.Nowhere(1)", "Unknown"),
        (
            "SELECT * FROM sys.dm_db_stats_histogram(1, 1)",
            "SystemObject",
        ),
        ("SELECT * FROM sys.dm_exec_sql_text(0x)", "SystemObject"),
        ("SELECT * FROM syscacheobjects", "SystemObject"),
        ("EXEC sp_lock", "SystemObject"),
        ("SELECT IDENT_CURRENT('Payroll')", "Bypass"),
        ("READTEXT Customers.Email @p 0 9", "Bypass"),
        ("SELECT Name FROM Customers FOR BROWSE", "Bypass"),
        ("SELECT Id FROM Orders FOR /**/ browse", "Bypass"),
        ("SELECT @mcp_key_sent, Email FROM Customers", "ReservedName"),
        ("SELECT @MCP_KEY, Email FROM Customers", "ReservedName"),
        (
            "SELECT Email FROM Customers\nGO\nSELECT * FROM tempdb..[#mcp_pаrams]",
            "passes",
        ),
        (
            "SELECT Email FROM Customers\nGO\nSELECT * FROM tempdb..[#mcp_páramſ]",
            "ReservedName",
        ),
    ] {
        assert_eq!(cause(catalog().read(sql)), expected, "{sql}");
    }
}

#[test]
fn what_depends_on_a_missing_grant_is_refused() {
    let mut catalog = Catalog::with(&[("MSSQL_MASK_CLASSIFIED", "true")]);
    assert!(sent(&catalog, "SELECT * FROM Orders").contains("MASK AS Total"));
    catalog.sees_all = false;
    assert_eq!(
        cause(catalog.read("SELECT 1 FROM Orders")),
        "NeedsClassifications"
    );
    let write = "INSERT INTO Invisible (a) VALUES (1)";
    assert_eq!(cause(catalog.write(write, Purpose::Change)), "Unknown");
}

#[test]
fn only_allowed_tables_can_be_reached_and_deny_wins() {
    let catalog = Catalog::with(&[
        ("MSSQL_ALLOWED_TABLES", "Ord*, Names"),
        ("MSSQL_DENY_TABLES", "sales.*"),
    ]);
    for (name, expected) in [
        ("Orders", "passes"),
        ("Sales", "passes"),
        ("sales.Orders", "Hidden"),
        ("People", "Hidden"),
        ("Names", "Hidden"),
    ] {
        assert_eq!(
            cause(catalog.read(&format!("SELECT 1 FROM {name}"))),
            expected,
            "{name}"
        );
    }
}

#[test]
fn the_most_specific_rule_chooses_the_mask() {
    let rules = Catalog::with(&[(
        "MSSQL_MASK_COLUMNS",
        "*mail*:null, email:DOMAIN, [Order Details].e-mail, hr.*.Email:last4",
    )])
    .rules;
    let mask = |schema, table, column| rules.mask_of(schema, table, column).map(|(_, mask)| mask);
    assert_eq!(mask("dbo", "t", "Mailbox"), Some(Mask::Null));
    assert_eq!(mask("dbo", "t", "ÉMAIL"), Some(Mask::Domain));
    assert_eq!(mask("dbo", "Order Details", "E-Mail"), Some(Mask::Token));
    assert_eq!(mask("HR", "t", "Email"), Some(Mask::Last4));
    assert_eq!(mask("dbo", "t", "Name"), None);
}

#[test]
fn a_check_across_databases_ends_in_the_callers_own() {
    let protected = catalog()
        .read("SELECT 1 FROM Warehouse.dbo.Notes, Notes")
        .unwrap();
    let check = protected[0].part.postcondition();
    let position = |views| check.find(views).unwrap();
    assert!(position("[Warehouse].sys.columns") < position("[Shop].sys.objects"));
}
