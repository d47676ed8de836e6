//! One declaration gives a tool its struct of arguments, its input schema and its checks.
//!
//! Models send numbers as strings, lists as JSON text and null for "not given", and all of that is
//! accepted. A name that is not declared is an error.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::config::MAX_TIMEOUT_SECONDS;
use crate::db::names::Schema;
use crate::error::{Error, Result};
use crate::json;
use crate::text::{abbreviate, did_you_mean, squash};

/// Of names and search terms. SQL and plans have limits of their own.
const MAX_TEXT_BYTES: usize = 4_000;

pub(super) const CONNECTION: Argument = Argument::optional("connection", Kind::Text, "");
pub(super) const DATABASE: Argument = Argument::optional("database", Kind::Text, "");
pub(super) const TIMEOUT: Argument =
    Argument::optional("timeout", Kind::Count(MAX_TIMEOUT_SECONDS), "");

pub(super) const BACKGROUND: Argument =
    Argument::optional("background", Kind::Flag, "Run it as a job, for long work");

/// Declares the struct `Arguments`. Each field is `name: Type = kind`, and its doc comment is the
/// description that a model sees. A field is required unless its type has a value for "not given".
macro_rules! arguments {
    ($($(#[doc = $description:literal])? $name:ident: $type:ty = $kind:expr,)*) => {
        pub struct Arguments {
            $(pub $name: $type,)*
        }

        impl $crate::call::arguments::Declared for Arguments {
            fn declared() -> Vec<$crate::call::arguments::Argument> {
                vec![$($crate::call::arguments::Argument::of::<$type>(
                    stringify!($name),
                    $kind,
                    concat!($($description)?),
                )),*]
            }

            fn from_checked(checked: &mut $crate::call::arguments::Checked) -> Self {
                Self {
                    $($name: checked.take(stringify!($name)),)*
                }
            }
        }
    };
}
pub(crate) use arguments;

pub trait Declared {
    fn declared() -> Vec<Argument>;
    fn from_checked(checked: &mut Checked) -> Self;
}

/// A type that an argument can have.
pub trait Field: DeserializeOwned {
    /// `None` if the argument is required.
    fn when_absent() -> Option<Self> {
        None
    }
}

pub struct Argument {
    pub(super) name: Cow<'static, str>,
    kind: Kind,
    description: &'static str,
    is_required: bool,
    /// In place of the one that its kind gives.
    own_schema: Option<Value>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    LongText,
    Flag,
    /// From 1 up to this.
    Count(u64),
    /// Whole seconds, of which `true` is the most that a call has, and `false` none.
    Wait,
    Choice(&'static [&'static str]),
    Texts,
    /// Values for a statement.
    Params,
    Object,
    /// A list of objects with this schema.
    Objects(fn() -> Value),
    /// Any one value, which the tool checks itself.
    Scalar,
    Scalars,
}

/// Arguments that have been checked against their declarations, so each has its declared JSON type.
pub struct Checked(Map<String, Value>);

impl Declared for () {
    fn declared() -> Vec<Argument> {
        Vec::new()
    }

    fn from_checked(_: &mut Checked) {}
}

/// A tool's own arguments, and some that it shares with another.
impl<A: Declared, B: Declared> Declared for (A, B) {
    fn declared() -> Vec<Argument> {
        A::declared().into_iter().chain(B::declared()).collect()
    }

    fn from_checked(checked: &mut Checked) -> Self {
        (A::from_checked(checked), B::from_checked(checked))
    }
}

impl Field for String {}

impl<T: DeserializeOwned> Field for Option<T> {
    fn when_absent() -> Option<Self> {
        Some(None)
    }
}

impl<T: DeserializeOwned> Field for Vec<T> {
    fn when_absent() -> Option<Self> {
        Some(Vec::new())
    }
}

impl Field for Map<String, Value> {
    fn when_absent() -> Option<Self> {
        Some(Map::new())
    }
}

impl Field for Schema {
    fn when_absent() -> Option<Self> {
        Some(Self::default())
    }
}

impl Field for bool {
    fn when_absent() -> Option<Self> {
        Some(false)
    }
}

impl Argument {
    pub fn of<T: Field>(name: &'static str, kind: Kind, description: &'static str) -> Self {
        Self {
            is_required: T::when_absent().is_none(),
            ..Self::optional(name, kind, description.trim_start())
        }
    }

    /// One that the settings declare.
    pub fn configured(name: &str, kind: Kind, schema: Value, is_required: bool) -> Self {
        Self {
            name: name.to_owned().into(),
            is_required,
            own_schema: Some(schema),
            ..Self::optional("", kind, "")
        }
    }

    const fn optional(name: &'static str, kind: Kind, description: &'static str) -> Self {
        Self {
            name: Cow::Borrowed(name),
            kind,
            description,
            is_required: false,
            own_schema: None,
        }
    }

    /// Flat, with no type arrays, references or formats: several clients reject those.
    fn schema(&self) -> Value {
        if let Some(schema) = &self.own_schema {
            return schema.clone();
        }
        let mut schema = match self.kind {
            Kind::Text | Kind::LongText | Kind::Scalar => json!({"type": "string"}),
            Kind::Flag => json!({"type": "boolean"}),
            // The tool list is paid for in every conversation, so it has only the limits that a model might pass.
            Kind::Count(10_001..) => json!({"type": "integer"}),
            Kind::Count(most) => json!({"type": "integer", "maximum": most}),
            Kind::Wait => json!({"type": "integer", "minimum": 0}),
            Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Kind::Params | Kind::Scalars => json!({"type": "array", "items": {"anyOf": scalars()}}),
            Kind::Object => json!({"type": "object"}),
            Kind::Objects(item) => json!({"type": "array", "items": item()}),
        };
        if !self.description.is_empty() {
            schema["description"] = self.description.into();
        }
        schema
    }

    fn check(&self, value: Value) -> Result<Value> {
        self.kind.coerce(value).ok_or_else(|| {
            let message = format!("`{}` takes {}.", self.name, self.kind.in_words());
            Error::invalid(message, "Correct it and call again.")
        })
    }
}

impl Kind {
    fn coerce(self, value: Value) -> Option<Value> {
        match self {
            Kind::LongText => value.is_string().then_some(value),
            Kind::Text => as_text(value).map(Value::from),
            Kind::Flag => as_flag(value).map(Value::from),
            Kind::Count(most) => {
                let number: f64 = as_text(value)?.trim().parse().ok()?;
                let fits = number.fract() == 0.0 && (1.0..=most as f64).contains(&number);
                fits.then(|| (number as u64).into())
            }
            Kind::Wait => {
                let typed = as_text(value)?;
                let seconds = match typed.trim().parse::<f64>() {
                    Ok(seconds) => (seconds >= 0.0).then_some(seconds.ceil() as u64)?,
                    Err(_) if as_flag(typed.into())? => MAX_TIMEOUT_SECONDS,
                    Err(_) => 0,
                };
                Some(seconds.min(MAX_TIMEOUT_SECONDS).into())
            }
            Kind::Choice(choices) => {
                let typed = squash(&as_text(value)?);
                let singular = typed.strip_suffix('s').unwrap_or(&typed);
                let is_meant = |choice: &str| choice == typed || choice == singular;
                let meant = choices.iter().find(|choice| is_meant(&squash(choice)))?;
                Some((*meant).into())
            }
            Kind::Texts => as_list(value).into_iter().map(as_text).collect(),
            Kind::Params => Some(decoded(value)),
            Kind::Scalar => Some(value),
            Kind::Scalars => match decoded(value) {
                // This may be one value or several.
                Value::String(text) if text.contains(',') => None,
                other => Some(as_list(other).into()),
            },
            Kind::Object => Some(decoded(value)).filter(Value::is_object),
            Kind::Objects(_) => {
                let items = as_list(value);
                items.iter().all(Value::is_object).then(|| items.into())
            }
        }
    }

    fn in_words(self) -> String {
        match self {
            Kind::LongText => "text".to_owned(),
            Kind::Text => format!("text of at most {MAX_TEXT_BYTES} bytes"),
            Kind::Flag => "true or false".to_owned(),
            Kind::Count(most) => format!("a whole number from 1 to {most}"),
            Kind::Wait => "a number of seconds".to_owned(),
            Kind::Choice(choices) => format!("one of {}", choices.join(", ")),
            Kind::Texts => "a list of names".to_owned(),
            Kind::Scalar => "one value".to_owned(),
            Kind::Params | Kind::Scalars => "a list of values".to_owned(),
            Kind::Object => "an object of names and values".to_owned(),
            Kind::Objects(_) => "a list of objects".to_owned(),
        }
    }
}

/// In any form that a tool takes for a flag.
pub fn as_flag(value: Value) -> Option<bool> {
    match as_text(value)?.trim().to_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

fn as_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) if text.len() <= MAX_TEXT_BYTES => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn as_list(value: Value) -> Vec<Value> {
    match decoded(value) {
        Value::Array(items) => items,
        single => vec![single],
    }
}

/// The list or object that a string holds as JSON, or else the value as it is.
fn decoded(value: Value) -> Value {
    match value.as_str() {
        Some(text)
            if text.trim_start().starts_with(['[', '{'])
                && json::check_size(text.as_bytes()).is_ok() =>
        {
            serde_json::from_str(text).unwrap_or(value)
        }
        _ => value,
    }
}

pub fn scalars() -> Vec<Value> {
    ["string", "number", "boolean", "null"]
        .map(|name| json!({"type": name}))
        .into()
}

pub(super) fn schema<'a>(declared: impl Iterator<Item = &'a Argument>) -> Map<String, Value> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for argument in declared {
        properties.insert(argument.name.to_string(), argument.schema());
        if argument.is_required {
            required.push(&*argument.name);
        }
    }
    let mut schema = Map::new();
    schema.insert("type".to_owned(), "object".into());
    schema.insert("properties".to_owned(), properties.into());
    if !required.is_empty() {
        schema.insert("required".to_owned(), required.into());
    }
    schema
}

impl Checked {
    pub(super) fn new(
        tool: &str,
        declared: &[Argument],
        given: Map<String, Value>,
    ) -> Result<Self> {
        let names = || declared.iter().map(|argument| &*argument.name);
        let listing = || format!("{tool} takes: {}.", names().collect::<Vec<_>>().join(", "));
        let mut checked = Map::new();
        for (name, value) in given {
            let Some(argument) = declared.iter().find(|argument| argument.name == name) else {
                let message = format!("{tool} has no argument `{}`.", abbreviate(&name, 100));
                return Err(Error::invalid(
                    message,
                    did_you_mean(&name, names()) + &listing(),
                ));
            };
            let is_blank = value.as_str().is_some_and(|text| text.trim().is_empty());
            // To a named query, empty text is a value like any other.
            let is_value =
                matches!(argument.kind, Kind::Scalar) && argument.schema()["type"] == "string";
            let is_tab = name == "separator" && value == "\t";
            if !value.is_null() && (!is_blank || is_value || is_tab) {
                checked.insert(name, argument.check(value)?);
            }
        }
        for argument in declared {
            if argument.is_required && !checked.contains_key(&*argument.name) {
                return Err(Error::invalid(
                    format!("`{}` is required.", argument.name),
                    listing(),
                ));
            }
        }
        Ok(Self(checked))
    }

    /// About how much memory they take.
    pub(super) fn bytes(&self) -> usize {
        self.0.values().map(json::parsed_bytes).sum()
    }

    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    pub fn take<T: Field>(&mut self, name: &str) -> T {
        match self.0.swap_remove(name) {
            Some(value) => serde_json::from_value(value).expect("a field's kind suits its type"),
            None => T::when_absent().expect("a required argument was checked for"),
        }
    }
}
