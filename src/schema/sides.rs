//! The two schemas of a comparison, and which of their objects it covers.

use super::model::Schema;
use super::part::Owner;
use crate::guard::{Allowlist, Reach, Script};

pub struct Sides<'a> {
    pub source: &'a Schema,
    pub target: &'a Schema,
    pub allowlist: Allowlist<'a>,
    pub is_wanted: &'a dyn Fn(&Owner) -> bool,
}

impl Sides<'_> {
    pub fn covers(&self, owner: &Owner) -> bool {
        !self.source.opaque.contains(&owner.id)
            && !self.target.opaque.contains(&owner.id)
            && (self.is_wanted)(owner)
    }

    /// Why `mssql_execute_ddl` would not take these batches.
    pub fn refusal_of(&self, batches: &[String]) -> Option<String> {
        let refusal =
            Script::check(&batches.join("\nGO\n"), Reach::Schema, self.allowlist).err()?;
        Some(format!("mssql_execute_ddl would not take it. {refusal}"))
    }
}
