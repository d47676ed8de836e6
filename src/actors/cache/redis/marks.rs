//! The marks that tell a replica of another's writes.
//!
//! A mark is a random text that each write replaces: one for changes to rows, and one for DDL. A replica
//! trusts its copies only while it finds the marks that it saw last. A missing mark proves nothing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::pipe;
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::link::{LONGEST_SECONDS, Link, PREFIX};
use crate::actors::cache::handle::{Result, StoreError};
use crate::actors::cache::key::Stale;
use crate::identity::unguessable_id;
use crate::sync::locked;

const ROWS: &str = "rows";
const SCHEMA: &str = "schema";
/// After this a call goes on without its cached result, which costs it less than waiting.
pub const PATIENCE: Duration = Duration::from_millis(500);
const RETRY_EVERY: Duration = Duration::from_secs(1);

pub struct Marks {
    link: Arc<Link>,
    seen: Mutex<Seen>,
    /// A write could not be announced.
    missed: Notify,
    /// How many such writes the marks do not show yet.
    unannounced: AtomicUsize,
}

#[derive(Default, Clone, Serialize)]
pub struct Seen {
    rows: Option<String>,
    schema: Option<String>,
}

impl Marks {
    pub fn new(link: Arc<Link>) -> Self {
        Self {
            link,
            seen: Mutex::default(),
            missed: Notify::new(),
            unannounced: AtomicUsize::new(0),
        }
    }

    pub async fn announce(&self, stale: &Stale) {
        let mark = match stale {
            Stale::Rows => ROWS,
            Stale::Schema(_) => SCHEMA,
            Stale::Connection(_) => return,
        };
        if self.replace(mark).await.is_err() {
            self.unannounced.fetch_add(1, SeqCst);
            self.missed.notify_one();
        }
    }

    /// Runs for as long as the store lives. The schema's mark stands for any write.
    pub async fn announce_missed(self: Arc<Self>) {
        loop {
            self.missed.notified().await;
            loop {
                self.link.until_reachable().await;
                let covered = self.unannounced.load(SeqCst);
                if self.replace(SCHEMA).await.is_ok() {
                    self.unannounced.fetch_sub(covered, SeqCst);
                    break;
                }
                sleep(RETRY_EVERY).await;
            }
        }
    }

    /// Calls `forget` with what any replica has made stale since this was last asked. With no
    /// answer, no result can be trusted.
    pub async fn catch_up(self: &Arc<Self>, forget: impl Fn(Stale) + Clone + Send + 'static) {
        let (marks, forget_later) = (self.clone(), forget.clone());
        // It goes on by itself, so that a late answer still counts and silence starts an outage.
        let comparing = tokio::spawn(async move { marks.compare(forget_later).await });
        if !matches!(timeout(PATIENCE, comparing).await, Ok(Ok(Ok(())))) {
            forget(Stale::Rows);
        }
    }

    /// The marks as they are now, if they show every write.
    pub async fn current(&self) -> Option<Seen> {
        if self.unannounced.load(SeqCst) > 0 {
            return None;
        }
        let marks = self.read().await.ok()?;
        (marks.rows.is_some() && marks.schema.is_some()).then_some(marks)
    }

    async fn read(&self) -> Result<Seen> {
        let mut commands = pipe();
        // A full Redis refuses to make a mark, but still gives those that it has.
        commands.ignore_errors();
        for name in [ROWS, SCHEMA].map(name_of) {
            commands.cmd("SET").arg(&name).arg(unguessable_id());
            commands.arg("NX").arg("EX").arg(LONGEST_SECONDS).ignore();
            commands.cmd("GET").arg(&name);
        }
        let (rows, schema) = self.link.run(&commands, 0).await?;
        Ok(Seen { rows, schema })
    }

    async fn compare(&self, forget: impl FnOnce(Stale)) -> Result<()> {
        let Seen { rows, schema } = self.read().await?;
        let mut seen = locked(&self.seen);
        if schema.is_none() || schema != seen.schema {
            forget(Stale::Schema(None));
        } else if rows.is_none() || rows != seen.rows {
            forget(Stale::Rows);
        }
        *seen = Seen { rows, schema };
        Ok(())
    }

    async fn replace(&self, mark: &str) -> Result<()> {
        let name = name_of(mark);
        let mut commands = pipe();
        commands.cmd("DEL").arg(&name);
        commands.cmd("SET").arg(&name).arg(unguessable_id());
        commands.arg("EX").arg(LONGEST_SECONDS);
        match self.link.run(&commands, 0).await {
            // A full Redis has still deleted the old mark, which is enough.
            Err(StoreError::Full) => Ok(()),
            outcome => outcome,
        }
    }
}

fn name_of(mark: &str) -> String {
    format!("{PREFIX}:{mark}")
}
