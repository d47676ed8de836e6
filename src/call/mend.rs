//! Hints that mend a query: the nearest real names, and the T-SQL form of other dialects.

use std::time::Duration;

use crate::catalog::{SchemaIndex, Wanted};
use crate::db::{Database, names};
use crate::driver::Meaning;
use crate::error::{Code, Error};
use crate::guard::{Read, TableReference};
use crate::quirks::babelfish;
use crate::sync::off_thread_if_large;
use crate::text::{nearest, same_name, suggestion};
use crate::tsql::{ObjectName, dialect_advice, quote_if_needed};

/// The error is already known, so its hint must not keep the caller waiting long.
const HINT_TIME: Duration = Duration::from_secs(5);
const LISTED_COLUMNS: usize = 40;
const TEMPORARY_TABLE: &str = "A temporary table ends with its call, and does not follow a USE. \
    Make it in the same call that reads it, after any USE.";
const LISTED_TABLES: usize = 3;

enum Unknown {
    Column(String),
    Table(ObjectName),
}

/// A column of a table that the query names.
struct Candidate<'a> {
    /// The table's alias, or else its name.
    owner: String,
    name: &'a str,
}

/// The error, with a better hint if the server could not compile `text`.
pub async fn read_error(database: &Database, error: Error, text: &str, read: &Read) -> Error {
    // Where a script has several databases, it is not known in which a name was missing.
    let database = match read.parts() {
        [only] => database.for_part(only).ok(),
        _ => None,
    };
    sql_error(database.as_ref(), error, text, &read.tables()).await
}

pub async fn sql_error(
    database: Option<&Database>,
    error: Error,
    text: &str,
    tables: &[TableReference],
) -> Error {
    if error.code != Code::SqlError || error.meaning().is_some_and(Meaning::is_found_at_run_time) {
        return error;
    }
    let names = Box::pin(name_hint(database, &error, tables)).await;
    let text = text.to_owned();
    let advice = off_thread_if_large(text.len(), move || dialect_advice(&text)).await;
    let hint: String = advice.into_iter().chain(names).collect();
    if hint.is_empty() {
        error
    } else {
        error.with_hint(hint.trim_end())
    }
}

async fn name_hint(
    database: Option<&Database>,
    error: &Error,
    tables: &[TableReference],
) -> Option<String> {
    let unknown = unknown_name(error)?;
    if matches!(&unknown, Unknown::Table(table) if table.name.starts_with('#')) {
        return Some(TEMPORARY_TABLE.to_owned());
    }
    let database = database?.within(HINT_TIME);
    let index = names::index(&database).await.ok()?;
    match unknown {
        Unknown::Table(name) => Some(names::hint(&index.value, &name, Wanted::TableOrView)),
        Unknown::Column(name) => match column_hint(&index.value, &name, tables) {
            // The table may be newer than the index.
            None if index.is_shared => {
                let index = names::fresh_index(&database).await.ok()?;
                column_hint(&index.value, &name, tables)
            }
            hint => hint,
        },
    }
}

/// By the error's number, since messages are in the login's language.
fn unknown_name(error: &Error) -> Option<Unknown> {
    let missing = babelfish::missing_thing(&error.message);
    let quoted = error.message.split(['\'', '"']).nth(1);
    let name = ObjectName::parse(quoted.or(missing.map(|(_, name)| name))?);
    match (error.meaning()?, missing) {
        (Meaning::UnknownColumn, _) | (_, Some(("column", _))) => Some(Unknown::Column(name.name)),
        (Meaning::UnknownObject, _) | (_, Some(("relation", _))) => Some(Unknown::Table(name)),
        _ => None,
    }
}

fn column_hint(index: &SchemaIndex, typed: &str, tables: &[TableReference]) -> Option<String> {
    let candidates = columns_of(index, tables);
    let shown = |candidate: &Candidate| match tables {
        [_] => quote_if_needed(candidate.name),
        _ => format!("{}.{}", candidate.owner, quote_if_needed(candidate.name)),
    };
    let close = nearest(typed, &candidates, |candidate| candidate.name);
    let mut hint = suggestion(&close.into_iter().map(shown).collect::<Vec<_>>());

    let others = tables_with(index, typed);
    if !others.is_empty()
        && !candidates
            .iter()
            .any(|candidate| same_name(candidate.name, typed))
    {
        let others = others.join(", ");
        hint += &format!("{typed} is a column of {others}; mssql_relationships gives the join.");
    }
    if hint.is_empty() && (1..=LISTED_COLUMNS).contains(&candidates.len()) {
        let all: Vec<String> = candidates.iter().map(shown).collect();
        hint = format!("The columns are: {}.", all.join(", "));
    }
    (!hint.is_empty()).then_some(hint)
}

fn columns_of<'a>(index: &'a SchemaIndex, tables: &[TableReference]) -> Vec<Candidate<'a>> {
    let mut candidates = Vec::new();
    for table in tables {
        let owner = table
            .alias
            .clone()
            .unwrap_or_else(|| table.name.to_string());
        let found = index
            .objects
            .iter()
            .filter(|indexed| indexed.object.answers_to(&table.name));
        for column in found.flat_map(|indexed| &indexed.columns) {
            candidates.push(Candidate {
                owner: owner.clone(),
                name: column.name(),
            });
        }
    }
    candidates
}

fn tables_with(index: &SchemaIndex, column_name: &str) -> Vec<String> {
    let having = index.objects.iter().filter(|indexed| {
        indexed
            .columns
            .iter()
            .any(|column| same_name(column.name(), column_name))
    });
    let names = having.map(|indexed| indexed.object.full_name().to_string());
    names.take(LISTED_TABLES).collect()
}
