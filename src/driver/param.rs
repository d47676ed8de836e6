//! Values for a statement, each with the SQL type that we declare for it.

use serde::Serialize;

use super::value::Value;

/// SQL Server takes 2,100 parameters a call, and a few carry the statement itself.
pub const MAX_PARAMS: usize = 2_090;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Param {
    /// Without the `@`.
    pub name: String,
    pub sql_type: String,
    pub value: ParamValue,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum ParamValue {
    /// Of the declared type.
    Null,
    /// A caller's null, which acts as the literal does.
    UntypedNull,
    Bit(bool),
    Integer(i64),
    Float(f64),
    /// Also decimals and dates, which the server converts to the declared type.
    Text(String),
    Bytes(Vec<u8>),
}

impl ParamValue {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            ParamValue::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn for_driver(&self) -> &dyn tiberius::ToSql {
        match self {
            ParamValue::Null | ParamValue::UntypedNull => &None::<i32>,
            ParamValue::Bit(value) => value,
            ParamValue::Integer(value) => value,
            ParamValue::Float(value) => value,
            ParamValue::Text(value) => value,
            ParamValue::Bytes(value) => value,
        }
    }
}

/// As a reply shows it.
impl From<ParamValue> for Value {
    fn from(value: ParamValue) -> Self {
        match value {
            ParamValue::Null | ParamValue::UntypedNull => Value::Null,
            ParamValue::Bit(flag) => Value::Bit(flag),
            ParamValue::Integer(number) => Value::Integer(number),
            ParamValue::Float(number) => Value::Float(number),
            ParamValue::Text(text) => Value::Text(text),
            ParamValue::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

impl Param {
    pub fn new(name: impl Into<String>, sql_type: impl Into<String>, value: ParamValue) -> Self {
        Self {
            name: name.into(),
            sql_type: sql_type.into(),
            value,
        }
    }

    pub fn text(name: &str, text: &str) -> Self {
        let is_short = text.encode_utf16().count() <= 4_000;
        let sql_type = if is_short {
            "nvarchar(4000)"
        } else {
            "nvarchar(max)"
        };
        Self::new(name, sql_type, ParamValue::Text(text.to_owned()))
    }

    /// A varchar can seek on both kinds of text column, where an nvarchar would scan a varchar index.
    pub fn seekable_text(name: &str, text: &str) -> Self {
        if text.is_ascii() && text.len() <= 8_000 {
            Self::new(name, "varchar(8000)", ParamValue::Text(text.to_owned()))
        } else {
            Self::text(name, text)
        }
    }

    pub fn long_text(name: &str, text: String) -> Self {
        Self::new(name, "nvarchar(max)", ParamValue::Text(text))
    }

    pub fn int(name: &str, value: i32) -> Self {
        Self::new(name, "int", ParamValue::Integer(value.into()))
    }

    /// `@name int`
    pub(super) fn declaration(&self) -> String {
        format!("@{} {}", self.name, self.sql_type)
    }
}
