//! Gives a sheet's rows as values of their columns.
//!
//! Most files need one pass. If a cell cannot be read by itself, the first pass goes on only to learn how each column is
//! written, and a second gives the values.

use super::convention::{Convention, Evidence, FileEvidence};
use super::value::{Converter, Problem};
use crate::catalog::Column;
use crate::driver::ParamValue;
use crate::files::import::{Cell, DateOrder, Doubtful, ImportError, ReadAs, Row, Sheet, aside};

/// A column, and the position among the sheet's headings of the cells that go into it.
pub struct Target<'a> {
    pub slot: usize,
    pub column: &'a Column,
    /// Whether its cells must not be quoted.
    pub is_masked: bool,
}

pub trait Destination {
    /// Forgets all that it was given.
    fn restart(&mut self);

    /// Once this is false, rows are only counted.
    fn wants_more(&self) -> bool;

    /// There is one value for each target. A problem goes after the column's name.
    fn add(
        &mut self,
        row: &Row,
        values: Vec<Result<ParamValue, Problem>>,
    ) -> Result<(), ImportError>;
}

pub struct Converted {
    pub rows: usize,
    pub read_as: ReadAs,
    pub notices: Vec<String>,
}

pub fn convert(
    sheet: &mut Sheet,
    targets: &[Target],
    out: &mut impl Destination,
) -> Result<Converted, ImportError> {
    let is_all_text = targets
        .iter()
        .all(|target| target.column.sql_type.is_text());
    let doubtful = if is_all_text {
        Doubtful::Keep
    } else {
        Doubtful::Skip
    };
    let (shape, may_round) = (sheet.shape(), sheet.options.rounds);
    let given = Convention::given(&sheet.options, shape);
    let mut converters: Vec<Converter> = targets
        .iter()
        .map(|it| Converter::new(it.column, given, may_round))
        .collect();
    let mut evidence = vec![Evidence::default(); targets.len()];
    let (mut rows, mut is_all_quoted, mut is_settled) = (0, true, true);

    let mut pass = sheet.rows(doubtful)?;
    while let Some(row) = pass.next_row()? {
        rows += 1;
        is_all_quoted &= row.is_all_quoted;
        if !out.wants_more() {
            continue;
        }
        for ((target, converter), evidence) in targets.iter().zip(&converters).zip(&mut evidence) {
            if let Cell::Text(text) = &row.cells[target.slot] {
                evidence.note(text.trim(), converter.family);
            }
        }
        if is_settled {
            let values = values_of(&row, targets, &mut converters);
            let may_quote_null = is_all_quoted && row.cells.contains(&Cell::EmptyText);
            is_settled = values.iter().all(Result::is_ok) && !may_quote_null;
            out.add(&row, values)?;
        }
    }
    let (mut read_as, notices) = pass.finish();

    if !is_settled && out.wants_more() {
        let file = FileEvidence {
            shape,
            has_decimal_comma: evidence.iter().any(Evidence::has_decimal_comma),
            is_all_quoted,
        };
        for (converter, evidence) in converters.iter_mut().zip(&evidence) {
            let convention = given.or(evidence.convention(converter.column, file));
            *converter = Converter::new(converter.column, convention, may_round);
        }
        out.restart();
        let mut pass = sheet.rows(doubtful)?;
        while let Some(row) = pass.next_row()?.filter(|_| out.wants_more()) {
            out.add(&row, values_of(&row, targets, &mut converters))?;
        }
    }
    for (converter, evidence) in converters.iter().zip(&evidence) {
        read_as.values.extend(remarks_on(converter, evidence));
    }
    Ok(Converted {
        rows,
        read_as,
        notices,
    })
}

fn values_of(
    row: &Row,
    targets: &[Target],
    converters: &mut [Converter],
) -> Vec<Result<ParamValue, Problem>> {
    let value = |(target, converter): (&Target, &mut Converter)| {
        let cell = &row.cells[target.slot];
        let quoted = || aside(&(!target.is_masked).then(|| cell.to_text()));
        converter
            .value_of(cell)
            .map_err(|problem| problem + &quoted())
    };
    targets.iter().zip(converters).map(value).collect()
}

fn remarks_on(converter: &Converter, evidence: &Evidence) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(currency) = converter.currency {
        remarks.push(format!("{currency} is left out"));
    }
    if converter.has_percentages {
        remarks.push("a percentage is a fraction, so 12.5% is 0.125".to_owned());
    }
    if evidence.has_decimal_comma() {
        remarks.push("the comma is a decimal mark".to_owned());
    }
    match converter
        .convention
        .date_order
        .filter(|_| evidence.has_local_dates())
    {
        Some(DateOrder::DayFirst) => remarks.push("the day comes first".to_owned()),
        Some(DateOrder::MonthFirst) => remarks.push("the month comes first".to_owned()),
        None => {}
    }
    if converter.rounded > 0 {
        remarks.push(format!("{} values are rounded", converter.rounded));
    }
    remarks
        .into_iter()
        .map(|remark| format!("{}: {remark}", converter.column.name))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::SqlType;
    use crate::files::import::{Options, Reader};

    /// The last value of the first row.
    #[derive(Default)]
    struct First(Option<Option<ParamValue>>);

    impl Destination for First {
        fn restart(&mut self) {
            self.0 = None;
        }

        fn wants_more(&self) -> bool {
            true
        }

        fn add(
            &mut self,
            _: &Row,
            mut values: Vec<Result<ParamValue, Problem>>,
        ) -> Result<(), ImportError> {
            self.0.get_or_insert(values.pop().unwrap().ok());
            Ok(())
        }
    }

    /// For a file of the columns `a` and `b`, which have this type.
    fn first_value(file: &str, text: &str, declaration: &str) -> Option<ParamValue> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(file);
        std::fs::write(&path, text).unwrap();
        let reader = Reader::with_limit(1 << 20);
        let is_column = |name: &str| ["a", "b"].contains(&name);
        let mut sheet = Sheet::open(&path, &reader, &Options::default(), &is_column).unwrap();
        let column = Column::new(1, "b", SqlType::of_declaration(declaration).unwrap());
        let target = |slot| Target {
            slot,
            column: &column,
            is_masked: false,
        };
        let targets: Vec<Target> = (0..sheet.headings().len()).map(target).collect();
        let mut first = First::default();
        convert(&mut sheet, &targets, &mut first).unwrap();
        first.0?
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
            ("a.csv", "a,b\n1,\"$1,234.50\"", "money", text("1234.5")),
            ("a.csv", "a,b\n1,1.234 €\n2,950 €", "money", None),
            ("a.csv", "a,b\n1,(12.50)", "money", text("-12.5")),
            ("a.csv", "a,b\n1,12.5%", "decimal(9,3)", text("0.125")),
            ("a.csv", "a,b\n1,12.5%", "decimal(9,2)", None),
            ("a.csv", "a,b\n1,Yes", "bit", Some(ParamValue::Bit(true))),
            ("a.jsonl", r#"{"b":"1.500"}"#, "money", text("1.5")),
            (
                "a.jsonl",
                r#"{"b":1.00000000000000000001}"#,
                "decimal(38,20)",
                text("1.00000000000000000001"),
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
