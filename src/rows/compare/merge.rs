//! Sorts the entries of both sides, and pairs them.

use std::cmp::Ordering;

use super::ledger::{Entry, Ledger};
use crate::call::Sides;
use crate::rows::values::Row;
use crate::sync::off_thread_if_large;

pub struct Compared {
    pub(super) ledgers: Sides<Ledger>,
    pub(super) differences: Differences,
}

/// Its numbers are positions among a side's sorted entries. Each list is in the order in which its rows came.
#[derive(Default)]
pub(super) struct Differences {
    pub same: u64,
    /// Here, and in the source.
    pub changed: Vec<(u32, u32)>,
    pub only: Sides<Vec<u32>>,
    /// One row of each key that several have.
    pub repeated: Sides<Vec<u32>>,
}

/// The rows that differ, whole.
#[derive(Default)]
pub struct Differing {
    /// Here, and in the source.
    pub changed: Vec<(Row, Row)>,
    pub only: Sides<Vec<Row>>,
}

impl Compared {
    pub(super) async fn of(mut ledgers: Sides<Ledger>) -> Self {
        let rows = ledgers.here.seen.entries.len() + ledgers.source.seen.entries.len();
        let merge = move || {
            ledgers.here.seen.entries.sort_unstable();
            ledgers.source.seen.entries.sort_unstable();
            let differences =
                Differences::of(&ledgers.here.seen.entries, &ledgers.source.seen.entries);
            Self {
                ledgers,
                differences,
            }
        };
        off_thread_if_large(rows, merge).await
    }

    pub fn same(&self) -> u64 {
        self.differences.same
    }

    pub fn changed(&self) -> u64 {
        self.differences.changed.len() as u64
    }

    pub fn only_here(&self) -> u64 {
        self.differences.only.here.len() as u64
    }

    pub fn only_in_source(&self) -> u64 {
        self.differences.only.source.len() as u64
    }

    pub fn has_differences(&self) -> bool {
        self.changed() + self.only_here() + self.only_in_source() > 0
    }

    /// The columns in which a value could not be read exactly.
    pub fn inexact(&self) -> Vec<String> {
        let Sides { here, source } = &self.ledgers;
        here.seen
            .inexact
            .union(&source.seen.inexact)
            .cloned()
            .collect()
    }

    /// The entries of the first differences of each kind. `most_only_here` is for those that only this side has.
    pub(super) fn first_entries(&self, most: usize, most_only_here: usize) -> Sides<Vec<Entry>> {
        let Differences { changed, only, .. } = &self.differences;
        let changed = changed.iter().take(most);
        let here = changed.clone().map(|(here, _)| here);
        let source = changed.map(|(_, source)| source);
        Sides {
            here: entries_at(
                &self.ledgers.here,
                here.chain(only.here.iter().take(most_only_here)),
            ),
            source: entries_at(
                &self.ledgers.source,
                source.chain(only.source.iter().take(most)),
            ),
        }
    }

    /// The rows of those same differences. One that was not kept is left out.
    pub(super) fn first_rows(&self, most: usize, most_only_here: usize) -> Differing {
        let Sides { here, source } = &self.ledgers;
        let Differences { changed, only, .. } = &self.differences;
        let row = |side: &Ledger, at: u32| side.row_of(&side.seen.entries[at as usize]).cloned();
        let both = |&(own, theirs): &(u32, u32)| Some((row(here, own)?, row(source, theirs)?));
        let alone = |side: &Ledger, positions: &[u32], most: usize| {
            positions
                .iter()
                .take(most)
                .filter_map(|&at| row(side, at))
                .collect()
        };
        Differing {
            changed: changed.iter().take(most).filter_map(both).collect(),
            only: Sides {
                here: alone(here, &only.here, most_only_here),
                source: alone(source, &only.source, most),
            },
        }
    }
}

pub(super) fn entries_at<'a>(
    ledger: &Ledger,
    positions: impl Iterator<Item = &'a u32>,
) -> Vec<Entry> {
    positions
        .map(|&at| ledger.seen.entries[at as usize])
        .collect()
}

impl Differences {
    /// Both are sorted.
    fn of(here: &[Entry], source: &[Entry]) -> Self {
        let mut found = Self::default();
        let (mut own, mut theirs) = (0, 0);
        while let Some(key) = least_key(here.get(own), source.get(theirs)) {
            let (own_end, their_end) =
                (end_of_key(here, own, key), end_of_key(source, theirs, key));
            if own_end - own > 1 {
                found.repeated.here.push(own as u32);
            }
            if their_end - theirs > 1 {
                found.repeated.source.push(theirs as u32);
            }
            found.add_key(&here[..own_end], own, &source[..their_end], theirs);
            (own, theirs) = (own_end, their_end);
        }
        let number = |entries: &[Entry], at: u32| entries[at as usize].number;
        found
            .changed
            .sort_unstable_by_key(|&(at, _)| number(here, at));
        found.only.here.sort_unstable_by_key(|&at| number(here, at));
        found
            .only
            .source
            .sort_unstable_by_key(|&at| number(source, at));
        found
    }

    /// Pairs the rows of one key, which run from these positions to the end of each list.
    fn add_key(&mut self, here: &[Entry], mut own: usize, source: &[Entry], mut theirs: usize) {
        let earlier = (self.only.here.len(), self.only.source.len());
        while own < here.len() && theirs < source.len() {
            match here[own].content.cmp(&source[theirs].content) {
                Ordering::Equal => {
                    self.same += 1;
                    own += 1;
                    theirs += 1;
                }
                Ordering::Less => {
                    self.only.here.push(own as u32);
                    own += 1;
                }
                Ordering::Greater => {
                    self.only.source.push(theirs as u32);
                    theirs += 1;
                }
            }
        }
        self.only.here.extend(own as u32..here.len() as u32);
        self.only.source.extend(theirs as u32..source.len() as u32);
        // Where more are left over, nothing says which became which.
        if let (&[own], &[theirs]) = (&self.only.here[earlier.0..], &self.only.source[earlier.1..])
        {
            self.changed.push((own, theirs));
            self.only.here.pop();
            self.only.source.pop();
        }
    }
}

fn least_key(own: Option<&Entry>, theirs: Option<&Entry>) -> Option<u64> {
    own.into_iter().chain(theirs).map(|entry| entry.key).min()
}

fn end_of_key(entries: &[Entry], start: usize, key: u64) -> usize {
    start
        + entries[start..]
            .iter()
            .take_while(|it| it.key == key)
            .count()
}
