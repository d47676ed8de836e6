//! Which copy a call means, and which copies a change makes stale.

use std::sync::Arc;

use crate::actors::ConnectionId;
use crate::identity::{Caller, Digest};
use crate::text::same_name;
use crate::tsql::ObjectName;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct CopyKey {
    pub connection: ConnectionId,
    /// A copy that was made under other rules is never found.
    pub(in crate::actors) rights: Digest,
    pub(in crate::actors) caller: Caller,
    pub(in crate::actors) database: Option<Arc<str>>,
    pub subject: Subject,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    SchemaIndex,
    HiddenObjects,
    /// What the privacy rules need to know of one name.
    Name(ObjectName),
    /// What the warnings need to know of one name.
    Shape(ObjectName),
    /// How the modules and the recorded queries use the tables.
    Habits,
    /// The error of a catalog query that names a system view which the server lacks.
    Lacking(Digest),
    /// Of the query with its parameters and limits.
    Result(Digest),
}

/// Which copies may no longer be true. Two connections may lead to one database, and a view may
/// read another, so a write does not keep to its own.
#[derive(Debug, Clone)]
pub enum Stale {
    /// Every result.
    Rows,
    /// Every result, and the indexes of databases that may have this name.
    Schema(Option<Arc<str>>),
    Connection(ConnectionId),
}

impl Stale {
    pub(super) fn covers(&self, key: &CopyKey) -> bool {
        let is_result = matches!(key.subject, Subject::Result(_));
        match (self, &key.database) {
            (Stale::Rows, _) => is_result,
            (Stale::Schema(Some(changed)), Some(name)) => is_result || same_name(changed, name),
            (Stale::Schema(_), _) => true,
            (Stale::Connection(id), _) => *id == key.connection,
        }
    }
}
