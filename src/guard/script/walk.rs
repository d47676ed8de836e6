//! Goes through one batch of a script, statement by statement.

use crate::guard::refusal::Refuse;
use std::ops::Range;

use super::extent::{end_of, is_definition};
use super::{Effect, MAX_SHARING_BATCHES, Piece, Reach, Script, ScriptBatch, Sharing, Statement};
use crate::guard::ddl::{self, Ddl, Subject, Verb};
use crate::guard::ddl_procedures;
use crate::guard::dml::Dml;
use crate::guard::read::changes_nothing;
use crate::guard::read::local_tables::{is_local, is_temporary};
use crate::guard::references::{self, Allowlist};
use crate::guard::refusal::lex;
use crate::guard::refusal::{Reason, Result};
use crate::guard::statements::{starters, verb_of};
use crate::tsql::{TokenKind, Tokens};

pub(super) struct Walk<'a> {
    script: &'a mut Script,
    sharing: &'a mut Sharing,
    reach: Reach,
    allowlist: Allowlist<'a>,
    batch: ScriptBatch,
    /// The line on which the text so far ends.
    line: u32,
    /// Of each open block, whether it is the body of an `IF`, an `ELSE` or a `WHILE`.
    blocks: Vec<bool>,
    /// Whether the next statement is such a body.
    is_branch: bool,
    may_have_returned: bool,
}

/// What becomes of one statement.
enum Verdict {
    Sent,
    Changes(Box<Effect>),
    LeftOut,
    Replaced(Piece),
}

impl<'a> Walk<'a> {
    pub fn new(
        script: &'a mut Script,
        sharing: &'a mut Sharing,
        reach: Reach,
        allowlist: Allowlist<'a>,
        lines_before: u32,
    ) -> Self {
        let previous = script.batches.last();
        let identity_insert = previous.and_then(|batch| batch.identity_insert.clone());
        Self {
            script,
            sharing,
            reach,
            allowlist,
            batch: ScriptBatch {
                lines_before,
                identity_insert,
                ..ScriptBatch::default()
            },
            line: lines_before + 1,
            blocks: Vec::new(),
            is_branch: false,
            may_have_returned: false,
        }
    }

    pub fn run(mut self, tokens: &Tokens) -> Result<()> {
        let first = tokens.skip(0, ";");
        if first == tokens.len() {
            return Ok(());
        }
        let rendered = tokens.render_part(self.script.placeholders, &[]);
        let sent = lex(&rendered)?;
        self.script.placeholders += tokens.placeholders();
        if self.reach == Reach::Schema && ddl::fills_batch(tokens, first) {
            let ddl = Ddl::check(tokens, self.allowlist)?;
            let sql = rendered.clone();
            self.note_change(Effect::Schema { ddl, sql }, &sent, first..tokens.len());
            self.batch.sql = rendered;
        } else {
            self.note_temporary_tables(tokens)?;
            self.batch.reads_row_count = (0..tokens.len()).any(|at| reads_row_count(tokens, at));
            self.batch.reads_identity = (0..tokens.len()).any(|at| reads_identity(tokens, at));
            self.script.changes_session |= tokens
                .find(0..tokens.len(), "CURSOR IDENTITY_INSERT RAND")
                .is_some();
            let mut start = 0;
            while start < tokens.len() {
                start = self.step(tokens, &sent, start)?;
            }
        }
        self.script.batches.push(self.batch);
        Ok(())
    }

    /// Takes the statement or the word of structure at `start`, and gives the index after it.
    fn step(&mut self, tokens: &Tokens, sent: &Tokens, start: usize) -> Result<usize> {
        if let Some(end) = self.structure(tokens, start) {
            self.send(sent.excerpt(start..end));
            if tokens.reads(start, &["BEGIN", "CATCH"]) {
                self.batch.pieces.push(Piece::Catch);
            }
            return Ok(end);
        }
        let end = end_of(tokens, start).clamp(start + 1, tokens.len());
        let statement = tokens.slice(start..end);
        let verdict = self.judge(&statement, &sent.slice(start..end))?;
        let next = tokens.skip(end, ";");
        match verdict {
            Verdict::Sent => self.send(sent.excerpt(start..next)),
            Verdict::Changes(effect) => {
                self.batch.pieces.push(Piece::Change {
                    position: self.script.statements.len(),
                    before_else: tokens.is(next, "ELSE"),
                });
                self.note_change(*effect, sent, start..end);
                self.batch.sql += sent.excerpt(start..end);
                self.line = *self
                    .script
                    .statements
                    .last()
                    .expect("it was added")
                    .lines
                    .end();
                self.batch.sql += if next > end { ";" } else { "" };
                self.send(&line_breaks_of(sent.excerpt(end..next)));
            }
            Verdict::LeftOut => {
                self.send(&(line_breaks_of(sent.excerpt(start..next)) + &nothing(start)));
            }
            Verdict::Replaced(piece) => {
                self.send(&line_breaks_of(sent.excerpt(start..next)));
                self.batch.sql += &nothing(start);
                self.batch.pieces.push(piece);
            }
        }
        self.is_branch = statement.is(0, "IF WHILE");
        Ok(next)
    }

    /// The index after a semicolon, an `ELSE`, or the start or end of a block.
    fn structure(&mut self, tokens: &Tokens, start: usize) -> Option<usize> {
        let starts_statement = tokens.is(
            start + 1,
            "TRAN TRANSACTION DISTRIBUTED DIALOG CONVERSATION ATOMIC",
        );
        if tokens.is(start, "BEGIN") && !starts_statement {
            self.blocks.push(std::mem::take(&mut self.is_branch));
        } else if tokens.is(start, "END") && !starts_statement {
            self.blocks.pop();
        } else if tokens.is(start, "ELSE") {
            self.is_branch = true;
            return Some(start + 1);
        } else {
            return tokens.is(start, ";").then_some(start + 1);
        }
        Some(tokens.skip_one(start + 1, "TRY CATCH"))
    }

    fn judge(&mut self, statement: &Tokens, sent: &Tokens) -> Result<Verdict> {
        let verb = verb_of(statement, 0);
        let refusal = |reason| Err(statement.refuse(0, reason));
        if statement.is(0, "BEGIN COMMIT ROLLBACK SAVE") {
            return self.transaction(statement);
        }
        if statement.is(0, "USE") && statement.len() == 2 && statement.is_name(1) {
            self.script.databases.push(statement.name(1));
            if self.is_branch {
                return Ok(Verdict::Replaced(Piece::EmptyBranch));
            }
            return Ok(Verdict::LeftOut);
        }
        if statement.is(0, "SET") && statement.kind(1) != Some(TokenKind::Variable) {
            return self.option(statement, sent);
        }
        if statement.is(0, "EXEC EXECUTE") {
            return match self.reach {
                Reach::Schema => Ok(schema_change(ddl_procedures::check(statement)?, sent)),
                Reach::Rows => refusal(Reason::ProcedureInScript),
            };
        }
        // Any other first word would be run as a procedure.
        if !statement.is(verb, "SELECT ( THROW")
            && starters(statement, verb..verb + 1).next().is_none()
        {
            return refusal(Reason::NotAStatement);
        }
        if statement.is(0, "RETURN") {
            self.may_have_returned = true;
            let refusal = || {
                let refusal = statement.refuse(0, Reason::ReturnBeforeSharing);
                refusal.after_lines(self.batch.lines_before)
            };
            let batch = self.script.batches.len();
            self.sharing.returns.entry(batch).or_insert_with(refusal);
        }

        let (index, reason) = match changes_nothing(statement, self.allowlist, |_| false) {
            Ok(tables) => {
                self.script.tables.extend(tables);
                return Ok(Verdict::Sent);
            }
            Err(offence) => offence,
        };
        if is_definition(statement, verb) && self.reach == Reach::Schema {
            if ddl::fills_batch(statement, 0) {
                return refusal(Reason::NeedsOwnBatch);
            }
            return Ok(schema_change(Ddl::check(statement, self.allowlist)?, sent));
        }
        let is_row_change = statement.is(verb, "INSERT UPDATE DELETE MERGE")
            && !is_definition(statement, verb)
            && !is_local(statement, statement.skip_one(verb + 1, "INTO FROM"));
        if is_row_change {
            let (dml, tables) = Dml::check(statement, sent, self.allowlist)?;
            self.script.tables.extend(tables);
            return Ok(Verdict::Changes(Effect::Rows(dml).into()));
        }
        if statement.is(verb, "SELECT") && reason == Reason::SelectInto {
            return match self.reach {
                Reach::Schema => self.select_into(statement, sent, index),
                Reach::Rows => Err(statement.refuse(index, Reason::ChangesSchema)),
            };
        }
        Err(statement.refuse(index, reason))
    }

    /// The script is one transaction already, so its own statements only say how that should end.
    fn transaction(&mut self, statement: &Tokens) -> Result<Verdict> {
        let name = statement.skip_one(1, "TRAN TRANSACTION WORK");
        let is_plain = statement.len() <= name + 1 && !statement.is(1, "DISTRIBUTED DIALOG");
        if statement.is(0, "SAVE") {
            return Err(statement.refuse(0, Reason::Savepoint));
        }
        if !is_plain || (statement.is(0, "BEGIN") && name == 1) {
            return Err(statement.refuse(0, Reason::NoToolRunsThis));
        }
        if statement.is(0, "BEGIN") {
            let refusal = || {
                let refusal = statement.refuse(0, Reason::UnfinishedTransaction);
                refusal.after_lines(self.batch.lines_before)
            };
            self.sharing.open_transaction.get_or_insert_with(refusal);
            self.script.has_transaction = true;
            return Ok(Verdict::Replaced(Piece::Begin));
        }
        if statement.is(0, "COMMIT") {
            self.sharing.open_transaction = None;
            self.script.has_transaction = true;
            return Ok(Verdict::Replaced(Piece::Commit));
        }
        // One that may not run, as in a CATCH block, still needs its COMMIT.
        if self.blocks.is_empty() && !self.is_branch {
            self.sharing.open_transaction = None;
        }
        Ok(Verdict::Replaced(Piece::Rollback))
    }

    fn option(&mut self, statement: &Tokens, sent: &Tokens) -> Result<Verdict> {
        let last = statement.len() - 1;
        let lets_errors_pass =
            statement.find(0..last, "XACT_ABORT").is_some() && statement.is(last, "OFF");
        if lets_errors_pass || statement.is(1, "ROWCOUNT") {
            return Err(statement.refuse(0, Reason::SessionOption));
        }
        let is_strong_isolation = statement.reads(1, &["TRAN TRANSACTION", "ISOLATION", "LEVEL"])
            && ((last == 4 && statement.is(4, "SERIALIZABLE"))
                || (last == 5 && statement.reads(4, &["REPEATABLE", "READ"])));
        let allows_identity = statement.is(1, "IDENTITY_INSERT")
            && statement.is(last, "ON OFF")
            && references::object_name(statement, 2, self.allowlist)?.1 == last;
        if !is_strong_isolation && !allows_identity {
            changes_nothing(statement, self.allowlist, |_| false)
                .map_err(|(index, reason)| statement.refuse(index, reason))?;
        }
        self.script.sets_snapshot |= statement.is(last, "SNAPSHOT");
        if allows_identity && statement.is(last, "OFF") {
            self.batch.identity_insert = None;
        } else if allows_identity && !self.is_conditional() {
            let (table, _) = references::object_name(statement, 2, self.allowlist)?;
            self.batch.identity_insert = Some(table);
        } else if !self.is_conditional() {
            let words: Vec<&str> = (0..=last).map(|index| sent.text(index)).collect();
            self.batch.options.push(words.join(" "));
        }
        Ok(Verdict::Sent)
    }

    fn select_into(&mut self, statement: &Tokens, sent: &Tokens, into: usize) -> Result<Verdict> {
        let tables = changes_nothing(statement, self.allowlist, |reason| {
            *reason == Reason::SelectInto
        })
        .map_err(|(index, reason)| statement.refuse(index, reason))?;
        if let Some(second) = statement.find(into + 1..statement.len(), "INTO") {
            return Err(statement.refuse(second, Reason::SelectInto));
        }
        self.script.tables.extend(tables);
        let mut ddl = Ddl::new(Verb::Create, Subject::Table);
        ddl.targets
            .push(references::object_name(statement, into + 1, self.allowlist)?.0);
        Ok(schema_change(ddl, sent))
    }

    /// Notes which earlier batches this one needs the temporary tables of.
    fn note_temporary_tables(&mut self, tokens: &Tokens) -> Result<()> {
        let own = self.script.batches.len();
        for index in (0..tokens.len()).filter(|&index| is_temporary(tokens, index)) {
            let name = tokens.name(index).to_lowercase();
            let maker = *self.sharing.makers.entry(name.clone()).or_insert(own);
            let is_made_anew = tokens.reads(index.saturating_sub(2), &["CREATE", "TABLE"]);
            if is_made_anew {
                self.sharing.makers.insert(name, own);
            } else if maker != own && !self.script.batches[maker].shares_tables {
                self.script.batches[maker].shares_tables = true;
                let sharing = self
                    .script
                    .batches
                    .iter()
                    .filter(|batch| batch.shares_tables);
                if sharing.count() > MAX_SHARING_BATCHES {
                    let most = MAX_SHARING_BATCHES;
                    return Err(tokens.refuse(index, Reason::TooMuchSharing { most }));
                }
            }
        }
        Ok(())
    }

    fn note_change(&mut self, effect: Effect, sent: &Tokens, range: Range<usize>) {
        let breaks = |text: &str| text.matches('\n').count() as u32;
        let first_line = self.line + breaks(sent.gap_before(range.start));
        self.script.statements.push(Statement {
            effect,
            batch: self.script.batches.len(),
            lines: first_line..=self.line + breaks(sent.excerpt(range)),
            is_conditional: self.is_conditional(),
        });
    }

    fn is_conditional(&self) -> bool {
        self.is_branch || self.may_have_returned || self.blocks.contains(&true)
    }

    fn send(&mut self, text: &str) {
        self.line += text.matches('\n').count() as u32;
        self.batch.sql += text;
        self.batch.pieces.push(Piece::Text(text.to_owned()));
    }
}

fn schema_change(ddl: Ddl, sent: &Tokens) -> Verdict {
    let sql = sent.excerpt(0..sent.len()).to_owned();
    Verdict::Changes(Effect::Schema { ddl, sql }.into())
}

/// Keeps the syntax whole where a statement was taken out. It must not run as the body of an `IF`,
/// where Babelfish would put the `ELSE` in its place.
fn nothing(index: usize) -> String {
    format!(" DECLARE @mcp_nothing{index} bit;")
}

/// Errors must still name the caller's own lines.
fn line_breaks_of(text: &str) -> String {
    text.matches('\n').collect()
}

fn reads_row_count(tokens: &Tokens, index: usize) -> bool {
    tokens.text(index).eq_ignore_ascii_case("@@ROWCOUNT") || tokens.is(index, "ROWCOUNT_BIG")
}

fn reads_identity(tokens: &Tokens, index: usize) -> bool {
    tokens.text(index).eq_ignore_ascii_case("@@IDENTITY") || tokens.is(index, "SCOPE_IDENTITY")
}
