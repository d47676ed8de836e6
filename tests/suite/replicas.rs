//! Two real processes that share a real Redis. `scripts/test` runs these where `redis-server` is
//! installed.

mod store;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::process::Child;

use crate::http::{ACCEPT, initialize, send, start, tool_call};
use crate::oauth::{call, header};
use crate::support::client::{Mcp, Settings};
use crate::support::issuer::Issuer;
use crate::support::redis::Redis;
use crate::support::server::{Server, echo};
use crate::support::team::TeamFile;
use crate::support::tokens::{Step, step, table};
use crate::support::writes::{commits, counted, serving, update};
use crate::support::{assert_has, assert_mentions, eventually, live};

const USERS: [&str; 3] = ["ann", "bob", "cy"];
const WRITE: &str = "mssql_execute_write";
const ROLES: &str = "
[roles.owner]
claim = 'sub'
value = 'ann'
[roles.clerk]
claim = 'sub'
value = 'bob'
max_write_rows = 5
[roles.analyst]
claim = 'sub'
value = 'cy'
access_mode = 'readonly'
";

struct Team {
    redis: Redis,
    issuer: Issuer,
    file: TeamFile,
    replicas: Vec<(Child, Mcp, u16)>,
}

impl Team {
    async fn start(database: Settings, roles: &str) -> Self {
        let (redis, issuer, file) = (
            Redis::start(&[]).await,
            Issuer::start(),
            TeamFile::of(roles),
        );
        let settings = file
            .read_by(issuer.guarding(database))
            .with("MSSQL_STATE_URL", redis.url())
            .with("MSSQL_ACCESS_MODE", "dml")
            .with("MSSQL_CACHE_TTL", 600)
            .with(
                "MSSQL_AUDIT_LOG",
                file.folder.path().join("audit").display(),
            )
            .with("MSSQL_FILES_DIR", file.folder.path().display());
        let replicas = join_all([start(settings.clone()), start(settings)]).await;
        Self {
            redis,
            issuer,
            file,
            replicas,
        }
    }

    fn token(&self, user: &str) -> String {
        self.issuer.token(json!({"sub": user}))
    }

    async fn call(&self, replica: usize, user: &str, tool: &str, arguments: Value) -> Value {
        call(self.replicas[replica].2, &self.token(user), tool, arguments).await
    }

    async fn query(&self, replica: usize, user: &str, sql: &str) -> Value {
        self.call(replica, user, "mssql_query", json!({"query": sql}))
            .await
    }

    async fn previewed(&self, user: &str, mut write: Value) -> Value {
        let mut preview = self.call(0, user, WRITE, write.clone()).await;
        assert!(preview["preview_token"].is_string(), "{preview}");
        write["preview_token"] = preview["preview_token"].take();
        write
    }
}

/// A read in parentheses gets many rows that each repeat its text.
fn repeating() -> Server {
    serving(|request| match request.sql.starts_with("(SELECT") {
        true => table(&["text"], json!(vec![[request.sql.repeat(50)]; 60])),
        false => counted(1),
    })
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn callers_under_load_see_only_their_own() {
    let server = repeating();
    let team = Team::start(server.settings(), ROLES).await;
    let round = async |number: usize| {
        let (user, other) = (USERS[number % 3], USERS[(number + 1) % 3]);
        let (here, there) = (number % 2, 1 - number % 2);
        let sql = format!("(SELECT {user}{number})");
        let cursor = json!({"cursor": team.query(here, user, &sql).await["cursor"]});
        for replica in [here, there] {
            let stolen = team
                .call(replica, other, "mssql_next_page", cursor.clone())
                .await;
            assert_eq!(stolen["code"], "NOT_FOUND");
        }
        assert_mentions(
            &team.call(there, user, "mssql_next_page", cursor).await["rows"][0][0],
            &sql,
        );
        assert_eq!(
            team.query(here, other, &sql).await.get("cached_seconds"),
            None
        );

        let export = json!({"query": sql, "file": format!("{}.csv", number / 3)});
        let exported = team.call(there, user, "mssql_export", export).await;
        let path = exported["path"]
            .as_str()
            .unwrap_or_else(|| panic!("{exported}"));
        assert!(path.contains(&format!("oauth_{user}-")));
        assert!(std::fs::read_to_string(path).unwrap().contains(&sql));
    };
    join_all((0..30).map(round)).await;

    let mut link = redis::Client::open(team.redis.url())
        .unwrap()
        .get_connection()
        .unwrap();
    let keys: Vec<String> = redis::cmd("KEYS").arg("*").query(&mut link).unwrap();
    assert!(keys.len() >= 60);
    for key in keys {
        assert!(
            redis::cmd("TTL").arg(&key).query::<i64>(&mut link).unwrap() > 0,
            "{key}"
        );
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_token_commits_once_and_survives_its_replica() {
    let server = repeating();
    let mut team = Team::start(server.settings(), ROLES).await;
    let write = team.previewed("ann", update()).await;
    assert_eq!(
        team.call(1, "bob", WRITE, write.clone()).await["code"],
        "PREVIEW_TOKEN_INVALID"
    );
    let racing =
        join_all((0..12).map(|number| team.call(number % 2, "ann", WRITE, write.clone()))).await;
    assert_eq!(
        racing
            .iter()
            .filter(|reply| reply["committed"] == true)
            .count(),
        1
    );
    assert_eq!(commits(&server), 1);

    team.query(1, "cy", "SELECT 1").await;
    assert!(team.query(1, "cy", "SELECT 1").await["cached_seconds"].is_number());
    let write = team.previewed("bob", update()).await;
    assert_eq!(team.call(0, "bob", WRITE, write).await["committed"], true);
    assert_eq!(
        team.query(1, "cy", "SELECT 1").await.get("cached_seconds"),
        None
    );

    let bearer = format!("Authorization: Bearer {}", team.token("bob"));
    let opened = send(
        team.replicas[0].2,
        "POST /mcp",
        &[&bearer, ACCEPT],
        &initialize(),
    )
    .await;
    let session = format!("Mcp-Session-Id: {}", header(&opened, "mcp-session-id"));
    let commit = tool_call(WRITE, team.previewed("bob", update()).await);
    team.replicas[0].0.kill().await.unwrap();
    let mut reply = send(
        team.replicas[1].2,
        "POST /mcp",
        &[&bearer, ACCEPT, &session],
        &commit,
    )
    .await;
    assert!(reply.event().await.contains(r#"\"committed\":true"#));
    let audit = std::fs::read_to_string(team.file.folder.path().join("audit")).unwrap();
    assert!(audit.contains(r#""user":"oauth:bob""#));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_reads_go_on_and_writes_are_refused() {
    let server = repeating();
    let mut team = Team::start(server.settings(), ROLES).await;
    let write = team.previewed("ann", update()).await;
    team.redis.process.kill().await.unwrap();

    assert_eq!(team.query(0, "ann", "SELECT 4").await["rows"], json!([[4]]));
    let long = team.query(0, "ann", "(SELECT long)").await;
    assert!(long["rows"].is_array() && long.get("cursor").is_none());
    assert_mentions(&long["notice"], "the store at MSSQL_STATE_URL failed");
    for arguments in [write, update()] {
        assert_eq!(
            team.call(0, "ann", WRITE, arguments).await["code"],
            "UNAVAILABLE"
        );
    }
    assert_eq!(commits(&server), 0);

    team.redis = Redis::start_on(team.redis.port, &[]).await;
    for attempt in 0.. {
        if team.query(0, "ann", "(SELECT long)").await["cursor"].is_string() {
            break;
        }
        assert!(attempt < 100, "it does not connect again");
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server and an engine"]
async fn live_rows_and_undo_records_keep_to_their_caller() {
    let database = live::settings(live::SCRATCH).await;
    let table = "CREATE TABLE Shared (id int PRIMARY KEY, Email varchar(40))\n\
        INSERT Shared VALUES (1, 'ada@example.org')";
    live::execute(live::SCRATCH, table).await;
    let team = Team::start(database, &format!("{ROLES}mask_columns = ['Email:domain']")).await;
    let reads = (0..12).map(async |number| {
        let user = USERS[number % 3];
        let reply = team
            .query(number % 2, user, "SELECT Email FROM Shared")
            .await;
        assert!(reply["rows"][0][0].is_string(), "{reply}");
        assert_eq!(reply.to_string().contains("ada@"), user != "cy");
    });
    join_all(reads).await;

    let write = json!({"statement": "UPDATE Shared SET Email = 'x' WHERE id = 1"});
    let committed = team
        .call(1, "bob", WRITE, team.previewed("bob", write).await)
        .await;
    let mut undo = json!({"undo_id": committed["undo_id"]});
    let id = committed["undo_id"].as_str().unwrap();
    assert_eq!(
        team.call(0, "ann", "mssql_undo", undo.clone()).await["code"],
        "NOT_FOUND"
    );
    assert!(
        !team
            .call(0, "ann", "mssql_undo", json!({}))
            .await
            .to_string()
            .contains(id)
    );
    assert!(
        team.call(0, "bob", "mssql_undo", json!({}))
            .await
            .to_string()
            .contains(id)
    );
    undo["preview_token"] =
        team.call(0, "bob", "mssql_undo", undo.clone()).await["preview_token"].take();
    assert_has(
        &team.call(1, "bob", "mssql_undo", undo).await,
        json!({"committed": true}),
    );
    let restored = team.query(0, "ann", "SELECT Email FROM Shared").await;
    assert_eq!(restored["rows"], json!([["ada@example.org"]]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_replica_reports_and_cancels_a_job_for_its_owner_alone() {
    let server = Server::start(|request| echo(request).or(Some(step(Step::Stall))));
    let mut team = Team::start(server.settings().with("MSSQL_JOB_TIMEOUT", 600), ROLES).await;
    let mut jobs = Vec::new();
    for query in ["SELECT 7", "SELECT slow", "SELECT slower"] {
        let arguments = json!({"query": query, "background": true});
        jobs.push(team.call(0, "ann", "mssql_query", arguments).await["job"].take());
    }
    let ask = async |team: &Team, user, arguments| team.call(1, user, "mssql_job", arguments).await;
    let done = ask(&team, "ann", json!({"job": jobs[0], "wait": true})).await;
    assert_has(&done, json!({"state": "done", "rows": [[7]]}));
    for replica in [0, 1] {
        let of_another = team.call(
            replica,
            "bob",
            "mssql_job",
            json!({"job": jobs[1], "cancel": true}),
        );
        assert_has(&of_another.await, json!({"code": "NOT_FOUND"}));
    }
    let listed = ask(&team, "ann", json!({})).await;
    assert_eq!(listed["jobs"].as_array().unwrap().len(), 3, "{listed}");
    assert_has(
        &listed["jobs"][1],
        json!({"job": jobs[1], "state": "running"}),
    );

    let cancelled = ask(
        &team,
        "ann",
        json!({"job": jobs[1], "cancel": true, "wait": true}),
    )
    .await;
    assert_has(&cancelled, json!({"state": "cancelled"}));
    eventually("the query's end", || server.seen().attentions == 1).await;

    // Its pulse would otherwise take a while to expire.
    team.replicas[0].0.kill().await.unwrap();
    for pulse in team.redis.run::<Vec<String>>("KEYS *-pulse") {
        team.redis.run::<()>(&format!("DEL {pulse}"));
    }
    assert_has(
        &ask(&team, "ann", json!({"job": jobs[2]})).await,
        json!({"state": "lost"}),
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cached_result_serves_its_caller_on_every_replica_until_a_write() {
    let server = repeating();
    let team = Team::start(server.settings(), ROLES).await;
    let sql = "(SELECT 'é')";
    let reads = || {
        server
            .seen()
            .requests
            .iter()
            .filter(|it| it.sql == sql)
            .count()
    };
    let (first, second) = (
        team.query(0, "ann", sql).await,
        team.query(1, "ann", sql).await,
    );
    assert!(first["cached_seconds"].is_null() && second["cached_seconds"].is_number());
    for part in ["columns", "rows", "row_count", "truncated"] {
        assert_eq!(first[part], second[part]);
    }
    assert_eq!(reads(), 1);
    team.query(1, "bob", sql).await;
    assert_eq!(reads(), 2);

    let write = team.previewed("bob", update()).await;
    assert_eq!(team.call(0, "bob", WRITE, write).await["committed"], true);
    assert!(team.query(1, "ann", sql).await["cached_seconds"].is_null());
    assert_eq!(reads(), 3);
}
