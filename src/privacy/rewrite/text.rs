//! A text with the edits that are to be made in it.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::usage::Usage;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::known::Scope;
use crate::privacy::module_text::items;
use crate::privacy::scan::Scan;
use crate::privacy::view::Sources;
use crate::tsql::{MAX_BYTES, TokenKind};

/// One text while it is rewritten.
pub struct Text<'s, 'a> {
    pub scan: &'s Scan<'s>,
    pub scope: Scope<'a>,
    /// `None` for the caller's own.
    pub module: Option<Expansion>,
    /// By the index of the first token that each replaces, with the index after the last.
    pub edits: HashMap<usize, (usize, String)>,
    /// Those that have got a subquery.
    pub sources: Sources,
    /// For the subqueries that cannot take their table's name, by the index of its first token.
    pub aliases: HashMap<usize, String>,
    pub usage: Usage<'s>,
    lowered_names: OnceCell<HashSet<String>>,
}

/// What a use of a view or a function brings into its text.
pub struct Expansion {
    /// The SQL for each parameter, by its name in lower case.
    pub arguments: HashMap<String, String>,
    pub hints: Vec<String>,
}

impl<'s, 'a> Text<'s, 'a> {
    pub fn new(scan: &'s Scan<'s>, scope: Scope<'a>, module: Option<Expansion>) -> Self {
        Self {
            scan,
            scope,
            module,
            edits: HashMap::new(),
            sources: Sources::new(),
            aliases: HashMap::new(),
            usage: Usage::of(scan),
            lowered_names: OnceCell::new(),
        }
    }

    /// The caller's text keeps its lines, so that errors name them. A module's goes on one.
    pub fn render(&self, range: Range<usize>) -> Result<String> {
        let tokens = &self.scan.tokens;
        let mut out = String::new();
        let mut index = range.start;
        while index < range.end {
            if index > range.start && tokens.has_gap_before(index) {
                out += if self.module.is_some() {
                    " "
                } else {
                    tokens.gap_before(index)
                };
            }
            let is_variable = tokens.kind(index) == Some(TokenKind::Variable);
            let expansion = self.module.as_ref().filter(|_| is_variable);
            let argument =
                expansion.and_then(|it| it.arguments.get(&tokens.text(index).to_lowercase()));
            match (self.edits.get(&index), argument) {
                (Some((end, sql)), _) => {
                    out += &format!(" {sql} ");
                    if self.module.is_none() {
                        let replaced = tokens.span(index).start..tokens.span(end - 1).end;
                        out += &"\n".repeat(tokens.line_breaks(replaced) as usize);
                    }
                    index = end - 1;
                }
                (None, Some(sql)) => out += &format!(" {sql} "),
                (None, None) => out += tokens.text(index),
            }
            if out.len() > MAX_BYTES {
                return Err(Cause::TooLarge.into());
            }
            index += 1;
        }
        Ok(out)
    }

    pub fn names(&self, column: &str) -> bool {
        let lowered = || {
            self.scan
                .names()
                .iter()
                .map(|name| name.to_lowercase())
                .collect()
        };
        self.lowered_names
            .get_or_init(lowered)
            .contains(&column.to_lowercase())
    }

    /// With this hint the server writes the values of local variables into the plan, and one of them
    /// is the key. Leaving it out changes no result.
    pub fn drop_recompile_hints(&mut self) {
        let tokens = &self.scan.tokens;
        for option in (0..tokens.len()).filter(|&index| tokens.reads(index, &["OPTION", "("])) {
            let end = tokens.after_group(option + 1);
            let hints = items(tokens, option + 2..end - 1);
            let is_dropped = |hint: &Range<usize>| tokens.is(hint.start, "RECOMPILE");
            let Some(last_kept) = hints.iter().rfind(|hint| !is_dropped(hint)) else {
                self.edits.insert(option, (end, String::new()));
                continue;
            };
            for hint in hints.iter().filter(|hint| is_dropped(hint)) {
                // It takes one of the commas beside it along.
                let (start, end) = if hint.start < last_kept.start {
                    (hint.start, hint.end + 1)
                } else {
                    (hint.start - 1, hint.end)
                };
                self.edits.insert(start, (end, String::new()));
            }
        }
    }
}
