//! What a reply says of one comparison of rows.

use serde::Serialize;
use serde_json::{Map, json};

use super::ledger::Ledger;
use super::merge::{Compared, Differing};
use crate::catalog::Column;
use crate::driver::Value;
use crate::rows::values::{Row, differ_at};

/// Of each kind of difference.
pub(super) const EXAMPLES: usize = 10;
const SHOWN_CHARACTERS: usize = 200;

type Object = Map<String, serde_json::Value>;

#[derive(Default, Serialize)]
pub struct Report {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    pub equal: bool,
    pub same: u64,
    pub changed: u64,
    pub only_here: u64,
    pub only_in_source: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub column_differences: Vec<ColumnDifference>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repeated_keys: Vec<RepeatedKeys>,
    /// The columns in which a value could not be read exactly.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inexact: Vec<String>,
    /// The queries that gave other rows when they ran again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unstable: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_compared: Vec<Skipped>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    examples: Vec<Example>,
}

/// What each side has, which is `None` where it lacks the column.
#[derive(Clone, Serialize)]
pub struct ColumnDifference {
    pub column: String,
    pub here: Option<String>,
    pub source: Option<String>,
}

#[derive(Clone, Serialize)]
pub struct Skipped {
    pub column: String,
    /// It goes after "is".
    pub reason: &'static str,
}

#[derive(Serialize)]
pub struct RepeatedKeys {
    pub side: &'static str,
    pub count: usize,
    pub example: Object,
}

#[derive(Serialize)]
struct Example {
    difference: &'static str,
    #[serde(skip_serializing_if = "Map::is_empty")]
    key: Object,
    #[serde(skip_serializing_if = "Map::is_empty")]
    here: Object,
    #[serde(skip_serializing_if = "Map::is_empty")]
    source: Object,
}

impl Skipped {
    pub(super) fn variant(column: &str) -> Self {
        Self {
            column: column.to_owned(),
            reason: "a sql_variant, so only its values were compared, and not their types",
        }
    }
}

impl ColumnDifference {
    pub(super) fn of_tables(here: Option<&Column>, source: Option<&Column>) -> Self {
        let described = |column: &Column| {
            let computed = if column.is_computed { ", computed" } else { "" };
            column.sql_type.declaration() + &column.collate_clause() + computed
        };
        Self {
            column: here
                .or(source)
                .map(|it| it.name.clone())
                .unwrap_or_default(),
            here: here.map(described),
            source: source.map(described),
        }
    }
}

impl Report {
    /// `checks_key` is false for a key that indexes keep unique.
    pub(super) fn of(compared: &Compared, checks_key: bool) -> Self {
        let (names, key) = compared.ledgers.here.layout();
        let key: Vec<&str> = key.iter().map(|&at| names[at]).collect();
        let repeated = &compared.differences.repeated;
        let sides = [
            ("here", &compared.ledgers.here, &repeated.here),
            ("source", &compared.ledgers.source, &repeated.source),
        ];
        let repeats = |(side, ledger, positions): (&'static str, &Ledger, &Vec<u32>)| {
            let entries = positions
                .iter()
                .map(|&at| &ledger.seen.entries[at as usize]);
            let values = ledger.key_of(entries.min_by_key(|entry| entry.number)?);
            Some(RepeatedKeys {
                side,
                count: positions.len(),
                example: object(&key, &values, 0..key.len()),
            })
        };
        let mut report = Self {
            same: compared.same(),
            changed: compared.changed(),
            only_here: compared.only_here(),
            only_in_source: compared.only_in_source(),
            key: key.iter().map(|name| (*name).to_owned()).collect(),
            inexact: compared.inexact(),
            ..Self::default()
        };
        if checks_key && !key.is_empty() {
            report.repeated_keys = sides.into_iter().filter_map(repeats).collect();
        }
        report
    }

    /// Sets `equal`, once all else is known.
    pub(super) fn judge(&mut self) {
        self.equal = self.changed + self.only_here + self.only_in_source == 0
            && self.column_differences.is_empty()
            && self.repeated_keys.is_empty()
            && self.inexact.is_empty()
            && self.unstable.is_empty();
    }

    pub(super) fn add_examples(&mut self, compared: &Compared, differing: Differing) {
        let (names, key) = compared.ledgers.here.layout();
        let key_of = |row: &Row| object(&names, row, key.iter().copied());
        for (here, source) in &differing.changed {
            let differs = (0..names.len()).filter(|&at| differ_at(here, source, at));
            self.examples.push(Example {
                difference: "changed",
                key: key_of(here),
                here: object(&names, here, differs.clone()),
                source: object(&names, source, differs),
            });
        }
        // With no key, only its values say which row it is.
        let shown = if key.is_empty() { names.len() } else { 0 };
        for row in &differing.only.here {
            self.examples.push(Example {
                difference: "only_here",
                key: key_of(row),
                here: object(&names, row, 0..shown),
                source: Object::new(),
            });
        }
        for row in &differing.only.source {
            self.examples.push(Example {
                difference: "only_in_source",
                key: key_of(row),
                here: Object::new(),
                source: object(&names, row, 0..shown),
            });
        }
    }

    /// What a reader must know before trusting it.
    pub fn notices(&self) -> Vec<String> {
        let unmatched = self.only_here.min(self.only_in_source);
        let notices = [
            (
                !self.unstable.is_empty(),
                "The queries under `unstable` gave other rows when they ran again, so the counts prove nothing. Either the \
                 data is changing, or they use chance, the clock, or TOP with no full ORDER BY.",
            ),
            (
                !self.column_differences.is_empty(),
                "The columns differ. The counts are for those that both sides have.",
            ),
            (
                !self.repeated_keys.is_empty(),
                "The key is not unique, so rows that share one were matched by all their values.",
            ),
            (
                !self.inexact.is_empty(),
                "Values in the `inexact` columns could not be read exactly, so rows that seem the same may differ.",
            ),
            (
                !self.not_compared.is_empty(),
                "The columns under `not_compared` may differ too.",
            ),
            (
                self.key.is_empty() && self.unstable.is_empty() && unmatched > 0,
                "With no key, a row that changed counts once on each side. `key` names columns to match rows by.",
            ),
        ];
        let applicable = notices.into_iter().filter(|(applies, _)| *applies);
        applicable.map(|(_, text)| text.to_owned()).collect()
    }
}

/// A query's column may have no name, or that of another.
fn object(names: &[&str], row: &[Value], positions: impl Iterator<Item = usize>) -> Object {
    let mut object = Object::new();
    for at in positions {
        let name = match names[at] {
            "" => format!("column{}", at + 1),
            name if names[..at].contains(&name) => format!("{name}_{}", at + 1),
            name => name.to_owned(),
        };
        object.insert(name, json!(row[at].clone().shortened(SHOWN_CHARACTERS)));
    }
    object
}
