//! New settings for a running server: what applies at once, and what waits for a person.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::config::{Change, Settings};
use crate::error::Result;
use crate::identity::unguessable_id;

/// A file that is caught half written reads as narrower. For this long, the whole file may bring
/// back what was there before.
const GRACE: Duration = Duration::from_secs(5);

/// Whether new settings may allow more than the running ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Widen {
    /// A person asked for them.
    Now,
    OnApproval,
}

/// A change that allows more, as the person is to see it.
#[derive(Clone)]
pub struct Widening {
    /// Ties an answer to the change that the person saw.
    pub id: String,
    pub changes: Vec<String>,
}

/// How the files differ from the settings in force.
#[derive(Default)]
pub(super) struct Reloader {
    before_recent_change: Option<Earlier>,
    fault: Option<String>,
    waiting: Option<Waiting>,
    needs_restart: bool,
}

struct Earlier {
    settings: Arc<Settings>,
    replaced: Instant,
}

struct Waiting {
    settings: Settings,
    widening: Widening,
    was_asked: bool,
}

impl Widening {
    const ID_PREFIX: &str = "settings:";

    /// Tells the answer to such a question from the answer to a tool's.
    pub fn is_id(text: &str) -> bool {
        text.starts_with(Self::ID_PREFIX)
    }
}

impl Reloader {
    /// Gives as much of what the files now hold as may be applied, unless that is in force already.
    pub fn offer(
        &mut self,
        running: &Arc<Settings>,
        loaded: Result<Settings>,
        widen: Widen,
    ) -> Option<Settings> {
        self.fault = None;
        self.waiting = None;
        self.needs_restart = false;
        let mut new = match loaded {
            Ok(settings) => settings,
            Err(error) => {
                let (cause, hint) = (&error.message, &error.hint);
                tracing::error!(cause, hint, "kept the earlier settings");
                self.fault = Some(error.message);
                return None;
            }
        };
        self.needs_restart = new.keep_fixed_parts_of(running);
        if self.needs_restart {
            tracing::warn!("the settings for HTTP, logs and state change only at a restart");
        }
        let allowed = match widen {
            Widen::Now => {
                self.before_recent_change = None;
                new
            }
            Widen::OnApproval => self.hold_back_widening(running, new),
        };
        (allowed != **running).then_some(allowed)
    }

    fn hold_back_widening(&mut self, running: &Arc<Settings>, new: Settings) -> Settings {
        let approved = match self.before_recent_change.take() {
            Some(earlier) if earlier.replaced.elapsed() <= GRACE => earlier,
            _ => Earlier {
                settings: running.clone(),
                replaced: Instant::now(),
            },
        };
        let Change { safe, widening } = Change::between(&approved.settings, &new);
        self.before_recent_change = Some(approved);
        if widening.is_empty() {
            return new;
        }
        tracing::warn!(
            ?widening,
            "a change of settings waits for SIGHUP or a restart"
        );
        self.waiting = Some(Waiting {
            settings: new,
            widening: Widening {
                id: format!("{}{}", Widening::ID_PREFIX, unguessable_id()),
                changes: widening,
            },
            was_asked: false,
        });
        safe
    }

    /// The waiting change, the first time that it is asked for.
    pub fn take_unasked(&mut self) -> Option<Widening> {
        let waiting = self.waiting.as_mut()?;
        if waiting.was_asked {
            return None;
        }
        waiting.was_asked = true;
        Some(waiting.widening.clone())
    }

    /// Gives the waiting settings, if they are still the ones that the person saw.
    pub fn approve(&mut self, id: &str) -> Option<Settings> {
        if self.waiting.as_ref()?.widening.id != id {
            return None;
        }
        self.before_recent_change = None;
        Some(self.waiting.take()?.settings)
    }

    /// What a caller should know of the files. A mistake's details may name what only some roles can see.
    pub fn notice(&self, has_details: bool) -> Option<String> {
        const MISTAKE: &str =
            "The settings file has a mistake, so the earlier settings still apply.";
        // What it is may name hidden tables, so that goes only to the person and the log.
        const WAITING: &str = "A change of settings is waiting for the user, who must restart this server or send it SIGHUP.";
        let notice = match &self.fault {
            Some(fault) if has_details => return Some(format!("{MISTAKE} {fault}")),
            Some(_) => MISTAKE,
            None if self.waiting.is_some() => WAITING,
            None if self.needs_restart => "A change of settings needs a restart.",
            None => return None,
        };
        Some(notice.to_owned())
    }
}
