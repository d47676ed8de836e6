//! The parts of an `EXEC`.

use std::ops::Range;

use super::extent::Extent;
use crate::tsql::keywords::listed;
use crate::tsql::name::Name;
use crate::tsql::span::Span;
use crate::tsql::tokens::Tokens;

#[derive(Debug)]
pub struct Exec {
    pub callee: Callee,
    /// Whether the `EXEC` is left out, as a batch's first statement may do.
    pub is_bare: bool,
    /// Whether it has `@status =` before the callee.
    pub keeps_status: bool,
    pub arguments: Vec<Argument>,
    /// Whether a `WITH` follows the arguments.
    pub has_options: bool,
}

#[derive(Debug)]
pub enum Callee {
    Procedure(Name),
    /// `EXEC (…)`, which `AT` sends to a linked server.
    Text {
        is_remote: bool,
        /// What it joins with `+`. `None` if it has anything but strings and variables, or anything after them.
        fragments: Option<Vec<Fragment>>,
    },
    /// A variable holds the procedure's name.
    Variable,
    /// `EXECUTE AS`
    Identity {
        is_login: bool,
        is_caller: bool,
    },
}

#[derive(Debug, Clone)]
pub enum Fragment {
    Text(String),
    /// With its `@`.
    Variable(String),
}

#[derive(Debug)]
pub struct Argument {
    /// In lower case, with its `@`.
    pub name: Option<String>,
    pub value: Value,
    pub span: Span,
}

#[derive(Debug)]
pub enum Value {
    Text(String),
    /// A number, a single word, `NULL` or `DEFAULT`.
    Constant,
    /// Or a `?`.
    Variable,
    Other,
}

/// What `sp_rename` is given.
pub struct Rename {
    pub old: String,
    /// The argument that holds the old name.
    pub span: Span,
    pub new: Option<String>,
    /// What it renames, if that is given.
    pub kind: Option<String>,
}

impl Exec {
    pub fn procedure(&self) -> Option<&Name> {
        match &self.callee {
            Callee::Procedure(name) => Some(name),
            _ => None,
        }
    }

    /// The name in lower case, if it starts with `sp_` or `xp_` and is written so that the server looks among its own
    /// procedures first.
    pub fn system_name(&self) -> Option<String> {
        let name = match &self.procedure()?.parts[..] {
            [name] => name,
            [schema, name] if listed(schema, "sys dbo") => name,
            _ => return None,
        };
        let name = name.to_ascii_lowercase();
        (name.starts_with("sp_") || name.starts_with("xp_")).then_some(name)
    }

    /// The argument for a parameter, which is given by its name or at this position.
    pub fn argument(&self, position: usize, parameter: &str) -> Option<&Argument> {
        let mut arguments = self.arguments.iter();
        let named = arguments.find(|it| it.name.as_deref() == Some(parameter));
        named.or(self.arguments.get(position).filter(|it| it.name.is_none()))
    }

    /// Its arguments as those of `sp_rename`. `None` unless each is a plain string.
    pub fn as_rename(&self) -> Option<Rename> {
        const PARAMETERS: [&str; 3] = ["@objname", "@newname", "@objtype"];
        let mut values = [None, None, None];
        for (position, argument) in self.arguments.iter().enumerate() {
            let position = match &argument.name {
                Some(name) => PARAMETERS.iter().position(|known| known == name)?,
                None => position,
            };
            let Value::Text(text) = &argument.value else {
                return None;
            };
            *values.get_mut(position)? = Some((text.clone(), argument.span));
        }
        let [old, new, kind] = values;
        let (old, span) = old?;
        Some(Rename {
            old,
            span,
            new: new.map(|(text, _)| text),
            kind: kind.map(|(text, _)| text),
        })
    }
}

impl Rename {
    /// Whether it says that it renames one of these space-separated kinds.
    pub fn is_of(&self, kinds: &str) -> bool {
        self.kind
            .as_ref()
            .is_some_and(|kind| listed(kind.trim(), kinds))
    }
}

/// The index past the `EXEC` at `keyword`, and past any `@status =`.
pub fn callee_at(tokens: &Tokens, keyword: usize) -> usize {
    let keeps_status = tokens.is_variable(keyword + 1) && tokens.is(keyword + 2, "=");
    keyword + if keeps_status { 3 } else { 1 }
}

/// Reads on from the first word.
pub fn read(extent: &mut Extent, start: usize) -> Exec {
    let tokens = extent.tokens;
    let is_bare = !tokens.is(start, "EXEC EXECUTE");
    let first = if is_bare {
        start
    } else {
        callee_at(tokens, start)
    };
    extent.claim(start);
    extent.take_rest(|_| false);
    let mut list = extent.end..extent.end;
    let callee = if tokens.is(first, "AS") {
        Callee::Identity {
            is_login: tokens.is(first + 1, "LOGIN"),
            is_caller: tokens.is(first + 1, "CALLER"),
        }
    } else if tokens.is(first, "(") {
        Callee::Text {
            is_remote: tokens.find_outermost(first..extent.end, "AT").is_some(),
            fragments: read_fragments(tokens, first..extent.end),
        }
    } else if tokens.is_name(first) || tokens.is(first, ".") {
        let name = Name::read(tokens, first);
        list.start = name.span.end;
        Callee::Procedure(name)
    } else {
        Callee::Variable
    };
    let options = tokens.find_outermost(list.clone(), "WITH");
    let items = tokens.items(list.start..options.unwrap_or(list.end));
    Exec {
        callee,
        is_bare,
        keeps_status: first > start + 1,
        arguments: items
            .into_iter()
            .map(|item| Argument::read(tokens, item))
            .collect(),
        has_options: options.is_some(),
    }
}

fn read_fragments(tokens: &Tokens, group: Range<usize>) -> Option<Vec<Fragment>> {
    let closing = group.end - 1;
    if tokens.after_group(group.start) != group.end || !tokens.is(closing, ")") {
        return None;
    }
    let mut fragments = Vec::new();
    for index in (group.start + 1..group.end).step_by(2) {
        if !tokens.is(index + 1, "+") && index + 1 != closing {
            return None;
        }
        fragments.push(if tokens.is_string(index) {
            Fragment::Text(tokens.string(index))
        } else if tokens.is_variable(index) {
            Fragment::Variable(tokens.text(index).to_owned())
        } else {
            return None;
        });
    }
    Some(fragments)
}

impl Argument {
    fn read(tokens: &Tokens, item: Range<usize>) -> Self {
        let is_named = tokens.is_variable(item.start) && tokens.is(item.start + 1, "=");
        let first = item.start + if is_named { 2 } else { 0 };
        let is_output = tokens.is_variable(first) && tokens.is(first + 1, "OUT OUTPUT");
        let is_signed_number = tokens.is(first, "+ -") && tokens.is_number(first + 1);
        let value = if is_signed_number && item.end == first + 2 {
            Value::Constant
        } else if item.end != first + 1 + usize::from(is_output) {
            Value::Other
        } else if tokens.is_string(first) {
            Value::Text(tokens.string(first))
        } else if tokens.is_number(first)
            || tokens.is_name(first)
            || tokens.is(first, "NULL DEFAULT")
        {
            Value::Constant
        } else if tokens.is_value(first) {
            Value::Variable
        } else {
            Value::Other
        };
        Self {
            name: is_named.then(|| tokens.text(item.start).to_ascii_lowercase()),
            value,
            span: Span::at(first),
        }
    }
}
