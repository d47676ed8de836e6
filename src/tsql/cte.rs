//! The common table expressions after a `WITH`.

use super::span::Span;
use super::tokens::Tokens;

#[derive(Debug, Clone)]
pub struct Cte {
    pub name: Span,
    /// With their parentheses. It is empty if there is no list of columns.
    pub columns: Span,
    /// With its parentheses.
    pub body: Span,
}

/// What a `WITH` brings before its statement.
pub(super) struct CteList {
    pub ctes: Vec<Cte>,
    /// The index after it.
    pub end: usize,
}

impl CteList {
    /// `None` if the `WITH` brings something else, such as hints or options. Any word may be a name
    /// here, so that no list which a server takes is missed.
    pub fn read(tokens: &Tokens, with: usize) -> Option<Self> {
        if !tokens.is(with, "WITH") {
            return None;
        }
        let mut ctes = Vec::new();
        let mut name = with + 1;
        while !tokens.is(name, "( ) ; WITH") && name < tokens.len() {
            let mut end = tokens.after_group(name + 1);
            if tokens.reads(end, &["AS", "("]) {
                let body = Span::of(end + 1..tokens.after_group(end + 1));
                ctes.push(Cte {
                    name: Span::at(name),
                    columns: Span::of(name + 1..end),
                    body,
                });
                end = body.end;
            } else if !is_setting(tokens, name, end) {
                return None;
            }
            if !tokens.is(end, ",") {
                let has_verb = tokens.is(end, "SELECT INSERT UPDATE DELETE MERGE (");
                return has_verb.then_some(Self { ctes, end });
            }
            name = end + 1;
        }
        None
    }
}

/// Whether the item is one like `XMLNAMESPACES (…)`. Before a comma any word may be, since options such as
/// `WITH LOG` have no parentheses there.
fn is_setting(tokens: &Tokens, name: usize, end: usize) -> bool {
    let is_known = tokens.is(name, "XMLNAMESPACES CHANGE_TRACKING_CONTEXT");
    end > name + 1 && (is_known || tokens.is(end, ","))
}
