//! A statement that changes rows, beside what the catalog knows of its table.

use crate::catalog::{Column, ForeignKey, Kind, Permission, Writable};
use crate::guard::{Dml, OwnOutput};
use crate::quirks::Ability;
use crate::text::same_name;
use crate::tsql::{Action, ObjectName};

/// A table takes 1,024 columns, and a captured row is held twice.
const MAX_CAPTURED_COLUMNS: usize = 500;
pub const CAPTURE_REFUSED: &str = "the server cannot capture the rows of such a statement";

#[derive(Clone, Copy)]
pub struct RowChange<'a> {
    /// Its position among its script's statements.
    pub position: usize,
    pub dml: &'a Dml,
    /// It is `None` where the catalog does not know the target.
    pub table: Option<&'a Writable>,
    /// What follows `SELECT` in a query for the keys of the rows that it inserts, if they are given.
    pub new_keys: Option<&'a str>,
}

impl<'a> RowChange<'a> {
    pub fn table_name(&self) -> ObjectName {
        match self.table {
            Some(table) => table.object.full_name(),
            None => self.dml.target.clone(),
        }
    }

    pub fn does(&self, event: Action) -> bool {
        self.dml.events.contains(&event)
    }

    /// Whether it can update or delete.
    pub fn changes_old_rows(&self) -> bool {
        self.does(Action::Update) || self.does(Action::Delete)
    }

    pub fn sets_any_of(&self, columns: &[String]) -> bool {
        let is_among = |name: &String| columns.iter().any(|column| same_name(column, name));
        self.dml.updated.iter().any(is_among)
    }

    /// Whether it deletes rows, or sets a column that a foreign key could refer to.
    pub fn may_cascade(&self) -> bool {
        let sets_unique = |table: &Writable| self.sets_any_of(&table.unique_columns);
        self.does(Action::Delete) || self.table.is_none_or(sets_unique)
    }

    /// False only for a plain table with no trigger, from which nothing cascades.
    pub fn may_fire_triggers(&self) -> bool {
        let Some(table) = self.plain_table() else {
            return true;
        };
        let has_action = |key: &ForeignKey| key.on_delete.is_some() || key.on_update.is_some();
        let has_cascading_keys =
            table.rights.may_miss_keys() || table.reactions.incoming_keys.iter().any(has_action);
        !table.reactions.triggers.is_empty() || (has_cascading_keys && self.may_cascade())
    }

    /// The table whose rows can be captured while it runs, or the reason why there is none.
    pub fn capturable_table(&self) -> Result<&'a Writable, &'static str> {
        let Some(table) = self.plain_table() else {
            return Err("it does not write straight to a table");
        };
        if !table.rights.has(Permission::Select) {
            Err("this login may not read its table")
        } else if self.dml.output == Some(OwnOutput::Stored) {
            Err("it has an OUTPUT … INTO of its own")
        } else if self.needs_new_keys() && self.new_keys.is_none() {
            Err(
                "this server can capture rows that are given their identities only in an upsert, an import or a sync",
            )
        } else if table.engine.lacks(Ability::CaptureAnyWrite) && self.is_hard_to_capture() {
            Err(CAPTURE_REFUSED)
        } else if table.columns.len() > MAX_CAPTURED_COLUMNS {
            Err("its table has too many columns")
        } else {
            Ok(table)
        }
    }

    /// Its table, unless it writes through a view, or through a query that could rename the columns.
    fn plain_table(&self) -> Option<&'a Writable> {
        self.table
            .filter(|table| table.object.kind == Kind::Table && self.dml.is_direct)
    }

    /// Whether it gives identities, on a server that then takes no `OUTPUT`. Its rows can still be read by their keys.
    pub fn needs_new_keys(&self) -> bool {
        let listed = self.dml.inserted.as_deref().unwrap_or_default();
        let is_given = |column: &Column| listed.iter().any(|name| same_name(name, &column.name));
        self.table.is_some_and(|table| {
            let gives_identity = table
                .columns
                .iter()
                .any(|it| it.is_identity && is_given(it));
            gives_identity && table.engine.lacks(Ability::CaptureAnyWrite)
        })
    }

    fn is_hard_to_capture(&self) -> bool {
        let dml = self.dml;
        (dml.has_ctes && dml.action != Action::Insert)
            || (dml.is_aliased && dml.action == Action::Update)
    }
}
