//! The SQL that masks a value, and the key that it needs.

use crate::catalog::SqlType;
use crate::config::{Mask, MaskKey};
use crate::driver::{Param, ParamValue};
use crate::identity::Digest;

/// A caller's parameter cannot have either name, and a caller's text that uses one is refused.
pub(super) const KEY: &str = "@mcp_key";
pub(super) const KEY_PARAMETER: &str = "@mcp_key_sent";
/// Before SQL Server 2016 a hash takes 8,000 bytes, of which the key and the salt use 192.
pub const MOST_HASHED_CHARACTERS: usize = 3_904;

/// The values among which equal ones get equal tokens. No token of one space equals one of another.
///
/// Only stored columns share a space, since no write may choose their values. The caller can choose
/// what a view, a function or a formula gives, and may be able to write to another database.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum TokenSpace {
    Tables {
        database: String,
    },
    Column {
        database: String,
        object_id: i32,
        name: String,
    },
}

/// One mask as a read would have it, for a check of the server.
pub struct Masking {
    /// The mask that is used, which is a token where the one asked for does not suit the type.
    pub mask: Mask,
    /// These go at the start of the batch.
    pub declarations: String,
    pub expression: String,
    pub params: Vec<Param>,
}

impl Masking {
    /// `value` is a column or another operand of this type. Its tokens equal no table's.
    pub fn of(mask: Mask, sql_type: &SqlType, collation: Option<&str>, value: &str) -> Self {
        let mask = suited(mask, sql_type);
        let space = TokenSpace::Tables {
            database: String::new(),
        };
        Self {
            mask,
            declarations: key_declaration(),
            expression: expression(mask, &space, sql_type, collation, value),
            params: vec![key_param(&MaskKey::for_checks())],
        }
    }
}

impl TokenSpace {
    /// All salts have one length, so no value can make up the difference between two.
    fn salt(&self) -> String {
        let digest = match self {
            Self::Tables { database } => Digest::of(database),
            Self::Column {
                database,
                object_id,
                name,
            } => Digest::of(&(database, object_id, name)),
        };
        digest.hex()[..32].to_owned()
    }
}

pub fn key_param(key: &MaskKey) -> Param {
    let key = ParamValue::Text(key.reveal().to_owned());
    Param::new(&KEY_PARAMETER[1..], "nvarchar(64)", key)
}

/// A plan keeps the parameter values that it was compiled for, in the plan cache and in Query Store.
/// It does not keep a local variable's.
pub(super) fn key_declaration() -> String {
    format!("DECLARE {KEY} nvarchar(64) = {KEY_PARAMETER}; ")
}

/// A mask that makes no sense for the type gives way to a token.
pub(super) fn suited(mask: Mask, sql_type: &SqlType) -> Mask {
    let base = sql_type.base();
    let suits = match mask {
        Mask::Year => base.contains("date"),
        Mask::Domain => sql_type.is_text(),
        Mask::Last4 => {
            sql_type.is_text() || base.ends_with("int") || matches!(base, "decimal" | "numeric")
        }
        Mask::Token | Mask::Null => true,
    };
    if suits { mask } else { Mask::Token }
}

/// What stands for a value in the masking subquery. No error that it can raise quotes the value.
pub(super) fn expression(
    mask: Mask,
    space: &TokenSpace,
    sql_type: &SqlType,
    collation: Option<&str>,
    value: &str,
) -> String {
    let text = format!("RTRIM(CAST({value} AS nvarchar(max)))");
    // `ISNULL(masked, 'none')` takes the mask's type, so that must hold as much as the column does.
    let as_text = |sql: String, needed: usize| {
        let own = match sql_type.length() {
            _ if !sql_type.is_text() => 0,
            length => length.unwrap_or(usize::MAX).min(4_000),
        };
        format!("CAST({sql} AS nvarchar({}))", own.max(needed))
    };
    let masked = match mask {
        Mask::Null => {
            let holder = sql_type.holder();
            let holder = holder.as_deref().unwrap_or("nvarchar(max)");
            return format!("CAST(NULL AS {holder})");
        }
        Mask::Token => as_text(token(space, sql_type, collation, value), 24),
        // The last four of four would be the whole value.
        Mask::Last4 => as_text(
            format!("N'****' + CASE WHEN LEN({text}) > 4 THEN RIGHT({text}, 4) ELSE N'' END"),
            16,
        ),
        Mask::Domain => as_text(domain(&text), 260),
        Mask::Year => format!("DATEFROMPARTS(YEAR({value}), 1, 1)"),
    };
    format!("CASE WHEN {value} IS NOT NULL THEN {masked} END")
}

/// What follows the last `@` is shown only if it is a host name. It is none in a handle, a link or a
/// sentence, however it is spelt.
fn domain(text: &str) -> String {
    const EXACTLY: &str = "COLLATE Latin1_General_BIN2";
    let end = format!("RIGHT({text}, CHARINDEX(N'@', REVERSE({text})))");
    let conditions = [
        format!("{text} {EXACTLY} LIKE N'_%@_%._%[a-zA-Z]'"),
        format!("{text} {EXACTLY} NOT LIKE N'%[ /]%'"),
        format!("{end} {EXACTLY} LIKE N'@%.%'"),
        format!("{end} {EXACTLY} NOT LIKE N'@%[^-.0-9a-zA-Z]%'"),
        format!("LEN({end}) < 255"),
    ];
    format!(
        "N'***' + CASE WHEN {} THEN {end} ELSE N'' END",
        conditions.join(" AND ")
    )
}

/// 63 bits of a keyed hash. With so little of it shown, it cannot be extended to another value's.
fn token(space: &TokenSpace, sql_type: &SqlType, collation: Option<&str>, value: &str) -> String {
    let base = sql_type.base();
    let key = format!("{KEY} + N'{}'", space.salt());
    let text = format!("RTRIM(CAST({value} AS nvarchar(max)))");
    let keyed = match base {
        "binary" | "varbinary" | "image" | "timestamp" | "rowversion" => {
            format!("CAST({key} AS varbinary(192)) + CAST({value} AS varbinary(max))")
        }
        // Style 126 keeps every digit, whatever the language.
        _ if base.contains("date") || matches!(base, "time" | "float" | "real") => {
            format!("{key} + CONVERT(nvarchar(60), {value}, 126)")
        }
        "money" | "smallmoney" => {
            format!("{key} + CAST(CAST({value} AS decimal(19,4)) AS nvarchar(60))")
        }
        _ if ignores_case(collation) => format!("{key} + LOWER({text})"),
        _ => format!("{key} + {text}"),
    };
    let number = format!("CAST(CAST(HASHBYTES('SHA2_256', {keyed}) AS binary(8)) AS bigint)");
    format!("N'tok_' + CAST({number} & CAST(9223372036854775807 AS bigint) AS nvarchar(20))")
}

fn ignores_case(collation: Option<&str>) -> bool {
    collation.is_some_and(|it| it.to_ascii_uppercase().contains("_CI"))
}

pub fn is_token(text: &str) -> bool {
    let digits = text.strip_prefix("tok_").unwrap_or_default();
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// How a value is spelt out for its hash. Equal values have equal tokens only if their types spell them alike.
pub(super) fn spelling(sql_type: &SqlType, collation: Option<&str>) -> String {
    match sql_type.base() {
        _ if sql_type.is_text() && ignores_case(collation) => "text in lower case".to_owned(),
        _ if sql_type.is_text() => "text".to_owned(),
        "bit" | "tinyint" | "smallint" | "int" | "bigint" => "0 decimals".to_owned(),
        "decimal" | "numeric" => format!("{} decimals", sql_type.scale.unwrap_or(0)),
        "money" | "smallmoney" => "4 decimals".to_owned(),
        "varbinary" | "image" => "bytes".to_owned(),
        _ => sql_type.declaration(),
    }
}

/// Whether a value of this type can be too long for a token before SQL Server 2016.
pub(super) fn may_be_too_long(sql_type: &SqlType) -> bool {
    match sql_type.base() {
        "xml" | "image" | "geography" | "geometry" | "sql_variant" => true,
        base if sql_type.is_text() || base.ends_with("binary") => sql_type
            .length()
            .is_none_or(|length| length > MOST_HASHED_CHARACTERS),
        _ => false,
    }
}
