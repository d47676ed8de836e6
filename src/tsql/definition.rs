//! Changes to the stored text of a view, a procedure, a function or a trigger.

use super::edits::{Edits, Layout};
use super::lexer::lex;
use super::name::{Name, ObjectName};
use super::span::Span;
use super::statement::Heading;
use crate::text::same_name;

/// A module's stored text as a `CREATE` or an `ALTER`. That text may still have an old name.
/// Any other text stays as it is.
pub fn with_verb(verb: &str, definition: &str, name: &ObjectName) -> String {
    with_heading(verb, definition, name).unwrap_or_else(|| definition.to_owned())
}

fn with_heading(verb: &str, definition: &str, name: &ObjectName) -> Option<String> {
    let tokens = lex(definition).ok()?;
    let start = tokens.skip(0, ";");
    let subject = Heading::read(&tokens, start)?.end - 1;
    let written = Name::read(&tokens, subject + 1);
    let schemas = written.schema().zip(name.schema.as_deref());
    let is_current =
        same_name(written.last(), &name.name) && schemas.is_some_and(|(a, b)| same_name(a, b));
    let mut edits = Edits::default();
    edits.replace(
        Span::of(start..subject + 1),
        format!("{verb} {}", tokens.text(subject)),
    );
    if !is_current {
        let whole = Span::of(start..written.span.end);
        edits.replace(whole, format!("{verb} {} {name}", tokens.text(subject)));
    }
    Some(edits.print_all(&tokens, Layout::AsWritten))
}

/// A module's text without its `SCHEMABINDING`.
pub fn unbound(text: &str) -> String {
    let Ok(tokens) = lex(text) else {
        return text.to_owned();
    };
    let is_option =
        |&index: &usize| tokens.is(index, "SCHEMABINDING") && tokens.follows(index, "WITH ,");
    let mut edits = Edits::default();
    if let Some(word) = (0..tokens.len()).find(is_option) {
        // It takes along the comma after it, or else the word or comma before it.
        let first = if tokens.is(word + 1, ",") {
            word
        } else {
            word - 1
        };
        edits.replace(Span::of(first..first + 2), "");
    }
    edits.print_all(&tokens, Layout::AsWritten)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schemabinding_is_taken_out_of_its_list() {
        assert_eq!(unbound("VIEW v WITH SCHEMABINDING AS"), "VIEW v  AS");
        assert_eq!(
            unbound("WITH SCHEMABINDING, VIEW_METADATA AS"),
            "WITH  VIEW_METADATA AS"
        );
        assert_eq!(
            unbound("WITH VIEW_METADATA, SCHEMABINDING AS"),
            "WITH VIEW_METADATA AS"
        );
    }
}
