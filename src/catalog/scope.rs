//! Which objects a catalog query covers.

use crate::driver::Param;
use crate::tsql::{ObjectName, quote};

#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    All,
    One(i32),
    /// The objects that the server takes these names for. This saves a wait for their ids. There
    /// must be at least one.
    Named(&'a [ObjectName]),
}

impl Scope<'_> {
    /// What follows an id in a `WHERE`.
    pub(crate) fn condition(self) -> String {
        match self {
            Scope::All => "IS NOT NULL".to_owned(),
            _ => format!("IN ({})", self.ids().join(", ")),
        }
    }

    /// The variable that holds each object's id.
    pub(crate) fn ids(self) -> Vec<String> {
        let count = match self {
            Scope::All => 0,
            Scope::One(_) => 1,
            Scope::Named(names) => names.len(),
        };
        (0..count).map(|at| format!("@id{at}")).collect()
    }

    /// The rows of a `VALUES` that gives each object's position and id.
    pub(super) fn numbered_ids(self) -> String {
        let ids = self.ids().into_iter().enumerate();
        let rows: Vec<String> = ids.map(|(at, id)| format!("({at}, {id})")).collect();
        rows.join(", ")
    }

    /// The statement that finds the ids, which comes once in each batch.
    pub(super) fn declaration(self) -> String {
        let Scope::Named(_) = self else {
            return String::new();
        };
        let ids = self.ids().into_iter().enumerate();
        let variables: Vec<String> = ids
            .map(|(at, id)| format!("{id} int = OBJECT_ID(@object{at})"))
            .collect();
        format!("DECLARE {};\n", variables.join(", "))
    }

    pub(super) fn params(self) -> Vec<Param> {
        match self {
            Scope::All => Vec::new(),
            Scope::One(id) => vec![Param::int("id0", id)],
            Scope::Named(names) => names
                .iter()
                .enumerate()
                .map(|(at, name)| Param::text(&format!("object{at}"), &quoted(name)))
                .collect(),
        }
    }
}

fn quoted(name: &ObjectName) -> String {
    match &name.schema {
        Some(schema) => format!("{}.{}", quote(schema), quote(&name.name)),
        None => quote(&name.name),
    }
}
