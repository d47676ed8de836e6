//! A connection string, in any driver's form, into settings.
//!
//! This file takes off what surrounded the string where it was copied. `pairs` and `url` split it
//! into keys and values, and `keys` says what each key means. No error quotes a value, since any of
//! them could be a password.

mod keys;
mod pairs;
mod url;

use quick_xml::events::Event;

use self::pairs::{Pair, Quoting};
pub use self::url::is_sql_server_url;
use super::section::Values;
use super::variables::Variables;
use crate::error::{Error, Result};
use crate::text::squash;

/// Keys whose value is a whole connection string: Entity Framework's, OLE DB's over ODBC, and
/// SQLAlchemy's.
const NESTING_KEYS: [&str; 3] = [
    "providerconnectionstring",
    "extendedproperties",
    "odbcconnect",
];

/// An XML entity without its `;`, which ends a pair.
const CUT_ENTITIES: [&str; 5] = ["&quot", "&amp", "&apos", "&lt", "&gt"];

pub fn parse(text: &str, source: &str) -> Result<Values> {
    keys::read(&all_pairs(text, source)?, source)
}

/// The settings that another program's string has in common with ours, by their squashed names. The rest is passed over.
pub fn understood_part(text: &str, source: &str) -> Result<Variables> {
    let mut pairs = all_pairs(text, source)?;
    pairs.retain(keys::is_understood);
    let values = keys::read(&pairs, source)?.into_iter();
    Ok(values
        .map(|(name, value)| (name, value.to_string()))
        .collect())
}

fn all_pairs(text: &str, source: &str) -> Result<Vec<Pair>> {
    let text = unwrap(text, source)?;
    let mut pairs = Vec::new();
    for pair in split(&text, source)? {
        let key = squash(&pair.key);
        if !NESTING_KEYS.contains(&key.as_str()) {
            pairs.push(pair);
        } else if key == "odbcconnect" {
            pairs.extend(pairs::split(&pair.value, Quoting::Odbc, source)?);
        } else {
            pairs.extend(split(&pair.value, source)?);
        }
    }
    Ok(pairs)
}

/// The string alone, out of its quotes, its web.config element or its UDL file.
fn unwrap(text: &str, source: &str) -> Result<String> {
    let text = text.trim();
    if text.starts_with('<') {
        return from_xml(text, source);
    }
    if text.starts_with("connectionString=\"") {
        return from_xml(&format!("<add {text}/>"), source);
    }
    if let Some(udl) = text.strip_prefix("[oledb]") {
        return Ok(udl.lines().filter(|line| !line.starts_with(';')).collect());
    }
    let unquoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    Ok(unquoted.unwrap_or(text).trim().to_owned())
}

fn from_xml(xml: &str, source: &str) -> Result<String> {
    let unusable = || {
        Error::invalid(
            format!("{source} is not XML with exactly one connectionString."),
            "Give one <add …/> element, or only the value of its connectionString attribute.",
        )
    };
    let mut reader = quick_xml::Reader::from_str(xml);
    let mut found = Vec::new();
    loop {
        match reader.read_event().map_err(|_| unusable())? {
            Event::Start(element) | Event::Empty(element) => {
                let attribute = element
                    .try_get_attribute("connectionString")
                    .map_err(|_| unusable())?;
                if let Some(attribute) = attribute {
                    let value =
                        quick_xml::escape::unescape(&attribute.value).map_err(|_| unusable())?;
                    found.push(value.into_owned());
                }
            }
            Event::Eof => break,
            _ => {}
        }
    }
    let [only] = <[String; 1]>::try_from(found).map_err(|_| unusable())?;
    Ok(only)
}

fn split(text: &str, source: &str) -> Result<Vec<Pair>> {
    if let Some((scheme, rest)) = url::split_scheme(text) {
        return url::split(scheme, rest, source);
    }
    // go-mssqldb and PHP's PDO mark an ODBC string with a prefix.
    if let Some(odbc) = text
        .strip_prefix("odbc:")
        .or_else(|| text.strip_prefix("sqlsrv:"))
    {
        return pairs::split(odbc, Quoting::Odbc, source);
    }
    let mut keys = text.split(';').filter_map(|pair| pair.split('=').next());
    let names_driver = keys.any(|key| squash(key) == "driver");
    let quoting = if names_driver {
        Quoting::Odbc
    } else {
        Quoting::AdoNet
    };
    let as_written = pairs::split(text, quoting, source);

    // A string out of web.config still has its entities. Read as written, it breaks at the `;` of
    // the first one.
    let breaks_at_entity = match &as_written {
        Ok(pairs) => pairs.iter().any(|pair| {
            CUT_ENTITIES
                .iter()
                .any(|entity| pair.value.ends_with(entity))
        }),
        Err(_) => true,
    };
    match quick_xml::escape::unescape(text) {
        Ok(unescaped) if breaks_at_entity => pairs::split(&unescaped, quoting, source),
        _ => as_written,
    }
}
