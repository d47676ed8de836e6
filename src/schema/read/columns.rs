//! A table's columns, stored and computed.

use std::sync::Arc;

use super::pieces::{parenthesized, replication};
use super::reader::{Opaque, Reader};
use crate::catalog::{self, ColumnTraits};
use crate::schema::part::{Body, Column, Computed, Owner, Part};
use crate::schema::statements::column_clause;
use crate::tsql::canonical_expression;

impl Reader<'_> {
    pub fn column(
        &self,
        owner: &Arc<Owner>,
        row: &catalog::Column,
        position: usize,
    ) -> Result<Part, Opaque> {
        if row.is_computed {
            self.computed_column(owner, row, position)
        } else {
            self.stored_column(owner, row, position)
        }
    }

    fn computed_column(
        &self,
        owner: &Arc<Owner>,
        row: &catalog::Column,
        position: usize,
    ) -> Result<Part, Opaque> {
        let mut formulas = self.by_object.computed.of(row.object_id);
        let computed = formulas.find(|it| it.column_id == row.id);
        let text = self.expression(computed.and_then(|it| it.definition.as_ref()))?;
        let storage = if !computed.is_some_and(|it| it.is_persisted) {
            ""
        } else if row.is_nullable {
            " PERSISTED"
        } else {
            " PERSISTED NOT NULL"
        };
        let body = Body::Computed(Computed {
            name: row.name.clone(),
            position,
            formula: format!("{}{storage}", parenthesized(text)),
        });
        let form = format!("as {}{storage}", canonical_expression(text));
        let mut part = Part::new(owner.id.column(&row.name), owner, body, form);
        part.needs = self.needs_of(text, owner, row.object_id);
        part.needs.retain(|need| *need != part.id);
        Ok(part)
    }

    fn stored_column(
        &self,
        owner: &Arc<Owner>,
        row: &catalog::Column,
        position: usize,
    ) -> Result<Part, Opaque> {
        let traits = self.by_object.traits_of(row).cloned().unwrap_or_default();
        let declared = self.type_of(
            row.sql_type.id.unwrap_or_default(),
            row.sql_type.max_length.unwrap_or(-1),
            row.sql_type.precision,
            row.sql_type.scale,
        )?;
        let has_own_collation = declared.user_type.is_none()
            && declared.base.is_text()
            && row.collation != self.collation;
        let column = Column {
            name: row.name.clone(),
            position,
            type_name: declared.name,
            sql_type: declared.base,
            collation: if has_own_collation {
                row.collation.clone()
            } else {
                None
            },
            is_nullable: row.is_nullable,
            is_sparse: traits.is_sparse,
            is_row_guid: traits.is_rowguidcol,
            generation: self.generation(row, &traits),
        };
        let form = column_clause(&column).to_lowercase();
        let mut part = Part::new(
            owner.id.column(&row.name),
            owner,
            Body::Column(column),
            form,
        );
        part.needs.extend(declared.user_type);
        part.uncovered = self.uncovered_trait(row, &traits).map(str::to_owned);
        Ok(part)
    }

    fn uncovered_trait(
        &self,
        row: &catalog::Column,
        traits: &ColumnTraits,
    ) -> Option<&'static str> {
        let lacks_seed = || {
            self.by_object
                .identities
                .of(row.object_id)
                .all(|it| it.seed.0.is_none())
        };
        if traits.is_masked {
            Some("a data mask")
        } else if traits.has_xml_schema() {
            Some("an XML schema")
        } else if traits.has_rule() {
            Some("a bound rule")
        } else if row.is_identity && lacks_seed() {
            Some("the seed and step")
        } else {
            None
        }
    }

    fn generation(&self, row: &catalog::Column, traits: &ColumnTraits) -> Option<String> {
        if row.is_identity {
            let identity = self.by_object.identities.of(row.object_id).next();
            let numbers =
                identity.and_then(|it| it.seed.0.as_deref().zip(it.increment.0.as_deref()));
            let (seed, increment) = numbers.unwrap_or(("1", "1"));
            let is_local = identity.is_some_and(|it| it.is_not_for_replication == Some(true));
            return Some(format!(
                "IDENTITY({seed}, {increment}){}",
                replication(is_local)
            ));
        }
        let end = match traits.generated_always_type {
            ColumnTraits::NOT_GENERATED => return None,
            ColumnTraits::PERIOD_START => "START",
            _ => "END",
        };
        Some(format!(
            "GENERATED ALWAYS AS ROW {end}{}",
            if traits.is_hidden { " HIDDEN" } else { "" }
        ))
    }
}
