//! Names that the server does not know. One may be about to be made, or may belong to an object
//! that a DENY hides from the login, and that a module or a grant of SELECT can still read.

use super::state::{Judge, Purpose, Reading, Usage};
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::known::{Resolved, Scope};
use crate::quirks::babelfish;
use crate::tsql::{Lead, Mention, ObjectName, Role};

impl Judge<'_> {
    /// Whether no object has the name, not even one that the server does not list.
    pub fn is_nothing(&self, mention: &Mention, scope: Scope) -> bool {
        match self.known.resolve(mention, scope) {
            Ok(Resolved::Harmless) => true,
            Ok(Resolved::Missing { name, .. }) => {
                let readings = self.unseen_readings(mention, scope);
                !self.may_be_engines(&name) && self.require_not_denied(&readings).is_ok()
            }
            _ => false,
        }
    }

    /// Refuses a missing name, unless the text can do no harm with it.
    pub(super) fn require_absent(
        &self,
        mention: &Mention,
        scope: Scope,
        name: ObjectName,
        is_certain: bool,
    ) -> Result<()> {
        let is_table = matches!(mention.role, Role::Source | Role::Target | Role::Unsure);
        if is_table && self.may_be_engines(&name) {
            return Err(Cause::SystemObject(name.to_string()).into());
        }
        if mention.role == Role::Unsure {
            return self.require_not_denied(&self.unseen_readings(mention, scope));
        }
        let is_callers_read = self.purpose == Purpose::Read && self.depth == 0;
        // The guard has proved that what a read changes is local.
        let is_local = is_callers_read && mention.role == Role::Target;
        if mention.role.may_be_no_object() || is_local || self.is_made(mention, scope) {
            return Ok(());
        }
        // An `sp_` name is also looked for in master, and a temporary procedure in tempdb.
        let may_be_elsewhere =
            name.name.to_ascii_lowercase().starts_with("sp_") || name.name.starts_with('#');
        // No rule can be matched against what unseen code reads.
        let may_be_unseen_code = !is_table && self.known.may_be_denied();
        let may_be_made = self.purpose == Purpose::Change || self.depth > 0;
        if is_certain && may_be_made && !may_be_elsewhere && !may_be_unseen_code {
            Ok(())
        } else {
            Err(Cause::Unknown(name).into())
        }
    }

    /// Judges a mention that means none of the user's objects, by the name as it is written.
    pub(super) fn unlisted(
        &mut self,
        reading: &Reading,
        mention: &Mention,
        scope: Scope,
        usage: Usage,
    ) -> Result<()> {
        let Resolved::Missing { name, .. } = self.known.resolve(mention, scope)? else {
            return Ok(());
        };
        if reading.is_one_query && mention.role == Role::Source {
            return Err(Cause::Unknown(name).into());
        }
        let readings = self.unseen_readings(mention, scope);
        self.exposure.has_unjudged_code |= usage != Usage::Read && !readings.is_empty();
        let is_altered = matches!(
            mention.lead,
            Lead::CreateTable | Lead::AlterTable | Lead::Table | Lead::On | Lead::Rename
        );
        if matches!(mention.role, Role::Source | Role::Target) {
            readings
                .iter()
                .try_for_each(|table| self.require_no_rule_on(reading, table))
        } else if is_altered || mention.role == Role::Argument {
            self.require_not_denied(&readings)
        } else {
            Ok(())
        }
    }

    fn may_be_engines(&self, name: &ObjectName) -> bool {
        self.known.may_expose_postgres()
            && name.schema.is_none()
            && babelfish::may_be_own_catalog(&name.name)
    }

    fn is_made(&self, mention: &Mention, scope: Scope) -> bool {
        let readings = self.known.readings(mention, scope);
        readings
            .first()
            .is_some_and(|name| self.made.contains(name))
    }

    /// The objects that a missing name could mean, though the login cannot see them.
    fn unseen_readings(&self, mention: &Mention, scope: Scope) -> Vec<ObjectName> {
        if self.known.may_be_denied() && !self.is_made(mention, scope) {
            self.known.readings(mention, scope)
        } else {
            Vec::new()
        }
    }

    fn require_not_denied(&self, names: &[ObjectName]) -> Result<()> {
        for name in names {
            let schema = name.schema.as_deref().unwrap_or_default();
            if let Some(hiding) = self.rules.denial_of(schema, &name.name) {
                let name = self.known.shown(name);
                return Err(Cause::Hidden { name, hiding }.into());
            }
        }
        Ok(())
    }

    /// The table's columns are not known, so each word of the text may be one.
    fn require_no_rule_on(&self, reading: &Reading, table: &ObjectName) -> Result<()> {
        let schema = table.schema.as_deref().unwrap_or_default();
        let name = self.known.shown(table);
        if let Some(hiding) = self.rules.hiding_of(schema, &table.name) {
            return Err(Cause::Hidden { name, hiding }.into());
        }
        for (rule, _) in &self.rules.masks {
            if !rule.may_match_columns_of(schema, &table.name) {
                continue;
            }
            let setting = format!("MSSQL_MASK_COLUMNS has {rule}");
            if reading.outline.reads_unnamed() {
                return Err(Cause::AllColumns {
                    table: name,
                    rule: setting,
                }
                .into());
            }
            let is_masked = |word: &&String| rule.matches(&[schema, &table.name, word]);
            if let Some(word) = reading.outline.names().iter().find(is_masked) {
                let column = format!("{name}.{word}");
                return Err(Cause::MaskedColumn {
                    column,
                    rule: setting,
                }
                .into());
            }
        }
        Ok(())
    }
}
