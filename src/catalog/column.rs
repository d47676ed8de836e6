//! Columns and their types.

use serde::Deserialize;

use super::sections::{Scope, fetch_rows};
use super::{Object, Source};
use crate::config::Mask;
use crate::error::{Code, Error, Result};
use crate::text::{did_you_mean, same_name};
use crate::tsql::quote;

#[derive(Debug, Clone, Deserialize)]
pub struct Column {
    pub object_id: i32,
    pub id: i32,
    pub name: String,
    #[serde(flatten)]
    pub sql_type: SqlType,
    pub collation: Option<String>,
    pub is_nullable: bool,
    pub is_identity: bool,
    pub is_computed: bool,
    /// How the privacy rules mask it, once they have been asked.
    #[serde(skip)]
    pub mask: Option<Mask>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct SqlType {
    pub(super) type_name: Option<String>,
    /// What an alias type stands for. CLR and table types have none.
    pub(super) base_type: Option<String>,
    /// The length in bytes, where -1 stands for `max`.
    pub(super) max_length: Option<i32>,
    pub(super) precision: Option<u8>,
    pub(super) scale: Option<u8>,
}

impl SqlType {
    pub fn of_system(name: &str, max_length: i32, precision: u8, scale: u8) -> Self {
        Self {
            type_name: Some(name.to_owned()),
            base_type: None,
            max_length: Some(max_length),
            precision: Some(precision),
            scale: Some(scale),
        }
    }

    /// Reads a type as a `DECLARE` gives it. Text and binary types need a length, since T-SQL's
    /// default of 1 would cut every value.
    pub fn of_declaration(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace(' ', "");
        let (name, sizes) = match text.split_once('(') {
            Some((name, rest)) => (name, rest.strip_suffix(')')?.split(',').collect()),
            None => (text.as_str(), Vec::new()),
        };
        let within = |size: &str, least: u16, most: u16| {
            let number: u16 = size.parse().ok()?;
            (least..=most).contains(&number).then_some(number)
        };
        let (length, precision, scale) = match (name, sizes.as_slice()) {
            ("varchar" | "nvarchar" | "varbinary", ["max"]) => (-1, 0, 0),
            ("char" | "varchar" | "binary" | "varbinary", [size]) => {
                (within(size, 1, 8_000)?.into(), 0, 0)
            }
            ("nchar" | "nvarchar", [size]) => (2 * i32::from(within(size, 1, 4_000)?), 0, 0),
            ("decimal" | "numeric", []) => (0, 18, 0),
            ("decimal" | "numeric", [digits]) => (0, within(digits, 1, 38)?, 0),
            ("decimal" | "numeric", [digits, places]) => {
                let digits = within(digits, 1, 38)?;
                (0, digits, within(places, 0, digits)?)
            }
            ("time" | "datetime2" | "datetimeoffset", []) => (0, 0, 7),
            ("time" | "datetime2" | "datetimeoffset", [places]) => (0, 0, within(places, 0, 7)?),
            ("datetime", []) => (0, 0, 3),
            ("money" | "smallmoney", []) => (0, 0, 4),
            (
                "bit" | "tinyint" | "smallint" | "int" | "bigint" | "real" | "float" | "date"
                | "smalldatetime" | "uniqueidentifier",
                [],
            ) => (0, 0, 0),
            _ => return None,
        };
        Some(Self::of_system(name, length, precision as u8, scale as u8))
    }

    /// Whether every value of `other` fits it unchanged.
    pub fn holds_all_of(&self, other: &Self) -> bool {
        const WIDENINGS: [&[&str]; 9] = [
            &["bit", "tinyint", "smallint", "int", "bigint"],
            &["real", "float"],
            &["smallmoney", "money"],
            &["smalldatetime", "datetime"],
            &["date", "datetime2", "datetimeoffset"],
            &["time"],
            &["char", "text", "varchar", "nchar", "ntext", "nvarchar"],
            &["binary", "image", "varbinary"],
            &["decimal", "numeric", "decimal"],
        ];
        let is_later = |order: &&[&str]| {
            let from = order.iter().position(|name| *name == other.base());
            from.is_some_and(|from| order[from..].contains(&self.base()))
        };
        let scale = |it: &Self| it.scale.unwrap_or(0);
        let whole_digits = |it: &Self| it.precision.unwrap_or(0).saturating_sub(scale(it));
        let length = |it: &Self| it.length().unwrap_or(usize::MAX);
        let is_exact_number =
            WIDENINGS[0].contains(&other.base()) || WIDENINGS[2].contains(&other.base());
        let is_decimal = matches!(self.base(), "decimal" | "numeric");
        let is_old_date = WIDENINGS[3].contains(&other.base()) && self.base() == "datetime2";
        (WIDENINGS.iter().any(is_later) || (is_decimal && is_exact_number) || is_old_date)
            && length(self) >= length(other)
            && scale(self) >= scale(other)
            && (!is_decimal || whole_digits(self) >= whole_digits(other))
    }

    pub fn base(&self) -> &str {
        match (self.type_name.as_deref(), self.base_type.as_deref()) {
            // These are built on varbinary or varchar, which says nothing of use.
            (Some(name @ ("vector" | "json")), _) => name,
            (_, Some(base)) => base,
            (Some(name), None) => name,
            (None, None) => "unknown",
        }
    }

    /// The declared length, in characters or bytes, or `None` where there is no limit.
    pub fn length(&self) -> Option<usize> {
        let bytes = usize::try_from(self.max_length?).ok()?;
        match self.base() {
            "nchar" | "nvarchar" => Some(bytes / 2),
            "char" | "varchar" | "binary" | "varbinary" => Some(bytes),
            _ => None,
        }
    }

    /// An exact number of this type as a count of its last decimal place.
    pub fn in_smallest_units(&self, digits: &str) -> Option<i128> {
        let places = usize::from(self.scale.unwrap_or(0));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let fraction = fraction.trim_end_matches('0');
        format!("{whole}{fraction:0<places$}").parse().ok()
    }

    pub fn is_searchable(&self) -> bool {
        self.is_text() || matches!(self.base(), "xml" | "json")
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self.base(),
            "char" | "varchar" | "text" | "nchar" | "nvarchar" | "ntext"
        )
    }

    /// The type as it would be written in a DECLARE.
    pub fn declaration(&self) -> String {
        let base = self.base();
        let scale = self.scale.unwrap_or(0);
        match base {
            "char" | "varchar" | "nchar" | "nvarchar" | "binary" | "varbinary" => {
                match self.length() {
                    Some(length) => format!("{base}({length})"),
                    None => format!("{base}(max)"),
                }
            }
            "decimal" | "numeric" => format!("{base}({},{scale})", self.precision.unwrap_or(18)),
            "time" | "datetime2" | "datetimeoffset" => format!("{base}({scale})"),
            "timestamp" => "rowversion".to_owned(),
            // A header of 8 bytes, and 4 for each dimension. A scale of 1 stands for half precision.
            "vector" => match (self.max_length.unwrap_or(0) - 8, scale) {
                (bytes, 1) => format!("vector({}, float16)", bytes / 2),
                (bytes, _) => format!("vector({})", bytes / 4),
            },
            _ => base.to_owned(),
        }
    }

    /// A type that holds each of its values unchanged, and that a temporary table and a `CAST` take.
    pub fn holder(&self) -> Option<String> {
        let length = self
            .length()
            .map_or("max".to_owned(), |length| length.to_string());
        Some(match self.base() {
            "char" | "varchar" | "text" => format!("varchar({length})"),
            "nchar" | "nvarchar" | "ntext" => format!("nvarchar({length})"),
            "binary" | "varbinary" | "image" => format!("varbinary({length})"),
            "bit" | "tinyint" | "smallint" | "int" | "bigint" | "decimal" | "numeric" | "money"
            | "smallmoney" | "real" | "float" | "date" | "time" | "smalldatetime" | "datetime"
            | "datetime2" | "datetimeoffset" | "uniqueidentifier" | "xml" | "json"
            | "hierarchyid" | "geography" | "geometry" | "sql_variant" => self.declaration(),
            _ => return None,
        })
    }

    /// The name of the alias type, if it is one.
    pub fn alias(&self) -> Option<&str> {
        self.type_name
            .as_deref()
            .filter(|name| *name != self.base())
    }
}

impl Column {
    pub fn answers_to(&self, typed: &str) -> bool {
        same_name(&self.name, typed.trim().trim_matches(['[', ']']))
    }

    /// A graph table's own columns are in the catalog, but cannot be read. Each name ends in 32
    /// hexadecimal digits.
    pub fn is_internal(&self) -> bool {
        const STEMS: [&str; 5] = ["graph_id", "from_obj_id", "from_id", "to_obj_id", "to_id"];
        self.name.rsplit_once('_').is_some_and(|(stem, digits)| {
            STEMS.contains(&stem)
                && digits.len() == 32
                && digits.bytes().all(|it| it.is_ascii_hexdigit())
        })
    }

    /// Whether the server fills it in, and refuses a value.
    pub fn is_generated(&self) -> bool {
        self.is_identity
            || self.is_computed
            || matches!(self.sql_type.base(), "timestamp" | "rowversion")
    }

    /// An expression that reads `value` exactly. Money is cast, since the driver rounds large sums.
    pub fn exact(&self, value: &str) -> String {
        if self.sql_type.base() == "money" && self.mask.is_none() {
            format!("CAST({value} AS decimal(19,4))")
        } else {
            value.to_owned()
        }
    }

    /// ` COLLATE name`, if it has one. A collation's name cannot be quoted.
    pub fn collate_clause(&self) -> String {
        collate_clause(self.collation.as_deref())
    }

    /// A condition that holds where the text matches `@pattern`, whatever its letter case.
    pub fn matches(&self, keyword: &str) -> String {
        let name = quote(&self.name);
        let ignores_case = self
            .collation
            .as_ref()
            .is_some_and(|collation| collation.to_ascii_uppercase().contains("_CI"));
        let is_long_varchar = self.sql_type.length().is_some_and(|length| length > 4_000);
        if keyword.is_ascii() && ignores_case && self.sql_type.is_text() && !is_long_varchar {
            return format!("{name} LIKE @pattern");
        }
        // Older collations give emoji and whole scripts no weight, so that they would match every
        // row.
        // Joined to N'', a longer varchar would be cut at 4,000 characters.
        let text = if self.sql_type.length().is_some_and(|length| length <= 4_000) {
            name
        } else {
            format!("CAST({name} AS nvarchar(max))")
        };
        format!(
            "LOWER(N'' + {text}) COLLATE Latin1_General_BIN2 LIKE LOWER(@pattern) COLLATE \
             Latin1_General_BIN2"
        )
    }
}

pub(super) fn collate_clause(collation: Option<&str>) -> String {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let clause = collation
        .filter(is_plain)
        .map(|name| format!(" COLLATE {name}"));
    clause.unwrap_or_default()
}

pub async fn columns_of(source: &impl Source, scope: Scope) -> Result<Vec<Column>> {
    fetch_rows(source, sql!("columns"), &scope.params()).await
}

/// The column that `typed` means. One that is spelled exactly so wins over one in another case.
pub fn find_column<'a>(table: &Object, columns: &'a [Column], typed: &str) -> Result<&'a Column> {
    let exact = columns.iter().find(|column| column.name == typed);
    let found = exact.or_else(|| columns.iter().find(|column| column.answers_to(typed)));
    if let Some(column) = found {
        return Ok(column);
    }
    let suggestion = did_you_mean(typed, columns.iter().map(|column| column.name.as_str()));
    Err(Error::new(
        Code::NotFound,
        format!("{} has no column {typed}.", table.full_name()),
        suggestion + "mssql_describe_table lists its columns.",
    ))
}

/// What `*` would give, with every value exact.
pub fn select_list(columns: &[Column]) -> String {
    let item = |column: &Column| {
        let name = quote(&column.name);
        format!("{} AS {name}", column.exact(&name))
    };
    columns
        .iter()
        .filter(|column| !column.is_internal())
        .map(item)
        .collect::<Vec<_>>()
        .join(", ")
}
