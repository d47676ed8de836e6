//! What a judge knows, of the whole call and of the text that it is reading.

use std::collections::{HashMap, HashSet};

use crate::config::Privacy;
use crate::privacy::blocked::Result;
use crate::privacy::known::Known;
use crate::privacy::words::Words;
use crate::tsql::{Action, Mention, ObjectName, Outline, Role};

/// SQL Server nests views and modules no deeper.
pub const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// The caller's own changes to rows or to the schema.
    Change,
    Procedure,
}

/// What a write that passed could still let out.
#[derive(Debug, Clone, Default)]
pub struct Exposure {
    /// The masked columns of the tables that it names, by each table's id.
    pub masked: HashMap<i32, Vec<String>>,
    /// The ids of the tables that it writes to, and whose foreign keys rule out some other changes.
    pub with_tied_keys: HashSet<i32>,
    /// Whether it may set off code out of the login's sight, whose output must then be withheld.
    pub has_unjudged_code: bool,
    /// The names of the constraints on the tables that it names.
    pub constraints: Vec<String>,
    /// Statements that fail if the schema has changed since it was judged.
    pub precondition: String,
    /// Whether it changes the schema itself, so that those statements would fail after it.
    pub changes_schema: bool,
}

pub(in crate::privacy) struct Judge<'a> {
    pub known: &'a Known,
    pub rules: &'a Privacy,
    pub(super) purpose: Purpose,
    /// The verdict on each module, which is whether it names a table with masks. It holds only for
    /// the value of `reads_history` beside the name.
    pub(super) verdicts: HashMap<(&'a ObjectName, bool), Result<bool>>,
    /// What has been judged of the objects that are written to.
    pub(super) judged: HashSet<(&'a ObjectName, Judged)>,
    pub(super) made_columns: Vec<NewColumn>,
    /// Whether the caller's text has a change to rows anywhere.
    pub(super) changes_rows: bool,
    /// The objects that the caller's text has surely made so far.
    pub(super) made: HashSet<ObjectName>,
    pub(super) depth: usize,
    pub(super) reads_history: bool,
    pub(super) exposure: Exposure,
}

/// A text while its mentions are judged.
pub(super) struct Reading<'s> {
    pub(super) outline: &'s Outline,
    pub(super) words: Words,
    /// A view or an inline function cannot be made over a source that does not exist.
    pub(super) is_one_query: bool,
    /// The uses of objects that have been checked against its words.
    pub(super) seen: HashSet<(ObjectName, Usage)>,
    /// Whether it names a table with masks, or a module that does.
    pub(super) names_masks: bool,
}

/// A masked column that the script makes, and that the catalog does not know yet.
pub struct NewColumn {
    pub table: String,
    pub name: String,
    pub rule: String,
}

/// What has been judged of one object.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Judged {
    /// Its triggers, for these kinds of change.
    Triggers(Vec<Action>),
    /// The tables behind a view, for the same.
    Sources(Vec<Action>),
    /// The tables that it cascades to, for the key columns that change and whether rows are deleted.
    Cascades(Vec<String>, bool),
}

/// What a text may do to an object's rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Usage {
    Read,
    Written,
    /// The subquery could hand any column to an UPDATE under another name.
    WrittenInSubquery,
}

impl Usage {
    /// A change may reach any table in its FROM, through an alias, a CTE or a derived table.
    pub(super) fn of(reading: &Reading, mention: &Mention) -> Self {
        let is_nested = reading.outline.depth(mention.name.span) > 0;
        let may_reach_sources = reading.words.changes_rows || reading.words.changes_cte;
        match mention.role {
            Role::Target => Self::Written,
            Role::Source if may_reach_sources && is_nested => Self::WrittenInSubquery,
            Role::Source if may_reach_sources => Self::Written,
            _ => Self::Read,
        }
    }
}

impl<'a> Judge<'a> {
    pub fn new(known: &'a Known, rules: &'a Privacy, purpose: Purpose) -> Self {
        Self {
            known,
            rules,
            purpose,
            verdicts: HashMap::new(),
            judged: HashSet::new(),
            made_columns: Vec::new(),
            changes_rows: false,
            made: HashSet::new(),
            depth: 0,
            reads_history: false,
            exposure: Exposure::default(),
        }
    }
}

impl<'s> Reading<'s> {
    pub fn of(outline: &'s Outline) -> Self {
        Self {
            outline,
            words: Words::of(outline),
            is_one_query: false,
            seen: HashSet::new(),
            names_masks: false,
        }
    }
}
