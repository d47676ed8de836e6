//! Scripts and migrations from catalog rows, for the features that no engine here shows.

use mssql_mcp::guard::{Reach, Script};
use mssql_mcp::schema::{Comparison, Options, Schema};
use serde_json::{Value, json};

use crate::support::{assert_has, assert_mentions};

fn catalog() -> Value {
    serde_json::from_str(include_str!("../../test-data/schema/catalog.json")).unwrap()
}

fn schema_of(rows: &Value) -> Schema {
    let rows = serde_json::from_value(with_names(rows)).unwrap();
    Schema::of(&rows, &|_| false)
}

/// The catalog's indexes and foreign keys give only ids, so that a test can rename a table or a column in one
/// place. This adds the names, as the queries' joins do.
fn with_names(rows: &Value) -> Value {
    let list = |name: &str| rows[name].as_array().into_iter().flatten();
    let column_name = |table: &Value, id: &Value| {
        let column = list("columns").find(|it| it["object_id"] == *table && it["id"] == *id);
        column.unwrap()["name"].clone()
    };
    let mut named = rows.clone();
    for (at, index) in list("indexes").enumerate() {
        let (mut keys, mut included) = (Vec::new(), Vec::new());
        let is_its =
            |it: &&Value| it["object_id"] == index["object_id"] && it["index_id"] == index["id"];
        for column in list("index_columns").filter(is_its) {
            let name = column_name(&index["object_id"], &column["column_id"]);
            if column["is_included_column"] == true {
                included.push(name);
            } else {
                keys.push(
                    json!({"name": name, "is_descending": column["is_descending_key"] == true}),
                );
            }
        }
        named["indexes"][at]["keys"] = keys.into();
        named["indexes"][at]["included"] = included.into();
    }
    for (at, key) in list("foreign_keys").enumerate() {
        for end in ["from", "to"] {
            let id = &key[format!("{end}_id")];
            let table = list("objects").find(|it| it["id"] == *id).unwrap();
            let row = &mut named["foreign_keys"][at];
            row[format!("{end}_schema")] = table["schema"].clone();
            row[format!("{end}_table")] = table["name"].clone();
            row[format!("{end}_column")] = column_name(id, &key[format!("{end}_column_id")]);
        }
    }
    named
}

/// The catalog with each `(list, name or object id, field, value)` set.
fn changed(edits: &[(&str, Value, &str, Value)]) -> Value {
    let mut rows = catalog();
    for (list, which, field, value) in edits {
        let mut candidates = rows[list].as_array_mut().unwrap().iter_mut();
        let row = candidates.find(|row| row["name"] == *which || row["object_id"] == *which);
        row.unwrap()[field] = value.clone();
    }
    rows
}

fn compared(source: &Value, target: &Value, includes_drops: bool) -> Value {
    let options = Options {
        is_wanted: &|_| true,
        includes_drops,
        allowlist: None,
    };
    let comparison = Comparison::of(&schema_of(source), &schema_of(target), &options);
    if !comparison.script.is_empty() {
        Script::check(&comparison.script, Reach::Schema, None).unwrap();
    }
    json!(comparison)
}

fn script(comparison: &Value) -> &str {
    comparison["script"].as_str().unwrap_or_default()
}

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
        "encrypted, or hidden",
        "SECURITY_POLICY",
        "the partitioning of IX_Open",
    ] {
        assert_mentions(&comparison["not_compared"], what);
    }
    assert!(!comparison["differences"].to_string().contains("dbo.Find"));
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

/// The catalog with each row added to its list.
fn with_rows(mut rows: Value, added: &[(&str, Value)]) -> Value {
    for (list, row) in added {
        if rows[list].is_null() {
            rows[list] = json!([]);
        }
        rows[list].as_array_mut().unwrap().push(row.clone());
    }
    rows
}

fn assert_in_order(script: &str, steps: &[&str]) {
    let places: Vec<_> = steps.iter().map(|step| script.find(step)).collect();
    assert!(places[0].is_some() && places.is_sorted(), "{script}");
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
