//! The preview and commit of a file, beside the engine copying the same rows from one table to another.

use std::fmt::Write;

use serde_json::json;

use crate::engine::Engine;
use crate::server::{Mode, Server};
use crate::{heading, median, row, timed};

const SIZES: [usize; 2] = [200_000, 1_000_000];
const TURNS: usize = 3;
const FILE: &str = "import.csv";
const COLUMNS: &str =
    "(id int PRIMARY KEY, name nvarchar(60), amount decimal(18,2), created datetime2(3))";
const DROP: &str = "DROP TABLE IF EXISTS dbo.BenchImport, dbo.BenchCopy";

pub fn run(engine: &Engine, ours: &Server) {
    let measures = [
        "Preview, s",
        "Commit, s",
        "`INSERT … SELECT`, s",
        "Peak MB after the preview",
        "After the commit",
    ];
    heading("Rows imported", &measures);
    for rows in SIZES {
        let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(FILE);
        std::fs::write(path, csv_of(rows)).unwrap();
        let turns: Vec<[f64; 5]> = (0..TURNS).map(|_| turn(engine, ours, rows)).collect();
        let typical = |measure: usize| median(turns.iter().map(|turn| turn[measure]));
        row(&rows.to_string(), (0..measures.len()).map(typical));
    }
    engine.floor().run(DROP);
}

fn csv_of(rows: usize) -> String {
    let mut text = "id,name,amount,created\n".to_owned();
    for id in 0..rows {
        let (amount, day, minute) = (id as f64 * 1.25, 1 + id % 28, id % 60);
        writeln!(
            text,
            "{id},Customer {id},{amount:.2},2024-01-{day:02} 10:{minute:02}:00"
        )
        .unwrap();
    }
    text
}

fn turn(engine: &Engine, ours: &Server, rows: usize) -> [f64; 5] {
    let mut floor = engine.floor();
    floor.run(DROP);
    floor.run(&format!(
        "CREATE TABLE dbo.BenchImport {COLUMNS}; CREATE TABLE dbo.BenchCopy {COLUMNS}"
    ));
    let mut running = ours.start(engine, &[Mode::Stdio, Mode::Importing]);
    let mut call = json!({"action": "insert", "table_name": "BenchImport"});
    // Both sessions have run such a statement before, so that neither pays for its login here.
    floor.run("INSERT dbo.BenchCopy SELECT * FROM dbo.BenchImport");
    let mut one_row = call.clone();
    one_row["rows"] = json!([{"id": 1}]);
    running.call("mssql_modify_rows", &one_row);

    call["file"] = FILE.into();
    let preview = timed(|| {
        call["preview_token"] = running.call("mssql_modify_rows", &call)["preview_token"].take();
    });
    let preview_peak = running.megabytes("VmHWM");
    let commit = timed(|| {
        assert_eq!(
            running.call("mssql_modify_rows", &call)["rows_affected"],
            rows
        );
    });
    let copy = timed(|| floor.run("INSERT dbo.BenchCopy SELECT * FROM dbo.BenchImport"));
    [
        preview / 1e3,
        commit / 1e3,
        copy / 1e3,
        preview_peak,
        running.megabytes("VmHWM"),
    ]
}
