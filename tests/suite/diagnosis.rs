//! `mssql_diagnose`: its SQL, and what it says when it cannot look. The judgement has unit tests
//! beside it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::BoxFuture;
use mssql_mcp::catalog::{Filtered, Source};
use mssql_mcp::db::Database;
use mssql_mcp::diagnosis::{self, Options, Period, TOPICS};
use mssql_mcp::driver::{self, Param};
use mssql_mcp::error::Result;
use serde_json::{Value, json};

use crate::support::live::{self, SCRATCH};
use crate::support::server::{Server, echo};
use crate::support::tokens::{Step, error, step, table};
use crate::support::{assert_has, assert_mentions, eventually, skip_ahead};

fn about(topic: &str) -> Value {
    match topic {
        "query" => json!({"topic": topic, "query_id": 1}),
        "now" => json!({"topic": topic, "seconds": 1}),
        _ => json!({"topic": topic, "limit": 100}),
    }
}

#[tokio::test]
async fn a_check_without_its_grant_is_never_called_healthy() {
    let server = Server::start(|request| {
        Some(if request.sql.contains("IS_SRVROLEMEMBER") {
            table(&["sysadmin"], json!([[0]]))
        } else {
            error(229, "Denied.")
        })
    });
    let mcp = server.settings().start().await;
    for topic in TOPICS {
        let reply = mcp.call("diagnose", about(topic)).await;
        assert_has(&reply, json!({"findings": [], "checked": null}));
        let expected = match topic {
            "jobs" => "GRANT SELECT ON dbo.sysjobhistory TO [reader];",
            "regressions" | "restore" | "query" => topic,
            _ => "USE master; GRANT VIEW SERVER STATE TO [reader];",
        };
        assert_mentions(&reply["unavailable"], expected);
    }
    assert!(
        server
            .seen()
            .requests
            .iter()
            // That of the jobs asks for itself whether it can see sessions.
            .filter(|request| !request.sql.contains("sysjobs"))
            .all(|request| !request.sql.contains("sys.dm_exec")
                && !request.sql.contains("sys.dm_os"))
    );
}

#[tokio::test]
async fn a_slow_check_costs_only_itself_and_azure_gets_its_own_views() {
    let server = Server::start(|request| {
        Some(match () {
            () if request.sql.contains("HAS_PERMS") => {
                table(&["database_state", "definitions"], json!([[1, 1]]))
            }
            () if request.sql.contains("sys.dm_db_wait_stats") => table(
                &["wait_type", "waits", "wait_ms", "signal_ms"],
                json!([["LOG_RATE_GOVERNOR", 1, 9, 0]]),
            ),
            () if request.sql.contains("sys.database_files")
                && !request.sql.contains("log_info") =>
            {
                step(Step::Stall)
            }
            () if request.sql.contains("sys.check_constraints") => table(
                &["schema", "table", "name", "is_disabled"],
                json!([["dbo", "T", "CK", true]]),
            ),
            () => table(&["nothing"], json!([])),
        })
    });
    let mcp = server
        .with_version("12.0.2000.8", 5)
        .settings()
        .start()
        .await;
    assert_mentions(
        &mcp.call("diagnose", json!({"topic": "waits"})).await["findings"],
        "service tier",
    );
    let health = mcp.call("diagnose", json!({"timeout": 3})).await;
    assert_has(
        &health["findings"],
        json!([{"severity": "warning", "check": "constraints"}]),
    );
    assert_has(
        &health["unavailable"][0],
        json!({"section": "space", "reason": "It ran out of time. Raise `timeout`."}),
    );
    assert_mentions(&health["unavailable"][1], "Azure takes the backups");
}

#[tokio::test]
async fn two_samples_are_compared_and_no_socket_is_held_between_them() {
    let [clocks, counters] = [0; 2].map(AtomicI64::new);
    let server = Server::start(move |request| {
        Some(match () {
            () if request.sql.contains("HAS_PERMS") => table(&["sysadmin"], json!([[1]])),
            () if request.sql.contains("SYSUTCDATETIME") => {
                let utc = format!("2026-03-04T10:00:0{}", clocks.fetch_add(2, SeqCst));
                table(&["utc", "cores"], json!([[utc, 2]]))
            }
            () if request.sql.contains("dm_os_sys_info") => {
                let row = json!([[50_000 + counters.fetch_add(3_600, SeqCst), 0, 0]]);
                table(&["cpu_ms", "runnable", "without_thread"], row)
            }
            () if request.sql.contains("SELECT 7") => return echo(request),
            () => error(208, "Invalid object name."),
        })
    });
    let settings = server.settings().with("MSSQL_POOL_MAX", 1);
    let (mcp, _service) = settings.in_process().await;
    let now = mcp.call("diagnose", json!({"seconds": 60, "timeout": 120}));
    let has_sampled = || {
        server
            .seen()
            .requests
            .iter()
            .any(|it| it.sql.contains("dm_os_sys_info"))
    };
    eventually("the first sample", has_sampled).await;
    assert_has(&mcp.query("SELECT 7").await, json!({"rows": [[7]]}));
    skip_ahead(61).await;
    assert_has(
        &now.await,
        json!({
            "topic": "now",
            "findings": [{"severity": "warning", "check": "cpu"}],
            "checked": ["cpu"],
            "covers": "The 2.0 s up to 2026-03-04T10:00:02Z.",
            "cpu": {"cpu_percent": 90, "cores": 2},
        }),
    );

    for (arguments, expected) in [
        (json!({"seconds": 60}), "too little time"),
        (
            json!({"topic": "waits", "seconds": 1}),
            "only for the topic now",
        ),
        (json!({"topic": "now", "since": "1h"}), "takes no `since`"),
        (json!({"topic": "query"}), "needs a `query_id`"),
        (json!({"query_id": 1, "since": "soon"}), "neither a time"),
    ] {
        assert_mentions(&mcp.call("diagnose", arguments).await["error"], expected);
    }
}

/// Sends each query to the stand-ins for its views.
#[derive(Clone)]
struct StandIns(Database);

impl Source for StandIns {
    type Fetched = Filtered;

    fn within(&self, time: Duration) -> Self {
        Self(self.0.within(time))
    }

    fn apart(&self) -> Self {
        Self(self.0.apart())
    }

    async fn together<T>(&self, loads: BoxFuture<'_, Result<T>>) -> Result<T> {
        self.0.together(loads).await
    }

    async fn server(&self) -> Result<Arc<driver::Server>> {
        Ok(Arc::new(driver::Server {
            version: Some("16.0.1000.6".into()),
            edition: Some(3),
            ..(*self.0.server().await?).clone()
        }))
    }

    async fn fetch(&self, sql: &str, params: &[Param]) -> Result<Filtered> {
        let views = [
            "dm_",
            "query_store",
            "database_query_store",
            "database_files",
            "database_recovery",
            "stats AS s\nJOIN sys.tables",
            "availability_",
            "fn_xe_",
            "objects AS o ON o.object_id = u.",
        ];
        let sql = sql
            .replace("tempdb.sys.", "sys.")
            .replace("sys.master_files AS f ON", "fake.master_files AS f ON");
        let sql = views.iter().fold(sql, |sql, view| {
            sql.replace(&format!("sys.{view}"), &format!("fake.{view}"))
        });
        let sql = if sql.contains("physical_stats") {
            sql.replace("sys.indexes", "fake.indexes")
        } else {
            sql
        };
        // Babelfish cannot be asked about rights on an object.
        let sql = sql.replace(
            "HAS_PERMS_BY_NAME('msdb.dbo.sysjobservers', 'OBJECT', 'SELECT')",
            "1",
        );
        self.0
            .fetch(
                &sql.replace("msdb.dbo.", "fake.")
                    .replace("FILEPROPERTY", "fake.space_used"),
                params,
            )
            .await
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn live_every_query_runs_over_stand_ins() {
    let service = live::settings(SCRATCH)
        .await
        .service(mssql_mcp::tools::all());
    live::execute(SCRATCH, include_str!("../../test-data/stand-in-views.sql")).await;
    let time = Duration::from_secs(300);
    let source = StandIns(live::database_of(&service).with_timeout(time));
    let findings = async |topic, order, limit| {
        let report = diagnosis::run(
            &source,
            topic,
            Options {
                order,
                limit,
                point_in_time: Some("2020-01-01T01:30:00"),
                ..Options::default()
            },
            time,
        )
        .await
        .unwrap();
        assert_eq!(report.gaps.0, []);
        json!(report.findings)
    };
    let health = findings("health", "total_cpu", 20).await;
    for expected in [
        "data files are at 95%",
        "10 days old",
        "3 virtual log files",
        "Session 1, idle",
        "62% fragmented",
        "1 stale statistics",
        "only 2 GB free",
    ] {
        assert_mentions(&health, expected);
    }
    let indexes = findings("indexes", "total_cpu", 20).await;
    [
        "1000 queries",
        "ON dbo.Worn (b) INCLUDE (a);",
        "never read in at least 20.0 days",
    ]
    .iter()
    .for_each(|expected| assert_mentions(&indexes, expected));
    let head = json!({"login": "holder", "text": "SELECT often; SELECT heavy"});
    assert_has(
        &findings("activity", "total_cpu", 20).await,
        json!([
            {
                "severity": "critical",
                "evidence": {"head": head, "blocked": [{"text": "SELECT heavy"}]},
            },
        ]),
    );
    assert_has(
        &findings("waits", "total_cpu", 20).await,
        json!([{"evidence": {"wait_type": "WRITELOG", "avg_ms": 500}}]),
    );
    for (topic, expected) in [
        ("deadlocks", "SELECT stuck"),
        ("regressions", "@query_id = 21, @plan_id = 34;"),
        ("jobs", "Divide by zero."),
        ("jobs", "Job Monthly failed"),
        ("jobs", "Agent is stopped"),
        ("replicas", "far is more than a minute behind"),
    ] {
        assert_mentions(&findings(topic, "total_cpu", 20).await, expected);
    }
    let of_query = async |since| {
        let options = Options {
            query_id: Some(21),
            period: Period { since, until: None },
            ..Options::default()
        };
        let report = diagnosis::run(&source, "query", options, time)
            .await
            .unwrap();
        assert_eq!((report.gaps.0, report.plans.len()), (vec![], 3));
        json!({"findings": report.findings, "measured": report.measured})
    };
    let week = of_query(None).await;
    assert_mentions(&week["findings"], "ran 1000 times");
    assert_has(
        &week["measured"],
        json!({
            "history": [{"plan_id": 31, "avg_duration_ms": 2}, {"plan_id": 32, "executions": 100}],
            "query_waits": [{"category": "Lock", "seconds": 17.5}],
        }),
    );
    assert_mentions(&of_query(Some("11d")).await["findings"], "ran 1050 times");

    // The stand-ins' counters grow with the clock.
    let options = Options {
        pause: Duration::from_secs(2),
        ..Options::default()
    };
    let now = diagnosis::run(&source, "now", options, time).await.unwrap();
    assert_eq!(now.gaps.0, []);
    for expected in [
        "Session 1, idle",
        "cannot start until they get memory",
        "of its cores",
        "Writes to a log file",
        "compiled afresh",
    ] {
        assert_mentions(&json!(now.findings), expected);
    }
    assert_has(
        &json!(now.measured),
        json!({"tempdb": {"tempdb_used_mb": 3}}),
    );

    let deadlocks = diagnosis::run(&source, "deadlocks", Options::default(), time).await;
    assert_mentions(
        &json!(deadlocks.unwrap().covers),
        "From 2020-01-01T00:00:00 to",
    );
    let restore = findings("restore", "total_cpu", 20).await;
    insta::assert_snapshot!(restore[0]["fix"].as_str().unwrap().to_lowercase());
    live::execute(SCRATCH, "UPDATE fake.backupmediafamily SET device_type = 7").await;
    assert_mentions(
        &findings("restore", "total_cpu", 20).await[0],
        "logs in as vault",
    );
    for check in ["query_store", "plan_cache"] {
        let often = json!({
            "text": "SELECT often",
            "executions": 1_000,
            "total_cpu_ms": 3_000,
            "avg_cpu_ms": 3,
            "plans": 2,
        });
        assert_has(
            &findings("top_queries", "total_cpu", 20).await,
            json!([{"check": check, "evidence": often}, {"evidence": {"total_cpu_ms": 1_000}}]),
        );
        assert_has(
            &findings("top_queries", "avg_cpu", 1).await,
            json!([{"evidence": {"text": "SELECT heavy"}}]),
        );
        live::execute(
            SCRATCH,
            "UPDATE fake.database_query_store_options SET actual_state = 0",
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn live_every_topic_runs_on_the_engines_own_views() {
    let mcp = live::settings(SCRATCH).await.start().await;
    let script = "CREATE TABLE Nearly (id smallint IDENTITY(32000, 1) PRIMARY KEY, a int, b int); \
        INSERT INTO Nearly (a) VALUES (1);
        CREATE INDEX narrow ON Nearly (a); CREATE INDEX wide ON Nearly (a, b)";
    live::execute(SCRATCH, script).await;
    let mut findings = Vec::<Value>::new();
    for topic in TOPICS {
        let reply = mcp.call("diagnose", about(topic)).await;
        assert!(
            (reply["code"].is_null() || (topic == "query" && reply["code"] == "NOT_FOUND"))
                && (reply["unavailable"].is_null()
                    || ["regressions", "query"].contains(&topic)
                    || live::is_babelfish(&mcp).await),
            "{reply}"
        );
        findings.extend(mcp.pages(reply).await);
    }
    ["dbo.Nearly.id has used 97%", "DROP INDEX narrow"]
        .iter()
        .for_each(|expected| assert_mentions(&json!(findings), expected));
}
