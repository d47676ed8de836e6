//! One cell as a value of its column.

use super::convention::{Convention, Family, is_float};
use super::date::{iso_date, iso_time};
use super::number::{plain_number, without_exponent};
use crate::catalog::Column;
use crate::driver::ParamValue;
use crate::files::import::{Cell, Formatted};
use crate::text::abbreviate;

/// Excel shows, and so people mean, no more digits than this.
const EXCEL_DIGITS: usize = 15;
const FORMAT_BYTES: usize = 60;

/// What is wrong with a cell, to follow its column's name.
type Problem = String;

pub fn value_of(
    cell: &Cell,
    column: &Column,
    convention: Convention,
) -> Result<ParamValue, Problem> {
    let is_text = column.sql_type.is_text();
    let text = match cell {
        Cell::Empty | Cell::EmptyText if is_text && !column.is_nullable => String::new(),
        Cell::EmptyText if is_text && !convention.quotes_null => String::new(),
        Cell::NullWord if is_text && column.is_nullable => {
            return Err("is NULL with no quotes, which may be the word or no value; quote it, or leave it empty".to_owned());
        }
        Cell::NullWord if is_text => "NULL".to_owned(),
        Cell::Empty | Cell::EmptyText | Cell::NullWord => return Ok(ParamValue::Null),
        Cell::Error => return Err("holds a formula's error".to_owned()),
        Cell::Uncalculated => {
            return Err(
                "holds a formula with no saved result; open the workbook in Excel and save it"
                    .to_owned(),
            );
        }
        Cell::Escaped(_) => {
            return Err("starts with an apostrophe, as mssql_export writes text that looks like a formula; export it with `raw`, or use .xlsx".to_owned());
        }
        Cell::Formatted(cell) if is_text => cell
            .shown_number(&digits_of(cell.number, column)?)
            .ok_or_else(|| shown_otherwise(cell))?,
        Cell::Number(number) | Cell::Formatted(Formatted { number, .. }) => {
            digits_of(*number, column)?
        }
        Cell::Duration(cell) if is_text => {
            cell.shown_duration().ok_or_else(|| shown_otherwise(cell))?
        }
        Cell::Duration(cell) => cell.as_clock(),
        Cell::Flag(_) if is_text => cell.to_text(),
        Cell::Flag(flag) => u8::from(*flag).to_string(),
        Cell::Moment(text) => text.clone(),
        Cell::Text(text) if is_text => text.clone(),
        Cell::Text(text) => match (text.trim(), Family::of(column)) {
            ("", _) => return Ok(ParamValue::Null),
            (text, Family::Number) => {
                let number = plain_number(text, convention.decimal_mark)?;
                if is_float(column) {
                    number
                } else {
                    without_exponent(&number)?
                }
            }
            (text, Family::Date) => iso_date(text, convention.date_order)?,
            (text, Family::Other) if column.sql_type.base() == "time" => iso_time(text),
            (text, Family::Other) => text.to_owned(),
        },
    };
    column
        .sql_type
        .parse(text)
        .map_err(|takes| format!("takes {takes}"))
}

fn shown_otherwise(cell: &Formatted) -> Problem {
    format!(
        "is text, and the cell's format `{}` does not show just what it holds; give it a format that does, \
         or type it as text",
        abbreviate(&cell.format, FORMAT_BYTES)
    )
}

fn digits_of(number: f64, column: &Column) -> Result<String, Problem> {
    if is_float(column) {
        return Ok(format!("{number:?}"));
    }
    if number.abs() >= 10f64.powi(EXCEL_DIGITS as i32) {
        return Err(format!(
            "has more than {EXCEL_DIGITS} digits, which Excel keeps only in a text cell"
        ));
    }
    let rounded = format!("{number:.*e}", EXCEL_DIGITS - 1);
    Ok(rounded.parse().unwrap_or(number).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::SqlType;
    use crate::files::cells::Survey;
    use crate::files::import::{Reader, Sheet};

    /// The first row's last value, for a file of the columns `a` and `b`, which have this type.
    fn first_value(file: &str, text: &str, declaration: &str) -> Option<ParamValue> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(file);
        std::fs::write(&path, text).unwrap();
        let reader = Reader::with_limit(1 << 20);
        let mut sheet = Sheet::open(&path, &reader, &|name| ["a", "b"].contains(&name)).unwrap();
        let column = Column {
            object_id: 1,
            id: 1,
            name: "b".to_owned(),
            sql_type: SqlType::of_declaration(declaration).unwrap(),
            collation: None,
            is_nullable: true,
            is_identity: false,
            is_computed: false,
            mask: None,
        };
        let columns = vec![&column; sheet.names.len()];
        let survey = Survey::of(&mut sheet, &columns).unwrap();
        let row = sheet.rows(survey.doubtful).unwrap().next_row().unwrap()?;
        value_of(row.cells.last()?, &column, *survey.conventions.last()?).ok()
    }

    #[test]
    fn only_its_own_column_or_a_plain_csv_settles_a_value() {
        let text = |text: &str| Some(ParamValue::Text(text.to_owned()));
        for (file, content, declaration, expected) in [
            ("a.tsv", "a\tb\n1\t1.000", "int", None),
            ("a.tsv", "a\tb\n1\t1.000", "decimal(9,3)", None),
            ("a.tsv", "b\n1.000", "decimal(9,3)", None),
            ("a.csv", "a|b\n1|1.000", "float", None),
            ("a.csv", "a,b\n1,1.000", "int", None),
            ("a.csv", "a,b\n1,1.500", "decimal(9,2)", None),
            ("a.csv", "b\n1.500", "float", None),
            ("a.csv", "b\n1.500", "money", None),
            ("a.csv", "a;b\n2,50;52.520", "decimal(9,3)", None),
            ("a.csv", "a,b\n\"2,50\",52.520", "decimal(9,3)", None),
            ("a.csv", "a;b\n2.5;1.000", "decimal(9,3)", None),
            ("a.csv", "a,b\n31/01/2024,01/02/2024", "date", None),
            ("a.csv", "a;b\n1;1.000\n2;2,5", "decimal(9,3)", text("1000")),
            (
                "a.csv",
                "a;b\n2,50;52.5200\n1;13.405",
                "decimal(9,3)",
                text("52.52"),
            ),
            (
                "a.csv",
                "\"a\",\"b\"\n\"1\",\"\"",
                "varchar(9)",
                Some(ParamValue::Null),
            ),
            (
                "a.csv",
                "\"a\",\"b\"\n\"1\",\"\"\n2,\"\"",
                "varchar(9)",
                text(""),
            ),
            // These are as mssql_export writes them.
            ("a.csv", "a,b\r\n1,52.520", "decimal(9,3)", text("52.52")),
            ("a.csv", "b\r\n1.000", "decimal(9,3)", text("1")),
            (
                "a.csv",
                "b\r\n1.125",
                "float",
                Some(ParamValue::Float(1.125)),
            ),
        ] {
            assert_eq!(
                first_value(file, content, declaration),
                expected,
                "{content} as {declaration}"
            );
        }
    }
}
