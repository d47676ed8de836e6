//! A file's rows for a table. A first pass counts them, and a second keeps them if a write may have so many.

use std::path::{Path, PathBuf};

use tokio::time::timeout_at;

use super::column_names::ColumnNames;
use super::given::{GivenRows, Problems};
use crate::call::Call;
use crate::catalog::{Column, Writable};
use crate::driver::ParamValue;
use crate::error::{Code, Error, Result};
use crate::files::cells::{self, Survey};
use crate::files::import::{self, ImportError, Reader, Sheet};
use crate::identity::Digest;
use crate::privacy::Purpose;
use crate::write::Target;

/// What a row and a value take in memory beside their text, with what the allocator adds.
const ROW_BYTES: usize = size_of::<Vec<ParamValue>>() + size_of::<u32>();
const VALUE_BYTES: usize = size_of::<ParamValue>() + 16;
/// A text may be copied once more, into a parameter or among an upsert's keys.
const TEXT_COPIES: usize = 2;

enum Contents {
    /// With the digest of the file's bytes.
    Rows(GivenRows, Digest),
    OverCap {
        rows: usize,
    },
}

/// Reads and checks a file. Also gives the digest of its bytes.
pub async fn read_file(
    call: &Call,
    path: PathBuf,
    table: &Writable,
    is_upsert: bool,
) -> Result<(GivenRows, Digest)> {
    let database = call.database()?;
    // The cap counts only the rows that an upsert changes, so just the memory budget bounds its file.
    let cap = if is_upsert {
        u64::MAX
    } else {
        database.policy().max_confirmed_rows
    };
    let table = table.clone();
    let reading = Reader::run(call.memory(), move |reader| {
        read(&path, &table, cap, reader)
    });
    match timeout_at(database.deadline(), reading).await {
        Ok(Ok(Contents::Rows(given, digest))) => Ok((given, digest)),
        Ok(Ok(Contents::OverCap { rows })) => {
            let target = Target::of(call, &[], Purpose::Change).await?;
            Err(target.over_cap(&rows.to_string()))
        }
        Ok(Err(error)) => Err(error),
        Err(_) => Err(Error::new(
            Code::Timeout,
            "The call's time ran out before the file had been read. Nothing was written.",
            "Give a longer `timeout`, or ask the user to split the file.",
        )),
    }
}

fn read(path: &Path, table: &Writable, cap: u64, reader: &Reader) -> Result<Contents> {
    // In a row that cannot be read, any text may belong to a masked column.
    let has_mask = table.columns.iter().any(|column| column.mask.is_some());
    let screened = |error: ImportError| {
        Error::from(if has_mask {
            error.without_text()
        } else {
            error
        })
    };

    let names = ColumnNames::of(table);
    let mut sheet =
        Sheet::open(path, reader, &|name| names.position(name).is_some()).map_err(screened)?;
    let positions = names.positions(sheet.names.iter())?;
    let columns: Vec<&Column> = positions.iter().map(|&at| &table.columns[at]).collect();
    let survey = Survey::of(&mut sheet, &columns).map_err(screened)?;
    if survey.rows as u64 > cap {
        return Ok(Contents::OverCap { rows: survey.rows });
    }
    let (given, problems) =
        keep_rows(&mut sheet, table, &positions, survey, reader).map_err(screened)?;
    let digest = sheet.close()?;
    problems.require_none()?;
    Ok(Contents::Rows(given.require_some()?, digest))
}

/// `positions` gives the table's column for each of the sheet's.
fn keep_rows(
    sheet: &mut Sheet,
    table: &Writable,
    positions: &[usize],
    survey: Survey,
    reader: &Reader,
) -> Result<(GivenRows, Problems), ImportError> {
    let column_at = |at: usize| &table.columns[positions[at]];
    let (stored, filled_in): (Vec<usize>, Vec<usize>) =
        (0..positions.len()).partition(|&at| table.is_stored(column_at(at)));
    let mut given = GivenRows::new(stored.iter().map(|&at| positions[at]).collect());
    given.notices = survey.notices;
    for at in filled_in {
        given.notices.push(format!(
            "The server fills in {}, so the file's values for it were skipped.",
            column_at(at).name
        ));
    }

    // All of it is taken at once, so that imports wait for one another and none fails half way.
    let row_bytes = ROW_BYTES + stored.len() * VALUE_BYTES;
    let mut memory = reader.reserve(survey.rows * row_bytes + TEXT_COPIES * survey.text_bytes)?;
    given.rows.reserve_exact(survey.rows);
    given.numbers.reserve_exact(survey.rows);

    let (mut problems, mut bytes) = (Problems::default(), 0);
    let mut rows = sheet.rows(survey.doubtful)?;
    while let Some(row) = rows.next_row()? {
        let mut values = Vec::with_capacity(stored.len());
        for &at in &stored {
            let (cell, column) = (&row.cells[at], column_at(at));
            let value = cells::value_of(cell, column, survey.conventions[at]).map_err(|problem| {
                problem + &import::aside(&column.mask.is_none().then(|| cell.to_text()))
            });
            values.push(problems.take(row.number, column, value));
        }
        // A workbook's number can become a text, which the survey did not count.
        bytes += row_bytes + TEXT_COPIES * values.iter().map(text_bytes).sum::<usize>();
        reader.reserve_up_to(&mut memory, bytes)?;
        given.rows.push(values);
        given.numbers.push(row.number);
    }
    memory.set(bytes);
    given.memory = Some(memory);
    Ok((given, problems))
}

fn text_bytes(value: &ParamValue) -> usize {
    match value {
        ParamValue::Text(text) => text.len(),
        ParamValue::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}
