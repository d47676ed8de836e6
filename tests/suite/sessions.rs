//! What SQL Server keeps on a session, or refuses, as `support/session.rs` has it.

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::server::Server;
use crate::support::session::READ_COMMITTED;
use crate::support::tokens::scalar;
use crate::support::writes::{Audited, commits, counted, serving};

/// Gives the isolation level of the next call after a script, and how many logins the two took.
async fn after_script(server: &Server, script: &str) -> (usize, usize) {
    let mcp = server.settings().with("MSSQL_POOL_MAX", 1).start().await;
    for sql in [script, "SELECT 2"] {
        assert_has(&mcp.query(sql).await, json!({"code": null}));
    }
    let seen = server.seen();
    (seen.requests.last().unwrap().isolation, seen.logins.len())
}

#[tokio::test]
async fn an_isolation_level_does_not_reach_the_next_call() {
    let server = Server::start(|_| Some(scalar(1)));
    let script = "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED\nGO\nSELECT 3";
    assert_eq!(after_script(&server, script).await, (READ_COMMITTED, 1));
    assert!(server.seen().requests.iter().any(|it| it.isolation == 1));
}

#[tokio::test]
async fn a_socket_is_closed_unless_its_reset_is_seen_to_work() {
    let script = "SET DATEFIRST 3\nGO\nSELECT 3";
    let server = Server::start(|_| Some(scalar(1)));
    assert_eq!(after_script(server.with_faulty_reset(), script).await.1, 2);
    let server = Server::start(|_| Some(scalar(1)));
    server.lacking(&["sys.dm_exec_sessions"]);
    assert_eq!(after_script(&server, script).await.1, 2);
}

#[tokio::test]
async fn a_login_skips_what_the_server_lacks() {
    let server = Server::echoing();
    server.lacking(&["DEADLOCK_PRIORITY", "IS_SRVROLEMEMBER", "dm_exec_sessions"]);
    let mcp = server.settings().start().await;
    assert_has(&mcp.query("SELECT 2").await, json!({"rows": [[2]]}));
    assert!(server.seen().setups[0].starts_with("SET LOCK_TIMEOUT 5000"));
}

#[tokio::test]
async fn snapshot_isolation_is_set_before_the_transaction_begins() {
    const SNAPSHOT: &str = "SET TRANSACTION ISOLATION LEVEL SNAPSHOT;";
    let server = Server::start(|_| Some(scalar(1)));
    let mcp = server.settings().start().await;
    let reply = mcp.query(&format!("{SNAPSHOT} SELECT 3")).await;
    assert_has(&reply, json!({"rows": [[1]]}));

    let server = serving(|_| counted(1));
    let audited = Audited::of(&server);
    let mcp = audited.settings.start().await;
    let statement = format!("{SNAPSHOT} DELETE test.AllTypes WHERE id = 1");
    let reply = mcp
        .call("execute_write", json!({"statement": statement}))
        .await;
    assert_has(&reply, json!({"rows_affected": 1}));
}

/// Commits an upsert of 600 rows of three values, of which the seventh has this name.
async fn upsert_with_name(server: &Server, name: &str) -> Value {
    let row = |id| json!({"id": id, "a_nvarchar": if id == 7 { name } else { "a" }, "a_bit": null});
    let rows: Vec<Value> = (1..=600).map(row).collect();
    let audited = Audited::of(server);
    let settings = audited.settings.clone().with("MSSQL_MAX_WRITE_ROWS", 600);
    let mcp = settings
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    let arguments = json!({"action": "upsert", "table_name": "AllTypes", "key": ["id"], "rows": rows, "confirmed": true});
    mcp.call("modify_rows", arguments).await
}

fn inserted_values(server: &Server) -> Vec<Value> {
    let seen = server.seen();
    let requests = seen.requests.iter();
    let inserts = requests.filter(|it| it.sql.starts_with("INSERT INTO #given"));
    let params = inserts.flat_map(|it| &it.params);
    let values = params.filter(|(name, _)| name.starts_with("@P"));
    values.map(|(_, value)| value.clone()).collect()
}

#[tokio::test]
async fn staged_rows_are_dropped_so_that_their_socket_serves_on() {
    let server = serving(|_| counted(600));
    server.without_reset();
    let audited = Audited::of(&server)
        .with("MSSQL_MAX_WRITE_ROWS", 600)
        .with("MSSQL_POOL_MAX", 1);
    let (mcp, _audited) = audited
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    let rows: Vec<Value> = (1..=600)
        .map(|id| json!({"id": id, "a_nvarchar": "a", "a_bit": null}))
        .collect();
    let upsert = json!({"action": "upsert", "table_name": "AllTypes", "key": ["id"], "rows": rows, "confirmed": true});
    for _ in 0..2 {
        assert_has(
            &mcp.call("modify_rows", upsert.clone()).await,
            json!({"committed": true}),
        );
    }
    let seen = server.seen();
    assert_eq!((seen.logins.len(), &seen.loads[..]), (1, &[600, 600][..]));
}

#[tokio::test]
async fn text_of_every_length_is_staged() {
    for (length, loaded) in [
        (1, 600),
        (2_000, 600),
        (2_001, 600),
        (32_767, 600),
        (32_768, 599),
    ] {
        let server = serving(|_| counted(600));
        let name = "x".repeat(length);
        let reply = upsert_with_name(&server, &name).await;
        assert_has(&reply, json!({"committed": true}));
        assert_eq!(server.seen().loads, [loaded], "{length}");
        assert_eq!(
            inserted_values(&server).contains(&json!(name)),
            loaded < 600
        );
    }
}

#[tokio::test]
async fn rows_are_staged_by_parameters_where_a_bulk_load_is_refused() {
    let server = serving(|_| counted(600));
    server.lacking(&["INSERT BULK"]);
    assert_has(
        &upsert_with_name(&server, "b").await,
        json!({"committed": true}),
    );
    assert_eq!(
        (inserted_values(&server).len(), commits(&server)),
        (1_200, 1)
    );
}
