//! Rows of values as a table that a statement can read: as parameters while they are few, and
//! through a temporary table once they are many.

use crate::catalog::Column;
use crate::driver::{Carrier, Param, ParamValue, Staged};
use crate::tsql::quote;

const MAX_INLINE_VALUES: usize = 1_000;

#[derive(Default)]
pub struct Supply {
    pub is_inline: bool,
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

    /// Gives a derived table in which each value has its column's type. There must be a row.
    pub fn add(&mut self, columns: &[&Column], rows: Vec<Vec<ParamValue>>) -> String {
        let carrier = |position: usize| Carrier::of(rows.iter().map(|row| &row[position]));
        let carriers: Vec<Carrier> = (0..columns.len()).map(carrier).collect();
        let mut casts = "n AS mcp_n".to_owned();
        for (position, column) in columns.iter().enumerate() {
            let value = format!("c{}{}", position + 1, column.collate_clause());
            let value = match column.sql_type.holder() {
                Some(holder) => format!("CAST({value} AS {holder})"),
                None => value,
            };
            casts += &format!(", {value} AS {}", given(position));
        }
        let source = if self.is_inline {
            self.add_params(&carriers, rows)
        } else {
            self.stage(carriers, &casts, rows)
        };
        format!("(SELECT {casts} FROM {source}) AS mcp_given")
    }

    fn add_params(&mut self, carriers: &[Carrier], rows: Vec<Vec<ParamValue>>) -> String {
        let mut tuples = Vec::new();
        for (row, number) in rows.into_iter().zip(1..) {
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

    fn stage(
        &mut self,
        carriers: Vec<Carrier>,
        casts: &str,
        mut rows: Vec<Vec<ParamValue>>,
    ) -> String {
        let mut tables = self.staged.iter().zip(&self.casts);
        let shared = tables.position(|(staged, own)| staged.carriers == carriers && own == casts);
        let position = shared.unwrap_or(self.staged.len());
        if shared.is_none() {
            self.casts.push(casts.to_owned());
            self.staged.push(Staged {
                table: format!("#given{}", position + 1),
                carriers,
                rows: Vec::new(),
            });
        }
        let staged = &mut self.staged[position];
        let first = staged.rows.len() + 1;
        staged.rows.append(&mut rows);
        format!(
            "{} WHERE n BETWEEN {first} AND {}",
            staged.table,
            staged.rows.len()
        )
    }
}
