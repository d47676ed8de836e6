//! Which columns have tokens that can be equal, and how their key travels.

use super::*;
use crate::catalog::SqlType;
use crate::config::Mask;
use crate::privacy::Masking;

fn raw(catalog: &Catalog, sql: &str) -> String {
    catalog.read(sql).unwrap()[0].part.batches()[0].sql.clone()
}

fn salt(catalog: &Catalog, sql: &str) -> String {
    let sent = raw(catalog, sql);
    let (_, after_key) = sent.split_once("@mcp_key + N'").expect(sql);
    after_key[..32].to_owned()
}

#[test]
fn only_the_stored_columns_of_one_database_share_their_tokens() {
    let guess = "CREATE FUNCTION Guess (@v text) RETURNS TABLE AS RETURN SELECT @v AS Email";
    let catalog = catalog()
        .and("dbo.Guess", "Email", guess)
        .and(
            "dbo.Listing",
            "Email",
            "CREATE VIEW Listing AS SELECT v AS Email FROM (VALUES ('a')) t (v)",
        )
        .and(
            "dbo.Renamed",
            "Email",
            "CREATE VIEW Renamed AS SELECT Contact AS Email FROM Leads",
        )
        .and("dbo.Computed", "Body, Email=[Body]", "");
    let of_tables = salt(&catalog, "SELECT Email FROM Customers");
    for sql in [
        "SELECT Email FROM People",
        "SELECT Email FROM CustomersHistory",
        "SELECT Mail FROM Mails",
        "SELECT Email FROM ById(1, 1)",
    ] {
        assert_eq!(salt(&catalog, sql), of_tables, "{sql}");
    }
    let mut seen = vec![of_tables];
    for sql in [
        "SELECT Email FROM Guess('a')",
        "SELECT Email FROM Listing",
        "SELECT Email FROM Renamed",
        "SELECT Email FROM Computed",
        "SELECT Lower FROM People",
        "SELECT OldMail FROM cdc.dbo_Customers_CT",
        "SELECT Email FROM Other.dbo.Customers",
    ] {
        let salt = salt(&catalog, sql);
        assert!(!seen.contains(&salt), "{sql}");
        seen.push(salt);
    }
    let used = catalog
        .read("SELECT Email FROM Renamed")
        .unwrap()
        .remove(0)
        .used;
    assert!(
        used.notes
            .first()
            .unwrap()
            .contains("equal no other column's")
    );
}

#[test]
fn a_formula_that_the_caller_can_steer_has_no_tokens() {
    let columns = "Body, Email, Either=coalesce([Body],[Email]), Mail=coalesce([Body],[Email])";
    let catalog = Catalog::with(&[("MSSQL_MASK_COLUMNS", "*mail")]).and("dbo.t", columns, "");
    let sent = sent(&catalog, "SELECT Either, Mail FROM t");
    assert!(sent.contains("NULL AS Either, NULL AS Mail"), "{sent}");
}

#[test]
fn a_view_that_compares_unlike_tokens_is_refused() {
    let both = "SELECT Email FROM Nodes UNION ALL SELECT Email FROM Other.dbo.Nodes";
    let cases = [
        (
            "SELECT n.Email FROM Nodes n JOIN Other.dbo.Nodes o ON o.Email = n.Email",
            "NeedsRealValue",
        ),
        (
            "SELECT Email FROM Nodes WHERE Email IN (SELECT Email FROM Other.dbo.Nodes)",
            "NeedsRealValue",
        ),
        (
            "SELECT Email FROM Nodes UNION SELECT Email FROM Other.dbo.Nodes",
            "NeedsRealValue",
        ),
        ("SELECT DISTINCT Email FROM Mixed", "NeedsRealValue"),
        (both, "passes"),
    ];
    check(&cases, |query| {
        catalog()
            .and(
                "dbo.Mixed",
                "Email",
                &format!("CREATE VIEW Mixed AS {both}"),
            )
            .and("dbo.v", "Email", &format!("CREATE VIEW v AS {query}"))
            .read("SELECT Email FROM v")
    });
}

#[test]
fn a_query_reads_the_key_from_a_variable_that_no_hint_can_embed() {
    let catalog = catalog();
    let sql = raw(&catalog, "SELECT Email FROM Customers");
    let query = sql.strip_prefix("DECLARE @mcp_key nvarchar(64) = @mcp_key_sent; ");
    assert!(
        query.is_some_and(|query| !query.contains("@mcp_key_sent")),
        "{sql}"
    );
    for (hints, kept) in [
        ("RECOMPILE", ""),
        ("RECOMPILE, MAXDOP 1", " OPTION (MAXDOP 1)"),
        ("MAXDOP 1, recompile, RECOMPILE", " OPTION (MAXDOP 1)"),
    ] {
        let sent = sent(
            &catalog,
            &format!("SELECT Email FROM Customers c OPTION ({hints})"),
        );
        assert!(sent.ends_with(&format!(" AS c{kept}")), "{sent}");
    }
    let keyless = catalog
        .read("SELECT Card FROM Customers OPTION (RECOMPILE)")
        .unwrap()
        .remove(0);
    assert!(!keyless.needs_key && keyless.part.batches()[0].sql.contains("RECOMPILE"));
}

#[test]
fn a_masks_type_holds_whatever_isnull_could_put_in_the_column() {
    let declared = |text| SqlType::of_declaration(text).unwrap();
    for (mask, sql_type, ending) in [
        (
            Mask::Null,
            SqlType::of_system("ntext", 16, 0, 0),
            "AS nvarchar(max))",
        ),
        (Mask::Null, declared("time(3)"), "AS time(3))"),
        (Mask::Last4, declared("varchar(50)"), "AS nvarchar(50)) END"),
        (Mask::Token, declared("varchar(5)"), "AS nvarchar(24)) END"),
        (
            Mask::Token,
            declared("nvarchar(max)"),
            "AS nvarchar(4000)) END",
        ),
    ] {
        let sql = Masking::of(mask, &sql_type, None, "t.c").expression;
        assert!(sql.ends_with(ending), "{sql}");
    }
}
