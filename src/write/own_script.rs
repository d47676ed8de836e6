//! Writes the statements of a script of our own: an edit of rows, an import, a sync or an undo.
//!
//! Names are quoted here. Conditions, values and sources must be our own SQL, with a caller's values as parameters.

use crate::catalog::{Column, Lock, Writable};
use crate::error::Result;
use crate::guard::{Reach, Script};
use crate::rows::supply::given;
use crate::tsql::{literal, quote};

#[derive(Default)]
pub struct OwnScript {
    sql: String,
    changes_schema: bool,
    new_keys: Vec<Option<String>>,
}

pub struct Checked {
    pub script: Script,
    /// For each statement that inserts rows whose keys are given, a query for those keys.
    pub new_keys: Vec<Option<String>>,
}

pub struct Insert<'a> {
    pub table: &'a Writable,
    pub columns: Vec<&'a Column>,
    pub rows: NewRows<'a>,
}

pub enum NewRows<'a> {
    /// The values of each row.
    Values(Vec<Vec<String>>),
    /// `source` is what follows `FROM`.
    Query {
        values: Vec<String>,
        source: &'a str,
    },
}

/// A column, and the expression for its new value.
pub type Assignment<'a> = (&'a Column, String);

impl<'a> Insert<'a> {
    /// An insert of the supplied values at these positions. `source` is what follows `FROM`.
    pub fn of_given(
        table: &'a Writable,
        columns: &[&'a Column],
        positions: &[usize],
        source: &'a str,
    ) -> Self {
        let values = positions.iter().copied().map(given).collect();
        Self {
            table,
            columns: positions.iter().map(|&at| columns[at]).collect(),
            rows: NewRows::Query { values, source },
        }
    }

    /// What follows `SELECT` in a query for the keys of the new rows.
    fn new_keys(&self) -> Option<String> {
        let NewRows::Query { values, source } = &self.rows else {
            return None;
        };
        let value = |key: &Column| {
            Some(values[self.columns.iter().position(|it| it.id == key.id)?].as_str())
        };
        let key: Vec<&str> = self
            .table
            .columns_at(&self.table.key)
            .into_iter()
            .map(value)
            .collect::<Option<_>>()?;
        self.table
            .is_key_unique
            .then(|| format!("{} FROM {source}", key.join(", ")))
    }
}

impl From<Script> for Checked {
    fn from(script: Script) -> Self {
        Self {
            script,
            new_keys: Vec::new(),
        }
    }
}

impl OwnScript {
    /// The text is there for the audit log. Its stars are left out, so that it cannot end the comment.
    pub fn comment(&mut self, text: &str) {
        self.sql += &format!("/* {} */ ", text.replace('*', ""));
    }

    pub fn change_schema(&mut self, statement: &str) {
        self.new_keys.push(None);
        self.changes_schema = true;
        self.sql += &format!("{statement};\n");
    }

    pub fn throw_if(&mut self, condition: &str, message: &str) {
        // THROW takes % for a format.
        let message = literal(&message.replace('%', "%%"));
        self.sql += &format!("IF {condition} THROW 50000, {message}, 1;\n");
    }

    pub fn insert(&mut self, insert: Insert) {
        self.new_keys.push(insert.new_keys());
        let Insert {
            table,
            columns,
            rows,
        } = insert;
        let name = table.object.full_name();
        let names: Vec<String> = columns.iter().map(|column| quote(&column.name)).collect();
        let insert = format!("INSERT INTO {name} ({})", names.join(", "));
        self.sql += &match rows {
            NewRows::Values(rows) => {
                let tuples: Vec<String> = rows.iter().map(|row| row.join(", ")).collect();
                format!("{insert} VALUES ({});\n", tuples.join("), ("))
            }
            NewRows::Query { values, source } => {
                let insert = format!("{insert} SELECT {} FROM {source};", values.join(", "));
                if columns.iter().any(|column| column.is_identity) {
                    // IDENTITY_INSERT takes a right that is not needed unless there is such a row.
                    let switch = format!("SET IDENTITY_INSERT {name}");
                    format!(
                        "IF EXISTS (SELECT 1 FROM {source}) BEGIN {switch} ON; {insert} {switch} OFF; END;\n"
                    )
                } else {
                    insert + "\n"
                }
            }
        };
    }

    /// `source` is a table of new values, which the condition joins.
    pub fn update(
        &mut self,
        table: &Writable,
        assignments: &[Assignment],
        source: Option<&str>,
        condition: &str,
    ) {
        self.new_keys.push(None);
        let table = table.hinted(Lock::Nothing);
        let item = |(column, value): &Assignment| format!("{} = {value}", quote(&column.name));
        let items: Vec<String> = assignments.iter().map(item).collect();
        self.sql += &format!("UPDATE {table} SET {}", items.join(", "));
        if let Some(source) = source {
            self.sql += &format!(" FROM {source}");
        }
        self.sql += &format!(" WHERE {condition};\n");
    }

    pub fn delete(&mut self, table: &Writable, condition: &str) {
        self.new_keys.push(None);
        let table = table.hinted(Lock::Nothing);
        self.sql += &format!("DELETE FROM {table} WHERE {condition};\n");
    }

    pub fn finish(self) -> Result<Checked> {
        let reach = if self.changes_schema {
            Reach::Schema
        } else {
            Reach::Rows
        };
        Ok(Checked {
            script: Script::check(self.sql.trim_end(), reach, None)?,
            new_keys: self.new_keys,
        })
    }
}
