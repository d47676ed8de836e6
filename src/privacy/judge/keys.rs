//! Foreign keys between an unmasked column and a masked or hidden one. Whether a change to the
//! unmasked side succeeds tells whether the other side holds the same value.

use super::change::Change;
use super::state::Judge;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::bypasses::outline_of;
use crate::privacy::facts::{KeyColumn, Object};
use crate::privacy::masks::Masked;

impl Judge<'_> {
    pub(super) fn require_no_tied_key(
        &mut self,
        table: &Object,
        masks: &[Masked],
        change: &Change,
    ) -> Result<()> {
        let is_masked = |it: &KeyColumn| masks.iter().any(|masked| masked.column == it.column);
        for own in table.key_columns.iter().filter(|it| !is_masked(it)) {
            let column = &own.column;
            let key = || {
                let all = table.key_columns.iter();
                all.filter(|it| it.key == own.key && it.is_outgoing == own.is_outgoing)
            };
            let inputs = inputs_of(table, column);
            let is_assigned = inputs.iter().any(|input| change.may_assign(input));
            let tests_a_value = if own.is_outgoing {
                let has_masked_part = key().any(|it| is_masked(it) || self.is_other_masked(it));
                if !self.is_other_hidden(own) && !has_masked_part {
                    continue;
                }
                let is_set = |input: &&str| {
                    change.may_insert(input)
                        || (has_default(table, input) && change.may_use_default_of(input))
                };
                // A key is not checked while a part of it is NULL, and no insert can name a masked part.
                let stays_null = |it: &KeyColumn| is_masked(it) && !fills_itself(table, &it.column);
                is_assigned || (inputs.iter().any(is_set) && !key().any(stays_null))
            } else if key().any(|it| !is_masked(it) && self.is_other_masked(it)) {
                is_assigned || change.deletes
            } else {
                continue;
            };
            if tests_a_value {
                let column = format!("{}.{column}", self.known.shown(&table.name));
                return Err(Cause::TiedKey { column }.into());
            }
            self.exposure.with_tied_keys.insert(table.id);
        }
        Ok(())
    }

    fn is_other_hidden(&self, key: &KeyColumn) -> bool {
        key.other_table.as_ref().is_none_or(|table| {
            let schema = table.schema.as_deref().unwrap_or_default();
            self.rules.hiding_of(schema, &table.name).is_some()
        })
    }

    fn is_other_masked(&self, key: &KeyColumn) -> bool {
        let has_mask = |name| {
            let found = self.known.object(name);
            let masks = found.and_then(|(table, facts)| self.masks(table, facts).ok());
            masks.is_none_or(|masks| masks.iter().any(|it| it.column == key.other_column))
        };
        key.is_other_classified
            || (self.rules.masks_columns() && key.other_table.as_ref().is_some_and(has_mask))
    }
}

/// A column, and those that it may be computed from.
pub(super) fn inputs_of<'a>(table: &'a Object, column: &'a str) -> Vec<&'a str> {
    let mut inputs = vec![column];
    if let Some(facts) = table.column(column).filter(|it| it.is_derived()) {
        let formula = facts
            .formula
            .as_deref()
            .and_then(|text| outline_of(text).ok());
        let names = table.columns.iter().map(|it| it.column.name.as_str());
        inputs.extend(names.filter(|name| formula.as_ref().is_none_or(|it| it.may_name(name))));
    }
    inputs
}

fn has_default(table: &Object, column: &str) -> bool {
    table.defaults.iter().any(|(name, _)| name == column)
}

/// Whether an insert that leaves the column out may succeed, and give it a value.
fn fills_itself(table: &Object, column: &str) -> bool {
    has_default(table, column)
        || table
            .column(column)
            .is_none_or(|it| it.is_derived() || !it.column.is_nullable)
}
