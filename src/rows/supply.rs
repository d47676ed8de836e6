//! Rows of values as a table that a statement can read: as parameters while they are few, and
//! through a temporary table once they are many.

use crate::catalog::Column;
use crate::driver::{Carrier, Numbered, PackedRows, Param, ParamValue, Staged};
use crate::tsql::quote;

const MAX_INLINE_VALUES: usize = 1_000;

#[derive(Default)]
pub struct Supply {
    is_inline: bool,
    pub params: Vec<Param>,
    pub staged: Vec<Staged>,
    /// The casts of each staged table. Rows share a table only if the same casts suit them.
    casts: Vec<String>,
}

/// The name of a column of a supplied table, by its position. Its rows are numbered in `mcp_n`.
pub fn given(position: usize) -> String {
    format!("mcp_c{}", position + 1)
}

/// Each column equal to the given value at its position.
pub fn equal(columns: &[&Column], positions: impl Iterator<Item = usize>) -> String {
    let parts = columns
        .iter()
        .zip(positions)
        .map(|(column, at)| format!("{} = {}", quote(&column.name), given(at)));
    parts.collect::<Vec<_>>().join(" AND ")
}

impl Supply {
    /// `values` is how many will be added in all.
    pub fn for_values(values: usize) -> Self {
        Self {
            is_inline: values <= MAX_INLINE_VALUES,
            ..Self::default()
        }
    }

    /// For a read, which takes only parameters.
    pub fn inline() -> Self {
        Self::for_values(0)
    }

    pub fn is_inline(&self) -> bool {
        self.is_inline
    }

    /// Gives a derived table in which each value has its column's type. There must be a row.
    pub fn add(&mut self, columns: &[&Column], rows: Vec<Vec<ParamValue>>) -> String {
        self.add_numbered(columns, (1..).zip(rows).collect())
    }

    /// The same, for rows that have their own numbers. Those last only while the rows are parameters.
    pub fn add_numbered(&mut self, columns: &[&Column], rows: Vec<Numbered>) -> String {
        let carrier = |position: usize| Carrier::of(rows.iter().map(|(_, row)| &row[position]));
        let carriers: Vec<Carrier> = (0..columns.len()).map(carrier).collect();
        let casts = casts_to(columns);
        let source = if self.is_inline {
            self.add_params(&carriers, rows)
        } else {
            self.stage(carriers, &casts, &rows)
        };
        format!("(SELECT {casts} FROM {source}) AS mcp_given")
    }

    /// The same, for many rows, which get a temporary table to themselves.
    pub fn add_packed(
        &mut self,
        columns: &[&Column],
        carriers: Vec<Carrier>,
        rows: PackedRows,
    ) -> String {
        let table = &self.add_table(carriers, String::new(), rows).table;
        format!("(SELECT {} FROM {table}) AS mcp_given", casts_to(columns))
    }

    fn add_params(&mut self, carriers: &[Carrier], rows: Vec<Numbered>) -> String {
        let mut tuples = Vec::new();
        for (number, row) in rows {
            let mut tuple = format!("({number}");
            for (value, carrier) in row.into_iter().zip(carriers) {
                let name = format!("given{}", self.params.len() + 1);
                tuple += &format!(", @{name}");
                self.params
                    .push(Param::new(name, carrier.sql_type(), value));
            }
            tuples.push(tuple + ")");
        }
        let names: String = (1..=carriers.len())
            .map(|number| format!(", c{number}"))
            .collect();
        format!("(VALUES {}) AS mcp_values (n{names})", tuples.join(", "))
    }

    fn stage(&mut self, carriers: Vec<Carrier>, casts: &str, rows: &[Numbered]) -> String {
        let mut tables = self.staged.iter().zip(&self.casts);
        let staged =
            match tables.position(|(staged, own)| staged.carriers == carriers && own == casts) {
                Some(shared) => &mut self.staged[shared],
                None => {
                    let no_rows = PackedRows::new(carriers.len());
                    self.add_table(carriers, casts.to_owned(), no_rows)
                }
            };
        let first = staged.rows.count() + 1;
        staged.is_shared = first > 1;
        for (number, (_, row)) in (first as u32..).zip(rows) {
            staged.rows.push(number, row);
        }
        format!(
            "{} WHERE n BETWEEN {first} AND {}",
            staged.table,
            staged.rows.count()
        )
    }

    fn add_table(
        &mut self,
        carriers: Vec<Carrier>,
        casts: String,
        rows: PackedRows,
    ) -> &mut Staged {
        self.casts.push(casts);
        self.staged.push(Staged {
            table: format!("#given{}", self.casts.len()),
            carriers,
            rows,
            is_shared: false,
            report: None,
        });
        self.staged.last_mut().expect("it was just added")
    }
}

fn casts_to(columns: &[&Column]) -> String {
    let mut casts = "n AS mcp_n".to_owned();
    for (position, column) in columns.iter().enumerate() {
        let value = format!("c{}{}", position + 1, column.collate_clause());
        let value = match column.sql_type.holder() {
            Some(holder) => format!("CAST({value} AS {holder})"),
            None => value,
        };
        casts += &format!(", {value} AS {}", given(position));
    }
    casts
}
