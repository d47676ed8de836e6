//! Fits an error's hint to the call that failed.
//!
//! The guard and the driver serve every tool, and their hints are written for a query. Only here is
//! it known which arguments the tool takes, and which other tools the caller can see.

use std::sync::Arc;

use super::driver::OVERFLOW;
use crate::call::arguments::{Checked, TIMEOUT};
use crate::call::{Needs, Tool};
use crate::config::{MAX_TIMEOUT_SECONDS, Settings};
use crate::driver::Meaning;
use crate::error::{Code, Error};
use crate::quirks::babelfish;

const LOCKED: &str = "Another session holds a lock. Repeat the call once it has finished; mssql_diagnose with topic \
    activity shows which it is. Only the user can lengthen the wait, with MSSQL_LOCK_TIMEOUT.";

/// What hints depend on, in one call of one tool.
pub struct Hints<'a> {
    tool: &'a Tool,
    /// The tool's costly flag, if the call set it.
    costly_flag: Option<&'static str>,
    has_longest_timeout: bool,
    /// For SQL that the tool wrote. A call that gives a `query` runs its own.
    when_refused: Option<&'static str>,
}

impl<'a> Hints<'a> {
    pub fn for_call(tool: &'a Tool, arguments: &Checked) -> Self {
        Self {
            tool,
            costly_flag: tool
                .advice
                .costly_flag
                .filter(|flag| *arguments.get(flag) == true),
            when_refused: tool
                .advice
                .when_refused
                .filter(|_| arguments.get("query").is_null()),
            has_longest_timeout: *arguments.get(&TIMEOUT.name) == MAX_TIMEOUT_SECONDS,
        }
    }

    pub fn fit(&self, error: Error, tools: &[Arc<Tool>], settings: &Settings) -> Error {
        let hint = self.for_cause(&error);
        let hint = self.without_absent_arguments(&hint, tools);
        error.with_hint(without_unlisted_tools(hint, tools, settings))
    }

    fn for_cause(&self, error: &Error) -> String {
        let meaning = error.meaning().unwrap_or(Meaning::Other);
        let is_lock_timeout =
            meaning == Meaning::LockTimeout || babelfish::is_lock_timeout(&error.message);
        // A missing permission or a violated constraint has the same remedy, whoever wrote the SQL.
        let is_about_the_text = !meaning.is_missing_permission() && !meaning.is_violation();
        let lacks_variable = meaning == Meaning::UndeclaredVariable && !self.tool.takes("params");
        match (error.code, self.when_refused) {
            (Code::Timeout | Code::SqlError, _) if is_lock_timeout => LOCKED.to_owned(),
            (Code::Timeout, _) if error.is_deadline() => self.for_deadline(),
            (Code::SqlError, Some(advice)) if is_about_the_text => advice.to_owned(),
            (Code::SqlError, _) if lacks_variable => {
                "Declare the variable, or write its value in its place.".to_owned()
            }
            (Code::SqlError, _) if babelfish::is_overflow(&error.message) => OVERFLOW.to_owned(),
            _ => error.hint.clone(),
        }
    }

    /// How to ask for less, how to learn why it was slow, and how to get more time.
    fn for_deadline(&self) -> String {
        let mut sentences = Vec::new();
        if let Some(flag) = self.costly_flag {
            sentences.push(format!("It is quicker without `{flag}`."));
        }
        sentences.extend(self.tool.advice.when_slow.map(str::to_owned));
        let more_time = if !self.tool.takes(&TIMEOUT.name) {
            "Only the user can allow more time, with MSSQL_REQUEST_TIMEOUT."
        } else if self.has_longest_timeout {
            "No call can have more time."
        } else {
            "For more time, raise `timeout`."
        };
        sentences.push(more_time.to_owned());
        sentences.join(" ")
    }

    /// Drops each sentence that offers an argument which only other tools take.
    fn without_absent_arguments(&self, hint: &str, tools: &[Arc<Tool>]) -> String {
        let is_absent =
            |word: &str| !self.tool.takes(word) && tools.iter().any(|other| other.takes(word));
        let offers_absent = |sentence: &str| sentence.split('`').skip(1).step_by(2).any(is_absent);
        let kept: String = hint
            .split_inclusive(". ")
            .filter(|sentence| !offers_absent(sentence))
            .collect();
        kept.trim_end().to_owned()
    }
}

/// Drops each clause that advises a tool which cannot be called. Where the tool is the only way to do what was asked,
/// the hint says which setting turns it on.
fn without_unlisted_tools(hint: String, tools: &[Arc<Tool>], settings: &Settings) -> String {
    let unlisted_in = |text: &str| {
        let mut all = tools.iter();
        all.find(|tool| text.contains(&tool.name) && !tool.is_listed(settings))
    };
    let Some(tool) = unlisted_in(&hint) else {
        return hint;
    };
    let mut sentences = Vec::new();
    for sentence in hint.split_inclusive(". ") {
        let clauses = sentence.trim_end().split("; ");
        let kept: Vec<&str> = clauses.take_while(|it| unlisted_in(it).is_none()).collect();
        match kept.join("; ") {
            none if none.is_empty() => {}
            whole if whole == sentence.trim_end() => sentences.push(whole),
            start => sentences.push(start + "."),
        }
    }
    if sentences.is_empty() || tool.needs != Needs::Nothing {
        sentences.push(format!(
            "The tool for that is turned off. Only the user can turn it on, with {}.",
            tool.missing_setting(settings)
        ));
    }
    sentences.join(" ")
}
