//! Goes through a script, batch by batch and statement by statement.

use std::collections::HashSet;
use std::sync::Arc;

use super::built::Built;
use super::calls::{self, Call};
use super::current::{Current, Parent};
use super::options::{Treatment, treatment_of};
use super::parts::{Contents, Effect, Nested, Piece, Reach, ScriptBatch, Statement};
use super::sharing::{Sharing, refusal_of_early_return};
use super::tokens::{check_tokens, own_transaction_count};
use crate::guard::ddl::Ddl;
use crate::guard::dml::Dml;
use crate::guard::names::{self, Allowlist, TableReference, tables_in};
use crate::guard::read::Proof;
use crate::guard::refusal::{Offence, Reason, Refusal, Result, Verdict};
use crate::guard::second_opinion::{self, RowChange};
use crate::guard::spelling::misspelt_keyword;
use crate::tsql::{
    self, Edits, Exec, Flow, InsertedRows, IntoClause, Kind, ObjectName, Outline, Setting, Span,
    Step, Subject, Verb,
};

/// How many texts may run inside one another. Each doubles the quotes of those within it.
const MOST_NESTED: usize = 3;

pub(super) struct Walk<'a> {
    reach: Reach,
    allowlist: Allowlist<'a>,
    contents: Contents,
    sharing: Sharing,
    new_tables: HashSet<ObjectName>,
    /// A `BEGIN TRANSACTION` that nothing has ended yet.
    open_transaction: Option<(Arc<Outline>, Span)>,
}

/// What becomes of one statement.
enum Fate {
    Sent,
    Changes(Box<Effect>),
    Runs(Built),
    Replaced(Piece),
}

impl<'a> Walk<'a> {
    pub fn new(reach: Reach, allowlist: Allowlist<'a>) -> Self {
        Self {
            reach,
            allowlist,
            contents: Contents::default(),
            sharing: Sharing::default(),
            new_tables: HashSet::new(),
            open_transaction: None,
        }
    }

    pub fn add_batch(&mut self, outline: Arc<Outline>) -> Result<()> {
        let mut current = Current::new(&outline, self.contents.statements.len(), None);
        let previous = self.contents.batches.last();
        current.batch.identity_insert = previous.and_then(|batch| batch.identity_insert.clone());
        let batch = self.walk(current)?;
        self.contents.batches.push(batch);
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

    fn walk(&mut self, mut current: Current) -> Result<ScriptBatch> {
        let outline = current.outline;
        let first = outline.first_statement();
        match first.zip(first.and_then(tsql::Statement::ddl)) {
            Some((heading, ddl)) if self.reach == Reach::Schema && ddl.fills_batch() => {
                let checked = self.add_whole_batch(&mut current, heading, ddl);
                checked.map_err(|offence| offence.refusal(outline))?;
            }
            _ => self.add_statements(&mut current)?,
        }
        if !current.without_nested.is_empty() {
            let text = outline.whole_sql(&current.without_nested);
            let read = match current.parent {
                Some(_) => Outline::of_nested,
                None => Outline::of,
            };
            current.batch.outline_to_judge = read(&text)?.into();
        }
        Ok(current.batch)
    }

    /// Nothing may be added to such a text, so it has no pieces.
    fn add_whole_batch(
        &mut self,
        current: &mut Current,
        heading: &tsql::Statement,
        ddl: &tsql::Ddl,
    ) -> Verdict {
        let outline = current.outline;
        // A module's body may call whatever a name there means.
        if let Some(&hole) = current.holes_in(outline.all()).first()
            && ddl.module().is_some()
        {
            return Err(Reason::NotOneName.at(hole));
        }
        let ddl = Ddl::check(outline, heading, ddl, &current.strays, self.allowlist)?;
        let sql = outline.whole_sql(&Edits::default());
        current.batch.sql = sql.clone();
        let span = heading.span.through(outline.all());
        self.note_change(current, heading, span, Effect::Schema { ddl, sql });
        Ok(())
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
        current.batch.reads_row_count |= reads("@@ROWCOUNT") || outline.has_word("ROWCOUNT_BIG");
        current.batch.reads_identity = reads("@@IDENTITY") || outline.has_word("SCOPE_IDENTITY");
        self.contents.changes_session |= outline.has_word("CURSOR IDENTITY_INSERT RAND");

        let statements = outline.statements();
        let mut is_insert_source = false;
        for (position, statement) in statements.iter().enumerate() {
            let mut edits = own_transaction_count(outline, statement);
            self.contents.has_transaction |= !edits.is_empty();
            let fate = self
                .fate_of(current, statement, &mut edits)
                .map_err(refusal)?;
            require_fitting(current, statement, &fate, is_insert_source)?;
            is_insert_source = statement
                .dml()
                .is_some_and(|dml| matches!(dml.rows, Some(InsertedRows::Procedure(_))));

            let piece = match fate {
                Fate::Sent => None,
                Fate::Changes(effect) => {
                    self.note_change(current, statement, statement.span, *effect);
                    Some(Piece::Change(self.contents.statements.len() - 1))
                }
                Fate::Runs(built) => Some(self.nested(current, statement, built)?),
                Fate::Replaced(piece) => Some(piece),
            };
            if matches!(piece, Some(Piece::Rollback)) && current.open_catches == 0 {
                self.contents.may_roll_back = true;
                self.new_tables.clear();
            }
            self.contents.may_give_up |= matches!(piece, Some(Piece::Stop));
            let next = statements.get(position + 1);
            let before_else = next.is_some_and(|next| next.is_flow(Flow::Else));
            match piece {
                Some(piece) => current.replace(statement, piece, before_else),
                None => current.send(statement, &edits),
            }
            if statement.is_flow(Flow::BeginCatch) {
                current.batch.pieces.push(Piece::Catch);
                current.open_catches += 1;
            } else if outline.starts_with(statement.verb, &["END", "CATCH"]) {
                current.open_catches = current.open_catches.saturating_sub(1);
            }
        }
        // Each rule has refused the strays in its own statement, and this holds them to that.
        if current.strays.within(outline.all()).is_empty() {
            Ok(())
        } else {
            Err(Refusal::Ambiguous)
        }
    }

    /// Walks the text that an `EXEC` runs, as a batch of its own.
    fn nested(
        &mut self,
        current: &mut Current,
        statement: &tsql::Statement,
        built: Built,
    ) -> Result<Piece> {
        let outer = current.outline;
        let at_exec = |reason: Reason| reason.at(statement.verb).refusal(outer);
        let inside = |inner: Refusal| Refusal::Nested {
            place: outer.place(statement.verb),
            inner: inner.into(),
        };
        let depth = current.parent.as_ref().map_or(0, |parent| parent.depth) + 1;
        // A name that is put into the outer text could land inside a string that holds this one.
        if !current.holes_in(outer.all()).is_empty() {
            return Err(at_exec(Reason::NotOneName));
        }
        if depth > MOST_NESTED {
            return Err(at_exec(Reason::NestedTooDeeply));
        }
        let outline = Arc::new(Outline::of_nested(&built.text).map_err(|it| inside(it.into()))?);
        let holes = built
            .checked_places(&outline)
            .map_err(|offence| match offence {
                Some(offence) => inside(offence.refusal(&outline)),
                None => at_exec(Reason::NotOneName),
            })?;
        check_tokens(&outline, self.reach).map_err(|it| inside(it.refusal(&outline)))?;
        if holes.is_empty() {
            current.without_nested.replace(statement.span, " PRINT '' ");
        }
        if outline.first_statement().is_none() {
            return Ok(Piece::Nothing);
        }

        let lines = current.lines_of(statement.span);
        let line = lines.start() - current.batch.lines_before;
        let parent = Parent {
            lines,
            is_conditional: current.is_conditional(statement),
            depth,
            holes,
        };
        let mut inner = Current::new(&outline, self.contents.statements.len(), Some(parent));
        inner.batch.reads_row_count = current.batch.reads_row_count;
        inner.batch.lines_before = current.batch.lines_before;
        let scope = self.walk(inner).map_err(inside)?;
        if scope.pieces.is_empty() && built.parameters.is_some() {
            return Err(at_exec(Reason::ParameterInDdl));
        }
        Ok(Piece::Nested(Box::new(Nested {
            changes_any: self.contents.statements.len() > scope.first_change,
            scope,
            holes: built.holes,
            parameters: built.parameters,
            line,
            line_breaks: outer.line_breaks(statement.span)
                - outer.lines_just_before(statement.span),
        })))
    }

    fn note_change(
        &mut self,
        current: &Current,
        statement: &tsql::Statement,
        span: Span,
        effect: Effect,
    ) {
        let renames_unknown = matches!(&effect, Effect::Schema { ddl, .. } if ddl.verb == Verb::Rename && ddl.targets.is_empty());
        let change = Statement {
            effect,
            batch: self.contents.batches.len(),
            lines: current.lines_of(span),
            is_conditional: current.is_conditional(statement),
            has_unknown_name: renames_unknown || !current.holes_in(span).is_empty(),
        };
        self.follow_new_tables(&change);
        self.contents.statements.push(change);
    }

    fn fate_of(
        &mut self,
        current: &mut Current,
        statement: &tsql::Statement,
        edits: &mut Edits,
    ) -> Verdict<Fate> {
        let outline = current.outline;
        let may_change_schema = self.reach == Reach::Schema;
        match &statement.kind {
            Kind::Transaction { .. } if current.parent.is_some() => {
                return Err(Reason::TransactionInText.at(statement.verb));
            }
            &Kind::Transaction { step, is_plain } => {
                return self.transaction(outline, statement, step, is_plain);
            }
            Kind::Use(database) => {
                self.contents.databases.push(database.clone());
                return Ok(Fate::Replaced(Piece::Nothing));
            }
            Kind::Set(setting) => return self.option(current, statement, setting),
            Kind::Exec(exec) if may_change_schema => {
                return self.call(current, statement, exec, edits);
            }
            Kind::Exec(exec) if exec.is_bare => {
                let reason = misspelt_keyword(exec).unwrap_or(Reason::NotAStatement);
                return Err(reason.at(statement.verb));
            }
            Kind::Exec(_) => return Err(Reason::ProcedureInScript.at(statement.verb)),
            Kind::Reseed(table) if may_change_schema => {
                return self.reseed(outline, statement, table.as_ref());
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
                // A migration may have to fill a whole column.
                if dml.is_unfiltered && !may_change_schema {
                    return Err(Reason::UnfilteredWrite.at(statement.verb));
                }
                self.note_tables(outline, statement, &dml);
                Ok(Fate::Changes(
                    Effect::Rows(dml.edited(edits.clone())).into(),
                ))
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

    fn call(
        &mut self,
        current: &Current,
        statement: &tsql::Statement,
        exec: &Exec,
        edits: &mut Edits,
    ) -> Verdict<Fate> {
        let outline = current.outline;
        if let Some(stray) = current.strays.within(statement.span).first() {
            return Err(Reason::NotOneSchemaChange.at(stray.span()));
        }
        if let Some(built) = Built::of(outline, statement, exec) {
            return built.map(Fate::Runs);
        }
        names::require_all_allowed(outline, statement.span, self.allowlist)?;
        let call = calls::judge(outline, statement, exec, edits);
        match call.map_err(|reason| reason.at(statement.verb))? {
            Call::Changes(effect) => Ok(Fate::Changes(effect)),
            Call::Harmless => {
                self.contents.changes_session = true;
                Ok(Fate::Sent)
            }
            Call::WritesToLog => {
                self.contents.writes_to_log = true;
                Ok(Fate::Replaced(Piece::Nothing))
            }
            Call::MayOnlyRead => {
                let mut proof = Proof::new(outline, &current.strays, self.allowlist);
                proof.add(statement);
                if !proof.offences.is_empty() {
                    return Err(Reason::ProcedureInMigration.at(statement.verb));
                }
                *edits = proof.edits;
                Ok(Fate::Sent)
            }
        }
    }

    /// A rollback is not known to take a new seed back, but it does take back the table that has it.
    fn reseed(
        &self,
        outline: &Outline,
        statement: &tsql::Statement,
        table: Option<&ObjectName>,
    ) -> Verdict<Fate> {
        let table = table.filter(|&table| self.new_tables.contains(table));
        let table = table.ok_or(Reason::ReseedsOldTable.at(statement.verb))?;
        let mut ddl = Ddl::new(Verb::Alter, Subject::Table);
        ddl.targets.push(table.clone());
        Ok(schema_change(outline, statement, ddl))
    }

    /// Keeps in `new_tables` only names that surely mean a table which the script has made.
    fn follow_new_tables(&mut self, statement: &Statement) {
        let Some(ddl) = statement.ddl() else {
            if statement.procedure().is_some() {
                self.new_tables.clear();
            }
            return;
        };
        match (ddl.verb, ddl.subject) {
            _ if statement.has_unknown_name => self.new_tables.clear(),
            (Verb::Rename, _) | (_, Subject::Schema) | (Verb::Drop, Subject::Table) => {
                self.new_tables.clear();
            }
            (Verb::Create, Subject::Table) if !statement.is_conditional => {
                self.new_tables.extend(ddl.targets.iter().cloned());
            }
            _ => {}
        }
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
        match treatment_of(setting) {
            Treatment::AsInRead => {}
            Treatment::Refused => return refused,
            Treatment::LeftOut => return Ok(Fate::Replaced(Piece::Nothing)),
            Treatment::Stops if !current.is_conditional(statement) && !statement.is_in_block => {
                return Err(Reason::AlwaysStops.at(statement.verb));
            }
            Treatment::Stops => return Ok(Fate::Replaced(Piece::Stop)),
        }
        match setting {
            &Setting::Isolation(level) => {
                self.contents.isolation_levels.insert(level);
                if !statement.is_conditional {
                    current.batch.isolation = Some(level);
                }
                return Ok(Fate::Replaced(Piece::Isolation(level)));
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

/// Refuses a statement whose fate does not suit its place.
fn require_fitting(
    current: &Current,
    statement: &tsql::Statement,
    fate: &Fate,
    is_insert_source: bool,
) -> Result<()> {
    let outline = current.outline;
    if is_insert_source && !matches!(fate, Fate::Sent) {
        return Err(Reason::InsertExec.at(statement.verb).refusal(outline));
    }
    let effect = match fate {
        Fate::Changes(effect) => Some(&**effect),
        _ => None,
    };
    // Elsewhere the guard has proved something by a name: that a table is temporary, or which columns are set.
    let takes_any_name = |hole: Span| match (&statement.kind, effect) {
        (Kind::Ddl(_), Some(_)) => true,
        (Kind::Dml(dml), Some(_)) => {
            dml.target.span.contains(hole) && dml.from.is_none() && statement.ctes.is_empty()
        }
        _ => false,
    };
    let mut holes = current.holes_in(statement.span).iter();
    if let Some(&hole) = holes.find(|&&hole| !takes_any_name(hole)) {
        return Err(Reason::NotOneName.at(hole).refusal(outline));
    }
    if matches!(effect, Some(Effect::Rows(_))) && !is_confirmed(outline, statement) {
        return Err(Refusal::Ambiguous);
    }
    Ok(())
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
