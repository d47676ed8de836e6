//! Files as people save them, loaded into a real engine.

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::{Value, json};

use crate::live_writing::{applied, committed, previewed, rows, scratch};
use crate::support::{assert_has, assert_mentions};

fn import(table: &str, file: &str) -> Value {
    json!({"action": "insert", "table_name": table, "file": file})
}

fn workbook() -> Vec<u8> {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Read me").unwrap();
    let sheet = workbook.add_worksheet();
    sheet.write(0, 0, "Prices for March").unwrap();
    sheet
        .write_row(2, 1, ["ID", "Item name", "Price", "Day"])
        .unwrap();
    let date = Format::new().set_num_format("dd/mm/yyyy");
    for (row, id, name, price, day) in [
        (3, 1, "Tea; \"green\"", 1234.5, "2024-02-01"),
        (5, 2, "Café", 0.1 + 0.2, "2024-01-31"),
    ] {
        sheet
            .write(row, 1, id)
            .unwrap()
            .write(row, 2, name)
            .unwrap()
            .write(row, 3, price)
            .unwrap();
        sheet
            .write_with_format(row, 4, ExcelDateTime::parse_from_str(day).unwrap(), &date)
            .unwrap();
    }
    sheet.write(6, 1, 3).unwrap();
    workbook.save_to_buffer().unwrap()
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_file_gives_the_same_rows_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let schema = "CREATE TABLE im_items (id int PRIMARY KEY, item_name nvarchar(20), price decimal(9, 2), day date)";
    let mcp = scratch(schema)
        .await
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    let save = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes).unwrap();
    let clean = "id,item_name,price,day\n1,\"Tea; \"\"green\"\"\",1234.5,2024-02-01\n2,Café,0.3,2024-01-31\n3,,,";
    let german = "\u{feff}sep=;\r\nPreisliste;;;\r\n\r\nID;Item Name;PRICE;Day;\r\n1;\"Tea; \"\"green\"\"\";1.234,50;01.02.2024;\r\n;;;;\r\n2;Café; 0,3 ;31.01.2024;\r\n3;;NULL;;\r\n\r\n";
    let quoted = "\"day\"\t\"id\"\t\"item_name\"\t\"price\"\n\"2/1/2024\"\t\"1\"\t\"Tea; \"\"green\"\"\"\t\"1,234.50\"\n\"1/31/2024\"\t\"2\"\t\"Café\"\t\".3\"\n\"\"\t\"3\"\t\"\"\t\"\"\n";
    let wide: Vec<u8> = format!("\u{feff}{quoted}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (name, bytes) in [
        ("a.csv", clean.as_bytes()),
        ("b.CSV", german.as_bytes()),
        ("c.txt", &wide),
        ("d.xlsx", &workbook()),
    ] {
        save(name, bytes);
        let (_, commit) = committed(&mcp, "modify_rows", import("im_items", name)).await;
        assert_eq!(
            rows(&mcp, "SELECT * FROM im_items ORDER BY id").await,
            json!([
                [1, "Tea; \"green\"", "1234.50", "2024-02-01"],
                [2, "Café", "0.30", "2024-01-31"],
                [3, null, null, null]
            ]),
            "{name}"
        );
        applied(&mcp, "undo", json!({"undo_id": commit["undo_id"]})).await;
    }

    for (bytes, expected) in [
        (
            &b"id,day\n1,01/02/2024\n2,03/04/2024"[..],
            "Row 2: day has a date whose day may come before or after",
        ),
        (
            b"id;price\n1;1,234",
            "Row 2: price has a mark that may part thousands",
        ),
        (
            b"id,price\r\n\r\nx,1\r\n,1.005",
            "3 values do not fit. Row 3: id takes a whole number",
        ),
        (b"id,item_name\n1,NULL", "may be the word or no value"),
        (
            b"id,item_name\n1,\"open\n2,b\n",
            "quote in row 2, column 2 is not closed",
        ),
        (b"id,price\n1,1,5", "Row 2 has 3 cells"),
        (b"id,prise\n1,1", "Did you mean price"),
        (b"price\n1", "needs a value for id"),
        (b"1,2\n3,4", "needs a header row"),
        (b"id,item_name\n1,Caf\xe9", "not saved as UTF-8"),
        (b"id,price\n", "No values"),
    ] {
        save("bad.csv", bytes);
        assert_mentions(
            &mcp.call("modify_rows", import("im_items", "bad.csv")).await,
            expected,
        );
    }
    assert_mentions(
        &mcp.call("modify_rows", import("im_items", "../a.csv"))
            .await,
        "holds a path",
    );

    let (_, commit) = previewed(&mcp, "modify_rows", import("im_items", "a.csv")).await;
    save("a.csv", clean.replace("0.3", "0.4").as_bytes());
    assert_mentions(
        &mcp.call("modify_rows", commit).await,
        "not for the file as it is now",
    );
    assert_eq!(rows(&mcp, "SELECT * FROM im_items").await, json!([]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_long_file_loads_in_one_transaction_and_is_undone() {
    let folder = tempfile::tempdir().unwrap();
    let schema = "CREATE TABLE im_long (id int IDENTITY PRIMARY KEY, code int NOT NULL UNIQUE, body nvarchar(max), flag bit, ratio float, bytes varbinary(4))";
    let settings = scratch(schema)
        .await
        .with("MSSQL_FILES_DIR", folder.path().display());
    let save = |codes: std::ops::Range<u32>, last: &str| {
        let lines: String = codes
            .map(|code| format!("{code},row é{code},{},0.5,0x01\n", code % 2))
            .collect();
        std::fs::write(
            folder.path().join("long.csv"),
            format!("code,body,flag,ratio,bytes\n{lines}{last}"),
        )
        .unwrap();
    };
    save(1..3_000, "1,again,,,");
    assert_mentions(
        &settings
            .start()
            .await
            .call("modify_rows", import("im_long", "long.csv"))
            .await,
        "touches 3000 rows",
    );
    let mcp = settings.with("MSSQL_MAX_WRITE_ROWS", 10_000).start().await;
    let totals = async || {
        rows(&mcp, "SELECT COUNT(*), SUM(CASE WHEN id - code = (SELECT MIN(id - code) FROM im_long) THEN 1 END), MAX(LEN(body)) FROM im_long").await
    };
    let (_, commit) = previewed(&mcp, "modify_rows", import("im_long", "long.csv")).await;
    assert_has(
        &mcp.call("modify_rows", commit).await,
        json!({"number": 2627}),
    );
    assert_eq!(totals().await, json!([[0, null, null]]));

    save(1..3_000, &format!("3000,{},,,", "x".repeat(9_000)));
    let (_, inserted) = committed(&mcp, "modify_rows", import("im_long", "long.csv")).await;
    assert_eq!(totals().await, json!([[3_000, 3_000, 9_000]]));
    save(2_000..4_001, "");
    let upsert =
        json!({"action": "upsert", "table_name": "im_long", "file": "long.csv", "key": ["code"]});
    let (preview, upserted) = committed(&mcp, "modify_rows", upsert).await;
    assert_has(
        &preview,
        json!({"rows_updated": 1_001, "rows_inserted": 1_000}),
    );
    applied(&mcp, "undo", json!({"undo_id": upserted["undo_id"]})).await;
    assert_eq!(totals().await, json!([[3_000, 3_000, 9_000]]));
    applied(&mcp, "undo", json!({"undo_id": inserted["undo_id"]})).await;
    assert_eq!(totals().await, json!([[0, null, null]]));
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_formatted_cell_is_stored_as_its_sheet_shows_it() {
    let folder = tempfile::tempdir().unwrap();
    let schema = "CREATE TABLE im_shown (zip nvarchar(9), worked nvarchar(9), done nvarchar(9), \
        amount decimal(9, 2), flag bit, clock time(0), started datetime)";
    let settings = scratch(schema).await;
    let mcp = settings
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    let save = |cells: &[(&str, f64, &str)]| {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet();
        sheet.write_row(0, 0, ["done", "flag"]).unwrap();
        sheet.write_row(1, 0, [true, true]).unwrap();
        for (&(name, number, format), column) in cells.iter().zip(2..) {
            let format = Format::new().set_num_format(format);
            sheet.write(0, column, name).unwrap();
            sheet.write_with_format(1, column, number, &format).unwrap();
        }
        workbook.save(folder.path().join("a.xlsx")).unwrap();
    };
    save(&[
        ("zip", 2134.0, "00000"),
        ("worked", 25.5 / 24.0, "[h]:mm"),
        ("amount", 1234.25, "#,##0"),
        ("clock", 1.5 / 24.0, "[h]:mm"),
    ]);
    committed(&mcp, "modify_rows", import("im_shown", "a.xlsx")).await;
    assert_eq!(
        rows(&mcp, "SELECT * FROM im_shown").await,
        json!([["02134", "25:30", "TRUE", "1234.25", true, "01:30:00", null]])
    );
    for (cell, expected) in [
        (("zip", 1.25, "0.0"), "format `0.0` does not show"),
        (
            ("started", 25.5 / 24.0, "[h]:mm"),
            "the file has `25:30:00`",
        ),
        (("started", 25.5 / 24.0, "h:mm"), "the file has `25:30:00`"),
    ] {
        save(&[cell]);
        assert_mentions(
            &mcp.call("modify_rows", import("im_shown", "a.xlsx")).await,
            expected,
        );
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_refusal_quotes_the_value_unless_it_is_masked() {
    let folder = tempfile::tempdir().unwrap();
    let settings = scratch("CREATE TABLE im_pay (hours int, salary int)").await;
    let settings = settings.with("MSSQL_FILES_DIR", folder.path().display());
    let mcp = settings
        .with("MSSQL_MASK_COLUMNS", "im_pay.salary")
        .start()
        .await;
    for (text, expected) in [
        (
            "hours\tsalary\n1.000\t77.000",
            "add a 0 to the decimals (the file has `1.000`). Row 2: salary has a mark",
        ),
        (
            "hours\tsalary\n1\t\"77\"000\"\"",
            "row 2, column 2 is not closed",
        ),
    ] {
        std::fs::write(folder.path().join("a.tsv"), text).unwrap();
        let reply = mcp.call("modify_rows", import("im_pay", "a.tsv")).await;
        assert_mentions(&reply, expected);
        assert!(!reply.to_string().contains("77"), "{reply}");
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn an_export_is_imported_as_the_same_rows() {
    let folder = tempfile::tempdir().unwrap();
    let columns = "(id int, weight decimal(9, 3), ratio float, exact decimal(38, 18), note nvarchar(40), flag bit, seen datetime2(3))";
    let schema = format!(
        "CREATE TABLE im_out {columns}; CREATE TABLE im_back {columns}; INSERT im_out VALUES \
         (1, 1.000, 1.125, 2.5, N'x;=1+1', 1, '2024-01-31T13:45:00.123'), \
         (2, 52.520, 3.3333333333333335, 3.333333333333333333, N'list' + CHAR(10) + N'- one;''+@b', 0, '2024-02-01')"
    );
    let settings = scratch(&schema).await;
    let mcp = settings
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    for (file, list) in [
        ("a.csv", "*"),
        ("a.xlsx", "*"),
        ("b.csv", "weight"),
        ("c.csv", "note"),
    ] {
        let query = |table: &str| format!("SELECT {list} FROM {table} ORDER BY 1");
        mcp.call("export", json!({"query": query("im_out"), "file": file}))
            .await;
        let (_, commit) = committed(&mcp, "modify_rows", import("im_back", file)).await;
        assert_eq!(
            rows(&mcp, &query("im_back")).await,
            rows(&mcp, &query("im_out")).await,
            "{file}"
        );
        assert_eq!(commit["rows_affected"], 2);
        crate::support::live::execute(crate::support::live::SCRATCH, "DELETE im_back").await;
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn skipped_rows_are_named_in_the_preview_or_else_in_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.csv"), "n\n-\n1\n\nn\n2\n").unwrap();
    let settings = scratch("CREATE TABLE im_skips (n int)").await;
    let settings = settings.with("MSSQL_FILES_DIR", folder.path().display());
    let mcp = settings
        .with("MSSQL_REQUIRE_WRITE_PREVIEW", false)
        .start()
        .await;
    for flag in ["dry_run", "confirmed"] {
        let mut call = import("im_skips", "a.csv");
        call[flag] = true.into();
        let reply = mcp.call("modify_rows", call).await;
        assert_mentions(&reply["notice"], "Blank rows were skipped: 4.");
        assert_mentions(&reply["notice"], "count the rows were skipped: 2, 5.");
    }
    assert_eq!(
        rows(&mcp, "SELECT n FROM im_skips ORDER BY n").await,
        json!([[1], [2]])
    );
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_file_of_a_thousand_columns_is_previewed_within_the_deadline() {
    let folder = tempfile::tempdir().unwrap();
    let names: Vec<String> = (0..1_000)
        .map(|number| format!("column_{number}"))
        .collect();
    let row = format!("\n{}", ["123"; 1_000].join(","));
    std::fs::write(
        folder.path().join("a.csv"),
        names.join(",") + &row.repeat(20),
    )
    .unwrap();
    let schema = format!("CREATE TABLE im_wide ({} int)", names.join(" int, "));
    let settings = scratch(&schema).await;
    let mcp = settings
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    let (preview, _) = previewed(&mcp, "modify_rows", import("im_wide", "a.csv")).await;
    assert_eq!(preview["rows_affected"], 20);
}
