//! The parts of an INSERT, UPDATE, DELETE or MERGE.

use std::ops::Range;

use super::extent::{Extent, may_open_statement, may_start_statement, opens_query};
use crate::tsql::name::Name;
use crate::tsql::span::Span;
use crate::tsql::tokens::{Tokens, before};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Insert,
    Update,
    Delete,
    Merge,
}

#[derive(Debug)]
pub struct Dml {
    pub action: Action,
    /// What it can do to a row. Only a MERGE has several.
    pub events: Vec<Action>,
    pub has_top: bool,
    pub target: Name,
    /// The target's `WITH (…)`.
    pub hints: Span,
    /// An INSERT's list of columns, with its parentheses.
    pub column_list: Span,
    /// The columns that an insert lists, in a MERGE too.
    pub inserted: Option<Vec<String>>,
    /// Every name that may be a column which it sets.
    pub assigned: Vec<String>,
    /// What an INSERT takes its rows from.
    pub rows: Option<InsertedRows>,
    /// What follows the `FROM` of an UPDATE or a DELETE that joins, to the end of its `WHERE`.
    pub from: Option<Span>,
    /// From its own `WHERE` on.
    pub filter: Option<Span>,
    pub has_join_condition: bool,
    pub output: Option<Output>,
    /// The token after which an `OUTPUT … INTO` clause can go.
    pub output_place: Span,
    pub doubt: Option<Doubt>,
}

#[derive(Debug, Clone, Copy)]
pub enum InsertedRows {
    Values(Span),
    Query(Span),
    /// The `EXEC`, which is also the next statement.
    Procedure(Span),
}

#[derive(Debug)]
pub struct Output {
    pub into: Option<IntoClause>,
}

/// The `INTO` of a `SELECT`, an `OUTPUT` or a `FETCH`. None of them can lead through an alias.
#[derive(Debug)]
pub struct IntoClause {
    pub keyword: Span,
    pub target: Name,
}

/// A token at which a server could read the statement in another way.
#[derive(Debug, Clone, Copy)]
pub enum Doubt {
    /// Something stands between the target and this `SET`.
    MisplacedSet(Span),
    /// A statement of its own may start here.
    SecondQuery(Span),
}

impl Action {
    pub(in crate::tsql) fn at(tokens: &Tokens, index: usize) -> Option<Self> {
        let verbs = [
            ("INSERT", Self::Insert),
            ("UPDATE", Self::Update),
            ("DELETE", Self::Delete),
            ("MERGE", Self::Merge),
        ];
        let found = verbs.iter().find(|(word, _)| tokens.is(index, word));
        found.map(|&(_, action)| action)
    }
}

impl IntoClause {
    pub(super) fn read(tokens: &Tokens, keyword: usize) -> Self {
        Self {
            keyword: Span::at(keyword),
            target: Name::read(tokens, keyword + 1),
        }
    }
}

/// The index of the target of the change whose verb is at `verb`.
pub fn target_at(tokens: &Tokens, verb: usize) -> usize {
    let mut index = verb + 1;
    if tokens.reads(index, &["TOP", "("]) {
        index = tokens.skip_one(tokens.after_group(index + 1), "PERCENT");
    }
    tokens.skip_one(index, "INTO FROM")
}

/// The hints after a target, and the list of columns after those.
pub fn after_target(tokens: &Tokens, target: Span) -> (Span, Span) {
    let mut hints = Span::of(target.end..target.end);
    if tokens.reads(target.end, &["WITH", "("]) {
        hints.end = tokens.after_group(target.end + 1);
    }
    let mut list = Span::of(hints.end..hints.end);
    if !tokens.is(tokens.skip(list.start, "("), "SELECT") {
        list.end = tokens.after_group(list.start);
    }
    (hints, list)
}

/// The columns that an insert gives values to, where its list would start at `index`. `None` if it goes by
/// position.
pub fn listed_columns(tokens: &Tokens, index: usize) -> Option<Vec<String>> {
    if tokens.reads(index, &["DEFAULT", "VALUES"]) {
        return Some(Vec::new());
    }
    let end = tokens.after_group(index);
    // A second list would show that the first held hints.
    let has_second_list = tokens.is(end, "(") && !opens_query(tokens, end);
    if end == index || !tokens.is_name(index + 1) || has_second_list {
        return None;
    }
    let last_parts = (index..end).filter(|&at| tokens.is_name(at) && !tokens.is(at + 1, "."));
    Some(last_parts.map(|at| tokens.name(at)).collect())
}

/// Each part of each name that a `SET` among these tokens may assign, as in `t.a = 1` or `doc.modify(…)`.
pub fn assigned_in(tokens: &Tokens, range: Range<usize>) -> Vec<String> {
    let mut names = Vec::new();
    for set in range.clone().filter(|&index| tokens.is(index, "SET")) {
        let ends_list = |&index: &usize| {
            tokens.is(index, ") ; SELECT WHERE")
                || (tokens.is(index, "FROM") && !tokens.follows(index, "DISTINCT"))
                || (tokens.is_starter(index) && !tokens.is_name(index))
        };
        let end = tokens.outermost(set + 1..range.end).find(ends_list);
        for item in tokens.items(set + 1..end.unwrap_or(range.end)) {
            // `SET @variable = column = value` sets the column too.
            let is_chained = tokens.is_variable(item.start) && tokens.is(item.start + 1, "=");
            let (parts, after) = tokens.dotted_name(item.start + if is_chained { 2 } else { 0 });
            let operator = tokens.skip_one(after, "+ - * / % & ^ |");
            if !is_chained || tokens.is(operator, "=") {
                names.extend(parts.into_iter().filter(|part| !part.is_empty()));
            }
        }
    }
    names
}

/// Reads on from the verb.
pub fn read(extent: &mut Extent, verb: usize, action: Action) -> Dml {
    let tokens = extent.tokens;
    let start = target_at(tokens, verb);
    extent.claim(verb);
    if start > verb + 1 {
        extent.claim(start - 1);
    }
    let target = Name::read(tokens, start);
    let (hints, mut column_list) = after_target(tokens, target.span);
    if action != Action::Insert {
        column_list.end = column_list.start;
    }
    let body = column_list.end;
    extent.take_until(body);
    let source = source_at(tokens, action, body);
    let keywords = take_clauses(extent, action, source);

    let clauses = body..extent.end;
    let find = |words| tokens.find_outermost(clauses.clone(), words);
    let end = find("OPTION").unwrap_or(extent.end);
    let is_own_from =
        |&index: &usize| tokens.is(index, "FROM") && !tokens.follows(index, "DISTINCT");
    let (from, filter) = match action {
        Action::Update | Action::Delete => {
            (tokens.outermost(body..end).find(is_own_from), find("WHERE"))
        }
        Action::Insert | Action::Merge => (None, None),
    };
    let output = find("OUTPUT");
    let output_at = match action {
        Action::Insert | Action::Delete => body,
        Action::Update | Action::Merge => [output, from, filter]
            .into_iter()
            .flatten()
            .fold(end, usize::min),
    };
    let inserted = match action {
        Action::Insert => listed_columns(tokens, hints.end),
        _ => find("INSERT").and_then(|insert| listed_columns(tokens, insert + 1)),
    };
    let events = match action {
        Action::Merge => {
            let actions = tokens
                .outermost(clauses.clone())
                .filter(|&at| tokens.follows(at, "THEN"));
            actions
                .filter_map(|index| Action::at(tokens, index))
                .collect()
        }
        _ => vec![action],
    };
    let misplaced_set = keywords.set.filter(|&set| set != body);
    let may_be_second = |&index: &usize| Some(index) != source && may_open_statement(tokens, index);
    let second_query = tokens.outermost(clauses.clone()).find(may_be_second);
    // Whatever stands between an INSERT's target and its query would cut that off as a statement.
    let is_cut_off = action == Action::Insert
        && tokens.is(extent.end, "SELECT WITH")
        && !source.is_some_and(|start| tokens.is(start, "SELECT ( VALUES DEFAULT"));
    let cut_off = is_cut_off.then_some(extent.end);
    Dml {
        action,
        events,
        has_top: tokens.is(verb + 1, "TOP"),
        target,
        hints,
        column_list,
        inserted,
        assigned: assigned_in(tokens, body..output_at),
        rows: source
            .filter(|_| action == Action::Insert)
            .map(|start| InsertedRows::read(tokens, start..end)),
        from: from.map(|from| Span::of(from + 1..end)),
        filter: filter.map(|filter| Span::of(filter..end)),
        has_join_condition: find("ON").is_some(),
        output: output.map(|_| Output {
            into: keywords.into.map(|into| IntoClause::read(tokens, into)),
        }),
        output_place: Span::at(output_at - 1),
        doubt: match (misplaced_set, second_query.or(cut_off)) {
            (Some(set), _) => Some(Doubt::MisplacedSet(Span::at(set))),
            (None, query) => query.map(|query| Doubt::SecondQuery(Span::at(query))),
        },
    }
}

impl InsertedRows {
    fn read(tokens: &Tokens, range: Range<usize>) -> Self {
        if tokens.is(range.start, "EXEC EXECUTE") {
            Self::Procedure(Span::at(range.start))
        } else if tokens.is(range.start, "VALUES DEFAULT") {
            Self::Values(Span::of(range))
        } else {
            Self::Query(Span::of(range))
        }
    }
}

/// Where the query, values or procedure that feed an INSERT or a MERGE start.
fn source_at(tokens: &Tokens, action: Action, body: usize) -> Option<usize> {
    let first = |words: &str| {
        let stops = |&index: &usize| {
            let is_in_output = tokens.is(index, "INTO (");
            tokens.is(index, words) || (may_start_statement(tokens, index) && !is_in_output)
        };
        let stop = tokens.outermost(body..tokens.len()).find(stops);
        stop.filter(|&index| tokens.is(index, words))
    };
    match action {
        Action::Insert if tokens.is(body, "OUTPUT") => first("SELECT VALUES DEFAULT EXEC EXECUTE"),
        Action::Insert => Some(body),
        Action::Merge => Some(first("USING")? + 1),
        Action::Update | Action::Delete => None,
    }
}

/// The starters that a statement can have only one of.
#[derive(Default)]
struct Keywords {
    set: Option<usize>,
    into: Option<usize>,
}

fn take_clauses(extent: &mut Extent, action: Action, source: Option<usize>) -> Keywords {
    let tokens = extent.tokens;
    let body = extent.end;
    let mut keywords = Keywords::default();
    let mut searched = body;
    extent.take_rest(|index| {
        if tokens.is(index, "SELECT (") {
            Some(index) == source
        } else if tokens.is(index, "INTO") && keywords.into.is_none() {
            let has_output = tokens.find_outermost(searched..index, "OUTPUT").is_some();
            searched = index;
            keywords.into = has_output.then_some(index);
            has_output
        } else if action == Action::Update && tokens.is(index, "SET") && keywords.set.is_none() {
            keywords.set = Some(index);
            true
        } else {
            action == Action::Merge
                && (tokens.reads(before(index, 1), &["THEN", "INSERT UPDATE DELETE"])
                    || tokens.reads(before(index, 2), &["THEN", "UPDATE", "SET"]))
        }
    });
    // Only an INSERT has a query of its own, so the sources after a stray `UNION SELECT` are not this
    // statement's.
    if action != Action::Insert
        && let Some(query) = tokens.find_outermost(body..extent.end, "SELECT")
    {
        extent.end = query;
        extent.claims.retain(|claim| claim.start < query);
        keywords.set = keywords.set.filter(|&set| set < query);
        keywords.into = keywords.into.filter(|&into| into < query);
    }
    keywords
}
