//! What reading a file may cost. `live_importing` checks what is stored.

use futures_util::future::join_all;
use rust_xlsxwriter::Workbook;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::client::{Mcp, Settings};
use crate::support::writes::{counted, serving, serving_with};
use crate::support::{assert_has, assert_mentions};

const BUDGET_MB: u64 = 32;

async fn importing(settings: Settings, file: &str, bytes: &[u8]) -> (Mcp, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file), bytes).unwrap();
    let settings = settings
        .with("MSSQL_ACCESS_MODE", "dml")
        .with("MSSQL_AUDIT_LOG", folder.path().join("audit").display())
        .with("MSSQL_FILES_DIR", folder.path().display())
        .with("MSSQL_REQUEST_TIMEOUT", 300)
        .with("MSSQL_MAX_MEMORY", format!("{BUDGET_MB}MB"));
    (settings.start().await, folder)
}

fn import(file: &str) -> Value {
    json!({"action": "insert", "table_name": "Customers", "file": file})
}

/// Runs twelve imports at once. The allocator keeps some of what is freed, so they get twice the budget.
async fn twelve_within_budget(mcp: &Mcp, file: &str) -> Vec<Value> {
    mcp.call("modify_rows", import("missing.csv")).await;
    let before = mcp.memory("VmHWM");
    let replies = join_all((0..12).map(|_| mcp.call("modify_rows", import(file)))).await;
    if let (Some(before), Some(after)) = (before, mcp.memory("VmHWM")) {
        assert!(
            after - before < 2 * BUDGET_MB * 1_024,
            "{before} kB became {after} kB"
        );
    }
    replies
}

/// A small workbook whose rows take 5 KB each.
pub fn sharing_a_long_string(rows: u32) -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write(0, 0, "Name").unwrap();
    let text = "x".repeat(5_000);
    for row in 1..=rows {
        sheet.write(row, 0, &text).unwrap();
    }
    workbook.save_to_buffer().unwrap()
}

#[tokio::test]
async fn rows_past_the_cap_are_counted_and_not_kept() {
    let server = serving(|_| counted(1));
    let csv = format!("Name,City\n{}", "a,b\n".repeat(200_000));
    let (mcp, folder) = importing(server.settings(), "a.csv", csv.as_bytes()).await;
    let reply = mcp.call("modify_rows", import("a.csv")).await;
    assert_has(&reply, json!({"code": "ROW_LIMIT"}));
    assert_mentions(&reply["error"], "touches 200000 rows");

    std::fs::write(folder.path().join("a.xlsx"), sharing_a_long_string(2_000)).unwrap();
    for reply in twelve_within_budget(&mcp, "a.xlsx").await {
        assert_mentions(&reply["error"], "touches 2000 rows");
    }
}

#[tokio::test]
async fn previews_of_a_workbook_stay_in_the_budget_even_if_its_rows_are_larger() {
    // Every text column is `max`.
    let server = serving_with(vec![("max_length", json!(-1))], |_| counted(1));
    let settings = server.settings().with("MSSQL_MAX_WRITE_ROWS", 100_000);
    let (mcp, folder) = importing(settings, "a.xlsx", &sharing_a_long_string(1_200)).await;
    for reply in twelve_within_budget(&mcp, "a.xlsx").await {
        assert_has(&reply, json!({"rows_affected": 1_200}));
    }

    std::fs::write(folder.path().join("b.xlsx"), sharing_a_long_string(10_000)).unwrap();
    let before = mcp.footprint();
    let reply = mcp.call("modify_rows", import("b.xlsx")).await;
    assert_has(&reply, json!({"rows_affected": 10_000}));
    mcp.assert_grew_less_than(10, before);
}

#[tokio::test]
async fn reading_a_file_ends_at_the_deadline() {
    let server = serving(|_| counted(1));
    // Blank rows count towards no limit, so nothing else ends this call.
    let csv = format!("Name\n{}", "\n".repeat(60 << 20));
    let (mcp, _folder) = importing(server.settings(), "a.csv", csv.as_bytes()).await;
    mcp.call("modify_rows", import("missing.csv")).await;
    let mut call = import("a.csv");
    call["timeout"] = 1.into();
    assert_has(
        &mcp.call("modify_rows", call).await,
        json!({"code": "TIMEOUT"}),
    );
}
