//! Columns, as `sys.columns` has them.

use serde::Deserialize;

use super::object::Object;
use super::query::{Query, query, sql_file};
use super::row::impl_row;
use super::scope::Scope;
use super::source::Source;
use super::sql_type::SqlType;
use crate::config::Mask;
use crate::error::{Code, Error, Result};
use crate::text::{did_you_mean, same_name};
use crate::tsql::quote;

pub const COLUMNS: Query<Column> = Query::new("columns", |_, scope| columns_sql(scope, ""));
pub const COLUMN_TRAITS: Query<ColumnTraits> = query!(catalog, "column_traits", in_scope);

#[derive(Debug, Clone, Deserialize)]
#[serde(from = "FlatColumn")]
pub struct Column {
    pub object_id: i32,
    pub id: i32,
    pub name: String,
    pub sql_type: SqlType,
    pub collation: Option<String>,
    pub is_nullable: bool,
    pub is_identity: bool,
    pub is_computed: bool,
    /// How the privacy rules mask it, once they have been asked.
    pub mask: Option<Mask>,
}

impl_row!(Column, about object_id);

/// `serde(flatten)` would copy each row into a buffer first, and a schema can have a million.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FlatColumn {
    object_id: i32,
    id: i32,
    name: String,
    user_type_id: Option<i32>,
    type_name: Option<String>,
    base_type: Option<String>,
    max_length: Option<i32>,
    precision: Option<u8>,
    scale: Option<u8>,
    collation: Option<String>,
    is_nullable: bool,
    is_identity: bool,
    is_computed: bool,
}

impl From<FlatColumn> for Column {
    fn from(row: FlatColumn) -> Self {
        Self {
            object_id: row.object_id,
            id: row.id,
            name: row.name,
            sql_type: SqlType {
                id: row.user_type_id,
                type_name: row.type_name,
                base_type: row.base_type,
                max_length: row.max_length,
                precision: row.precision,
                scale: row.scale,
            },
            collation: row.collation,
            is_nullable: row.is_nullable,
            is_identity: row.is_identity,
            is_computed: row.is_computed,
            mask: None,
        }
    }
}

/// What is unusual about a column. Most columns have no such row.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ColumnTraits {
    pub object_id: i32,
    pub column_id: i32,
    pub is_sparse: bool,
    pub is_rowguidcol: bool,
    pub is_column_set: bool,
    pub is_filestream: bool,
    xml_collection_id: Option<i32>,
    rule_object_id: Option<i32>,
    default_object_id: Option<i32>,
    pub generated_always_type: i32,
    pub is_hidden: bool,
    pub is_masked: bool,
    encryption_type: Option<i32>,
}

impl_row!(ColumnTraits, about object_id);

impl ColumnTraits {
    // The values of `generated_always_type`.
    pub const NOT_GENERATED: i32 = 0;
    pub const PERIOD_START: i32 = 1;
    pub const PERIOD_END: i32 = 2;

    pub fn has_xml_schema(&self) -> bool {
        self.xml_collection_id.unwrap_or(0) != 0
    }

    pub fn has_rule(&self) -> bool {
        self.rule_object_id.unwrap_or(0) != 0
    }

    /// Where the column has no default constraint, this is one that was bound to it.
    pub fn has_default(&self) -> bool {
        self.default_object_id.unwrap_or(0) != 0
    }

    pub fn is_encrypted(&self) -> bool {
        self.encryption_type.is_some()
    }
}

/// The text of `COLUMNS`, with `more` at the end of its select list. That may use `c`, the column.
pub fn columns_sql(scope: Scope, more: &str) -> String {
    format!(
        sql_file!(catalog, "columns"),
        more = more,
        in_scope = scope.condition()
    )
}

impl Column {
    /// One that takes NULL, of a table that no catalog describes.
    pub fn new(id: i32, name: &str, sql_type: SqlType) -> Self {
        Self {
            object_id: 0,
            id,
            name: name.to_owned(),
            sql_type,
            collation: None,
            is_nullable: true,
            is_identity: false,
            is_computed: false,
            mask: None,
        }
    }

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

    pub fn ignores_case(&self) -> bool {
        let collation = self.collation.as_ref();
        collation.is_some_and(|name| name.to_ascii_uppercase().contains("_CI"))
    }

    /// A condition that holds where it has the same bytes as `other`. `=` would overlook letter case, trailing spaces
    /// and zeros, and a time zone.
    pub fn same_bytes(&self, other: &str) -> String {
        let own = quote(&self.name);
        // A type of fixed length pads whatever it is given.
        let is_padded = matches!(self.sql_type.base(), "char" | "nchar" | "binary");
        let as_type = |sql_type: &str, collation: &str| {
            let [own, other] = [own.as_str(), other].map(|it| format!("CAST({it} AS {sql_type})"));
            let same = format!("{own}{collation} = {other}{collation}");
            if is_padded {
                return same;
            }
            format!("{same} AND DATALENGTH({own}) = DATALENGTH({other})")
        };
        let same = match self.sql_type.base() {
            _ if self.sql_type.is_searchable() => {
                as_type("nvarchar(max)", " COLLATE Latin1_General_BIN2")
            }
            "binary" | "varbinary" | "image" | "geography" | "geometry" => {
                as_type("varbinary(max)", "")
            }
            "datetimeoffset" => {
                format!(
                    "{own} = {other} AND DATEPART(TZOFFSET, {own}) = DATEPART(TZOFFSET, {other})"
                )
            }
            _ => format!("{own} = {other}"),
        };
        format!("({same} OR {own} IS NULL AND {other} IS NULL)")
    }

    /// A condition that holds where the text matches `@pattern`, whatever its letter case.
    pub fn matches(&self, keyword: &str) -> String {
        let name = quote(&self.name);
        let is_long_varchar = self.sql_type.length().is_some_and(|length| length > 4_000);
        if keyword.is_ascii() && self.ignores_case() && self.sql_type.is_text() && !is_long_varchar
        {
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

pub async fn columns_of(source: &impl Source, scope: Scope<'_>) -> Result<Vec<Column>> {
    COLUMNS.rows(source, scope).await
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
