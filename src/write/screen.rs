//! Keeps masked values and hidden names out of what a write reports.

use std::sync::Arc;

use crate::call::{Call, Confirmation};
use crate::db::{Database, privacy, rows, sources};
use crate::driver::{Meaning, Server, Written};
use crate::error::{Code, Error, Result};
use crate::privacy::{Exposure, Hidden, Purpose, STALE};

const WITHHELD: &str =
    "Under the privacy rules, rows and messages are withheld from a write that may fire triggers.";
const OVERTAKEN: &str = "Under the privacy rules, rows and messages are withheld, since the schema may have changed while this ran.";

/// The database that a write goes to, with what the privacy rules found in the write.
pub struct Target<'a> {
    pub call: &'a Call,
    pub database: &'a Database,
    pub server: Arc<Server>,
    pub exposure: Exposure,
    purpose: Purpose,
}

impl<'a> Target<'a> {
    /// Refuses a write that the rules forbid.
    pub(super) async fn of(call: &'a Call, batches: &[&str], purpose: Purpose) -> Result<Self> {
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

    pub(super) fn is_masked(&self, table_id: i32, column: &str) -> bool {
        let masked = self.exposure.masked.get(&table_id);
        masked.is_some_and(|columns| columns.iter().any(|masked| masked == column))
    }

    pub(super) async fn screen(&self, mut written: Written) -> Written {
        let output = &mut written.output;
        if output.sets.is_empty() && output.remarks.messages.is_empty() {
            return written;
        }
        let reason = if self.exposure.has_unjudged_code && self.purpose == Purpose::Change {
            WITHHELD
        } else if self.may_have_met_a_change().await {
            OVERTAKEN
        } else {
            return written;
        };
        output.sets.clear();
        output.remarks.messages = vec![reason.to_owned()];
        written
    }

    /// A write can wait for another session's change to a table, and then meet a column that is new.
    async fn may_have_met_a_change(&self) -> bool {
        let check = rows::require_unchanged(self.database, &self.exposure.precondition);
        !self.exposure.changes_schema && Box::pin(check).await.is_err()
    }

    /// A server's message can quote a key or a value, so only its number and constraint are kept.
    pub(super) async fn screen_error(&self, error: Error) -> Error {
        let Some(number) = error
            .number
            .filter(|_| self.database.policy().privacy.has_rules())
        else {
            return error;
        };
        if error.message.contains(STALE) {
            return Error::new(Code::Busy, STALE, "Nothing was written. Preview it again.");
        }
        let hidden = sources::hidden(self.database).await;
        let names_hidden = hidden
            .as_ref()
            .map_or(true, |hidden| hidden.is_named_in(&error.message));
        let may_quote_values = self.exposure.has_unjudged_code
            || !self.exposure.masked.is_empty()
            || self.may_have_met_a_change().await;
        if !names_hidden && (!may_quote_values || is_about_names(Meaning::of(number))) {
            return error;
        }
        let mut message = match error.code {
            Code::OutcomeUnknown => format!(
                "The write was sent, but whether it was applied is unknown. The server gave error {number}"
            ),
            _ => format!("The server refused the write with error {number}"),
        };
        if let Some(constraint) = hidden
            .ok()
            .and_then(|hidden| self.constraint_in(&error.message, &hidden))
        {
            message += &format!(", on {constraint}");
        }
        message += ". Its text is withheld under the privacy rules.";
        Error { message, ..error }
    }

    /// Only a name from the catalog is given, since any other part of the message may be a value.
    fn constraint_in(&self, message: &str, hidden: &Hidden) -> Option<&String> {
        let message = message.to_lowercase();
        let names = self.exposure.constraints.iter();
        let named = names
            .filter(|name| message.contains(&name.to_lowercase()) && !hidden.is_named_in(name));
        named.max_by_key(|name| name.len())
    }
}

fn is_about_names(meaning: Meaning) -> bool {
    meaning.is_missing_permission()
        || matches!(
            meaning,
            Meaning::UnknownColumn
                | Meaning::UnknownObject
                | Meaning::UndeclaredVariable
                | Meaning::LockTimeout
                | Meaning::DeadlockVictim
        )
}
