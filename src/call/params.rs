//! A caller's `params`, as values with SQL types.

use serde::Deserialize;
use serde_json::{Number, Value};

use super::arguments::Field;
use crate::driver::{MAX_PARAMS, Param, ParamValue};
use crate::error::{Error, Result};
use crate::json::{EXACT_DIGITS, exact_digits};

const MAX_PRECISION: usize = 38;
const MAX_NAME_BYTES: usize = 119;

/// An array for `@p1`, `@p2` and so on, or an object by name.
#[derive(Default, Deserialize)]
pub struct Params(Value);

impl Field for Params {
    fn when_absent() -> Option<Self> {
        Some(Self::default())
    }
}

impl Params {
    /// `placeholders` is how many `?` the text has. If it has any, there must be a value for each.
    pub fn typed(&self, placeholders: usize) -> Result<Vec<Param>> {
        let named = self.by_name();
        let count = named.len();
        if count > MAX_PARAMS {
            return Err(Error::invalid(
                format!("There are {count} parameters; the limit is {MAX_PARAMS}."),
                "Pass a long list as one JSON text, and read it with OPENJSON(@p1).",
            ));
        }
        if placeholders > 0 && placeholders != count {
            return Err(Error::invalid(
                format!(
                    "The text has {placeholders} ? placeholders, and `params` has {count} values."
                ),
                "Pass one value for each ?, in order.",
            ));
        }
        named
            .into_iter()
            .map(|(name, value)| infer(&name, value))
            .collect()
    }

    fn by_name(&self) -> Vec<(String, &Value)> {
        match &self.0 {
            Value::Null => Vec::new(),
            Value::Array(values) => (1..)
                .map(|position| format!("p{position}"))
                .zip(values)
                .collect(),
            Value::Object(values) => {
                let bare = |name: &str| name.trim_start_matches('@').to_owned();
                let mut named: Vec<_> = values
                    .iter()
                    .map(|(name, value)| (bare(name), value))
                    .collect();
                // Their order must not change a preview token or a cache key.
                named.sort_by(|left, right| left.0.cmp(&right.0));
                named
            }
            single => vec![("p1".to_owned(), single)],
        }
    }
}

fn infer(name: &str, value: &Value) -> Result<Param> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_ours = name.to_ascii_lowercase().starts_with("mcp_");
    if !is_plain || is_ours || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err(Error::invalid(
            format!("{name} cannot name a parameter."),
            "Use letters, digits and _, or pass an array.",
        ));
    }
    match value {
        // The type matters only where the text assigns to it.
        Value::Null => Ok(Param::new(name, "nvarchar(max)", ParamValue::UntypedNull)),
        Value::Bool(flag) => Ok(Param::new(name, "bit", ParamValue::Bit(*flag))),
        Value::String(text) => Ok(Param::seekable_text(name, text)),
        Value::Number(number) => infer_number(name, number).ok_or_else(|| {
            Error::invalid(
                format!("Parameter @{name} has more than {EXACT_DIGITS} digits, so JSON may have rounded it."),
                "Pass it as a string, and write CAST(@p1 AS decimal(38,10)) if it must be a number.",
            )
        }),
        Value::Array(_) | Value::Object(_) => Err(Error::invalid(
            format!("Parameter @{name} is a list or an object."),
            "Pass text, a number, true, false or null. For IN (…), pass one parameter for each value.",
        )),
    }
}

fn infer_number(name: &str, number: &Number) -> Option<Param> {
    if let Some(whole) = number.as_i64() {
        let sql_type = if i32::try_from(whole).is_ok() {
            "int"
        } else {
            "bigint"
        };
        return Some(Param::new(name, sql_type, ParamValue::Integer(whole)));
    }
    let digits = exact_digits(number)?;
    let precision = digits.bytes().filter(u8::is_ascii_digit).count();
    if precision > MAX_PRECISION {
        return Some(Param::new(
            name,
            "float",
            ParamValue::Float(number.as_f64()?),
        ));
    }
    let scale = digits
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len());
    let sql_type = format!("decimal({},{scale})", precision.max(18));
    Some(Param::new(name, sql_type, ParamValue::Text(digits)))
}
