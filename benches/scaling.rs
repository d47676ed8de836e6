//! How time and memory grow with ten times the input: the guard, the analysis, comparing, plans and the schema index. It needs no engine.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use mssql_mcp::analysis::{self, Analysis, Described, Within};
use mssql_mcp::catalog::definitions::Definitions;
use mssql_mcp::catalog::{SchemaIndex, Source, joins, search};
use mssql_mcp::driver::{self, Column, Output, Param, ResultSet, Server};
use mssql_mcp::error::Result;
use mssql_mcp::guard::{Reach, Read, Script};
use mssql_mcp::plan::Summary;
use mssql_mcp::schema::{Comparison, Options, Schema};
use mssql_mcp::tsql::{Name, Outline};
use serde_json::{Value, json};

// The same as the binary has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const COLUMNS_PER_TABLE: usize = 15;
const WORDS: [&str; 16] = [
    "Order", "Customer", "Invoice", "Stock", "Ledger", "Shipment", "Price", "Region", "Audit",
    "Batch", "Claim", "Route", "Tax", "Vendor", "Note", "Status",
];

fn main() {
    println!("| Work | Small | Ten times larger | Ratio |\n|---|--:|--:|--:|");
    for (shape, start, repeated) in [
        ("a long IN list", "SELECT a FROM t WHERE a IN (0", ", 12345"),
        (
            "many statements",
            "SELECT (1",
            "); SELECT a, b FROM dbo.t WHERE c = N'x' AND (d > 1",
        ),
        ("a long UNION", "SELECT (1", ") UNION ALL SELECT (a + 1"),
    ] {
        let texts = [100_000, 1_000_000]
            .map(|bytes| format!("{start}{})", repeated.repeat(bytes / repeated.len())));
        row(
            &format!("Guard, 100 KB and 1 MB of {shape}, ms"),
            texts
                .each_ref()
                .map(|text| fastest(|| Read::check(text, None).unwrap())),
        );
        row(
            "The analysis of its columns, ms",
            texts.map(|text| analysing(&Outline::of(&text).unwrap())),
        );
    }

    let scripts = [1_000, 10_000].map(|count| {
        "UPDATE t SET a = 1 WHERE b = 2 IF @@ROWCOUNT = 0 INSERT t VALUES (1)\n".repeat(count)
    });
    row(
        "Guard, write scripts of 2,000 and 20,000 statements, ms",
        scripts.map(|text| fastest(|| Script::check(&text, Reach::Rows, None).unwrap())),
    );
    for [small, large] in [[2_000, 20_000], [6_000, 60_000]] {
        row(
            &format!("Compare, {small} and {large} tables: model both and write the migration, ms"),
            [small, large].map(comparing),
        );
    }

    let plan = include_str!("../test-data/plans/troubled.sqlplan");
    let statement = &plan
        [plan.find("<StmtCond").unwrap()..plan.find("</StmtCond>").unwrap() + "</StmtCond>".len()];
    let plans = [1 << 20, 10 << 20]
        .map(|bytes| plan.replace(statement, &statement.repeat(bytes / statement.len())));
    row(
        "Plan, 1 MB and 10 MB, ms",
        plans.map(|xml| fastest(|| Summary::default().read(&xml).unwrap())),
    );

    let catalogs = [2_000, 20_000].map(Catalog::of);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let load = |catalog: &Catalog| runtime.block_on(SchemaIndex::load(catalog)).unwrap();
    row(
        "Schema index, 2,000 and 20,000 tables: build, ms",
        catalogs.each_ref().map(|catalog| fastest(|| load(catalog))),
    );
    let indexes = catalogs.each_ref().map(load);
    row(
        "Schema index: size, MB",
        indexes.each_ref().map(|index| index.bytes() as f64 / 1e6),
    );
    for (work, pattern) in [
        ("search", "customer id"),
        ("search with a typo", "shipmnet invioce"),
    ] {
        row(
            &format!("Schema index: {work}, ms"),
            indexes.each_ref().map(|index| {
                fastest(|| {
                    search::search(index, pattern, |_, _| true)
                        .first()
                        .unwrap()
                        .is_certain()
                })
            }),
        );
    }
    let join = |index: &SchemaIndex| {
        let links: Vec<_> = index.links.iter().collect();
        joins::clause(
            index,
            0,
            &joins::routes(index, &links, &[0, index.objects.len() - 1]).unwrap()[0],
        )
    };
    row(
        "Schema index: join path, ms",
        indexes.each_ref().map(|index| fastest(|| join(index))),
    );
}

/// A generated database's answer to the index's queries. Its tables are linked as a binary tree.
#[derive(Clone)]
struct Catalog {
    sets: Vec<ResultSet>,
    fetches: Arc<AtomicUsize>,
}

impl Catalog {
    fn of(tables: usize) -> Self {
        let name = |number: usize| {
            format!(
                "{}{}{}",
                WORDS[number % 16],
                WORDS[number / 16 % 16],
                number / 256
            )
        };
        let set = |names: &str, rows: &mut dyn Iterator<Item = Value>| {
            let cells = |row: Value| row.as_array().unwrap().iter().map(cell).collect();
            ResultSet {
                columns: names.split(' ').map(Column::named).collect(),
                rows: rows.map(cells).collect(),
                truncated: false,
            }
        };
        let column = |number: usize| {
            let (table, id) = (number / COLUMNS_PER_TABLE, number % COLUMNS_PER_TABLE);
            let name = if id < 2 {
                name(table >> id) + "ID"
            } else {
                name(number % (2 * tables))
            };
            json!([table, id + 1, name, "int", false, false, false])
        };
        let sets = vec![
            set(
                "id schema name kind",
                &mut (0..tables).map(|table| json!([table, "dbo", name(table), "U"])),
            ),
            set(
                "object_id id name base_type is_nullable is_identity is_computed",
                &mut (0..tables * COLUMNS_PER_TABLE).map(column),
            ),
            set(
                "object_id column_id",
                &mut (0..tables).map(|table| json!([table, 1])),
            ),
            set(
                "id name from_id from_column to_id to_column",
                &mut (1..tables).map(|table| json!([table, "FK", table, 2, table / 2, 1])),
            ),
            set(
                "object_id column_id value",
                &mut (0..tables)
                    .map(|table| json!([table, 0, "What this table holds, in a sentence or so."])),
            ),
        ];
        Self {
            sets,
            fetches: Arc::default(),
        }
    }
}

fn cell(value: &Value) -> driver::Value {
    match value {
        Value::Bool(flag) => driver::Value::Bit(*flag),
        Value::String(text) => driver::Value::Text(text.clone()),
        number => driver::Value::Integer(number.as_i64().unwrap()),
    }
}

impl Source for Catalog {
    type Fetched = Output;

    fn within(&self, _: Duration) -> Self {
        self.clone()
    }

    fn apart(&self) -> Self {
        self.clone()
    }

    async fn together<T>(&self, loads: BoxFuture<'_, Result<T>>) -> Result<T> {
        loads.await
    }

    async fn server(&self) -> Result<Arc<Server>> {
        Ok(Arc::default())
    }

    /// The index asks for its five parts in order.
    async fn fetch(&self, _: &str, _: &[Param]) -> Result<Output> {
        let part = self.fetches.fetch_add(1, Relaxed) % self.sets.len();
        Ok(Output {
            sets: vec![self.sets[part].clone()],
            ..Output::default()
        })
    }
}

struct AnyTable;

impl analysis::Catalog for AnyTable {
    fn find(&self, _: &Name, _: Within) -> Option<Described<'_>> {
        Some(Described {
            id: 0,
            columns: vec!["a", "b", "c", "d"],
            is_open: false,
            definition: None,
        })
    }
}

fn analysing(outline: &Outline) -> f64 {
    fastest(|| assert!(!Analysis::of(&[outline], &AnyTable).is_cut_short))
}

fn comparing(tables: i32) -> f64 {
    let sides = [40, 80].map(|length| definitions(tables, length));
    fastest(|| {
        let [source, target] = sides.each_ref().map(|rows| Schema::of(rows, &|_| false));
        let options = Options {
            is_wanted: &|_| true,
            includes_drops: true,
            allowlist: None,
        };
        Comparison::of(&source, &target, &options)
    })
}

/// The best of five runs, in milliseconds.
fn fastest<T>(mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed().as_secs_f64() * 1e3
    };
    (0..5).map(once).fold(f64::INFINITY, f64::min)
}

fn row(work: &str, [small, large]: [f64; 2]) {
    println!(
        "| {work} | {small:.1} | {large:.1} | {:.1} |",
        large / small
    );
}

/// Each table has a key, an index, a check, a foreign key and a view. One in ten has columns of `length`.
fn definitions(tables: i32, length: i32) -> Definitions {
    let mut rows = std::collections::HashMap::<&str, Vec<Value>>::new();
    let mut add = |list, row| rows.entry(list).or_default().push(row);
    add(
        "types",
        json!({"user_type_id": 231, "type_name": "nvarchar"}),
    );
    for id in 0..tables {
        let length = if id % 10 == 0 { length } else { 20 };
        add(
            "objects",
            json!({"id": id, "schema": "dbo", "name": format!("T{id}"), "kind": "U"}),
        );
        for (column, name) in WORDS.iter().enumerate().take(COLUMNS_PER_TABLE) {
            add(
                "columns",
                json!({"object_id": id, "id": column, "name": name, "user_type_id": 231, "max_length": length}),
            );
        }
        for (index, name) in WORDS[..2].iter().enumerate() {
            add(
                "indexes",
                json!({"object_id": id, "id": index + 1, "name": format!("I{id}_{index}"), "kind": "nonclustered", "is_unique": true, "keys": [{"name": name}]}),
            );
        }
        add(
            "checks",
            json!({"object_id": id, "name": format!("C{id}"), "definition": "([Stock]<>N'' AND len([Tax])>(1))"}),
        );
        add(
            "foreign_keys",
            json!({
                "id": id, "name": format!("F{id}"),
                "from_id": id, "from_schema": "dbo", "from_table": format!("T{id}"), "from_column": WORDS[1],
                "to_id": id / 2, "to_schema": "dbo", "to_table": format!("T{}", id / 2), "to_column": WORDS[0],
            }),
        );
        add(
            "objects",
            json!({"id": tables + id, "schema": "dbo", "name": format!("V{id}"), "kind": "V"}),
        );
        add(
            "modules",
            json!({"object_id": tables + id, "definition": format!("CREATE VIEW V{id} AS SELECT Stock, Tax FROM dbo.T{id} WHERE Note <> ''")}),
        );
    }
    serde_json::from_str(&json!(rows).to_string()).unwrap()
}
