//! Proof that each lasting change in a script is known: the script is cut into statements, and each
//! is proved to be a read, one change to rows, or one change to the schema.

mod extent;
mod walk;

use crate::guard::refusal::Refuse;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use self::walk::Walk;
use super::ddl::Ddl;
use super::dml::Dml;
use super::read::batches;
use super::references::{Allowlist, TableReference};
use super::refusal::{Reason, Refusal, Result};
use crate::guard::refusal::lex;
use crate::tsql::ObjectName;
use crate::tsql::keywords::fold;
use crate::tsql::{TokenKind, Tokens};

/// Each such batch adds two to the 32 levels that SQL Server lets calls nest.
const MAX_SHARING_BATCHES: usize = 8;

/// What a script may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Rows,
    Schema,
}

/// A script that the guard has accepted. Nothing else can build one.
#[derive(Debug, Clone)]
pub struct Script {
    text: String,
    batches: Vec<ScriptBatch>,
    statements: Vec<Statement>,
    tables: Vec<TableReference>,
    databases: Vec<String>,
    placeholders: usize,
    changes_session: bool,
    has_transaction: bool,
    has_loop: bool,
    sets_snapshot: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ScriptBatch {
    /// As the caller wrote it, but for its `USE` and its transaction statements.
    pub sql: String,
    pub lines_before: u32,
    /// The same text in pieces. It is empty if nothing may be added to the text.
    pub pieces: Vec<Piece>,
    /// The `SET` statements that later batches must inherit, but for `IDENTITY_INSERT`.
    pub options: Vec<String>,
    /// The table for which `IDENTITY_INSERT` is on when it ends.
    pub identity_insert: Option<ObjectName>,
    /// Whether a later batch uses a temporary table that it makes.
    pub shares_tables: bool,
    pub reads_row_count: bool,
    pub reads_identity: bool,
}

#[derive(Debug, Clone)]
pub enum Piece {
    Text(String),
    /// A lasting change, by its position among the script's statements.
    Change {
        position: usize,
        before_else: bool,
    },
    /// Where a `CATCH` block begins.
    Catch,
    Begin,
    Commit,
    Rollback,
    /// The body of an `IF`, an `ELSE` or a `WHILE`, which was taken out.
    EmptyBranch,
}

/// A lasting change.
#[derive(Debug, Clone)]
pub struct Statement {
    pub effect: Effect,
    pub batch: usize,
    pub lines: RangeInclusive<u32>,
    /// Whether an `IF`, a loop or a `RETURN` may keep it from running.
    pub is_conditional: bool,
}

#[derive(Debug, Clone)]
pub enum Effect {
    Rows(Dml),
    Schema { ddl: Ddl, sql: String },
}

/// What is known of the batches so far.
#[derive(Default)]
struct Sharing {
    /// The batch that made each temporary table, by its folded name.
    makers: HashMap<String, usize>,
    /// The refusal of each batch's first `RETURN`, in case it turns out to share a table.
    returns: HashMap<usize, Refusal>,
    /// The refusal of a `BEGIN TRANSACTION` that nothing has ended yet.
    open_transaction: Option<Refusal>,
}

impl Script {
    pub fn check(text: &str, reach: Reach, allowlist: Allowlist) -> Result<Self> {
        let whole = lex(text)?;
        refuse_for_whole_text(&whole, reach)?;
        let mut script = Self {
            text: whole.render(),
            batches: Vec::new(),
            statements: Vec::new(),
            tables: Vec::new(),
            databases: Vec::new(),
            placeholders: 0,
            changes_session: false,
            has_transaction: false,
            has_loop: whole.find(0..whole.len(), "WHILE").is_some(),
            sets_snapshot: false,
        };
        let mut sharing = Sharing::default();
        for piece in batches::split_at_go(&whole)? {
            // Each is lexed alone, as the server will get it.
            let add = |tokens: Tokens| {
                Walk::new(
                    &mut script,
                    &mut sharing,
                    reach,
                    allowlist,
                    piece.lines_before,
                )
                .run(&tokens)
            };
            let added = lex(&text[piece.span.clone()]).and_then(add);
            added.map_err(|refusal| refusal.after_lines(piece.lines_before))?;
        }
        let mut shared = (0..script.batches.len()).filter(|&at| script.batches[at].shares_tables);
        let skipped_sharing = shared.find_map(|batch| sharing.returns.remove(&batch));
        if let Some(refusal) = skipped_sharing.or(sharing.open_transaction) {
            return Err(refusal);
        }
        if script.statements.is_empty() {
            return Err(Refusal::NoChange);
        }
        Ok(script)
    }

    /// The whole text, with each `?` numbered.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Never empty.
    pub fn batches(&self) -> &[ScriptBatch] {
        &self.batches
    }

    /// Never empty.
    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }

    /// Each change to rows, with its position among the statements.
    pub fn row_changes(&self) -> impl Iterator<Item = (usize, &Dml)> {
        let positioned = self.statements.iter().enumerate();
        positioned.filter_map(|(position, statement)| Some((position, statement.dml()?)))
    }

    pub fn changes_schema(&self) -> bool {
        self.statements
            .iter()
            .any(|statement| statement.dml().is_none())
    }

    /// Whether it may leave something on its session that outlasts its scope.
    pub fn changes_session(&self) -> bool {
        self.changes_session
    }

    /// Whether it has a `BEGIN TRANSACTION` or a `COMMIT` of its own.
    pub fn has_transaction(&self) -> bool {
        self.has_transaction
    }

    pub fn has_loop(&self) -> bool {
        self.has_loop
    }

    /// Whether it sets snapshot isolation, outside any module that it defines.
    pub fn sets_snapshot(&self) -> bool {
        self.sets_snapshot
    }

    pub fn tables(&self) -> &[TableReference] {
        &self.tables
    }

    /// The databases that a `USE` names.
    pub fn databases(&self) -> &[String] {
        &self.databases
    }

    pub fn placeholders(&self) -> usize {
        self.placeholders
    }
}

impl Statement {
    pub fn dml(&self) -> Option<&Dml> {
        match &self.effect {
            Effect::Rows(dml) => Some(dml),
            Effect::Schema { .. } => None,
        }
    }

    pub fn ddl(&self) -> Option<&Ddl> {
        match &self.effect {
            Effect::Rows(_) => None,
            Effect::Schema { ddl, .. } => Some(ddl),
        }
    }
}

fn refuse_for_whole_text(tokens: &Tokens, reach: Reach) -> Result<()> {
    for index in 0..tokens.len() {
        if reach == Reach::Schema && tokens.kind(index) == Some(TokenKind::Placeholder) {
            return Err(tokens.refuse(index, Reason::ParameterInDdl));
        }
        // Even inside a module, this could end the mode in which a preview checks syntax.
        if tokens.is(index, "PARSEONLY") {
            return Err(tokens.refuse(index, Reason::SessionOption));
        }
        if is_reserved(tokens, index) {
            return Err(tokens.refuse(index, Reason::ReservedName));
        }
    }
    Ok(())
}

/// Whether the token could reach the variables and tables in which rows are counted and captured,
/// or pass a result set off as a report of ours.
fn is_reserved(tokens: &Tokens, index: usize) -> bool {
    let name = match tokens.kind(index) {
        Some(TokenKind::Text) => tokens.string(index),
        Some(TokenKind::Symbol | TokenKind::Number) => return false,
        _ => tokens.name(index),
    };
    let is_local = !name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_string = tokens.kind(index) == Some(TokenKind::Text);
    name.starts_with("mcp_outcome")
        || (is_local && !is_string && fold(&name).to_ascii_lowercase().starts_with("mcp_"))
}
