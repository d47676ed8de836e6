//! `mssql-mcp selftest`

use serde_json::Value;

use crate::support::client::Settings;
use crate::support::live;
use crate::support::server::Server;
use crate::support::tokens::{Reply, error};

/// Whether it succeeded, what it printed, and its report.
async fn selftest(settings: &Settings) -> (bool, String, Value) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.json");
    let (has_passed, printed, errors) = settings
        .run(&["selftest", "--report", path.to_str().unwrap()])
        .await;
    let report = std::fs::read_to_string(path).expect(&errors);
    (has_passed, printed, serde_json::from_str(&report).unwrap())
}

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).expect(name)
}

#[tokio::test]
async fn a_server_that_does_nothing_passes_no_check_of_a_mechanism() {
    let server = Server::start(|_| Some(Reply::default()));
    let (has_passed, printed, report) = selftest(&server.settings()).await;
    assert!(!has_passed);
    for check in report["checks"].as_array().unwrap() {
        let (group, _) = check["name"].as_str().unwrap().split_once('/').unwrap();
        // A query of ours passes if it runs, and this server does answer receipts.
        let may_pass = ["catalog", "privacy", "diagnosis"].contains(&group)
            || check["name"] == "session/receipts";
        assert!(may_pass || check["result"] != "pass", "{check}\n{printed}");
    }
}

#[tokio::test]
async fn a_report_has_error_numbers_and_none_of_the_users_names() {
    let server = Server::start(|request| {
        Some(match request.sql.contains("sys.synonyms") {
            true => error(229, "SELECT was denied in TestDB."),
            false => error(207, "Invalid column name in TestDB, for reader."),
        })
    });
    let (has_passed, printed, report) = selftest(&server.settings()).await;
    assert!(!has_passed && printed.contains("Error 207. Invalid column name in TestDB"));
    let [failed, skipped] =
        ["catalog/columns", "catalog/synonyms"].map(|name| check(&report, name));
    assert_eq!(
        (&failed["result"], &failed["number"]),
        (&"fail".into(), &207.into())
    );
    assert_eq!(skipped["result"], "skipped");
    for name in ["TestDB", "reader", "127.0.0.1"] {
        assert!(!report.to_string().contains(name), "{name}");
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn live_it_passes_as_a_sysadmin_and_as_a_reader_and_leaves_nothing() {
    const DATABASE: &str = "TestDB_selftest";
    const PASSWORD: &str = "Reader-1-selftest";
    let owner = live::settings(DATABASE)
        .await
        .with("MSSQL_REQUEST_TIMEOUT", 300);
    live::make_empty(DATABASE).await;
    let login = format!(
        "IF NOT EXISTS (SELECT 1 FROM sys.server_principals WHERE name = 'selftest_reader') \
         CREATE LOGIN selftest_reader WITH PASSWORD = '{PASSWORD}'"
    );
    live::execute("master", &login).await;
    let schema = "CREATE TABLE items (id int PRIMARY KEY)\nGO\nCREATE USER selftest_reader FOR LOGIN selftest_reader\nGO\n\
        GRANT SELECT ON items TO selftest_reader";
    live::execute(DATABASE, schema).await;
    let reader = owner
        .clone()
        .with("MSSQL_USER", "selftest_reader")
        .with("MSSQL_PASSWORD", PASSWORD);

    let mcp = owner.start().await;
    let objects = async || {
        mcp.query("SELECT name FROM sys.objects ORDER BY name")
            .await["rows"]
            .clone()
    };
    let before = objects().await;
    for (settings, is_sysadmin) in [(owner, true), (reader, false)] {
        let (has_passed, printed, report) = selftest(&settings).await;
        assert!(has_passed, "{printed}");
        assert_eq!(report["is_sysadmin"], is_sysadmin);
        for name in [
            "type/money",
            "mask/token",
            "write/other_rows",
            "staging/short_text",
            "undo/delete",
        ] {
            assert_eq!(check(&report, name)["result"], "pass", "{name}\n{printed}");
        }
    }
    assert_eq!(objects().await, before);
}
