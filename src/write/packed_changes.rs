//! All the rows that a commit changed in one table. They stay one text, which takes a tenth of the memory of their values.

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::tsql::Action;

pub struct PackedChanges {
    /// Each has its step, its statement and its event, then its values before, and then those after.
    pub lines: String,
    pub values_before: usize,
    pub is_exact: bool,
}

pub struct Change<'a> {
    /// It is the same for the rows of one run of a statement, and grows from one run to the next.
    pub step: u64,
    pub event: Action,
    /// An insert has none, and a delete has no `after`.
    pub before: Option<Values<'a>>,
    pub after: Option<Values<'a>>,
}

/// A part of a line. It serializes as a list of texts and nulls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Values<'a>(&'a str);

impl PackedChanges {
    pub fn count(&self) -> usize {
        self.lines.lines().count()
    }

    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.lines.lines().filter_map(|line| self.change(line))
    }

    fn change<'a>(&self, line: &'a str) -> Option<Change<'a>> {
        let mut parts = line.splitn(4, '\t');
        let step = parts.next()?.trim_matches('"').parse().ok()?;
        let event = event_named(parts.nth(1)?.trim_matches('"'));
        let values = parts.next()?;
        let (before, after) = match self.values_before.checked_sub(1) {
            None => ("", values),
            Some(last) => match values.match_indices('\t').nth(last) {
                Some((tab, _)) => (&values[..tab], &values[tab + 1..]),
                None => (values, ""),
            },
        };
        Some(Change {
            step,
            event,
            before: (event != Action::Insert).then_some(Values(before)),
            after: (event != Action::Delete).then_some(Values(after)),
        })
    }
}

impl Values<'_> {
    /// `None` is NULL.
    pub fn text_at(&self, position: usize) -> Option<String> {
        serde_json::from_str(self.0.split('\t').nth(position)?).ok()?
    }
}

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let list = RawValue::from_string(format!("[{}]", self.0.replace('\t', ",")));
        list.map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// As a capture's clause writes it.
pub(super) fn event_named(name: &str) -> Action {
    match name {
        "INSERT" => Action::Insert,
        "UPDATE" => Action::Update,
        _ => Action::Delete,
    }
}
