//! Where the parts of an INSERT, UPDATE, DELETE or MERGE are among its tokens.

use crate::guard::refusal::Refuse;
use std::ops::Range;

use super::{Action, OwnOutput, Selection};
use crate::guard::read::local_tables::{is_local, is_ordinary};
use crate::guard::references::{self, Allowlist, TableReference};
use crate::guard::refusal::{Reason, Result};
use crate::guard::statements;
use crate::text::same_name;
use crate::tsql::{ObjectName, quote};
use crate::tsql::{Tokens, before};

/// Token indexes of a statement's parts.
pub struct Shape {
    pub action: Action,
    pub verb: usize,
    pub has_top: bool,
    pub target: ObjectName,
    /// The target with its hints.
    pub source: Range<usize>,
    /// Just after the target, its hints and an INSERT's column list.
    pub body: usize,
    pub end: usize,
}

impl Shape {
    pub fn read(tokens: &Tokens, allowlist: Allowlist) -> Result<Self> {
        let verb = statements::verb_of(tokens, 0);
        let Some(action) = action_at(tokens, verb) else {
            return Err(tokens.refuse(verb, Reason::NotOneWrite));
        };
        let has_top = tokens.reads(verb + 1, &["TOP", "("]);
        let after_top = if has_top {
            tokens.skip(tokens.after_group(verb + 2), "PERCENT")
        } else {
            verb + 1
        };
        let target_at = tokens.skip_one(after_top, "INTO FROM");
        let (target, mut body) = references::object_name(tokens, target_at, allowlist)?;
        if tokens.reads(body, &["WITH", "("]) {
            body = tokens.after_group(body + 1);
        }
        let source = target_at..body;
        if action == Action::Insert
            && tokens.is(body, "(")
            && !tokens.is(tokens.skip(body, "("), "SELECT")
        {
            body = tokens.after_group(body);
        }
        Ok(Self {
            action,
            verb,
            has_top,
            target,
            source,
            body,
            end: tokens.len(),
        })
    }

    pub fn refuse_other_statements(&self, tokens: &Tokens) -> Result<()> {
        statements::refuse_others(
            tokens,
            0..self.end,
            |index| tokens.refuse(index, Reason::NotOneWrite),
            |index| self.owns_keyword(tokens, index),
        )?;
        let source = self.source_of_rows(tokens);
        for index in self.verb..self.end {
            let starts_query = (tokens.is(index, "SELECT")
                && !statements::continues_query(tokens, index))
                || statements::opens_second_query(tokens, index);
            if starts_query && Some(index) != source {
                return Err(tokens.refuse(index, Reason::SecondStatement));
            }
        }
        Ok(())
    }

    /// Whether a word that could start another statement belongs to this statement's grammar.
    fn owns_keyword(&self, tokens: &Tokens, index: usize) -> bool {
        let is_outermost = tokens.depth(index) == 0;
        let is_into_target =
            is_outermost && tokens.is(index, "INTO") && (self.verb..self.body).contains(&index);
        // A CTE could take a local table's name, and lead to a real one.
        let hides_table = |at| {
            tokens.depth(at) == 0 && tokens.is_name(at) && !tokens.name(at).starts_with(is_ordinary)
        };
        let stores_locally = is_outermost
            && tokens.is(index, "INTO")
            && is_local(tokens, index + 1)
            && tokens.find(self.body..index, "OUTPUT").is_some()
            && !(0..self.verb).any(hides_table);
        let is_set_clause =
            self.action == Action::Update && index == self.body && tokens.is(index, "SET");
        let is_merge_clause = self.action == Action::Merge
            && is_outermost
            && (tokens.reads(before(index, 1), &["THEN", "INSERT UPDATE DELETE"])
                || tokens.reads(before(index, 2), &["THEN", "UPDATE", "SET"]));
        index == self.verb
            || tokens.is(index, "HOLDLOCK")
            || is_into_target
            || stores_locally
            || is_set_clause
            || is_merge_clause
    }

    /// Where the query or values that feed an INSERT or a MERGE start.
    fn source_of_rows(&self, tokens: &Tokens) -> Option<usize> {
        match self.action {
            Action::Insert if tokens.is(self.body, "OUTPUT") => {
                tokens.find_outermost(self.body, "SELECT VALUES")
            }
            Action::Insert => Some(self.body),
            Action::Merge => Some(tokens.find_outermost(self.body, "USING")? + 1),
            Action::Update | Action::Delete => None,
        }
    }

    /// Whether a WHERE or a join picks the rows, in the statement or in the CTE that it writes to.
    pub fn is_filtered(&self, tokens: &Tokens, cte: Option<Range<usize>>) -> bool {
        tokens.find_outermost(self.body, "WHERE ON").is_some()
            || cte.is_some_and(|body| tokens.find(body, "WHERE ON").is_some())
    }

    /// The target, or the table that it is an alias of: `UPDATE o SET … FROM Orders o` writes to
    /// Orders.
    pub fn behind_alias(&self, tokens: &Tokens, tables: &[TableReference]) -> ObjectName {
        let may_be_alias =
            self.target.schema.is_none() && matches!(self.action, Action::Update | Action::Delete);
        if may_be_alias {
            for table in tables {
                if let Some(alias) = &table.alias
                    && same_name(alias, &self.target.name)
                    && self.is_own_source(tokens, table.index)
                {
                    return table.name.clone();
                }
            }
        }
        self.target.clone()
    }

    /// Whether a source belongs to the statement itself, if only through a join in parentheses.
    /// The aliases in a subquery mean nothing outside it.
    pub fn is_own_source(&self, tokens: &Tokens, index: usize) -> bool {
        let mut depth = tokens.depth(index);
        for at in (self.body..index).rev() {
            if tokens.depth(at) < depth {
                depth = tokens.depth(at);
                if !tokens.follows(at, "FROM JOIN APPLY , (") {
                    return false;
                }
            } else if tokens.depth(at) == depth && tokens.is(at, "SELECT") {
                return false;
            }
        }
        index >= self.body
    }

    /// Whether the target is the alias of a derived table.
    pub fn is_derived_table(&self, tokens: &Tokens) -> bool {
        let is_its_alias = |index: usize| {
            let alias = tokens.skip_one(index + 1, "AS");
            tokens.is(index, ")")
                && tokens.is_name(alias)
                && same_name(&tokens.name(alias), &self.target.name)
                && self.is_own_source(tokens, index)
        };
        self.action != Action::Insert && (self.body..self.end).any(is_its_alias)
    }

    pub fn may_use_sequence(&self, tokens: &Tokens) -> bool {
        let source = self.source_of_rows(tokens);
        source.is_some_and(|start| tokens.is(start, "VALUES DEFAULT"))
            || (0..self.end).any(|index| tokens.reads(index, &["NEXT", "VALUE", "FOR"]))
    }

    pub fn events(&self, tokens: &Tokens) -> Vec<Action> {
        if self.action != Action::Merge {
            return vec![self.action];
        }
        let clauses = (self.body..self.end).filter(|&index| tokens.follows(index, "THEN"));
        clauses
            .filter_map(|index| action_at(tokens, index))
            .collect()
    }

    pub fn own_output(&self, tokens: &Tokens) -> Option<OwnOutput> {
        let output = tokens.find_outermost(self.body, "OUTPUT")?;
        Some(match tokens.find_outermost(output, "INTO") {
            Some(_) => OwnOutput::Stored,
            None => OwnOutput::Returned,
        })
    }

    /// Where an `OUTPUT … INTO` clause can go.
    pub fn output_place(&self, tokens: &Tokens) -> usize {
        let ahead_of = |words| tokens.find_outermost(self.body, words).unwrap_or(self.end);
        match self.action {
            Action::Insert | Action::Delete => self.body,
            Action::Update => {
                let clause = own_from(tokens, self.body).unwrap_or(self.end);
                clause.min(ahead_of("OUTPUT WHERE OPTION"))
            }
            Action::Merge => ahead_of("OUTPUT OPTION"),
        }
    }

    pub fn inserted_columns(&self, tokens: &Tokens) -> Option<Vec<String>> {
        let list = match self.action {
            Action::Merge => tokens.find_outermost(self.body, "INSERT")? + 1,
            _ => self.source.end,
        };
        if tokens.reads(list, &["DEFAULT", "VALUES"]) {
            return Some(Vec::new());
        }
        let has_list = tokens.is(list, "(") && tokens.is_name(list + 1);
        let names = (list..tokens.after_group(list)).filter(|&index| tokens.is_name(index));
        has_list.then(|| names.map(|index| tokens.name(index)).collect())
    }

    pub fn updated_columns(&self, tokens: &Tokens, end: usize) -> Vec<String> {
        let first = tokens.find_outermost(self.body, "SET").unwrap_or(end);
        let mut names = Vec::new();
        for index in (first..end).filter(|&at| tokens.depth(at) == 0 && tokens.is_name(at)) {
            let (parts, after) = tokens.dotted_name(index);
            // `SET @variable = column = value` sets the column too.
            let is_chained = tokens.follows(index, "=") && tokens.is(after, "= + - * / % & ^ |");
            let follows_variable = tokens.text(before(index, 2)).starts_with('@');
            if tokens.follows(index, "SET ,") || (is_chained && follows_variable) {
                names.extend(parts);
            }
        }
        names
    }

    pub fn selection(
        &self,
        tokens: &Tokens,
        sent: &Tokens,
        tables: &[TableReference],
    ) -> Option<Selection> {
        if self.has_top || self.action == Action::Merge {
            return None;
        }
        let end = tokens
            .find_outermost(self.body, "OPTION")
            .unwrap_or(self.end);
        let target = sent.excerpt(self.source.clone());
        let mut joined_as = None;
        let source = if self.action == Action::Insert {
            let rows = sent.excerpt(self.source_of_rows(tokens)?..end);
            let columns = sent.excerpt(self.source.end..self.body);
            format!("({rows}) AS mcp_source {columns}")
        } else if let Some(from) = own_from(tokens, self.body) {
            let is_target = |table: &&TableReference| {
                let mut names = table.alias.iter().chain([&table.name.name]);
                table.index > from
                    && names.any(|name| same_name(name, &self.target.name))
                    && self.is_own_source(tokens, table.index)
            };
            let listed = tables.iter().find(is_target);
            let alias = listed.and_then(|table| table.alias.as_ref());
            joined_as = Some(quote(alias.unwrap_or(&self.target.name)));
            let rest = sent.excerpt(from + 1..end);
            match listed {
                Some(_) => rest.to_owned(),
                None => format!("{target}, {rest}"),
            }
        } else {
            let filter = tokens.find_outermost(self.body, "WHERE").unwrap_or(end);
            format!("{target} {}", sent.excerpt(filter..end))
        };
        Some(Selection {
            ctes: sent.excerpt(0..self.verb).to_owned(),
            source,
            joined_as,
        })
    }
}

fn action_at(tokens: &Tokens, index: usize) -> Option<Action> {
    let verbs = [
        ("INSERT", Action::Insert),
        ("UPDATE", Action::Update),
        ("DELETE", Action::Delete),
        ("MERGE", Action::Merge),
    ];
    let found = verbs.iter().find(|(word, _)| tokens.is(index, word));
    found.map(|&(_, action)| action)
}

/// The `FROM` of an UPDATE or a DELETE that joins, which `IS DISTINCT FROM` is not.
pub fn own_from(tokens: &Tokens, body: usize) -> Option<usize> {
    (body..tokens.len()).find(|&index| {
        tokens.depth(index) == 0 && tokens.is(index, "FROM") && !tokens.follows(index, "DISTINCT")
    })
}

/// Whether a CTE starts with `SELECT *`, and has no list of names before its `AS`.
pub fn keeps_column_names(tokens: &Tokens, body: &Range<usize>) -> bool {
    let mut first = body.start + 2;
    if tokens.reads(first, &["TOP", "("]) {
        first = tokens.after_group(first + 1);
    }
    let has_one_query = tokens.find(first..body.end, "SELECT").is_none();
    has_one_query && tokens.is(first, "*") && tokens.is_name(before(body.start, 2))
}

/// The tokens that define the CTE called `name`, if there is one.
pub fn cte_body(
    tokens: &Tokens,
    mut ctes: Range<usize>,
    name: &ObjectName,
) -> Option<Range<usize>> {
    if name.schema.is_some() {
        return None;
    }
    let defines = |&index: &usize| {
        tokens.depth(index) == 0
            && tokens.follows(index, "WITH ,")
            && same_name(&tokens.name(index), &name.name)
    };
    let defined_at = ctes.find(defines)?;
    let open = tokens.find_outermost(defined_at, "AS")? + 1;
    Some(open..tokens.after_group(open))
}
