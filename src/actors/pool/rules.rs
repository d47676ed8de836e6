//! What a pool is told: which sockets may stand in for one another, and its limits.

use std::sync::Arc;
use std::time::Duration;

use crate::identity::Caller;

/// Sockets are shared only under one key. Each database has its own, since Azure SQL has no `USE`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PoolKey {
    pub caller: Caller,
    /// `None` is the login's default database.
    pub database: Option<Arc<str>>,
}

#[derive(Debug, Clone)]
pub struct Rules {
    /// For messages.
    pub address: String,
    pub own_database: Option<Arc<str>>,
    pub uses_token: bool,
    pub max_sockets: usize,
    pub min_sockets: usize,
    /// How long a waiter gives a server that is out of reach, and not just busy.
    pub connect_timeout: Duration,
    pub idle_timeout: Duration,
    pub lifetime: Duration,
}
