//! What `mssql_read_file` shows. It needs no database, and `live_importing` checks what is stored.

use rust_xlsxwriter::{Format, Workbook};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::client::{Mcp, Settings};
use crate::support::writes::{counted, serving};
use crate::support::{assert_has, assert_mentions};

struct Folder {
    mcp: Mcp,
    path: TempDir,
}

impl Folder {
    async fn with(change: impl Fn(Settings) -> Settings) -> Self {
        let path = tempfile::tempdir().unwrap();
        let settings = serving(|_| counted(1))
            .settings()
            .with("MSSQL_ACCESS_MODE", "dml")
            .with("MSSQL_AUDIT_LOG", path.path().join("audit").display())
            .with("MSSQL_FILES_DIR", path.path().display());
        let mcp = change(settings).start().await;
        Self { mcp, path }
    }

    async fn read(&self, name: &str, bytes: impl AsRef<[u8]>, mut arguments: Value) -> Value {
        std::fs::write(self.path.path().join(name), bytes).unwrap();
        arguments["file"] = name.into();
        self.mcp.call("read_file", arguments).await
    }
}

/// It has a title, two sheets, notes below the table and a column of money.
pub fn report() -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().set_name("Sales").unwrap();
    sheet.write(0, 0, "Sales by region, 2024").unwrap();
    sheet.write_row(2, 0, ["Region", "Zip", "Revenue"]).unwrap();
    let money = Format::new().set_num_format("$#,##0.00");
    for (row, region, zip, revenue) in [
        (3, "Zürich", "08001", 1234.5),
        (4, "East", "10001", 100.1 - 100.0),
    ] {
        sheet.write_row(row, 0, [region, zip]).unwrap();
        sheet.write_with_format(row, 2, revenue, &money).unwrap();
    }
    sheet.write(6, 0, "Source: the finance team").unwrap();
    sheet.write(7, 0, "Figures are not yet audited.").unwrap();
    let other = workbook.add_worksheet().set_name("Targets").unwrap();
    other.write_row(0, 0, ["Region", "Target"]).unwrap();
    other.write_row(1, 0, ["East", "high"]).unwrap();
    workbook.save_to_buffer().unwrap()
}

#[tokio::test]
async fn a_report_is_shown_without_its_title_and_notes() {
    let folder = Folder::with(|settings| settings).await;
    let reply = folder.read("sales.xlsx", report(), json!({})).await;
    assert_has(
        &reply,
        json!({
            "sheets": [{"name": "Sales"}, {"name": "Targets", "headings": ["Region", "Target"]}],
            "read_as": {"sheet": "Sales", "range": "A3:C5"},
            "row_count": 2,
            "rows": [["Zürich", "08001", "1234.5"], ["East", "10001", "0.10"]],
        }),
    );
    assert_mentions(
        &reply["create_table"],
        "Zip nvarchar(50) NULL, Revenue decimal(18,2) NULL",
    );
    assert_mentions(&reply["notice"], "An import needs `sheet`");
    assert_has(
        &folder.mcp.call("read_file", json!({})).await,
        json!({"files": [{"name": "sales.xlsx"}]}),
    );
    assert_mentions(
        &folder
            .mcp
            .call("read_file", json!({"file": "../sales.xlsx"}))
            .await,
        "holds a path",
    );
}

#[tokio::test]
async fn what_is_ambiguous_names_its_value_and_the_argument_that_settles_it() {
    let folder = Folder::with(|settings| settings).await;
    for (file, quoted, argument, value, rows) in [
        (
            &b"a,b\n1,Caf\xe9"[..],
            "Row 2, column 2",
            "encoding",
            json!("windows-1252"),
            json!([[1, "Café"]]),
        ),
        (
            b"1,x\n2,y",
            "`1`",
            "header",
            json!(false),
            json!([[1, "x"], [2, "y"]]),
        ),
        (
            b"a;b\n1;1,234",
            "`1,234`",
            "decimal_mark",
            json!(","),
            json!([[1, "1.234"]]),
        ),
        (
            b"a,b\n1,01/02/2024",
            "`01/02/2024`",
            "date_order",
            json!("dmy"),
            json!([[1, "2024-02-01"]]),
        ),
        (
            b"a,b\n1,NULL\n2,x",
            "`NULL`",
            "null_text",
            json!("NULL"),
            json!([[1, null], [2, "x"]]),
        ),
        (
            b"a,b\n1,'+49 30",
            "`'+49 30`",
            "unescape",
            json!(true),
            json!([[1, "+49 30"]]),
        ),
        (
            b"a,b\nx,1\nTotal,1",
            "`Total`",
            "range",
            json!("A1:B2"),
            json!([["x", 1]]),
        ),
    ] {
        let refusal = folder.read("a.csv", file, json!({})).await;
        assert_mentions(&refusal, quoted);
        assert_mentions(&refusal, &format!("`{argument}`"));
        let reply = folder.read("a.csv", file, json!({argument: value})).await;
        assert_eq!(
            (&reply["rows"], &reply["problems"]),
            (&rows, &Value::Null),
            "{reply}"
        );
    }
}

#[tokio::test]
async fn no_row_is_dropped_or_shifted_without_an_error() {
    let folder = Folder::with(|settings| settings).await;
    for (file, arguments, rows) in [
        (
            "a,b\n1,x\nA3,",
            json!({}),
            json!([["1", "x"], ["A3", null]]),
        ),
        (
            "a,b\n1,\"x\ny\"\n2,z",
            json!({"range": "A1:B3"}),
            json!([[1, "x\ny"], [2, "z"]]),
        ),
        ("a,b,c\n1,x,y", json!({"range": "A:B"}), json!([[1, "x"]])),
        (
            "\"a\",\"b\"\n\"1\",\"NULL\"",
            json!({"null_text": "NULL"}),
            json!([[1, null]]),
        ),
    ] {
        assert_eq!(
            folder.read("a.csv", file, arguments).await["rows"],
            rows,
            "{file}"
        );
    }
    for (file, arguments, expected) in [
        (
            "a,b\n1,x\n2,Lee, Ann",
            json!({"range": "A1:B3"}),
            "Row 3 has 3 cells",
        ),
        ("a,b,c\nAnn,1,2\n\nBob,2", json!({}), "Row 4 has 2 cells"),
        (
            "a;b\n1;12,34",
            json!({"decimal_mark": "."}),
            "another decimal mark",
        ),
        (
            "Top,Left,\nName,Job,Age\nAnn,cook,30",
            json!({}),
            "row 2 has words in every column",
        ),
        ("a,b\n1,1.23457E+15", json!({}), "`1.23457E+15`"),
    ] {
        assert_mentions(&folder.read("a.csv", file, arguments).await, expected);
    }
}

#[tokio::test]
async fn a_masked_word_in_a_title_or_a_value_is_no_heading() {
    let folder = Folder::with(|settings| settings.with("MSSQL_MASK_COLUMNS", "*.*mail*")).await;
    for (file, row) in [
        (
            "Mail list\nid,email\n1,a\n2,b",
            json!([1, {"masked": true}]),
        ),
        ("Mail list\nid,city\n1,a\n2,b", json!([1, "a"])),
        (
            "email,b,c\nx,a@gmail.com,a@mail.com",
            json!([{"masked": true}, "a@gmail.com", "a@mail.com"]),
        ),
        ("id,contact\n1,a@gmail.com", json!([1, "a@gmail.com"])),
    ] {
        let reply = folder.read("a.csv", file, json!({})).await;
        assert_eq!(reply["rows"][0], row, "{reply}");
    }
}

#[tokio::test]
async fn a_type_fits_the_last_row_too() {
    let folder = Folder::with(|settings| settings).await;
    let file = format!("a,b,c\n{}007,3000000000,2.5", "1,1,1\n".repeat(5_000));
    assert_has(
        &folder.read("a.csv", file, json!({})).await,
        json!({"columns": [{"type": "nvarchar(50)"}, {"type": "bigint"}, {"type": "decimal(18,1)"}]}),
    );
}

#[tokio::test]
async fn no_argument_shows_the_values_under_a_masked_heading() {
    let folder = Folder::with(|settings| settings.with("MSSQL_MASK_COLUMNS", "staff.salary")).await;
    let file = "name,Salary\nAnn,77001\nBob,77002\n";
    assert_has(
        &folder.read("a.csv", file, json!({})).await,
        json!({"rows": [["Ann", {"masked": true}], ["Bob", {"masked": true}]]}),
    );
    for (file, arguments) in [
        (file, json!({"header": false})),
        (file, json!({"range": "A2:B3", "header": true})),
        (file, json!({"range": "B2"})),
        (file, json!({"separator": "none"})),
        (file, json!({"separator": ";"})),
        ("name,Salary\nAnn,\"77001\"x", json!({})),
        ("name,Salary\nAnn,1,77001", json!({})),
        ("name;Salary\nAnn;7,700", json!({})),
        ("id~salary\n1~77001", json!({})),
        (
            "id~salary\n1~77001",
            json!({"separator": "~", "range": "A2", "header": false}),
        ),
        (
            "salary,salary\n1,77001",
            json!({"range": "B2:B", "header": false}),
        ),
    ] {
        let reply = folder.read("a.csv", file, arguments).await.to_string();
        assert!(!reply.replace(',', "").contains("7700"), "{reply}");
    }
}

#[tokio::test]
async fn it_is_not_offered_where_nothing_can_be_imported() {
    let folder = Folder::with(|settings| settings.with("MSSQL_ACCESS_MODE", "readonly")).await;
    let names = folder.mcp.tool_names().await;
    assert!(
        names.contains(&"mssql_export".to_owned())
            && !names.contains(&"mssql_read_file".to_owned())
    );
}
