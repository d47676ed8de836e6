//! A suspect, the query that would confirm it, and the one request that all such queries share.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::tables::Tables;
use crate::analysis::Analysis;
use crate::catalog::{Object, Shape, WITHOUT_WAITING};
use crate::driver::{Param, ResultSet, Value, Warning};
use crate::tsql::quote;

/// A probe reads no more of a table than this many rows, and what an index finds at once.
const SAMPLE_ROWS: u64 = 50_000;
pub const SAMPLE: &str = "first 50,000 rows";
/// Each probe's first result set starts with a column of this name, and so does the one that says it failed.
const MARK: &str = "mcp_probe";
const MOST_PROBES: usize = 8;

type Conclude = dyn Fn(&Found) -> Option<String> + Send + Sync;

pub struct Suspect {
    pub(super) kind: &'static str,
    evidence: Evidence,
}

enum Evidence {
    /// The catalog or the text shows it.
    Known(String),
    Wanted(Probe, Box<Conclude>),
}

pub struct Probe {
    pub table: Arc<Shape>,
    /// The positions of all those that it reads.
    pub columns: BTreeSet<usize>,
    /// The same columns as the query's views name them, each with its view.
    aliases: Vec<(Arc<Shape>, String)>,
    pub params: Vec<Param>,
    /// It sets `@seen` to the number of rows in its sample, and `@found` to that of those which it looks for.
    pub counting: String,
    /// Queries that run only if it finds none.
    pub if_none: String,
}

/// What a probe gave.
pub struct Found<'a> {
    pub count: u64,
    /// Whether the table may have more rows than it saw.
    pub is_sample: bool,
    pub sets: &'a [ResultSet],
}

impl Suspect {
    pub(super) fn known(kind: &'static str, message: String) -> Self {
        Self {
            kind,
            evidence: Evidence::Known(message),
        }
    }

    pub(super) fn probed(
        kind: &'static str,
        probe: Probe,
        conclude: impl Fn(&Found) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            kind,
            evidence: Evidence::Wanted(probe, Box::new(conclude)),
        }
    }

    /// For one that holds if its probe finds any row.
    pub(super) fn if_found(kind: &'static str, probe: Probe, message: String) -> Self {
        let table = probe.table.object.full_name();
        Self::probed(kind, probe, move |found| match found {
            Found { count: 0, .. } => None,
            Found {
                is_sample: true, ..
            } => Some(format!(
                "{message} This was seen in the {SAMPLE} of {table}."
            )),
            _ => Some(message.clone()),
        })
    }

    /// A view can have a mask that its table lacks, which must hold for the probe too.
    pub(super) fn add_aliases(&mut self, analysis: &Analysis, tables: &Tables) {
        let Evidence::Wanted(probe, _) = &mut self.evidence else {
            return;
        };
        for column in &analysis.view_columns {
            let is_of_table = Arc::ptr_eq(tables.of(column.origin), &probe.table);
            if is_of_table && probe.columns.contains(&column.origin.column) {
                let view = tables.at(column.view).clone();
                probe.aliases.push((view, column.name.clone()));
            }
        }
    }

    pub fn is_probed(&self) -> bool {
        matches!(self.evidence, Evidence::Wanted(..))
    }

    /// Each column that its probe reads, with its table, and again with each view that passes it on.
    pub fn reads(&self) -> Vec<(&Object, &str)> {
        let Evidence::Wanted(probe, _) = &self.evidence else {
            return Vec::new();
        };
        let table = &probe.table;
        let own = probe
            .columns
            .iter()
            .map(|&it| (table, &table.columns[it].name));
        let aliases = probe.aliases.iter().map(|(view, name)| (view, name));
        let all = own.chain(aliases);
        all.map(|(shape, name)| (&shape.object, name.as_str()))
            .collect()
    }
}

impl Probe {
    pub(super) fn of(table: Arc<Shape>) -> Self {
        Self {
            table,
            columns: BTreeSet::new(),
            aliases: Vec::new(),
            params: Vec::new(),
            counting: String::new(),
            if_none: String::new(),
        }
    }

    /// Adds a column to its sample, and gives its name. `None` if its values are not what they seem.
    pub(super) fn column(&mut self, position: usize) -> Option<String> {
        if self.table.disguised.contains(&position) {
            return None;
        }
        self.columns.insert(position);
        Some(quote(&self.table.columns[position].name))
    }

    /// What follows a `FROM`. It has the columns that have been added so far.
    pub(super) fn sample(&self) -> String {
        let names = self
            .columns
            .iter()
            .map(|&it| quote(&self.table.columns[it].name));
        let names: Vec<String> = names.chain(["1 AS mcp_row".to_owned()]).collect();
        let table = self.table.object.full_name();
        format!(
            "(SELECT TOP ({SAMPLE_ROWS}) {} FROM {table}) AS s",
            names.join(", ")
        )
    }

    /// Has it look for the rows that meet a condition.
    pub(super) fn counting(mut self, condition: &str) -> Self {
        self.counting = format!(
            "SELECT @seen = COUNT(*), @found = COUNT(CASE WHEN {condition} THEN 1 END) FROM {};",
            self.sample()
        );
        self
    }
}

/// The suspects of one read.
pub struct Probes(Vec<Suspect>);

impl Probes {
    pub fn of(mut suspects: Vec<Suspect>) -> Self {
        let mut probes = 0;
        suspects.retain(|suspect| {
            let is_probed = suspect.is_probed();
            probes += usize::from(is_probed);
            !is_probed || probes <= MOST_PROBES
        });
        Self(suspects)
    }

    /// The text and its parameters, unless no suspect needs one. A probe that fails costs only itself.
    pub fn request(&self) -> Option<(String, Vec<Param>)> {
        let mut sql = String::new();
        let mut params = Vec::new();
        for (number, suspect) in self.0.iter().enumerate() {
            let Evidence::Wanted(probe, _) = &suspect.evidence else {
                continue;
            };
            let Probe {
                counting, if_none, ..
            } = probe;
            sql += &format!("BEGIN TRY {counting} SELECT {number} AS {MARK}, @seen, @found; ");
            if !if_none.is_empty() {
                sql += &format!("IF @found = 0 BEGIN {if_none} END ");
            }
            sql += &format!("END TRY BEGIN CATCH SELECT {number} AS {MARK}; END CATCH;\n");
            params.extend(probe.params.iter().cloned());
        }
        let opening = format!("{WITHOUT_WAITING}DECLARE @seen int, @found int;\n");
        (!sql.is_empty()).then(|| (opening + &sql, params))
    }

    /// `sets` are the reply to the request, or none if there was no whole reply.
    pub fn warnings(&self, sets: &[ResultSet]) -> Vec<Warning> {
        let is_mark = |set: &ResultSet| set.columns.first().is_some_and(|it| it.name == MARK);
        let mut found: Vec<Option<Found>> = self.0.iter().map(|_| None).collect();
        for group in sets.chunk_by(|_, next| !is_mark(next)) {
            let row = group[0].rows.first().map_or(&[][..], Vec::as_slice);
            let numbers: Vec<u64> = row
                .iter()
                .map(|it| Value::as_u64(it).unwrap_or(0))
                .collect();
            let Some(own) = numbers.first().and_then(|&it| found.get_mut(it as usize)) else {
                continue;
            };
            *own = match numbers[..] {
                [_, seen, count] => Some(Found {
                    count,
                    is_sample: seen >= SAMPLE_ROWS,
                    sets: &group[1..],
                }),
                _ => None,
            };
        }
        let mut warnings = Vec::new();
        for (Suspect { kind, evidence }, found) in self.0.iter().zip(found) {
            let message = match evidence {
                Evidence::Known(message) => Some(message.clone()),
                Evidence::Wanted(_, conclude) => found.and_then(|found| conclude(&found)),
            };
            let kind = (*kind).into();
            let warning = message.map(|message| Warning { kind, message });
            if let Some(warning) = warning.filter(|it| !warnings.contains(it)) {
                warnings.push(warning);
            }
        }
        warnings
    }
}
