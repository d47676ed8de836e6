//! What a team shares in the TOML file: a glossary, notes, named queries and roles.

use std::cmp::Ordering;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value as Json;
use toml::Spanned;

use super::role::Role;
use super::team_file::{File, Table, mistake, to_json};
use crate::error::{Error, Result};
use crate::text::same_name;

/// The tables of the file that are read here, and not as settings.
pub const TABLES: [&str; 4] = ["glossary", "notes", "queries", "roles"];
/// Of a read that sets no limit of its own.
pub const DEFAULT_ROWS: usize = 1_000;
/// Clients add a prefix of their own, and allow 64 characters in all.
const MAX_NAME_BYTES: usize = 48;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Knowledge {
    pub instructions: Option<String>,
    /// Meanings, by term.
    pub glossary: Vec<(String, String)>,
    /// Notes, by the name of an object or a column.
    pub notes: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Team {
    pub knowledge: Knowledge,
    pub queries: Vec<Arc<NamedQuery>>,
    pub roles: Vec<Role>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NamedQuery {
    pub name: String,
    pub description: String,
    /// Empty only until the settings have been read whole.
    pub connection: String,
    pub database: Option<String>,
    pub sql: String,
    pub parameters: Vec<Parameter>,
    pub max_rows: Option<usize>,
    pub lines: Lines,
}

/// Where a query stands in its file.
#[derive(Debug, Clone, PartialEq)]
pub struct Lines {
    pub file: String,
    pub name: usize,
    /// The line that holds the first line of the SQL.
    pub sql: usize,
    pub parameters: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub sql_type: String,
    pub description: String,
    pub is_list: bool,
    /// `None` if a value is required.
    pub default: Option<Json>,
    pub allowed: Vec<Json>,
    pub min: Option<Json>,
    pub max: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WrittenTeam {
    glossary: Table<String>,
    notes: Table<toml::Value>,
    queries: Table<WrittenQuery>,
    roles: Table<Table<toml::Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenQuery {
    description: String,
    connection: Option<String>,
    database: Option<String>,
    sql: Spanned<String>,
    #[serde(default)]
    parameters: Table<WrittenParameter>,
    max_rows: Option<std::num::NonZeroU16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenParameter {
    #[serde(rename = "type")]
    sql_type: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    list: bool,
    #[serde(default)]
    optional: bool,
    default: Option<toml::Value>,
    allowed: Option<Vec<toml::Value>>,
    min: Option<toml::Value>,
    max: Option<toml::Value>,
}

impl Team {
    pub fn read(path: &Path, text: &str) -> Result<Self> {
        let file = File::new(path, text);
        let written: WrittenTeam = toml::from_str(text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            file.mistake(at, error.message().trim_end())
        })?;

        let mut team = Self::default();
        for (term, meaning) in in_order(written.glossary) {
            team.knowledge.glossary.push((term.into_inner(), meaning));
        }
        for (name, note) in in_order(written.notes) {
            let at = name.span().start;
            add_notes(name.into_inner(), note, &mut team.knowledge.notes)
                .ok_or_else(|| file.mistake(at, "a note must be text"))?;
        }
        for (name, query) in in_order(written.queries) {
            team.queries.push(Arc::new(query.named(name, &file)?));
        }
        for (name, fields) in in_order(written.roles) {
            team.roles.push(Role::read(&name, fields, &file)?);
        }
        Ok(team)
    }
}

fn in_order<T>(table: Table<T>) -> Vec<(Spanned<String>, T)> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

/// To TOML, `dbo.Orders.Status = "…"` with no quotes is a table within a table.
fn add_notes(name: String, note: toml::Value, notes: &mut Vec<(String, String)>) -> Option<()> {
    match note {
        toml::Value::String(text) => notes.push((name, text)),
        toml::Value::Table(inner) => {
            for (part, note) in inner {
                add_notes(format!("{name}.{part}"), note, notes)?;
            }
        }
        _ => return None,
    }
    Some(())
}

impl WrittenQuery {
    fn named(self, name: Spanned<String>, file: &File) -> Result<NamedQuery> {
        let at = name.span().start;
        let name = name.into_inner();
        if !is_plain(&name, "mssql_") || name == "queries" {
            let problem = format!(
                "a query's name is up to {MAX_NAME_BYTES} letters, digits and _. It may not be \
                 queries, or start with mssql_"
            );
            return Err(file.mistake(at, &problem));
        }
        // TOML drops a line break that follows the opening quotes.
        let written_sql = &file.text[self.sql.span()];
        let after_quotes = written_sql.trim_start_matches(['"', '\'']);
        let starts_below = after_quotes.starts_with(['\r', '\n']);
        let mut lines = Lines {
            file: file.name.clone(),
            name: file.line(at),
            sql: file.line(self.sql.span().start) + usize::from(starts_below),
            parameters: Vec::new(),
        };

        let mut parameters: Vec<Parameter> = Vec::new();
        for (name, written) in in_order(self.parameters) {
            let at = name.span().start;
            let name = name.into_inner();
            if !is_plain(&name, "mcp_") || name.contains("__") || name == "timeout" {
                let problem = "a parameter's name is letters, digits and _, with no @. It may not \
                    be timeout, start with mcp_ or hold __";
                return Err(file.mistake(at, problem));
            }
            if parameters.iter().any(|other| same_name(&other.name, &name)) {
                return Err(file.mistake(at, &format!("two parameters are named {name}")));
            }
            if written.allowed.as_ref().is_some_and(Vec::is_empty) {
                return Err(file.mistake(at, "allowed needs at least one value"));
            }
            if written.list && written.optional {
                return Err(file.mistake(at, "a list cannot be NULL; give it a default instead"));
            }
            lines.parameters.push(file.line(at));
            parameters.push(written.named(name));
        }
        Ok(NamedQuery {
            name,
            description: self.description,
            connection: self.connection.unwrap_or_default(),
            database: self.database,
            sql: self.sql.into_inner(),
            parameters,
            max_rows: self.max_rows.map(|rows| rows.get().into()),
            lines,
        })
    }
}

fn is_plain(name: &str, reserved_prefix: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= MAX_NAME_BYTES
        && !name.to_ascii_lowercase().starts_with(reserved_prefix)
}

impl WrittenParameter {
    fn named(self, name: String) -> Parameter {
        let when_left_out = self.optional.then_some(Json::Null);
        Parameter {
            name,
            sql_type: self.sql_type,
            description: self.description,
            is_list: self.list,
            default: self.default.map(to_json).or(when_left_out),
            allowed: self.allowed.into_iter().flatten().map(to_json).collect(),
            min: self.min.map(to_json),
            max: self.max.map(to_json),
        }
    }
}

impl Parameter {
    fn takes_no_more_than(&self, other: &Self) -> bool {
        let is_within = |own: &Option<Json>, others: &Option<Json>, side: Ordering| {
            let number = |limit: &Option<Json>| limit.as_ref()?.as_f64();
            let order = number(own)
                .zip(number(others))
                .map(|(own, others)| own.total_cmp(&others));
            others.is_none() || own == others || order == Some(side)
        };
        let is_subset =
            !self.allowed.is_empty() && self.allowed.iter().all(|it| other.allowed.contains(it));
        // A default is checked like any value, but for NULL.
        let gains_null = self.default == Some(Json::Null) && other.default != self.default;
        (&self.name, &self.sql_type, self.is_list) == (&other.name, &other.sql_type, other.is_list)
            && (other.allowed.is_empty() || is_subset)
            && is_within(&self.min, &other.min, Ordering::Greater)
            && is_within(&self.max, &other.max, Ordering::Less)
            && !gains_null
    }
}

impl NamedQuery {
    /// Whether `other` could return every row that this one can.
    pub fn gives_no_more_than(&self, other: &Self) -> bool {
        let mut pairs = self.parameters.iter().zip(&other.parameters);
        (&self.sql, &self.connection, &self.database)
            == (&other.sql, &other.connection, &other.database)
            && (self.max_rows == other.max_rows
                || self
                    .max_rows
                    .is_some_and(|rows| rows <= other.max_rows.unwrap_or(DEFAULT_ROWS)))
            && self.parameters.len() == other.parameters.len()
            && pairs.all(|(own, others)| own.takes_no_more_than(others))
    }

    pub fn mistake(&self, line: usize, problem: &str) -> Error {
        let place = format!("{}, line {line}, query {}", self.lines.file, self.name);
        mistake(&place, problem)
    }
}
