//! An Excel workbook with a sheet for each result set. A column's type is known only after its last
//! value, so the rows wait in a spool, and the workbook is written at the end.

use std::io::{self, Write};

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::options::Options;
use super::spool::{Replay, Spool};
use super::xlsx_column::ColumnType;
use crate::driver::{Column, Value};
use crate::files::error::{FileError, Result};

const MAX_ROWS: u32 = (1 << 20) - 1;
/// A loop can give result sets without end, and each sheet takes memory.
const MAX_SHEETS: usize = 255;
const MAX_CHARACTERS: usize = 32_767;
/// In characters. The widest decimal fits, with its sign and its point.
const MAX_WIDTH: usize = 41;
const MIN_WIDTH: usize = 8;

pub struct Xlsx {
    sheets: Vec<Sheet>,
    names: Vec<String>,
    spool: Spool,
    /// Of the latest value.
    text: Vec<u8>,
}

struct Sheet {
    name: String,
    columns: Vec<SheetColumn>,
    rows: u32,
}

struct SheetColumn {
    name: String,
    column_type: ColumnType,
    /// The length of its longest value. A number or a date in too narrow a column shows as ####.
    width: usize,
}

/// A column of numbers or dates that had to be written as text.
pub struct TextColumn {
    pub sheet: String,
    pub name: String,
    pub cause: &'static str,
}

impl Xlsx {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            sheets: Vec::new(),
            names: options.sheets.clone(),
            spool: Spool::new(options)?,
            text: Vec::new(),
        })
    }

    pub fn start_set(&mut self, columns: &[Column]) -> Result<()> {
        if self.sheets.len() == MAX_SHEETS {
            return Err(FileError::BeyondExcel(format!(
                "more than {MAX_SHEETS} result sets from here"
            )));
        }
        let sheet_column = |column: &Column| SheetColumn {
            name: column.name.clone(),
            column_type: ColumnType::Unknown,
            width: column.name.chars().count(),
        };
        self.sheets.push(Sheet {
            name: self.next_name(),
            columns: columns.iter().map(sheet_column).collect(),
            rows: 0,
        });
        Ok(())
    }

    fn next_name(&self) -> String {
        if let Some(given) = self.names.get(self.sheets.len()) {
            return given.clone();
        }
        let mut name = format!("Result {}", self.sheets.len() + 1);
        while self
            .names
            .iter()
            .any(|given| given.eq_ignore_ascii_case(&name))
        {
            name.push('_');
        }
        name
    }

    pub fn add_row(&mut self, values: &[Value]) -> Result<()> {
        let sheet = self.sheets.last_mut().expect("rows follow their columns");
        if sheet.rows == MAX_ROWS {
            return Err(FileError::BeyondExcel(format!(
                "more than {MAX_ROWS} rows in a sheet"
            )));
        }
        sheet.rows += 1;
        for (value, column) in values.iter().zip(&mut sheet.columns) {
            self.text.clear();
            value.write_text(&mut self.text);
            if self.text.len() > MAX_CHARACTERS
                && String::from_utf8_lossy(&self.text).chars().count() > MAX_CHARACTERS
            {
                return Err(FileError::BeyondExcel(format!(
                    "the value of column {} in row {}, which is longer than 32,767 characters",
                    column.name, sheet.rows
                )));
            }
            column.column_type = column.column_type.with(value);
            column.width = column.width.max(self.text.len());
            self.spool.add(&self.text)?;
        }
        Ok(())
    }

    /// Writing takes seconds, so it stops as soon as nobody waits for the file.
    pub fn finish(
        self,
        out: impl Write + Send + 'static,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<Vec<TextColumn>> {
        let mut replay = self.spool.replay()?;
        let mut workbook = Workbook::new();
        // Higher levels take twice as long, for a file that is a few percent smaller.
        workbook.set_zip_compression_level(2);
        workbook.save_to_writer_start(out)?;
        for sheet in &self.sheets {
            let worksheet = workbook.add_worksheet_with_streaming()?;
            sheet.write_header(worksheet)?;
            sheet.write_rows(worksheet, &mut replay, &is_abandoned)?;
        }
        workbook.save_to_writer_finish()?;
        Ok(self.sheets.iter().flat_map(Sheet::text_columns).collect())
    }
}

impl Sheet {
    fn write_header(&self, worksheet: &mut Worksheet) -> Result<()> {
        worksheet.set_name(&self.name)?;
        worksheet.set_freeze_panes(1, 0)?;
        for (column, position) in self.columns.iter().zip(0..) {
            let width = column.width.clamp(MIN_WIDTH, MAX_WIDTH) + 2;
            worksheet.set_column_width(position, width as f64)?;
            // Its cells take this format. One that is given with each cell is hashed for each.
            if let Some(pattern) = column.column_type.number_format() {
                worksheet.set_column_format(position, &Format::new().set_num_format(pattern))?;
            }
        }
        let bold = Format::new().set_bold();
        for (column, position) in self.columns.iter().zip(0..) {
            worksheet.write_string_with_format(0, position, &column.name, &bold)?;
        }
        Ok(())
    }

    fn write_rows(
        &self,
        worksheet: &mut Worksheet,
        replay: &mut Replay,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<()> {
        for row in 1..=self.rows {
            if is_abandoned() {
                return Err(FileError::Abandoned);
            }
            for (column, position) in self.columns.iter().zip(0..) {
                let text = replay.next_text()?;
                if text.is_empty() {
                    continue;
                }
                match column.column_type.number(text) {
                    Some(number) => worksheet.write_number(row, position, number)?,
                    _ if column.column_type == ColumnType::Flag => {
                        worksheet.write_boolean(row, position, text == "1")?
                    }
                    _ => worksheet.write_string(row, position, text)?,
                };
            }
        }
        Ok(())
    }

    fn text_columns(&self) -> impl Iterator<Item = TextColumn> {
        let columns = self.columns.iter().zip(1..);
        columns.filter_map(|(column, number): (_, usize)| {
            let ColumnType::ForcedText(cause) = column.column_type else {
                return None;
            };
            let name = match column.name.as_str() {
                "" => number.to_string(),
                name => name.to_owned(),
            };
            let sheet = self.name.clone();
            Some(TextColumn { sheet, name, cause })
        })
    }
}

impl From<XlsxError> for FileError {
    fn from(error: XlsxError) -> Self {
        match error {
            XlsxError::IoError(cause) => cause.into(),
            other => io::Error::other(other.to_string()).into(),
        }
    }
}
