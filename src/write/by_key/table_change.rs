//! What a write does to the rows of one table.

use crate::driver::Value;
use crate::identity::Digest;
use crate::rows::filter::Filter;
use crate::rows::values::{Row, differ_at, fingerprint};
use crate::rows::{TableRows, sort_key};

/// All its rows hold the same columns.
pub struct TableChange {
    /// The positions, in a row, of the values that find it in the table. A delete may have none.
    pub key: Vec<usize>,
    pub inserted: TableRows,
    /// The rows that are updated, each at the same position in both.
    pub before: TableRows,
    pub after: TableRows,
    pub deleted: TableRows,
    /// With no key, the deleted rows are those that pass this filter, or that have these values in these columns.
    pub filter: Option<Filter>,
    pub picks: Vec<(Vec<String>, Vec<Row>)>,
}

impl TableChange {
    /// `shape` has no rows.
    pub fn none(shape: TableRows, key: Vec<usize>) -> Self {
        Self {
            key,
            inserted: shape.clone(),
            before: shape.clone(),
            after: shape.clone(),
            deleted: shape,
            filter: None,
            picks: Vec::new(),
        }
    }

    pub fn table_id(&self) -> i32 {
        self.inserted.table.object.id
    }

    pub fn row_count(&self) -> u64 {
        (self.inserted.rows.len() + self.after.rows.len() + self.deleted.rows.len()) as u64
    }

    /// The positions of the values that an update changes in any row.
    pub fn changed(&self) -> Vec<usize> {
        let pairs = || self.before.rows.iter().zip(&self.after.rows);
        let mut positions = self.after.all();
        positions.retain(|&at| pairs().any(|(before, after)| differ_at(before, after, at)));
        positions
    }

    /// The same rows must give the same script, in whatever order they were read.
    pub fn sort(&mut self) {
        self.inserted.sort();
        self.deleted.sort();
        let mut pairs: Vec<(Row, Row)> = self
            .before
            .rows
            .drain(..)
            .zip(self.after.rows.drain(..))
            .collect();
        pairs.sort_by_cached_key(|(before, _)| sort_key(before, &self.key));
        (self.before.rows, self.after.rows) = pairs.into_iter().unzip();
        for (columns, values) in &mut self.picks {
            let all: Vec<usize> = (0..columns.len()).collect();
            values.sort_by_cached_key(|row| sort_key(row, &all));
        }
    }

    pub fn digest(&self) -> Digest {
        let all = self.inserted.all();
        let of_rows = |part: &TableRows| {
            let bytes: Vec<u8> = part
                .rows
                .iter()
                .flat_map(|row| fingerprint(row, &all))
                .collect();
            Digest::of_bytes(&bytes)
        };
        Digest::of(&self.parts().map(of_rows))
    }

    /// About how large the record that undoes it is.
    pub fn bytes(&self) -> u64 {
        let values = self
            .parts()
            .into_iter()
            .flat_map(|part| part.rows.iter().flatten());
        values.map(Value::text_bytes).sum::<usize>() as u64
    }

    fn parts(&self) -> [&TableRows; 4] {
        [&self.inserted, &self.before, &self.after, &self.deleted]
    }
}
