//! Goes through a script, batch by batch and statement by statement.

use std::sync::Arc;

use super::parts::{Contents, Effect, Piece, Reach, ScriptBatch, Statement};
use super::sharing::{Sharing, refusal_of_early_return};
use crate::guard::ddl::Ddl;
use crate::guard::ddl_procedures;
use crate::guard::dml::Dml;
use crate::guard::names::{self, Allowlist, TableReference, tables_in};
use crate::guard::read::Proof;
use crate::guard::refusal::{Offence, Reason, Refusal, Result, Verdict};
use crate::guard::second_opinion::{self, RowChange};
use crate::guard::spelling::misspelt_keyword;
use crate::guard::strays::Strays;
use crate::tsql::{
    self, Edits, Flow, IntoClause, Isolation, Kind, Outline, Setting, Span, Step, Subject, Verb,
};

pub(super) struct Walk<'a> {
    reach: Reach,
    allowlist: Allowlist<'a>,
    contents: Contents,
    sharing: Sharing,
    /// A `BEGIN TRANSACTION` that nothing has ended yet.
    open_transaction: Option<(Arc<Outline>, Span)>,
}

/// The batch that is being walked.
struct Current<'a> {
    outline: &'a Arc<Outline>,
    strays: Strays<'a>,
    batch: ScriptBatch,
    /// The line on which its text so far ends.
    line: u32,
}

/// What becomes of one statement.
enum Fate {
    Sent,
    Changes(Box<Effect>),
    LeftOut,
    Replaced(Piece),
}

impl<'a> Walk<'a> {
    pub fn new(reach: Reach, allowlist: Allowlist<'a>) -> Self {
        Self {
            reach,
            allowlist,
            contents: Contents::default(),
            sharing: Sharing::default(),
            open_transaction: None,
        }
    }

    pub fn add_batch(&mut self, outline: Arc<Outline>) -> Result<()> {
        let mut current = Current::new(&outline, self.contents.batches.last());
        let first = outline.first_statement();
        match first.zip(first.and_then(tsql::Statement::ddl)) {
            Some((heading, ddl)) if self.reach == Reach::Schema && ddl.fills_batch() => {
                let checked = Ddl::check(&outline, heading, ddl, &current.strays, self.allowlist);
                let ddl = checked.map_err(|offence| offence.refusal(&outline))?;
                self.add_whole_batch(&mut current, heading, ddl);
            }
            _ => self.add_statements(&mut current)?,
        }
        self.contents.batches.push(current.batch);
        Ok(())
    }

    pub fn finish(self) -> Result<Contents> {
        if let Some(refusal) = self
            .contents
            .batches
            .iter()
            .find_map(refusal_of_early_return)
        {
            return Err(refusal);
        }
        if let Some((outline, begin)) = self.open_transaction {
            return Err(Reason::UnfinishedTransaction.at(begin).refusal(&outline));
        }
        if self.contents.statements.is_empty() {
            return Err(Refusal::NoChange);
        }
        Ok(self.contents)
    }

    /// Nothing may be added to such a text, so it has no pieces.
    fn add_whole_batch(&mut self, current: &mut Current, heading: &tsql::Statement, ddl: Ddl) {
        let outline = current.outline;
        let sql = outline.whole_sql(&Edits::default());
        current.batch.sql = sql.clone();
        let text = outline.sql(heading.span.through(outline.all()));
        self.note_change(current, heading, &text, Effect::Schema { ddl, sql });
    }

    fn add_statements(&mut self, current: &mut Current) -> Result<()> {
        let outline = current.outline;
        let refusal = |offence: Offence| offence.refusal(outline);
        self.sharing
            .note(outline, &mut self.contents.batches)
            .map_err(refusal)?;
        let reads = |global: &str| {
            outline
                .variables(outline.all())
                .any(|it| it.text().eq_ignore_ascii_case(global))
        };
        current.batch.reads_row_count = reads("@@ROWCOUNT") || outline.has_word("ROWCOUNT_BIG");
        current.batch.reads_identity = reads("@@IDENTITY") || outline.has_word("SCOPE_IDENTITY");
        self.contents.changes_session |= outline.has_word("CURSOR IDENTITY_INSERT RAND");

        let statements = outline.statements();
        for (position, statement) in statements.iter().enumerate() {
            let fate = self.fate_of(current, statement).map_err(refusal)?;
            let is_row_change =
                matches!(&fate, Fate::Changes(effect) if matches!(**effect, Effect::Rows(_)));
            if is_row_change && !is_confirmed(outline, statement) {
                return Err(Refusal::Ambiguous);
            }
            let before_else = statements
                .get(position + 1)
                .is_some_and(|next| next.is_flow(Flow::Else));
            self.write(current, statement, fate, before_else);
        }
        // Each rule has refused the strays in its own statement, and this holds them to that.
        if current.strays.within(outline.all()).is_empty() {
            Ok(())
        } else {
            Err(Refusal::Ambiguous)
        }
    }

    /// Adds a statement to the text of its batch.
    fn write(
        &mut self,
        current: &mut Current,
        statement: &tsql::Statement,
        fate: Fate,
        before_else: bool,
    ) {
        let outline = current.outline;
        let whole = || outline.sql(statement.with_semicolons());
        let nothing = nothing(current.batch.pieces.len());
        match fate {
            Fate::Sent => current.send(whole()),
            Fate::Changes(effect) => {
                let position = self.contents.statements.len();
                current.batch.pieces.push(Piece::Change {
                    position,
                    before_else,
                });
                let text = outline.sql(statement.span);
                self.note_change(current, statement, &text, *effect);
                current.line += line_breaks_of(&text).len() as u32;
                current.batch.sql += &text;
                if !statement.semicolons.is_empty() {
                    current.batch.sql.push(';');
                }
                current.send(line_breaks_of(&outline.sql(statement.semicolons)));
            }
            Fate::LeftOut => current.send(line_breaks_of(&whole()) + &nothing),
            Fate::Replaced(piece) => {
                current.send(line_breaks_of(&whole()));
                current.batch.sql += &nothing;
                current.batch.pieces.push(piece);
            }
        }
        if statement.is_flow(Flow::BeginCatch) {
            current.batch.pieces.push(Piece::Catch);
        }
    }

    fn note_change(
        &mut self,
        current: &Current,
        statement: &tsql::Statement,
        text: &str,
        effect: Effect,
    ) {
        let first_line = current.line + current.outline.lines_just_before(statement.span);
        self.contents.statements.push(Statement {
            effect,
            batch: self.contents.batches.len(),
            lines: first_line..=current.line + line_breaks_of(text).len() as u32,
            is_conditional: statement.is_conditional,
        });
    }

    fn fate_of(&mut self, current: &mut Current, statement: &tsql::Statement) -> Verdict<Fate> {
        let outline = current.outline;
        let may_change_schema = self.reach == Reach::Schema;
        match &statement.kind {
            &Kind::Transaction { step, is_plain } => {
                return self.transaction(outline, statement, step, is_plain);
            }
            Kind::Use(database) => {
                self.contents.databases.push(database.clone());
                return Ok(if statement.is_branch {
                    Fate::Replaced(Piece::EmptyBranch)
                } else {
                    Fate::LeftOut
                });
            }
            Kind::Set(setting) => return self.option(current, statement, setting),
            Kind::Exec(exec) if exec.is_bare => {
                let reason = misspelt_keyword(exec).unwrap_or(Reason::NotAStatement);
                return Err(reason.at(statement.verb));
            }
            Kind::Exec(exec) => {
                let ddl = ddl_procedures::schema_change_of(exec).filter(|_| may_change_schema);
                let ddl = ddl.ok_or(Reason::ProcedureInScript.at(statement.verb))?;
                return Ok(schema_change(outline, statement, ddl));
            }
            Kind::Unknown if current.strays.within(statement.verb).is_empty() => {
                return Err(Reason::NotAStatement.at(statement.verb));
            }
            _ => {}
        }

        let mut offences = self.offences_as_read(current, statement).into_iter();
        let Some(offence) = offences.next() else {
            self.contents
                .tables
                .extend(tables_in(outline, statement.span));
            return Ok(Fate::Sent);
        };
        match &statement.kind {
            Kind::Ddl(ddl) if may_change_schema && ddl.fills_batch() => {
                Err(Reason::NeedsOwnBatch.at(statement.verb))
            }
            Kind::Ddl(ddl) if may_change_schema => {
                let ddl = Ddl::check(outline, statement, ddl, &current.strays, self.allowlist)?;
                Ok(schema_change(outline, statement, ddl))
            }
            Kind::OtherDefinition(word) if may_change_schema => {
                Err(Reason::NotOneSchemaChange.at(*word))
            }
            Kind::Dml(dml) if !dml.target.is_local() => {
                let dml = Dml::check(outline, statement, dml, &current.strays, self.allowlist)?;
                self.note_tables(outline, statement, &dml);
                Ok(Fate::Changes(Effect::Rows(dml).into()))
            }
            Kind::Query { into: Some(into) }
                if offence.at == into.keyword && offence.reason == Reason::SelectInto =>
            {
                if !may_change_schema {
                    return Err(Reason::ChangesSchema.at(into.keyword));
                }
                offences.next().map_or(Ok(()), Err)?;
                self.select_into(outline, statement, into)
            }
            _ => Err(offence),
        }
    }

    /// What keeps a statement from being a read, in the order of the text. In a write it may take locks and
    /// draw from a sequence.
    fn offences_as_read(&self, current: &Current, statement: &tsql::Statement) -> Vec<Offence> {
        let mut proof = Proof::new(current.outline, &current.strays, self.allowlist);
        proof.add(statement);
        let mut offences = proof.offences;
        offences.retain(|it| {
            !matches!(
                it.reason,
                Reason::BlockingLockHint | Reason::AdvancesSequence
            )
        });
        offences.sort_by_key(|offence| offence.at);
        offences
    }

    fn note_tables(&mut self, outline: &Outline, statement: &tsql::Statement, dml: &Dml) {
        let mut tables: Vec<TableReference> = tables_in(outline, statement.span).collect();
        if tables.iter().all(|table| table.name != dml.target) {
            let name = dml.target.clone();
            tables.push(TableReference { name, alias: None });
        }
        self.contents.tables.append(&mut tables);
    }

    /// The script is one transaction already, so its own statements only say how that should end.
    fn transaction(
        &mut self,
        outline: &Arc<Outline>,
        statement: &tsql::Statement,
        step: Step,
        is_plain: bool,
    ) -> Verdict<Fate> {
        let piece = match step {
            Step::Save => return Err(Reason::Savepoint.at(statement.verb)),
            _ if !is_plain => return Err(Reason::NoToolRunsThis.at(statement.verb)),
            Step::Begin => {
                self.open_transaction
                    .get_or_insert((outline.clone(), statement.verb));
                self.contents.has_transaction = true;
                Piece::Begin
            }
            Step::Commit => {
                self.open_transaction = None;
                self.contents.has_transaction = true;
                Piece::Commit
            }
            Step::Rollback => {
                // One that may not run, as in a CATCH block, still needs its COMMIT.
                if !statement.is_in_block && !statement.is_branch {
                    self.open_transaction = None;
                }
                Piece::Rollback
            }
        };
        Ok(Fate::Replaced(piece))
    }

    fn option(
        &mut self,
        current: &mut Current,
        statement: &tsql::Statement,
        setting: &Setting,
    ) -> Verdict<Fate> {
        let refused = Err(Reason::SessionOption.at(statement.verb));
        match setting {
            // The first would let errors pass, and the second would cut changes short.
            Setting::Switches {
                names,
                is_on: false,
            } if names.iter().any(|name| name == "XACT_ABORT") => return refused,
            Setting::Value { name, .. } if name == "ROWCOUNT" => return refused,
            Setting::Isolation(level) => {
                self.contents.sets_snapshot |= *level == Isolation::Snapshot
            }
            Setting::IdentityInsert { table, is_on } => {
                let table = names::target(table, self.allowlist)?;
                if !is_on {
                    current.batch.identity_insert = None;
                } else if !statement.is_conditional {
                    current.batch.identity_insert = Some(table);
                }
                return Ok(Fate::Sent);
            }
            _ if self.offences_as_read(current, statement).is_empty() => {}
            _ => return refused,
        }
        if !statement.is_conditional {
            let option = current
                .outline
                .inline_sql(statement.span, &Edits::default());
            current.batch.options.extend(option);
        }
        Ok(Fate::Sent)
    }

    fn select_into(
        &mut self,
        outline: &Outline,
        statement: &tsql::Statement,
        into: &IntoClause,
    ) -> Verdict<Fate> {
        self.contents
            .tables
            .extend(tables_in(outline, statement.span));
        let mut ddl = Ddl::new(Verb::Create, Subject::Table);
        ddl.targets
            .push(names::target(&into.target, self.allowlist)?);
        Ok(schema_change(outline, statement, ddl))
    }
}

impl<'a> Current<'a> {
    fn new(outline: &'a Arc<Outline>, previous: Option<&ScriptBatch>) -> Self {
        Self {
            outline,
            strays: Strays::of(outline),
            batch: ScriptBatch {
                outline: outline.clone(),
                sql: String::new(),
                lines_before: outline.lines_before(),
                pieces: Vec::new(),
                options: Vec::new(),
                identity_insert: previous.and_then(|batch| batch.identity_insert.clone()),
                shares_tables: false,
                reads_row_count: false,
                reads_identity: false,
            },
            line: outline.lines_before() + 1,
        }
    }

    fn send(&mut self, text: String) {
        self.line += line_breaks_of(&text).len() as u32;
        self.batch.sql += &text;
        self.batch.pieces.push(Piece::Text(text));
    }
}

fn is_confirmed(outline: &Outline, statement: &tsql::Statement) -> bool {
    statement.dml().is_some_and(|dml| {
        let change = RowChange {
            action: dml.action,
            has_where: dml.filter.is_some(),
        };
        second_opinion::confirms_write(outline, statement.span, change)
    })
}

fn schema_change(outline: &Outline, statement: &tsql::Statement, ddl: Ddl) -> Fate {
    let sql = outline.sql(statement.span);
    Fate::Changes(Effect::Schema { ddl, sql }.into())
}

/// Keeps the syntax whole where a statement was taken out. It must not run as the body of an `IF`,
/// where Babelfish would put the `ELSE` in its place.
fn nothing(number: usize) -> String {
    format!(" DECLARE @mcp_nothing{number} bit;")
}

/// Errors must still name the caller's own lines.
fn line_breaks_of(text: &str) -> String {
    text.matches('\n').collect()
}
