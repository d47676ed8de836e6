//! The small values and clauses that parts of every kind are made from.

use std::sync::Arc;

use crate::schema::model::Uncovered;
use crate::schema::part::{Body, Id, Name, Owner, OwnerKind, Part};
use crate::tsql::{ObjectName, listed, quote_if_needed};

const BUILT_IN_SCHEMAS: &str = "dbo guest sys INFORMATION_SCHEMA db_owner db_accessadmin db_securityadmin \
    db_ddladmin db_backupoperator db_datareader db_datawriter db_denydatareader db_denydatawriter";

pub fn is_built_in_schema(name: &str) -> bool {
    listed(name, BUILT_IN_SCHEMAS)
}

pub fn owner(id: Id, kind: OwnerKind, name: ObjectName) -> Arc<Owner> {
    Arc::new(Owner { id, kind, name })
}

/// The part that is the object itself.
pub fn whole(owner: &Arc<Owner>, body: Body, form: String) -> Part {
    let mut part = Part::new(
        owner.id.clone(),
        owner,
        body,
        format!("{} {form}", owner.kind),
    );
    if let Some(schema) = &owner.name.schema
        && !is_built_in_schema(schema)
    {
        part.after.push(Id::of_schema(schema));
    }
    part
}

pub fn uncovered(owner: &Owner, what: String) -> Uncovered {
    Uncovered {
        object: owner.clone(),
        what,
    }
}

pub fn name_of(text: &str, is_system_named: bool) -> Name {
    Name {
        text: text.to_owned(),
        is_given: !is_system_named,
    }
}

pub fn replication(is_excused: bool) -> &'static str {
    if is_excused {
        " NOT FOR REPLICATION"
    } else {
        ""
    }
}

pub fn column_list(names: &[impl AsRef<str>]) -> String {
    names
        .iter()
        .map(|name| quote_if_needed(name.as_ref()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// SQL Server stores an expression inside one pair of parentheses, and other engines may not.
pub fn parenthesized(text: &str) -> String {
    if crate::tsql::is_enclosed(text) {
        text.to_owned()
    } else {
        format!("({text})")
    }
}
