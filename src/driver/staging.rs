//! Rows that are too many for parameters. They go to a temporary table before the write is sent, so
//! that no lock is held while they cross the network.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use tiberius::{Client, ColumnData, TokenRow};

use super::failure::Failure;
use super::meter::Wire;
use super::packed::{Numbered, PackedRows};
use super::param::{MAX_PARAMS, ParamValue};
use super::reader::Reading;
use super::request::Body;

/// The driver takes a column's bytes for its characters. It would declare a longer `nvarchar` as `max`
/// and send it as bounded, which SQL Server refuses with error 4816.
const SHORT_TEXT_UNITS: usize = 2_000;
/// The driver refuses a longer value in a bulk load, even for a `max` column.
const MAX_BULK_BYTES: usize = 65_535;
/// The most that a `VALUES` list takes.
const MAX_INSERTED_ROWS: usize = 1_000;

/// The type in which a column's values travel. The server casts them from there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Bit,
    Integer,
    Float,
    ShortText,
    Text,
    Bytes,
}

/// Its table has the columns `n`, which numbers the rows, and `c1`, `c2` and so on.
pub struct Staged {
    pub table: String,
    pub carriers: Vec<Carrier>,
    pub rows: PackedRows,
    /// Whether statements pick parts of it by `n`, which is then worth an index.
    pub is_shared: bool,
    /// It hears how many rows have been sent.
    pub report: Option<Arc<dyn Fn(usize) + Send + Sync>>,
}

impl fmt::Debug for Staged {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.table)
    }
}

impl Carrier {
    /// The one that fits all of a column's values.
    pub fn of<'a>(values: impl Iterator<Item = &'a ParamValue>) -> Self {
        values.fold(Self::ShortText, Self::with)
    }

    /// The one that fits this value, and the earlier ones of its column.
    pub fn with(self, value: &ParamValue) -> Self {
        match value {
            _ if self == Self::Text => self,
            ParamValue::Bit(_) => Self::Bit,
            ParamValue::Integer(_) => Self::Integer,
            ParamValue::Float(_) => Self::Float,
            ParamValue::Bytes(_) => Self::Bytes,
            ParamValue::Text(text) if text.len() > SHORT_TEXT_UNITS => Self::Text,
            ParamValue::Text(_) | ParamValue::Null | ParamValue::UntypedNull => self,
        }
    }

    pub fn sql_type(self) -> &'static str {
        match self {
            Self::Bit => "bit",
            Self::Integer => "bigint",
            Self::Float => "float",
            Self::ShortText => "nvarchar(2000)",
            Self::Text => "nvarchar(max)",
            Self::Bytes => "varbinary(max)",
        }
    }

    fn cell(self, value: ParamValue) -> ColumnData<'static> {
        match (value, self) {
            (ParamValue::Bit(flag), _) => ColumnData::Bit(Some(flag)),
            (ParamValue::Integer(number), _) => ColumnData::I64(Some(number)),
            (ParamValue::Float(number), _) => ColumnData::F64(Some(number)),
            (ParamValue::Text(text), _) => ColumnData::String(Some(Cow::Owned(text))),
            (ParamValue::Bytes(bytes), _) => ColumnData::Binary(Some(Cow::Owned(bytes))),
            (_, Self::Bit) => ColumnData::Bit(None),
            (_, Self::Integer) => ColumnData::I64(None),
            (_, Self::Float) => ColumnData::F64(None),
            (_, Self::ShortText | Self::Text) => ColumnData::String(None),
            (_, Self::Bytes) => ColumnData::Binary(None),
        }
    }
}

impl Staged {
    pub(super) fn definition(&self) -> String {
        let key = if self.is_shared { " PRIMARY KEY" } else { "" };
        let mut columns = format!("n int NOT NULL{key}");
        for (carrier, number) in self.carriers.iter().zip(1..) {
            columns += &format!(", c{number} {} NULL", carrier.sql_type());
        }
        format!("CREATE TABLE {} ({columns});", self.table)
    }

    pub(super) async fn chunk(&self, position: usize) -> Result<Vec<Numbered>, Failure> {
        let chunk = self.rows.chunk(position).await;
        chunk.map_err(|cause| Failure::TemporaryFile {
            cause: cause.to_string(),
        })
    }

    /// Sends the rows that fit a bulk load, and says whether those were all.
    pub(super) async fn bulk_load(&self, client: &mut Client<Wire>) -> Result<bool, Failure> {
        let failed = |error| Reading::failed(error).outcome.expect_err("it has failed");
        let mut request = client.bulk_insert(&self.table).await.map_err(failed)?;
        let mut sent = 0;
        for position in 0..self.rows.chunk_count() {
            let rows = self.chunk(position).await?;
            for (number, values) in rows.into_iter().filter(|(_, row)| fits_bulk_load(row)) {
                let mut row = TokenRow::with_capacity(values.len() + 1);
                row.push(ColumnData::I32(Some(number as i32)));
                for (carrier, value) in self.carriers.iter().zip(values) {
                    row.push(carrier.cell(value));
                }
                request.send(row).await.map_err(failed)?;
                sent += 1;
            }
            if let Some(report) = &self.report {
                report(sent);
            }
        }
        request.finalize().await.map_err(failed)?;
        Ok(sent == self.rows.count())
    }

    /// The requests that insert these rows, with their values as parameters.
    pub(super) fn inserts(&self, rows: &[Numbered]) -> Vec<Body> {
        let rows_each = (MAX_PARAMS / self.carriers.len()).clamp(1, MAX_INSERTED_ROWS);
        rows.chunks(rows_each)
            .map(|rows| self.insert(rows))
            .collect()
    }

    fn insert(&self, rows: &[Numbered]) -> Body {
        let mut values = Vec::new();
        let mut tuples = Vec::new();
        for (number, row) in rows {
            let mut tuple = format!("({number}");
            for value in row {
                // The driver would send a NULL as an int, and the column's other values would become ints too.
                if matches!(value, ParamValue::Null | ParamValue::UntypedNull) {
                    tuple += ", NULL";
                } else {
                    values.push(value.clone());
                    tuple += &format!(", @P{}", values.len());
                }
            }
            tuples.push(tuple + ")");
        }
        let sql = format!("INSERT INTO {} VALUES {};", self.table, tuples.join(", "));
        Body::Call(sql, values)
    }
}

pub(super) fn fits_bulk_load(row: &[ParamValue]) -> bool {
    row.iter().all(|value| match value {
        // A byte of UTF-8 takes at most two in UTF-16, so most texts need no counting.
        ParamValue::Text(text) if 2 * text.len() > MAX_BULK_BYTES => {
            2 * text.encode_utf16().count() <= MAX_BULK_BYTES
        }
        ParamValue::Bytes(bytes) => bytes.len() <= MAX_BULK_BYTES,
        _ => true,
    })
}
