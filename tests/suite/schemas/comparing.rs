//! What is no difference between two schemas.

use mssql_mcp::schema::{Comparison, Options, Schema};
use serde_json::json;

use super::{assert_in_order, catalog, changed, compared, script, with_rows};
use crate::support::{assert_has, assert_mentions};

#[test]
fn spelling_and_names_that_the_server_made_up_are_no_difference() {
    let view = "create or alter view [Best]\r\nAS\r\n  SELECT [Customer] FROM [Sales].[Totals] WHERE (Total > (100));";
    let mut target = changed(&[
        ("modules", json!(8), "definition", json!(view)),
        (
            "checks",
            json!("CK_Amount"),
            "definition",
            json!("((amount >= 0))"),
        ),
        ("checks", json!("CK_Amount"), "is_system_named", json!(true)),
        (
            "checks",
            json!("CK_Amount"),
            "name",
            json!("CK__Order__4A1B"),
        ),
        (
            "indexes",
            json!("PK_Lines"),
            "name",
            json!("PK__Order__78A1"),
        ),
        ("sequences", json!(5), "start", json!(500)),
    ]);
    target["unnamed_keys"]
        .as_array_mut()
        .unwrap()
        .push(json!({"object_id": 2, "name": "PK__Order__78A1"}));
    assert_has(
        &compared(&catalog(), &target, true),
        json!({"differences": [], "script": null}),
    );
}

#[test]
fn a_module_or_synonym_that_names_its_own_database_is_no_difference() {
    let side = |database: &str, least: u32| {
        let mut rows = catalog();
        let text = rows.to_string();
        let text = text.replace("ON dbo.", &format!("ON {database}.dbo."));
        let text = text.replace("FROM dbo.", &format!("FROM {database}.dbo."));
        let text = text.replace(
            "FROM Sales.Totals",
            &format!("FROM [{database}].Sales.Totals"),
        );
        let text = text.replace(
            "[dbo].[Customers]",
            &format!("[{database}].[dbo].[Customers]"),
        );
        rows = serde_json::from_str(&text.replace("> 100", &format!("> {least}"))).unwrap();
        rows["database"] = json!(database);
        let mut rows = serde_json::from_value(rows).unwrap();
        mssql_mcp::schema::relocate(&mut rows, "Prod");
        Schema::of(&rows, &|_| false)
    };
    let options = Options {
        is_wanted: &|_| true,
        includes_drops: true,
        allowlist: None,
    };
    let same = Comparison::of(&side("Dev", 100), &side("Prod", 100), &options);
    assert_has(&json!(same), json!({"differences": [], "script": null}));
    assert_eq!(
        Comparison::of(&side("Dev", 7), &side("Prod", 100), &options).script,
        "ALTER VIEW dbo.Best AS SELECT Customer FROM Prod.Sales.Totals WHERE Total > 7\nGO\n"
    );
}

#[test]
fn what_change_data_capture_or_a_ledger_made_is_the_servers() {
    let with_cdc = |is_enabled: bool| {
        let text =
            "CREATE FUNCTION cdc.fn_cdc_get_all_changes_t () RETURNS TABLE RETURN SELECT 1 a";
        with_rows(
            catalog(),
            &[
                (
                    "schemas",
                    json!({"name": "cdc", "is_cdc_enabled": is_enabled}),
                ),
                (
                    "objects",
                    json!({"id": 20, "schema": "cdc", "name": "fn_cdc_get_all_changes_t", "kind": "IF"}),
                ),
                ("modules", json!({"object_id": 20, "definition": text})),
            ],
        )
    };
    let with_ledger = with_rows(
        catalog(),
        &[
            (
                "tables",
                json!({"object_id": 20, "ledger_type": 2, "ledger_view_id": 21}),
            ),
            (
                "objects",
                json!({"id": 20, "schema": "dbo", "name": "Cash", "kind": "U"}),
            ),
            (
                "objects",
                json!({"id": 21, "schema": "dbo", "name": "Cash_Ledger", "kind": "V"}),
            ),
            (
                "modules",
                json!({"object_id": 21, "definition": "CREATE VIEW Cash_Ledger AS SELECT 1 a"}),
            ),
        ],
    );
    for (rows, note) in [
        (with_cdc(true), "change data capture"),
        (with_ledger, "ledger"),
    ] {
        for comparison in [
            compared(&catalog(), &rows, true),
            compared(&rows, &catalog(), true),
        ] {
            assert_has(&comparison, json!({"differences": [], "script": null}));
            assert_mentions(&comparison["not_compared"], note);
        }
    }
    let own = compared(&with_cdc(false), &catalog(), true);
    assert_in_order(script(&own), &["CREATE SCHEMA cdc", "CREATE FUNCTION cdc."]);
}

#[test]
fn quoted_identifier_counts_only_where_the_text_has_double_quotes() {
    for (body, counts) in [
        ("SELECT 1", false),
        ("SELECT '{\"a\": 1}' AS [\"] -- \"b\"", false),
        ("SELECT \"a\"", true),
        ("EXEC('SELECT \"a\"')", true),
    ] {
        let side = |is_on: bool| {
            let text = format!("CREATE PROCEDURE dbo.Find AS {body}");
            changed(&[
                ("modules", json!(9), "definition", json!(text)),
                ("modules", json!(9), "uses_quoted_identifier", json!(is_on)),
            ])
        };
        let differences = &compared(&side(false), &side(true), false)["differences"];
        assert_eq!(*differences != json!([]), counts, "{body}");
        let migration = compared(&side(false), &catalog(), false);
        assert_eq!(
            script(&migration).starts_with("ALTER PROCEDURE"),
            !counts,
            "{body}"
        );
    }
}
