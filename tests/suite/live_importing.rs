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
        (b"1,2\n3,4", "may be the header or the first row of data"),
        (
            b"id,item_name\n1,Caf\xe9",
            "Row 2, column 2 is not valid UTF-8",
        ),
        (b"id,price\n", "No values"),
    ] {
        save("bad.csv", bytes);
        assert_mentions(
            &mcp.call("modify_rows", import("im_items", "bad.csv")).await,
            expected,
        );
    }
    save("bad.csv", b"Tea,x\nCake,y");
    let mut by_position = import("im_items", "bad.csv");
    by_position["columns"] = json!({"1": "item_name", "2": ""});
    assert_mentions(
        &mcp.call("modify_rows", by_position).await,
        "Row 1 names no column",
    );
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
        json!({"rows_updated": 1, "rows_unchanged": 1_000, "rows_inserted": 1_000}),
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
            "(the file has `1.000`). Row 2: salary has a mark",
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
    let typed = [
        ("weight decimal(9, 3)", "1.000", "52.520"),
        ("exact decimal(38, 18)", "2.5", "-3.333333333333333333"),
        ("tiny tinyint", "0", "255"),
        ("small smallint", "-32768", "1"),
        ("big bigint", "9223372036854775807", "-1"),
        ("cash money", "1.234", "-9223372036.5807"),
        ("coins smallmoney", "1.500", "214748.3647"),
        ("ratio float", "1.125", "3.3333333333333335E-300"),
        ("rough real", "0.1", "3.4E38"),
        ("flag bit", "1", "0"),
        (
            "note nvarchar(40)",
            "N'x;=1+1 é😀'",
            "N'list' + CHAR(10) + N'- one;''+@b'",
        ),
        ("phone varchar(20)", "'+49 30 1234'", "CHAR(39) + '=1'"),
        ("word nvarchar(max)", "N'NULL'", "N' Total '"),
        ("code char(6)", "'007'", "'1E5'"),
        ("old ntext", "N'\"a\", b'", "N'_x000D_'"),
        ("bytes varbinary(4)", "0x00FF", "0x01"),
        (
            "guid uniqueidentifier",
            "'6F9619FF-8B86-D011-B42D-00C04FC964FF'",
            "NULL",
        ),
        ("day date", "'0001-01-01'", "'2024-02-01'"),
        ("clock time(6)", "'23:59:59.999999'", "'00:00'"),
        (
            "seen datetime2(3)",
            "'2024-01-31T13:45:00.123'",
            "'2024-02-01'",
        ),
        (
            "legacy datetime",
            "'2024-01-31T13:45:00.997'",
            "'1900-03-01'",
        ),
        (
            "minute smalldatetime",
            "'2024-01-31T13:45:00'",
            "'2079-06-06'",
        ),
        (
            "zoned datetimeoffset(2)",
            "'2024-01-31T09:00:00.25-05:00'",
            "'2024-02-01T00:00:00Z'",
        ),
        ("doc xml", "N'<a b=\"1\">é</a>'", "NULL"),
    ];
    let [columns, first, second] = [
        typed.map(|it| it.0),
        typed.map(|it| it.1),
        typed.map(|it| it.2),
    ]
    .map(|it| it.join(", "));
    let schema = format!(
        "CREATE TABLE im_out (id int, {columns}); CREATE TABLE im_back (id int, {columns}); \
         INSERT im_out VALUES (1, {first}); INSERT im_out VALUES (2, {second}); INSERT im_out (id) VALUES (3)"
    );
    let settings = scratch(&schema).await;
    let mcp = settings
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    for (file, list) in [
        ("a.csv", "*"),
        ("a.jsonl", "*"),
        ("a.xlsx", "*"),
        ("b.csv", "weight"),
        ("c.csv", "note"),
    ] {
        let query = |table: &str| format!("SELECT {list} FROM {table} ORDER BY 1");
        mcp.call("export", json!({"query": query("im_out"), "file": file}))
            .await;
        let mut call = import("im_back", file);
        if file.ends_with(".csv") {
            call["unescape"] = true.into();
        }
        let (_, commit) = committed(&mcp, "modify_rows", call).await;
        assert_eq!(
            rows(&mcp, &query("im_back")).await,
            rows(&mcp, &query("im_out")).await,
            "{file}"
        );
        assert_eq!(commit["rows_affected"], 3);
        crate::support::live::execute(crate::support::live::SCRATCH, "DELETE im_back").await;
    }
    let lossy = json!({"query": "SELECT '' AS a UNION ALL SELECT NULL", "file": "d.xlsx", "sheets": ["Blanks"]});
    assert_mentions(
        &mcp.call("export", lossy).await["notice"],
        "cannot tell from NULL: 1",
    );
    let read = mcp.call("read_file", json!({"file": "d.xlsx"})).await;
    assert_eq!(read["read_as"]["sheet"], "Blanks");
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn an_ordinary_file_loads_with_at_most_one_more_argument() {
    let folder = tempfile::tempdir().unwrap();
    let schema = "CREATE TABLE im_any (id int, name nvarchar(20), amount decimal(9, 3), stock int NOT NULL DEFAULT 7, \
        flag bit, day date, seen datetimeoffset(0))";
    let settings = scratch(schema).await;
    let mcp = settings
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    for (file, mut call, column, expected) in [
        (
            &b"id,name\n1,Caf\xe9"[..],
            json!({"encoding": "windows-1252"}),
            "name",
            json!([["Café"]]),
        ),
        (
            b"id,name,extra\n1,a,x",
            json!({"columns": {"extra": ""}}),
            "name",
            json!([["a"]]),
        ),
        (
            b",id,name\n0,1,a",
            json!({"columns": {"1": ""}}),
            "name",
            json!([["a"]]),
        ),
        (
            b"id,2024\n1,a",
            json!({"columns": {"2024": "name"}}),
            "name",
            json!([["a"]]),
        ),
        (
            b"id,Label\n1,a",
            json!({"columns": {"Label": "name"}}),
            "name",
            json!([["a"]]),
        ),
        (
            b"1,a,,2,,,",
            json!({"header": false}),
            "stock",
            json!([[2]]),
        ),
        (
            b"id,name\n1,a\n\nSource: the shop's till\n",
            json!({}),
            "name",
            json!([["a"]]),
        ),
        (
            b"id,name\r\n1,a\r\n\r\n(1 rows affected)\r\n\x1a",
            json!({}),
            "name",
            json!([["a"]]),
        ),
        (
            b"id,name\n1,NULL",
            json!({"null_text": "NULL"}),
            "name",
            json!([[null]]),
        ),
        (b"id,stock\n1,\n2,3", json!({}), "stock", json!([[7], [3]])),
        (
            b"id,amount\n1,\"$1,234.50\"\n2,(12.50)",
            json!({}),
            "amount",
            json!([["1234.500"], ["-12.500"]]),
        ),
        (
            b"id,amount\n1,12.5%",
            json!({}),
            "amount",
            json!([["0.125"]]),
        ),
        (
            b"id,amount\n1,0.1235",
            json!({"round": true}),
            "amount",
            json!([["0.124"]]),
        ),
        (
            b"id,flag\n1,Yes\n2,no",
            json!({}),
            "flag",
            json!([[true], [false]]),
        ),
        (
            b"id,day\n1,Jan 1 2000\n2,31-Jan-2024",
            json!({}),
            "day",
            json!([["2000-01-01"], ["2024-01-31"]]),
        ),
        (
            b"id,seen\n1,2024-01-31T09:00:00-5:00",
            json!({}),
            "seen",
            json!([["2024-01-31T09:00:00-05:00"]]),
        ),
    ] {
        std::fs::write(folder.path().join("a.csv"), file).unwrap();
        let plain = import("im_any", "a.csv");
        if let Some(argument) = call.as_object().unwrap().keys().next() {
            assert_mentions(
                &mcp.call("modify_rows", plain.clone()).await,
                &format!("`{argument}`"),
            );
        }
        call.as_object_mut()
            .unwrap()
            .extend(plain.as_object().unwrap().clone());
        let (_, commit) = committed(&mcp, "modify_rows", call).await;
        let query = format!("SELECT {column} FROM im_any ORDER BY id");
        assert_eq!(
            rows(&mcp, &query).await,
            expected,
            "{}",
            file.escape_ascii()
        );
        assert_eq!(commit["rows_affected"], expected.as_array().unwrap().len());
        crate::support::live::execute(crate::support::live::SCRATCH, "DELETE im_any").await;
    }
}

#[tokio::test]
#[ignore = "needs MSSQL_TEST_CONNECTION_STRING"]
async fn a_report_becomes_a_new_table_from_a_tool_or_a_shell() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sales.xlsx");
    std::fs::write(&path, crate::reading_files::report()).unwrap();
    let settings = scratch("DROP TABLE IF EXISTS im_new, im_shell").await;
    let mcp = settings
        .clone()
        .with("MSSQL_FILES_DIR", folder.path().display())
        .start()
        .await;
    let mut call = import("im_new", "sales.xlsx");
    call["create_table"] = true.into();
    assert_mentions(&mcp.call("modify_rows", call.clone()).await, "`sheet`");
    call["sheet"] = "Sales".into();
    let (_, commit) = previewed(&mcp, "modify_rows", call.clone()).await;
    assert_eq!(mcp.query("SELECT * FROM im_new").await["code"], "SQL_ERROR");
    assert_has(
        &mcp.call("modify_rows", commit).await,
        json!({"committed": true, "rows_affected": 2}),
    );
    assert_mentions(&mcp.call("modify_rows", call).await, "exists already");

    let command = [
        "import",
        path.to_str().unwrap(),
        "im_shell",
        "--sheet",
        "sales",
        "--create-table",
        "--key",
        "Zip",
    ];
    let (has_succeeded, preview, _) = settings.run(&command).await;
    assert!(
        !has_succeeded && preview.contains("committed: false"),
        "{preview}"
    );
    let unasked = settings.with("MSSQL_REQUIRE_WRITE_PREVIEW", false);
    let (has_succeeded, _, errors) = unasked
        .run(&[&command[..], &["--confirmed"]].concat())
        .await;
    assert!(has_succeeded, "{errors}");
    for table in ["im_new", "im_shell"] {
        assert_eq!(
            rows(&mcp, &format!("SELECT * FROM {table} ORDER BY Zip")).await,
            json!([["Zürich", "08001", "1234.50"], ["East", "10001", "0.10"]])
        );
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
        assert_mentions(
            &reply["notice"],
            "These rows are blank, and were skipped: 4.",
        );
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
