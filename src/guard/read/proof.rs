//! The rules for statements that may change nothing that lasts.

use super::{local_rows, local_tables, options, procedures};
use crate::guard::names::{self, Allowlist};
use crate::guard::refusal::{Offence, Reason, Verdict};
use crate::guard::strays::{self, Strays};
use crate::tsql::{Edits, IntoClause, Kind, Outline, Span, Statement};

/// What is known of the statements that have been judged so far.
pub struct Proof<'a> {
    outline: &'a Outline,
    strays: &'a Strays<'a>,
    allowlist: Allowlist<'a>,
    pub offences: Vec<Offence>,
    pub edits: Edits,
    /// Each `USE`, with its database.
    pub uses: Vec<(Span, &'a str)>,
    pub changes_session: bool,
    /// Whether it sets an option that can change what a query gives.
    pub shapes_results: bool,
}

impl<'a> Proof<'a> {
    pub fn new(outline: &'a Outline, strays: &'a Strays<'a>, allowlist: Allowlist<'a>) -> Self {
        Self {
            outline,
            strays,
            allowlist,
            offences: Vec::new(),
            edits: Edits::default(),
            uses: Vec::new(),
            changes_session: false,
            shapes_results: false,
        }
    }

    pub fn add(&mut self, statement: &'a Statement) {
        let outline = self.outline;
        let span = statement.span;
        self.offences
            .extend(names::offences_in(outline, span, self.allowlist));
        if let Err(offence) = self.check_kind(statement) {
            self.offences.push(offence);
        }
        // A refused statement about the schema may hold any word.
        let is_refused_ddl = statement.ddl().is_some()
            && self
                .offences
                .last()
                .is_some_and(|it| it.at == statement.verb);
        if !is_refused_ddl {
            let strays = self.strays.within(statement.with_semicolons()).iter();
            self.offences
                .extend(strays.map(|&stray| strays::reason_for(stray).at(stray.span())));
        }
        if let Some(into) = statement.storage() {
            self.check_into(into);
        }

        for (phrase, reason) in [
            (&["NEXT", "VALUE", "FOR"][..], Reason::AdvancesSequence),
            (&["CURRENT", "OF"], Reason::CursorWrites),
        ] {
            self.offences
                .extend(outline.find(span, phrase).map(|found| reason.at(found)));
        }
        let history = outline.find(span, &["HISTORY_TABLE", "="]);
        if let Some(option) = history.filter(|_| statement.ddl().is_some()) {
            self.offences.push(Reason::ReachesFurther.at(option));
        }
        // A lock on a local table blocks nobody.
        let on_target = statement.dml().map(|dml| dml.hints).unwrap_or_default();
        for &hint in outline.strong_locks_in(span) {
            if !on_target.contains(hint) {
                self.offences.push(Reason::BlockingLockHint.at(hint));
            }
        }
        self.changes_session |= outline.seeds_rand(span);
    }

    fn check_kind(&mut self, statement: &'a Statement) -> Verdict {
        let outline = self.outline;
        let verdict = match &statement.kind {
            Kind::Query { .. } | Kind::Variables | Kind::Flow(_) | Kind::Empty => Ok(()),
            Kind::Dml(dml) => {
                // An insert leaves @@IDENTITY behind.
                self.changes_session = true;
                local_rows::check(outline, statement, dml)
            }
            Kind::Ddl(ddl) => local_tables::check(ddl),
            Kind::Set(setting) => {
                options::shapes_results(setting).map(|shapes| self.shapes_results |= shapes)
            }
            Kind::Exec(exec) if exec.is_bare && is_other_dialects(outline, statement) => {
                Err(why_unknown(outline, statement))
            }
            Kind::Exec(exec) => procedures::check(exec, self.allowlist, &mut self.edits),
            Kind::Use(database) => self.check_use(statement, database),
            Kind::Cursor { shared_at, .. } => {
                // A cursor can outlive its scope.
                self.changes_session = true;
                return shared_at.map_or(Ok(()), |cursor| Err(Reason::CursorWrites.at(cursor)));
            }
            Kind::Raise(options) if options.iter().all(|it| it == "NOWAIT" || it == "SETERROR") => {
                Ok(())
            }
            Kind::Raise(_) => Err(Reason::WritesToLog),
            Kind::Transaction { .. } => Err(Reason::TransactionControl),
            Kind::OtherDefinition(_) | Kind::Reseed(_) => Err(Reason::NoToolRunsThis),
            // It is refused as a stray, whose word tells the reason.
            Kind::Unknown if !self.strays.within(statement.verb).is_empty() => Ok(()),
            Kind::Unknown => Err(why_unknown(outline, statement)),
        };
        verdict.map_err(|reason| reason.at(statement.verb))
    }

    fn check_into(&mut self, into: &IntoClause) {
        self.changes_session = true;
        if !into.target.is_local() {
            let reason = local_tables::why_not_local(&into.target, Reason::SelectInto);
            self.offences.push(reason.at(into.keyword));
        }
    }

    /// The `USE` itself is not sent, since the script runs on that database's own login.
    fn check_use(&mut self, statement: &Statement, database: &'a str) -> Result<(), Reason> {
        names::require_database(database, self.allowlist)?;
        // A statement must stand in its place, or what follows could be run as a procedure.
        let stand_in = format!(" DECLARE @mcp_use{} bit; ", self.uses.len());
        self.edits.replace(statement.span, stand_in);
        self.uses.push((statement.verb, database));
        Ok(())
    }
}

fn is_other_dialects(outline: &Outline, statement: &Statement) -> bool {
    why_unknown(outline, statement) != Reason::NotAStatement
}

fn why_unknown(outline: &Outline, statement: &Statement) -> Reason {
    if outline.starts_with(statement.verb, &["SHOW DESCRIBE DESC"]) {
        Reason::ShowOrDescribe
    } else if outline.starts_with(statement.verb, &["EXPLAIN"]) {
        Reason::Explain
    } else {
        Reason::NotAStatement
    }
}
