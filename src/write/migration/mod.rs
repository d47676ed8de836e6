//! A script that may change the schema. Its preview checks syntax and targets, and runs nothing
//! unless a rehearsal is asked for.

mod at_stake;
mod descriptions;
mod module_change;
mod procedures;
mod renames;
mod steps;
mod targets;

use futures_util::FutureExt;

pub use self::descriptions::describing;
pub use self::module_change::edit;
pub use self::steps::Steps;
use self::targets::{Definition, Targets};
use super::effects::Effects;
use super::outcome::Outcome;
use super::sample::Returned;
use super::target::Target;
use super::transaction::{Committed, Transaction};
use super::wording::Basis;
use crate::call::Call;
use crate::catalog::{Gaps, Named, objects_in_statements};
use crate::db::Database;
use crate::db::rows::limits;
use crate::driver::{Collector, Output, ReadRequest};
use crate::error::{Code, Error, Result};
use crate::guard::{Script, Statement};
use crate::identity::Digest;

const UNREAD_POWERS: &str = "A module here runs SQL that it builds, or runs as another user. What it will do was not checked.";
const NESTED_SYNTAX: &str =
    "The server reads a text in an EXEC only when it runs. `rehearse` runs it.";
const LOG_LEFT_OUT: &str =
    "Its call of xp_logevent is left out, since no rollback takes back a line in the server's log.";
const UNCOUNTED: &str = "Its changes to rows were not counted, and the row cap applies at the commit. `rehearse` counts them.";

pub struct Migration {
    targets: Targets,
    rehearses: bool,
}

impl Migration {
    pub async fn prepare(
        call: &Call,
        script: Script,
        rehearses: bool,
    ) -> Result<(Transaction, Self)> {
        let database = call.database()?;
        procedures::require_allowed_calls(call, &script).await?;
        procedures::require_users_callees(database, &script).await?;
        let names = Targets::names_in(database, &script).await?;
        let (found, mut transaction) = together!(
            database,
            objects_in_statements(database, &names),
            Transaction::load(database, script, Vec::new()),
        )?;
        let targets = Targets::new(&transaction.script, names, found);
        let modules = targets.replaced_modules(&transaction.script).into_iter();
        let checks = modules.enumerate();
        let checks = checks.filter_map(|(number, module)| module_change::check(module, number));
        transaction.checks = checks.collect();
        Ok((transaction, Self { targets, rehearses }))
    }

    /// The texts of the modules that it replaces.
    pub(super) fn basis(&self, script: &Script) -> Option<Basis> {
        let modules = self.targets.replaced_modules(script);
        let texts: Vec<_> = modules.iter().map(|module| &module.definition).collect();
        (!texts.is_empty()).then(|| Basis {
            noun: "the module",
            digest: Digest::of(&texts),
        })
    }

    pub(super) async fn in_words(&self, script: &Script) -> String {
        let mut words = steps::risks_in_words(script);
        for definition in self.targets.definitions(script) {
            // A long script is shown only in part, so what it destroys is named here.
            if definition.may_lose_data() && script.statements().len() > 1 {
                words += &losses_in_words(&definition);
            }
            if let Some(module) = definition.replaced_module()
                && let Some(diff) = module_change::diff(module, definition.sql).await
            {
                let name = module.object.full_name();
                let (added, removed) = (diff.lines_added, diff.lines_removed);
                words += &format!(" {name} gains {added} lines and loses {removed}.");
            }
        }
        words
    }

    pub(super) async fn preview(
        &self,
        target: &Target<'_>,
        transaction: &Transaction,
    ) -> Result<Outcome<Steps>> {
        let script = &transaction.script;
        let definitions = self.targets.definitions(script);
        let [mut of_syntax, mut of_details]: [Gaps; 2] = Default::default();
        let mut steps = steps::of(script);
        let (effects, syntax, details) = together!(
            target.database,
            transaction.effects(target).map(Ok),
            check_syntax(target.database, script, &mut of_syntax).map(Ok),
            steps::add_details(target.database, &mut steps, &definitions, &mut of_details).map(Ok),
        )?;
        let mut effects = effects?;
        syntax?;
        self.targets.check(target, script).await?;
        details?;
        if !self.rehearses && script.outlines().iter().any(|it| it.is_nested()) {
            of_syntax.add("syntax", NESTED_SYNTAX, None);
        }
        effects.gaps.extend([of_syntax.0, of_details.0].concat());

        let mut outcome = if self.rehearses {
            let rehearsal = transaction.rehearse(target).await?;
            rehearsal.map(|previewed| previewed.returned)
        } else {
            Outcome::of(Returned(Output::default()))
        };
        outcome.notices.extend(self.notices(script));
        Ok(steps::reply(script, steps, outcome, effects))
    }

    fn notices(&self, script: &Script) -> Vec<String> {
        let mut notices = Vec::new();
        let mut definitions = script.statements().iter().filter_map(Statement::ddl);
        if definitions.any(|ddl| ddl.has_unread_powers) {
            notices.push(UNREAD_POWERS.to_owned());
        }
        for module in self.targets.replaced_modules(script) {
            notices.extend(module_change::side_effects(module));
        }
        if script.writes_to_log() {
            notices.push(LOG_LEFT_OUT.to_owned());
        }
        if !self.rehearses && script.row_changes().next().is_some() {
            notices.push(UNCOUNTED.to_owned());
        }
        notices
    }
}

/// The reply to a migration's commit.
pub(super) fn committed(script: &Script, outcome: Outcome<Committed>) -> Outcome<Steps> {
    let outcome = outcome.map(|committed| committed.returned);
    steps::reply(script, steps::of(script), outcome, Effects::default())
}

async fn check_syntax(database: &Database, script: &Script, gaps: &mut Gaps) -> Result<()> {
    let limits = limits(database.policy(), 1);
    let request = ReadRequest::syntax(script.batches(), limits);
    let mut nothing: Collector = Collector::new(limits);
    let outcome = database.read(&request, &mut nothing).await;
    match outcome.map_err(Error::from) {
        Err(error) if error.code == Code::Unsupported => gaps.add("syntax", error.message, None),
        Err(error) => return Err(error),
        Ok(_) => {}
    }
    Ok(())
}

fn losses_in_words(
    Definition {
        ddl, line, origin, ..
    }: &Definition,
) -> String {
    let mut words = String::new();
    for (name, found) in ddl.targets.iter().zip(&origin.objects) {
        let name = match found {
            Some(Named { object, .. }) if !object.answers_to(name) => {
                format!("{name} (now {})", object.full_name())
            }
            _ => name.to_string(),
        };
        words += &format!(" {:?} on {name}, line {line}.", ddl.verb);
    }
    words
}
