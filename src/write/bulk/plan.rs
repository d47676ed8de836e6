//! The statements that insert or upsert a table of given rows.

use super::column_names::ColumnNames;
use crate::catalog::{Column, Lock, Writable};
use crate::driver::ParamValue;
use crate::error::{Error, Result};
use crate::rows::supply::{equal, given};
use crate::tsql::quote;
use crate::write::own_script::{Insert, OwnScript};

/// Each takes a statement.
const MOST_GROUPS: usize = 32;

#[derive(Clone)]
pub struct Plan {
    pub table: Writable,
    /// Positions among the table's columns.
    pub columns: Vec<usize>,
    /// Positions among `columns`, as in the fields below. An insert has no key.
    pub key: Vec<usize>,
    /// The columns in which NULL leaves the value to the server.
    pub optional: Vec<usize>,
    /// Those that leave out the fewest come first, so that given identities are stored before any is drawn.
    pub groups: Vec<Group>,
}

/// The given rows that leave the same columns to the server.
#[derive(Clone)]
pub struct Group {
    left_out: Vec<usize>,
    pub rows: u64,
}

impl Plan {
    /// `key` is `None` for an insert, and empty for an upsert on the table's own key.
    pub fn new(table: Writable, columns: Vec<usize>, key: Option<&[String]>) -> Result<Self> {
        if columns.is_empty() {
            return Err(no_values());
        }
        let key = match key {
            Some(names) => key_among_given(&table, &columns, names)?,
            None => Vec::new(),
        };
        let identity = columns.iter().position(|&at| table.columns[at].is_identity);
        Ok(Self {
            optional: Vec::from_iter(identity),
            groups: Vec::new(),
            table,
            columns,
            key,
        })
    }

    /// A file's blank cell gets the default, where its column takes neither NULL nor empty text.
    pub fn with_defaults_for_blanks(mut self) -> Self {
        let gets_default = |&at: &usize| {
            let column = self.column(at);
            !column.is_nullable
                && !column.is_identity
                && !column.sql_type.is_text()
                && !self.table.is_required(column)
        };
        let more: Vec<usize> = (0..self.columns.len()).filter(gets_default).collect();
        self.optional.extend(more);
        self
    }

    pub fn column(&self, at: usize) -> &Column {
        &self.table.columns[self.columns[at]]
    }

    pub fn columns(&self) -> Vec<&Column> {
        self.table.columns_at(&self.columns)
    }

    pub fn is_upsert(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn count(&mut self, row: &[ParamValue]) {
        let nulls = self
            .optional
            .iter()
            .copied()
            .filter(|&at| row[at] == ParamValue::Null);
        if let Some(group) = self
            .groups
            .iter_mut()
            .find(|it| it.left_out.iter().copied().eq(nulls.clone()))
        {
            group.rows += 1;
        } else if self.groups.len() <= MOST_GROUPS {
            self.groups.push(Group {
                left_out: nulls.collect(),
                rows: 1,
            });
            let identity = self
                .columns
                .iter()
                .position(|&at| self.table.columns[at].is_identity);
            self.groups.sort_by_key(|it| {
                (
                    identity.is_some_and(|at| it.left_out.contains(&at)),
                    it.left_out.clone(),
                )
            });
        }
    }

    /// The names of the columns in which some blank gets a default.
    pub fn defaulted(&self) -> Vec<&str> {
        let used = self
            .optional
            .iter()
            .filter(|&&at| self.is_ever_left_out(at));
        let columns = used
            .map(|&at| self.column(at))
            .filter(|column| !column.is_identity);
        columns.map(|column| column.name.as_str()).collect()
    }

    pub fn require_writable(&self) -> Result<()> {
        if self
            .groups
            .iter()
            .any(|group| group.left_out.len() == self.columns.len())
        {
            return Err(Error::invalid(
                "A row has no value at all.",
                "Give another column beside those that the server fills in.",
            ));
        }
        if self.groups.len() > MOST_GROUPS {
            return Err(Error::invalid(
                format!(
                    "The rows have more than {MOST_GROUPS} different combinations of blanks in {}.",
                    self.defaulted().join(", ")
                ),
                "Skip some of those with `columns`, so that all rows get their defaults, or have the user fill them in.",
            ));
        }
        if self.is_upsert() {
            Ok(())
        } else {
            self.require_complete()
        }
    }

    pub fn require_complete(&self) -> Result<()> {
        let given: Vec<i32> = self.columns().iter().map(|column| column.id).collect();
        require_complete(&self.table, |column| given.contains(&column.id))
    }

    /// The positions of the columns that an upsert sets in a row that exists.
    pub fn updated(&self) -> Vec<usize> {
        let is_set = |&at: &usize| {
            self.is_upsert() && !self.key.contains(&at) && !self.column(at).is_identity
        };
        (0..self.columns.len()).filter(is_set).collect()
    }

    /// What follows `FROM` in a query that finds the rows to update, and locks them. `None` if it updates none.
    pub fn updated_rows(&self, source: &str) -> Option<String> {
        let (table, differs) = (self.table.hinted(Lock::Rows), self.differs());
        let rows = format!("{table} WHERE EXISTS (SELECT 1 FROM {source} WHERE {differs})");
        (!self.updated().is_empty()).then_some(rows)
    }

    /// A condition that holds where a row has a given row's key, and would be changed by it.
    pub fn differs(&self) -> String {
        let mut changes: Vec<String> = self
            .updated()
            .into_iter()
            .map(|at| self.would_change(at))
            .collect();
        if changes.is_empty() {
            changes.push("1 = 0".to_owned());
        }
        format!("{} AND ({})", self.same_key(), changes.join(" OR "))
    }

    pub fn would_change(&self, at: usize) -> String {
        self.table
            .would_change(self.column(at), &self.new_value(at))
    }

    pub fn same_key(&self) -> String {
        let key: Vec<&Column> = self.key.iter().map(|&at| self.column(at)).collect();
        equal(&key, self.key.iter().copied())
    }

    /// The conditions that a given row meets if it is in this group.
    pub fn tests_for(&self, group: &Group) -> Vec<String> {
        let test = |at: &usize| {
            let not = if group.left_out.contains(at) {
                ""
            } else {
                "NOT "
            };
            format!("{} IS {not}NULL", given(*at))
        };
        self.optional.iter().map(test).collect()
    }

    /// Any update, and then an insert for each group.
    pub fn add_statements(&self, script: &mut OwnScript, source: &str) {
        let (table, columns) = (&self.table, self.columns());
        let assignments: Vec<_> = self
            .updated()
            .into_iter()
            .map(|at| (columns[at], self.new_value(at)))
            .collect();
        if !assignments.is_empty() {
            script.update(table, &assignments, Some(source), &self.differs());
        }
        for group in &self.groups {
            let mut positions: Vec<usize> = (0..columns.len()).collect();
            positions.retain(|at| !group.left_out.contains(at));
            let mut rows = self.new_rows(source, group);
            let gives_identity = positions.iter().any(|&at| columns[at].is_identity);
            if !gives_identity && table.columns.iter().any(|column| column.is_identity) {
                // Identities are then drawn in the order in which the rows were given.
                rows += " ORDER BY mcp_n";
            }
            script.insert(Insert::of_given(table, &columns, &positions, &rows));
        }
    }

    /// A row that exists keeps its value where a new one would get the default.
    fn new_value(&self, at: usize) -> String {
        match self.is_ever_left_out(at) {
            true => format!("COALESCE({}, {})", given(at), quote(&self.column(at).name)),
            false => given(at),
        }
    }

    fn is_ever_left_out(&self, at: usize) -> bool {
        self.groups.iter().any(|group| group.left_out.contains(&at))
    }

    /// What follows `FROM` in a query for the rows of a group that match none.
    fn new_rows(&self, source: &str, group: &Group) -> String {
        let mut conditions = self.tests_for(group);
        if self.is_upsert() {
            let (locked, same) = (self.table.hinted(Lock::RowsAndGaps), self.same_key());
            conditions.push(format!("NOT EXISTS (SELECT 1 FROM {locked} WHERE {same})"));
        }
        if conditions.is_empty() {
            return source.to_owned();
        }
        format!("{source} WHERE {}", conditions.join(" AND "))
    }
}

pub fn no_values() -> Error {
    Error::invalid(
        "No values are given.",
        "Give `rows`, or a `file` with rows under its header.",
    )
}

/// The positions, among the given columns, of the named ones. With no name, those of the table's own key.
fn key_among_given(table: &Writable, columns: &[usize], names: &[String]) -> Result<Vec<usize>> {
    let key = match names {
        [] => table.key.clone(),
        names => ColumnNames::of(table).positions(names.iter())?,
    };
    if key.is_empty() {
        return Err(Error::invalid(
            format!("{} has no primary key.", table.object.full_name()),
            "Name the columns that tell its rows apart in `key`.",
        ));
    }
    let position = |at: usize| {
        columns
            .iter()
            .position(|&given| given == at)
            .ok_or_else(|| {
                Error::invalid(
                    format!(
                        "The rows lack {}, which is part of the key.",
                        table.columns[at].name
                    ),
                    "Give it, or name other columns in `key`.",
                )
            })
    };
    key.into_iter().map(position).collect()
}

/// Refuses an insert that leaves out a column which must have a value.
pub fn require_complete(table: &Writable, is_given: impl Fn(&Column) -> bool) -> Result<()> {
    // A view's columns say nothing of its table's defaults, and such a trigger may fill them in.
    let is_plain = table.object.kind == crate::catalog::Kind::Table
        && !table
            .reactions
            .triggers
            .iter()
            .any(|trigger| trigger.is_instead_of);
    let missing = table
        .columns
        .iter()
        .filter(|column| is_plain && table.is_required(column) && !is_given(column));
    let names: Vec<&str> = missing.map(|column| column.name.as_str()).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::invalid(
        format!(
            "A new row of {} needs a value for {}.",
            table.object.full_name(),
            names.join(", ")
        ),
        "Such a column takes no null and has no default.",
    ))
}
