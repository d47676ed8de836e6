//! Which table's column each name in a text means, and what is done with it. Pure: it judges nothing.
//!
//! Masks, warnings, learned usage and `used_by` are all rules over an [`Analysis`]. It follows aliases, derived
//! tables, CTEs, temporary tables and views, and records where it is unsure. Its work is linear in the text: past a
//! budget it stops, and says so.

mod analyst;
mod catalog;
mod changes;
mod expressions;
mod filters;
mod found;
mod queries;
mod relation;
mod scope;
mod sources;
mod statements;
#[cfg(test)]
mod tests;

pub use self::catalog::{Catalog, Described, Within};
pub use self::filters::{Equality, Filter};
pub use self::found::{
    Access, Analysis, Block, BlockId, Call, Clause, How, Origin, Place, Reference, Rows, Source,
    SourceId, Test, Use, Value, ValueId,
};
