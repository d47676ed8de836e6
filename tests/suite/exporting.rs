//! `mssql_export` and `query --output`: whole files, or none.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use calamine::{Data, Reader, Xlsx, open_workbook};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::support::client::{Mcp, Settings};
use crate::support::server::Server;
use crate::support::tokens::{self, Reply, Step, error, scalar, step, table};
use crate::support::wire::utf16;
use crate::support::{assert_has, assert_mentions, eventually, live, repository};

struct Exporter {
    mcp: Mcp,
    folder: TempDir,
}

impl Exporter {
    async fn start(settings: Settings) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mcp = settings
            .with("MSSQL_FILES_DIR", folder.path().display())
            .start()
            .await;
        Self { mcp, folder }
    }

    async fn export(&self, file: &str) -> Value {
        self.mcp
            .call("export", json!({"query": "SELECT a", "file": file}))
            .await
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap()
    }

    fn files(&self) -> usize {
        std::fs::read_dir(self.folder.path()).unwrap().count()
    }
}

fn serving(reply: Reply) -> Server {
    Server::start(move |_| Some(reply.clone()))
}

fn numbers(count: i64) -> Reply {
    table(&["n"], (0..count).map(|number| json!([number])).collect())
}

fn rows_of_text(text: &str, thousands: usize) -> Reply {
    let heading = tokens::metadata(&[("text", tokens::nvarchar_max())]);
    let row = [vec![0xD1], tokens::chunked(&utf16(text))].concat();
    step(Step::Tokens(heading)).then(Step::Repeat(row.repeat(1_000), thousands))
}

#[tokio::test]
async fn csv_tells_null_from_empty_and_never_holds_a_formula() {
    let rows = json!([
        [-1, null],
        [2, ""],
        [3, "é,\"\r\n"],
        [4, "=1+1"],
        [5, " @a"],
        [6, "a;=b"]
    ]);
    let server = serving(table(&["id", "=name"], rows));
    let exporter = Exporter::start(server.settings()).await;
    let reply = exporter.export("Sales 2026.CSV").await;
    let text = exporter.read("Sales 2026.CSV");
    assert_eq!(
        text,
        "\u{feff}id,'=name\r\n-1,\r\n2,\"\"\r\n3,\"é,\"\"\r\n\"\r\n4,'=1+1\r\n5,' @a\r\n6,\"a;\u{2bc}=b\"\r\n"
    );
    assert_has(
        &reply,
        json!({"row_count": 6, "bytes": text.len(), "escaped_cells": 4, "rows": [[-1, null], [2, ""], [3, {}]]}),
    );
    assert!(Path::new(reply["path"].as_str().unwrap()).is_file());

    assert_mentions(
        &exporter.export("Sales 2026.CSV").await["hint"],
        "overwrite",
    );
    let raw =
        json!({"query": "SELECT a", "file": "Sales 2026.CSV", "raw": true, "overwrite": true});
    assert_eq!(
        exporter.mcp.call("export", raw).await.get("escaped_cells"),
        None
    );
    let raw = exporter.read("Sales 2026.CSV");
    assert!(
        raw.ends_with("\r\n4,=1+1\r\n5, @a\r\n6,\"a;=b\"\r\n"),
        "{raw}"
    );
    assert_eq!(exporter.files(), 1);
}

#[tokio::test]
async fn a_column_of_a_workbook_has_one_type() {
    let long = 1_234_567_890_123_456_i64;
    let rows = json!([
        [10.0 / 4.0, 1, 1, true],
        [null, null, null, null],
        [10.0 / 3.0, long, 2, false]
    ]);
    let server = serving(table(&["ratio", "code", "id", "flag"], rows).and(numbers(1)));
    let exporter = Exporter::start(server.settings()).await;
    let reply = exporter.export("a.xlsx").await;
    assert_mentions(&reply["notice"], "Column code of Result 1 is text");
    assert_eq!(reply.to_string().matches("is text").count(), 1);

    let mut workbook: Xlsx<_> = open_workbook(exporter.folder.path().join("a.xlsx")).unwrap();
    let sheet = workbook.worksheet_range("Result 1").unwrap();
    let rows: Vec<&[Data]> = sheet.rows().collect();
    let text = |number: i64| Data::String(number.to_string());
    assert_eq!(
        rows[1],
        [
            Data::Float(2.5),
            text(1),
            Data::Float(1.0),
            Data::Bool(true)
        ]
    );
    assert!(rows[2].iter().all(|cell| *cell == Data::Empty));
    assert_eq!(rows[3][..2], [Data::Float(10.0 / 3.0), text(long)]);
    let second = workbook.worksheet_range("Result 2").unwrap();
    assert_eq!((&second[(1, 0)], exporter.files()), (&Data::Float(0.0), 1));
}

#[tokio::test]
async fn a_cell_of_a_workbook_has_the_format_of_its_column() {
    let server = serving(table(&["name", "id"], json!([["a", 123_456_789_012_i64]])));
    let exporter = Exporter::start(server.settings()).await;
    exporter.export("a.xlsx").await;
    let mut workbook: Xlsx<_> = open_workbook(exporter.folder.path().join("a.xlsx")).unwrap();
    let styles = workbook.worksheet_style("Result 1").unwrap();
    let format = styles.get((1, 1)).unwrap().number_format.as_ref().unwrap();
    assert_eq!(format.format_code, "0");
}

#[tokio::test]
async fn json_lines_keep_unnamed_and_repeated_columns_and_csv_holds_one_table() {
    let server =
        serving(table(&["a", "a", "", "a_2"], json!([[1, 2, null, "=x"]])).and(numbers(1)));
    let exporter = Exporter::start(server.settings()).await;
    assert_has(
        &exporter.export("a.jsonl").await,
        json!({"row_count": 2, "result_sets": 2}),
    );
    assert_eq!(
        exporter.read("a.jsonl"),
        "{\"a\":1,\"a_2_\":2,\"column3\":null,\"a_2\":\"=x\"}\n{\"n\":0}\n"
    );
    assert_mentions(&exporter.export("a.csv").await["hint"], ".xlsx");
    assert_eq!(exporter.files(), 1);
}

#[tokio::test]
async fn no_name_leads_out_of_the_folder() {
    let server = Server::start(|_| None);
    let exporter = Exporter::start(server.settings()).await;
    for name in [
        "../a.csv",
        "/tmp/a.csv",
        r"..\a.csv",
        "C:a.csv",
        "a.csv:stream.csv",
        "nul.csv",
        "Com1 .x.csv",
        "LPT².csv",
        "a.csv.",
        ".csv",
        "a\n.csv",
        "a*.csv",
        "a.txt",
        "a",
    ] {
        assert_eq!(
            exporter.export(name).await["code"],
            "INVALID_ARGUMENT",
            "{name}"
        );
    }
    assert_eq!(exporter.files(), 0);

    #[cfg(unix)]
    {
        let outside = tempfile::NamedTempFile::new().unwrap();
        std::os::unix::fs::symlink(outside.path(), exporter.folder.path().join("link.csv"))
            .unwrap();
        let call = json!({"query": "SELECT a", "file": "link.csv", "overwrite": true});
        assert_mentions(
            &exporter.mcp.call("export", call).await["error"],
            "is a link",
        );
    }
}

#[tokio::test]
async fn without_a_folder_there_is_no_tool_and_a_truncated_result_names_the_setting() {
    let server = serving(numbers(1_001));
    let mcp = server.settings().start().await;
    assert!(
        !mcp.request("tools/list", json!({}))
            .await
            .to_string()
            .contains("mssql_export")
    );
    assert_mentions(&mcp.query("SELECT n").await["notice"], "MSSQL_FILES_DIR");
    let exporter = Exporter::start(server.settings()).await;
    assert_mentions(
        &exporter.mcp.query("SELECT n").await["notice"],
        "mssql_export",
    );
}

#[tokio::test]
async fn a_retry_never_doubles_rows() {
    let has_failed = AtomicBool::new(false);
    let server = Server::start(move |_| {
        let rows = numbers(20_000);
        Some(if has_failed.swap(true, Relaxed) {
            rows
        } else {
            rows.then(Step::Close)
        })
    });
    let exporter = Exporter::start(server.settings()).await;
    assert_eq!(exporter.export("a.jsonl").await["row_count"], 20_000);
    assert_eq!(exporter.read("a.jsonl").lines().count(), 20_000);
    assert_eq!((server.seen().requests.len(), exporter.files()), (2, 1));
}

#[tokio::test]
async fn a_failure_leaves_the_old_file_and_no_part_of_the_new_one() {
    for (reply, file, cause) in [
        (numbers(500).then(Step::Close), "a.csv", "UNAVAILABLE"),
        (
            numbers(500).and(error(8_134, "Divide by zero.")),
            "a.csv",
            "Divide by zero",
        ),
        (numbers(1_000), "a.csv", "MSSQL_MAX_EXPORT_BYTES"),
        (numbers(1_000), "a.xlsx", "MSSQL_MAX_EXPORT_BYTES"),
        (scalar("x".repeat(32_768)), "a.xlsx", "32,767 characters"),
        (Reply::default(), "a.csv", "no result set"),
    ] {
        let server = serving(reply);
        let exporter =
            Exporter::start(server.settings().with("MSSQL_MAX_EXPORT_BYTES", 4_000)).await;
        std::fs::write(exporter.folder.path().join(file), "old").unwrap();
        let call = json!({"query": "SELECT a", "file": file, "overwrite": true});
        assert_mentions(&exporter.mcp.call("export", call).await, cause);
        assert_eq!(
            (exporter.read(file).as_str(), exporter.files()),
            ("old", 1),
            "{cause}"
        );
    }
}

#[tokio::test]
async fn a_long_export_reports_progress_in_bounded_memory_and_can_be_cancelled() {
    let server = serving(rows_of_text(&"some text".repeat(30), usize::MAX));
    let exporter = Exporter::start(server.settings()).await;
    let mcp = &exporter.mcp;
    let arguments = json!({"query": "SELECT a", "file": "a.csv"});
    let call =
        json!({"name": "mssql_export", "arguments": arguments, "_meta": {"progressToken": 1}});
    let (id, _) = mcp.send("tools/call", call);
    eventually("two reports", || mcp.heard().notifications.len() >= 2).await;
    assert_mentions(
        &mcp.heard().notifications[1]["params"]["message"],
        "rows so far",
    );
    assert!(!exporter.folder.path().join("a.csv").exists());
    assert!(mcp.memory("VmHWM").is_none_or(|peak| peak < 100_000));
    mcp.cancel(id);
    eventually("the draft is removed", || exporter.files() == 0).await;
    eventually("the query is stopped", || server.seen().closed == 1).await;
}

#[tokio::test]
async fn an_export_removes_the_part_of_a_killed_process_and_not_that_of_a_living_one() {
    let stalling = serving(numbers(1).then(Step::Stall));
    let first = Exporter::start(stalling.settings()).await;
    let _waiting = first
        .mcp
        .call("export", json!({"query": "SELECT a", "file": "a.csv"}));
    eventually("the part is made", || {
        stalling.seen().requests.len() == 1 && first.files() == 1
    })
    .await;

    let server = serving(numbers(1));
    let export_beside = async |file: &str| {
        let path = first.folder.path().join(file).display().to_string();
        assert!(
            server
                .settings()
                .run(&["query", "SELECT n", "--output", &path])
                .await
                .0
        );
    };
    export_beside("b.csv").await;
    assert_eq!(first.files(), 2);

    let mut mcp = first.mcp;
    mcp.child.as_mut().unwrap().kill().await.unwrap();
    export_beside("c.csv").await;
    let entries = std::fs::read_dir(first.folder.path()).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["b.csv", "c.csv"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn exports_that_wait_for_the_database_hold_no_thread_and_no_descriptor() {
    let server = serving(numbers(1));
    let proxy = crate::support::proxy::Proxy::down(([127, 0, 0, 1], server.port).into());
    let settings =
        crate::support::server::settings_for(proxy.port).with("MSSQL_REQUEST_TIMEOUT", 300);
    let exporter = Exporter::start(settings).await;
    let mcp = &exporter.mcp;
    let export = |number: usize| {
        let arguments = json!({"query": "SELECT a", "file": format!("{number}.csv")});
        let call = json!({"name": "mssql_export", "arguments": arguments, "_meta": {"progressToken": number}});
        mcp.send("tools/call", call).1
    };
    let replies: Vec<_> = (0..600).map(export).collect();
    eventually("each call has met the outage", || {
        let heard = mcp.heard();
        let tokens = heard
            .notifications
            .iter()
            .map(|it| it["params"]["progressToken"].as_u64());
        tokens
            .flatten()
            .collect::<std::collections::HashSet<_>>()
            .len()
            == 600
    })
    .await;
    let process = mcp.child.as_ref().unwrap().id().unwrap();
    for held in ["task", "fd"] {
        let count = std::fs::read_dir(format!("/proc/{process}/{held}"))
            .unwrap()
            .count();
        assert!(count < 100, "{count} in {held}");
    }

    proxy.bring_up();
    for reply in futures_util::future::join_all(replies).await {
        assert_has(
            &crate::support::client::content(&reply),
            json!({"row_count": 1}),
        );
    }
    assert_eq!(exporter.files(), 600);
}

#[tokio::test]
async fn the_command_reads_a_dash_as_standard_input() {
    let server = Server::echoing();
    let mut command = server.settings().command();
    let arguments = ["query", "-", "--format", "csv"];
    let mut child = command.args(arguments).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"\xef\xbb\xbfSELECT 7").await.unwrap();
    drop(input);
    let output = child.wait_with_output().await.unwrap();
    assert!(output.stdout.ends_with(b"\r\n7\r\n"), "{output:?}");
}

#[tokio::test]
async fn the_command_reads_a_script_as_it_was_saved_and_has_no_row_cap() {
    let server = serving(numbers(20_000));
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("s.sql"), utf16("\u{feff}SELECT N'é'\r\nGO\r\n")).unwrap();
    let settings = server.settings();

    let (_, csv, _) = settings
        .run(&["query", "--file", &path("s.sql"), "--format", "csv"])
        .await;
    assert!(csv.starts_with("n\r\n0\r\n") && csv.ends_with("\r\n19999\r\n"));
    assert_eq!(server.seen().requests[0].sql.trim(), "SELECT N'é'");
    let (_, table, _) = settings
        .run(&["query", "SELECT n", "--format", "table"])
        .await;
    assert!(table.ends_with("19999\n(20000 rows)\n"));
    let (is_ok, stdout, stderr) = settings
        .run(&["query", "SELECT n", "--output", &path("a.jsonl")])
        .await;
    assert!(
        is_ok && stdout.is_empty() && stderr.contains("Wrote 20000 rows"),
        "{stderr}"
    );
    assert_eq!(
        std::fs::read_to_string(path("a.jsonl"))
            .unwrap()
            .lines()
            .count(),
        20_000
    );
}

#[tokio::test]
async fn the_command_prints_a_long_value_whole() {
    let text = "x".repeat(200_000);
    let server = serving(scalar(text.as_str()));
    let (_, stdout, _) = server.settings().run(&["query", "SELECT a"]).await;
    assert!(stdout.lines().any(|line| line == text));
}

/// Compares each format, as independent readers see it, with the reply of `mssql_query`.
#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING, and openpyxl for MSSQL_TEST_PYTHON or python3"]
async fn live_every_type_survives_export() {
    let exporter = Exporter::start(live::settings("TestDB").await).await;
    let query = "SELECT * FROM test.AllTypes ORDER BY id";
    let reply = exporter.mcp.query(query).await;
    std::fs::write(exporter.folder.path().join("reply.json"), reply.to_string()).unwrap();
    for file in ["rows.csv", "rows.jsonl", "rows.xlsx"] {
        let exported = exporter
            .mcp
            .call("export", json!({"query": query, "file": file}))
            .await;
        assert_eq!(exported["row_count"], reply["row_count"], "{exported}");
    }
    let python = std::env::var("MSSQL_TEST_PYTHON").unwrap_or_else(|_| "python3".to_owned());
    let mut check = std::process::Command::new(python);
    let output = check
        .arg(repository("tests/read_back.py"))
        .arg(exporter.folder.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn live_a_workbook_shows_a_wide_decimal_and_names_what_became_text() {
    let exporter = Exporter::start(live::settings("TestDB").await).await;
    let query = "SELECT CAST(a AS decimal(38, 18)) AS wide, CAST(b AS decimal(38, 18)) AS exact, CAST(c AS date) AS born \
        FROM (VALUES ('1234567.5', '2.5', '2024-01-31'), ('1', '3.333333333333333333', '1899-01-01')) t (a, b, c)";
    let call = json!({"query": query, "file": "a.xlsx"});
    let notice = exporter.mcp.call("export", call).await["notice"].to_string();
    assert!(
        notice.contains("Column exact") && notice.contains("Column born"),
        "{notice}"
    );
    assert!(!notice.contains("Column wide"), "{notice}");

    let file = std::fs::File::open(exporter.folder.path().join("a.xlsx")).unwrap();
    let mut archive = zip::ZipArchive::new(file).unwrap();
    let xml =
        std::io::read_to_string(archive.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
    let sheet = roxmltree::Document::parse(&xml).unwrap();
    let first = sheet.descendants().find(|node| node.has_tag_name("col"));
    let width: f64 = first.unwrap().attribute("width").unwrap().parse().unwrap();
    assert!(width > "1234567.500000000000000000".len() as f64, "{width}");
}
