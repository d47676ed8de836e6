//! What a session of the scripted server remembers, and the rules by which it refuses a request. Each rule is one
//! that SQL Server has been captured following (the replies of 2022 and 2025 in mirek/msduck), or that its manual gives.

use serde_json::json;

use super::tokens::{self, COLLATION, Reply, Step};
use super::wire::{BulkLoad, Request};

pub const READ_COMMITTED: usize = 2;
/// From level 1 on.
const LEVELS: [&str; 5] = [
    "READ UNCOMMITTED",
    "READ COMMITTED",
    "REPEATABLE READ",
    "SERIALIZABLE",
    "SNAPSHOT",
];

pub struct Session {
    pub id: usize,
    /// A plain batch sets it until it is set again, and a reset keeps it. A call's ends with the call.
    pub isolation: usize,
    /// A reset clears it, unless the server is told to be faulty.
    pub date_first: Option<String>,
    /// The types of the latest table that was made for staging.
    staged_types: Vec<String>,
    /// The types that `INSERT BULK` gave for the rows which must follow it.
    declared_types: Vec<String>,
}

pub fn login_time_of(session_id: usize) -> String {
    format!("2024-01-01T00:00:00.{session_id:03}")
}

impl Session {
    pub fn new(id: usize) -> Self {
        Self {
            id,
            isolation: READ_COMMITTED,
            date_first: None,
            staged_types: Vec::new(),
            declared_types: Vec::new(),
        }
    }

    /// Takes in a request, and gives the reply if a rule decides it.
    pub fn follow(&mut self, request: &Request) -> Option<Reply> {
        let sql = &request.sql;
        if !request.wrapper.is_empty() {
            return refuse_late_snapshot(request);
        }
        if let Some((_, level)) = sql.rsplit_once("ISOLATION LEVEL ") {
            self.isolation = 1 + LEVELS.iter().position(|it| level.starts_with(it))?;
        }
        if let Some((_, day)) = sql.rsplit_once("SET DATEFIRST ") {
            self.date_first = Some(day.to_owned());
        }
        if sql.starts_with("CREATE TABLE #given") {
            if !self.staged_types.is_empty() && sql.contains("#given1 ") {
                return Some(tokens::error(
                    2_714,
                    "There is already an object named #given1.",
                ));
            }
            self.staged_types = types_in(sql);
        } else if sql.starts_with("DROP TABLE #given") {
            self.drop_temporary_tables();
        } else if sql.starts_with("INSERT BULK") {
            self.declared_types = types_in(sql);
        } else if sql.starts_with("SELECT TOP 0 * FROM #given") {
            return Some(self.staged_columns());
        } else {
            return None;
        }
        Some(Reply::default())
    }

    pub fn drop_temporary_tables(&mut self) {
        self.staged_types.clear();
    }

    pub fn state(&self) -> Reply {
        tokens::table(
            &["isolation", "date_first", "login_time"],
            json!([[self.isolation, self.date_first, login_time_of(self.id)]]),
        )
    }

    /// A column that is `max` in the statement or in the table must be `max` on the wire.
    pub fn refuse_load(&self, load: &BulkLoad) -> Option<Reply> {
        let is_max = |types: &[String], at: usize| types[at].ends_with("(max)");
        let wrong = (0..load.is_chunked.len()).find(|&at| {
            let needs_chunks = is_max(&self.declared_types, at) || is_max(&self.staged_types, at);
            needs_chunks && !load.is_chunked[at]
        })?;
        let message = format!(
            "Invalid column type from bcp client for colid {}.",
            wrong + 1
        );
        Some(tokens::error(4_816, &message))
    }

    fn staged_columns(&self) -> Reply {
        let type_info = |sql_type: &str| match sql_type {
            "int" => vec![0x26, 4],
            "bigint" => vec![0x26, 8],
            "bit" => vec![0x68, 1],
            "float" => vec![0x6D, 8],
            "varbinary(max)" => vec![0xA5, 0xFF, 0xFF],
            "nvarchar(max)" => tokens::nvarchar_max(),
            bounded => {
                let length: u16 = bounded["nvarchar(".len()..bounded.len() - 1]
                    .parse()
                    .unwrap();
                // The wire gives a length in bytes.
                [&[0xE7], &(2 * length).to_le_bytes()[..], &COLLATION].concat()
            }
        };
        let columns: Vec<_> = self
            .staged_types
            .iter()
            .map(|it| ("c", type_info(it)))
            .collect();
        tokens::step(Step::Tokens(tokens::metadata(&columns)))
    }
}

/// A transaction cannot change to snapshot isolation once it has begun.
fn refuse_late_snapshot(request: &Request) -> Option<Reply> {
    let (before, _) = request.wrapper.split_once("BEGIN TRANSACTION")?;
    let is_late = request.sql.contains("LEVEL SNAPSHOT") && !before.contains("LEVEL SNAPSHOT");
    is_late.then(|| {
        tokens::error(
            3_951,
            "The transaction did not start in snapshot isolation.",
        )
    })
}

/// The second word of each item in a list of columns.
fn types_in(sql: &str) -> Vec<String> {
    let list = &sql[sql.find('(').unwrap() + 1..sql.rfind(')').unwrap()];
    let type_of = |column: &str| column.split(' ').nth(1).unwrap().to_owned();
    list.split(", ").map(type_of).collect()
}
