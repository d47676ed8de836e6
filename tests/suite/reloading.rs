//! The real binary, while its file of settings is edited.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::client::Mcp;
use crate::support::server::{Server, echo};
use crate::support::team::TeamFile;
use crate::support::tokens::table;
use crate::support::{assert_mentions, eventually};

const QUERY: &str = "[queries.seven]\ndescription = 'd'\nsql = 'SELECT 7'";
const WRITES: &str = "access_mode = 'dml'";

fn count(mcp: &Mcp, logged: &str) -> usize {
    mcp.heard()
        .log
        .iter()
        .filter(|line| line.contains(logged))
        .count()
}

/// Saves, and waits for the server to log this once more.
async fn after(mcp: &Mcp, logged: &str, save: impl FnOnce()) {
    let before = count(mcp, logged);
    save();
    eventually(logged, || count(mcp, logged) > before).await;
}

async fn can_write(mcp: &Mcp) -> bool {
    mcp.tool_names()
        .await
        .contains(&"mssql_execute_write".to_owned())
}

#[tokio::test]
async fn a_reload_under_load_drops_no_call_and_keeps_the_sockets() {
    let (server, file) = (Server::echoing(), TeamFile::of("pool_max = 2"));
    let mcp = file.read_by(server.settings()).start().await;
    let is_done = AtomicBool::new(false);
    let load = join_all((0..4).map(async |number| {
        while !is_done.load(Relaxed) {
            assert_eq!(
                mcp.query(&format!("SELECT {number}")).await["rows"],
                json!([[number]])
            );
        }
    }));
    let edits = async {
        after(&mcp, "reloaded", || {
            file.save(&format!("pool_max = 2\n{QUERY}"))
        })
        .await;
        assert_eq!(
            mcp.call_named("seven", json!({})).await["rows"],
            json!([[7]])
        );
        after(&mcp, "reloaded", || {
            file.save("pool_max = 2\nmax_write_rows = 5")
        })
        .await;
        assert_eq!(server.seen().logins.len(), 2);
        after(&mcp, "reloaded", || {
            file.save("pool_max = 1\nmax_write_rows = 5")
        })
        .await;
        is_done.store(true, Relaxed);
    };
    tokio::join!(load, edits);
    assert_eq!(
        mcp.call_named("seven", json!({})).await["code"],
        "NOT_FOUND"
    );
    assert_eq!(
        mcp.heard().notifications[0]["method"],
        "notifications/tools/list_changed"
    );
}

#[tokio::test]
async fn a_broken_or_half_written_file_loses_nothing() {
    let whole = format!("max_write_rows = 5\n{WRITES}\n");
    let (server, file) = (Server::echoing(), TeamFile::of(&whole));
    let mcp = file.read_by(server.settings()).start().await;
    let write = |text: &str| std::fs::write(&file.path, text).unwrap();

    after(&mcp, "kept the earlier", || write(&whole[..30])).await;
    assert!(can_write(&mcp).await);
    assert_mentions(&mcp.query("DROP TABLE t").await["hint"], "line 2");

    // This half is valid, and narrower.
    after(&mcp, "reloaded", || write(&whole[..19])).await;
    after(&mcp, "reloaded", || {
        write(&format!("\u{feff}{}", whole.replace('\n', "\r\n")))
    })
    .await;
    assert!(can_write(&mcp).await);
}

#[tokio::test]
async fn widening_waits_for_the_person_who_is_asked_once() {
    let (server, file) = (Server::echoing(), TeamFile::of("#"));
    let mcp = file.read_by(server.settings()).spawn();
    let mcp = mcp.initialized(json!({"elicitation": {}})).await;

    // A client may accept the form by itself, with nobody asked.
    mcp.heard().answer = Some(json!({"action": "accept", "content": {}}));
    after(&mcp, "waits", || file.save(WRITES)).await;
    assert_eq!(mcp.query("SELECT 1").await["rows"], json!([[1]]));
    let refused = mcp
        .call(
            "execute_write",
            json!({"statement": "DELETE t WHERE a = 1"}),
        )
        .await;
    assert_mentions(&refused["hint"], "waiting for the user");
    assert_eq!(mcp.heard().questions.len(), 1);
    assert_mentions(
        &mcp.heard().questions[0]["params"]["message"],
        "access_mode",
    );
    assert!(!can_write(&mcp).await);

    mcp.heard().answer = Some(crate::support::writes::yes());
    after(&mcp, "waits", || file.save(&format!("{WRITES}\n"))).await;
    assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
    assert!(can_write(&mcp).await);
}

#[cfg(unix)]
fn hang_up(mcp: &Mcp) {
    let process = mcp.child.as_ref().unwrap().id().unwrap().to_string();
    let mut kill = std::process::Command::new("kill");
    assert!(kill.args(["-HUP", &process]).status().unwrap().success());
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_lets_a_change_widen() {
    let (server, file) = (Server::echoing(), TeamFile::of("#"));
    let mcp = file.read_by(server.settings()).start().await;
    after(&mcp, "waits", || file.save(WRITES)).await;
    after(&mcp, "reloaded", || hang_up(&mcp)).await;
    assert!(can_write(&mcp).await);
}

#[tokio::test]
async fn narrowing_voids_cursors_and_cached_results_and_a_note_does_not() {
    let long = || table(&["text"], json!(vec![["x".repeat(900)]; 100]));
    let server = Server::start(move |request| echo(request).or_else(|| Some(long())));
    let file = TeamFile::of("");
    let settings = server.settings().with("MSSQL_CACHE_TTL", 600);
    let env_file = TeamFile::of("MSSQL_ACCESS_MODE=dml");
    let mcp = file
        .read_by(settings)
        .with("ENV_FILE", env_file.path.display())
        .start()
        .await;
    let cursor = json!({"cursor": mcp.query("SELECT long FROM t").await["cursor"]});

    after(&mcp, "reloaded", || file.save("[notes]\nt = 'A table.'")).await;
    assert!(mcp.call("next_page", cursor.clone()).await["rows"].is_array());
    assert!(mcp.query("SELECT long FROM t").await["cached_seconds"].is_number());

    after(&mcp, "reloaded", || {
        env_file.save("MSSQL_ACCESS_MODE=readonly")
    })
    .await;
    assert_eq!(mcp.call("next_page", cursor).await["code"], "NOT_FOUND");
    assert_eq!(
        mcp.query("SELECT long FROM t").await.get("cached_seconds"),
        None
    );
}

#[tokio::test]
async fn a_rule_applies_though_the_file_is_saved_all_the_time() {
    let (server, file) = (Server::echoing(), TeamFile::of(WRITES));
    let settings = server.settings().with("MSSQL_RELOAD", "all");
    let mcp = file.read_by(settings).start().await;
    let mut saves = 0;
    eventually("the reload", || {
        saves += 1;
        file.save(&format!("files_dir = 'out'\n# {saves}"));
        count(&mcp, "reloaded") > 0
    })
    .await;
    assert!(!can_write(&mcp).await);

    // What widens is taken only from a file that has settled.
    assert!(count(&mcp, "waits") > 0);
    eventually("the second reload", || count(&mcp, "reloaded") > 1).await;
    assert!(mcp.tool_names().await.contains(&"mssql_export".to_owned()));
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_is_ignored_where_nothing_reloads() {
    let (server, file) = (Server::echoing(), TeamFile::of("#"));
    let off = server.settings().with("MSSQL_RELOAD", "off");
    for settings in [file.read_by(off), server.settings()] {
        let mcp = settings.start().await;
        after(&mcp, "ignored SIGHUP", || hang_up(&mcp)).await;
        assert_eq!(mcp.query("SELECT 2").await["rows"], json!([[2]]));
    }
}
