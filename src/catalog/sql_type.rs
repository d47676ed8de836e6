//! The type of a column or a parameter.

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct SqlType {
    /// Its `user_type_id`, if it was read from the catalog.
    #[serde(rename = "user_type_id")]
    pub id: Option<i32>,
    pub(super) type_name: Option<String>,
    /// What an alias type stands for. The server's own types, CLR types and table types have none.
    pub(super) base_type: Option<String>,
    /// The length in bytes, where -1 stands for `max`.
    pub max_length: Option<i32>,
    pub precision: Option<u8>,
    pub scale: Option<u8>,
}

impl SqlType {
    pub fn of_system(name: &str, max_length: i32, precision: u8, scale: u8) -> Self {
        Self {
            id: None,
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

    pub fn is_number(&self) -> bool {
        matches!(
            self.base(),
            "tinyint"
                | "smallint"
                | "int"
                | "bigint"
                | "decimal"
                | "numeric"
                | "money"
                | "smallmoney"
                | "real"
                | "float"
        )
    }

    /// Whether it holds a date, a time of day or both.
    pub fn is_moment(&self) -> bool {
        self.base() == "time" || self.base().contains("date")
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

    /// Whether a value that is read can be stored again as it was. A `sql_variant` comes without its own type.
    pub fn can_be_copied(&self) -> bool {
        self.base() != "sql_variant" && self.holder().is_some()
    }

    /// Whether a user made it from one of the server's types.
    pub fn is_users_alias(&self) -> bool {
        const LAST_SYSTEM_TYPE: i32 = 256;
        self.id > Some(LAST_SYSTEM_TYPE) && self.base_type.is_some()
    }

    /// The name of the alias type, if it is one.
    pub fn alias(&self) -> Option<&str> {
        self.type_name
            .as_deref()
            .filter(|name| *name != self.base())
    }
}
