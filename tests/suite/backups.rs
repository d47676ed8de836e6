//! `mssql_backup` against the scripted server. No engine that the tests can reach runs its statements.

use serde_json::{Value, json};

use crate::support::client::Mcp;
use crate::support::server::Server;
use crate::support::tokens::{Reply, error, table};
use crate::support::wire::Request;
use crate::support::writes::Audited;
use crate::support::{assert_has, assert_mentions};

#[derive(Clone, Copy)]
struct Machine {
    edition: u32,
    is_rds: bool,
    free_gigabytes: i64,
    may_create: bool,
    fails: bool,
}

const ROOMY: Machine = Machine {
    edition: 3,
    is_rds: false,
    free_gigabytes: 100,
    may_create: true,
    fails: false,
};

fn is_work(request: &Request) -> bool {
    request.sql.contains("mcp_outcome_done")
}

fn rows_of(row: Value) -> Reply {
    rows(&[row])
}

fn rows(objects: &[Value]) -> Reply {
    let names: Vec<&str> = objects[0]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    let values = |object: &Value| Vec::from_iter(object.as_object().unwrap().values().cloned());
    table(&names, json!(Vec::from_iter(objects.iter().map(values))))
}

/// A full backup at one o'clock, and a log backup at two.
fn history() -> Reply {
    let backup = |hour: u8, kind: &str, lsns: [&str; 2]| {
        let time = format!("2026-03-04T0{hour}:00:00");
        json!({
            "backup_id": hour, "type": kind, "uuid": "", "first_lsn": lsns[0], "last_lsn": lsns[1],
            "first_fork": "a", "last_fork": "a", "began": time, "finished": time, "position": 1,
            "device_type": 2, "device": format!("E:\\it's {hour}.bak"),
        })
    };
    let file = json!({"logical_name": "Data", "physical_name": "D:\\t.mdf", "first_backup": 1, "last_backup": 2, "bytes": 8_000_000_000i64});
    rows(&[backup(1, "D", ["8", "10"]), backup(2, "L", ["5", "20"])]).and(rows_of(file))
}

fn serving(machine: Machine) -> Server {
    let server = Server::start(move |request| {
        if is_work(request) && machine.fails {
            return Some(error(3201, "Cannot open backup device."));
        }
        // Each query that a request holds is known by a word of its own, and is answered in its turn.
        let answers = [
            (
                "mcp_outcome_done",
                table(&["mcp_outcome_done"], json!([["D:\\Backup\\new.bak"]])),
            ),
            ("backupmediafamily", history()),
            (
                "AS is_rds",
                rows_of(json!({"now": "2026-03-04T09:00:00", "is_rds": u8::from(machine.is_rds)})),
            ),
            (
                "InstanceDefaultBackupPath",
                rows_of(json!({"folder": "D:\\Backup", "bytes": 8_000_000_000i64})),
            ),
            (
                "beside_file",
                rows_of(json!({"root": "D:\\", "free_bytes": machine.free_gigabytes << 30})),
            ),
            ("AS server_state", rows_of(json!({"server_state": 1}))),
            (
                "AS in_role",
                rows_of(json!({"in_role": u8::from(machine.may_create)})),
            ),
            ("GROUP BY database_id", rows_of(json!({"name": "Taken"}))),
            (
                "SELECT DB_NAME() AS name",
                rows_of(json!({"name": "TestDB"})),
            ),
            ("AS recovery_model", rows_of(json!({"name": "Taken"}))),
        ];
        let mut asked: Vec<_> = answers
            .into_iter()
            .filter_map(|(word, reply)| Some((request.sql.find(word)?, reply)))
            .collect();
        asked.sort_by_key(|(position, _)| *position);
        asked.into_iter().map(|(_, reply)| reply).reduce(Reply::and)
    });
    server.with_version("16.0.1000.6", machine.edition);
    server
}

async fn operator(server: &Server) -> (Mcp, Audited) {
    Audited::of(server)
        .with("MSSQL_ALLOW_BACKUP", true)
        .start()
        .await
}

async fn run(mcp: &Mcp, mut arguments: Value) -> Value {
    let preview = mcp.call("backup", arguments.clone()).await;
    assert_has(&preview, json!({"committed": false}));
    arguments["preview_token"] = preview["preview_token"].clone();
    mcp.call("backup", arguments).await
}

fn work_sent(server: &Server) -> Vec<String> {
    let seen = server.seen();
    let work = seen.requests.iter().filter(|it| is_work(it));
    work.map(|request| request.sql.clone()).collect()
}

#[tokio::test]
async fn each_action_is_previewed_and_then_sent_once() {
    let server = serving(ROOMY);
    let (mcp, audited) = operator(&server).await;
    let backup = run(&mcp, json!({"action": "backup"})).await;
    assert_has(
        &backup,
        json!({"committed": true, "file": "D:\\Backup\\new.bak", "verified": true}),
    );
    let verified = run(&mcp, json!({"action": "verify"})).await;
    assert_has(
        &verified,
        json!({"verified": true, "restores_to": "2026-03-04T02:00:00"}),
    );
    let arguments = json!({"action": "restore_copy", "new_name": "Ann's] copy", "point_in_time": "2026-03-04 01:30"});
    assert_has(
        &run(&mcp, arguments).await,
        json!({"new_database": "Ann's] copy"}),
    );
    insta::assert_snapshot!(work_sent(&server).join("\nGO\n"));
    assert_eq!(audited.events(), ["preview intent commit"; 3].join(" "));
}

#[tokio::test]
async fn a_moment_past_the_last_log_says_how_far_the_backups_reach() {
    let server = serving(ROOMY);
    let (mcp, _audited) = operator(&server).await;
    let arguments =
        json!({"action": "restore_copy", "new_name": "a", "point_in_time": "2026-03-04T08:00:00"});
    let preview = mcp.call("backup", arguments).await;
    assert_has(&preview, json!({"restores_to": "2026-03-04T02:00:00"}));
    assert_mentions(
        &preview["notice"],
        "No log backup reaches 2026-03-04T08:00:00",
    );
    assert!(!preview.to_string().contains("STOPAT"), "{preview}");
}

#[tokio::test]
async fn it_runs_as_a_job_where_there_are_jobs_and_an_error_is_never_a_backup() {
    let server = serving(Machine {
        fails: true,
        ..ROOMY
    });
    let audited = Audited::of(&server).with("MSSQL_ALLOW_BACKUP", true);
    let (mcp, _audited) = audited.with("MSSQL_JOB_TIMEOUT", 600).start().await;
    let begun = run(&mcp, json!({"action": "backup"})).await;
    let ended = mcp
        .call("job", json!({"job": begun["job"], "wait": true}))
        .await;
    assert_has(&ended, json!({"state": "failed", "number": 3201}));
    assert_mentions(&ended["hint"], "No backup is known to be good");
}

#[tokio::test]
async fn nothing_is_sent_that_could_fill_a_disk_or_replace_a_database() {
    let backup = json!({"action": "backup"});
    let restore = |name: &str| json!({"action": "restore_copy", "new_name": name});
    let early =
        json!({"action": "restore_copy", "new_name": "a", "point_in_time": "2026-03-04T00:30:00"});
    let unentitled = Machine {
        may_create: false,
        ..ROOMY
    };
    let cramped = Machine {
        free_gigabytes: 8,
        ..ROOMY
    };
    for (machine, arguments, reason) in [
        (cramped, backup.clone(), "to leave some spare"),
        (cramped, restore("Copy"), "to leave some spare"),
        (ROOMY, restore("taken"), "is never overwritten"),
        (ROOMY, early, "No full backup"),
        (unentitled, backup.clone(), "GRANT CREATE ANY DATABASE"),
        (ROOMY, json!({"action": "restore_copy"}), "`new_name`"),
        (
            Machine {
                edition: 5,
                ..ROOMY
            },
            backup.clone(),
            "Azure keeps the backups",
        ),
        (
            Machine {
                is_rds: true,
                ..ROOMY
            },
            backup.clone(),
            "Amazon RDS keeps the backups",
        ),
    ] {
        let server = serving(machine);
        let (mcp, _audited) = operator(&server).await;
        let reply = mcp.call("backup", arguments).await;
        assert!(
            reply["error"].is_string() && reply.to_string().contains(reason),
            "{reply}"
        );
        assert_eq!(work_sent(&server), [""; 0]);
    }

    let server = serving(ROOMY);
    for (name, value, reason) in [
        ("MSSQL_ALLOW_BACKUP", "false", "MSSQL_ALLOW_BACKUP"),
        ("MSSQL_ACCESS_MODE", "dml", "MSSQL_ACCESS_MODE=full"),
        ("MSSQL_DATABASES", "TestDB", "may not open Copy"),
        ("MSSQL_DENY_TABLES", "hr.*", "privacy rules"),
    ] {
        let audited = Audited::of(&server).with("MSSQL_ALLOW_BACKUP", true);
        let (mcp, _audited) = audited.with(name, value).start().await;
        let reply = mcp.call("backup", restore("Copy")).await;
        assert!(
            reply["error"].is_string() && reply.to_string().contains(reason),
            "{reply}"
        );
    }
}
