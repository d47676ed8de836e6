//! JSON texts, taken apart and put together one level at a time. A value stays the text that it was, so
//! its size on a page is known.

use std::fmt::{self, Formatter};

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

/// A list or an object this short is never taken apart.
const ATOM_BYTES: usize = 256;
const OWN_JSON: &str = "this program wrote the JSON";

pub struct Field<'a> {
    /// Without its quotes.
    pub key: &'a str,
    pub value: &'a str,
}

/// What a JSON text is, as far as pages care.
pub enum Shape<'a> {
    /// The inside of a string, still escaped.
    Text(&'a str),
    List(Vec<&'a str>),
    Object(Vec<Field<'a>>),
    Atom,
}

impl<'a> Shape<'a> {
    pub fn of(json: &'a str) -> Self {
        match json.as_bytes() {
            [b'"', ..] => Self::Text(unquoted(json)),
            _ if json.len() <= ATOM_BYTES => Self::Atom,
            [b'[', ..] => {
                let items: Vec<&RawValue> = serde_json::from_str(json).expect(OWN_JSON);
                Self::List(items.into_iter().map(RawValue::get).collect())
            }
            [b'{', ..] => Self::Object(fields(json)),
            _ => Self::Atom,
        }
    }
}

/// In their order.
pub fn fields(object: &str) -> Vec<Field<'_>> {
    let mut json = serde_json::Deserializer::from_str(object);
    json.deserialize_map(Fields).expect(OWN_JSON)
}

pub fn unquoted(string: &str) -> &str {
    &string[1..string.len() - 1]
}

/// Adds `"key":value,` unless the value is null.
pub fn add_field(object: &mut String, key: &str, value: &str) {
    if value != "null" {
        object.extend(["\"", key, "\":", value, ","]);
    }
}

/// Each field ends with a comma, which the last must lose.
pub fn closed(mut object: String) -> String {
    object.truncate(object.trim_end_matches(',').len());
    object + "}"
}

struct Fields;

impl<'a> Visitor<'a> for Fields {
    type Value = Vec<Field<'a>>;

    fn expecting(&self, text: &mut Formatter) -> fmt::Result {
        text.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = object.next_entry::<&RawValue, &RawValue>()? {
            fields.push(Field {
                key: unquoted(key.get()),
                value: value.get(),
            });
        }
        Ok(fields)
    }
}
