//! What the catalog shows would keep an undo from being whole.

use crate::catalog::{ForeignKey, Permission, Writable};
use crate::db::sources;
use crate::error::Result;
use crate::privacy::Hidden;
use crate::tsql::Action;
use crate::write::row_change::RowChange;
use crate::write::target::Target;

/// The undo has a few statements for each step, and they grow with its table's columns. This many
/// keeps them under the guard's limit on a text.
const MAX_COLUMNS_IN_STEPS: usize = 1_500;

/// `runs` are the statements that changed rows, once for each time that they did. The answer goes
/// after "since".
pub async fn obstacle(target: &Target<'_>, runs: &[RowChange<'_>]) -> Result<Option<String>> {
    let hidden = sources::hidden(target.database).await?;
    let mut columns_in_steps = 0;
    let mut previous = None;
    for change in runs {
        let dml = change.dml;
        let table = match change.capturable_table() {
            Ok(table) => table,
            Err(reason) => return Ok(Some(reason.to_owned())),
        };
        let reason = of_table(table, target).or_else(|| of_statement(change, table, &hidden));
        if let Some(reason) = reason {
            return Ok(Some(format!("{} {reason}", table.object.full_name())));
        }
        // Runs of the same kind on the same table are undone together.
        let kind = Some((table.object.id, dml.action));
        if kind != previous || dml.action == Action::Merge {
            columns_in_steps += dml.events.len() * (table.columns.len() + 2);
        }
        previous = kind;
    }
    Ok((columns_in_steps > MAX_COLUMNS_IN_STEPS).then(|| "it has too many steps".to_owned()))
}

/// What holds for any change to the table, and so for its undo as well.
pub(super) fn of_table(table: &Writable, target: &Target) -> Option<String> {
    let mut stored = table
        .columns
        .iter()
        .filter(|column| table.is_stored(column));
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
        let column = stored.find(|column| !column.sql_type.can_be_copied())?;
        Some(format!("has a column of type {}", column.sql_type.base()))
    }
}

fn of_statement(change: &RowChange, table: &Writable, hidden: &Hidden) -> Option<String> {
    let does = |event| change.does(event);
    let cascades = |key: &ForeignKey| {
        (does(Action::Delete) && key.on_delete.is_some())
            || (key.on_update.is_some() && change.sets_any_of(&key.to.columns))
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
        table.rights.may_miss_keys() && (does(Action::Insert) || change.may_cascade());
    if may_miss_keys || keys.iter().any(reaches_hidden) {
        return Some("may cascade to a table that cannot be seen".to_owned());
    }
    let has_identity = table.columns.iter().any(|column| column.is_identity);
    let needed = [
        (Permission::Delete, does(Action::Insert)),
        (Permission::Update, does(Action::Update)),
        (Permission::Insert, does(Action::Delete)),
        (Permission::Alter, does(Action::Delete) && has_identity),
    ];
    let (lacking, _) = needed
        .into_iter()
        .find(|&(permission, is_needed)| is_needed && !table.rights.has(permission))?;
    Some(format!(
        "does not grant this login the {lacking} that the reverse needs"
    ))
}
