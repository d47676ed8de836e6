//! A migration's statements, as its replies list them.

use serde::Serialize;
use serde_json::{Value, json};

use super::targets::Definition;
use super::{at_stake, module_change};
use crate::catalog::Gaps;
use crate::db::Database;
use crate::error::Result;
use crate::guard::{Ddl, Effect, Script, Statement};
use crate::text::Diff;
use crate::tsql::{Action, ObjectName, Subject, Verb};
use crate::write::effects::Effects;
use crate::write::outcome::Outcome;
use crate::write::sample::Returned;

/// Each costs a few round trips.
const MAX_DETAILED: usize = 40;

/// A lone statement stands in the reply itself.
#[derive(Serialize)]
pub struct Steps {
    #[serde(flatten)]
    only: Option<Step>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<Lined>,
    #[serde(flatten)]
    returned: Returned,
    #[serde(flatten)]
    effects: Effects,
}

#[derive(Serialize)]
pub(super) struct Lined {
    line: u32,
    #[serde(flatten)]
    step: Step,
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

/// Each statement, with only what its text says.
pub(super) fn of(script: &Script) -> Vec<Lined> {
    let step = |statement: &Statement| Lined {
        line: *statement.lines.start(),
        step: match &statement.effect {
            Effect::Schema { ddl, .. } => Step::Schema {
                action: ddl.verb,
                object_type: ddl.subject,
                objects: ddl.targets.iter().map(|it| described(ddl, it)).collect(),
                diff: None,
            },
            Effect::Rows(dml) => Step::Rows {
                action: dml.action,
                table: dml.target.to_string(),
                rows_affected: None,
            },
        },
    };
    script.statements().iter().map(step).collect()
}

/// Adds what each statement would lose, and how it would change a module.
pub(super) async fn add_details(
    database: &Database,
    steps: &mut [Lined],
    definitions: &[Definition<'_>],
    gaps: &mut Gaps,
) -> Result<()> {
    let is_alone = steps.len() == 1;
    let mut detailed = 0;
    for definition in definitions {
        let Definition {
            ddl, sql, origin, ..
        } = *definition;
        let Step::Schema { objects, diff, .. } = &mut steps[definition.position].step else {
            continue;
        };
        if let Some(module) = definition.replaced_module() {
            *diff = module_change::diff(module, sql).await;
            if diff.is_none() {
                let reason = format!("The text of {} cannot be read.", module.object.full_name());
                gaps.add("diff", reason, None);
            }
        }
        let is_in_catalog = !matches!(ddl.subject, Subject::Object | Subject::Type);
        if !is_in_catalog || !(is_alone || definition.may_lose_data()) {
            continue;
        }
        let ddl = origin.with_present_names.as_ref().unwrap_or(ddl);
        for ((name, found), object) in ddl.targets.iter().zip(&origin.objects).zip(objects) {
            detailed += 1;
            if detailed > MAX_DETAILED {
                let reason =
                    format!("Only the first {MAX_DETAILED} that lose something were examined.");
                gaps.add("objects", reason, None);
                break;
            }
            let found = found.as_ref().map(|named| &named.object);
            *object = at_stake::in_target(database, ddl, name, found, gaps).await?;
        }
    }
    Ok(())
}

/// The reply, with the rows of each statement if the script has run.
pub(super) fn reply(
    script: &Script,
    mut statements: Vec<Lined>,
    outcome: Outcome<Returned>,
    effects: Effects,
) -> Outcome<Steps> {
    if let Some(counts) = &outcome.tally.counts {
        for (Lined { step, .. }, rows) in statements.iter_mut().zip(counts.by_statement(script)) {
            if let Step::Rows { rows_affected, .. } = step {
                *rows_affected = Some(rows);
            }
        }
    }
    let mut only = None;
    if statements.len() == 1 {
        only = Some(statements.remove(0).step);
    }
    outcome.map(|returned| Steps {
        only,
        statements,
        returned,
        effects,
    })
}

fn described(ddl: &Ddl, name: &ObjectName) -> Value {
    match &ddl.new_name {
        Some(new_name) => json!({"name": name.name, "new_name": new_name}),
        None => json!({"name": name.to_string()}),
    }
}
