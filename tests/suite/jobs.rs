//! Calls that run in the background.

use serde_json::{Value, json};

use crate::support::client::{Mcp, Settings};
use crate::support::proxy::Proxy;
#[cfg(unix)]
use crate::support::redis::Redis;
use crate::support::server::{Server, echo, settings_for};
use crate::support::team::TeamFile;
use crate::support::tokens::{Step, error, step, table};
use crate::support::writes::{Audited, commits, counted, holding_commits, serving, update, yes};
use crate::support::{assert_has, assert_mentions, eventually};

const SLOW: &str = "SELECT slow";

fn stalling() -> Server {
    Server::start(|request| match request.sql.as_str() {
        "SELECT many" => Some(table(&["text"], json!(vec![["x".repeat(1_000)]; 60]))),
        "SELECT wrong" => Some(error(207, "Invalid column name 'wrong'.")),
        _ => echo(request).or(Some(step(Step::Stall))),
    })
}

fn with_jobs(settings: Settings) -> Settings {
    settings.with("MSSQL_JOB_TIMEOUT", 3_600)
}

async fn begin(mcp: &Mcp, tool: &str, mut arguments: Value) -> Value {
    arguments["background"] = json!(true);
    let reply = mcp.call(tool, arguments).await;
    assert_has(&reply, json!({"state": "running"}));
    reply["job"].clone()
}

async fn begin_query(mcp: &Mcp, query: &str) -> Value {
    begin(mcp, "query", json!({"query": query})).await
}

async fn end_of(mcp: &Mcp, job: &Value) -> Value {
    mcp.call("job", json!({"job": job, "wait": true})).await
}

/// The arguments that commit the sample update, after a preview that asked for a job and needed none.
async fn previewed_update(mcp: &Mcp) -> Value {
    let mut arguments = update();
    arguments["background"] = json!(true);
    let preview = mcp.call("execute_write", arguments.clone()).await;
    assert_has(&preview, json!({"committed": false}));
    assert!(preview["job"].is_null(), "{preview}");
    arguments["preview_token"] = preview["preview_token"].clone();
    arguments
}

fn slow_queries(server: &Server) -> usize {
    let seen = server.seen();
    seen.requests.iter().filter(|it| it.sql == SLOW).count()
}

#[tokio::test]
async fn jobs_are_offered_only_where_they_are_on_and_can_outlive_their_call() {
    let server = stalling();
    let arguments = json!({"query": "SELECT 1", "background": true});
    for has_jobs in [false, true] {
        let settings = server
            .settings()
            .with("MSSQL_JOB_TIMEOUT", u8::from(has_jobs));
        let mcp = settings.with("MSSQL_TOOLS", "mssql_query").start().await;
        let listed = mcp.request("tools/list", json!({})).await.to_string();
        assert_eq!(listed.contains("\"background\""), has_jobs);
        assert_eq!(listed.contains("mssql_job"), has_jobs);
        let timed_out = mcp
            .call("query", json!({"query": SLOW, "timeout": 1}))
            .await;
        let way = if has_jobs {
            "`background`"
        } else {
            "MSSQL_JOB_TIMEOUT"
        };
        assert_mentions(&timed_out["hint"], way);
        if has_jobs {
            let ended = end_of(&mcp, &begin_query(&mcp, SLOW).await).await;
            assert_has(&ended, json!({"state": "failed", "code": "TIMEOUT"}));
            assert_mentions(&ended["hint"], "MSSQL_JOB_TIMEOUT");
        } else {
            assert_has(
                &mcp.call("query", arguments.clone()).await,
                json!({"code": "QUERY_REFUSED"}),
            );
        }
    }
    let command = ["call", "mssql_query", &arguments.to_string()];
    let (has_succeeded, reply, _) = with_jobs(server.settings()).run(&command).await;
    assert!(
        !has_succeeded && reply.contains("--query-timeout"),
        "{reply}"
    );
}

#[tokio::test]
async fn a_job_gives_the_ordinary_reply_or_error_as_often_as_it_is_asked() {
    let server = stalling();
    let mcp = with_jobs(server.settings()).start().await;
    let job = begin_query(&mcp, "SELECT many").await;
    for _ in 0..2 {
        let reply = end_of(&mcp, &job).await;
        assert_has(&reply, json!({"job": job, "state": "done"}));
        let pages = mcp.pages(reply).await;
        let rows = pages.iter().filter_map(|page| page["rows"].as_array());
        assert_eq!(rows.map(Vec::len).sum::<usize>(), 60);
    }
    let failed = end_of(&mcp, &begin_query(&mcp, "SELECT wrong").await).await;
    assert_has(
        &failed,
        json!({"state": "failed", "code": "SQL_ERROR", "number": 207}),
    );
    let refused = mcp
        .call("query", json!({"query": "DELETE t", "background": true}))
        .await;
    assert_has(&refused, json!({"code": "QUERY_REFUSED"}));

    let listed = mcp.call("job", json!({})).await;
    let states: Vec<&Value> = listed["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| &it["state"])
        .collect();
    assert_eq!(states, ["failed", "done"]);
    assert_has(
        &mcp.call("job", json!({"job": "other"})).await,
        json!({"code": "NOT_FOUND"}),
    );
}

#[tokio::test]
async fn jobs_leave_sockets_to_calls_and_stop_on_the_server_when_cancelled() {
    let server = stalling();
    let mcp = with_jobs(server.settings())
        .with("MSSQL_POOL_MAX", 4)
        .start()
        .await;
    let mut jobs = Vec::new();
    for _ in 0..16 {
        jobs.push(begin_query(&mcp, SLOW).await);
    }
    let one_more = mcp
        .call("query", json!({"query": SLOW, "background": true}))
        .await;
    assert_has(&one_more, json!({"code": "BUSY"}));
    eventually("two jobs", || slow_queries(&server) == 2).await;
    assert_eq!(mcp.query("SELECT 5").await["rows"], json!([[5]]));
    assert_eq!(slow_queries(&server), 2);
    let waiting = mcp
        .call("job", json!({"job": jobs[15], "wait": 60, "timeout": 1}))
        .await;
    assert_has(&waiting, json!({"state": "running"}));
    assert_mentions(&waiting["progress"], "another job's socket");

    let cancelled = mcp
        .call("job", json!({"job": jobs[0], "cancel": true}))
        .await;
    assert_has(&cancelled, json!({"state": "cancelled"}));
    eventually("the next job", || {
        server.seen().attentions == 1 && slow_queries(&server) == 3
    })
    .await;
    mcp.close_input();
    eventually("the end of the others", || server.seen().attentions >= 3).await;

    let single = with_jobs(server.settings())
        .with("MSSQL_POOL_MAX", 1)
        .start()
        .await;
    let refused = single
        .call("query", json!({"query": "SELECT 1", "background": true}))
        .await;
    assert_mentions(&refused["error"], "only one socket");
}

#[tokio::test]
async fn a_commit_outlives_each_actor_and_is_sent_once() {
    let (server, release) = holding_commits();
    let audited = Audited::of(&server).with("MSSQL_JOB_TIMEOUT", 3_600);
    let (mcp, service) = audited.settings.in_process().await;
    let commit = previewed_update(&mcp).await;
    let job = begin(&mcp, "execute_write", commit.clone()).await;
    let again = mcp.call("execute_write", commit).await;
    assert_has(&again, json!({"code": "PREVIEW_TOKEN_INVALID"}));
    eventually("the commit", || commits(&server) == 1).await;

    let tree = &service.runtime.tree;
    let names = tree.running();
    for name in &names {
        tree.kill(name);
        // A call that meets the dying transport is told to try again.
        while mcp.call("job", json!({"job": job})).await["state"] != "running" {}
        eventually("the restart", || tree.running().len() == names.len()).await;
    }
    drop(release);
    let reply = end_of(&mcp, &job).await;
    assert_has(
        &reply,
        json!({"state": "done", "committed": true, "rows_affected": 1}),
    );
    assert_eq!(commits(&server), 1);
    // The second call's refusal may be written before the job's intent, or after it.
    assert_eq!(
        audited.events().replace(" refusal", ""),
        "preview intent commit"
    );
}

#[tokio::test]
async fn no_job_begins_before_the_person_has_said_yes() {
    let server = serving(|_| counted(1));
    let audited = Audited::of(&server).with("MSSQL_JOB_TIMEOUT", 3_600);
    let mcp = audited
        .settings
        .spawn()
        .initialized(json!({"elicitation": {}}))
        .await;
    mcp.heard().answer = Some(json!({"action": "decline"}));
    let declined = mcp
        .call("execute_write", previewed_update(&mcp).await)
        .await;
    assert_has(&declined, json!({"declined": true}));
    assert_eq!(mcp.call("job", json!({})).await["jobs"], json!([]));

    mcp.heard().answer = Some(yes());
    let job = begin(&mcp, "execute_write", previewed_update(&mcp).await).await;
    assert_has(&end_of(&mcp, &job).await, json!({"committed": true}));
    assert_eq!(commits(&server), 1);
}

#[tokio::test]
async fn a_commit_that_is_cut_off_or_cancelled_says_that_its_outcome_is_unknown() {
    for (cuts_link, state) in [(true, "failed"), (false, "cancelled")] {
        let (server, _release) = holding_commits();
        let proxy = Proxy::to(server.port);
        let mut audited = Audited::of(&server).with("MSSQL_JOB_TIMEOUT", 3_600);
        audited = audited.with("MSSQL_HOST", format!("127.0.0.1,{}", proxy.port));
        let (mcp, audited) = audited.start().await;
        let job = begin(&mcp, "execute_write", previewed_update(&mcp).await).await;
        eventually("the commit", || commits(&server) == 1).await;
        if cuts_link {
            proxy.cut_all();
        }
        let arguments = json!({"job": job, "wait": true, "cancel": !cuts_link});
        let reply = mcp.call("job", arguments).await;
        assert_has(&reply, json!({"state": state, "code": "OUTCOME_UNKNOWN"}));
        eventually("the audit line", || {
            audited.events().ends_with("intent unknown")
        })
        .await;
        assert_eq!(commits(&server), 1);
    }
}

#[tokio::test]
async fn a_commit_that_waits_for_a_socket_is_stopped_by_a_reload_and_was_never_sent() {
    let (server, _release) = holding_commits();
    let file = TeamFile::of("");
    let audited = Audited::of(&server).with("MSSQL_POOL_MAX", 3);
    let settings = file.read_by(with_jobs(audited.settings.clone()));
    let mcp = settings.start().await;
    let sent = begin(&mcp, "execute_write", previewed_update(&mcp).await).await;
    eventually("the commit", || commits(&server) == 1).await;
    let mut second = update();
    second["preview_token"] = mcp.call("execute_write", update()).await["preview_token"].take();
    let waiting = begin(&mcp, "execute_write", second).await;

    file.save("max_write_rows = 1");
    let stopped = end_of(&mcp, &waiting).await;
    assert_has(&stopped, json!({"state": "cancelled"}));
    assert!(stopped["code"].is_null(), "{stopped}");
    assert_has(
        &mcp.call("job", json!({"job": sent})).await,
        json!({"state": "running"}),
    );
    assert_eq!(commits(&server), 1);
}

#[tokio::test]
async fn a_commit_that_runs_out_of_time_is_told_of_jobs() {
    let (server, _release) = holding_commits();
    let audited = Audited::of(&server).with("MSSQL_JOB_TIMEOUT", 3_600);
    let (mcp, _audited) = audited.start().await;
    let mut commit = previewed_update(&mcp).await;
    commit["background"] = json!(false);
    commit["timeout"] = json!(1);
    let reply = mcp.call("execute_write", commit).await;
    assert_has(&reply, json!({"code": "OUTCOME_UNKNOWN"}));
    assert_mentions(&reply["hint"], "Do not repeat it yet");
    assert_mentions(&reply["hint"], "`background`");
}

#[tokio::test]
#[ignore = "needs redis-server"]
#[cfg(unix)]
async fn a_commit_that_ends_while_redis_is_down_is_known_and_its_reply_is_stored_later() {
    let (server, release) = holding_commits();
    let mut redis = Redis::start(&[]).await;
    let audited = Audited::of(&server).with("MSSQL_STATE_URL", redis.url());
    let (mcp, _audited) = audited.with("MSSQL_JOB_TIMEOUT", 3_600).start().await;
    let job = begin(&mcp, "execute_write", previewed_update(&mcp).await).await;
    eventually("the commit", || commits(&server) == 1).await;
    redis.process.kill().await.unwrap();
    drop(release);
    let meanwhile = end_of(&mcp, &job).await;
    assert_has(&meanwhile, json!({"state": "done", "committed": true}));
    assert_mentions(&meanwhile["notice"], "Ask again later");

    let redis = Redis::start_on(redis.port, &[]).await;
    eventually("the record", || {
        !redis.run::<Vec<String>>("KEYS *-record").is_empty()
    })
    .await;
    assert_has(&end_of(&mcp, &job).await, json!({"rows_affected": 1}));
}

#[tokio::test]
async fn a_read_whose_link_is_cut_runs_again() {
    let server = stalling();
    let proxy = Proxy::to(server.port);
    let mcp = with_jobs(settings_for(proxy.port)).start().await;
    let job = begin_query(&mcp, SLOW).await;
    eventually("the query", || slow_queries(&server) == 1).await;
    proxy.cut_all();
    eventually("its second run", || slow_queries(&server) == 2).await;
    assert_mentions(
        &mcp.call("job", json!({"job": job})).await["progress"],
        "Trying again",
    );
}

#[tokio::test]
async fn a_reload_that_allows_less_cancels_reads_and_drops_their_replies() {
    let (server, file) = (stalling(), TeamFile::of(""));
    let mcp = file.read_by(with_jobs(server.settings())).start().await;
    let done = begin_query(&mcp, "SELECT 7").await;
    assert_has(&end_of(&mcp, &done).await, json!({"rows": [[7]]}));
    let running = begin_query(&mcp, SLOW).await;
    eventually("the query", || slow_queries(&server) == 1).await;

    file.save("deny_tables = ['hr.*']");
    assert_has(&end_of(&mcp, &running).await, json!({"state": "cancelled"}));
    eventually("the query's end", || server.seen().attentions == 1).await;
    let dropped = end_of(&mcp, &done).await;
    assert!(dropped["rows"].is_null(), "{dropped}");
    assert_mentions(&dropped["notice"], "the settings changed");
}

#[tokio::test]
async fn a_call_that_waits_sends_progress() {
    let server = stalling();
    let mcp = server.settings().start().await;
    let call =
        json!({"name": "mssql_query", "arguments": {"query": SLOW}, "_meta": {"progressToken": 1}});
    let (_, _reply) = mcp.send("tools/call", call);
    let is_progress = |it: &Value| {
        it["params"]["message"]
            .as_str()
            .is_some_and(|it| it.contains("Still working"))
    };
    eventually("progress", || {
        mcp.heard().notifications.iter().any(is_progress)
    })
    .await;
}

#[tokio::test]
async fn a_command_may_be_given_more_time_than_a_call() {
    let server = Server::echoing();
    let arguments = [
        "--query-timeout",
        "7200",
        "call",
        "mssql_query",
        r#"{"query": "SELECT 1"}"#,
    ];
    let (has_succeeded, _, log) = server
        .settings()
        .with("MSSQL_LOG_LEVEL", "warn")
        .run(&arguments)
        .await;
    assert!(has_succeeded && !log.contains("is held to"), "{log}");
    let arguments = [
        "--query-timeout",
        "1",
        "call",
        "mssql_query",
        r#"{"query": "SELECT slow"}"#,
    ];
    let (_, reply, _) = stalling().settings().run(&arguments).await;
    assert!(reply.contains("raise --query-timeout"), "{reply}");
}
