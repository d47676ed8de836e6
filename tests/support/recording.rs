//! Replays what a live engine answered about TestDB, so that the catalog tests also run without one.
//! After a change to catalog SQL, `scripts/test record` writes the file anew.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use mssql_mcp::call::{Params, Service};
use mssql_mcp::catalog::Source;
use mssql_mcp::db::sources::unfiltered;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::OnceCell;

use super::tokens::{self, Reply};
use super::wire::Request;
use super::{live, repository};

const FILE: &str = "test-data/recorded-catalog.jsonl";

static ANSWERS: LazyLock<Mutex<BTreeMap<String, Value>>> = LazyLock::new(|| {
    let text = std::fs::read_to_string(repository(FILE)).unwrap_or_default();
    let entries = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    Mutex::new(
        entries
            .map(|entry| (entry["request"].as_str().unwrap().to_owned(), entry))
            .collect(),
    )
});

pub fn replay(request: &Request) -> Option<Reply> {
    replay_with(request, &[])
}

/// The same, with other values, for what the recorded engine does not have. Each goes in every cell of a column, or with
/// `column=text` in those that hold that text.
pub fn replay_with(request: &Request, changed: &[(&str, Value)]) -> Option<Reply> {
    // The recorded engine has no memory-optimized tables, and so refuses their hint.
    let request = &Request {
        sql: request.sql.replace(" WITH (SNAPSHOT)", ""),
        ..request.clone()
    };
    let (key, mut answers) = (key_of(request), ANSWERS.lock().unwrap());
    if !answers.contains_key(&key) && std::env::var_os("MSSQL_TEST_RECORD").is_some() {
        answers.insert(key.clone(), record(request, &key));
        std::fs::write(
            repository(FILE),
            answers
                .values()
                .map(|entry| format!("{entry}\n"))
                .collect::<String>(),
        )
        .unwrap();
    }
    let entry = answers.get(&key)?;
    let Some(sets) = entry["sets"].as_array() else {
        return Some(tokens::error(
            entry["number"].as_u64()? as u32,
            entry["error"].as_str()?,
        ));
    };
    let table = |set: &Value| {
        let columns = set["columns"].as_array().unwrap().iter();
        let columns: Vec<&str> = columns.filter_map(Value::as_str).collect();
        let mut rows = set["rows"].clone();
        for (place, value) in changed {
            let (name, old) = place.split_once('=').unwrap_or((place, ""));
            let Some(at) = columns.iter().position(|column| *column == name) else {
                continue;
            };
            for row in rows.as_array_mut().unwrap() {
                if old.is_empty() || row[at] == old {
                    row[at] = value.clone();
                }
            }
        }
        tokens::table(&columns, rows)
    };
    Some(sets.iter().map(table).fold(Reply::default(), Reply::and))
}

/// FNV-1a of the text without its spacing, then its start and its parameters for whoever reads the file.
fn key_of(request: &Request) -> String {
    let words: Vec<_> = request.sql.split_whitespace().collect();
    let text = words.join(" ");
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!(
        "{} {hash:016x} {}",
        text.chars().take(40).collect::<String>(),
        Value::from_iter(request.params.values().cloned())
    )
}

fn record(request: &Request, key: &str) -> Value {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static SERVICE: OnceCell<Arc<Service>> = OnceCell::const_new();
    let fetch = async {
        let service = SERVICE
            .get_or_init(async || {
                live::settings("TestDB")
                    .await
                    .service(mssql_mcp::tools::all())
            })
            .await;
        let params: Params = serde_json::from_value(request.params.clone().into()).unwrap();
        let mut params = params.typed(0).unwrap();
        for param in &mut params {
            let prefix = format!("{} ", param.name);
            let declared = request
                .declarations
                .split('@')
                .find_map(|declaration| declaration.strip_prefix(&prefix));
            param.sql_type = declared.unwrap().trim_end_matches([',', ' ']).to_owned();
        }
        unfiltered(&live::database_of(service))
            .fetch(&request.sql, &params)
            .await
    };
    match RUNTIME.block_on(fetch) {
        Ok(output) => {
            let sets = output.sets.iter().map(|set| json!({"columns": set.columns.iter().map(|it| &it.name).collect::<Vec<_>>(), "rows": set.rows}));
            json!({"request": key, "sets": sets.collect::<Vec<_>>()})
        }
        Err(error) => {
            json!({"request": key, "number": error.number.expect("a server's error"), "error": error.message})
        }
    }
}
