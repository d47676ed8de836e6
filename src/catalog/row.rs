//! A catalog row, and the filter that stands between it and the code that asked for it.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::driver::{Output, ResultSet};
use crate::error::Result;

/// Only a type that says which objects it tells of can be read from the catalog.
pub trait Row: DeserializeOwned {
    /// The row is left out if the privacy rules hide any of these.
    fn objects(&self) -> impl IntoIterator<Item = About<'_>>;

    /// Passes any SQL text that it holds through the filter.
    fn censor(&mut self, _filter: &dyn Filter) {}
}

/// Implements `Row` for a type that tells of no object, or only of the one whose id it holds.
macro_rules! impl_row {
    ($row:ty, about nothing) => {
        impl $crate::catalog::Row for $row {
            fn objects(&self) -> impl IntoIterator<Item = $crate::catalog::About<'_>> {
                []
            }
        }
    };
    ($row:ty, about $id:ident $(, censoring $definition:ident)?) => {
        impl $crate::catalog::Row for $row {
            fn objects(&self) -> impl IntoIterator<Item = $crate::catalog::About<'_>> {
                [$crate::catalog::About::Id(self.$id)]
            }

            $(fn censor(&mut self, filter: &dyn $crate::catalog::Filter) {
                filter.censor_definition(&mut self.$definition, self.$id);
            })?
        }
    };
}

pub(crate) use impl_row;

/// Something that a row tells of. The list of hidden ids is kept for a while, so a row that has an
/// object's name gives that too.
#[derive(Clone, Copy)]
pub enum About<'a> {
    Id(i32),
    TableOrView {
        schema: &'a str,
        name: &'a str,
    },
    /// An object of another kind, or of one that is not known.
    Object {
        schema: &'a str,
        name: &'a str,
    },
    /// A value that a column holds.
    Value {
        schema: &'a str,
        table: &'a str,
        column: &'a str,
    },
}

impl<'a> About<'a> {
    /// A table that has no name if the login cannot see it.
    pub fn table(schema: &'a Option<String>, name: &'a Option<String>) -> Option<Self> {
        Some(Self::TableOrView {
            schema: schema.as_deref().unwrap_or_default(),
            name: name.as_deref()?,
        })
    }
}

/// One connection's privacy rules, as they apply to the catalog.
pub trait Filter: Send + Sync {
    fn hides(&self, about: About) -> bool;

    /// Takes the hidden names out of a text that belongs to that object.
    fn censor_definition(&self, text: &mut Option<String>, object_id: i32);

    /// Takes the values and the hidden names out of a statement that someone ran.
    fn censor_statement(&self, text: &mut Option<String>);
}

/// Result sets whose rows can be read only through their filters.
pub struct Filtered {
    pub sets: Vec<FilteredSet>,
}

#[derive(Default)]
pub struct FilteredSet {
    set: ResultSet,
    filters: Vec<Arc<dyn Filter>>,
}

impl From<Output> for Filtered {
    fn from(output: Output) -> Self {
        Self {
            sets: output.sets.into_iter().map(FilteredSet::from).collect(),
        }
    }
}

impl From<ResultSet> for FilteredSet {
    fn from(set: ResultSet) -> Self {
        Self {
            set,
            filters: Vec::new(),
        }
    }
}

impl Filtered {
    pub fn add_filter(&mut self, filter: Arc<dyn Filter>) {
        for set in &mut self.sets {
            set.filters.push(filter.clone());
        }
    }
}

impl FilteredSet {
    pub fn rows<T: Row>(&self) -> Result<Vec<T>> {
        let mut rows: Vec<T> = self.set.typed()?;
        for filter in &self.filters {
            rows.retain(|row| !row.objects().into_iter().any(|it| filter.hides(it)));
            for row in &mut rows {
                row.censor(&**filter);
            }
        }
        Ok(rows)
    }
}

/// Rows by their object's id.
pub struct Grouped<'a, T>(HashMap<i32, Vec<&'a T>>);

impl<'a, T> Grouped<'a, T> {
    pub fn by(rows: &'a [T], object_id: impl Fn(&T) -> i32) -> Self {
        let mut groups: HashMap<i32, Vec<&T>> = HashMap::new();
        for row in rows {
            groups.entry(object_id(row)).or_default().push(row);
        }
        Self(groups)
    }

    pub fn of(&self, object_id: i32) -> impl Iterator<Item = &'a T> + Clone {
        self.0.get(&object_id).into_iter().flatten().copied()
    }
}

/// A `sql_variant` as text, or `None` if it is NULL.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Value")]
pub struct Variant(pub Option<String>);

impl From<Value> for Variant {
    fn from(value: Value) -> Self {
        Self(crate::quirks::babelfish::variant_text(value))
    }
}
