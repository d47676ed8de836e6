//! What is kept between calls, for whom, and for how long.

use mssql_mcp::actors::Widen;
use mssql_mcp::call::{Client, Service};
use mssql_mcp::error::{Code, Result};
use mssql_mcp::identity::Caller;
use serde_json::{Value, json};

use crate::live_writing::previewed;
use crate::support::recording::replay;
use crate::support::server::{Server, echo};
use crate::support::tokens::{Step, error, scalar, step, table};
use crate::support::writes::{Audited, UPDATE, commits, counted, serving, update};
use crate::support::{assert_has, assert_mentions, eventually};

/// Only the schema index asks for the descriptions of every object.
fn index_loads(server: &Server) -> usize {
    let seen = server.seen();
    let loads = seen.requests.iter().filter(|request| {
        request
            .sql
            .contains("'ms_description' AND major_id IS NOT NULL")
    });
    loads.count()
}

async fn call_as(
    service: &std::sync::Arc<Service>,
    name: &str,
    tool: &str,
    arguments: Value,
) -> Result<Value> {
    let arguments = arguments.as_object().unwrap().clone();
    let answer = service
        .call(tool, arguments, Client::of(Caller::named(name)))
        .await?;
    Ok(serde_json::from_str(&answer.into_page()?).unwrap())
}

#[tokio::test]
async fn only_a_schema_change_reloads_the_index() {
    let server = serving(|request| {
        if request.sql.contains("Custmers") {
            error(208, "Invalid object name 'Custmers'.")
        } else {
            counted(1)
        }
    });
    let audited = Audited::of(&server);
    let mcp = audited
        .settings
        .clone()
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    let search = || mcp.call("search_schema", json!({"pattern": "Customers"}));
    search().await;
    assert_eq!(index_loads(&server), 1);

    let mistyped = mcp.query("(SELECT * FROM Custmers)").await;
    assert_mentions(&mistyped["hint"], "Customers");
    let mut write = update();
    write["confirmed"] = true.into();
    assert_eq!(mcp.call("execute_write", write).await["committed"], true);
    search().await;
    assert_eq!(index_loads(&server), 1);

    let ddl = json!({"statement": "CREATE TABLE t (a int)", "confirmed": true});
    assert_eq!(mcp.call("execute_ddl", ddl).await["committed"], true);
    search().await;
    assert_eq!(index_loads(&server), 2);
}

#[tokio::test]
async fn a_reply_too_large_to_keep_promises_no_cursor() {
    // JSON takes six bytes for each of these, so 7 MB of rows outgrow the store.
    let rows = vec![json!(["\u{1}".repeat(3_500)]); 2_000];
    let server = Server::start(move |_| Some(table(&["text"], json!(rows))));
    let mcp = server.settings().start().await;
    let reply = mcp
        .call("query", json!({"query": "SELECT text", "max_rows": 2_000}))
        .await;
    assert_has(&reply, json!({"cursor": null, "row_count": 2_000}));
    assert_mentions(&reply["notice"], "too large to keep");
}

#[tokio::test]
async fn one_callers_cursors_tokens_results_and_sockets_are_not_anothers() {
    let server = serving(|request| match request.sql.as_str() {
        "(SELECT long)" => table(&["text"], json!(vec![["x".repeat(900)]; 100])),
        _ => counted(1),
    });
    let audited = Audited::of(&server);
    let settings = audited.settings.clone().with("MSSQL_CACHE_TTL", 60);
    let service = settings.service(mssql_mcp::tools::all());
    let call = async |name, tool, arguments| call_as(&service, name, tool, arguments).await;

    let long = json!({"query": "(SELECT long)"});
    let first = call("ann", "mssql_query", long.clone()).await.unwrap();
    let cursor = json!({"cursor": first["cursor"]});
    assert_eq!(
        call("bob", "mssql_next_page", cursor.clone())
            .await
            .unwrap_err()
            .code,
        Code::NotFound
    );
    assert!(call("ann", "mssql_next_page", cursor).await.is_ok());
    assert_eq!(
        call("bob", "mssql_query", long.clone())
            .await
            .unwrap()
            .get("cached_seconds"),
        None
    );
    assert!(call("ann", "mssql_query", long).await.unwrap()["cached_seconds"].is_number());
    assert_eq!(server.seen().logins.len(), 1);

    let mut write = update();
    write["preview_token"] =
        call("ann", "mssql_execute_write", update()).await.unwrap()["preview_token"].take();
    let stolen = call("bob", "mssql_execute_write", write.clone()).await;
    assert_eq!(stolen.unwrap_err().code, Code::PreviewTokenInvalid);
    assert_eq!(commits(&server), 0);
    assert_eq!(
        call("ann", "mssql_execute_write", write).await.unwrap()["committed"],
        true
    );
}

#[tokio::test]
async fn a_call_keeps_the_settings_that_it_began_with() {
    let old = Server::start(|request| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        echo(request)
    });
    let new = Server::start(|_| Some(scalar(99)));
    let (mcp, service) = old.settings().in_process().await;
    let in_flight = mcp.query("SELECT 2");
    eventually("the query", || !old.seen().requests.is_empty()).await;
    service
        .runtime
        .router
        .reload(new.settings().load(), Widen::Now)
        .await;
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[99]]));
    assert_eq!(in_flight.await["rows"], json!([[2]]));
    eventually("the old pool closes", || old.seen().open == 0).await;
}

#[tokio::test]
async fn a_cancelled_call_reports_no_more_progress() {
    let server = Server::start(|_| Some(step(Step::Stall)));
    server.on_login(|_| Some(error(40_613, "Not currently available.")));
    let mcp = server.settings().start().await;
    let arguments = json!({"query": "SELECT 2", "timeout": 2});
    let call =
        json!({"name": "mssql_query", "arguments": arguments, "_meta": {"progressToken": "p"}});
    let (cancelled, _) = mcp.send("tools/call", call);
    // This one keeps the retries going, and asks for no progress.
    let other = mcp.call("query", arguments);
    eventually("a report", || !mcp.heard().notifications.is_empty()).await;
    mcp.cancel(cancelled);
    mcp.request("ping", json!({})).await;
    let reports = mcp.heard().notifications.len();
    let attempts = server.seen().logins.len();
    other.await;
    assert!(server.seen().logins.len() > attempts);
    assert_eq!(mcp.heard().notifications.len(), reports);
}

#[tokio::test]
async fn a_cancelled_call_withdraws_its_question() {
    let server = serving(|_| counted(1));
    let audited = Audited::of(&server);
    let mcp = audited
        .settings
        .spawn()
        .initialized(json!({"elicitation": {}}))
        .await;
    let (_, commit) = previewed(&mcp, "execute_write", update()).await;
    let (id, _) = mcp.send(
        "tools/call",
        json!({"name": "mssql_execute_write", "arguments": commit}),
    );
    eventually("the question", || !mcp.heard().questions.is_empty()).await;
    mcp.cancel(id);
    eventually("its withdrawal", || !mcp.heard().notifications.is_empty()).await;
    let heard = mcp.heard();
    assert_has(
        &heard.notifications[0],
        json!({"method": "notifications/cancelled", "params": {"requestId": heard.questions[0]["id"]}}),
    );
    assert_eq!(commits(&server), 0);
}

/// The binary has one thread for stdio. If the guard ran on it, no ping could pass the long call.
#[tokio::test]
async fn a_megabyte_of_sql_does_not_hold_up_other_calls() {
    let server = Server::start(|_| Some(scalar(1)));
    let mcp = server.settings().start().await;
    let long = mcp.query(&format!("SELECT 1{}", ", a + 1".repeat(140_000)));
    let mut pings = 0;
    let long = tokio::spawn(long);
    while server.seen().logins.is_empty() && !long.is_finished() {
        mcp.request("ping", json!({})).await;
        pings += 1;
    }
    assert_eq!(long.await.unwrap()["rows"], json!([[1]]));
    assert!(pings > 10, "{pings}");
}

#[tokio::test]
async fn a_preview_that_escapes_or_is_cancelled_drops_cached_results_and_is_audited() {
    let server = serving(
        |request| match request.params.get("@p1").and_then(Value::as_i64) {
            Some(1) => error(3_609, "The transaction ended in the trigger."),
            _ => step(Step::Stall),
        },
    );
    let audited = Audited::of(&server);
    let mcp = audited
        .settings
        .clone()
        .with("MSSQL_CACHE_TTL", 60)
        .start()
        .await;
    let is_cached = async || mcp.query("SELECT 2").await["cached_seconds"].is_number();
    assert!(!is_cached().await && is_cached().await);

    let escaping = json!({"statement": UPDATE, "params": [1]});
    assert_eq!(
        mcp.call("execute_write", escaping).await["code"],
        "OUTCOME_UNKNOWN"
    );
    assert!(!is_cached().await);

    server.seen().requests.clear();
    let (id, _) = mcp.send(
        "tools/call",
        json!({"name": "mssql_execute_write", "arguments": update()}),
    );
    eventually("the preview", || !server.seen().requests.is_empty()).await;
    mcp.cancel(id);
    eventually("its line", || audited.events() == "unknown failure").await;
    assert!(!is_cached().await);
}

#[tokio::test]
async fn a_listing_does_not_share_an_index_load_that_began_before_it() {
    let server = Server::start(|request| {
        std::thread::sleep(std::time::Duration::from_millis(300));
        replay(request)
    });
    server.with_version("12.0.2000.8", 3);
    let mcp = server.settings().start().await;
    let early = mcp.call("search_schema", json!({}));
    eventually("its load", || index_loads(&server) == 1).await;
    let late = [(); 5].map(|()| mcp.call("search_schema", json!({})));
    early.await;
    futures_util::future::join_all(late).await;
    assert_eq!(index_loads(&server), 2);
}

#[tokio::test]
async fn a_folder_keeps_undo_records_over_a_restart_for_their_caller_alone() {
    use mssql_mcp::call::{Handle, HandleKey, HandleKind};
    let folder = tempfile::tempdir().unwrap();
    let url = url::Url::from_directory_path(folder.path()).unwrap();
    let settings = crate::support::server::settings_for(1).with("MSSQL_STATE_URL", url);
    let key = |user, id| HandleKey::of(&Caller::named(user), HandleKind::Undo, id);
    let record = |seconds| Handle {
        parts: [("rows".to_owned(), "kept".to_owned())].into(),
        lifetime: std::time::Duration::from_secs(seconds),
    };
    let before = settings.service(mssql_mcp::tools::all());
    before
        .runtime
        .cache
        .put(&key("ann", "a"), record(60))
        .await
        .unwrap();
    before
        .runtime
        .cache
        .put(&key("ann", "expired"), record(0))
        .await
        .unwrap();

    let after = settings.service(mssql_mcp::tools::all());
    let cache = &after.runtime.cache;
    for absent in [key("bob", "a"), key("ann", "expired"), key("ann", "../a")] {
        assert_eq!(cache.get(&absent, "rows").await.unwrap(), None);
    }
    let listed = cache
        .list(&Caller::named("ann"), HandleKind::Undo, "rows")
        .await;
    assert_eq!(listed.unwrap(), ["kept"]);
    assert_eq!(
        cache.take(&key("ann", "a"), "rows").await.unwrap().unwrap(),
        "kept"
    );
    assert_eq!(cache.get(&key("ann", "a"), "rows").await.unwrap(), None);
}

#[tokio::test]
async fn a_preview_is_not_undoable_while_its_record_could_not_be_written() {
    let server = serving(|_| counted(1));
    let audited = Audited::of(&server);
    let state = audited.folder.path().join("state");
    let url = url::Url::from_directory_path(&state).unwrap();
    let mcp = audited
        .settings
        .clone()
        .with("MSSQL_STATE_URL", url)
        .start()
        .await;
    let insert = json!({"action": "insert", "table_name": "Customers", "rows": [{"Name": "Ann"}]});

    std::fs::write(&state, "a file in the folder's place").unwrap();
    let preview = mcp.call("modify_rows", insert.clone()).await;
    assert_eq!(preview["undoable"], false, "{preview}");
    assert_mentions(&preview["why_not_undoable"], "MSSQL_STATE_URL");
    std::fs::remove_file(&state).unwrap();
    let preview = mcp.call("modify_rows", insert).await;
    assert_eq!(preview["undoable"], true, "{preview}");
}
