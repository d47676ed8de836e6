//! A database's schema as one list of parts, which can be scripted, compared and migrated.
//!
//! A part is anything that one statement can add or remove: a table, a column, a default, an index,
//! a module. Each says which others it needs, so one ordering serves every kind of change.

mod compare;
pub mod diagram;
mod goal;
mod migration;
mod model;
mod order;
mod part;
mod read;
mod relocation;
mod sides;
mod statements;
mod text;

pub use self::compare::{Comparison, Options};
pub use self::model::Schema;
pub use self::part::{Owner, OwnerKind};
pub use self::relocation::relocate;
