//! Cuts a reply into pages of valid JSON, each within the byte limit. All are made at once and kept
//! as a handle, so that a cursor never holds a socket or a lock.

mod layout;
mod long_values;
mod object;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use self::long_values::{LongValue, LongValues, slices};
use self::object::{add_field, closed, fields};
use super::reply::{CUT_VALUES, Document};
use crate::actors::{Cache, Handle, HandleKey, HandleKind, StoreError};
use crate::error::{Code, Error, Result};
use crate::identity::{Caller, unguessable_id};
use crate::json;
use crate::sync::{off_thread, off_thread_if_large};
use crate::text::abbreviate;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
/// For a page's own notice and cursor.
const RESERVED_BYTES: usize = 400;
const CAUSE_BYTES: usize = 150;
const FIRST: &str = "1";

/// A page's name within its reply, and its JSON.
type Page = (String, String);
/// The id under which the pages are kept, or why they are not.
type HandleId<'a> = Result<&'a str, &'a StoreError>;

/// The first page. Any others are kept for the caller.
pub(super) async fn first(
    document: Document,
    max_bytes: usize,
    caller: &Caller,
    cache: &Cache,
) -> String {
    if let Some(page) = whole(&document, max_bytes) {
        return page;
    }
    let key = HandleKey::new(caller, HandleKind::Pages);
    let document = Arc::new(document);
    let splitting = {
        let (document, id) = (document.clone(), key.id.clone());
        move || split(&document, max_bytes, Ok(&id))
    };
    let pages = off_thread_if_large(document.body.len(), splitting).await;
    let parts: HashMap<_, _> = pages.into_iter().collect();
    let first = parts[FIRST].clone();
    let handle = Handle {
        parts,
        lifetime: LIFETIME,
    };
    match cache.put(&key, handle).await {
        Ok(()) => first,
        // A write has been made by now, so this cannot be an error.
        Err(error) => {
            off_thread(move || split(&document, max_bytes, Err(&error)).swap_remove(0).1).await
        }
    }
}

/// Every page, one to a line.
pub(super) fn all(document: &Document, max_bytes: usize) -> String {
    whole(document, max_bytes).unwrap_or_else(|| {
        let pages = split(document, max_bytes, Ok(&unguessable_id()));
        let lines: Vec<String> = pages.into_iter().map(|(_, page)| page).collect();
        lines.join("\n")
    })
}

/// Keeps pages that are already made. Each one's cursor is the id that this gives, a dot, and its number from 1.
pub async fn keep(pages: Vec<String>, caller: &Caller, cache: &Cache) -> Result<String> {
    let key = HandleKey::new(caller, HandleKind::Pages);
    let names = (1..).map(|number: usize| number.to_string());
    let handle = Handle {
        parts: names.zip(pages).collect(),
        lifetime: LIFETIME,
    };
    cache.put(&key, handle).await?;
    Ok(key.id)
}

pub async fn at_cursor(cursor: &str, caller: &Caller, cache: &Cache) -> Result<String> {
    let (id, name) = cursor.split_once('.').unwrap_or((cursor, FIRST));
    let page = cache
        .get(&HandleKey::of(caller, HandleKind::Pages, id), name)
        .await?;
    page.ok_or_else(|| {
        let minutes = LIFETIME.as_secs() / 60;
        Error::new(
            Code::NotFound,
            "This cursor is unknown or has expired.",
            format!(
                "Pages are kept for {minutes} minutes, while there is room. Repeat the first call."
            ),
        )
    })
}

fn whole(document: &Document, max_bytes: usize) -> Option<String> {
    let body = &document.body;
    // Fields that are null will be left out.
    if body.len() > max_bytes + RESERVED_BYTES {
        return None;
    }
    let mut page = opening(document.committed, &document.notices.join(" "), None);
    page.reserve(body.len());
    for field in fields(body) {
        add_field(&mut page, field.key, field.value);
    }
    let page = closed(page);
    (page.len() <= max_bytes).then_some(page)
}

/// Pages that cannot be kept have no cursor.
fn split(document: &Document, max_bytes: usize, id: HandleId) -> Vec<Page> {
    let mut notices = document.notices.join(" ");
    let room = max_bytes.saturating_sub(json::encode(&notices).len() + RESERVED_BYTES);
    let mut long_values = LongValues::new(id.ok());
    let bodies = layout::bodies(&document.body, room.max(max_bytes / 4), &mut long_values);
    if !long_values.list.is_empty() && !notices.contains(CUT_VALUES) {
        notices = format!("{notices} {CUT_VALUES}");
    }

    let mut pages = Vec::new();
    let series = Series {
        id,
        prefix: String::new(),
        committed: document.committed,
        notices: notices.trim(),
    };
    series.add(bodies, &mut pages);
    for (value, number) in long_values.list.iter().zip(1..) {
        let series = Series {
            id,
            prefix: long_values::prefix(number),
            committed: None,
            notices: "",
        };
        series.add(text_bodies(value, max_bytes - RESERVED_BYTES), &mut pages);
    }
    pages
}

fn text_bodies(value: &LongValue, room: usize) -> Vec<String> {
    let mut bodies = Vec::new();
    for slice in slices(value.rest(), room, room) {
        let mut body = String::new();
        add_field(&mut body, "text", &format!("\"{slice}\""));
        if !value.is_whole {
            add_field(&mut body, "truncated", "true");
        }
        bodies.push(body);
    }
    bodies
}

/// Pages that lead from one to the next.
struct Series<'a> {
    id: HandleId<'a>,
    /// Of each page's name, before its number.
    prefix: String,
    committed: Option<bool>,
    notices: &'a str,
}

impl Series<'_> {
    fn add(&self, bodies: Vec<String>, pages: &mut Vec<Page>) {
        let Self {
            prefix, notices, ..
        } = self;
        let count = bodies.len();
        for (body, number) in bodies.into_iter().zip(1..) {
            let (place, cursor) = match self.id {
                _ if number == count => (String::new(), None),
                Ok(id) => (
                    format!("Page {number} of {count}: pass `cursor` to mssql_next_page for more."),
                    Some(format!("{id}.{prefix}{}", number + 1)),
                ),
                Err(error) => (
                    format!("Page {number} of {count}: {}", why_not_kept(error)),
                    None,
                ),
            };
            let notice = format!("{place} {notices}");
            let page = opening(self.committed, notice.trim(), cursor) + &body;
            pages.push((format!("{prefix}{number}"), closed(page)));
        }
    }
}

fn why_not_kept(error: &StoreError) -> String {
    match error {
        StoreError::TooLarge { .. } => "the others are too large to keep. Ask for less.".to_owned(),
        StoreError::Full | StoreError::Unavailable { .. } => {
            let cause = abbreviate(&error.to_string(), CAUSE_BYTES);
            format!(
                "the others could not be kept, since {cause}. Try again later, or ask for less."
            )
        }
    }
}

fn opening(committed: Option<bool>, notice: &str, cursor: Option<String>) -> String {
    let mut page = String::from("{");
    if let Some(committed) = committed {
        add_field(&mut page, "committed", &json::encode(&committed));
    }
    if !notice.is_empty() {
        add_field(&mut page, "notice", &json::encode(notice));
    }
    if let Some(cursor) = cursor {
        add_field(&mut page, "cursor", &json::encode(&cursor));
    }
    page
}
