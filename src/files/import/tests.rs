use std::io::Cursor;
use std::path::PathBuf;

use rust_xlsxwriter::{Format, Formula};
use tempfile::TempDir;

use super::error::Result;
use super::*;
use crate::memory::{Budget, Shortage};

/// A test fails if its reader needs more.
const MEMORY: usize = 1 << 20;

pub struct Table {
    pub rows: Vec<Vec<Cell>>,
    notices: Vec<String>,
}

fn is_column(name: &str) -> bool {
    ["id", "name"].contains(&crate::text::squash(name).as_str())
}

fn saved(name: &str, bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    (folder, path)
}

/// Reads a file for a table of the columns `id` and `name`.
fn read(name: &str, bytes: &[u8], doubtful: Doubtful) -> Result<Table> {
    read_with(name, bytes, doubtful, &Options::default())
}

pub fn read_export(bytes: &[u8]) -> Table {
    let options = Options {
        is_export: Some(true),
        ..Options::default()
    };
    read_with("a.csv", bytes, Doubtful::Keep, &options).unwrap()
}

fn read_with(name: &str, bytes: &[u8], doubtful: Doubtful, options: &Options) -> Result<Table> {
    let (_folder, path) = saved(name, bytes);
    let mut sheet = Sheet::open(&path, &Reader::with_limit(MEMORY), options, &is_column)?;
    let (mut pass, mut rows) = (sheet.rows(doubtful)?, Vec::new());
    while let Some(row) = pass.next_row()? {
        rows.push(row.cells);
    }
    let (_, notices) = pass.finish();
    Ok(Table { rows, notices })
}

fn sheet_of(file: &str) -> Result<Table> {
    read("a.csv", file.as_bytes(), Doubtful::Skip)
}

#[test]
fn stray_quotes_are_refused_and_a_stray_separator_parts_the_header() {
    for (file, expected) in [
        (
            "id\tname\n1\t\"A\" sings \"B\"",
            "row 2, column 2 is not closed, or has text after it (the file has `\"A\" sings \"B\"`)",
        ),
        (
            "id,name\r1,a\r2,\"He said \\\"hi\\\" to me\"",
            "row 3, column 2",
        ),
        ("id,name\r\n\r\n1,\"", "row 3, column 2"),
        (
            &format!(",name\n{}0,a", ",a\n".repeat(50)),
            "column 1, which has no name in the header (the file has `0`)",
        ),
    ] {
        let error = sheet_of(file).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
    for (file, expected) in [
        ("name;\na;", "a"),
        (",name\n,a", "a"),
        ("name\na;b, c", "a;b, c"),
        ("name\n5\" disk", "5\" disk"),
        ("name\n\"\"\"A\"\" sings \"\"B\"\"\"", "\"A\" sings \"B\""),
    ] {
        let sheet = sheet_of(file).unwrap();
        assert_eq!(sheet.rows[0], [Cell::Text(expected.to_owned())], "{file}");
    }
}

#[test]
fn a_row_that_may_not_be_data_is_named() {
    for (file, doubtful, rows, expected) in [
        (
            "name\r\na\r\n\r\n\"\"\r\nb\r\n\r\n",
            Doubtful::Keep,
            2,
            "These rows are blank, and were skipped: 3 to 4, 6.",
        ),
        (
            "id,name\n1,a\n,\n",
            Doubtful::Skip,
            1,
            "These rows are blank, and were skipped: 3.",
        ),
        (
            "id,name\n-,-\n1,a\n\u{feff}ID,name\n2,b",
            Doubtful::Skip,
            2,
            "were skipped: 2, 4.",
        ),
        (
            "id,name\n--,----\n-,-",
            Doubtful::Keep,
            1,
            "were skipped: 2.",
        ),
        ("name\na\nname\nb", Doubtful::Keep, 3, "are imported: 3."),
        (
            "name\na\n(1 rows affected)",
            Doubtful::Keep,
            1,
            "were skipped, in rows: 3.",
        ),
    ] {
        let sheet = read("a.csv", file.as_bytes(), doubtful).unwrap();
        assert_eq!((sheet.rows.len(), sheet.notices.len()), (rows, 1), "{file}");
        assert!(sheet.notices[0].contains(expected), "{:?}", sheet.notices);
    }
    assert!(
        sheet_of("\r\nname\r\n\"a\r\n\r\nb\"\r\n")
            .unwrap()
            .notices
            .is_empty()
    );
}

#[test]
fn a_markdown_fence_is_not_a_row() {
    assert_eq!(sheet_of("```csv\nname\na\n```\n").unwrap().rows.len(), 1);
    assert_eq!(sheet_of("name\na\n```\n").unwrap().rows.len(), 2);
}

#[test]
fn a_field_is_read_as_its_file_means_it() {
    let text = |text: &str| Cell::Text(text.to_owned());
    for (file, expected) in [
        ("\"id\",\"name\"\n1,\"\"", Cell::EmptyText),
        ("id, \"name\"\n1, a", text("a")),
        ("id, name\n1, \"a, b\"", text("a, b")),
        ("id, name\n1, a", text("a")),
        ("id, name\n1, ", Cell::Empty),
        ("id,name\n1, a", text(" a")),
        ("id,name\n1,'+49 30", Cell::Escaped("'+49 30".to_owned())),
        ("id,name\n1,'tis", text("'tis")),
    ] {
        let sheet = sheet_of(file).unwrap();
        assert_eq!(sheet.rows[0][1], expected, "{file}");
    }
}
/// As openpyxl saves it. A result that is marked as text is a true empty text.
fn untyped(bytes: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let mut copy = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for position in 0..archive.len() {
        let file = archive.by_index(position).unwrap();
        let options = zip::write::SimpleFileOptions::default();
        copy.start_file(file.name().unwrap(), options).unwrap();
        let text = std::io::read_to_string(file)
            .unwrap()
            .replace(" t=\"str\"", "");
        std::io::Write::write_all(&mut copy, text.as_bytes()).unwrap();
    }
    copy.finish().unwrap().into_inner()
}

#[test]
fn merged_cells_are_filled_and_named_with_hidden_and_blank_rows() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().set_row_hidden(2).unwrap();
    let sheet = workbook.add_worksheet().set_name("R&D <1>").unwrap();
    sheet
        .merge_range(0, 0, 0, 1, "Title", &Format::new())
        .unwrap();
    sheet.write_row(1, 0, ["id", "name"]).unwrap();
    sheet
        .merge_range(2, 1, 3, 1, "North", &Format::new())
        .unwrap();
    for row in [2, 3, 4, 6] {
        sheet.write(row, 0, row).unwrap();
    }
    sheet.set_row_hidden(4).unwrap();
    let bytes = workbook.save_to_buffer().unwrap();
    let sheet = read("a.xlsx", &bytes, Doubtful::Skip).unwrap();
    let regions: Vec<String> = sheet.rows.iter().map(|cells| cells[1].to_text()).collect();
    assert_eq!(regions, ["North", "North", "", ""]);
    let notices = sheet.notices.join(" ");
    for expected in [
        "column only: B3:B4.",
        "imported too: 5.",
        "These rows are blank, and were skipped: 6.",
    ] {
        assert!(notices.contains(expected), "{notices}");
    }
}

#[test]
fn a_formula_needs_its_result() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet().set_formula_result_default("");
    sheet.write_row(0, 0, ["id", "name"]).unwrap();
    sheet
        .write(1, 0, Formula::new("1+1").set_result("2"))
        .unwrap();
    sheet.write(1, 1, Formula::new("1+1")).unwrap();
    let bytes = untyped(&workbook.save_to_buffer().unwrap());
    let sheet = read("a.xlsx", &bytes, Doubtful::Skip).unwrap();
    assert_eq!(sheet.rows[0], [Cell::Number(2.0), Cell::Uncalculated]);
}

#[test]
fn a_file_larger_than_the_memory_is_read_whole_in_either_encoding() {
    // Its rows have an odd length, so that a chunk ends at each place in one.
    let row = "1,\"é€😀 \"\"a\"\"\r\n\"\r\n";
    let file = format!("\u{feff}id,name\r\n{}\r\n", row.repeat(50_000));
    let wide: Vec<u8> = file.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [file.as_bytes(), &wide] {
        assert!(bytes.len() > MEMORY);
        let sheet = read("a.csv", bytes, Doubtful::Skip).unwrap();
        let expected = ["1", "é€😀 \"a\"\r\n"].map(|text| Cell::Text(text.to_owned()));
        assert_eq!(
            sheet.rows.iter().filter(|row| **row == expected).count(),
            50_000
        );
        assert!(
            sheet.notices[0].contains("skipped: 50002."),
            "{:?}",
            sheet.notices
        );
    }
}

#[test]
fn one_row_must_fit_the_memory() {
    let open_quote = format!("id,name\n1,\"{}", "2,b\n".repeat(MEMORY / 4));
    let error = sheet_of(&open_quote).err().unwrap();
    assert!(
        matches!(error, ImportError::Memory(Shortage::TooLarge { .. })),
        "{error}"
    );
    let error = sheet_of(&format!("id,name\n{}", ",".repeat(40_000)))
        .err()
        .unwrap();
    assert!(matches!(error, ImportError::TooWide { row: 2 }), "{error}");
}

#[test]
fn a_space_in_the_last_column_is_one_cell() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write(0, 0, "id").unwrap();
    for row in 0..400 {
        sheet.write(row + 1, 0, row).unwrap();
        sheet.write(row, 16_383, " ").unwrap();
    }
    let (_folder, path) = saved("a.xlsx", &workbook.save_to_buffer().unwrap());
    let lookups = std::cell::Cell::new(0);
    let counting = |name: &str| {
        lookups.set(lookups.get() + 1);
        is_column(name)
    };
    let mut sheet = Sheet::open(
        &path,
        &Reader::with_limit(MEMORY),
        &Options::default(),
        &counting,
    )
    .unwrap();
    assert_eq!(lookups.get(), 21);
    let mut rows = sheet.rows(Doubtful::Skip).unwrap();
    assert_eq!(std::iter::from_fn(|| rows.next_row().unwrap()).count(), 400);
}

#[test]
fn a_file_that_changes_between_passes_has_no_digest() {
    let (_folder, path) = saved("a.csv", b"id\n1");
    let open = || {
        Sheet::open(
            &path,
            &Reader::with_limit(MEMORY),
            &Options::default(),
            &is_column,
        )
        .unwrap()
    };
    assert_eq!(
        open().close().unwrap(),
        crate::identity::Digest::of_bytes(b"id\n1")
    );
    let sheet = open();
    std::fs::write(&path, "id\n12").unwrap();
    assert!(matches!(sheet.close(), Err(ImportError::Changed)));
}

#[tokio::test]
async fn reading_stops_when_its_call_is_dropped() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook
        .add_worksheet()
        .write_column(0, 0, ["id", "1"])
        .unwrap();
    for (name, bytes) in [
        ("a.csv", b"id\n1".to_vec()),
        ("a.xlsx", workbook.save_to_buffer().unwrap()),
    ] {
        let (_folder, path) = saved(name, &bytes);
        let (opened, has_opened) = tokio::sync::oneshot::channel();
        let (ended, has_ended) = tokio::sync::oneshot::channel();
        let budget = Budget::new(MEMORY);
        let memory = budget.for_call(tokio::time::Instant::now(), 0);
        let reading_for_ever = Reader::run(&memory, move |reader| {
            let mut sheet = Sheet::open(&path, reader, &Options::default(), &is_column).unwrap();
            opened.send(()).unwrap();
            while sheet
                .rows(Doubtful::Skip)
                .and_then(|mut rows| rows.next_row())
                .is_ok()
            {}
            drop(sheet);
            ended.send(()).unwrap();
        });
        tokio::select! {
            () = reading_for_ever => unreachable!(),
            _ = has_opened => {}
        }
        has_ended.await.unwrap();
        assert_eq!(budget.used(), 0);
    }
}
