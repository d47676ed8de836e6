//! The TOML file as it was written, so that a mistake can be given its line.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value as Json;
use toml::Spanned;

use crate::error::Error;

pub(super) type Table<T> = BTreeMap<Spanned<String>, T>;

pub(super) struct File<'a> {
    pub name: String,
    pub text: &'a str,
    /// The position of each line break.
    breaks: Vec<usize>,
}

impl<'a> File<'a> {
    pub fn new(path: &Path, text: &'a str) -> Self {
        Self {
            name: path.display().to_string(),
            text,
            breaks: text.match_indices('\n').map(|(at, _)| at).collect(),
        }
    }

    pub fn line(&self, at: usize) -> usize {
        1 + self.breaks.partition_point(|&line_break| line_break < at)
    }

    pub fn place(&self, at: usize) -> String {
        format!("{}, line {}", self.name, self.line(at))
    }

    pub fn mistake(&self, at: usize, problem: &str) -> Error {
        mistake(&self.place(at), problem)
    }
}

pub(super) fn mistake(place: &str, problem: &str) -> Error {
    Error::invalid(
        match problem.ends_with(['.', '?']) {
            true => format!("{place}: {problem}"),
            false => format!("{place}: {problem}."),
        },
        "docs/TEAMS.md describes this part of the file.",
    )
}

pub(super) fn to_json(value: toml::Value) -> Json {
    match value {
        toml::Value::Datetime(moment) => moment.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
        other => serde_json::to_value(other).unwrap_or_default(),
    }
}
