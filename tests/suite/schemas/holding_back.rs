//! What a migration leaves out or keeps, and says so.

use serde_json::{Value, json};

use super::{assert_in_order, catalog, changed, compared, schema_of, script, with_rows};
use crate::support::assert_mentions;

#[test]
fn what_cannot_be_done_safely_or_compared_is_named() {
    let mut source = changed(&[
        ("identities", json!(1), "seed", json!(1)),
        ("modules", json!(9), "definition", Value::Null),
        (
            "modules",
            json!(8),
            "definition",
            json!("CREATE VIEW dbo.Best AS SELECT a FROM far.db.dbo.t"),
        ),
        ("columns", json!("Amount"), "precision", json!(12)),
    ]);
    let rows =
        |list: &str, row: Value, rows: &mut Value| rows[list].as_array_mut().unwrap().push(row);
    rows(
        "columns",
        json!({"object_id": 1, "id": 7, "name": "Region", "user_type_id": 56}),
        &mut source,
    );
    rows(
        "checks",
        json!({"object_id": 1, "name": "CK_Region", "definition": "([Region]>(0))"}),
        &mut source,
    );
    let mut target = changed(&[("indexes", json!("IX_Open"), "space_kind", json!("PS"))]);
    rows(
        "objects",
        json!({"id": 70, "schema": "dbo", "name": "Fence", "kind": "SP", "kind_name": "SECURITY_POLICY"}),
        &mut target,
    );

    let comparison = compared(&source, &target, true);
    assert_eq!(script(&comparison), "");
    for reason in [
        "making its table anew",
        "existing rows need a value",
        "It needs the column Region",
        "would not take it",
        "would lose the partitioning",
    ] {
        assert_mentions(&comparison["not_scripted"], reason);
    }
    for what in [
        "encrypted, or the server does not show",
        "SECURITY_POLICY",
        "the partitioning of IX_Open",
    ] {
        assert_mentions(&comparison["not_compared"], what);
    }
    assert!(!comparison["differences"].to_string().contains("dbo.Find"));
}

#[test]
fn a_second_column_of_a_kind_that_a_table_has_once_is_not_added() {
    for (old, kind) in [
        ("Id", "identity"),
        ("Stamp", "rowversion"),
        ("Tag", "ROWGUIDCOL"),
    ] {
        let source = changed(&[("columns", json!(old), "name", json!("Newer"))]);
        let comparison = compared(&source, &catalog(), true);
        assert!(!script(&comparison).contains("ADD Newer"), "{kind}");
        assert_mentions(
            &comparison["not_scripted"],
            &format!("takes one {kind} column"),
        );
    }
}

#[test]
fn what_a_system_versioned_table_refuses_is_not_scripted() {
    let mut sources = Vec::new();
    for flag in ["is_identity", "is_sparse", "is_rowguidcol", "is_computed"] {
        let mut source = catalog();
        let column = json!({"object_id": 3, "id": 4, "name": "More", "user_type_id": 56, "is_nullable": true, flag: true});
        source["columns"].as_array_mut().unwrap().push(column);
        let traits = json!({"object_id": 3, "column_id": 4, flag: true});
        source["column_traits"].as_array_mut().unwrap().push(traits);
        let formula = json!({"object_id": 3, "column_id": 4, "name": "More", "definition": "(1)"});
        source["computed"].as_array_mut().unwrap().push(formula);
        sources.push(source);
    }
    sources.push(changed(&[(
        "indexes",
        json!("PK_Prices"),
        "kind",
        json!("nonclustered"),
    )]));
    sources.push(changed(&[(
        "indexes",
        json!("PK_Prices"),
        "object_id",
        json!(999),
    )]));
    for source in sources {
        let comparison = compared(&source, &catalog(), true);
        assert_eq!(script(&comparison), "");
        assert_mentions(&comparison["not_scripted"], "system-versioned");
    }
}

#[test]
fn a_column_that_is_kept_keeps_all_that_is_built_on_it() {
    let index = |id: u32, name: &str| json!({"object_id": 1, "id": id, "name": name, "kind": "nonclustered"});
    let key = |id: u32, column: u32| json!({"object_id": 1, "index_id": id, "column_id": column, "key_ordinal": 1});
    let target = with_rows(
        catalog(),
        &[
            (
                "columns",
                json!({"object_id": 1, "id": 7, "name": "Old", "user_type_id": 127}),
            ),
            (
                "columns",
                json!({"object_id": 1, "id": 8, "name": "Twice", "is_computed": true}),
            ),
            (
                "computed",
                json!({"object_id": 1, "column_id": 8, "definition": "([Old]*(2))"}),
            ),
            (
                "checks",
                json!({"object_id": 1, "name": "CK_Old", "definition": "([Old]>[Id])"}),
            ),
            ("indexes", index(3, "IX_Old")),
            ("index_columns", key(3, 7)),
            ("indexes", index(4, "IX_Twice")),
            ("index_columns", key(4, 8)),
            (
                "foreign_keys",
                json!({"id": 52, "name": "FK_Old", "from_id": 1, "from_column_id": 7, "to_id": 2, "to_column_id": 1}),
            ),
            (
                "statistics",
                json!({"object_id": 1, "name": "ST_Old", "column_id": 7}),
            ),
        ],
    );
    assert_eq!(script(&compared(&catalog(), &target, false)), "");
    let dropping = compared(&catalog(), &target, true);
    for step in [
        "CK_Old",
        "IX_Old",
        "IX_Twice",
        "FK_Old",
        "ST_Old",
        "COLUMN Twice",
    ] {
        assert_in_order(script(&dropping), &[step, "DROP COLUMN Old"]);
    }

    let rival = with_rows(
        catalog(),
        &[
            ("indexes", index(3, "IX_Old")),
            ("index_columns", key(3, 6)),
        ],
    );
    let comparison = compared(&rival, &target, false);
    assert_eq!(script(&comparison), "");
    assert_mentions(&comparison["not_scripted"], "cannot have both");
}

#[test]
fn a_memory_optimized_type_and_an_index_option_are_listed_and_not_lost() {
    let option = "the option OPTIMIZE_FOR_SEQUENTIAL_KEY";
    let target = with_rows(
        catalog(),
        &[
            (
                "tables",
                json!({"object_id": 90, "is_memory_optimized": true}),
            ),
            (
                "extras",
                json!({"object_id": 2, "index_id": 2, "feature": option}),
            ),
        ],
    );
    assert!(
        !schema_of(&target)
            .script()
            .contains("CREATE TYPE dbo.IdList")
    );
    let source = changed(&[("columns", json!("Amount"), "precision", json!(12))]);
    let comparison = compared(&source, &target, false);
    assert_eq!(script(&comparison), "");
    assert_mentions(&comparison["not_scripted"], &format!("would lose {option}"));
    assert_mentions(&comparison["not_compared"], &format!("{option} of IX_Open"));
    assert_mentions(&comparison["not_compared"], "it is memory-optimized");
}
