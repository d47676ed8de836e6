//! Handles in Redis, where every replica finds them.
//!
//! A handle is a hash with a field for each part. A sorted set lists one caller's handles of one
//! kind, so that the oldest can go when they take too much room. Every key expires.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use redis::{InfoDict, Pipeline, RedisResult, pipe};
use tokio_util::task::AbortOnDropHandle;

use super::link::{IS_CLUSTER, LONGEST_SECONDS, Link, PREFIX};
use super::marks::Marks;
use crate::actors::cache::handle::{
    Handle, HandleKey, HandleKind, Result, Store, StoreError, require_within,
};
use crate::config::Secret;
use crate::identity::{Caller, Rights};
use crate::json;
use crate::sync::locked;

const TRIM: &str = include_str!("trim.lua");
const RIGHTS: &str = "rights";
const MAX_HANDLES: usize = 1_000;
/// These are dropped to keep room for the rest, in this order.
const GIVING_WAY: [HandleKind; 4] = [
    HandleKind::Result,
    HandleKind::Pages,
    HandleKind::Plan,
    HandleKind::JobReply,
];
const TRIAL_LIFETIME: Duration = Duration::from_secs(60);

pub struct RedisStore {
    pub marks: Arc<Marks>,
    link: Arc<Link>,
    /// As Redis last gave it. Zero means that it has no limit, or does not say.
    max_memory: Mutex<Option<usize>>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// A part, and the rights that it needs.
type Fields = (Option<String>, Option<String>);

impl RedisStore {
    pub fn new(url: &Secret) -> Self {
        let link = Arc::new(Link::new(url));
        let marks = Arc::new(Marks::new(link.clone()));
        let tasks = [
            tokio::spawn(link.clone().end_outages()),
            tokio::spawn(marks.clone().announce_missed()),
        ];
        Self {
            marks,
            link,
            max_memory: Mutex::default(),
            _tasks: tasks.map(AbortOnDropHandle::new),
        }
    }

    /// Stores a handle and takes it again, since a Redis that answers may still refuse that.
    pub async fn check(&self) -> Result<()> {
        // One node of a cluster may happen to own the key that is tried.
        if self.number_in(&["CLUSTER", "INFO"], "cluster_size").await? > 1 {
            return Err(StoreError::Unavailable {
                cause: IS_CLUSTER.to_owned(),
            });
        }
        let key = HandleKey::new(&Caller::local(), HandleKind::Token);
        self.put(&key, Handle::whole(String::new(), TRIAL_LIFETIME))
            .await?;
        self.take(&key, Handle::WHOLE).await.map(drop)
    }

    async fn max_memory(&self) -> Result<usize> {
        let known = *locked(&self.max_memory);
        match known {
            Some(bytes) => Ok(bytes),
            None => self.number_in(&["INFO", "memory"], "maxmemory").await,
        }
    }

    /// One line of a report. It is zero if Redis refuses to give that.
    async fn number_in(&self, command: &[&str; 2], name: &str) -> Result<usize> {
        let mut commands = pipe();
        commands.ignore_errors().cmd(command[0]).arg(command[1]);
        let (report,): (RedisResult<InfoDict>,) = self.link.run(&commands, 0).await?;
        Ok(report.ok().and_then(|report| report.get(name)).unwrap_or(0))
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn put(&self, key: &HandleKey, handle: Handle) -> Result<()> {
        self.require_room(key.kind, handle.bytes()).await?;
        let name = name_of(key);
        let index = index_of(&key.caller, key.kind);
        let lifetime = handle.lifetime.as_millis() as u64;
        let now = jiff::Timestamp::now().as_microsecond();

        let mut commands = pipe();
        commands.atomic().cmd("HSET").arg(&name).ignore();
        commands.arg("bytes").arg(handle.bytes());
        commands.arg(RIGHTS).arg(json::encode(&key.rights()));
        for (part, text) in &handle.parts {
            commands.arg(field_of(part)).arg(text);
        }
        commands.cmd("PEXPIRE").arg(&name).arg(lifetime).ignore();
        commands
            .cmd("ZADD")
            .arg(&index)
            .arg(now)
            .arg(&name)
            .ignore();
        commands
            .cmd("EXPIRE")
            .arg(&index)
            .arg(LONGEST_SECONDS)
            .ignore();
        commands
            .cmd("EVAL")
            .arg(TRIM)
            .arg(1 + GIVING_WAY.len())
            .arg(&index)
            .arg(&GIVING_WAY.map(|kind| index_of(&key.caller, kind)));
        commands.arg(&name).arg(key.kind.room()).arg(MAX_HANDLES);

        let ((max_memory, is_kept),): ((usize, bool),) =
            self.link.run(&commands, handle.bytes()).await?;
        *locked(&self.max_memory) = Some(max_memory);
        if is_kept {
            Ok(())
        } else {
            Err(StoreError::Full)
        }
    }

    async fn require_room(&self, kind: HandleKind, bytes: usize) -> Result<()> {
        require_within(kind.room(), bytes)?;
        if !GIVING_WAY.contains(&kind) {
            return Ok(());
        }
        // It arrives before the script can make room, so it must fit well into the quarter that is kept free.
        match self.max_memory().await? {
            0 => Ok(()),
            max_memory => require_within(max_memory / 8, bytes),
        }
    }

    async fn get(&self, key: &HandleKey, part: &str) -> Result<Option<String>> {
        let mut commands = pipe();
        read(&mut commands, &name_of(key), part);
        let (fields,) = self.link.run(&commands, largest_part(key)).await?;
        Ok(if_allowed(&key.caller, fields))
    }

    /// The two commands are one transaction, so of any number of replicas one gets the handle.
    async fn take(&self, key: &HandleKey, part: &str) -> Result<Option<String>> {
        let mut commands = pipe();
        read(commands.atomic(), &name_of(key), part);
        commands.cmd("DEL").arg(name_of(key)).ignore();
        let (fields,) = self.link.run(&commands, 0).await?;
        Ok(if_allowed(&key.caller, fields))
    }

    async fn list(&self, caller: &Caller, kind: HandleKind, part: &str) -> Result<Vec<String>> {
        let mut commands = pipe();
        commands
            .cmd("ZRANGE")
            .arg(index_of(caller, kind))
            .arg(0)
            .arg(-1);
        let (names,): (Vec<String>,) = self.link.run(&commands, 0).await?;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        commands.clear();
        for name in &names {
            read(&mut commands, name, part);
        }
        let found: Vec<Fields> = self.link.run(&commands, 0).await?;
        Ok(found
            .into_iter()
            .filter_map(|fields| if_allowed(caller, fields))
            .collect())
    }
}

/// The braces keep all of a caller's keys on one shard, as a transaction needs behind a proxy.
fn index_of(caller: &Caller, kind: HandleKind) -> String {
    format!("{PREFIX}:{{{}}}:{kind}", caller.safe_name())
}

fn name_of(key: &HandleKey) -> String {
    format!("{}:{}", index_of(&key.caller, key.kind), key.id)
}

/// A cursor names its part, so the prefix keeps a caller from the other fields.
fn field_of(part: &str) -> String {
    format!("part:{part}")
}

fn largest_part(key: &HandleKey) -> usize {
    match key.kind {
        HandleKind::Undo | HandleKind::Plan | HandleKind::JobReply => 32 << 20,
        HandleKind::Pages
        | HandleKind::Result
        | HandleKind::Token
        | HandleKind::Session
        | HandleKind::Job => 0,
    }
}

fn read(commands: &mut Pipeline, name: &str, part: &str) {
    commands
        .cmd("HMGET")
        .arg(name)
        .arg(field_of(part))
        .arg(RIGHTS);
}

fn if_allowed(caller: &Caller, (text, rights): Fields) -> Option<String> {
    let needed: Rights = serde_json::from_str(&rights?).ok()?;
    text.filter(|_| caller.rights.include(&needed))
}
