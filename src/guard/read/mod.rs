//! Proof that a script changes nothing that lasts.

pub(super) mod batches;
mod local_rows;
pub(super) mod local_tables;
mod options;
mod procedures;
mod proof;

use self::proof::Proof;
use super::references::{Allowlist, TableReference};
use super::refusal::{Reason, Refusal, Result};
use super::second_opinion;
use crate::guard::refusal::lex;
use crate::tsql::Tokens;

/// A script that the guard has accepted. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Read {
    parts: Vec<Part>,
    placeholders: usize,
    tables: Vec<TableReference>,
}

/// Batches that run one after another on one session.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Part {
    database: Option<String>,
    batches: Vec<Batch>,
    changes_session: bool,
    precondition: String,
    postcondition: String,
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct Batch {
    pub sql: String,
    /// How many lines of the script come before its first.
    pub lines_before: u32,
    /// Whether it holds queries and no other statement, so that nothing in it needs a scope to end with.
    pub has_only_queries: bool,
}

/// Gathers the proofs of a script's batches.
struct Builder<'a> {
    allowlist: Allowlist<'a>,
    is_callers: bool,
    read: Read,
    offences: Vec<Refusal>,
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
        Builder::new(allowlist, true).build(text)
    }

    /// Checks SQL that this program wrote, which may name any database.
    pub fn check_own(text: &str) -> Result<Self> {
        Builder::new(None, false).build(text)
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
            tables: Vec::new(),
        }
    }

    pub fn tables(&self) -> &[TableReference] {
        &self.tables
    }
}

/// Judges one statement of a write script as a read, except that it may take locks and draw from a
/// sequence. Gives the tables that it names, or its first offence.
pub(super) fn changes_nothing(
    statement: &Tokens,
    allowlist: Allowlist,
    is_excused: impl Fn(&Reason) -> bool,
) -> std::result::Result<Vec<TableReference>, (usize, Reason)> {
    let proof = Proof::of(statement, allowlist);
    // Past this many offences the proof stops looking.
    let is_whole = proof.offences.len() <= Refusal::MOST_LISTED;
    let is_allowed = |reason: &Reason| {
        matches!(reason, Reason::BlockingLockHint | Reason::AdvancesSequence) || is_excused(reason)
    };
    let offences = proof.offences.into_iter();
    let standing = offences.filter(|(_, reason)| !is_whole || !is_allowed(reason));
    match standing.min_by_key(|(index, _)| *index) {
        Some(offence) => Err(offence),
        None => Ok(proof.tables),
    }
}

impl Part {
    /// As a `USE` named it. `None` is the call's own database.
    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    /// Never empty.
    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    /// Our own statements, which must succeed before any of it runs.
    pub fn precondition(&self) -> &str {
        &self.precondition
    }

    /// The same, for after it has run.
    pub fn postcondition(&self) -> &str {
        &self.postcondition
    }

    /// For the privacy rules, which put queries in place of tables and keep every line where it is.
    pub(crate) fn rewritten(
        &self,
        texts: Vec<String>,
        [precondition, postcondition]: [String; 2],
    ) -> Self {
        let batch = |(old, sql): (&Batch, String)| Batch { sql, ..*old };
        Self {
            database: self.database.clone(),
            batches: self.batches.iter().zip(texts).map(batch).collect(),
            changes_session: self.changes_session,
            precondition,
            postcondition,
        }
    }

    /// Whether it may leave something on its session that outlasts its scope and a rollback.
    pub fn changes_session(&self) -> bool {
        self.changes_session
    }
}

impl<'a> Builder<'a> {
    fn new(allowlist: Allowlist<'a>, is_callers: bool) -> Self {
        Self {
            allowlist,
            is_callers,
            read: Read {
                parts: vec![Part::default()],
                placeholders: 0,
                tables: Vec::new(),
            },
            offences: Vec::new(),
            lone_use: None,
            has_worked: false,
            has_shaped_results: false,
        }
    }

    fn build(mut self, text: &str) -> Result<Read> {
        let tokens = lex(text)?;
        let pieces = batches::split(&tokens)?;
        if let [only] = &pieces[..]
            && only.span.len() == text.len()
        {
            self.add(&tokens, 0);
        } else {
            for piece in pieces {
                // Each is lexed alone, as the server will get it.
                match lex(&text[piece.span]) {
                    Ok(tokens) => self.add(&tokens, piece.lines_before),
                    Err(refusal) => self.offences.push(refusal.after_lines(piece.lines_before)),
                }
            }
        }
        if let Some(refusal) = Refusal::of_all(self.offences) {
            return Err(refusal);
        }
        if self.read.parts[0].batches.is_empty() {
            self.read.parts[0]
                .batches
                .push(self.lone_use.ok_or(Refusal::Empty)?);
        }
        self.read.parts.retain(|part| !part.batches.is_empty());
        Ok(self.read)
    }

    fn add(&mut self, tokens: &Tokens, lines_before: u32) {
        if tokens.skip(0, ";") == tokens.len() || self.offences.len() > Refusal::MOST_LISTED {
            return;
        }
        let mut proof = Proof::of(tokens, self.allowlist);
        let semicolons = (0..tokens.len()).filter(|&index| tokens.is(index, ";"));
        let is_only_use =
            !proof.uses.is_empty() && 2 * proof.uses.len() + semicolons.count() == tokens.len();
        for used in std::mem::take(&mut proof.uses) {
            if !self.switch_to(used.database) {
                proof.offences.push((used.index, Reason::UseAfterOption));
            }
        }
        self.has_worked |= batches::does_work(tokens, 0..tokens.len());
        self.has_shaped_results |= proof.shapes_results;

        let sql = tokens.render_part(self.read.placeholders, &proof.replacements);
        // This program reads the deadlocks in system_health, and no other file.
        proof.offences.retain(|&(index, _)| {
            let is_reader = tokens.text(index) == "fn_xe_file_target_read_file";
            self.is_callers || !is_reader || tokens.text(index + 2) != "'system_health*.xel'"
        });
        let mut offences = proof.refusals();
        if offences.is_empty() && self.is_callers {
            offences.extend(second_opinion::confirm_read(&sql, tokens, proof.expected).err());
        }
        self.offences.extend(
            offences
                .into_iter()
                .map(|offence| offence.after_lines(lines_before)),
        );

        self.read.placeholders += tokens.placeholders();
        self.read.tables.append(&mut proof.tables);
        let batch = Batch {
            sql,
            lines_before,
            has_only_queries: tokens.is(0, "SELECT WITH") && proof.covered.is_empty(),
        };
        if is_only_use {
            self.lone_use = Some(batch);
        } else {
            let part = self.latest_part();
            part.changes_session |= proof.changes_session;
            part.batches.push(batch);
        }
    }

    /// False if the script would lose its options on the way.
    fn switch_to(&mut self, database: String) -> bool {
        let current = self.latest_part().database.as_deref();
        let is_another = current.is_none_or(|current| !crate::text::same_name(current, &database));
        let needs_new_session = is_another && self.has_worked;
        if needs_new_session {
            self.read.parts.push(Part::default());
            self.has_worked = false;
        }
        self.latest_part().database = Some(database);
        !(needs_new_session && self.has_shaped_results)
    }

    fn latest_part(&mut self) -> &mut Part {
        self.read.parts.last_mut().expect("there is always a part")
    }
}
