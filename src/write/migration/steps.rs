//! A migration's statements, as its replies list them.

use std::collections::HashSet;
use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json};

use super::targets::Definition;
use super::{at_stake, module_change};
use crate::catalog::Gaps;
use crate::db::Database;
use crate::error::Result;
use crate::guard::{Ddl, Effect, Script, Statement};
use crate::text::{Diff, abbreviate};
use crate::tsql::{Action, ObjectName, Subject, Verb, without_comments};
use crate::write::effects::Effects;
use crate::write::outcome::Outcome;
use crate::write::sample::Returned;

/// Each costs a few round trips.
const MAX_DETAILED: usize = 40;
const QUOTED_BYTES: usize = 200;
const UNKNOWN_NAME: &str =
    "A variable gives a name, so what it changes is known only when it runs.";

/// A lone statement stands in the reply itself.
#[derive(Serialize)]
pub struct Steps {
    #[serde(flatten)]
    only: Option<Lined>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    statements: Vec<Lined>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unchecked: Vec<Unchecked>,
    #[serde(flatten)]
    returned: Returned,
    #[serde(flatten)]
    effects: Effects,
}

#[derive(Serialize)]
pub(super) struct Lined {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(flatten)]
    step: Step,
    /// Whether the script has run, and passed it by or took it back.
    #[serde(skip_serializing_if = "Not::not")]
    skipped: bool,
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
        #[serde(skip_serializing_if = "Not::not")]
        every_row: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        rows_affected: Option<u64>,
    },
    Call {
        action: &'static str,
        procedure: String,
    },
}

/// A statement whose text does not tell all that it changes.
#[derive(Serialize)]
struct Unchecked {
    line: u32,
    statement: String,
    reason: &'static str,
}

/// Each statement, with only what its text says.
pub(super) fn of(script: &Script) -> Vec<Lined> {
    let step = |statement: &Statement| Lined {
        line: Some(*statement.lines.start()),
        skipped: false,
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
                every_row: dml.is_unfiltered && !dml.has_top,
                rows_affected: None,
            },
            Effect::Call { procedure, .. } => Step::Call {
                action: "execute",
                procedure: procedure.to_string(),
            },
        },
    };
    script.statements().iter().map(step).collect()
}

fn unchecked(script: &Script) -> Vec<Unchecked> {
    let mut listed = Vec::new();
    for statement in script.statements() {
        let (sql, reason) = match &statement.effect {
            Effect::Call { sql, .. } => (
                sql.clone(),
                "The rows that a procedure changes are not counted.",
            ),
            _ if !statement.has_unknown_name => continue,
            Effect::Schema { sql, .. } => (sql.clone(), UNKNOWN_NAME),
            Effect::Rows(dml) => (dml.with("", ""), UNKNOWN_NAME),
        };
        listed.push(Unchecked {
            line: *statement.lines.start(),
            statement: abbreviate(without_comments(&sql).trim(), QUOTED_BYTES),
            reason,
        });
    }
    listed
}

/// What the person who is asked might not see in a long script.
pub(super) fn risks_in_words(script: &Script) -> String {
    let mut words = String::new();
    for (position, dml) in script.row_changes().filter(|(_, dml)| dml.is_unfiltered) {
        let line = script.statements()[position].lines.start();
        words += &format!(
            " {:?} of {} with no WHERE, line {line}.",
            dml.action, dml.target
        );
    }
    let lines: Vec<String> = unchecked(script)
        .iter()
        .map(|it| it.line.to_string())
        .collect();
    if !lines.is_empty() {
        words += &format!(" Not checked beforehand: line {}.", lines.join(", "));
    }
    words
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
        if definition.has_unknown_name {
            continue;
        }
        let is_in_catalog = !matches!(
            ddl.subject,
            Subject::Object | Subject::Type | Subject::Property
        );
        let is_wanted = is_in_catalog && (is_alone || definition.may_lose_data());
        if !is_wanted && origin.renamed.is_none() {
            continue;
        }
        let ddl = origin.with_present_names.as_ref().unwrap_or(ddl);
        for ((name, found), object) in ddl.targets.iter().zip(&origin.objects).zip(objects) {
            detailed += 1;
            if detailed > MAX_DETAILED {
                let reason = format!(
                    "Only the first {MAX_DETAILED} objects that are renamed or may lose data were examined."
                );
                gaps.add("objects", reason, None);
                break;
            }
            if let Some(renamed) = &origin.renamed {
                at_stake::add_users(database, renamed, object, gaps).await?;
                continue;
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
        let have_run: HashSet<usize> = counts.runs().iter().map(|run| run.position).collect();
        let counted = statements.iter_mut().zip(counts.by_statement(script));
        for (position, (lined, rows)) in counted.enumerate() {
            match &mut lined.step {
                Step::Rows { rows_affected, .. } => *rows_affected = Some(rows),
                _ => {
                    lined.skipped =
                        !script.is_sure_to_last(position) && !have_run.contains(&position)
                }
            }
        }
    }
    let mut only = None;
    if statements.len() == 1 {
        only = statements.pop().map(|lined| Lined {
            line: None,
            ..lined
        });
    }
    outcome.map(|returned| Steps {
        only,
        statements,
        unchecked: unchecked(script),
        returned,
        effects,
    })
}

fn described(ddl: &Ddl, name: &ObjectName) -> Value {
    match (&ddl.new_name, &ddl.described_column) {
        (Some(new_name), _) => json!({"name": name.name, "new_name": new_name}),
        (_, Some(column)) => json!({"name": name.to_string(), "column": column}),
        _ => json!({"name": name.to_string()}),
    }
}
