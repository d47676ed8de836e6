//! Writing only the rows that differ, on a real engine: a sync, an upsert, and an undo of the rows that are unchanged.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::live_comparing::{Two, compare, filter};
use crate::live_writing::{committed, previewed, rows};
use crate::support::{assert_has, assert_mentions};

/// Each type, with values that all differ, though some of them are equal to `=`.
const TYPES: [(&str, &[&str]); 24] = [
    ("bit", &["0", "1"]),
    ("tinyint", &["0", "255"]),
    ("smallint", &["-32768", "1"]),
    ("bigint", &["9007199254740993", "9007199254740992"]),
    (
        "decimal(28, 10)",
        &["123456789012345678.0000000001", "123456789012345678", "-10"],
    ),
    (
        "money",
        &["922337203685477.5807", "922337203685477.5806", "0"],
    ),
    ("smallmoney", &["1.0001", "1"]),
    ("real", &["0.1", "0.10000001", "-3E38"]),
    ("float", &["0.1E0", "0.10000000000000002E0", "1E-300"]),
    ("date", &["'0001-01-01'", "'2024-02-29'"]),
    ("time(6)", &["'00:00:00'", "'00:00:00.000001'"]),
    (
        "smalldatetime",
        &["'2024-01-02T03:04:00'", "'2024-01-02T03:05:00'"],
    ),
    (
        "datetime",
        &["'2024-01-02T03:04:05.003'", "'2024-01-02T03:04:05.007'"],
    ),
    (
        "datetime2(6)",
        &["'2024-01-02T03:04:05.000001'", "'2024-01-02T03:04:05'"],
    ),
    (
        "datetimeoffset(3)",
        &["'2024-01-02T12:00:00+00:00'", "'2024-01-02T13:00:00+01:00'"],
    ),
    (
        "uniqueidentifier",
        &[
            "'6F9619FF-8B86-D011-B42D-00C04FC964FF'",
            "'6F9619FF-8B86-D011-B42D-00C04FC964F0'",
        ],
    ),
    ("char(3)", &["'a'", "'A'", "''"]),
    (
        "varchar(9)",
        &["'a'", "'A'", "'a '", "''", "' '", "'é'", "'NULL'"],
    ),
    (
        "nvarchar(9)",
        &["N'中😀'", "N'中😁'", "N'it''s'", "N'IT''S'"],
    ),
    (
        "nvarchar(max)",
        &[
            "REPLICATE(CAST(N'x' AS nvarchar(max)), 5000)",
            "REPLICATE(CAST(N'x' AS nvarchar(max)), 5000) + N' '",
        ],
    ),
    ("ntext", &["N'a'", "N'A'"]),
    ("varbinary(9)", &["0x01", "0x0100", "0xFF"]),
    ("image", &["0x01", "0x02"]),
    ("xml", &["'<a>x</a>'", "'<a>X</a>'"]),
];

/// For each id, which value of each type its row has. One past the last is NULL.
type Model = BTreeMap<usize, Vec<usize>>;

fn random_row(random: &mut fastrand::Rng) -> Vec<usize> {
    TYPES
        .iter()
        .map(|(_, values)| random.usize(..=values.len()))
        .collect()
}

fn fill(model: &Model) -> String {
    let names: String = (0..TYPES.len()).map(|at| format!(", c{at}")).collect();
    let mut script = "DELETE things; SET IDENTITY_INSERT things ON;".to_owned();
    for (id, row) in model {
        let value = |(&choice, (_, values)): (&usize, &(&str, &[&str]))| {
            format!(", {}", values.get(choice).unwrap_or(&"NULL"))
        };
        let values: String = row.iter().zip(&TYPES).map(value).collect();
        script += &format!(" INSERT things (id{names}) VALUES ({id}{values});");
    }
    script + " SET IDENTITY_INSERT things OFF"
}

fn sync(table: &str) -> Value {
    json!({"action": "sync", "table_name": table, "source_connection": "prod", "delete_missing": true})
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn random_changes_are_found_synced_and_undone() {
    let columns = TYPES
        .iter()
        .enumerate()
        .map(|(at, (sql_type, _))| format!(", c{at} {sql_type} NULL"));
    let schema = format!(
        "CREATE TABLE things (id int IDENTITY PRIMARY KEY{})",
        columns.collect::<String>()
    );
    let two = Two::with("random", &schema).await;
    let mcp = two.start().await;
    let mut random = fastrand::Rng::with_seed(1433);
    let original: Model = (1..=16).map(|id| (id, random_row(&mut random))).collect();
    two.in_prod(&fill(&original)).await;
    let everything = "SELECT *, CAST(c5 AS decimal(19, 4)) FROM things ORDER BY id";
    let in_prod = mcp
        .call("query", json!({"query": everything, "connection": "prod"}))
        .await["rows"]
        .clone();

    for round in 0..4 {
        let (mut copy, mut expected) = (original.clone(), BTreeSet::new());
        let mut ids: Vec<usize> = original.keys().copied().collect();
        random.shuffle(&mut ids);
        // Over the rounds, each column is changed twice.
        for (number, id) in ids.drain(..6).enumerate() {
            let columns =
                BTreeSet::from([6 * round + number, (6 * round + number + 9) % TYPES.len()]);
            for &at in &columns {
                let (choice, count) = (&mut copy.get_mut(&id).unwrap()[at], TYPES[at].1.len() + 1);
                *choice = (*choice + random.usize(1..count)) % count;
            }
            let names: Vec<String> = columns.iter().map(|at| format!("c{at}")).collect();
            expected.insert(format!("changed {id} {}", names.join(" ")));
        }
        for id in ids.drain(..random.usize(1..4)) {
            copy.remove(&id);
            expected.insert(format!("only_in_source {id} "));
        }
        for id in 20..20 + random.usize(1..4) {
            copy.insert(id, random_row(&mut random));
            expected.insert(format!("only_here {id} "));
        }
        two.in_dev(&fill(&copy)).await;
        let as_it_was = rows(&mcp, everything).await;

        let comparison = compare(&mcp, json!({"name": "things"})).await;
        let line = |example: &Value| {
            let columns = example["here"]
                .as_object()
                .into_iter()
                .flat_map(|it| it.keys().cloned());
            let difference = example["difference"].as_str().unwrap();
            format!(
                "{difference} {} {}",
                example["key"]["id"],
                Vec::from_iter(columns).join(" ")
            )
        };
        let examples = comparison["examples"]
            .as_array()
            .unwrap_or_else(|| panic!("{comparison}"));
        assert_eq!(BTreeSet::from_iter(examples.iter().map(line)), expected);
        assert_eq!(comparison["same"], ids.len());

        let (_, commit) = committed(&mcp, "modify_rows", sync("things")).await;
        assert_eq!(commit["rows_affected"], expected.len());
        assert_has(
            &compare(&mcp, json!({"name": "things"})).await,
            json!({"equal": true, "same": 16}),
        );
        assert_eq!(rows(&mcp, everything).await, in_prod);
        committed(&mcp, "undo", json!({"undo_id": commit["undo_id"]})).await;
        assert_eq!(rows(&mcp, everything).await, as_it_was);
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_sync_keeps_to_its_filters_its_cap_and_its_preview() {
    let two = Two::with(
        "bounds",
        "CREATE TABLE codes (code varchar(5) PRIMARY KEY, state int); INSERT codes VALUES ('a', 1), ('b', 1), ('c', 2);
        CREATE TABLE tags (id int IDENTITY PRIMARY KEY, name varchar(5), uses int);
        CREATE TABLE many (id int IDENTITY PRIMARY KEY, note varchar(9));
        INSERT many SELECT 'same' FROM (VALUES (1), (2), (3), (4), (5), (6)) a (n), (VALUES (1), (2), (3), (4), (5), (6)) b (n),
            (VALUES (1), (2), (3), (4), (5), (6)) c (n), (VALUES (1), (2), (3), (4), (5), (6)) d (n), (VALUES (1), (2), (3), (4), (5)) e (n)",
    )
    .await;
    two.in_dev(
        "UPDATE codes SET code = 'A' WHERE code = 'a'; UPDATE codes SET state = 1 WHERE code = 'c'; INSERT codes VALUES ('x', 1), ('y', 2);
        INSERT tags VALUES ('new', 0), ('old', 0); CREATE TABLE narrow (id int PRIMARY KEY, price decimal(5, 1))",
    )
    .await;
    two.in_prod(
        "INSERT tags VALUES ('old', 5), ('more', 1); CREATE TABLE narrow (id int PRIMARY KEY, price decimal(5, 2));
        INSERT narrow VALUES (1, 1.5), (2, 1.25)",
    )
    .await;
    let mcp = two.start().await;

    let mut codes = sync("codes");
    codes["filters"] = filter("state", "=", 1);
    let (_, stale) = previewed(&mcp, "modify_rows", codes.clone()).await;
    two.in_prod("UPDATE codes SET state = 3 WHERE code = 'c'")
        .await;
    assert_eq!(
        mcp.call("modify_rows", stale).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    let (preview, _) = committed(&mcp, "modify_rows", codes).await;
    assert_has(
        &preview,
        json!({"rows_updated": 2, "rows_deleted": 1, "rows_unchanged": 1}),
    );
    assert_eq!(
        rows(&mcp, "SELECT * FROM codes ORDER BY code").await,
        json!([["a", 1], ["b", 1], ["c", 3], ["y", 2]])
    );

    let by_name = json!({"action": "sync", "table_name": "tags", "source_connection": "prod", "key": ["name"]});
    let (preview, _) = committed(&mcp, "modify_rows", by_name.clone()).await;
    assert_has(&preview, json!({"rows_only_here": 1, "rows_deleted": null}));
    assert_eq!(
        rows(&mcp, "SELECT * FROM tags ORDER BY id").await,
        json!([[1, "new", 0], [2, "old", 5], [3, "more", 1]])
    );
    two.in_prod("INSERT tags VALUES ('OLD', 6)").await;
    assert_mentions(
        &mcp.call("modify_rows", by_name).await["error"],
        r#"in the source have the key {"name""#,
    );
    assert_mentions(
        &mcp.call("modify_rows", sync("narrow")).await["error"],
        "with the key [2], price takes",
    );

    // The table has more rows than the cap, and those that differ are too many for parameters.
    two.in_dev("DELETE many WHERE id % 10 = 0; UPDATE many SET note = 'SAME' WHERE id % 10 = 1")
        .await;
    let (_, commit) = committed(&mcp, "modify_rows", sync("many")).await;
    assert_has(&commit, json!({"rows_affected": 1_296, "undoable": null}));
    assert_has(
        &compare(&mcp, json!({"name": "many"})).await,
        json!({"equal": true, "same": 6_480}),
    );
    two.in_dev("UPDATE many SET note = NULL").await;
    assert_mentions(
        &mcp.call("modify_rows", sync("many")).await["error"],
        "touches 6480 rows, and the cap is 5000",
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn an_upsert_and_an_update_say_what_they_change_and_an_undo_what_has_changed() {
    let two = Two::with(
        "unchanged",
        "CREATE TABLE items (id int IDENTITY PRIMARY KEY, code char(3), name varchar(9), price money);
        INSERT items VALUES ('a', 'one', 1), ('b', 'two', NULL), ('b', 'three', 3), ('b', 'four', 4)",
    )
    .await;
    let mcp = two.start().await;
    let upsert = |rows: Value, key: &[&str]| json!({"action": "upsert", "table_name": "items", "rows": rows, "key": key});
    let item = |id: u8, code: &str, name: &str, price: Value| json!({"id": id, "code": code, "name": name, "price": price});

    let by_code = upsert(json!([{"code": "b", "price": 3}]), &["code"]);
    let preview = mcp.call("modify_rows", by_code).await;
    assert_has(
        &preview,
        json!({"rows_updated": 2, "rows_unchanged": 1, "before": [{}, {}, {}]}),
    );
    assert_mentions(&preview["notice"], "key is not unique");
    let update = json!({"action": "update", "table_name": "items", "set": {"code": "a", "name": "One", "price": 1}, "filters": filter("id", "=", 1)});
    assert_eq!(
        mcp.call("modify_rows", update).await["changed_columns"],
        json!(["name"])
    );

    let given = json!([
        item(1, "a", "one", json!("1.00")),
        item(2, "b", "two", Value::Null),
        item(3, "b", "three ", json!(3)),
        item(4, "b", "FOUR", json!(4)),
        item(9, "c", "nine", json!(9)),
    ]);
    let (preview, commit) = committed(&mcp, "modify_rows", upsert(given, &[])).await;
    assert_has(
        &preview,
        json!({"rows_updated": 2, "rows_inserted": 1, "rows_unchanged": 2, "changed_columns": ["name"], "undoable": true}),
    );
    assert_has(
        &preview["before"],
        json!([[3, "b  ", "three", "3.0000"], {}, null]),
    );

    two.in_dev("UPDATE items SET price = 5 WHERE id = 4").await;
    let mut undo = json!({"undo_id": commit["undo_id"]});
    let refusal = mcp.call("undo", undo.clone()).await;
    assert_mentions(
        &refusal["error"],
        "Changed rows: 1. dbo.items (id = 4) differs in price.",
    );
    assert_mentions(&refusal["hint"], "`skip_changed`");
    undo["skip_changed"] = json!(true);
    let (preview, _) = committed(&mcp, "undo", undo).await;
    assert_mentions(&preview["notice"], "(id = 4)");
    assert_eq!(
        rows(&mcp, "SELECT name FROM items ORDER BY id").await,
        json!([["one"], ["two"], ["three"], ["FOUR"]])
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_sync_takes_no_row_or_table_for_another() {
    let two = Two::with(
        "namesakes",
        "CREATE TABLE people (id int IDENTITY PRIMARY KEY, email varchar(9), region int, boss int NULL);
        ALTER TABLE people ADD FOREIGN KEY (boss) REFERENCES people (id); INSERT people VALUES ('a', 1, NULL)",
    )
    .await;
    two.in_dev(
        "CREATE SCHEMA sales\nGO\nCREATE TABLE sales.orders (id int PRIMARY KEY); INSERT people VALUES ('a', 2, NULL);
        CREATE TABLE padded (code char(9) PRIMARY KEY, state int, total int); INSERT padded VALUES ('abc', 1, 0)",
    )
    .await;
    two.in_prod(
        "CREATE SCHEMA archive\nGO\nCREATE TABLE archive.orders (id int PRIMARY KEY);
        CREATE TABLE padded (code varchar(3) PRIMARY KEY, state int, total AS state * 2); INSERT padded (code, state) VALUES ('abc', 2)",
    )
    .await;
    let mcp = two.start().await;
    assert_mentions(
        &mcp.call("modify_rows", sync("orders")).await["error"],
        "no table or view sales.orders",
    );
    let mut by_email = sync("people");
    by_email["key"] = json!(["email"]);
    assert_mentions(
        &mcp.call("modify_rows", by_email).await["error"],
        "boss refers to the identity id",
    );
    let in_region =
        json!({"name": "people", "key": ["email"], "filters": filter("region", "=", 1)});
    assert_has(
        &compare(&mcp, in_region).await,
        json!({"equal": false, "repeated_keys": [{"side": "here"}]}),
    );

    let mut padded = sync("padded");
    padded["filters"] = filter("state", "=", 1);
    let preview = mcp.call("modify_rows", padded).await;
    assert_has(&preview, json!({"rows_updated": 1, "rows_deleted": 0}));
    assert_mentions(&preview["notice"], "total is not synced");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_row_that_changes_while_a_commit_reads_it_is_not_overwritten() {
    let two = Two::with(
        "racing",
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT t VALUES (1, 1)",
    )
    .await;
    two.in_prod("UPDATE t SET n = 2").await;
    let mcp = two.start().await;
    // Babelfish ignores lock hints.
    if crate::support::live::is_babelfish(&mcp).await {
        return;
    }
    let (_, commit) = previewed(&mcp, "modify_rows", sync("t")).await;
    // Where readers see the old row, the commit reads that, and is held up only when it comes to write.
    let mut other = crate::support::live::connect(&two.dev).await;
    let mut run = async |sql: &str| {
        other
            .simple_query(sql)
            .await
            .unwrap()
            .into_results()
            .await
            .unwrap()
    };
    run("BEGIN TRANSACTION; UPDATE t SET n = 7").await;
    let committing = mcp.call("modify_rows", commit);
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    run("COMMIT").await;
    assert_eq!(committing.await["code"], "PREVIEW_TOKEN_INVALID");
    assert_eq!(rows(&mcp, "SELECT n FROM t").await, json!([[7]]));
}
