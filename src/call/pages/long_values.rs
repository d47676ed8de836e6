//! Cuts the texts of an item that is too long for a page, and keeps the rest of each for pages of
//! its own. It works on texts as JSON encodes them.

use std::borrow::Cow;

use super::object::{Shape, unquoted};
use crate::json;

/// What a marker takes beside the start of its text.
const MARKER_BYTES: usize = 112;
/// How a value opens that the driver has cut already.
const CUT_OPENING: &str = "{\"cut\":true,\"start\":\"";
const CUT_CLOSING: &str = "\"}";

pub struct LongValues<'a> {
    id: Option<&'a str>,
    pub list: Vec<LongValue<'a>>,
}

pub struct LongValue<'a> {
    text: Cow<'a, str>,
    /// How many bytes of it the marker holds.
    shown: usize,
    /// False if it was longer than a result may be.
    pub is_whole: bool,
}

/// How the names of the pages of the long value with this number start.
pub fn prefix(number: usize) -> String {
    format!("v{number}.")
}

impl LongValue<'_> {
    pub fn rest(&self) -> &str {
        &self.text[self.shown..]
    }
}

impl<'a> LongValues<'a> {
    pub fn new(id: Option<&'a str>) -> Self {
        Self {
            id,
            list: Vec::new(),
        }
    }

    /// The item in at most `room` bytes, with its longest texts cut just enough.
    pub fn fitted(&mut self, item: &'a str, room: usize) -> Cow<'a, str> {
        if item.len() <= room {
            return item.into();
        }
        if let Some(most) = longest_that_fits(text_lengths(item), item.len() - room) {
            return self.with_texts_cut(item, most).into();
        }
        // It has too many values, so its JSON is treated as one text.
        let text = unquoted(&json::encode(item)).to_owned();
        let start_bytes = room.saturating_sub(MARKER_BYTES);
        self.marker(text.into(), start_bytes, true).into()
    }

    fn with_texts_cut(&mut self, value: &'a str, most: usize) -> String {
        if value.len() <= most {
            return value.to_owned();
        }
        if let Some(start) = already_cut(value) {
            return self.marker(start.into(), most - MARKER_BYTES, false);
        }
        match Shape::of(value) {
            Shape::Text(text) => self.marker(text.into(), most - MARKER_BYTES, true),
            Shape::List(items) => {
                let items = items.into_iter().map(|it| self.with_texts_cut(it, most));
                format!("[{}]", items.collect::<Vec<_>>().join(","))
            }
            Shape::Object(fields) => {
                let fields = fields.into_iter().map(|field| {
                    let value = self.with_texts_cut(field.value, most);
                    format!("\"{}\":{value}", field.key)
                });
                format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
            }
            Shape::Atom => value.to_owned(),
        }
    }

    fn marker(&mut self, text: Cow<'a, str>, start_bytes: usize, is_whole: bool) -> String {
        let shown = boundary_within(&text, start_bytes);
        let mut marker = format!("{CUT_OPENING}{}\"", &text[..shown]);
        if is_whole {
            marker += &format!(",\"length\":{}", character_widths(&text).count());
        }
        self.list.push(LongValue {
            text,
            shown,
            is_whole,
        });
        if let Some(id) = self.id {
            marker += &format!(",\"cursor\":\"{id}.{}1\"", prefix(self.list.len()));
        }
        marker + "}"
    }
}

/// The start of a value that the driver has cut.
fn already_cut(value: &str) -> Option<&str> {
    value.strip_prefix(CUT_OPENING)?.strip_suffix(CUT_CLOSING)
}

/// Of each text in the value, as it stands there.
fn text_lengths(value: &str) -> Vec<usize> {
    if already_cut(value).is_some() {
        return vec![value.len()];
    }
    match Shape::of(value) {
        Shape::Text(_) => vec![value.len()],
        Shape::List(items) => items.into_iter().flat_map(text_lengths).collect(),
        Shape::Object(fields) => fields
            .iter()
            .flat_map(|it| text_lengths(it.value))
            .collect(),
        Shape::Atom => Vec::new(),
    }
}

/// The most bytes that any text may keep, if `excess` bytes are to be saved.
fn longest_that_fits(mut lengths: Vec<usize>, excess: usize) -> Option<usize> {
    lengths.sort_unstable_by(|left, right| right.cmp(left));
    let mut total = 0;
    for (position, length) in lengths.iter().enumerate() {
        // The longest texts share alike what is left for them.
        total += length;
        let share = total.saturating_sub(excess) / (position + 1);
        let next = lengths.get(position + 1).copied().unwrap_or(0);
        if share >= next.max(MARKER_BYTES) {
            return Some(share);
        }
    }
    None
}

/// The inside of a JSON string, in slices that are each valid on their own.
pub fn slices(mut text: &str, first_bytes: usize, later_bytes: usize) -> Vec<&str> {
    let mut slices = Vec::new();
    let mut bytes = first_bytes;
    loop {
        let (slice, rest) = text.split_at(boundary_within(text, bytes));
        slices.push(slice);
        if rest.is_empty() {
            return slices;
        }
        text = rest;
        bytes = later_bytes;
    }
}

fn boundary_within(text: &str, bytes: usize) -> usize {
    let mut end = 0;
    for width in character_widths(text) {
        if end + width > bytes {
            break;
        }
        end += width;
    }
    end
}

/// How many bytes each character takes inside a JSON string.
fn character_widths(text: &str) -> impl Iterator<Item = usize> {
    let mut rest = text.as_bytes();
    std::iter::from_fn(move || {
        let width = match rest {
            [] => return None,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            [first, ..] => first.leading_ones().max(1) as usize,
        };
        rest = &rest[width..];
        Some(width)
    })
}
