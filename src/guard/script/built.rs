//! The text that an `EXEC` runs. It is constant, or has variables that each stand for one whole name.

use super::parts::Hole;
use crate::guard::refusal::{Offence, Reason, Verdict};
use crate::guard::strays::Strays;
use crate::tsql::{
    Callee, Edits, Exec, Fragment, Kind, Lead, Outline, Role, Span, Statement, Value, Word,
};

/// Each costs a check on the server, and a pass over the text here.
const MOST_HOLES: usize = 32;

pub struct Built {
    /// With each hole's marker in its places.
    pub text: String,
    pub holes: Vec<Hole>,
    /// How many places that is.
    places: usize,
    /// As `Nested::parameters`.
    pub parameters: Option<(String, String)>,
}

impl Built {
    /// `None` if it calls a procedure other than `sp_executesql`.
    pub fn of(outline: &Outline, statement: &Statement, exec: &Exec) -> Option<Verdict<Self>> {
        let built = match &exec.callee {
            Callee::Text {
                is_remote: true, ..
            } => Err(Reason::LinkedServer),
            _ if exec.keeps_status && exec.procedure().is_none() => Err(Reason::UnreadText),
            Callee::Text { fragments, .. } => Self::joined(fragments.as_deref().unwrap_or(&[])),
            _ if exec.system_name()? == "sp_executesql" => Self::given(outline, statement, exec),
            _ => return None,
        };
        Some(built.map_err(|reason| reason.at(statement.verb)))
    }

    fn joined(fragments: &[Fragment]) -> Result<Self, Reason> {
        if !fragments.iter().any(|it| matches!(it, Fragment::Text(_))) {
            return Err(Reason::UnreadText);
        }
        let mut built = Self::constant("");
        for (position, fragment) in fragments.iter().enumerate() {
            match fragment {
                Fragment::Text(text) => built.text += text,
                Fragment::Variable(variable) => match fragments.get(position + 1) {
                    None => built.add_hole(variable, "")?,
                    Some(Fragment::Text(next)) if !next.is_empty() => {
                        built.add_hole(variable, next)?;
                    }
                    Some(_) => return Err(Reason::NotOneName),
                },
            }
        }
        Ok(built)
    }

    /// `next` is the text that will follow it.
    fn add_hole(&mut self, variable: &str, next: &str) -> Result<(), Reason> {
        let hole = Hole {
            variable: variable.to_owned(),
            is_in_brackets: self.text.ends_with('[') && next.starts_with(']'),
        };
        let is_in_word = |c: char| c.is_alphanumeric() || "_@#$".contains(c);
        let has_other_form = |other: &Hole| other.variable == variable && *other != hole;
        if self.text.ends_with(is_in_word)
            || next.starts_with(is_in_word)
            || self.holes.iter().any(has_other_form)
        {
            return Err(Reason::NotOneName);
        }
        if hole.is_in_brackets {
            self.text += variable;
        } else {
            self.text += &hole.marker();
        }
        self.places += 1;
        if !self.holes.contains(&hole) {
            self.holes.push(hole);
        }
        if self.holes.len() > MOST_HOLES {
            return Err(Reason::UnreadText);
        }
        Ok(())
    }

    /// From the arguments of `sp_executesql`.
    fn given(outline: &Outline, statement: &Statement, exec: &Exec) -> Result<Self, Reason> {
        let is_plain = exec
            .arguments
            .iter()
            .all(|it| !matches!(it.value, Value::Other));
        let string_at = |position: usize, names: &[&str]| {
            let argument = exec.arguments.get(position)?;
            let is_it = argument
                .name
                .as_deref()
                .is_none_or(|it| names.contains(&it));
            match &argument.value {
                Value::Text(text) if is_it => Some((text, argument.span)),
                _ => None,
            }
        };
        let text = string_at(0, &["@stmt", "@statement"]);
        let (text, _) = text
            .filter(|_| is_plain && !exec.keeps_status && !exec.has_options)
            .ok_or(Reason::UnreadText)?;
        let mut built = Self::constant(text);
        if exec.arguments.len() > 1 {
            let (declared, span) = string_at(1, &["@params"]).ok_or(Reason::UnreadText)?;
            let passed = outline.sql(statement.span.after(span));
            built.parameters = Some((checked_declarations(declared)?, passed));
        }
        Ok(built)
    }

    fn constant(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            holes: Vec::new(),
            places: 0,
            parameters: None,
        }
    }

    /// Each hole's places in the outline of its text. Any other name there would pass the guard just as the marker does.
    pub fn checked_places(&self, outline: &Outline) -> Result<Vec<Span>, Option<Offence>> {
        let markers: Vec<String> = self.holes.iter().map(Hole::marker).collect();
        let is_hole = |word: &Word| markers.iter().any(|it| it == outline.text(word.span()));
        let words: Vec<Word> = outline.words(outline.all()).filter(is_hole).collect();
        let written: usize = markers.iter().map(|it| self.text.matches(it).count()).sum();
        // One that is no token stands in a string, a comment or a longer name.
        if words.len() != self.places || written != self.places {
            return Err(None);
        }
        match words
            .iter()
            .find(|&&word| could_reach_further(outline, word))
        {
            Some(word) => Err(Some(Reason::NotOneName.at(word.span()))),
            None => Ok(words.iter().map(|word| word.span()).collect()),
        }
    }
}

/// Whether this name could be a database's, a function's or a CTE's. The guard judges those by what they are called.
fn could_reach_further(outline: &Outline, word: Word) -> bool {
    let span = word.span();
    let mention = outline.mention_around(span);
    let is_table = mention.is_some_and(|it| {
        it.role == Role::Target || (it.role == Role::Other && it.lead != Lead::None)
    });
    let is_object = mention.is_some_and(|it| matches!(it.role, Role::Target | Role::Other));
    let is_called = word.has_parentheses() || mention.is_some_and(|it| it.has_parentheses);
    // A mention leaves out the index of `DROP INDEX schema.table.index`.
    let parts_from_here = match mention {
        Some(it) if it.name.span.first() == span => it.name.parts.len(),
        _ => word.with_later_parts().len(),
    };
    parts_from_here > 2
        || (word.follows_dot() && !is_object)
        || (is_called && !is_table)
        || outline.ctes().iter().any(|cte| cte.name == span)
}

/// The server puts this list before the text, so it could hold statements of its own.
fn checked_declarations(list: &str) -> Result<String, Reason> {
    let outline = Outline::of(&format!("DECLARE {list}")).map_err(|_| Reason::UnreadText)?;
    let is_plain = match outline.statements() {
        [only] => {
            matches!(only.kind, Kind::Variables)
                && only.semicolons.is_empty()
                && Strays::of(&outline).within(outline.all()).is_empty()
                && !outline.has_word("SELECT")
                && !list.to_lowercase().contains("mcp_")
        }
        _ => false,
    };
    let declarations = outline.all().after(outline.all().first());
    let printed = outline.inline_sql(declarations, &Edits::default());
    printed.filter(|_| is_plain).ok_or(Reason::UnreadText)
}
