//! A script that may change the schema. Its preview checks syntax and targets, and runs nothing
//! unless a rehearsal is asked for.

use std::collections::{HashMap, HashSet};

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::effects::Effects;
use super::renames::{self, Origin};
use super::sample::Returned;
use super::transaction::Transaction;
use super::wrapper::Commit;
use super::{Basis, Change, Failed, Outcome, Tally, Target, Text, at_stake, module_change};
use crate::catalog::{Gaps, Named, Object, Wanted, objects_in_statements};
use crate::db::Database;
use crate::db::names;
use crate::db::rows::limits;
use crate::driver::{Collector, Meaning, Output, ReadRequest, Written};
use crate::error::{Code, Error, Result};
use crate::guard::{Action, Ddl, Effect, Script, Statement, Subject, Verb};
use crate::identity::Digest;
use crate::text::{Diff, same_name};
use crate::tsql::{ObjectName, names_in};

/// Each costs a few round trips.
const MAX_DETAILED: usize = 40;
const UNREAD_POWERS: &str = "A module here runs SQL that it builds, or runs as another user. What it will do was not checked.";

pub struct Migration {
    transaction: Transaction,
    /// What each name that it changes means now.
    named: HashMap<ObjectName, Named>,
    /// One for each statement.
    origins: Vec<Origin>,
    rehearses: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Step {
    Schema {
        action: Verb,
        object_type: Subject,
        objects: Vec<Value>,
        #[serde(flatten)]
        diff: Option<Diff>,
    },
    Rows {
        action: Action,
        table: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        rows_affected: Option<u64>,
    },
}

#[derive(Serialize)]
struct Lined {
    line: u32,
    #[serde(flatten)]
    step: Step,
}

/// A lone statement stands in the reply itself.
#[derive(Serialize)]
struct Body {
    #[serde(flatten)]
    only: Option<Step>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<Lined>,
    #[serde(flatten)]
    returned: Returned,
    #[serde(flatten)]
    effects: Effects,
}

/// The statement that makes these edits in a module.
pub async fn edit(
    database: &Database,
    module: &Object,
    edits: &[Map<String, Value>],
) -> Result<String> {
    let named = objects_in_statements(database, &[module.full_name()])
        .await?
        .pop()
        .flatten();
    let named = named
        .ok_or_else(|| names::not_found(&Default::default(), &module.full_name(), Wanted::Any))?;
    module_change::edited(&named, edits)
}

impl Migration {
    pub async fn load(database: &Database, script: Script, rehearses: bool) -> Result<Self> {
        let mut names = Vec::new();
        let mut seen = HashSet::new();
        for name in script.statements().iter().flat_map(targets_of) {
            names::require_own_database(database, name).await?;
            if seen.insert(name.clone()) {
                names.push(name.clone());
            }
        }
        let definitions = script.statements().iter().filter_map(Statement::ddl);
        for name in definitions.flat_map(renames::objects_in) {
            if seen.insert(name.clone()) {
                names.push(name);
            }
        }
        let (found, transaction) = together!(
            database,
            objects_in_statements(database, &names),
            Transaction::load(database, script, Vec::new()),
        )?;
        let named = names
            .into_iter()
            .zip(found)
            .filter_map(|(name, found)| Some((name, found?)))
            .collect();
        let mut migration = Self {
            origins: renames::follow(transaction.script.statements(), &named),
            named,
            transaction,
            rehearses,
        };
        let checks = migration.replaced_modules().into_iter().enumerate();
        let checks = checks.filter_map(|(number, module)| module_change::check(module, number));
        migration.transaction.checks = checks.collect();
        Ok(migration)
    }

    fn statements(&self) -> &[Statement] {
        self.transaction.script.statements()
    }

    /// The modules that exist, and to which it gives a new text.
    fn replaced_modules(&self) -> Vec<&Named> {
        (0..self.statements().len())
            .filter_map(|position| self.module_replaced_by(position))
            .collect()
    }

    fn module_replaced_by(&self, position: usize) -> Option<&Named> {
        let ddl = self.statements()[position].ddl()?;
        let target = self.origins[position].objects.first()?;
        target.as_ref().filter(|_| ddl.defines_module())
    }

    /// A table variable is made outside the transaction, where it waits for the lock that the
    /// transaction holds on its new type. The server reports that as a deadlock, on every try.
    fn with_advice_on_types(&self, error: Error) -> Error {
        if error.meaning() != Some(Meaning::DeadlockVictim) {
            return error;
        }
        for statement in self.statements() {
            let made = statement
                .ddl()
                .filter(|ddl| (ddl.verb, ddl.subject) == (Verb::Create, Subject::Type));
            let Some(name) = made.and_then(|ddl| ddl.targets.first()) else {
                continue;
            };
            let later = &self.transaction.script.batches()[statement.batch + 1..];
            let mut words = later.iter().filter_map(|batch| names_in(&batch.sql));
            if words.any(|(words, _)| words.iter().any(|word| same_name(word, &name.name))) {
                return error.with_hint(format!(
                    "Nothing was written. A table variable that uses a type made in the same transaction always deadlocks. \
                     Send CREATE TYPE {name} first, in a call of its own, and then the rest."
                ));
            }
        }
        error
    }

    /// Follows what each statement makes and drops. Where an `IF` or a rename leaves doubt, it passes.
    async fn check_targets(&self, target: &Target<'_>) -> Result<()> {
        let (mut made, mut removed) = (HashSet::new(), HashSet::new());
        let mut has_moved_any = false;
        let mut has_dropped_table = false;
        for statement in self.statements() {
            let ddl = statement.ddl();
            let is_sure = !statement.is_conditional && ddl.is_none_or(|ddl| !ddl.is_lenient);
            let is_part =
                ddl.is_none_or(|ddl| matches!(ddl.subject, Subject::Index | Subject::Statistics));
            let verb = ddl.filter(|_| !is_part).map(|ddl| ddl.verb);
            has_moved_any |= ddl.is_some_and(|ddl| {
                ddl.verb == Verb::Rename
                    || ddl.subject == Subject::Schema && ddl.verb == Verb::Alter
            });
            has_dropped_table |= ddl.is_some_and(|ddl| {
                ddl.verb == Verb::Drop && matches!(ddl.subject, Subject::Table | Subject::View)
            });
            // A trigger goes with its table or view.
            let may_be_gone =
                has_dropped_table && ddl.is_some_and(|ddl| ddl.subject == Subject::Trigger);
            for name in targets_of(statement) {
                let key = name.name.to_lowercase();
                let found = self.named.get(name);
                let is_known = is_sure && !has_moved_any && !made.contains(&key);
                // Without a schema, a name may be found in dbo and yet be made elsewhere.
                let is_same_place =
                    name.schema.is_some() || target.server.user.as_deref() == Some("dbo");
                let error = if !is_known {
                    None
                } else if verb != Some(Verb::Create) && found.is_none() {
                    let index = names::index(target.database).await.map(|index| index.value);
                    Some(names::not_found(
                        &index.unwrap_or_default(),
                        name,
                        Wanted::Any,
                    ))
                } else if verb == Some(Verb::Create)
                    && found.is_some()
                    && is_same_place
                    && !may_be_gone
                    && !removed.contains(&key)
                {
                    Some(Error::invalid(
                        format!("{name} exists already."),
                        "Alter it, or drop it first.",
                    ))
                } else {
                    None
                };
                if let Some(error) = error {
                    let line = Some(*statement.lines.start());
                    return Err(Error { line, ..error });
                }
                match verb {
                    Some(Verb::Drop) => removed.insert(key),
                    Some(Verb::Create | Verb::Alter) => made.insert(key),
                    _ => false,
                };
            }
        }
        Ok(())
    }

    async fn check_syntax(&self, database: &Database, gaps: &mut Gaps) -> Result<()> {
        let limits = limits(database.policy(), 1);
        let request = ReadRequest::syntax(self.transaction.script.batches(), limits);
        let mut nothing: Collector = Collector::new(limits);
        match database
            .read(&request, &mut nothing)
            .await
            .map_err(Error::from)
        {
            Err(error) if error.code == Code::Unsupported => {
                gaps.add("syntax", error.message, None)
            }
            outcome => drop(outcome?),
        }
        Ok(())
    }

    fn steps(&self) -> Vec<Lined> {
        let step = |statement: &Statement| Lined {
            line: *statement.lines.start(),
            step: match &statement.effect {
                Effect::Schema { ddl, .. } => Step::Schema {
                    action: ddl.verb,
                    object_type: ddl.subject,
                    objects: ddl
                        .targets
                        .iter()
                        .map(|name| described(ddl, name))
                        .collect(),
                    diff: None,
                },
                Effect::Rows(dml) => Step::Rows {
                    action: dml.action,
                    table: dml.target.to_string(),
                    rows_affected: None,
                },
            },
        };
        self.statements().iter().map(step).collect()
    }

    /// Adds the rows of each statement, if it has run.
    fn add_counts(&self, steps: &mut [Lined], tally: &Tally) {
        let counts = tally.by_statement(&self.transaction.script);
        for (Lined { step, .. }, rows) in steps.iter_mut().zip(counts.unwrap_or_default()) {
            if let Step::Rows { rows_affected, .. } = step {
                *rows_affected = Some(rows);
            }
        }
    }

    /// Adds what each statement would lose, and how it would change a module.
    async fn add_details(
        &self,
        database: &Database,
        steps: &mut [Lined],
        gaps: &mut Gaps,
    ) -> Result<()> {
        let is_alone = steps.len() == 1;
        let mut detailed = 0;
        for (position, Lined { step, .. }) in steps.iter_mut().enumerate() {
            let (statement, origin) = (&self.statements()[position], &self.origins[position]);
            let (Effect::Schema { ddl, sql }, Step::Schema { objects, diff, .. }) =
                (&statement.effect, step)
            else {
                continue;
            };
            if let Some(module) = self.module_replaced_by(position) {
                *diff = module_change::diff(module, sql).await;
                if diff.is_none() {
                    gaps.add(
                        "diff",
                        format!("The text of {} cannot be read.", module.object.full_name()),
                        None,
                    );
                }
            }
            let is_examined = !matches!(ddl.subject, Subject::Object | Subject::Type)
                && (is_alone || may_lose(ddl));
            let ddl = origin.with_present_names.as_ref().unwrap_or(ddl);
            let targets = ddl.targets.iter().zip(&origin.objects);
            for ((name, found), object) in targets.zip(objects).filter(|_| is_examined) {
                detailed += 1;
                if detailed > MAX_DETAILED {
                    gaps.add(
                        "objects",
                        format!("Only the first {MAX_DETAILED} that lose something were examined."),
                        None,
                    );
                    break;
                }
                let found = found.as_ref().map(|named| &named.object);
                *object = at_stake::in_target(database, ddl, name, found, gaps).await?;
            }
        }
        Ok(())
    }

    fn notices(&self) -> Vec<String> {
        let mut notices = Vec::new();
        let mut definitions = self.statements().iter().filter_map(Statement::ddl);
        notices.extend(
            definitions
                .any(|ddl| ddl.has_unread_powers)
                .then(|| UNREAD_POWERS.to_owned()),
        );
        for module in self.replaced_modules() {
            notices.extend(module_change::side_effects(module));
        }
        if !self.rehearses && self.transaction.script.row_changes().next().is_some() {
            notices.push("Its changes to rows were not counted, and the row cap applies at the commit. `rehearse` counts them.".to_owned());
        }
        notices
    }
}

impl Change for Migration {
    const MAY_CHANGE_SCHEMA: bool = true;

    fn text(&self) -> Text<'_> {
        self.transaction.text()
    }

    fn basis(&self) -> Option<Basis> {
        let definitions: Vec<_> = self
            .replaced_modules()
            .iter()
            .map(|module| &module.definition)
            .collect();
        (!definitions.is_empty()).then(|| Basis {
            noun: "the module",
            digest: Digest::of(&definitions),
        })
    }

    async fn in_words(&self, target: &Target<'_>) -> Result<String> {
        let mut words = self.transaction.in_words(target).await?;
        for (position, statement) in self.statements().iter().enumerate() {
            let Effect::Schema { ddl, sql } = &statement.effect else {
                continue;
            };
            // A long script is shown only in part, so what it destroys is named here.
            let targets = ddl.targets.iter().zip(&self.origins[position].objects);
            for (name, found) in targets.filter(|_| may_lose(ddl) && self.statements().len() > 1) {
                let name = match found {
                    Some(Named { object, .. }) if !object.answers_to(name) => {
                        format!("{name} (now {})", object.full_name())
                    }
                    _ => name.to_string(),
                };
                words += &format!(
                    " {:?} on {name}, line {}.",
                    ddl.verb,
                    statement.lines.start()
                );
            }
            if let Some(module) = self.module_replaced_by(position)
                && let Some(Diff {
                    lines_added,
                    lines_removed,
                    ..
                }) = module_change::diff(module, sql).await
            {
                words += &format!(
                    " {} gains {lines_added} lines and loses {lines_removed}.",
                    module.object.full_name()
                );
            }
        }
        Ok(words)
    }

    async fn preview(&self, target: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        let [mut of_syntax, mut of_details]: [Gaps; 2] = Default::default();
        let mut steps = self.steps();
        let (effects, syntax, details) = together!(
            target.database,
            self.transaction.effects(target).map(Ok),
            self.check_syntax(target.database, &mut of_syntax).map(Ok),
            self.add_details(target.database, &mut steps, &mut of_details)
                .map(Ok),
        )?;
        let mut effects = effects?;
        syntax?;
        self.check_targets(target).await?;
        details?;
        effects.gaps.extend([of_syntax.0, of_details.0].concat());

        let mut outcome = Outcome::of(Returned(Output::default()));
        if self.rehearses {
            outcome = self
                .transaction
                .rehearse(target)
                .await
                .map_err(|error| self.with_advice_on_types(error))?
                .map(|preview| preview.returned);
        }
        self.add_counts(&mut steps, &outcome.tally);
        outcome.notices.extend(self.notices());
        Ok(outcome.map(|returned| Body::of(steps, returned, effects)))
    }

    fn commit(&self, target: &Target, previewed: &Tally) -> Commit {
        self.transaction.commit(target, previewed)
    }

    async fn committed(
        &self,
        target: &Target<'_>,
        written: Written,
        previewed: &Tally,
    ) -> Result<Outcome<impl Serialize + Send>> {
        let outcome = self
            .transaction
            .conclude(target, written, previewed)
            .await?;
        let mut steps = self.steps();
        self.add_counts(&mut steps, &outcome.tally);
        Ok(outcome.map(|committed| Body::of(steps, committed.returned, Effects::default())))
    }

    async fn failed(&self, target: &Target<'_>, failed: Failed, previewed: &Tally) -> Error {
        if failed.error.message.contains(module_change::CHANGED) {
            return Error::new(
                Code::PreviewTokenInvalid,
                module_change::CHANGED,
                "Nothing was written. Preview it again.",
            );
        }
        let error = self.transaction.failed(target, failed, previewed).await;
        self.with_advice_on_types(error)
    }
}

impl Body {
    fn of(mut statements: Vec<Lined>, returned: Returned, effects: Effects) -> Self {
        let is_alone = statements.len() == 1;
        Self {
            only: statements.pop_if(|_| is_alone).map(|only| only.step),
            statements,
            returned,
            effects,
        }
    }
}

/// The objects that it names as its targets, and that `sys.objects` would list.
fn targets_of(statement: &Statement) -> &[ObjectName] {
    match &statement.effect {
        Effect::Rows(dml) if dml.is_direct => std::slice::from_ref(&dml.target),
        Effect::Schema { ddl, .. }
            if !matches!(
                ddl.subject,
                Subject::Schema | Subject::Type | Subject::Object
            ) =>
        {
            &ddl.targets
        }
        _ => &[],
    }
}

fn may_lose(ddl: &Ddl) -> bool {
    matches!(ddl.verb, Verb::Drop | Verb::Truncate)
        || ddl.altered_column.is_some()
        || !ddl.dropped_columns.is_empty()
}

fn described(ddl: &Ddl, name: &ObjectName) -> Value {
    match &ddl.new_name {
        Some(new_name) => json!({"name": name.name, "new_name": new_name}),
        None => json!({"name": name.to_string()}),
    }
}
