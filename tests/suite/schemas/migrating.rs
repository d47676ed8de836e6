//! The order of the steps in a script and in a migration.

use serde_json::json;

use super::{assert_in_order, catalog, changed, compared, schema_of, script, with_rows};
use crate::support::{assert_has, assert_mentions};

#[test]
fn every_covered_feature_is_scripted_in_an_order_that_runs() {
    let script = schema_of(&catalog()).script();
    insta::assert_snapshot!(script);
    let mut shuffled = catalog();
    for list in ["objects", "indexes", "foreign_keys", "types", "modules"] {
        shuffled[list].as_array_mut().unwrap().reverse();
    }
    assert_eq!(schema_of(&shuffled).script(), script);
}

#[test]
fn a_migration_takes_down_and_restores_what_stands_in_its_way() {
    let source = changed(&[
        ("columns", json!("Amount"), "precision", json!(12)),
        ("columns", json!("Customer"), "user_type_id", json!(127)),
        ("columns", json!("Id"), "user_type_id", json!(127)),
        (
            "defaults",
            json!("DF_Name"),
            "name",
            json!("DF_Customers_Name"),
        ),
        ("sequences", json!(5), "increment", json!(1)),
    ]);
    let comparison = compared(&source, &catalog(), false);
    assert_has(
        &comparison,
        json!({"data_loss": null, "not_scripted": null}),
    );
    insta::assert_snapshot!(script(&comparison));

    let back = compared(&catalog(), &source, false);
    assert_eq!(back["data_loss"].as_array().unwrap().len(), 3);
}

#[test]
fn a_function_that_a_column_uses_is_altered_and_not_dropped() {
    let text = "CREATE FUNCTION dbo.Tax (@amount money) RETURNS money WITH SCHEMABINDING AS BEGIN RETURN @amount * 0.25 END";
    let comparison = compared(
        &changed(&[("modules", json!(6), "definition", json!(text))]),
        &catalog(),
        false,
    );
    assert_has(
        &comparison["differences"],
        json!([{"object": "dbo.Tax", "change": "alter", "lines_added": 1}]),
    );
    let steps: Vec<_> = script(&comparison)
        .lines()
        .filter(|line| *line != "GO")
        .map(|line| line.split(" (").next().unwrap())
        .collect();
    assert_eq!(
        steps,
        [
            "ALTER TABLE Sales.[Order Lines] DROP COLUMN Gross;",
            "ALTER FUNCTION dbo.Tax",
            "ALTER FUNCTION dbo.Tax",
            "ALTER TABLE Sales.[Order Lines] ADD Gross AS",
        ]
    );
}

#[test]
fn data_is_dropped_only_when_asked_and_keys_in_a_circle_go_first() {
    let empty = json!({"types": catalog()["types"].as_array().unwrap()[..9]});
    let careful = compared(&empty, &catalog(), false);
    assert_eq!(careful["data_loss"].as_array().unwrap().len(), 3);
    for kept in [
        "DROP TABLE",
        "DROP COLUMN",
        "DROP CONSTRAINT",
        "dbo.Phone",
        "dbo.Tax",
        "Sales.Numbers",
        "DROP SCHEMA",
        "dbo.Watch",
    ] {
        assert!(
            !script(&careful).contains(kept),
            "{kept} in {}",
            script(&careful)
        );
    }
    insta::assert_snapshot!(script(&compared(&empty, &catalog(), true)));
}

#[test]
fn a_trigger_that_moves_is_made_anew() {
    let text = "CREATE TRIGGER dbo.Watch ON dbo.Prices AFTER DELETE AS RETURN";
    let source = changed(&[
        ("objects", json!("Watch"), "parent_id", json!(3)),
        ("modules", json!(10), "definition", json!(text)),
    ]);
    assert_eq!(
        script(&compared(&source, &catalog(), false)),
        format!("DROP TRIGGER dbo.Watch;\nGO\n{text}\nGO\n")
    );
}

#[test]
fn a_renamed_table_frees_the_names_of_its_constraints_or_goes_without() {
    let source = changed(&[("objects", json!("Order Lines"), "name", json!("Lines"))]);
    let dropping = compared(&source, &catalog(), true);
    let place = |text: &str| script(&dropping).find(text).expect(text);
    for name in ["PK_Lines", "CK_Amount", "DF_Number"] {
        assert!(place(&format!("DROP CONSTRAINT {name}")) < place("CREATE TABLE Sales.Lines"));
    }

    let careful = compared(&source, &catalog(), false);
    assert!(!script(&careful).contains("CONSTRAINT PK_Lines"));
    assert_mentions(
        &careful["not_scripted"],
        "stays on Sales.[Order Lines] has that name",
    );
}

#[test]
fn a_name_in_the_own_database_or_behind_a_synonym_orders_the_script() {
    let mut rows = with_rows(
        changed(&[(
            "synonyms",
            json!(11),
            "definition",
            json!("[Dev].[dbo].[Best]"),
        )]),
        &[
            (
                "objects",
                json!({"id": 20, "schema": "dbo", "name": "A", "kind": "V"}),
            ),
            (
                "modules",
                json!({"object_id": 20, "definition": "CREATE VIEW dbo.A AS SELECT 1 a FROM dev.dbo.Clients"}),
            ),
        ],
    );
    rows["database"] = json!("Dev");
    let script = schema_of(&rows).script();
    assert_in_order(
        &script,
        &["VIEW dbo.Best", "SYNONYM dbo.Clients", "VIEW dbo.A"],
    );
}

#[test]
fn statistics_made_by_hand_make_way_for_a_change_to_their_column() {
    let column = |id: u32| {
        let row = json!({
            "object_id": 1, "name": "By hand", "column_id": id, "no_recompute": true,
            "has_filter": true, "definition": "([Phone] IS NOT NULL)",
        });
        ("statistics", row)
    };
    let columns = [column(2), column(1)];
    let source = changed(&[("columns", json!("Phone"), "is_nullable", json!(false))]);
    let comparison = compared(
        &with_rows(source, &columns),
        &with_rows(catalog(), &columns),
        false,
    );
    assert_in_order(
        script(&comparison),
        &[
            "DROP STATISTICS dbo.Customers.[By hand];",
            "ALTER COLUMN Phone",
            "CREATE STATISTICS [By hand] ON dbo.Customers (Name, Id) WHERE ([Phone] IS NOT NULL) WITH NORECOMPUTE;",
        ],
    );
}
