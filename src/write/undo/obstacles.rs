//! What the catalog shows would keep an undo from being whole.

use crate::catalog::{Column, ForeignKey, Writable};
use crate::db::sources;
use crate::error::Result;
use crate::guard::{Action, Dml};
use crate::privacy::Hidden;
use crate::write::effects::{may_cascade, sets_any_of};
use crate::write::{Target, capture};

/// The undo has a few statements for each step, and they grow with its table's columns. This many
/// keeps them under the guard's limit on a text.
const MAX_COLUMNS_IN_STEPS: usize = 1_500;

/// `runs` are the statements that changed rows, once for each time that they did. The answer goes
/// after "since".
pub async fn obstacle(
    target: &Target<'_>,
    runs: &[(&Dml, Option<&Writable>)],
) -> Result<Option<String>> {
    let hidden = sources::hidden(target.database).await?;
    let mut columns_in_steps = 0;
    let mut previous = None;
    for &(dml, table) in runs {
        let table = match (capture::obstacle(dml, table), table) {
            (None, Some(table)) => table,
            (reason, _) => return Ok(reason.map(str::to_owned)),
        };
        let reason = of_table(table, target).or_else(|| of_statement(dml, table, &hidden));
        if let Some(reason) = reason {
            return Ok(Some(format!("{} {reason}", table.object.full_name())));
        }
        // Runs of the same kind on the same table are undone together.
        let kind = Some((table.object.id, dml.action));
        if std::mem::replace(&mut previous, kind) != kind || dml.action == Action::Merge {
            columns_in_steps += dml.events.len() * (table.columns.len() + 2);
        }
    }
    Ok((columns_in_steps > MAX_COLUMNS_IN_STEPS).then(|| "it has too many steps".to_owned()))
}

/// What holds for any change to the table, and so for its undo as well.
pub(super) fn of_table(table: &Writable, target: &Target) -> Option<String> {
    let mut stored = table
        .columns
        .iter()
        .filter(|column| table.is_stored(column));
    // A sql_variant's own type does not come back with its value.
    let is_inexact = |column: &&Column| {
        column
            .sql_type
            .holder()
            .is_none_or(|holder| holder == "sql_variant")
    };
    if target.exposure.masked.contains_key(&table.object.id)
        || stored.clone().any(|it| table.is_disguised(it))
    {
        Some("has masked or encrypted columns".to_owned())
    } else if target.exposure.with_tied_keys.contains(&table.object.id) {
        Some("has a foreign key to or from masked or hidden values".to_owned())
    } else if table.key.is_empty() {
        Some("has no key".to_owned())
    } else if table.is_graph {
        Some("is a graph table, whose rows get new ids when they are put back".to_owned())
    } else if !table.reactions.triggers.is_empty() {
        Some("has triggers".to_owned())
    } else {
        let column = stored.find(is_inexact)?;
        Some(format!("has a column of type {}", column.sql_type.base()))
    }
}

fn of_statement(dml: &Dml, table: &Writable, hidden: &Hidden) -> Option<String> {
    let does = |event| dml.events.contains(&event);
    let cascades = |key: &ForeignKey| {
        (does(Action::Delete) && key.on_delete.is_some())
            || (key.on_update.is_some() && sets_any_of(dml, &key.to.columns))
    };
    // To take an insert back is to delete, which must not reach a table that cannot be checked.
    let reaches_hidden = |key: &ForeignKey| {
        does(Action::Insert) && key.on_delete.is_some() && hidden.has(&key.from.table)
    };
    let keys = &table.reactions.incoming_keys;
    if keys.iter().any(cascades) {
        return Some("has a foreign key that cascades from it".to_owned());
    }
    let may_miss_keys =
        table.rights.may_miss_keys() && (does(Action::Insert) || may_cascade(dml, table));
    if may_miss_keys || keys.iter().any(reaches_hidden) {
        return Some("may cascade to a table that cannot be seen".to_owned());
    }
    let has_identity = table.columns.iter().any(|column| column.is_identity);
    let needed = [
        ("DELETE", does(Action::Insert)),
        ("UPDATE", does(Action::Update)),
        ("INSERT", does(Action::Delete)),
        ("ALTER", does(Action::Delete) && has_identity),
    ];
    let (lacking, _) = needed
        .iter()
        .find(|(right, is_needed)| *is_needed && !table.rights.has(right))?;
    Some(format!(
        "does not grant this login the {lacking} that the reverse needs"
    ))
}
