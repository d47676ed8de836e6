//! Proof that each lasting change in a script is known: each statement is proved to be a read, one
//! change to rows, or one change to the schema.

mod parts;
mod sharing;
mod walk;

use self::parts::Contents;
pub use self::parts::{Effect, Piece, Reach, ScriptBatch, Statement};
use self::walk::Walk;
use super::dml::Dml;
use super::names::{self, Allowlist, TableReference};
use super::postgres;
use super::refusal::{Reason, Refusal, Result, Verdict};
use super::separators::checked_batches;
use crate::tsql::{Outline, fold};

/// A script that the guard has accepted. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Script {
    text: String,
    contents: Contents,
}

impl Script {
    pub fn check(text: &str, reach: Reach, allowlist: Allowlist) -> Result<Self> {
        let batches = checked_batches(text)?;
        let text = batches.sql();
        let outlines: Vec<Outline> = batches
            .filter(|batch| batch.first_statement().is_some())
            .collect();
        for outline in &outlines {
            check_tokens(outline, reach).map_err(|offence| offence.refusal(outline))?;
        }
        let mut walk = Walk::new(reach, allowlist);
        for outline in outlines {
            walk.add_batch(outline.into())?;
        }
        Ok(Self {
            text,
            contents: walk.finish()?,
        })
    }

    /// The whole text, with each `?` numbered.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Never empty.
    pub fn batches(&self) -> &[ScriptBatch] {
        &self.contents.batches
    }

    /// Never empty.
    pub fn statements(&self) -> &[Statement] {
        &self.contents.statements
    }

    /// Each change to rows, with its position among the statements.
    pub fn row_changes(&self) -> impl Iterator<Item = (usize, &Dml)> {
        let positioned = self.contents.statements.iter().enumerate();
        positioned.filter_map(|(position, statement)| Some((position, statement.dml()?)))
    }

    pub fn changes_schema(&self) -> bool {
        self.contents
            .statements
            .iter()
            .any(|statement| statement.dml().is_none())
    }

    /// Whether it may leave something on its session that outlasts its scope.
    pub fn changes_session(&self) -> bool {
        self.contents.changes_session
    }

    /// Whether it has a `BEGIN TRANSACTION` or a `COMMIT` of its own.
    pub fn has_transaction(&self) -> bool {
        self.contents.has_transaction
    }

    pub fn has_loop(&self) -> bool {
        self.outlines().any(|outline| outline.has_word("WHILE"))
    }

    /// Whether it sets snapshot isolation, outside any module that it defines.
    pub fn sets_snapshot(&self) -> bool {
        self.contents.sets_snapshot
    }

    pub fn tables(&self) -> &[TableReference] {
        &self.contents.tables
    }

    /// The databases that a `USE` names.
    pub fn databases(&self) -> &[String] {
        &self.contents.databases
    }

    pub fn placeholders(&self) -> usize {
        self.outlines()
            .map(|outline| outline.placeholders().count())
            .sum()
    }

    /// The refusal that it gets on Babelfish, if it may call a function whose effect lasts.
    pub fn refusal_on_babelfish(&self) -> Option<Refusal> {
        self.outlines().find_map(postgres::refusal_on_babelfish)
    }

    fn outlines(&self) -> impl Iterator<Item = &Outline> {
        self.batches().iter().map(|batch| &*batch.outline)
    }
}

/// The rules that hold even inside a module's body.
fn check_tokens(outline: &Outline, reach: Reach) -> Verdict {
    if let Some(placeholder) = outline
        .placeholders()
        .next()
        .filter(|_| reach == Reach::Schema)
    {
        return Err(Reason::ParameterInDdl.at(placeholder));
    }
    // This could end the mode in which a preview checks syntax.
    if let Some(option) = outline.find(outline.all(), &["PARSEONLY"]) {
        return Err(Reason::SessionOption.at(option));
    }
    if let Some(name) = names::first_of_our_reports(outline) {
        return Err(Reason::ReservedName.at(name));
    }
    let words = outline.words(outline.all()).map(|word| word.span());
    let variables = outline
        .variables(outline.all())
        .map(|variable| variable.span());
    let reserved = words
        .chain(variables)
        .filter(|&name| is_reserved(&outline.name(name)));
    reserved
        .min()
        .map_or(Ok(()), |name| Err(Reason::ReservedName.at(name)))
}

/// Whether it could reach the variables and tables in which rows are counted and captured.
fn is_reserved(name: &str) -> bool {
    let is_local = !name.starts_with(|c: char| c.is_ascii_alphanumeric());
    is_local && fold(name).starts_with("mcp_")
}
