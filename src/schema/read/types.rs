//! The user's types and sequences, and the type of a column.

use std::sync::Arc;

use serde_json::Value;

use super::pieces::whole;
use super::reader::{Opaque, Reader, type_name};
use crate::catalog::definitions::TypeRow;
use crate::catalog::{SqlType, Variant};
use crate::schema::model::Uncovered;
use crate::schema::part::{Body, Id, Owner, Part, Sequence};
use crate::schema::statements::table_body;

/// The type of a column or a sequence.
pub struct DeclaredType {
    /// As it is declared.
    pub name: String,
    /// The server's own type behind it.
    pub base: SqlType,
    /// Its part, if it is the user's.
    pub user_type: Option<Id>,
}

impl Reader<'_> {
    pub fn user_type(
        &self,
        owner: &Arc<Owner>,
        row: &TypeRow,
        notes: &mut Vec<Uncovered>,
    ) -> Result<Vec<Part>, Opaque> {
        if row.is_assembly_type {
            return Err("it is a CLR type".to_owned());
        }
        let Some(table_id) = row.table_id else {
            let base =
                self.base_type(row, row.max_length.unwrap_or(0), row.precision, row.scale)?;
            let nullability = if row.is_nullable == Some(false) {
                "NOT NULL"
            } else {
                "NULL"
            };
            let clause = format!("FROM {} {nullability}", base.declaration());
            return Ok(vec![whole(owner, Body::Type(clause.clone()), clause)]);
        };
        let mut inner = self.table(owner, table_id, notes)?;
        let mut forms: Vec<&str> = inner.iter().map(|part| part.form.as_str()).collect();
        // The order of its columns counts, since callers fill it by position.
        let columns = inner
            .iter()
            .filter(|part| matches!(part.body, Body::Column(_) | Body::Computed(_)));
        let names = format!("{:?}", columns.map(|part| &part.id).collect::<Vec<_>>());
        forms.sort_unstable();
        let form = names + &forms.concat();
        let clause = format!(
            "AS TABLE {}",
            table_body(&inner.iter().collect::<Vec<_>>(), true)
        );
        let mut part = whole(owner, Body::Type(clause), form);
        part.needs = inner.swap_remove(0).after;
        Ok(vec![part])
    }

    pub fn sequence(&self, owner: &Arc<Owner>, object_id: i32) -> Result<Vec<Part>, Opaque> {
        let row = self.by_object.sequences.of(object_id).next();
        let row = row.ok_or("the catalog does not give its settings")?;
        let text = |number: &Value| Variant::from(number.clone()).0.unwrap_or_default();
        let (increment, minimum, maximum) =
            (text(&row.increment), text(&row.minimum), text(&row.maximum));
        let cache = match row.cache_size {
            _ if !row.is_cached => " NO CACHE".to_owned(),
            Some(size) => format!(" CACHE {size}"),
            None => " CACHE".to_owned(),
        };
        let cycle = if row.is_cycling { "CYCLE" } else { "NO CYCLE" };
        let declared = self.type_of(row.user_type_id, 0, Some(row.precision), Some(0))?;
        let sequence = Sequence {
            sql_type: declared.name,
            start: text(&row.start),
            options: format!(
                "INCREMENT BY {increment} MINVALUE {minimum} MAXVALUE {maximum} {cycle}{cache}"
            ),
        };
        // RESTART moves the start, so that is state and not schema.
        let form = format!("{} {}", sequence.sql_type.to_lowercase(), sequence.options);
        let mut part = whole(owner, Body::Sequence(sequence), form);
        part.needs.extend(declared.user_type);
        Ok(vec![part])
    }

    pub fn type_of(
        &self,
        id: i32,
        length: i32,
        precision: Option<u8>,
        scale: Option<u8>,
    ) -> Result<DeclaredType, Opaque> {
        let row = self
            .types
            .get(&id)
            .ok_or("a column's type is hidden from this login")?;
        let base = self.base_type(row, length, precision, scale)?;
        if row.is_user_defined {
            return Ok(DeclaredType {
                name: type_name(row).to_string(),
                base,
                user_type: Some(Id::of_type(&type_name(row))),
            });
        }
        let (name, base) = match base.base() {
            "vector" => return Err("it has a vector column".to_owned()),
            "sysname" => (
                "sysname".to_owned(),
                SqlType::of_system("nvarchar", length, 0, 0),
            ),
            _ => (base.declaration(), base),
        };
        Ok(DeclaredType {
            name,
            base,
            user_type: None,
        })
    }

    fn base_type(
        &self,
        row: &TypeRow,
        length: i32,
        precision: Option<u8>,
        scale: Option<u8>,
    ) -> Result<SqlType, Opaque> {
        let base = match row.system_type_id {
            Some(id) if row.is_user_defined && !row.is_assembly_type => {
                self.types.get(&id).ok_or("its base type is unknown")?
            }
            _ => row,
        };
        Ok(SqlType::of_system(
            &base.type_name,
            length,
            precision.unwrap_or(0),
            scale.unwrap_or(0),
        ))
    }
}
