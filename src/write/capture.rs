//! The rows that a script changes, before and after. `OUTPUT … INTO` puts them in a temporary table
//! for each target, inside the write's own transaction.
//!
//! The table is made before that transaction begins. Babelfish hangs on a long value in one that a committed transaction made.

use serde::{Deserialize, Serialize};

use super::packed_changes::{PackedChanges, event_named};
use super::target::Target;
use super::{key_hash, reports};
use crate::catalog::{Column, Writable};
use crate::db::rows::DEFAULT_ROWS;
use crate::driver::{PACKED, REPORT, Value, Written};
use crate::guard::Dml;
use crate::tsql::{Action, quote};

pub const SAMPLE_ROWS: usize = 10;
/// Of all the statements on one table.
const MAX_SAMPLE_ROWS: usize = 100;

/// How much is captured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Depth {
    Nothing,
    /// Only the key of each row.
    Keys,
    Whole,
}

/// Which state of a row a column of the temporary table holds.
#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

/// A column of the temporary table, with the column whose values it holds.
struct Held<'a> {
    name: String,
    side: Side,
    column: &'a Column,
}

pub struct Capture<'a> {
    number: usize,
    pub table: &'a Writable,
    pub columns: Vec<&'a Column>,
    depth: Depth,
    has_before: bool,
    has_after: bool,
}

/// A capture with the rows that it got.
pub struct Captured<'a> {
    pub capture: &'a Capture<'a>,
    pub rows: Vec<ChangedRow>,
}

pub struct ChangedRow {
    /// It is the same for the rows of one run of a statement, and grows from one run to the next.
    pub step: u64,
    pub statement: usize,
    pub event: Action,
    /// It is empty for an insert, as `after` is for a delete.
    pub before: Vec<Value>,
    pub after: Vec<Value>,
}

impl Side {
    /// The name of the column that holds this side of the captured column at that position.
    fn column(self, position: usize) -> String {
        match self {
            Side::Before => format!("b{}", position + 1),
            Side::After => format!("a{}", position + 1),
        }
    }
}

impl<'a> Capture<'a> {
    /// The capture of the `changes` to one table. It is `None` if there is nothing to capture.
    pub fn new(
        number: usize,
        table: &'a Writable,
        changes: &[&Dml],
        depth: Depth,
        target: &Target,
    ) -> Option<Self> {
        let is_wanted = |(position, column): &(usize, &Column)| {
            table.is_stored(column)
                && column.sql_type.holder().is_some()
                && !target.is_masked(table.object.id, &column.name)
                && (depth == Depth::Whole || table.key.contains(position))
        };
        let wanted = table.columns.iter().enumerate().filter(is_wanted);
        let columns: Vec<&Column> = wanted.map(|(_, column)| column).collect();
        let has_other_than = |event| {
            changes
                .iter()
                .flat_map(|dml| &dml.events)
                .any(|it| *it != event)
        };
        let capture = Self {
            number,
            table,
            depth,
            has_before: has_other_than(Action::Insert),
            has_after: has_other_than(Action::Delete),
            columns,
        };
        (!capture.columns.is_empty() && !changes.is_empty()).then_some(capture)
    }

    pub fn definition(&self) -> String {
        let mut definition =
            "step bigint NULL, position int NULL, event nvarchar(10) NULL".to_owned();
        for Held { name, column, .. } in self.held() {
            let holder = column.sql_type.holder().unwrap_or_default();
            definition += &format!(", {name} {holder}{} NULL", column.collate_clause());
        }
        // Babelfish keeps a temporary table when its request fails, so an empty one may be left.
        format!(
            "{}CREATE TABLE #mcp_rows{} ({definition}); ",
            self.removal(),
            self.number
        )
    }

    pub fn removal(&self) -> String {
        let table = format!("#mcp_rows{}", self.number);
        format!("IF OBJECT_ID('tempdb..{table}') IS NOT NULL DROP TABLE {table}; ")
    }

    /// The `OUTPUT` clause for the statement at `position`.
    pub fn clause(&self, position: usize, dml: &Dml) -> String {
        let event = match dml.action {
            Action::Insert => "'INSERT'",
            Action::Update => "'UPDATE'",
            Action::Delete => "'DELETE'",
            Action::Merge => "$action",
        };
        let mut values = format!("@mcp_total, {position}, {event}");
        let mut names = "step, position, event".to_owned();
        for Held { name, side, column } in self.held() {
            let (side, lacking) = match side {
                Side::Before => ("deleted", Action::Insert),
                Side::After => ("inserted", Action::Delete),
            };
            if dml.events.iter().any(|event| *event != lacking) {
                values += &format!(", {side}.{}", quote(&column.name));
                names += &format!(", {name}");
            }
        }
        format!("OUTPUT {values} INTO #mcp_rows{} ({names})", self.number)
    }

    /// In place of that clause, for an insert whose keys are known: one statement notes them before it, and another reads
    /// their rows after it. `keys` is what follows `SELECT` in a query for them.
    pub fn by_keys(&self, position: usize, keys: &str) -> Option<(String, String)> {
        let (key, held) = (self.key()?, format!("#mcp_rows{}", self.number));
        let pair = |at: usize| {
            format!(
                "{} = mcp_new.{}",
                Side::After.column(at),
                quote(&self.columns[at].name)
            )
        };
        let names: Vec<String> = key.iter().map(|&at| Side::After.column(at)).collect();
        let before = format!(
            "INSERT INTO {held} (step, position, event, {}) SELECT @mcp_total, {position}, 'INSERT', {keys}; ",
            names.join(", ")
        );
        let values: Vec<String> = (0..self.columns.len()).map(pair).collect();
        let same: Vec<String> = key
            .iter()
            .map(|&at| format!("{held}.{}", pair(at)))
            .collect();
        let after = format!(
            "UPDATE {held} SET {} FROM {} AS mcp_new WHERE {held}.position = {position} AND {}; ",
            values.join(", "),
            self.table.object.full_name(),
            same.join(" AND "),
        );
        Some((before, after))
    }

    /// The query that follows the commit. After a rollback it finds no rows.
    pub fn all_rows(&self) -> String {
        // With no undo to keep, the reply needs only the first keys of new rows.
        let (top, filter) = match self.depth {
            Depth::Keys => (
                format!("TOP ({}) ", DEFAULT_ROWS + 1),
                " WHERE event = 'INSERT'",
            ),
            _ => (String::new(), ""),
        };
        format!(
            "SELECT {top}{} FROM #mcp_rows{}{filter}; ",
            self.select_list(PACKED),
            self.number
        )
    }

    /// The answer to `all_rows`. `None` unless all that were sent have arrived.
    pub fn take_all_rows(&self, written: &mut Written) -> Option<PackedChanges> {
        let name = format!("{PACKED}{}", self.number);
        let position = written
            .packed
            .iter()
            .position(|it| it.name == name && it.is_whole)?;
        let report = written.packed.remove(position);
        Some(PackedChanges {
            lines: report.lines,
            is_exact: report.is_exact,
            values_before: if self.has_before {
                self.columns.len()
            } else {
                0
            },
        })
    }

    /// The first rows of each statement, and the size of them all.
    pub fn sample(&self) -> String {
        let number = self.number;
        let sizes = self.held().map(|held| size_of(&held.name, held.column));
        format!(
            "SELECT TOP ({MAX_SAMPLE_ROWS}) {} FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY position ORDER BY step) \
             AS place FROM #mcp_rows{number}) AS placed WHERE place <= {SAMPLE_ROWS} ORDER BY step, place; \
             SELECT SUM({}) AS {REPORT}_size{number} FROM #mcp_rows{number};",
            self.select_list("_rows"),
            sum_of(sizes),
        )
    }

    pub fn size(&self, written: &Written) -> u64 {
        let size = reports::value_of(written, &format!("_size{}", self.number));
        size.and_then(Value::as_u64).unwrap_or(0)
    }

    /// The answer to `sample`, in the order of their steps.
    pub fn take_rows(&self, written: &mut Written) -> Option<Vec<ChangedRow>> {
        let report = written.take_report(&format!("_rows{}", self.number));
        let rows = report.filter(|set| !set.truncated)?.rows.into_iter();
        let mut rows: Vec<ChangedRow> = rows
            .map(|row| self.changed_row(row))
            .collect::<Option<_>>()?;
        rows.sort_by_key(|row| row.step);
        Some(rows)
    }

    /// The positions of the key's columns among the captured ones, if it has them all.
    pub fn key(&self) -> Option<Vec<usize>> {
        let position = |&at: &usize| {
            self.columns
                .iter()
                .position(|it| it.id == self.table.columns[at].id)
        };
        let key: Vec<usize> = self.table.key.iter().map(position).collect::<Option<_>>()?;
        (!key.is_empty()).then_some(key)
    }

    /// The sum of the keys of the rows that these statements updated or deleted. A row that the script itself
    /// inserted is left out, since an identity or a `NEWID()` differs from run to run.
    pub fn key_sum(&self, statements: &[usize], may_meet_own_rows: bool) -> Option<String> {
        let key = self.key()?;
        let held = |row: &str, side: Side, at: usize| format!("{row}.{}", side.column(at));
        let values: Vec<_> = key
            .iter()
            .map(|&at| (held("changed", Side::Before, at), self.columns[at]))
            .collect();
        let table = format!("#mcp_rows{}", self.number);
        let positions: Vec<String> = statements.iter().map(usize::to_string).collect();
        let mut rows = format!(
            "{table} AS changed WHERE changed.event <> 'INSERT' AND changed.position IN ({})",
            positions.join(", ")
        );
        if may_meet_own_rows && self.has_after {
            let pair = |&at: &usize| {
                format!(
                    "{} = {}",
                    held("made", Side::After, at),
                    held("changed", Side::Before, at)
                )
            };
            let pairs: Vec<String> = key.iter().map(pair).collect();
            rows += &format!(
                " AND NOT EXISTS (SELECT 1 FROM {table} AS made WHERE made.event = 'INSERT' \
                 AND made.step < changed.step AND {})",
                pairs.join(" AND "),
            );
        }
        // The sum also changes if a row falls to another statement, or to another branch of a MERGE.
        let weight = "(2 * changed.position + CASE changed.event WHEN 'UPDATE' THEN 1 ELSE 2 END)";
        let term = format!("{} * {weight}", key_hash::of(&values));
        Some(format!("(SELECT {} FROM {rows})", key_hash::sum(&term)))
    }

    /// Reads a row of `select_list`.
    fn changed_row(&self, row: Vec<Value>) -> Option<ChangedRow> {
        let mut values = row.into_iter();
        let step = values.next()?.as_u64()?;
        let statement = values.next()?.as_u64()? as usize;
        let event = event_named(values.next()?.as_str()?);
        let (mut before, mut after) = (Vec::new(), Vec::new());
        if self.has_before {
            before = values.by_ref().take(self.columns.len()).collect();
        }
        if self.has_after {
            after = values.collect();
        }
        match event {
            Action::Insert => before = Vec::new(),
            Action::Delete => after = Vec::new(),
            _ => {}
        }
        Some(ChangedRow {
            step,
            statement,
            event,
            before,
            after,
        })
    }

    fn held(&self) -> impl Iterator<Item = Held<'_>> {
        let before = self.has_before.then_some(Side::Before);
        let after = self.has_after.then_some(Side::After);
        before.into_iter().chain(after).flat_map(|side| {
            let columns = self.columns.iter().enumerate();
            columns.map(move |(at, column)| Held {
                name: side.column(at),
                side,
                column,
            })
        })
    }

    fn select_list(&self, report: &str) -> String {
        let mut list = format!("step AS {REPORT}{report}{}, position, event", self.number);
        for Held { name, column, .. } in self.held() {
            let value = match column.sql_type.base() {
                // The driver lacks some code pages.
                "char" | "varchar" | "text" | "xml" | "json" => {
                    format!("CAST({name} AS nvarchar(max))")
                }
                _ => column.exact(&name),
            };
            list += &format!(", {value} AS {name}");
        }
        list
    }
}

/// An expression for about how many bytes a column's value takes, or `None` if that is always few.
pub fn size_of(value: &str, column: &Column) -> Option<String> {
    let holder = column.sql_type.holder()?;
    let is_long = holder.contains("var")
        || matches!(holder.as_str(), "xml" | "json" | "geography" | "geometry");
    is_long.then(|| format!("ISNULL(DATALENGTH({value}), 0)"))
}

/// An expression for the bytes of a row whose columns have these sizes.
pub fn sum_of(sizes: impl Iterator<Item = Option<String>>) -> String {
    let (mut columns, mut long) = (0, String::new());
    for size in sizes {
        columns += 1;
        if let Some(size) = size {
            long += &format!(" + {size}");
        }
    }
    format!("CAST({} AS bigint){long}", columns * BYTES_PER_VALUE)
}

/// What a value counts for beside its text or its bytes.
pub const BYTES_PER_VALUE: usize = 8;
