//! Writes the statements of a script of our own: an edit of rows, an import or an undo.
//!
//! Names are quoted here. Conditions, values and sources must be our own SQL, with a caller's values as parameters.

use crate::catalog::{Column, Lock, Writable};
use crate::error::Result;
use crate::guard::{Reach, Script};
use crate::tsql::{literal, quote};

#[derive(Default)]
pub struct OwnScript {
    sql: String,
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

impl OwnScript {
    /// The text is there for the audit log. Its stars are left out, so that it cannot end the comment.
    pub fn comment(&mut self, text: &str) {
        self.sql += &format!("/* {} */ ", text.replace('*', ""));
    }

    pub fn throw_if(&mut self, condition: &str, message: &str) {
        // THROW takes % for a format.
        let message = literal(&message.replace('%', "%%"));
        self.sql += &format!("IF {condition} THROW 50000, {message}, 1;\n");
    }

    pub fn insert(
        &mut self,
        Insert {
            table,
            columns,
            rows,
        }: Insert,
    ) {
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
        let table = table.hinted(Lock::Nothing);
        self.sql += &format!("DELETE FROM {table} WHERE {condition};\n");
    }

    pub fn finish(self) -> Result<Script> {
        Ok(Script::check(self.sql.trim_end(), Reach::Rows, None)?)
    }
}
