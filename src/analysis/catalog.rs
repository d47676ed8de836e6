//! What an analysis must be told of the names in a text.

use crate::tsql::{Name, Outline};

pub trait Catalog {
    /// `None` for a name that it does not know, which may then have any column.
    fn find(&self, name: &Name, within: Within) -> Option<Described<'_>>;
}

/// The text that holds a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Within {
    /// One of those that are analysed, by its position.
    Batch(usize),
    /// The definition of the view that has this id.
    View(usize),
}

pub struct Described<'a> {
    /// Whatever lets the catalog's owner find it again.
    pub id: usize,
    pub columns: Vec<&'a str>,
    /// Whether it may have other columns.
    pub is_open: bool,
    /// That of a view which is to be followed. If it cannot be, the view counts as a table.
    pub definition: Option<&'a Outline>,
}
