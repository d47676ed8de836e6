//! The database that a write goes to, and how many rows it may change there.

use std::sync::Arc;

use crate::call::{Call, Confirmation};
use crate::db::{Database, privacy};
use crate::driver::Server;
use crate::error::{Code, Error, Result};
use crate::privacy::{Exposure, Purpose};
use crate::tsql::Outline;

pub struct Target<'a> {
    pub call: &'a Call,
    pub database: &'a Database,
    pub server: Arc<Server>,
    /// What the privacy rules found in the write.
    pub exposure: Exposure,
    pub(super) purpose: Purpose,
}

impl<'a> Target<'a> {
    /// Refuses a write that the privacy rules forbid.
    pub(super) async fn of(
        call: &'a Call,
        batches: &[Arc<Outline>],
        purpose: Purpose,
    ) -> Result<Self> {
        let database = call.database()?;
        Ok(Self {
            call,
            database,
            server: database.server().await?,
            exposure: privacy::judge_write(database, batches, purpose).await?,
            purpose,
        })
    }

    /// The most rows that this call could be allowed to change.
    pub fn row_limit(&self) -> u64 {
        match self.call.client.confirmation {
            Confirmation::CannotAsk => self.database.policy().max_write_rows,
            _ => self.database.policy().max_confirmed_rows,
        }
    }

    pub(super) fn require_within_limit(&self, rows: u64) -> Result<()> {
        if rows > self.row_limit() {
            return Err(self.over_cap(&rows.to_string()));
        }
        Ok(())
    }

    /// `rows` is their number, or words such as "at least 101".
    pub(super) fn over_cap(&self, rows: &str) -> Error {
        let policy = self.database.policy();
        let mut hint = "If that is more than was meant, narrow it. If not, tell the user: only they can raise \
            MSSQL_MAX_WRITE_ROWS, or MSSQL_MAX_CONFIRMED_ROWS, up to which they can approve a previewed write."
            .to_owned();
        if policy.max_confirmed_rows > self.row_limit() {
            hint += " This client cannot ask them for that approval.";
        }
        let cap = policy.max_write_rows;
        let message =
            format!("This write touches {rows} rows, and the cap is {cap}. Nothing was written.");
        Error::new(Code::RowLimit, message, hint)
    }

    pub(super) fn is_masked(&self, table_id: i32, column: &str) -> bool {
        let masked = self.exposure.masked.get(&table_id);
        masked.is_some_and(|columns| columns.iter().any(|masked| masked == column))
    }
}
