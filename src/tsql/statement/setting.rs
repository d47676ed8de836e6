//! What a `SET` does to its session.

use std::ops::Range;

use crate::tsql::name::Name;
use crate::tsql::tokens::Tokens;

/// Every name is in upper case.
#[derive(Debug)]
pub enum Setting {
    /// `a, b, c ON`
    Switches {
        names: Vec<String>,
        is_on: bool,
    },
    /// `STATISTICS a, b ON`
    Statistics {
        names: Vec<String>,
        is_on: bool,
    },
    Isolation(Isolation),
    IdentityInsert {
        table: Name,
        is_on: bool,
    },
    /// An option with one word or value, such as `DATEFIRST 1`.
    Value {
        name: String,
        value: String,
    },
    Unknown,
}

/// From the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    Snapshot,
    RepeatableRead,
    Serializable,
}

const LEVELS: [(&[&str], Isolation); 5] = [
    (&["READ", "UNCOMMITTED"], Isolation::ReadUncommitted),
    (&["READ", "COMMITTED"], Isolation::ReadCommitted),
    (&["SNAPSHOT"], Isolation::Snapshot),
    (&["REPEATABLE", "READ"], Isolation::RepeatableRead),
    (&["SERIALIZABLE"], Isolation::Serializable),
];

impl Isolation {
    pub fn statement(self) -> String {
        let (words, _) = LEVELS[self as usize];
        format!("SET TRANSACTION ISOLATION LEVEL {}", words.join(" "))
    }
}

impl Setting {
    /// `words` are all that follow the `SET`.
    pub(super) fn read(tokens: &Tokens, words: Range<usize>) -> Self {
        Self::known(tokens, words).unwrap_or(Self::Unknown)
    }

    fn known(tokens: &Tokens, words: Range<usize>) -> Option<Self> {
        let Range { start, end } = words;
        let last = end - 1;
        let is_on = tokens.is(last, "ON");
        let is_switched = tokens.is(last, "ON OFF");
        let upper = |index| tokens.text(index).to_ascii_uppercase();
        let names_from = |first: usize| -> Option<Vec<String>> {
            let items = tokens.items(first..last);
            let is_list = !items.is_empty() && items.iter().all(|item| item.len() == 1);
            is_list.then(|| items.iter().map(|item| upper(item.start)).collect())
        };
        if tokens.reads(start, &["TRAN TRANSACTION", "ISOLATION", "LEVEL"]) {
            let is_level =
                |words: &[&str]| start + 3 + words.len() == end && tokens.reads(start + 3, words);
            let (_, level) = LEVELS.iter().find(|(words, _)| is_level(words))?;
            Some(Self::Isolation(*level))
        } else if is_switched && tokens.is(start, "IDENTITY_INSERT") {
            let table = Name::read(tokens, start + 1);
            (table.span.end == last).then_some(Self::IdentityInsert { table, is_on })
        } else if is_switched && tokens.is(start, "STATISTICS") {
            names_from(start + 1).map(|names| Self::Statistics { names, is_on })
        } else if is_switched {
            names_from(start).map(|names| Self::Switches { names, is_on })
        } else {
            let has_one_value =
                last == start + 1 && (tokens.is_name(last) || tokens.is_value(last));
            has_one_value.then(|| Self::Value {
                name: upper(start),
                value: upper(last),
            })
        }
    }
}
