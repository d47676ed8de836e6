//! The type that holds every value of a file's column. Where a type would lose anything that the file shows, such as a
//! leading zero, the column is text.

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;

use super::date::{iso_date, iso_time};
use super::number::{Bare, with_mark};
use super::rounding;
use super::value::{EXCEL_DIGITS, as_excel_shows, flag_of, is_only_noise};
use crate::catalog::SqlType;
use crate::files::import::{Cell, DateOrder, Doubtful, ImportError, Options, Sheet};

/// A later file's values are likely to fit too.
const TEXT_LENGTHS: [usize; 4] = [50, 255, 1_000, 4_000];
/// A workbook's number with more decimals than this comes from a calculation.
const MOST_TYPED_DECIMALS: usize = 9;
const MOST_DIGITS: usize = 38;
/// A float's 17 digits, after 0.00.
const LONGEST_FLOAT: usize = 20;
/// Excel saves a long ID as 1.23457E+15.
const EXPONENTS_OF_IDS: [&str; 7] = ["+11", "+12", "+13", "+14", "+15", "+16", "+17"];

pub struct Inferred {
    pub sql_type: SqlType,
    /// The one text, such as `N/A`, without which it would have another type.
    pub odd_text: Option<String>,
}

/// What a value, or all of a column's so far, could be.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Flag,
    /// Its size if a point is the decimal mark, and if a comma is. It has none where it would not be a number then.
    Number([Option<Digits>; 2]),
    Float,
    Date,
    /// With the decimals of its seconds.
    Time(usize),
    DateTime(usize),
    WithOffset(usize),
    Guid,
    Text,
}

#[derive(Clone, Copy, PartialEq)]
struct Digits {
    whole: usize,
    decimals: usize,
}

#[derive(Clone, Default)]
struct Guess {
    /// Of the values that are not plain text.
    kind: Option<Kind>,
    currency: Option<&'static str>,
    /// The first plain text, and whether there are others.
    text: Option<(String, bool)>,
    /// In UTF-16 units.
    length: usize,
}

/// One for each heading. It reads every row.
pub fn infer(sheet: &mut Sheet) -> Result<Vec<Inferred>, ImportError> {
    let mut guesses = vec![Guess::default(); sheet.headings().len()];
    let options = sheet.options.clone();
    let mut pass = sheet.rows(Doubtful::Skip)?;
    while let Some(row) = pass.next_row()? {
        for (guess, cell) in guesses.iter_mut().zip(&row.cells) {
            guess.add(cell);
        }
    }
    Ok(guesses
        .into_iter()
        .map(|guess| guess.finish(&options))
        .collect())
}

impl Guess {
    fn add(&mut self, cell: &Cell) {
        self.length = self.length.max(match cell {
            Cell::Text(text) | Cell::Escaped(text) => text.encode_utf16().count(),
            _ => 0,
        });
        if matches!(self.text, Some((_, true))) {
            return;
        }
        match self.kind_of(cell) {
            None => {}
            Some(Kind::Text) => match &mut self.text {
                Some((first, has_others)) => *has_others = *first != cell.to_text(),
                None => self.text = Some((cell.to_text(), false)),
            },
            Some(kind) => self.kind = Some(self.kind.map_or(kind, |known| known.and(kind))),
        }
    }

    /// `None` says nothing of the type.
    fn kind_of(&mut self, cell: &Cell) -> Option<Kind> {
        Some(match cell {
            Cell::Empty
            | Cell::EmptyText
            | Cell::Null
            | Cell::NullWord
            | Cell::Error(_)
            | Cell::Uncalculated => return None,
            Cell::Text(text) if matches!(text.trim(), "" | "NULL") => return None,
            Cell::Text(text) => self.kind_of_text(text.trim()),
            Cell::Flag(_) => Kind::Flag,
            Cell::Moment(text) => kind_of_moment(text).unwrap_or(Kind::Text),
            Cell::Number(number) => kind_of_number(cell, *number, 0),
            Cell::Formatted(formatted) if formatted.is_code() => Kind::Text,
            Cell::Formatted(formatted) => {
                kind_of_number(cell, formatted.number, formatted.shown_decimals())
            }
            Cell::Escaped(_) | Cell::Duration(_) => Kind::Text,
        })
    }

    fn kind_of_text(&mut self, text: &str) -> Kind {
        let bare = Bare::of(text);
        if let Some(kind) = kind_of_written_number(&bare) {
            let is_other_currency = bare
                .currency
                .is_some_and(|own| *self.currency.get_or_insert(own) != own);
            return if is_other_currency { Kind::Text } else { kind };
        }
        if text.len() > 1 && flag_of(text).is_some() {
            Kind::Flag
        } else if text.len() == 36 && uuid::Uuid::try_parse(text).is_ok() {
            Kind::Guid
        } else {
            kind_of_moment(text).unwrap_or(Kind::Text)
        }
    }

    fn finish(self, options: &Options) -> Inferred {
        let typed = self.kind.and_then(|kind| kind.declaration(options));
        let length = TEXT_LENGTHS.into_iter().find(|&most| self.length <= most);
        let as_text = format!(
            "nvarchar({})",
            length.map_or("max".to_owned(), |most| most.to_string())
        );
        let (declaration, odd_text) = match (typed, self.text) {
            (Some(typed), None) => (typed, None),
            (Some(_), Some((odd, false))) if !odd.contains(|c: char| c.is_ascii_digit()) => {
                (as_text, Some(odd))
            }
            _ => (as_text, None),
        };
        Inferred {
            sql_type: SqlType::of_declaration(&declaration).expect("it is a type"),
            odd_text,
        }
    }
}

impl Kind {
    fn and(self, other: Self) -> Self {
        use Kind::*;
        match (self, other) {
            (Number(own), Number(others)) => {
                Number([0, 1].map(|mark| Some(own[mark]?.and(others[mark]?))))
            }
            // A float would round a longer number.
            (Number(sizes), Float) | (Float, Number(sizes))
                if sizes.iter().flatten().any(Digits::fits_float) =>
            {
                Float
            }
            (Time(own), Time(others)) => Time(own.max(others)),
            (DateTime(own), DateTime(others)) => DateTime(own.max(others)),
            (DateTime(own), Date) | (Date, DateTime(own)) => DateTime(own),
            (WithOffset(own), WithOffset(others)) => WithOffset(own.max(others)),
            _ if self == other => self,
            _ => Text,
        }
    }

    /// `None` if it must be text.
    fn declaration(self, options: &Options) -> Option<String> {
        Some(match self {
            Kind::Flag => "bit".to_owned(),
            Kind::Number([by_point, by_comma]) => {
                let digits = match (options.decimal_mark, by_point, by_comma) {
                    (Some(','), _, Some(digits)) | (Some('.'), Some(digits), _) => digits,
                    // Until the mark is settled, the type holds both readings.
                    (_, Some(by_point), Some(by_comma)) => by_point.and(by_comma),
                    _ => by_point.or(by_comma)?,
                };
                digits.declaration()?
            }
            Kind::Float => "float".to_owned(),
            Kind::Date => "date".to_owned(),
            Kind::Time(decimals) => format!("time({decimals})"),
            Kind::DateTime(decimals) => format!("datetime2({decimals})"),
            Kind::WithOffset(decimals) => format!("datetimeoffset({decimals})"),
            Kind::Guid => "uniqueidentifier".to_owned(),
            Kind::Text => return None,
        })
    }
}

impl Digits {
    fn of(plain: &str) -> Self {
        let (whole, fraction) = plain
            .trim_start_matches('-')
            .split_once('.')
            .unwrap_or((plain.trim_start_matches('-'), ""));
        Self {
            whole: whole.len(),
            decimals: fraction.len(),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            decimals: self.decimals.max(other.decimals),
        }
    }

    fn fits_float(&self) -> bool {
        self.whole <= EXCEL_DIGITS && self.whole + self.decimals <= LONGEST_FLOAT
    }

    fn declaration(self) -> Option<String> {
        Some(match (self.whole + self.decimals, self.decimals) {
            (..=9, 0) => "int".to_owned(),
            (..=18, 0) => "bigint".to_owned(),
            (..=18, decimals) => format!("decimal(18,{decimals})"),
            (..=MOST_DIGITS, decimals) => format!("decimal({MOST_DIGITS},{decimals})"),
            _ => return None,
        })
    }
}

/// For a workbook's number.
fn kind_of_number(cell: &Cell, number: f64, shown_decimals: usize) -> Kind {
    let mut text = as_excel_shows(number);
    if let Some(rounded) =
        rounding::number(&text, MOST_TYPED_DECIMALS).filter(|it| is_only_noise(cell, it))
    {
        // Any number is that near to one with nine decimals, but only noise is near to one with few.
        let short = rounded.trim_end_matches('0');
        if Digits::of(short).decimals < MOST_TYPED_DECIMALS - 3 {
            text = short.to_owned();
        }
    }
    let mut digits = Digits::of(&text);
    if digits.decimals > MOST_TYPED_DECIMALS || !digits.fits_float() {
        return Kind::Float;
    }
    digits.decimals = digits.decimals.max(shown_decimals);
    Kind::Number([Some(digits); 2])
}

fn kind_of_written_number(bare: &Bare) -> Option<Kind> {
    let unsigned = bare.number.strip_prefix('-').unwrap_or(&bare.number);
    let is_digit = |c: char| c.is_ascii_digit();
    // A phone number has a plus or spaces, and a code has leading zeros.
    let is_code = unsigned
        .strip_prefix('0')
        .is_some_and(|rest| rest.starts_with(is_digit))
        || (unsigned.contains(' ') && !unsigned.contains(['.', ',']));
    if is_code
        || !unsigned
            .trim_start_matches(['.', ','])
            .starts_with(is_digit)
    {
        return None;
    }
    if let Some((mantissa, exponent)) = unsigned.split_once(['e', 'E']) {
        // As a whole number it is refused for the digits that it has lost, which a float would hide.
        if unsigned.contains('E') && EXPONENTS_OF_IDS.contains(&exponent) && !bare.is_percentage {
            with_mark(mantissa, '.').or_else(|| with_mark(mantissa, ','))?;
            let whole = exponent.parse::<usize>().ok()? + 1;
            return Some(Kind::Number([Some(Digits { whole, decimals: 0 }); 2]));
        }
        // `12E3` is more often a code than a number.
        let is_scientific = mantissa.contains(['.', ',']) || exponent.starts_with(['+', '-']);
        let number = with_mark(unsigned, '.')
            .or_else(|| with_mark(unsigned, ','))?
            .parse::<f64>()
            .ok()?;
        return (is_scientific && number.is_finite() && !bare.is_percentage).then_some(Kind::Float);
    }
    let size_by = |mark: char| {
        let whole = Digits::of(&with_mark(unsigned, mark)?).whole;
        let decimals = unsigned
            .split_once(mark)
            .map_or(0, |(_, fraction)| fraction.len());
        Some(Digits {
            whole,
            decimals: decimals + if bare.is_percentage { 2 } else { 0 },
        })
    };
    let sizes = ['.', ','].map(size_by);
    sizes
        .iter()
        .any(Option::is_some)
        .then_some(Kind::Number(sizes))
}

fn kind_of_moment(text: &str) -> Option<Kind> {
    let decimals_in = |text: &str| {
        let after_point = text
            .rsplit_once(':')
            .and_then(|_| text.rsplit_once('.'))
            .map_or("", |(_, rest)| rest);
        Some(after_point.bytes().take_while(u8::is_ascii_digit).count()).filter(|&count| count <= 7)
    };
    if text.split(':').next().is_some_and(|hours| hours.len() <= 2) && text.contains(':') {
        let time = iso_time(text);
        return time
            .parse::<Time>()
            .ok()
            .and(decimals_in(&time))
            .map(Kind::Time);
    }
    [DateOrder::DayFirst, DateOrder::MonthFirst]
        .into_iter()
        .find_map(|order| {
            let iso = iso_date(text, Some(order))
                .ok()?
                .replace(" +", "+")
                .replace(" -", "-");
            let pieces = Pieces::parse(&iso)
                .ok()
                .filter(|it| iso.as_bytes().get(4) == Some(&b'-') && it.date().year() > 0)?;
            Some(match (pieces.time(), pieces.to_numeric_offset()) {
                (None, _) => Kind::Date,
                (Some(_), None) => Kind::DateTime(decimals_in(&iso)?),
                (Some(_), Some(_)) => Kind::WithOffset(decimals_in(&iso)?),
            })
        })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::import::Formatted;

    fn type_of(cells: impl IntoIterator<Item = Cell>) -> String {
        let mut guess = Guess::default();
        cells.into_iter().for_each(|cell| guess.add(&cell));
        guess.finish(&Options::default()).sql_type.declaration()
    }

    #[test]
    fn a_type_loses_nothing_that_the_file_shows() {
        for (values, expected) in [
            ("1|-20| |NULL", "int"),
            ("1|4000111122223333", "bigint"),
            ("12345678901234567890123", "decimal(38,0)"),
            ("1|02134", "nvarchar(50)"),
            ("+4930123", "nvarchar(50)"),
            ("555 123 456", "nvarchar(50)"),
            ("12E3", "nvarchar(50)"),
            ("1.5E-3|2", "float"),
            ("1.5E-3|0.12345678901234567890123", "nvarchar(50)"),
            ("1.23457E+15|123456", "bigint"),
            ("$1,234.50|(12)", "decimal(18,2)"),
            ("$1|€2", "nvarchar(50)"),
            ("12.5%|3%", "decimal(18,3)"),
            ("1,234|5,678,000", "int"),
            ("1,234", "decimal(18,3)"),
            ("1.5|2,5", "nvarchar(50)"),
            ("1.2.3", "nvarchar(50)"),
            ("Yes|no", "bit"),
            ("Y|N", "nvarchar(50)"),
            ("01/02/2024|Jan 1 2000", "date"),
            ("20240131", "int"),
            ("31/02/2024", "nvarchar(50)"),
            ("2024-01-31|31.01.2024 9:00:00.25", "datetime2(2)"),
            ("2024-01-31T09:00:00-5:00", "datetimeoffset(0)"),
            ("2024-01-31T09:00:00Z|2024-01-31T09:00:00", "nvarchar(50)"),
            ("9:30|1:05:07 PM", "time(0)"),
            ("6F9619FF-8B86-D011-B42D-00C04FC964FF", "uniqueidentifier"),
        ] {
            assert_eq!(
                type_of(values.split('|').map(|text| Cell::Text(text.to_owned()))),
                expected,
                "{values}"
            );
        }
        assert_eq!(type_of([Cell::Text("😀".repeat(26))]), "nvarchar(255)");
    }

    #[test]
    fn a_workbooks_format_counts_and_its_noise_does_not() {
        for (number, format, expected) in [
            (12.0, "[$$-409]#,##0.00", "decimal(18,2)"),
            (100.1 - 100.0, "0.00", "decimal(18,2)"),
            (0.125, "0%", "decimal(18,3)"),
            (1.0 / 3.0, "0.00", "float"),
            (2.5e-10, "0.00E+00", "float"),
            (2134.0, "00000", "nvarchar(50)"),
        ] {
            let format = format.into();
            assert_eq!(
                type_of([Cell::Formatted(Formatted { number, format })]),
                expected,
                "{number}"
            );
        }
    }
}
