//! The query of a view or an inline function, once its sources are masked.

use std::collections::HashMap;

use crate::privacy::masks::Masked;
use crate::tsql::{Outline, Span};

/// The masked columns of each table, view or function in a text, by its name's place.
pub type Sources = HashMap<Span, Vec<Masked>>;

pub struct View<'s> {
    pub outline: &'s Outline,
    pub sources: &'s Sources,
    /// The tokens of its CTEs and its query.
    pub whole: Span,
    /// The tokens of its query alone.
    pub main: Span,
    pub columns: Vec<String>,
    /// Whether its columns take their names by position.
    pub lists_columns: bool,
}
