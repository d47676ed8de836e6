//! JSON that is written once and afterwards only sliced.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::value::RawValue;

/// The most input that is parsed, on any transport. It is enough for a large plan.
pub const MAX_INPUT_BYTES: usize = 16 << 20;
/// A parsed value takes about a hundred times the two bytes that its text may have.
pub const MAX_INPUT_VALUES: usize = 100_000;
/// What a parsed value takes beside its text.
pub const VALUE_BYTES: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TooLarge {
    #[error("it is larger than {} MiB", MAX_INPUT_BYTES >> 20)]
    Bytes,
    #[error("it holds more than {MAX_INPUT_VALUES} JSON values")]
    Values,
    #[error("it declares more capabilities than a session can keep")]
    Handshake,
}

/// Checks input before it is parsed, without allocating, and returns how many values it holds.
/// It does not check the syntax.
pub fn check_size(text: &[u8]) -> Result<usize, TooLarge> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(TooLarge::Bytes);
    }
    let mut values = 1;
    let mut previous = b' ';
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        if byte.is_ascii_whitespace() {
            continue;
        }
        let starts_first_item = matches!(previous, b'[' | b'{') && !matches!(byte, b']' | b'}');
        if starts_first_item || byte == b',' {
            values += 1;
        }
        if values > MAX_INPUT_VALUES {
            return Err(TooLarge::Values);
        }
        if byte == b'"' {
            // Skip to the closing quote, and past whatever follows a backslash.
            while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
                bytes.next();
            }
        }
        previous = byte;
    }
    Ok(values)
}

/// About how much memory a parsed value takes.
pub fn parsed_bytes(value: &serde_json::Value) -> usize {
    use serde_json::Value;
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(parsed_bytes).sum(),
        Value::Object(fields) => {
            let of_field = |(key, field): (&String, _)| key.len() + parsed_bytes(field);
            fields.iter().map(of_field).sum()
        }
        Value::Number(number) => number.as_str().len(),
        Value::Null | Value::Bool(_) => 0,
    };
    VALUE_BYTES + content
}

/// A JSON number with more digits may have been rounded before it got here.
pub const EXACT_DIGITS: usize = 15;

pub fn encode<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).expect("replies have only string keys")
}

/// The length of what `encode` would give.
pub fn encoded_bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).expect("replies have only string keys");
    counter.0
}

/// The number's decimal digits, if JSON can be trusted to have kept them all.
pub fn exact_digits(number: &serde_json::Number) -> Option<String> {
    if number.is_i64() || number.is_u64() {
        return Some(number.to_string());
    }
    let mantissa = number
        .as_str()
        .split(['e', 'E'])
        .next()?
        .replace(['-', '.'], "");
    let significant = mantissa.trim_matches('0').len();
    let value = number
        .as_f64()
        .filter(|value| value.is_normal() || significant == 0)?;
    (significant <= EXACT_DIGITS).then(|| value.to_string())
}

/// The text, or its first `characters` marked as cut.
pub fn text_or_start(text: &str, characters: usize) -> serde_json::Value {
    match text.char_indices().nth(characters) {
        Some((end, _)) => serde_json::json!({"cut": true, "start": &text[..end]}),
        None => text.into(),
    }
}

/// Drops the keys of an object that say nothing: null, false, and empty text or lists.
pub fn compact(mut value: serde_json::Value) -> serde_json::Value {
    use serde_json::Value;
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| match field {
            Value::Null | Value::Bool(false) => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            _ => true,
        });
    }
    value
}

/// Rounds a measured or estimated figure for display; whole numbers print without a fraction.
pub fn rounded(value: f64, decimals: i32) -> serde_json::Value {
    let scale = 10f64.powi(decimals);
    let value = (value * scale).round() / scale;
    if value.fract() == 0.0 && value.abs() < 1e15 {
        (value as i64).into()
    } else {
        value.into()
    }
}

/// Whether this object has the field, with a value other than null.
pub fn has_field(object: &str, name: &str) -> bool {
    let fields: HashMap<String, &RawValue> = serde_json::from_str(object).unwrap_or_default();
    fields.get(name).is_some_and(|value| value.get() != "null")
}
