//! What a feature costs, against the same work without it. Each pair takes turns, on loopback.

use mssql_mcp::selftest::own_queries;
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::server::{Mode, Running, Server};
use crate::tools::commit;
use crate::{heading, median, row, timed};

const SETUP: &str = "
CREATE TABLE dbo.BenchUndone (id int PRIMARY KEY, note nvarchar(50), edits int);
INSERT INTO dbo.BenchUndone SELECT TOP (20000) id, name, 0 FROM dbo.Big ORDER BY id;";
const CLEANUP: &str = "DROP TABLE IF EXISTS dbo.BenchUndone";

pub fn run(engine: &Engine, ours: &Server) {
    let mut floor = engine.floor();
    let mut plain = ours.start(engine, &[Mode::Stdio, Mode::Importing]);
    let mut masked = ours.start(engine, &[Mode::Stdio, Mode::Masked]);
    let call =
        |running: &mut Running, tool, arguments: &Value| timed(|| running.call(tool, arguments));
    heading("Work, ms", &["With", "Without", "Ratio"]);

    let by_id = json!({"query": "SELECT * FROM Big WHERE id = 7"});
    pair("One row by id under a mask, against no mask", 51, || {
        [&mut masked, &mut plain].map(|it| call(it, "mssql_query", &by_id))
    });
    let mut own = own_queries(&Default::default()).into_iter();
    let (_, check) = own.find(|(name, _)| name == "privacy/freshness").unwrap();
    let check = check.sql.unwrap();
    pair(
        "The same, against its two checks of the schema by the bare driver",
        51,
        || {
            let checks = timed(|| (0..2).for_each(|_| floor.run(&check)));
            [call(&mut masked, "mssql_query", &by_id), checks]
        },
    );
    let customer = |column, value| json!({"query": format!("SELECT * FROM Customers WHERE {column} = ?"), "params": [value]});
    pair("A lookup by a masked value, against one by id", 9, || {
        let queries = [
            customer("Phone", "030-0074321"),
            customer("CustomerID", "ALFKI"),
        ];
        queries.map(|it| call(&mut masked, "mssql_query", &it))
    });
    let search = json!({"keyword": "London"});
    pair(
        "A search of all tables under masks, against none",
        5,
        || [&mut masked, &mut plain].map(|it| call(it, "mssql_search_data", &search)),
    );

    floor.run(CLEANUP);
    floor.run(SETUP);
    let update = json!({"statement": "UPDATE dbo.BenchUndone SET edits = edits + 1 WHERE id >= 0"});
    pair(
        "Undo of 20,000 rows, against their write; each with its preview",
        5,
        || {
            let mut committed = Value::Null;
            let write = timed(|| {
                committed = preview_and_commit(&mut plain, "mssql_execute_write", &update)
            });
            let undo = json!({"undo_id": committed["undo_id"]});
            [
                timed(|| preview_and_commit(&mut plain, "mssql_undo", &undo)),
                write,
            ]
        },
    );
    floor.run(CLEANUP);
}

fn preview_and_commit(running: &mut Running, tool: &str, arguments: &Value) -> Value {
    let preview = running.call(tool, arguments);
    commit(running, tool, arguments, &preview)
}

fn pair(work: &str, turns: usize, mut turn: impl FnMut() -> [f64; 2]) {
    // The first turn opens the sockets.
    turn();
    let times: Vec<[f64; 2]> = (0..turns).map(|_| turn()).collect();
    let [with, without] = [0, 1].map(|side| median(times.iter().map(|it| it[side])));
    row(work, [with, without, with / without]);
}
