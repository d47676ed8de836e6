//! Keeps a wrong password from locking the account. Each login has one gate for all its
//! databases, so where callers log in as themselves, one's refusal never reaches another.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::rules::{PoolKey, Rules};
use crate::actors::delay::Delays;
use crate::driver::{Failure, Meaning};

/// Past this many in a row, the password has more likely changed than the databases are closed.
const MAX_REFUSED_DATABASES: usize = 3;

/// A refusal that is repeated without asking the server.
#[derive(Debug, Clone, PartialEq)]
pub struct Cooldown {
    pub refusal: Failure,
    pub until: Instant,
    /// The fingerprint of the password that was refused. Another one may be tried at once.
    pub password: Option<u64>,
}

pub(super) struct Gate {
    own_database: Option<Arc<str>>,
    uses_token: bool,
    /// Whether the latest word on the credentials was that they are right.
    is_proven: bool,
    opened: HashSet<PoolKey>,
    /// For every database, with the key that was refused.
    general: Option<(PoolKey, Cooldown)>,
    by_database: HashMap<PoolKey, Cooldown>,
    delays: Delays,
}

impl Gate {
    pub fn new(rules: &Rules) -> Self {
        Self {
            own_database: rules.own_database.clone(),
            uses_token: rules.uses_token,
            is_proven: false,
            opened: HashSet::new(),
            general: None,
            by_database: HashMap::new(),
            delays: Delays::new(Duration::from_secs(4), Duration::from_secs(60)),
        }
    }

    pub fn is_proven(&self) -> bool {
        self.is_proven
    }

    pub fn cooldown(&self, key: &PoolKey, now: Instant) -> Option<Cooldown> {
        // A contained user is refused by every database but its own, which so gets a try of its own.
        let is_own = key.database == self.own_database;
        let general = self
            .general
            .iter()
            .filter(|(refused, _)| !is_own || refused == key);
        let mut cooldowns = general
            .map(|(_, cooldown)| cooldown)
            .chain(self.by_database.get(key));
        cooldowns.find(|cooldown| cooldown.until > now).cloned()
    }

    pub fn note_success(&mut self, key: &PoolKey) {
        self.is_proven = true;
        self.opened.insert(key.clone());
        self.general = None;
        self.by_database.clear();
        self.delays.reset();
    }

    /// Starts a cooldown, and returns the failure as callers are to see it.
    ///
    /// Azure answers 18456, as to a wrong password, where a contained or Entra ID user does not
    /// exist in one database.
    pub fn note_refusal(
        &mut self,
        key: &PoolKey,
        refusal: Failure,
        password: Option<u64>,
        now: Instant,
    ) -> Failure {
        let until = now + self.delays.advance();
        let is_probably_right = self.is_proven && self.by_database.len() < MAX_REFUSED_DATABASES;
        // A token cannot lock an account.
        let may_fail_alone = self.uses_token || (is_probably_right && !self.opened.contains(key));
        match refusal.server_error() {
            Some(error) if may_fail_alone && error.meaning() == Meaning::LoginFailed => {
                let refusal = Failure::DatabaseRefused {
                    database: key.database.as_deref().unwrap_or("master").to_owned(),
                    error: error.clone(),
                };
                if self.uses_token {
                    self.by_database.retain(|_, cooldown| cooldown.until > now);
                }
                let cooldown = Cooldown {
                    refusal: refusal.clone(),
                    until,
                    password,
                };
                self.by_database.insert(key.clone(), cooldown);
                refusal
            }
            _ => {
                self.is_proven = false;
                let cooldown = Cooldown {
                    refusal: refusal.clone(),
                    until,
                    password,
                };
                self.general = Some((key.clone(), cooldown));
                refusal
            }
        }
    }
}
