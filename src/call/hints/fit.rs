//! Fits an error's hint to the call that failed.
//!
//! The guard and the driver serve every tool, and their hints are written for a query. Only here is
//! it known which arguments the tool takes, and which other tools the caller can see.

use std::sync::Arc;

use super::driver::OVERFLOW;
use crate::call::arguments::{BACKGROUND, Checked, TIMEOUT};
use crate::call::{Client, Needs, Tool};
use crate::config::{MAX_TIMEOUT_SECONDS, Settings};
use crate::driver::Meaning;
use crate::error::{Code, Error};
use crate::quirks::babelfish;

const LOCKED: &str = "Another session holds a lock. Repeat the call once it has finished; mssql_diagnose with topic \
    activity shows which it is. Only the user can lengthen the wait, with MSSQL_LOCK_TIMEOUT.";

/// What hints depend on in one call, beside its tool.
#[derive(Clone, Copy)]
pub struct Hints {
    /// The tool's costly flag, if the call set it.
    costly_flag: Option<&'static str>,
    time: Time,
    /// A call that gives a query runs its own SQL, whatever its tool is.
    has_own_query: bool,
}

/// Where a call's deadline came from.
#[derive(Clone, Copy, PartialEq)]
enum Time {
    Usual,
    Longest,
    OfCommand,
    OfJob,
    /// A job that its own `timeout` has cut short.
    OfShortJob,
}

struct Fitting<'a> {
    hints: Hints,
    tool: &'a Tool,
    settings: &'a Settings,
}

impl Hints {
    pub fn for_call(tool: &Tool, arguments: &Checked, client: &Client, is_job: bool) -> Self {
        let timeout = arguments.get(&TIMEOUT.name);
        let time = if is_job && timeout.is_null() {
            Time::OfJob
        } else if is_job {
            Time::OfShortJob
        } else if client.ends_with_call && timeout.is_null() {
            Time::OfCommand
        } else if *timeout == MAX_TIMEOUT_SECONDS {
            Time::Longest
        } else {
            Time::Usual
        };
        let costly_flag = tool.advice.costly_flag;
        Self {
            costly_flag: costly_flag.filter(|flag| *arguments.get(flag) == true),
            time,
            has_own_query: ["query", "then_query"]
                .iter()
                .any(|it| !arguments.get(it).is_null()),
        }
    }

    pub fn fit(self, error: Error, tool: &Tool, tools: &[Arc<Tool>], settings: &Settings) -> Error {
        // A job's error was fitted to the call that began it.
        if error.job.is_some() {
            return error;
        }
        let fitting = Fitting {
            hints: self,
            tool,
            settings,
        };
        let hint = fitting.for_cause(&error);
        let hint = fitting.without_absent_arguments(&hint, tools);
        error.with_hint(without_unlisted_tools(hint, tools, settings))
    }
}

impl Fitting<'_> {
    fn for_cause(&self, error: &Error) -> String {
        let meaning = error.meaning().unwrap_or(Meaning::Other);
        let is_lock_timeout =
            meaning == Meaning::LockTimeout || babelfish::is_lock_timeout(&error.message);
        // A missing permission or a violated constraint has the same remedy, whoever wrote the SQL.
        let is_about_the_text = !meaning.is_missing_permission() && !meaning.is_violation();
        let lacks_variable = meaning == Meaning::UndeclaredVariable && !self.tool.takes("params");
        let when_refused = self
            .tool
            .advice
            .when_refused
            .filter(|_| !self.hints.has_own_query && !error.keeps_hint);
        match (error.code, when_refused) {
            (Code::Timeout | Code::SqlError, _) if is_lock_timeout => LOCKED.to_owned(),
            (Code::Timeout, _) if error.is_deadline() => self.for_deadline(),
            _ if error.is_late => format!("{} {}", error.hint, self.for_deadline()),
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
        if let Some(flag) = self.hints.costly_flag {
            sentences.push(format!("It is quicker without `{flag}`."));
        }
        sentences.extend(self.tool.advice.when_slow.map(str::to_owned));
        let has_jobs = self.settings.job_timeout.is_some();
        let may_be_job = self.tool.takes(&BACKGROUND.name) && self.tool.target.is_none();
        sentences.push(match self.hints.time {
            Time::OfJob => "Only the user can give jobs more time, with MSSQL_JOB_TIMEOUT.",
            Time::OfShortJob => "For a job's whole time, leave out `timeout`.",
            Time::OfCommand => "For more time, raise --query-timeout.",
            _ if !self.tool.takes(&TIMEOUT.name) => {
                "Only the user can allow more time, with MSSQL_REQUEST_TIMEOUT."
            }
            Time::Usual if may_be_job && has_jobs => {
                "For more time, raise `timeout`, or set `background` to run it as a job."
            }
            Time::Usual if may_be_job => {
                "For more time, raise `timeout`. Past 300 s it needs a job, which only the user can allow, with MSSQL_JOB_TIMEOUT."
            }
            Time::Usual => "For more time, raise `timeout`.",
            Time::Longest if may_be_job && has_jobs => {
                "For more time, set `background` in place of `timeout`, to run it as a job."
            }
            Time::Longest if may_be_job => {
                "Only a job can have more time, and only the user can allow jobs, with MSSQL_JOB_TIMEOUT."
            }
            Time::Longest => "No call can have more time.",
        }.to_owned());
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
            "This needs a tool that is turned off. Only the user can turn it on, with {}.",
            tool.missing_setting(settings)
        ));
    }
    sentences.join(" ")
}
