//! Typed reading of named values. Reading a setting is what defines it: a name that nothing reads
//! is unknown.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use config::{Map, Value, ValueKind};

use crate::error::{Error, Result};
use crate::text::squash;

/// Values by squashed name. Each one's origin is the name as its user wrote it.
pub type Values = Map<String, Value>;

const ALIASES: [(&str, &str); 5] = [
    ("server", "host"),
    ("username", "user"),
    ("querytimeout", "requesttimeout"),
    ("alloweddatabases", "databases"),
    ("dbconnections", "connections"),
];

/// Adds a value unless it is blank, which means unset.
pub fn insert(
    values: &mut Values,
    name: &str,
    origin: String,
    kind: impl Into<ValueKind>,
) -> Result<()> {
    let kind = kind.into();
    match &kind {
        ValueKind::Nil => return Ok(()),
        ValueKind::String(text) if text.trim().is_empty() => return Ok(()),
        ValueKind::String(text) if is_unexpanded_variable(text) => {
            let hint = "Write the value, or set that variable where the client starts. An env \
                file expands nothing, but MSSQL_PASSWORD_ENV can name the variable that holds a \
                password.";
            return Err(Error::invalid(
                format!("{origin} still holds a ${{…}} placeholder."),
                hint,
            ));
        }
        _ => {}
    }
    let name = canonical_name(name);
    if let Some(earlier) = values.get(&name)
        && earlier.kind != kind
    {
        return Err(Error::invalid(
            format!("{origin} contradicts {}.", origin_of(earlier)),
            "Keep only one of them.",
        ));
    }
    values.insert(name, Value::new(Some(&origin), kind));
    Ok(())
}

/// The key under which a setting is kept, whichever spelling or alias was used.
fn canonical_name(name: &str) -> String {
    let name = squash(name);
    match ALIASES.iter().find(|(alias, _)| *alias == name) {
        Some((_, canonical)) => (*canonical).to_owned(),
        None => name,
    }
}
fn is_unexpanded_variable(text: &str) -> bool {
    let name = text
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_:-".contains(c))
    })
}

/// `config` cannot deserialize this itself: serde_json keeps numbers exact, and hands it one like
/// 1433.0 as a table.
pub(super) fn from_json(json: serde_json::Value) -> ValueKind {
    use serde_json::Value as Json;
    let nested = |json| Value::new(None, from_json(json));
    match json {
        Json::Null => ValueKind::Nil,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            // A number too large for a float is refused by whichever setting reads it.
            None => number.as_f64().unwrap_or(f64::INFINITY).into(),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => ValueKind::Array(items.into_iter().map(nested).collect()),
        Json::Object(fields) => ValueKind::Table(
            fields
                .into_iter()
                .map(|(key, json)| (key, nested(json)))
                .collect(),
        ),
    }
}

pub fn origin_of(value: &Value) -> &str {
    value.origin().unwrap_or("A setting")
}

/// The settings of the top level or of one connection, with a record of which have been read.
pub struct Section {
    values: Values,
    /// The top level's values, which an inherited setting falls back on.
    defaults: Values,
    known: RefCell<Vec<&'static str>>,
    notes: RefCell<Vec<String>>,
}

impl Section {
    pub fn new(values: Values, defaults: Values) -> Self {
        Self {
            values,
            defaults,
            known: RefCell::default(),
            notes: RefCell::default(),
        }
    }

    /// The setting as given in this section alone.
    pub fn own(&self, name: &'static str) -> Setting<'_> {
        self.known.borrow_mut().push(name);
        Setting(self.values.get(&squash(name)))
    }

    /// The setting as given here, or else at the top level.
    pub fn inherited(&self, name: &'static str) -> Setting<'_> {
        let own = self.own(name);
        if own.is_set() {
            return own;
        }
        self.of_top_level(name)
    }

    /// The top level's setting, if this section is a connection's.
    pub fn of_top_level(&self, name: &str) -> Setting<'_> {
        Setting(self.defaults.get(&squash(name)))
    }

    /// An inherited limit. One that was written for another driver may be above our highest, or ask
    /// for no limit with 0 or -1. It is then held to the highest, with a note.
    pub fn limit(
        &self,
        name: &'static str,
        range: RangeInclusive<u64>,
        default: u64,
    ) -> Result<u64> {
        let setting = self.inherited(name);
        let (lowest, highest) = range.into_inner();
        let accepts = format!("a whole number from {lowest} to {highest}");
        let parse = |text: &str| text.parse::<i128>().ok().filter(|number| *number >= -1);
        let Some(asked) = setting.parsed(&accepts, parse)? else {
            return Ok(default);
        };
        match u64::try_from(asked) {
            Ok(number) if (lowest..=highest).contains(&number) => Ok(number),
            _ => {
                self.note(format!(
                    "{} is held to {highest}, the most allowed.",
                    setting.origin()
                ));
                Ok(highest)
            }
        }
    }

    /// Adds the values that this section does not set itself.
    pub fn fill_from(&mut self, weaker: Values) {
        for (name, value) in weaker {
            self.values.entry(name).or_insert(value);
        }
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The names that have been read so far, each once.
    pub fn known(&self) -> Vec<&'static str> {
        let mut known = self.known.borrow().clone();
        known.sort_unstable();
        known.dedup();
        known
    }

    pub fn note(&self, note: String) {
        self.notes.borrow_mut().push(note);
    }

    pub fn take_notes(&self) -> Vec<String> {
        self.notes.take()
    }
}

/// One setting's value, if it has one.
#[derive(Clone, Copy)]
pub struct Setting<'a>(Option<&'a Value>);

impl<'a> Setting<'a> {
    pub fn of(value: &'a Value) -> Self {
        Self(Some(value))
    }

    pub fn value(&self) -> Option<&'a Value> {
        self.0
    }

    pub fn is_array(&self) -> bool {
        matches!(self.0.map(|value| &value.kind), Some(ValueKind::Array(_)))
    }
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn origin(&self) -> &str {
        self.0.map_or("A setting", origin_of)
    }

    /// The error for a value that is not acceptable. It never quotes the value, which could be a
    /// secret under the wrong name.
    pub fn rejected(&self, accepts: impl Display) -> Error {
        Error::invalid(
            format!("{} has a value that cannot be used.", self.origin()),
            format!("It accepts {accepts}."),
        )
    }

    /// Text exactly as given, for secrets. A number is refused, since `007` would have lost its
    /// zeros.
    pub fn verbatim(&self) -> Result<Option<String>> {
        match self.0.map(|value| &value.kind) {
            None => Ok(None),
            Some(ValueKind::String(text)) => Ok(Some(text.clone())),
            Some(_) => Err(self.rejected("text, in quotes")),
        }
    }

    pub fn text(&self) -> Result<Option<String>> {
        let Some(value) = self.0 else {
            return Ok(None);
        };
        match value.clone().into_string() {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(_) => Err(self.rejected("text")),
        }
    }

    pub fn parsed<T>(
        &self,
        accepts: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.text().map_err(|_| self.rejected(accepts))? else {
            return Ok(None);
        };
        match parse(&text) {
            Some(parsed) => Ok(Some(parsed)),
            None => Err(self.rejected(accepts)),
        }
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        self.parsed("true or false", |text| Value::from(text).into_bool().ok())
    }

    pub fn number<T: std::str::FromStr + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        let accepts = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(&accepts, |text| {
            text.parse().ok().filter(|number| range.contains(number))
        })
    }

    pub fn seconds(&self, range: RangeInclusive<u64>, default: u64) -> Result<Duration> {
        let accepts = format!("whole seconds from {} to {}", range.start(), range.end());
        let seconds = self.number(range).map_err(|_| self.rejected(accepts))?;
        Ok(Duration::from_secs(seconds.unwrap_or(default)))
    }

    /// Each choice lists its spellings, the usual one first.
    pub fn choice<T: Copy>(&self, choices: &[(&[&str], T)]) -> Result<Option<T>> {
        let usual: Vec<&str> = choices.iter().map(|(spellings, _)| spellings[0]).collect();
        self.parsed(&usual.join(", "), |text| {
            let typed = squash(text);
            for (spellings, choice) in choices {
                if spellings.iter().any(|spelling| squash(spelling) == typed) {
                    return Some(*choice);
                }
            }
            None
        })
    }

    /// Reads an array, or text with commas. Blank items are left out.
    pub fn list(&self) -> Result<Option<Vec<String>>> {
        let items: Vec<String> = match self.0.map(|value| &value.kind) {
            None => return Ok(None),
            Some(ValueKind::Array(items)) => items.iter().map(ToString::to_string).collect(),
            Some(_) => {
                let text = self.text()?.unwrap_or_default();
                text.split(',').map(str::to_owned).collect()
            }
        };
        let trimmed = items.iter().map(|item| item.trim().to_owned());
        Ok(Some(trimmed.filter(|item| !item.is_empty()).collect()))
    }
}
