//! The one pass over a text's tokens that gives each name its role.

use std::collections::HashMap;

use super::clauses::Clauses;
use super::clues::{
    is_common_call, is_method, is_partition_call, lead_of_object, shreds_xml, unnamed_read,
};
use super::cte::CteList;
use super::keywords::TABLE_ARGUMENT_FUNCTIONS;
use super::locks::HintPlace;
use super::mention::{Lead, Mention, Names, Role, UnnamedRead};
use super::name::Name;
use super::span::Span;
use super::statement::{Ddl, Statement, Verb, callee_at, target_at};
use super::table_places;
use super::tokens::{Tokens, before};

#[derive(Clone, Copy, PartialEq, Default)]
enum Clause {
    #[default]
    Expression,
    Sources,
    /// After a join's `ON`, where a comma leads to the next source.
    Condition,
    /// Any name here may be an object's.
    Objects,
    /// The same, around the target of a change to rows.
    Change,
    /// The arguments of a function that takes a table.
    Arguments,
    Output,
    /// `FETCH`, `TRIM` and `CREATE TYPE`, whose `FROM` has no table.
    WithoutTables,
}

/// A name that the words so far have promised.
#[derive(Clone, Copy)]
struct Expected {
    role: Role,
    lead: Lead,
    /// The index of its first token.
    at: usize,
}

/// What is known inside one pair of parentheses.
#[derive(Clone, Copy, Default)]
struct Frame {
    clause: Clause,
    expected: Option<Expected>,
    /// The latest `SELECT`, here or around these parentheses, unless a change has started since.
    select: Option<usize>,
    hints: HintPlace,
}

/// The CTEs of one statement.
#[derive(Default)]
struct Scope {
    /// Their positions, by their names in lower case.
    ctes: HashMap<String, usize>,
    /// The depth of their `WITH`.
    depth: u16,
    /// The index after the statement.
    end: usize,
}

struct Scanner<'a> {
    tokens: &'a Tokens,
    statements: &'a [Statement],
    table_places: Vec<usize>,
    found: Names,
    frame: Frame,
    outer: Vec<Frame>,
    scope: Scope,
    latest_star: Option<usize>,
}

pub fn scan(tokens: &Tokens, statements: &[Statement]) -> Names {
    let mut scanner = Scanner {
        tokens,
        statements,
        table_places: table_places::find(tokens),
        found: Names::default(),
        frame: Frame::default(),
        outer: Vec::new(),
        scope: Scope::default(),
        latest_star: None,
    };
    let mut index = 0;
    while index < tokens.len() {
        index = scanner.step(index);
    }
    scanner.found
}

impl Scanner<'_> {
    /// Gives the index of the next token to look at.
    fn step(&mut self, index: usize) -> usize {
        let tokens = self.tokens;
        let expected = self.frame.expected.filter(|it| it.at == index);
        let is_on_the_way = self.frame.expected.is_some_and(|it| index < it.at);
        let is_source = expected.is_some_and(|it| it.role == Role::Source);
        if is_source {
            self.frame.hints.start_source(index);
            if tokens.is(index, "(") || tokens.is_variable(index) {
                self.found.unnamed_sources.push(Span::at(index));
            }
        }

        if tokens.is(index, "(") {
            self.open(index, is_source);
        } else if tokens.is(index, ")") {
            self.close(index);
        } else if is_on_the_way {
            // It is a word such as the FROM of `DELETE FROM t`.
        } else if expected.is_none() && starts_clause(tokens, index, self.frame.clause) {
            self.keyword(index);
        } else if tokens.is_name(index) || tokens.is(index, ".") {
            return self.name(Name::read(tokens, index), expected);
        } else if tokens.is_starter(index) {
            self.starter(index);
        } else {
            self.keyword(index);
        }
        index + 1
    }

    fn open(&mut self, index: usize, is_source: bool) {
        let tokens = self.tokens;
        let is_among_sources = self.frame.clause == Clause::Sources;
        let inner = Frame {
            select: self.frame.select,
            hints: self.frame.hints.open(tokens, index, is_among_sources),
            ..Frame::default()
        };
        self.outer.push(std::mem::replace(&mut self.frame, inner));
        if is_source {
            self.expect_source(index + 1);
        } else if tokens.follows(index, TABLE_ARGUMENT_FUNCTIONS) {
            self.frame.clause = Clause::Arguments;
        } else if tokens.follows(index, "TRIM EXTRACT") {
            self.frame.clause = Clause::WithoutTables;
        }
    }

    fn close(&mut self, index: usize) {
        let inner = std::mem::replace(&mut self.frame, self.outer.pop().unwrap_or_default());
        self.frame.hints.close(inner.hints, index);
        if self.tokens.depth(index) < self.scope.depth {
            self.scope = Scope::default();
        }
    }

    fn expect(&mut self, role: Role, lead: Lead, at: usize) {
        self.frame.expected = Some(Expected { role, lead, at });
    }

    fn expect_source(&mut self, mut at: usize) {
        let tokens = self.tokens;
        self.frame.clause = Clause::Sources;
        while tokens.reads(at, &["{", "oj"]) {
            at += 2;
        }
        if tokens.is(at, "::") {
            self.expect(Role::Source, Lead::DoubleColon, at + 1);
        } else {
            self.expect(Role::Source, Lead::None, at);
        }
    }

    fn keyword(&mut self, index: usize) {
        let tokens = self.tokens;
        let clause = self.frame.clause;
        if let Some(read) = unnamed_read(tokens, index) {
            if matches!(read, UnnamedRead::Star) {
                self.latest_star = Some(index);
            }
            self.found.unnamed_reads.push(read);
        }
        let is_in_from = matches!(clause, Clause::Sources | Clause::Condition);
        let is_other_from = || {
            tokens.follows(index, "DISTINCT")
                || tokens.reads(before(index, 2), &["FOR", "SYSTEM_TIME"])
                || clause == Clause::WithoutTables
        };
        let introduces_source = (tokens.is(index, "FROM") && !is_other_from())
            || (tokens.is(index, "JOIN") && !tokens.is(index + 1, ", )"))
            || tokens.is(index, "APPLY USING")
            || (is_in_from && tokens.is(index, ","));
        if introduces_source {
            self.expect_source(index + 1);
        } else if is_in_from && tokens.is(index, "ON") {
            self.frame.clause = Clause::Condition;
        } else if tokens.is(index, "SELECT") {
            self.frame.clause = Clause::Expression;
            self.frame.select = Some(index);
        } else if tokens.is(index, "OUTPUT") {
            self.frame.clause = Clause::Output;
        } else if tokens.is(index, "; WHERE HAVING BY VALUES OPTION") {
            self.frame.clause = Clause::Expression;
        } else if tokens.is(index, "FOR") {
            self.after_for(index + 1);
        } else if tokens.is(index, "REFERENCES IDENTITY_INSERT") {
            self.expect(Role::Other, lead_of_object(tokens, index + 1), index + 1);
        } else if tokens.is(index, "HOLDLOCK") {
            self.found.strong_locks.push(Span::at(index));
        } else if let Some(list) = CteList::read(tokens, index) {
            self.enter_scope(index, list);
        }
    }

    /// A sequence or a synonym's target may be in a schema called `xml`, so those come first.
    fn after_for(&mut self, index: usize) {
        if self.tokens.reads(before(index, 3), &["NEXT", "VALUE"]) {
            self.expect(Role::Sequence, Lead::None, index);
        } else if self.follows_new_synonym() {
            self.expect(Role::Source, Lead::SynonymFor, index);
        } else if self.tokens.is(index, "XML JSON BROWSE READ") {
            self.frame.clause = Clause::Expression;
        }
    }

    fn starter(&mut self, index: usize) {
        let tokens = self.tokens;
        let is_if_exists = tokens.is(index, "IF")
            && tokens.follows(
                index,
                "TABLE VIEW PROC PROCEDURE FUNCTION INDEX TRIGGER SYNONYM COLUMN CONSTRAINT",
            );
        if tokens.is(index, "INSERT UPDATE DELETE MERGE INTO") {
            self.frame.clause = Clause::Change;
            self.expect_target(index);
        } else if tokens.is(index, "EXEC EXECUTE") {
            self.frame.clause = Clause::Expression;
            self.expect(Role::Procedure, Lead::None, callee_at(tokens, index));
        } else if tokens.is(index, "FETCH") || tokens.reads(index, &["CREATE", "TYPE"]) {
            self.frame.clause = Clause::WithoutTables;
        } else if tokens.is(index, "CREATE ALTER DROP TRUNCATE ADD TRIGGER") {
            self.frame.clause = Clause::Objects;
        } else if !is_if_exists && !tokens.is(index, "OPENQUERY OPENROWSET OPENDATASOURCE") {
            self.frame.clause = Clause::Expression;
        }
    }

    fn expect_target(&mut self, keyword: usize) {
        let tokens = self.tokens;
        if tokens.is(keyword, "INTO") {
            let lead = match self.frame.select {
                Some(_) => Lead::SelectInto,
                None => Lead::OutputInto,
            };
            return self.expect(Role::Target, lead, keyword + 1);
        }
        self.frame.select = None;
        // Here it is an action or an event, and has no table.
        if tokens.follows(keyword, "THEN FOR OF ,")
            || tokens.reads(before(keyword, 1), &["ON", "UPDATE DELETE", "NO", "ACTION"])
        {
            return;
        }
        let lead = match () {
            () if tokens.is(keyword, "INSERT") => Lead::Insert,
            () if tokens.is(keyword, "UPDATE") => Lead::Update,
            () if tokens.is(keyword, "DELETE") => Lead::Delete,
            () => Lead::Merge,
        };
        self.expect(Role::Target, lead, target_at(tokens, keyword));
    }

    fn name(&mut self, mut name: Name, expected: Option<Expected>) -> usize {
        let tokens = self.tokens;
        let span = name.span;
        if self.frame.hints.is_strong_lock(tokens, &name) {
            self.found.strong_locks.push(span);
        }
        let defines_cte = self.found.ctes.binary_search_by_key(&span, |cte| cte.name);
        if defines_cte.is_ok() || is_partition_call(tokens, span.start) {
            return span.end;
        }
        let mut role = self.role_of(&name, expected.map(|it| it.role));
        if !matches!(role, Some(Role::Source | Role::Target)) && self.could_be_table(&name) {
            role = Some(Role::Unsure);
        }
        let mut lead = match expected {
            Some(expected) => expected.lead,
            None if role == Some(Role::Other) => lead_of_object(tokens, span.start),
            None => Lead::None,
        };
        if lead == Lead::DoubleColon && name.parts.len() == 1 {
            name.parts.insert(0, "sys".to_owned());
        }
        if role == Some(Role::Other) && name.parts.len() > 1 && self.is_index_behind_table(span) {
            name.parts.pop();
            lead = Lead::On;
        }
        // A table whose last part is a reserved word still has a server and a database.
        let is_table = matches!(role, Some(Role::Source | Role::Target | Role::Unsure));
        match role {
            Some(role) if is_table || !name.last().is_empty() => self.mention(name, role, lead),
            _ if self.frame.clause == Clause::Sources => {}
            _ => self.found.columns.push(span),
        }
        span.end
    }

    /// `None` for a column, an alias or a word of the language.
    fn role_of(&self, name: &Name, expected: Option<Role>) -> Option<Role> {
        let tokens = self.tokens;
        let Span { start, end } = name.span;
        let parts = &name.parts;
        let defines_window = || tokens.reads(end, &["AS", "("]) && parts.len() == 1;
        match expected {
            Some(Role::Source) if shreds_xml(tokens, name) => Some(Role::PossibleFunction),
            Some(Role::Source) if defines_window() => None,
            Some(role) => Some(role),
            None if tokens.reads(before(start, 2), &["HISTORY_TABLE", "="]) => Some(Role::Other),
            None if self.frame.clause == Clause::Arguments => Some(Role::Argument),
            None if matches!(self.frame.clause, Clause::Objects | Clause::Change) => {
                (!tokens.follows(start, "ADD COLUMN CONSTRAINT")).then_some(Role::Other)
            }
            None if !tokens.is(end, "(") || is_common_call(parts) => None,
            None if parts.len() == 1 || is_method(parts) => Some(Role::PossibleFunction),
            None => Some(Role::Function),
        }
    }

    /// Whether it is written `table.index` or `table.statistics`, as a `DROP` may.
    fn is_index_behind_table(&self, name: Span) -> bool {
        let started = self
            .statements
            .partition_point(|it| it.span.start <= name.start);
        let drops_part = |ddl: &Ddl| ddl.verb == Verb::Drop && !ddl.parts.is_empty();
        let statement = self.statements[..started].last();
        statement.and_then(Statement::ddl).is_some_and(drops_part)
            && !self.tokens.follows(name.start, "ON")
    }

    fn follows_new_synonym(&self) -> bool {
        self.found.mentions.last().is_some_and(|latest| {
            let heading = before(latest.name.span.start, 2);
            self.tokens.reads(heading, &["CREATE", "SYNONYM"])
        })
    }

    /// The plain check also finds tables in a few places that surely have none.
    fn could_be_table(&self, name: &Name) -> bool {
        let tokens = self.tokens;
        let Span { start, end } = name.span;
        if self.table_places.binary_search(&start).is_err() {
            return false;
        }
        let has_no_table = self.frame.clause == Clause::WithoutTables
            || (self.frame.clause == Clause::Output && tokens.follows(start, ","))
            || tokens.reads(end, &["AS", "("])
            || shreds_xml(tokens, name);
        !has_no_table
    }

    fn mention(&mut self, name: Name, role: Role, lead: Lead) {
        let tokens = self.tokens;
        let span = name.span;
        let may_be_cte = matches!(role, Role::Source | Role::Target) && span.start < self.scope.end;
        let cte = name
            .alone()
            .filter(|_| may_be_cte)
            .and_then(|name| self.scope.ctes.get(&name.to_lowercase()).copied())
            .filter(|&cte| self.found.ctes[cte].name.is_before(span));
        let alias = match role {
            Role::Source => Clauses::read(tokens, span, true).alias,
            _ => None,
        };
        self.found.mentions.push(Mention {
            name,
            role,
            lead,
            alias,
            cte,
            has_parentheses: tokens.is(span.end, "("),
            follows_star: self.latest_star > self.frame.select,
        });
    }

    fn enter_scope(&mut self, with: usize, list: CteList) {
        let started = self.statements.partition_point(|it| it.span.start <= with);
        self.scope = Scope {
            ctes: HashMap::new(),
            depth: self.tokens.depth(with),
            end: self.statements[started - 1].span.end,
        };
        for cte in list.ctes {
            let name = self.tokens.name(cte.name.start).to_lowercase();
            self.scope.ctes.insert(name, self.found.ctes.len());
            self.found.ctes.push(cte);
        }
    }
}

/// For the words that start a clause, and are not reserved.
fn starts_clause(tokens: &Tokens, index: usize, clause: Clause) -> bool {
    if !tokens.is(index, "APPLY USING OUTPUT") {
        return false;
    }
    // A MERGE's target may have either word as its alias.
    let may_follow_target = clause == Clause::Change
        && tokens.ends_operand(before(index, 1))
        && !tokens.is(index + 1, "USING");
    tokens.reads(before(index, 1), &["CROSS OUTER", "APPLY"])
        || (may_follow_target && tokens.is(index, "USING OUTPUT"))
        || tokens.reads(before(index, 2), &["THEN", "DELETE", "OUTPUT"])
}
