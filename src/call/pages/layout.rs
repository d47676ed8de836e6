//! Shares an object's fields out over pages. Short values are repeated on each, and lists and texts
//! continue from one to the next.

use std::borrow::Cow;

use super::long_values::{LongValues, slices};
use super::object::{Field, Shape, add_field, closed, fields};

/// A key with its quotes, its colon, its brackets and its comma.
const KEY_BYTES: usize = 32;
/// These continue from page to page even when they are short, so that a reader can join them.
const TEXTS: [&str; 3] = ["definition", "xml", "join"];
/// Lists of arrays, which mean nothing without `columns`.
const ROW_LISTS: [&str; 3] = ["rows", "before", "after"];
/// An item of this list that is too long for a page is split as a reply is.
const RESULT_SETS: &str = "more_results";

/// The fields of each page so far.
struct Bodies {
    filled: Vec<String>,
    current: String,
    room: usize,
}

/// The fields of each page, in at most `room` bytes.
pub fn bodies<'a>(object: &'a str, room: usize, long_values: &mut LongValues<'a>) -> Vec<String> {
    let fields = fields(object);
    let has_rows = fields.iter().any(|field| ROW_LISTS.contains(&field.key));
    share_out(fields, room, has_rows, long_values)
}

fn share_out<'a>(
    fields: Vec<Field<'a>>,
    room: usize,
    repeats_columns: bool,
    long_values: &mut LongValues<'a>,
) -> Vec<String> {
    let mut repeated = String::new();
    let mut flowing = Vec::new();
    for field in fields {
        let Field { key, value } = field;
        let may_repeat = if value.starts_with('[') {
            repeats_columns && key == "columns"
        } else {
            value == "null" || !TEXTS.contains(&key)
        };
        if may_repeat && repeated.len() + value.len() <= room / 3 {
            add_field(&mut repeated, key, value);
        } else {
            flowing.push(field);
        }
    }
    // Short sections, such as a table's keys, should not wait behind a long one.
    flowing.sort_by_key(|field| field.value.len() > room / 8);

    let mut bodies = Bodies {
        filled: Vec::new(),
        current: String::new(),
        room: room - repeated.len(),
    };
    for field in flowing {
        bodies.add(field, long_values);
    }
    bodies.turn_page();
    let filled = bodies.filled.into_iter();
    filled.map(|body| format!("{repeated}{body}")).collect()
}

impl Bodies {
    fn add<'a>(&mut self, Field { key, value }: Field<'a>, long_values: &mut LongValues<'a>) {
        let most = self.room - KEY_BYTES - 1;
        match Shape::of(value) {
            Shape::Text(text) => self.add_text(key, text),
            Shape::List(items) => {
                let mut fitted = Vec::with_capacity(items.len());
                for item in items {
                    if key == RESULT_SETS && item.len() > most {
                        let parts = share_out(fields(item), most - 2, false, long_values);
                        fitted.extend(parts.iter().map(|body| closed(format!("{{{body}")).into()));
                    } else {
                        fitted.push(long_values.fitted(item, most));
                    }
                }
                self.add_list(key, &fitted);
            }
            Shape::Object(_) | Shape::Atom => {
                let value = long_values.fitted(value, most);
                self.make_room(value.len());
                add_field(&mut self.current, key, &value);
            }
        }
    }

    /// For a value under a new key.
    fn left(&self) -> usize {
        self.room.saturating_sub(self.current.len() + KEY_BYTES)
    }

    fn turn_page(&mut self) {
        self.filled.push(std::mem::take(&mut self.current));
    }

    fn make_room(&mut self, bytes: usize) {
        if bytes > self.left() && !self.current.is_empty() {
            self.turn_page();
        }
    }

    fn add_list(&mut self, key: &str, mut items: &[Cow<str>]) {
        while let Some(first) = items.first() {
            self.make_room(first.len() + 1);
            let mut count = 1;
            let mut bytes = first.len() + 1;
            while let Some(next) = items.get(count)
                && bytes + next.len() < self.left()
            {
                count += 1;
                bytes += next.len() + 1;
            }
            let (fitting, rest) = items.split_at(count);
            add_field(&mut self.current, key, &format!("[{}]", fitting.join(",")));
            if !rest.is_empty() {
                self.turn_page();
            }
            items = rest;
        }
    }

    /// `text` is the inside of a JSON string.
    fn add_text(&mut self, key: &str, text: &str) {
        self.make_room(text.len().min(self.room / 8));
        for (position, slice) in slices(text, self.left(), self.room - KEY_BYTES)
            .into_iter()
            .enumerate()
        {
            if position > 0 {
                self.turn_page();
            }
            add_field(&mut self.current, key, &format!("\"{slice}\""));
        }
    }
}
