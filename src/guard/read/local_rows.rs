//! Changing the rows of temporary tables and table variables.
//!
//! The word after `UPDATE` is not always a table. It may be an alias from the statement's `FROM`
//! or a CTE, and either may be named `#t`. A change passes only if every reading of it is local.

use std::collections::HashMap;
use std::ops::Range;

use super::local_tables::{is_local, is_ordinary, not_local};
use super::proof::{Proof, Verdict};
use crate::guard::refusal::Reason;
use crate::guard::statements::starts_statement;
use crate::text::same_name;
use crate::tsql::keywords::fold;
use crate::tsql::{TokenKind, Tokens, before};

/// After these a name is a table's or a column's, and never a new alias.
const BEFORE_A_REFERENCE: &str =
    "FROM JOIN INTO SELECT SET WHERE ON AND OR WHEN THEN ELSE , ( . = < > + - /";
/// In bytes. No name is longer.
const LONGEST_NAME: usize = 512;
/// These can name a table that is not listed among a text's tables.
const HIDE_A_TABLE: &str = "nodes OPENXML";

struct Statement {
    verb: usize,
    target: usize,
    /// The index after its last token.
    end: usize,
    /// Where the CTEs before it may begin.
    start: usize,
}

pub fn check(proof: &mut Proof, verb: usize) -> Verdict {
    let tokens = proof.tokens;
    if tokens.follows(verb, "FOR") {
        return Err(Reason::CursorWrites);
    }
    let is_key_action = tokens.reads(before(verb, 1), &["ON", "UPDATE DELETE", "CASCADE"])
        || tokens.reads(before(verb, 1), &["ON", "UPDATE DELETE", "NO", "ACTION"]);
    let sets_key = tokens.reads(
        before(verb, 1),
        &["ON", "UPDATE DELETE", "SET", "NULL DEFAULT"],
    );
    if tokens.depth(verb) > 0 && (is_key_action || sets_key) {
        proof.covered.insert(verb + 1);
        return Ok(());
    }
    if tokens.depth(verb) > 0 {
        return Err(Reason::NestedChange);
    }
    if tokens.reads(verb, &["UPDATE", "STATISTICS"]) {
        return if is_local(tokens, verb + 2) {
            Ok(())
        } else {
            Err(Reason::ChangesSchema)
        };
    }
    let statement = Statement::read(proof, verb);
    if tokens.is(verb, "INSERT") && statement.is_filled_by_procedure(tokens) {
        proof.covered.insert(statement.end);
        return Err(Reason::InsertExec);
    }
    let lacks_set = tokens.is(verb, "UPDATE")
        && tokens.is(statement.end, "SET")
        && statement.outermost(tokens, "SET").is_none();
    if lacks_set || tokens.text(statement.target).len() > LONGEST_NAME {
        return Err(Reason::NotAStatement);
    }
    statement.require_local(proof)?;
    proof.note_local_change();
    Ok(())
}

impl Statement {
    /// Also covers the words that belong to it, such as its `INTO` and its `SET`.
    fn read(proof: &mut Proof, verb: usize) -> Self {
        let tokens = proof.tokens;
        let mut target = verb + 1;
        if tokens.reads(target, &["TOP", "("]) {
            target = tokens.skip_one(tokens.after_group(target + 1), "PERCENT");
        }
        if tokens.is(target, "INTO FROM") {
            proof.covered.insert(target);
            target += 1;
        }
        let mut rest = if is_local(tokens, target) {
            target + 1
        } else {
            tokens.dotted_name(target).1
        };
        // A lock on a local table blocks nobody.
        if tokens.reads(rest, &["WITH", "("]) {
            let hints = rest..tokens.after_group(rest + 1);
            let is_hint = |&at: &usize| tokens.is_name(at) || tokens.is(at, "HOLDLOCK");
            proof.covered.extend(hints.clone().filter(is_hint));
            rest = hints.end;
        }
        if tokens.is(verb, "UPDATE") && tokens.is(rest, "SET") {
            proof.covered.insert(rest);
            rest += 1;
        }
        let end = if tokens.is(verb, "MERGE") {
            end_of_merge(proof, rest)
        } else {
            end_of(tokens, rest)
        };
        let mut earlier = (0..verb).rev();
        let boundary = earlier.find(|&at| tokens.depth(at) == 0 && starts_statement(tokens, at));
        Self {
            verb,
            target,
            end,
            start: boundary.unwrap_or(0),
        }
    }

    fn is_filled_by_procedure(&self, tokens: &Tokens) -> bool {
        tokens.is(self.end, "EXEC EXECUTE") && self.outermost(tokens, "VALUES").is_none()
    }

    fn require_local(&self, proof: &Proof) -> Verdict {
        let tokens = proof.tokens;
        let ctes = self.ctes(tokens);
        let is_cte = |index| ctes.iter().any(|cte| may_be_same(tokens, cte.start, index));
        if self
            .outermost(tokens, "INTO")
            .is_some_and(|into| is_cte(into + 1))
        {
            return Err(Reason::DisguisedTarget);
        }
        if is_local(tokens, self.target) {
            let is_disguise = is_cte(self.target) || self.may_define_alias(tokens);
            return if is_disguise {
                Err(Reason::DisguisedTarget)
            } else {
                Ok(())
            };
        }
        let is_plain_name = tokens.is_name(self.target) && !tokens.is(self.target + 1, ".");
        let is_local = if !is_plain_name || !tokens.is(self.verb, "UPDATE DELETE") {
            false
        } else if is_cte(self.target) {
            self.changes_local_cte(proof, &ctes)
        } else if self.names_a_real_table(proof) {
            false
        } else if let Some(table) = self.aliased_table(tokens) {
            !is_cte(table)
        } else {
            ctes.is_empty()
                && self
                    .aliased_query(tokens)
                    .is_some_and(|query| reads_only(proof, query, |_| false))
        };
        if is_local {
            Ok(())
        } else {
            Err(not_local(tokens, self.target, Reason::ChangesRows))
        }
    }

    /// Whether something in the statement may take the target's name for another table.
    fn may_define_alias(&self, tokens: &Tokens) -> bool {
        let is_variable = tokens.kind(self.target) == Some(TokenKind::Variable);
        let using = self
            .outermost(tokens, "USING")
            .filter(|_| tokens.is(self.verb, "MERGE"));
        (self.target + 1..self.end).any(|at| {
            if !tokens.is_name(at)
                || tokens.is(at + 1, ".")
                || !may_be_same(tokens, at, self.target)
            {
                return false;
            }
            // A real table can be named [@t], but none can be named [#t].
            let is_merge_source = using == Some(before(at, 1));
            is_variable || !(tokens.follows(at, BEFORE_A_REFERENCE) || is_merge_source)
        })
    }

    /// Whether a table in the statement that is not local has the target's name, or has it as an alias.
    fn names_a_real_table(&self, proof: &Proof) -> bool {
        let tokens = proof.tokens;
        let target = tokens.name(self.target);
        let mut tables = proof.tables_in(self.target + 1..self.end).iter();
        tables.any(|table| {
            let mut names = table.alias.iter().chain([&table.name.name]);
            !is_local(tokens, table.index) && names.any(|name| same_name(name, &target))
        })
    }

    /// The local table for which the statement's own `FROM` makes the target an alias.
    fn aliased_table(&self, tokens: &Tokens) -> Option<usize> {
        self.sources(tokens)
            .find(|&table| is_local(tokens, table) && self.has_alias_at(tokens, table + 1))
    }

    /// The same, for a derived table.
    fn aliased_query(&self, tokens: &Tokens) -> Option<Range<usize>> {
        let queries = self
            .sources(tokens)
            .filter(|&start| tokens.reads(start, &["(", "SELECT"]));
        let mut queries = queries.map(|start| start..tokens.after_group(start));
        queries.find(|query| self.has_alias_at(tokens, query.end))
    }

    /// The first token of each entry in the statement's own `FROM`.
    fn sources(&self, tokens: &Tokens) -> impl Iterator<Item = usize> {
        // A pivot takes the aliases before it out of scope.
        let has_pivot = self.outermost(tokens, "PIVOT UNPIVOT").is_some();
        let from = self
            .own_from(tokens)
            .filter(|_| !has_pivot)
            .unwrap_or(self.end);
        (from + 1..self.end).filter(|&at| {
            tokens.depth(at) == 0
                && tokens.follows(at, "FROM JOIN ,")
                && !tokens.is(before(at, 2), "DISTINCT SYSTEM_TIME")
        })
    }

    /// Under a case-sensitive collation, another spelling would be a real table.
    fn has_alias_at(&self, tokens: &Tokens, index: usize) -> bool {
        let alias = tokens.skip_one(index, "AS");
        tokens.is_name(alias) && tokens.name(alias) == tokens.name(self.target)
    }

    /// Whether the target is a CTE, and all the CTEs read nothing but local tables.
    fn changes_local_cte(&self, proof: &Proof, ctes: &[Range<usize>]) -> bool {
        let tokens = proof.tokens;
        let ends: HashMap<String, usize> = ctes
            .iter()
            .map(|cte| (tokens.name(cte.start), cte.end))
            .collect();
        let is_defined_before = |index: usize| {
            !tokens.is(index + 1, ". (")
                && ends
                    .get(&tokens.name(index))
                    .is_some_and(|&end| end <= index)
        };
        let first_cte = ctes.first().map_or(0, |cte| cte.start);
        // A WINDOW clause and a computed column look like a CTE, but no WITH leads to them.
        let is_one_list = tokens.follows(first_cte, "WITH")
            && ctes.windows(2).all(|pair| pair[0].end + 1 == pair[1].start)
            && ctes.last().is_some_and(|last| last.end == self.verb);
        // In its own FROM, the name must mean the CTE and nothing else.
        let from = self.own_from(tokens).unwrap_or(self.end);
        let mut mentions = (from..self.end).filter(|&at| {
            tokens.is_name(at) && !tokens.is(at + 1, ".") && may_be_same(tokens, at, self.target)
        });
        is_one_list
            && is_defined_before(self.target)
            && mentions.all(|at| tokens.follows(at, "FROM JOIN") && is_defined_before(at))
            && reads_only(proof, first_cte..self.verb, is_defined_before)
    }

    /// The tokens of each `name [(columns)] AS (query)` before the verb.
    fn ctes(&self, tokens: &Tokens) -> Vec<Range<usize>> {
        let mut ctes = Vec::new();
        for name in (self.start..self.verb)
            .filter(|&at| tokens.depth(at) == 0 && tokens.follows(at, "WITH ,"))
        {
            let keyword = if tokens.is(name + 1, "(") {
                tokens.after_group(name + 1)
            } else {
                name + 1
            };
            if tokens.reads(keyword, &["AS", "("]) {
                ctes.push(name..tokens.after_group(keyword + 1));
            }
        }
        ctes
    }

    fn own_from(&self, tokens: &Tokens) -> Option<usize> {
        let is_from = |&at: &usize| {
            tokens.depth(at) == 0 && tokens.is(at, "FROM") && !tokens.follows(at, "DISTINCT")
        };
        (self.target + 1..self.end).find(is_from)
    }

    fn outermost(&self, tokens: &Tokens, words: &str) -> Option<usize> {
        (self.target + 1..self.end).find(|&at| tokens.depth(at) == 0 && tokens.is(at, words))
    }
}

/// Whether each table that these tokens read is local, or is one that `is_known` accepts.
fn reads_only(proof: &Proof, range: Range<usize>, is_known: impl Fn(usize) -> bool) -> bool {
    let tokens = proof.tokens;
    let mut tables = proof.tables_in(range.clone()).iter();
    tokens.find(range.clone(), HIDE_A_TABLE).is_none()
        && tables.all(|table| is_local(tokens, table.index) || is_known(table.index))
}

/// Where the next statement may begin. An insert's own `SELECT` counts, since the aliases in it
/// cannot be its target.
fn end_of(tokens: &Tokens, from: usize) -> usize {
    let ends_it = |&at: &usize| {
        let is_own = tokens.is(at, "INTO HOLDLOCK END") || tokens.reads(at, &["MERGE", "JOIN"]);
        tokens.depth(at) == 0 && starts_statement(tokens, at) && !is_own
    };
    (from..tokens.len()).find(ends_it).unwrap_or(tokens.len())
}

/// Also covers the action after each `THEN`, which changes the merge's own target.
fn end_of_merge(proof: &mut Proof, mut from: usize) -> usize {
    let tokens = proof.tokens;
    loop {
        let action = end_of(tokens, from);
        if !tokens.follows(action, "THEN") || !tokens.is(action, "INSERT UPDATE DELETE") {
            return action;
        }
        from = tokens
            .skip_sequence(action, &["UPDATE", "SET"])
            .max(action + 1);
        proof.covered.extend(action..from);
        proof.expected.add_change();
    }
}

/// Whether any collation could take the two names for one.
fn may_be_same(tokens: &Tokens, left: usize, right: usize) -> bool {
    let left = tokens.name(left);
    let right = tokens.name(right);
    let lacks_mark_of =
        |name: &str, other: &str| name.starts_with(is_ordinary) && other.starts_with(['#', '@']);
    let surely_differ = lacks_mark_of(&left, &right) || lacks_mark_of(&right, &left);
    !surely_differ && fold(&left).eq_ignore_ascii_case(&fold(&right))
}
