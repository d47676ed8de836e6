//! Names and expressions as a plan writes them, shortened for a reply.

use super::xml::Element;
use crate::text::{abbreviate, one_line};
use crate::tsql::quote_if_needed;

const EXPRESSION_BYTES: usize = 300;
/// How much of an expression is read. Shortening its names can leave a small part of it.
const SCANNED_BYTES: usize = 8 * EXPRESSION_BYTES;

/// The table that an element names in its `Schema` and `Table` attributes.
pub fn table_name(object: Element) -> String {
    ["Schema", "Table"]
        .into_iter()
        .filter_map(|part| object.attribute(part))
        .map(plain)
        .collect::<Vec<_>>()
        .join(".")
}

/// A name as a plan writes it, without its brackets.
pub fn unquoted(name: &str) -> String {
    match name
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(inner) => inner.replace("]]", "]"),
        None => name.to_owned(),
    }
}

/// A name with brackets only if it needs them.
pub fn plain(name: &str) -> String {
    quote_if_needed(&unquoted(name))
}

/// Shortens `[Shop].[dbo].[Orders].[Id] as [o].[Id]` to `[o].[Id]`, and
/// `[Shop].[dbo].[Orders].[Id]` to `[Orders].[Id]`.
pub fn readable(expression: &str) -> String {
    let mut rest = &expression[..expression.floor_char_boundary(SCANNED_BYTES)];
    let is_cut = rest.len() < expression.len();
    let mut short = String::new();
    while let Some(start) = rest.find(['[', '\'']) {
        short += &rest[..start];
        rest = &rest[start..];
        if rest.starts_with('\'') {
            short += take_quoted(&mut rest, '\'');
            continue;
        }
        let mut parts = vec![take_quoted(&mut rest, ']')];
        while rest.starts_with(".[") {
            rest = &rest[".".len()..];
            parts.push(take_quoted(&mut rest, ']'));
        }
        if rest.starts_with(" as [") {
            // The alias that follows takes the place of the name.
            rest = &rest[" as ".len()..];
        } else {
            short += &parts[parts.len().saturating_sub(2)..].join(".");
        }
    }
    short += rest;
    if is_cut {
        short.push('…');
    }
    abbreviate(&one_line(&short), EXPRESSION_BYTES)
}

/// Takes from `rest` its opening quote and all up to `closer`, or to the end if there is none.
fn take_quoted<'a>(rest: &mut &'a str, closer: char) -> &'a str {
    let end = rest[1..].find(closer).map_or(rest.len(), |at| at + 2);
    let (quoted, after) = rest.split_at(end);
    *rest = after;
    quoted
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn expressions_lose_their_long_names_and_keep_their_strings() {
        assert_eq!(
            readable("[S].[dbo].[Orders].[Id] as [o].[Id]=[S].[dbo].[Lines].[Id]"),
            "[o].[Id]=[Lines].[Id]"
        );
        assert_eq!(
            readable("[S].[dbo].[T].[a] like N'[x].[y].[z]' AND [@p1]>(1"),
            "[T].[a] like N'[x].[y].[z]' AND [@p1]>(1"
        );
        assert_eq!(readable("[open"), "[open");
    }
}
