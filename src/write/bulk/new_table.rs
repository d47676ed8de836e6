//! The table that a file's rows would make.

use crate::catalog::{Column, Kind, Object, Writable};
use crate::error::{Error, Result};
use crate::files::cells::Inferred;
use crate::quirks::Engine;
use crate::text::position_among;
use crate::tsql::{ObjectName, quote_if_needed};

const LONGEST_NAME: usize = 128;
const MOST_COLUMNS: usize = 1_024;

/// Its columns all take NULL, but for those of `key`. With no schema, it is in `dbo`.
pub fn design(
    name: &ObjectName,
    columns: &[(&str, &Inferred)],
    key: &[String],
    engine: Engine,
) -> Result<Writable> {
    if columns.len() > MOST_COLUMNS {
        let message = format!(
            "The file has {} columns, and a table may have {MOST_COLUMNS}.",
            columns.len()
        );
        return Err(Error::invalid(message, "Give a `range` with fewer."));
    }
    let column = |((name, inferred), id): (&(&str, &Inferred), i32)| {
        Column::new(id, &within_length(name), inferred.sql_type.clone())
    };
    let mut columns: Vec<Column> = columns.iter().zip(1..).map(column).collect();
    let mut positions = Vec::new();
    for part in key {
        let position = position_among(columns.iter().map(|it| it.name.as_str()), part);
        let position = position.ok_or_else(|| {
            Error::invalid(
                format!("The new table has no column {part}."),
                "`key` names those of its primary key.",
            )
        })?;
        columns[position].is_nullable = false;
        positions.push(position);
    }
    let object = Object {
        id: 0,
        schema: name.schema.clone().unwrap_or_else(|| "dbo".to_owned()),
        name: name.name.clone(),
        kind: Kind::Table,
        created: None,
        modified: None,
    };
    let mut table = Writable::plain(object, columns, engine);
    (table.is_key_unique, table.key) = (!positions.is_empty(), positions);
    Ok(table)
}

pub fn statement(table: &Writable) -> String {
    let definition = |column: &Column| {
        let not = if column.is_nullable { "" } else { "NOT " };
        format!(
            "{} {} {not}NULL",
            quote_if_needed(&column.name),
            column.sql_type.declaration()
        )
    };
    let mut parts: Vec<String> = table.columns.iter().map(definition).collect();
    if !table.key.is_empty() {
        let key: Vec<String> = table
            .columns_at(&table.key)
            .iter()
            .map(|it| quote_if_needed(&it.name))
            .collect();
        parts.push(format!("PRIMARY KEY ({})", key.join(", ")));
    }
    format!(
        "CREATE TABLE {} ({})",
        table.object.full_name(),
        parts.join(", ")
    )
}

/// The end is kept, since that is where long headings differ.
fn within_length(name: &str) -> String {
    let units = |text: &str| text.encode_utf16().count();
    let mut starts = name.char_indices().map(|(at, _)| at);
    let start = starts
        .find(|&at| units(&name[at..]) <= LONGEST_NAME)
        .unwrap_or(0);
    name[start..].trim_start().to_owned()
}
