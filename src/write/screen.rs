//! Keeps masked values and hidden names out of what a write reports.

use super::target::Target;
use crate::db::{rows, sources};
use crate::driver::{Meaning, Written};
use crate::error::{Code, Error};
use crate::halt::Halt;
use crate::privacy::{Hidden, Purpose, STALE};

const WITHHELD: &str =
    "Under the privacy rules, rows and messages are withheld from a write that may fire triggers.";
const OVERTAKEN: &str = "Under the privacy rules, rows and messages are withheld, since the schema may have changed while this ran.";

impl Target<'_> {
    pub(super) async fn screen(&self, mut written: Written) -> Written {
        let output = &mut written.output;
        let is_silent = output.sets.is_empty() && output.remarks.messages.is_empty();
        if is_silent && written.later.is_none() {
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
        written.later = None;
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
        let has_rules = self.database.policy().privacy.has_rules();
        let (true, Some(number)) = (has_rules, error.number) else {
            return error;
        };
        if error.halt == Some(Halt::SchemaChanged) {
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
        if let Ok(hidden) = hidden
            && let Some(constraint) = self.constraint_in(&error.message, &hidden)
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
