//! What the names in a migration mean in the database as it is now, and whether each statement will find its target.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::renames::{self, Origin, Renamed};
use crate::catalog::{Column, Named, Scope, Wanted, columns_of, find_column};
use crate::db::{Database, names};
use crate::error::{Error, Result};
use crate::guard::{Ddl, Effect, Script, Statement};
use crate::tsql::{ObjectName, Subject, Verb};
use crate::write::target::Target;

pub struct Targets {
    named: HashMap<ObjectName, Named>,
    /// There is one for each statement.
    origins: Vec<Origin>,
}

/// A statement that changes the schema, with what its names stand for.
pub struct Definition<'a> {
    pub position: usize,
    pub line: u32,
    pub ddl: &'a Ddl,
    pub sql: &'a str,
    pub origin: &'a Origin,
    pub has_unknown_name: bool,
}

/// What the statements so far have done to the schema. Names are kept in lower case, and without their schema.
#[derive(Default)]
struct Progress {
    made: HashSet<String>,
    removed: HashSet<String>,
    /// Whether anything but a description may have changed.
    has_changed_any: bool,
    has_moved_any: bool,
    has_dropped_table: bool,
    /// Of the tables that have been looked at, by their ids.
    columns: HashMap<i32, Vec<Column>>,
}

impl Targets {
    /// The names to look up for `new`. Refuses a target in another database.
    pub async fn names_in(database: &Database, script: &Script) -> Result<Vec<ObjectName>> {
        let mut names = Vec::new();
        for name in script.statements().iter().flat_map(targets_of) {
            names::require_own_database(database, name).await?;
            names.push(name.clone());
        }
        let definitions = script.statements().iter().filter_map(Statement::ddl);
        names.extend(definitions.flat_map(renames::objects_in));
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Ok(names)
    }

    pub fn new(script: &Script, names: Vec<ObjectName>, found: Vec<Option<Named>>) -> Self {
        let pairs = names.into_iter().zip(found);
        let named = pairs.filter_map(|(name, it)| Some((name, it?))).collect();
        Self {
            origins: renames::follow(script.statements(), &named),
            named,
        }
    }

    pub fn definitions<'a>(&'a self, script: &'a Script) -> Vec<Definition<'a>> {
        let mut definitions = Vec::new();
        for (position, statement) in script.statements().iter().enumerate() {
            if let Effect::Schema { ddl, sql } = &statement.effect {
                definitions.push(Definition {
                    position,
                    line: *statement.lines.start(),
                    ddl,
                    sql,
                    origin: &self.origins[position],
                    has_unknown_name: statement.has_unknown_name,
                });
            }
        }
        definitions
    }

    /// The modules that exist, and to which the script gives a new text.
    pub fn replaced_modules<'a>(&'a self, script: &'a Script) -> Vec<&'a Named> {
        let definitions = self.definitions(script).into_iter();
        definitions.filter_map(|it| it.replaced_module()).collect()
    }

    /// Follows what each statement makes and drops. Where an `IF` or a rename leaves doubt, it passes.
    pub async fn check(&self, target: &Target<'_>, script: &Script) -> Result<()> {
        let mut progress = Progress::default();
        for (statement, origin) in script.statements().iter().zip(&self.origins) {
            let verb = verb_on_whole_target(statement);
            if let Some(ddl) = statement.ddl().filter(|_| !statement.is_conditional) {
                let line = Some(*statement.lines.start());
                let outcome = require_named_part(target.database, &mut progress, ddl, origin).await;
                outcome.map_err(|error| Error { line, ..error })?;
            }
            progress.note_statement(statement);
            for name in targets_of(statement) {
                if progress.is_sure_of(statement, name) {
                    let line = Some(*statement.lines.start());
                    let outcome = self.check_name(target, &progress, statement, name).await;
                    outcome.map_err(|error| Error { line, ..error })?;
                }
                progress.note_name(verb, name);
            }
        }
        Ok(())
    }

    async fn check_name(
        &self,
        target: &Target<'_>,
        progress: &Progress,
        statement: &Statement,
        name: &ObjectName,
    ) -> Result<()> {
        let is_created = verb_on_whole_target(statement) == Some(Verb::Create);
        let exists = self.named.contains_key(name);
        if !is_created && !exists {
            return Err(names::missing(target.database, name, Wanted::Any).await);
        }
        // Without a schema, a name may be found in dbo and yet be made elsewhere.
        let is_same_place = name.schema.is_some() || target.server.user.as_deref() == Some("dbo");
        if is_created && exists && is_same_place && !progress.may_have_removed(statement, name) {
            return Err(Error::invalid(
                format!("{name} exists already."),
                "Alter it, or drop it first.",
            ));
        }
        Ok(())
    }
}

impl<'a> Definition<'a> {
    /// The module that exists, and to which this gives a new text.
    pub fn replaced_module(&self) -> Option<&'a Named> {
        if !self.ddl.defines_module() {
            return None;
        }
        self.origin.objects.first()?.as_ref()
    }

    pub fn may_lose_data(&self) -> bool {
        let removes = matches!(self.ddl.verb, Verb::Drop | Verb::Truncate);
        (removes && self.ddl.subject != Subject::Property)
            || self.ddl.altered_column.is_some()
            || !self.ddl.dropped_columns.is_empty()
    }
}

impl Progress {
    fn note_statement(&mut self, statement: &Statement) {
        let has_unknown_target =
            statement.has_unknown_name && targets_of(statement).iter().any(is_variable);
        self.has_moved_any |= has_unknown_target || statement.procedure().is_some();
        let Some(ddl) = statement.ddl() else {
            return;
        };
        self.has_changed_any |= ddl.subject != Subject::Property;
        match (ddl.verb, ddl.subject) {
            (Verb::Rename, _) | (Verb::Alter, Subject::Schema) => self.has_moved_any = true,
            (Verb::Drop, Subject::Table | Subject::View) => self.has_dropped_table = true,
            _ => {}
        }
    }

    fn note_name(&mut self, verb: Option<Verb>, name: &ObjectName) {
        let names = match verb {
            Some(Verb::Drop) => &mut self.removed,
            Some(Verb::Create | Verb::Alter) => &mut self.made,
            _ => return,
        };
        names.insert(name.name.to_lowercase());
    }

    /// Whether the statement is sure to run, and to depend on what the name means now.
    fn is_sure_of(&self, statement: &Statement, name: &ObjectName) -> bool {
        let is_lenient = statement.ddl().is_some_and(|ddl| ddl.is_lenient);
        let was_made = self.made.contains(&name.name.to_lowercase());
        !(statement.is_conditional || is_lenient || self.has_moved_any || was_made)
    }

    fn may_have_removed(&self, statement: &Statement, name: &ObjectName) -> bool {
        // A trigger goes with its table or view.
        let is_trigger = statement
            .ddl()
            .is_some_and(|ddl| ddl.subject == Subject::Trigger);
        (is_trigger && self.has_dropped_table) || self.removed.contains(&name.name.to_lowercase())
    }
}

/// Refuses to rename or describe what is not there, unless an earlier statement may have made it.
async fn require_named_part(
    database: &Database,
    progress: &mut Progress,
    ddl: &Ddl,
    origin: &Origin,
) -> Result<()> {
    if progress.has_changed_any || progress.has_moved_any {
        return Ok(());
    }
    let described = origin.objects.first().and_then(Option::as_ref);
    let (table, column) = match (
        &origin.renamed,
        described.zip(ddl.described_column.as_ref()),
    ) {
        (
            Some(Renamed {
                object,
                part: Some(part),
            }),
            _,
        ) if ddl.renames_column => (object, part),
        (None, _) if ddl.renames_column => {
            let table = renames::objects_in(ddl)
                .pop()
                .unwrap_or(ObjectName::parse(""));
            return Err(names::missing(database, &table, Wanted::TableOrView).await);
        }
        (_, Some((table, column))) => (&table.object, column),
        _ => return Ok(()),
    };
    let columns = match progress.columns.entry(table.id) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(columns_of(database, Scope::One(table.id)).await?),
    };
    find_column(table, columns, column).map(|_| ())
}

/// Whether it is written as a built text shows a variable.
fn is_variable(name: &ObjectName) -> bool {
    name.name.starts_with('@') || name.schema.as_ref().is_some_and(|it| it.starts_with('@'))
}

/// `None` for a change to a table's rows, indexes, statistics or properties.
fn verb_on_whole_target(statement: &Statement) -> Option<Verb> {
    let ddl = statement.ddl()?;
    match ddl.subject {
        Subject::Index | Subject::Statistics | Subject::Property => None,
        _ => Some(ddl.verb),
    }
}

/// The objects that it names as its targets, and that `sys.objects` would list.
fn targets_of(statement: &Statement) -> &[ObjectName] {
    match &statement.effect {
        Effect::Rows(dml) if dml.is_direct => std::slice::from_ref(&dml.target),
        Effect::Rows(_) | Effect::Call { .. } => &[],
        Effect::Schema { ddl, .. } => match ddl.subject {
            Subject::Schema | Subject::Type | Subject::Object => &[],
            _ => &ddl.targets,
        },
    }
}
