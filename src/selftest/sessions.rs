//! What is believed of a session: its options, its reset, and how a request on it ends.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::bench::{Bench, texts};
use super::runner::Runner;
use super::verdict::{Check, Flaw, require};
use crate::catalog::{Grant, Source, WITHOUT_WAITING};
use crate::config::Login;
use crate::db::sources::unfiltered;
use crate::driver::{Collector, Condition, Failure, Meaning, ReadRequest, Receipt, Socket};
use crate::guard::{Reach, Script};
use crate::quirks::Ability;

const STATE: &str = "SELECT transaction_isolation_level, @@DATEFIRST, @@LOCK_TIMEOUT, @@TRANCOUNT \
    FROM sys.dm_exec_sessions WHERE session_id = @@SPID";

pub(super) async fn check_all(runner: &mut Runner<'_>) {
    let bench = runner.bench;
    if let Login::Integrated { .. } = bench.database.connection.settings.login {
        runner.check("session/kerberos", kerberos(bench)).await;
    }
    runner.check("session/options", options(bench)).await;
    runner.check("session/rollback", rollback(bench)).await;
    runner
        .check("session/scope_of_set", scope_of_set(bench))
        .await;
    runner
        .check("session/without_waiting", without_waiting(bench))
        .await;
    runner.check("session/script", script(bench)).await;
    runner.check("session/reset", reset(bench)).await;
    runner.check("session/snapshot", snapshot(bench)).await;
    runner.check("session/messages", messages(bench)).await;
    runner
        .check("session/shared_request", shared_request(bench))
        .await;
    runner.check("session/parse_only", parse_only(bench)).await;
    runner.check("session/receipts", receipts(bench)).await;
    runner
        .check("session/seen_by_another", seen_by_another(bench))
        .await;
    runner.check("session/cancel", cancel(bench)).await;
}

async fn kerberos(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let sql = "SELECT CAST(CONNECTIONPROPERTY('auth_scheme') AS nvarchar(40))";
    let scheme = texts(&socket.run_unguarded(sql).await?);
    bench.keep(socket);
    if scheme == ["NTLM"] {
        let reason = "Windows chose NTLM, as it does for a local server or one without an SPN.";
        return Err(Flaw::LacksFeature(reason.to_owned()));
    }
    require(scheme == ["KERBEROS"], "The server names another scheme.")
}

async fn options(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    if let Some((statement, _)) = socket.fallbacks().login.first() {
        return Err(Flaw::LacksFeature(format!("A login skips {statement}")));
    }
    let wanted = bench.database.policy().lock_timeout.as_millis();
    let found = texts(&socket.run_unguarded("SELECT @@LOCK_TIMEOUT").await?);
    require(
        found == [wanted.to_string()],
        "The lock timeout was not set.",
    )
}

async fn rollback(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    socket.run_unguarded("CREATE TABLE #kept (n int)").await?;
    let inside = "INSERT INTO #kept VALUES (1); SELECT COUNT(*) FROM #kept";
    let inside = texts(&bench.read(&mut socket, inside).await?);
    let after = "SELECT COUNT(*), @@TRANCOUNT FROM #kept";
    let after = texts(&socket.run_unguarded(after).await?);
    require(
        inside == ["1"] && after == ["0", "0"],
        "What a read changed was not rolled back.",
    )
}

async fn scope_of_set(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let before = state(&mut socket).await?;
    let day = other_first_day(&before);
    let mut sql = format!("SET DATEFIRST {day}; CREATE TABLE #scoped (n int); SELECT @@DATEFIRST");
    if bench
        .server
        .engine
        .can(Ability::ChangeIsolationInTransaction)
    {
        sql.insert_str(0, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; ");
    }
    require(
        texts(&bench.read(&mut socket, &sql).await?) == [day],
        "A SET had no effect.",
    )?;
    require(
        state(&mut socket).await? == before,
        "A SET outlasted its request.",
    )?;
    require(
        !has_table(&mut socket, "#scoped").await?,
        "A temporary table outlasted its request.",
    )
}

async fn without_waiting(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let before = state(&mut socket).await?;
    let sql = format!("{WITHOUT_WAITING}SELECT @@LOCK_TIMEOUT");
    require(
        texts(&bench.read(&mut socket, &sql).await?) == ["0"],
        "A warning's probe would wait for locks.",
    )?;
    require(
        state(&mut socket).await? == before,
        "A probe's lock timeout outlasted its request.",
    )
}

async fn script(bench: &Bench) -> Check {
    let sql = "CREATE TABLE #shared (n int)\nGO\nINSERT INTO #shared VALUES (7)\nGO\nSELECT n FROM #shared";
    let output = bench.read(&mut bench.socket().await?, sql).await?;
    require(
        texts(&output) == ["7"],
        "A temporary table did not reach the next batch.",
    )
}

async fn reset(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let before = state(&mut socket).await?;
    let changes = format!(
        "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SET DATEFIRST {}; SET LOCK_TIMEOUT 77; \
         CREATE TABLE #left (n int)",
        other_first_day(&before)
    );
    socket.run_unguarded(&changes).await?;
    // A script with GO is what asks for a reset.
    bench.read(&mut socket, "SELECT 1\nGO\nSELECT 2").await?;
    socket.reset().await;
    if let Some(refusal) = socket.fallbacks().reset {
        return Err(refusal.clone().into());
    }
    require(
        socket.condition() == Condition::Clean,
        "A reset did not restore the session, so sockets are closed instead.",
    )?;
    let is_restored =
        state(&mut socket).await? == before && !has_table(&mut socket, "#left").await?;
    require(is_restored, "A session was taken for clean, and was not.")
}

async fn snapshot(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let allowed = "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()";
    if texts(&socket.run_unguarded(allowed).await?) != ["1"] {
        return Err(Flaw::LacksFeature(
            "The database does not allow snapshot isolation.".to_owned(),
        ));
    }
    let sql = format!(
        "SET TRANSACTION ISOLATION LEVEL SNAPSHOT; SELECT COUNT(*) FROM sys.schemas; {STATE}"
    );
    let state = texts(&bench.read(&mut socket, &sql).await?);
    require(
        state.first().is_some_and(|level| level == "5"),
        "A read did not get snapshot isolation.",
    )
}

async fn messages(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let printed = bench
        .read(&mut socket, "PRINT 'hello'")
        .await?
        .remarks
        .messages;
    require(printed == ["hello"], "A PRINT did not arrive.")?;
    let failure = socket.run_unguarded("SELECT 1 / 0").await.err();
    let meaning = failure.as_ref().and_then(Failure::meaning);
    require(
        meaning == Some(Meaning::DivideByZero),
        "An error did not arrive with its number.",
    )
}

async fn shared_request(bench: &Bench) -> Check {
    let source = unfiltered(&bench.database);
    let (failing, sound) = together!(
        &source,
        source.fetch("SELECT 1 / 0", &[]).map(Ok),
        source.fetch("SELECT 2", &[]).map(Ok)
    )?;
    require(
        failing.is_err() && texts(&sound?) == ["2"],
        "Two queries in one request did not each get their own outcome.",
    )
}

async fn parse_only(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let mut parse = async |sql: &str| {
        // A script must have a lasting change, and this one could do nothing even if it ran.
        let text = format!("{sql}; DELETE ##parsed WHERE 1 = 0");
        let script = Script::check(&text, Reach::Rows, None).expect("the guard takes both texts");
        let request = ReadRequest::syntax(script.batches(), bench.limits());
        let mut nothing: Collector = Collector::new(bench.limits());
        let parsed = Box::pin(socket.read(&request, Receipt::NotWanted, &mut nothing)).await;
        socket.reset().await;
        parsed
    };
    parse("CREATE TABLE #parsed (n int)").await?;
    require(
        parse("SELECT FROM WHERE").await.is_err(),
        "A syntax error was not found.",
    )?;
    require(
        !has_table(&mut socket, "#parsed").await?,
        "A text ran that was only to be parsed.",
    )?;
    require(
        socket.condition() == Condition::Clean,
        "The session was not restored.",
    )
}

async fn receipts(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    socket.ping().await;
    require(
        socket.fallbacks().sends_receipts,
        "A receipt was held back, so an idle socket is pinged before a read.",
    )
}

async fn seen_by_another(bench: &Bench) -> Check {
    if !bench.grants.has(Grant::ServerState, &bench.server) {
        return Err(Flaw::LacksGrant(Some(
            Grant::ServerState.statement(&bench.server),
        )));
    }
    let (idle, mut witness) = (bench.socket().await?, bench.socket().await?);
    let Some(mark) = idle.mark() else {
        return require(false, "A session could not be told from the others.");
    };
    require(
        witness.sees_waiting(&mark).await,
        "One session did not see that another is idle.",
    )?;
    let own_mark = witness.mark().unwrap_or(mark);
    require(
        !witness.sees_waiting(&own_mark).await,
        "A session at work was shown as idle.",
    )
}

async fn cancel(bench: &Bench) -> Check {
    let mut socket = bench.socket().await?;
    let time = bench
        .database
        .round_trip()
        .stretch(Duration::from_millis(500), 1);
    let waiting = socket.run_unguarded("WAITFOR DELAY '00:00:20'");
    if let Ok(ended) = timeout(time, waiting).await {
        ended?;
        return require(false, "A WAITFOR did not wait.");
    }
    require(
        socket.close().await,
        "The server did not confirm a cancel in time.",
    )
}

async fn state(socket: &mut Socket) -> Result<Vec<String>, Flaw> {
    Ok(texts(&socket.run_unguarded(STATE).await?))
}

fn other_first_day(state: &[String]) -> &'static str {
    if state.get(1).is_some_and(|day| day == "3") {
        "4"
    } else {
        "3"
    }
}

async fn has_table(socket: &mut Socket, name: &str) -> Result<bool, Flaw> {
    let found = socket
        .run_unguarded(&format!("SELECT OBJECT_ID('tempdb..{name}')"))
        .await?;
    Ok(texts(&found) != [""])
}
