//! Whether Query Store is recording, and what would make it.

use serde::Deserialize;

use super::check::CheckRun;
use crate::catalog::{Query, before_2016, impl_row, query};
use crate::driver::Server;
use crate::error::Result;

pub const STATE: Query<State> = query!(diagnosis, "query_store_state").unless(lacks_query_store);
pub const RECORDED: Query<Recorded> =
    query!(diagnosis, "query_store_period").unless(lacks_query_store);

// The values of `actual_state`.
const READ_WRITE: u8 = 2;
const ERROR: u8 = 3;
const CAPTURING_ON_SECONDARY: u8 = 4;

// The bits of `readonly_reason`.
const DATABASE_READ_ONLY: i64 = 1;
const SINGLE_USER: i64 = 2;
const EMERGENCY: i64 = 4;
const SECONDARY: i64 = 8;
const STORE_FULL: i64 = 65_536;
const TOO_MANY_STATEMENTS: i64 = 131_072;
const FLUSHING: i64 = 262_144;
const DATABASE_FULL: i64 = 524_288;

#[derive(Deserialize)]
pub struct State {
    actual_state: u8,
    readonly_reason: Option<i64>,
    used_mb: Option<i64>,
    most_mb: Option<i64>,
}

#[derive(Deserialize)]
pub struct Recorded {
    starts: Option<String>,
    ends: Option<String>,
}

impl_row!(State, about nothing);
impl_row!(Recorded, about nothing);

pub fn lacks_query_store(server: &Server) -> Option<&'static str> {
    let reason = "It needs Query Store, which came with SQL Server 2016.";
    before_2016(server).and(Some(reason))
}

/// Notes the period that a check covers, and a gap if Query Store is not recording. Gives whether it is.
pub(super) fn note_coverage(run: &mut CheckRun) -> Result<bool> {
    let recorded = run
        .rows(&RECORDED)?
        .pop()
        .and_then(|it| it.starts.zip(it.ends));
    run.covers =
        recorded.map(|(starts, ends)| format!("From {starts} to {ends}, as Query Store has it."));
    let obstacle = match run.rows(&STATE)?.pop() {
        Some(state) if state.is_recording() => {
            if run.covers.is_none() {
                run.add_gap("Query Store has no record of this period.", None);
            }
            return Ok(true);
        }
        Some(state) => state.obstacle(&run.database()),
        None => "This database cannot have a Query Store.".to_owned(),
    };
    run.add_gap(obstacle, None);
    Ok(false)
}

impl State {
    pub fn is_recording(&self) -> bool {
        self.actual_state == READ_WRITE
    }

    /// Why it is not recording, and the remedy. `database` is quoted.
    pub fn obstacle(&self, database: &str) -> String {
        let has = |bit: i64| self.readonly_reason.unwrap_or(0) & bit != 0;
        let set = format!("ALTER DATABASE {database} SET QUERY_STORE");
        if has(SECONDARY) || self.actual_state == CAPTURING_ON_SECONDARY {
            return "This is a secondary replica, whose Query Store is a copy of the primary's. \
                Ask on the primary, and force any plan there."
                .to_owned();
        }
        let cause = if has(DATABASE_READ_ONLY) {
            "It cannot while the database is read-only.".to_owned()
        } else if has(SINGLE_USER | EMERGENCY) {
            "It cannot while the database is in single-user or emergency mode.".to_owned()
        } else if has(DATABASE_FULL) {
            "The database has reached its size limit. Free some space, or raise the limit."
                .to_owned()
        } else if has(STORE_FULL) {
            let size = 2 * self.used_mb.max(self.most_mb).unwrap_or(0);
            format!(
                "It is full. A DBA can give it room: {set} (MAX_STORAGE_SIZE_MB = {size}, OPERATION_MODE = READ_WRITE);"
            )
        } else if has(TOO_MANY_STATEMENTS) {
            "It holds more statements than its memory allows. A DBA can remove some with sp_query_store_remove_query."
                .to_owned()
        } else if has(FLUSHING) {
            "It starts again by itself, once it has written what it holds in memory.".to_owned()
        } else if self.actual_state == ERROR {
            format!(
                "It has failed. A DBA can turn it off and run sp_query_store_consistency_check, or else empty it: {set} CLEAR; Then turn it on."
            )
        } else {
            format!("A DBA can start it: {set} = ON (OPERATION_MODE = READ_WRITE);")
        };
        format!("Query Store is not recording. {cause}")
    }
}
