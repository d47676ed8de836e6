//! A row that is turned into JSON as it arrives, while the server is still sending the next ones.

use std::io::{self, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::ser::Formatter;
use serde_json::value::RawValue;

use crate::driver::{Codec, Row, Value};

/// A longer row is turned into JSON later, off the thread that reads the socket.
const SHORT_BYTES: usize = 600;

/// Only `encode_with_rows` can serialize it.
pub enum JsonRow {
    Short(Vec<u8>),
    Long(Vec<Value>),
}

impl From<Vec<Value>> for JsonRow {
    fn from(values: Vec<Value>) -> Self {
        let estimate: usize = values.iter().map(|value| value.text_bytes() + 1).sum();
        if estimate > SHORT_BYTES {
            return Self::Long(values);
        }
        let mut json = Vec::with_capacity(estimate + 16);
        json.push(b'[');
        for (position, value) in values.iter().enumerate() {
            if position > 0 {
                json.push(b',');
            }
            value.write_json(&mut json);
        }
        json.push(b']');
        Self::Short(json)
    }
}

impl Row for JsonRow {
    const CODEC: Option<Codec<Self>> = Some(Codec {
        encode: |output| encode_with_rows(output),
        decode: |text| serde_json::from_str(text).ok(),
    });

    fn bytes(&self) -> usize {
        match self {
            Self::Short(json) => size_of::<Self>() + json.capacity(),
            Self::Long(values) => values.bytes(),
        }
    }

    fn is_zero(&self) -> bool {
        match self {
            Self::Short(json) => {
                let mut cells = json[1..json.len() - 1].split(|&byte| byte == b',');
                cells.all(|cell| cell == b"null" || cell.iter().all(|byte| b"0.\"".contains(byte)))
            }
            Self::Long(values) => values.is_zero(),
        }
    }
}

impl Serialize for JsonRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Short(json) => serializer.serialize_bytes(json),
            Self::Long(values) => values.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for JsonRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self::Short(json.get().as_bytes().to_vec()))
    }
}

pub(super) fn encode_with_rows(value: &impl Serialize) -> String {
    let mut json = Vec::with_capacity(512);
    let mut serializer = serde_json::Serializer::with_formatter(&mut json, BytesAsJson);
    value
        .serialize(&mut serializer)
        .expect("replies have only string keys");
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// Only a `JsonRow` is serialized as bytes, and those are JSON already.
struct BytesAsJson;

impl Formatter for BytesAsJson {
    fn write_byte_array<W: Write + ?Sized>(&mut self, out: &mut W, json: &[u8]) -> io::Result<()> {
        out.write_all(json)
    }
}
