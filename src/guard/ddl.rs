//! Proof that a statement is exactly one schema change, and what it touches.

use super::module_body;
use super::names::{self, Allowlist};
use super::refusal::{Reason, Verdict};
use super::strays::Strays;
use crate::tsql::{
    self, Detail, Kind, Lead, ObjectName, Outline, Role, Span, Statement, Subject, Verb,
};

/// One schema change, accepted by the guard. Nothing else can build one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Ddl {
    pub verb: Verb,
    pub subject: Subject,
    /// The objects named; for an index or statistics, the table.
    pub targets: Vec<ObjectName>,
    /// Whether it is right both with and without its target, by `IF EXISTS` or `OR ALTER`.
    pub is_lenient: bool,
    /// The name that `sp_rename` gives.
    pub new_name: Option<String>,
    /// Whether `sp_rename` is told that its target is a column.
    pub renames_column: bool,
    /// The object that `ALTER SCHEMA` takes into its schema.
    pub transferred: Option<ObjectName>,
    /// Whether it is a module whose body runs SQL that it builds, or runs as another user.
    pub has_unread_powers: bool,
    /// The procedures that a module calls by a name which starts with `sp_`. Only the catalog can tell that they are
    /// not the server's own.
    pub prefixed_callees: Vec<ObjectName>,
    /// The column of its target that an extended property is for.
    pub described_column: Option<String>,
    pub dropped_columns: Vec<String>,
    pub altered_column: Option<String>,
    /// Indexes, or constraints of the table, that it drops.
    pub dropped_parts: Vec<String>,
}

impl Ddl {
    pub(super) fn new(verb: Verb, subject: Subject) -> Self {
        Self {
            verb,
            subject,
            targets: Vec::new(),
            is_lenient: false,
            new_name: None,
            renames_column: false,
            transferred: None,
            has_unread_powers: false,
            prefixed_callees: Vec::new(),
            described_column: None,
            dropped_columns: Vec::new(),
            altered_column: None,
            dropped_parts: Vec::new(),
        }
    }

    /// One that fills its batch is checked with all the statements after it.
    pub(super) fn check(
        outline: &Outline,
        statement: &Statement,
        ddl: &tsql::Ddl,
        strays: &Strays,
        allowlist: Allowlist,
    ) -> Verdict<Self> {
        if let Some(index) = ddl.part_without_table {
            return Err(Reason::IndexWithoutTable.at(index));
        }
        let mut checked = Self::new(ddl.verb, ddl.subject);
        checked.is_lenient = ddl.is_lenient;
        for name in &ddl.targets {
            checked.targets.push(names::target(name, allowlist)?);
        }
        if ddl.verb == Verb::Drop {
            checked.dropped_parts = ddl.parts.clone();
        }
        let span = if ddl.fills_batch() {
            statement.span.through(outline.all())
        } else {
            statement.span
        };
        let later = span
            .after(statement.span)
            .select(outline.statements(), |it| it.span);
        match &ddl.detail {
            Detail::Module(module) if ddl.subject != Subject::View => {
                module_body::check(outline, strays, ddl, later)?;
                checked.has_unread_powers =
                    module.runs_as_another || module_body::has_unread_powers(outline);
                checked.prefixed_callees = module_body::prefixed_callees(later);
            }
            Detail::Module(_) => require_one_query(statement, later, strays)?,
            _ => {
                require_nothing_after(statement, later)?;
                require_only_definition(
                    outline,
                    ddl,
                    strays.within(span).first().map(|it| it.span()),
                )?;
            }
        }
        match &ddl.detail {
            Detail::AltersColumn(column) => checked.altered_column = Some(column.clone()),
            Detail::Drops {
                columns,
                constraints,
            } => {
                checked.dropped_columns = columns.clone();
                checked.dropped_parts = constraints.clone();
            }
            Detail::Transfers {
                name,
                is_object: true,
            } => checked.transferred = Some(name.object()),
            _ => {}
        }
        require_objects_reachable(outline, span, allowlist)?;
        Ok(checked)
    }

    /// Whether it gives a view, procedure, function or trigger its text.
    pub fn defines_module(&self) -> bool {
        self.verb != Verb::Drop && self.subject.is_module()
    }
}

fn require_one_query(heading: &Statement, body: &[Statement], strays: &Strays) -> Verdict {
    let (last, later) = match body {
        [query, later @ ..]
            if heading.semicolons.is_empty() && matches!(query.kind, Kind::Query { .. }) =>
        {
            (query, later)
        }
        _ => (heading, body),
    };
    let stray = strays
        .within(heading.span.through(last.span))
        .first()
        .map(|it| it.span());
    if let Some(keyword) = stray.or(last.storage().map(|into| into.keyword)) {
        return Err(Reason::NotOneSchemaChange.at(keyword));
    }
    require_nothing_after(last, later)
}

fn require_nothing_after(statement: &Statement, later: &[Statement]) -> Verdict {
    let Some(next) = later.first() else {
        return Ok(());
    };
    if statement.semicolons.is_empty() && !matches!(next.kind, Kind::Query { .. }) {
        Err(Reason::NotOneSchemaChange.at(next.verb))
    } else {
        Err(Reason::SecondStatement.at(next.span))
    }
}

/// For a statement about a table, an index or a schema, or any DROP.
fn require_only_definition(outline: &Outline, ddl: &tsql::Ddl, stray: Option<Span>) -> Verdict {
    if let Some(stray) = stray {
        return Err(Reason::NotOneSchemaChange.at(stray));
    }
    if let Some(query) = outline.find(ddl.rest, &["SELECT"]) {
        return Err(Reason::SecondStatement.at(query));
    }
    match ddl.subject {
        Subject::Type if outline.starts_with(ddl.rest, &["EXTERNAL"]) => {
            Err(Reason::NotOneSchemaChange.at(ddl.rest))
        }
        Subject::Trigger if outline.starts_with(ddl.rest, &["ON"]) => {
            Err(Reason::DatabaseOrServerTrigger.at(ddl.rest))
        }
        _ => Ok(()),
    }
}

/// Unlike a read, these tokens may name objects outside any FROM clause.
fn require_objects_reachable(outline: &Outline, span: Span, allowlist: Allowlist) -> Verdict {
    names::require_all_allowed(outline, span, allowlist)?;
    let mentions = outline.mentions_in(span).iter();
    let introduced = mentions.filter(|it| it.role == Role::Procedure || it.lead != Lead::None);
    let definitions = span
        .select(outline.statements(), |it| it.span)
        .iter()
        .filter_map(Statement::ddl);
    let mut objects = introduced
        .map(|it| &it.name)
        .chain(definitions.flat_map(|ddl| &ddl.targets));
    objects.try_for_each(|name| names::require_reachable(name, allowlist))
}
