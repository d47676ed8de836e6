//! Proof that a script changes nothing that lasts.

mod batches;
mod local_rows;
mod local_tables;
mod options;
mod part;
mod procedures;
mod proof;

use std::sync::Arc;

pub use self::part::{Batch, Conditions, Part, Rewrite};
pub(super) use self::proof::Proof;
use super::names::{Allowlist, TableReference, first_of_our_reports, tables_in};
use super::refusal::{Offence, Reason, Refusal, Result};
use super::second_opinion::{self, Expected};
use super::separators::{MAX_BATCHES, checked_batches};
use super::strays::Strays;
use crate::text::same_name;
use crate::tsql::{Action, Kind, Outline, Statement};

/// A script that the guard has accepted. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Read {
    parts: Vec<Part>,
    placeholders: usize,
}

/// Gathers the proofs of a script's batches.
#[derive(Default)]
struct Builder<'a> {
    allowlist: Allowlist<'a>,
    is_callers: bool,
    parts: Vec<Part>,
    /// The part that is being filled.
    latest: Part,
    placeholders: usize,
    refusals: Vec<Refusal>,
    /// A batch of nothing but `USE`, which is sent only if the script has no other.
    lone_use: Option<Batch>,
    /// Whether the latest part has done anything in its database.
    has_worked: bool,
    /// Whether an option has been set that another session would lack.
    has_shaped_results: bool,
}

impl Read {
    /// Checks a caller's text.
    pub fn check(text: &str, allowlist: Allowlist) -> Result<Self> {
        let builder = Builder {
            allowlist,
            is_callers: true,
            ..Builder::default()
        };
        builder.build(text)
    }

    /// Checks SQL that this program wrote, which may name any database.
    pub fn check_own(text: &str) -> Result<Self> {
        Builder::default().build(text)
    }

    /// There is more than one only where a `USE` follows other work.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// How many `?` the text had.
    pub fn placeholders(&self) -> usize {
        self.placeholders
    }

    /// The same script, with each part replaced by its rewritten form.
    pub fn with_parts(&self, parts: Vec<Part>) -> Self {
        Self {
            parts,
            placeholders: self.placeholders,
        }
    }

    pub fn tables(&self) -> Vec<TableReference> {
        self.outlines()
            .flat_map(|outline| tables_in(outline, outline.all()))
            .collect()
    }

    pub fn outlines(&self) -> impl Iterator<Item = &Outline> {
        let batches = self.parts.iter().flat_map(Part::batches);
        batches.map(|batch| &*batch.outline)
    }
}

impl Builder<'_> {
    fn build(mut self, text: &str) -> Result<Read> {
        let mut pieces = Vec::new();
        for batch in checked_batches(text)? {
            let cuts = batches::cuts_in(&batch).map_err(|offence| offence.refusal(&batch))?;
            if let Some(&keyword) = cuts.get(MAX_BATCHES.saturating_sub(pieces.len())) {
                let reason = Reason::TooManyBatches { most: MAX_BATCHES };
                return Err(reason.at(keyword).refusal(&batch));
            }
            pieces.extend(batch.cut_before(&cuts));
        }
        for piece in pieces {
            if piece.first_statement().is_some() && self.refusals.len() <= Refusal::MOST_LISTED {
                self.add(Arc::new(piece))?;
            }
        }
        if let Some(refusal) = Refusal::of_all(self.refusals) {
            return Err(refusal);
        }
        let mut parts = self.parts;
        parts.push(self.latest);
        if parts[0].batches.is_empty() {
            parts[0].batches.push(self.lone_use.ok_or(Refusal::Empty)?);
        }
        parts.retain(|part| !part.batches.is_empty());
        Ok(Read {
            parts,
            placeholders: self.placeholders,
        })
    }

    fn add(&mut self, outline: Arc<Outline>) -> Result<()> {
        let statements = outline.statements();
        let strays = Strays::of(&outline);
        let mut proof = Proof::new(&outline, &strays, self.allowlist);
        for statement in statements {
            proof.add(statement);
        }
        for &(keyword, database) in &proof.uses {
            if !self.switch_to(database) {
                proof.offences.push(Reason::UseAfterOption.at(keyword));
            }
        }
        self.has_worked |= outline.may_depend_on_database(outline.all());
        self.has_shaped_results |= proof.shapes_results;
        self.placeholders += outline.placeholders().count();

        let sql = outline.whole_sql(&proof.edits);
        let mut offences = proof.offences;
        if self.is_callers {
            offences
                .extend(first_of_our_reports(&outline).map(|name| Reason::ReservedName.at(name)));
        } else {
            offences.retain(|offence| !reads_system_health(&outline, offence));
        }
        if !offences.is_empty() {
            offences.sort_by_key(|offence| offence.at);
            offences.truncate(Refusal::MOST_LISTED + 1);
            self.refusals.extend(
                offences
                    .into_iter()
                    .map(|offence| offence.refusal(&outline)),
            );
            return Ok(());
        }
        let expected = expected_of(statements);
        if self.is_callers && !second_opinion::confirms_read(&sql, &outline, expected) {
            self.refusals.push(Refusal::Ambiguous);
        }

        let is_query = |statement: &Statement| matches!(statement.kind, Kind::Query { into: None });
        let batch = Batch {
            lines_before: outline.lines_before(),
            has_only_queries: outline.starts_with(outline.all(), &["SELECT WITH"])
                && statements.iter().all(is_query),
            // The privacy rules must see the procedures by the names that are sent.
            outline: if proof.edits.is_empty() {
                outline.clone()
            } else {
                Outline::of(&sql)?.into()
            },
            sql,
        };
        if statements
            .iter()
            .all(|statement| matches!(statement.kind, Kind::Use(_) | Kind::Empty))
        {
            self.lone_use = Some(batch);
        } else {
            self.latest.changes_session |= proof.changes_session;
            self.latest.batches.push(batch);
        }
        Ok(())
    }

    /// False if the script would lose its options on the way.
    fn switch_to(&mut self, database: &str) -> bool {
        let current = self.latest.database.as_deref();
        let is_another = current.is_none_or(|current| !same_name(current, database));
        let needs_new_session = is_another && self.has_worked;
        if needs_new_session {
            self.parts.push(std::mem::take(&mut self.latest));
            self.has_worked = false;
        }
        self.latest.database = Some(database.to_owned());
        !(needs_new_session && self.has_shaped_results)
    }
}

/// This program reads the deadlocks in system_health, and no other file.
fn reads_system_health(outline: &Outline, offence: &Offence) -> bool {
    let mut later_strings = outline
        .strings()
        .filter(|&string| offence.at.is_before(string));
    outline.text(offence.at) == "fn_xe_file_target_read_file"
        && later_strings
            .next()
            .is_some_and(|file| outline.name(file) == "system_health*.xel")
}

fn expected_of(statements: &[Statement]) -> Expected {
    let is_plain = |statement: &Statement| {
        matches!(
            statement.kind,
            Kind::Query { into: None } | Kind::Variables | Kind::Set(_) | Kind::Empty
        )
    };
    if statements.iter().all(is_plain) {
        return Expected::OnlyQueries;
    }
    let changes = statements.iter().filter_map(Statement::dml);
    let counts = changes.map(|dml| dml.events.len() + usize::from(dml.action == Action::Merge));
    Expected::Script {
        changes: counts.sum(),
    }
}
