//! What a program prints among its rows: the header again, and sqlcmd's rule and count.

use super::cell::Cell;
use super::footer::is_count_text;
use super::header::Heading;
use super::row_set::RowSet;
use crate::text::same_name;

/// What becomes of a row that only looks like a heading.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubtful {
    Skip,
    /// A table of nothing but text could really hold such a row, so there it is only named.
    Keep,
}

pub struct Headings<'a> {
    header: &'a [Heading],
    doubtful: Doubtful,
    follows_header: bool,
    pub skipped: RowSet,
    kept: RowSet,
}

impl<'a> Headings<'a> {
    pub fn new(header: &'a [Heading], doubtful: Doubtful) -> Self {
        Self {
            header,
            doubtful,
            follows_header: true,
            skipped: RowSet::default(),
            kept: RowSet::default(),
        }
    }

    /// Takes note of the next row, and says whether it counts as data.
    pub fn admit(&mut self, number: u32, cells: &[Cell]) -> bool {
        let all = |test: fn(&str, &str) -> bool| {
            cells
                .iter()
                .zip(self.header)
                .all(|(cell, Heading { name, .. })| match cell {
                    Cell::Text(text) => test(text.trim().trim_start_matches('\u{feff}'), name),
                    _ => false,
                })
        };
        let is_header = all(same_name);
        let is_rule = self.follows_header && all(|text, _| is_dashes(text));
        // sqlcmd draws a dash under each character of a name.
        let is_whole_rule = is_rule && all(|text, name| text.len() >= name.chars().count());
        let is_count = all(|text, _| is_count_text(text));
        self.follows_header = is_header;
        if !(is_header || is_rule || is_count) {
            true
        } else if self.doubtful == Doubtful::Keep && !is_whole_rule {
            self.kept.add(number);
            true
        } else {
            self.skipped.add(number);
            false
        }
    }

    pub fn notices(&self) -> Vec<String> {
        let Self { skipped, kept, .. } = self;
        let mut notices = Vec::new();
        if !skipped.is_empty() {
            notices.push(format!(
                "Rows that repeat the header, underline it or count the rows were skipped: {skipped}."
            ));
        }
        if !kept.is_empty() {
            notices.push(format!(
                "These rows seem to repeat the header, underline it or count the rows, but fit the table \
                 and are imported: {kept}. If they are not data, delete them from the file."
            ));
        }
        notices
    }
}

fn is_dashes(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte == b'-')
}
