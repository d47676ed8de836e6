//! A result's column: its name, its SQL type, and how its values are to be read.

use serde::{Deserialize, Serialize};
use tiberius::{ColumnType, ResultMetadata};

use super::metadata::{self, TypeText};
use crate::tsql::quote;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(skip)]
    pub(super) family: Family,
    /// The digits after the point, of a decimal or of a time.
    #[serde(skip)]
    scale: u32,
}

/// The types whose values the driver hands over in a form that says too little.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Family {
    #[default]
    Plain,
    Money,
    Variant,
    Clr,
}

impl Column {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// `described` is the driver's debug text of the same metadata. It is `None` if the two disagree.
    pub(super) fn all_of(metadata: &ResultMetadata, described: &str) -> Option<Vec<Self>> {
        let types = metadata::types(described);
        if types.len() != metadata.columns().len() {
            return None;
        }
        let columns = metadata.columns().iter().zip(types);
        Some(
            columns
                .map(|(column, details)| Self::new(column, details))
                .collect(),
        )
    }

    fn new(column: &tiberius::Column, details: TypeText) -> Self {
        use ColumnType::*;
        let family = match column.column_type() {
            Money | Money4 => Family::Money,
            SSVariant => Family::Variant,
            Udt => Family::Clr,
            _ => Family::Plain,
        };
        let scale = match column.column_type() {
            Decimaln | Numericn => details.number("scale"),
            Timen | Datetime2 | DatetimeOffsetn => details.number("len"),
            _ => None,
        };
        Self {
            name: column.name().to_owned(),
            type_name: type_name(column.column_type(), details).to_owned(),
            family,
            scale: scale.unwrap_or(0),
        }
    }

    /// A type that holds each of its values, and that the driver reads exactly.
    pub(super) fn exact_type(&self) -> String {
        match self.type_name.as_str() {
            name if self.family == Family::Clr => quote(name),
            "money" | "smallmoney" => "decimal(19,4)".to_owned(),
            "char" | "varchar" | "text" | "nchar" | "nvarchar" | "ntext" => {
                "nvarchar(max)".to_owned()
            }
            "binary" | "varbinary" | "image" => "varbinary(max)".to_owned(),
            "decimal" | "numeric" => format!("decimal(38,{})", self.scale),
            name @ ("time" | "datetime2" | "datetimeoffset") => format!("{name}({})", self.scale),
            name => name.to_owned(),
        }
    }

    /// The driver lacks code pages 437 and 850, and fails on bytes that are no whole character.
    pub(super) fn may_be_undecodable(&self) -> bool {
        matches!(
            self.type_name.as_str(),
            "char" | "varchar" | "text" | "sql_variant" | "xml"
        )
    }
}

fn type_name(column_type: ColumnType, details: TypeText<'_>) -> &str {
    use ColumnType::*;
    let is_small = || details.number("len") == Some(4);
    match column_type {
        Bit | Bitn => "bit",
        Int1 => "tinyint",
        Int2 => "smallint",
        Int4 | Intn | Null => "int",
        Int8 => "bigint",
        Float4 => "real",
        Float8 | Floatn => "float",
        Money if is_small() => "smallmoney",
        Money => "money",
        Money4 => "smallmoney",
        Decimaln => "decimal",
        Numericn => "numeric",
        Datetimen if is_small() => "smalldatetime",
        Datetime | Datetimen => "datetime",
        Datetime4 => "smalldatetime",
        Daten => "date",
        Timen => "time",
        Datetime2 => "datetime2",
        DatetimeOffsetn => "datetimeoffset",
        Guid => "uniqueidentifier",
        BigBinary => "binary",
        BigVarBin => "varbinary",
        Image => "image",
        BigChar => "char",
        BigVarChar => "varchar",
        Text => "text",
        NChar => "nchar",
        NVarchar => "nvarchar",
        NText => "ntext",
        Xml => "xml",
        SSVariant => "sql_variant",
        Udt => details.clr_name().unwrap_or("clr"),
    }
}
