//! Handles: texts that a caller was promised under an id. A store knows nothing of what they hold.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;

use super::lru::{ENTRY_OVERHEAD, MIB};
use crate::identity::{Caller, Rights, unguessable_id};

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HandleKey {
    pub caller: Caller,
    pub kind: HandleKind,
    pub id: String,
}

/// Each kind has room of its own, so that long replies cannot push out a token. Its name
/// is a part of each key in Redis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum HandleKind {
    Pages,
    Plan,
    Token,
    Undo,
    /// The handshake of an HTTP session, for the other replicas.
    Session,
    /// How a job stands, for the other replicas. It holds no value from a database.
    Job,
    JobReply,
    /// A cached result, for the other replicas. Unlike the rest, it was promised to nobody.
    Result,
}

#[derive(Clone)]
pub struct Handle {
    /// By name, so that one can be read without the others.
    pub parts: HashMap<String, String>,
    pub lifetime: Duration,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("it takes {bytes} bytes, and there is room for {room}")]
    TooLarge { bytes: usize, room: usize },
    #[error("the store at MSSQL_STATE_URL is full")]
    Full,
    #[error("the store at MSSQL_STATE_URL failed: {cause}")]
    Unavailable { cause: String },
}

/// `Cache` has a method of each of these names, which says what it does.
#[async_trait]
pub trait Store: Sync {
    async fn put(&self, key: &HandleKey, handle: Handle) -> Result<()>;
    async fn require_room(&self, kind: HandleKind, bytes: usize) -> Result<()>;
    async fn get(&self, key: &HandleKey, part: &str) -> Result<Option<String>>;
    async fn take(&self, key: &HandleKey, part: &str) -> Result<Option<String>>;
    async fn list(&self, caller: &Caller, kind: HandleKind, part: &str) -> Result<Vec<String>>;
}

impl HandleKey {
    pub fn new(caller: &Caller, kind: HandleKind) -> Self {
        Self::of(caller, kind, &unguessable_id())
    }

    pub fn of(caller: &Caller, kind: HandleKind, id: &str) -> Self {
        Self {
            caller: caller.clone(),
            kind,
            id: id.to_owned(),
        }
    }

    /// What must still be allowed when the handle is used. An undo is checked anew in full, and a
    /// session or a job's state gives nothing by itself.
    pub(super) fn rights(&self) -> Rights {
        match self.kind {
            HandleKind::Undo | HandleKind::Session | HandleKind::Job => Rights::default(),
            _ => self.caller.rights.clone(),
        }
    }
}

impl HandleKind {
    /// What one caller's handles of this kind may take in a store outside the process.
    pub(super) fn room(self) -> usize {
        match self {
            Self::Pages | Self::Undo => 256 * MIB,
            Self::Plan | Self::JobReply | Self::Result => 32 * MIB,
            Self::Token | Self::Session | Self::Job => MIB,
        }
    }
}

impl Handle {
    /// The name of the part of a handle that has only one.
    pub const WHOLE: &str = "";

    pub fn whole(text: String, lifetime: Duration) -> Self {
        Self {
            parts: HashMap::from([(Self::WHOLE.to_owned(), text)]),
            lifetime,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.parts.values().map(String::len).sum()
    }
}

pub fn require_within(room: usize, bytes: usize) -> Result<()> {
    let bytes = bytes + ENTRY_OVERHEAD;
    if bytes > room {
        return Err(StoreError::TooLarge { bytes, room });
    }
    Ok(())
}
