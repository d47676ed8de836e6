//! The one pass over a text's tokens that gives each name its role.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::clues::{
    after_status, end_of_statement, is_common_call, is_key_action, is_method, is_partition_call,
    is_view_option, leads_to_name, reads_unnamed, shreds_xml,
};
use super::{ColumnUse, Cte, Mention, Role, Scan};
use crate::guard::{starters, table_starts};
use crate::privacy::blocked::Cause;
use crate::tsql::{TABLE_ARGUMENT_FUNCTIONS, Tokens, before, listed};

#[derive(Clone, Copy, PartialEq, Default)]
enum Clause {
    #[default]
    Expression,
    Grouping,
    Sources,
    /// After a join's `ON`, where a comma leads to the next source.
    Condition,
    /// Any name here may be an object's.
    Objects,
    /// The arguments of a function that takes a table.
    Arguments,
    Output,
    /// `FETCH`, `TRIM` and `CREATE TYPE`, whose `FROM` has no table.
    WithoutTables,
}

/// What is known inside one pair of parentheses.
#[derive(Clone, Copy, Default)]
struct Frame {
    clause: Clause,
    /// The role of the next name.
    expects: Option<Role>,
}

struct Scanner<'a> {
    scan: Scan<'a>,
    frame: Frame,
    outer: Vec<Frame>,
    /// The CTEs of the current statement, by their names in lower case.
    in_scope: HashMap<String, usize>,
    scope_end: usize,
    /// Where the guard, which reads the text in its own way, finds a table.
    guards_tables: HashSet<usize>,
}

/// Fills in a scan that has only its tokens.
pub fn run(scan: Scan) -> Scan {
    let mut starts = vec![false; scan.tokens.len()];
    for index in starters(&scan.tokens, 0..starts.len()) {
        starts[index] = true;
    }
    let mut scanner = Scanner {
        guards_tables: table_starts(&scan.tokens).into_iter().collect(),
        scan,
        frame: Frame::default(),
        outer: Vec::new(),
        in_scope: HashMap::new(),
        scope_end: 0,
    };
    let mut index = 0;
    while index < starts.len() {
        index = scanner.step(index, starts[index]);
    }
    scanner.scan
}

impl Scanner<'_> {
    /// Gives the index of the next token to look at.
    fn step(&mut self, index: usize, starts_statement: bool) -> usize {
        let tokens = &self.scan.tokens;
        let expects = self.frame.expects.take();
        if tokens.is(index, "(") {
            self.open(index, expects);
        } else if tokens.is(index, ")") {
            self.frame = self.outer.pop().unwrap_or_default();
        } else if expects.is_some_and(|role| leads_to_name(tokens, index, role)) {
            self.frame.expects = expects;
        } else if expects.is_none() && starts_clause(tokens, index, self.frame.clause) {
            self.keyword(index);
        } else if tokens.is_name(index) || tokens.is(index, ".") {
            return self.name(index, expects);
        } else if starts_statement {
            self.statement(index, expects);
        } else {
            if reads_unnamed(tokens, index) {
                self.scan.unnamed_reads.push(index);
            }
            self.keyword(index);
        }
        index + 1
    }

    fn open(&mut self, index: usize, expects: Option<Role>) {
        let tokens = &self.scan.tokens;
        let mut inner = Frame::default();
        if expects == Some(Role::Source) {
            inner.clause = Clause::Sources;
            inner.expects = expects;
            self.scan.derived_tables.insert(index);
        } else if tokens.follows(index, "TOP") {
            self.frame.expects = expects;
        } else if tokens.follows(index, TABLE_ARGUMENT_FUNCTIONS) {
            inner.clause = Clause::Arguments;
        } else if tokens.follows(index, "TRIM EXTRACT") {
            inner.clause = Clause::WithoutTables;
        }
        self.outer.push(std::mem::replace(&mut self.frame, inner));
    }

    fn keyword(&mut self, index: usize) {
        let tokens = &self.scan.tokens;
        let frame = &mut self.frame;
        let is_in_from = matches!(frame.clause, Clause::Sources | Clause::Condition);
        let is_other_from = tokens.follows(index, "DISTINCT")
            || tokens.reads(before(index, 2), &["FOR", "SYSTEM_TIME"])
            || frame.clause == Clause::WithoutTables;
        let introduces_source = (tokens.is(index, "FROM") && !is_other_from)
            || (tokens.is(index, "JOIN") && !tokens.is(index + 1, ", )"))
            || tokens.is(index, "APPLY USING")
            || (is_in_from && tokens.is(index, ","));
        if introduces_source {
            frame.clause = Clause::Sources;
            frame.expects = Some(Role::Source);
        } else if is_in_from && tokens.is(index, "ON") {
            frame.clause = Clause::Condition;
        } else if tokens.is(index, "BY") && !tokens.follows(index, "ORDER") {
            frame.clause = Clause::Grouping;
        } else if tokens.is(index, "OUTPUT") {
            frame.clause = Clause::Output;
        } else if tokens.is(index, "; SELECT WHERE HAVING BY VALUES OPTION")
            || tokens.reads(index, &["FOR", "XML JSON BROWSE READ"])
        {
            frame.clause = Clause::Expression;
        } else if tokens.is(index, "REFERENCES IDENTITY_INSERT") {
            frame.expects = Some(Role::Other);
        } else if tokens.is(index, "WITH") && !is_view_option(tokens, index) {
            self.read_ctes(index);
        }
    }

    fn statement(&mut self, index: usize, expects: Option<Role>) {
        let tokens = &self.scan.tokens;
        let frame = &mut self.frame;
        if tokens.is(index, "INSERT UPDATE DELETE MERGE INTO") {
            frame.clause = Clause::Objects;
            // After these it is an action or an event, and has no table.
            let has_table = tokens.is(index, "INTO") || !tokens.follows(index, "THEN FOR OF ,");
            frame.expects = (has_table && !is_key_action(tokens, index)).then_some(Role::Target);
        } else if tokens.is(index, "EXEC EXECUTE") {
            frame.clause = Clause::Expression;
            let name = after_status(tokens, index + 1);
            if tokens.is_name(name) || tokens.is(name, ".") {
                frame.expects = Some(Role::Procedure);
            } else if !tokens.is(name, "AS") {
                self.scan.offence = Some(Cause::DynamicSql);
            }
        } else if tokens.is(index, "FETCH") || tokens.reads(index, &["CREATE", "TYPE"]) {
            frame.clause = Clause::WithoutTables;
        } else if tokens.is(index, "CREATE ALTER DROP TRUNCATE ADD TRIGGER") {
            frame.clause = Clause::Objects;
        } else if tokens.is(index, "OPENQUERY OPENROWSET OPENDATASOURCE") {
            self.scan.offence = Some(Cause::OtherServer);
        } else if tokens.is(
            index,
            "READTEXT WRITETEXT UPDATETEXT DBCC BULK BACKUP RECEIVE USE {",
        ) {
            let word = tokens.text(index).to_ascii_uppercase();
            self.scan.offence = Some(Cause::Bypass(word));
        } else if tokens.reads(
            before(index, 1),
            &[
                "TABLE VIEW PROC PROCEDURE FUNCTION INDEX TRIGGER SYNONYM COLUMN CONSTRAINT",
                "IF",
            ],
        ) {
            frame.expects = expects;
        } else if !tokens.is(index, "HOLDLOCK") {
            frame.clause = Clause::Expression;
        }
    }

    fn name(&mut self, start: usize, expects: Option<Role>) -> usize {
        let tokens = &self.scan.tokens;
        let (mut parts, end) = tokens.dotted_name(start);
        // `FROM ::name(…)` is the old way to call a system function.
        if expects == Some(Role::Source) && tokens.follows(start, "::") && parts.len() == 1 {
            parts.insert(0, "sys".to_owned());
        }
        let last = parts.last().map_or("", String::as_str);
        if tokens.is(end, "(") && listed(last, "IDENT_CURRENT") {
            self.scan.offence = Some(Cause::Bypass(last.to_owned()));
        }
        // Either word could be the keyword, and the other an alias or a table.
        if tokens.reads(start, &["USING", "USING"]) {
            self.scan.offence = Some(Cause::Ambiguous(last.to_owned()));
        }
        let defines_cte = self
            .scan
            .ctes
            .binary_search_by_key(&start, |cte| cte.name)
            .is_ok();
        if defines_cte || is_partition_call(tokens, start) {
            return end;
        }
        let role = self.role_of(start..end, &parts, expects);
        let role = if self.is_disputed(start..end, role) {
            Some(Role::Disputed)
        } else {
            role
        };
        match role {
            Some(role) if !last.is_empty() => self.mention(role, start..end, parts),
            _ if self.frame.clause == Clause::Sources => {}
            _ => self.scan.columns.push(ColumnUse {
                tokens: start..end,
                groups: self.frame.clause == Clause::Grouping,
            }),
        }
        end
    }

    /// `None` for a column, an alias or a word of the language.
    fn role_of(&self, name: Range<usize>, parts: &[String], expects: Option<Role>) -> Option<Role> {
        let tokens = &self.scan.tokens;
        let Range { start, end } = name;
        let defines_window = tokens.reads(end, &["AS", "("]) && parts.len() == 1;
        let is_synonyms_target = tokens.follows(start, "FOR") && self.follows_new_synonym();
        match expects {
            Some(Role::Source) if shreds_xml(tokens, parts, end) => Some(Role::PossibleFunction),
            Some(Role::Source) if defines_window => None,
            Some(role) => Some(role),
            None if is_synonyms_target => Some(Role::Source),
            None if tokens.reads(before(start, 2), &["HISTORY_TABLE", "="]) => Some(Role::Other),
            None if self.frame.clause == Clause::Arguments => Some(Role::Argument),
            None if self.frame.clause == Clause::Objects => {
                (!tokens.follows(start, "ADD COLUMN CONSTRAINT")).then_some(Role::Other)
            }
            None if !tokens.is(end, "(") || is_common_call(parts) => None,
            None if parts.len() == 1 || is_method(parts) => Some(Role::PossibleFunction),
            None => Some(Role::Function),
        }
    }

    fn follows_new_synonym(&self) -> bool {
        let heading = |name: &Mention| before(name.tokens.start, 2);
        let latest = self.scan.mentions.last();
        latest.is_some_and(|name| {
            self.scan
                .tokens
                .reads(heading(name), &["CREATE", "SYNONYM"])
        })
    }

    /// The guard also finds tables in a few places that surely have none.
    fn is_disputed(&self, name: Range<usize>, role: Option<Role>) -> bool {
        let tokens = &self.scan.tokens;
        let has_no_table = self.frame.clause == Clause::WithoutTables
            || (self.frame.clause == Clause::Output && tokens.follows(name.start, ","))
            || tokens.reads(name.end, &["AS", "("]);
        let is_table = matches!(role, Some(Role::Source | Role::Target));
        self.guards_tables.contains(&name.start) && !is_table && !has_no_table
    }

    fn mention(&mut self, role: Role, tokens: Range<usize>, parts: Vec<String>) {
        let may_be_cte =
            matches!(role, Role::Source | Role::Target) && tokens.start < self.scope_end;
        let cte = match &parts[..] {
            [name] if may_be_cte => self.in_scope.get(&name.to_lowercase()).copied(),
            _ => None,
        };
        self.scan.mentions.push(Mention {
            role,
            cte: cte.filter(|&cte| self.scan.ctes[cte].name < tokens.start),
            tokens,
            parts,
        });
    }

    fn read_ctes(&mut self, with: usize) {
        let tokens = &self.scan.tokens;
        let mut name = with + 1;
        if tokens.reads(name, &["XMLNAMESPACES", "("]) {
            name = tokens.after_group(name + 1) + 1;
        }
        let mut in_scope = HashMap::new();
        while tokens.is_name(name) {
            let has_columns = tokens.is(name + 1, "(");
            let keyword = if has_columns {
                tokens.after_group(name + 1)
            } else {
                name + 1
            };
            if !tokens.reads(keyword, &["AS", "("]) {
                break;
            }
            let end = tokens.after_group(keyword + 1);
            in_scope.insert(tokens.name(name).to_lowercase(), self.scan.ctes.len());
            self.scan.ctes.push(Cte {
                name,
                columns: name + 1..keyword,
                body: keyword + 1..end,
            });
            if !tokens.is(end, ",") {
                self.scope_end = end_of_statement(tokens, end);
                self.in_scope = in_scope;
                return;
            }
            name = end + 1;
        }
    }
}

/// For the words that start a clause, and are not reserved.
fn starts_clause(tokens: &Tokens, index: usize, clause: Clause) -> bool {
    // A MERGE's target may have either word as its alias.
    let may_follow_target = clause == Clause::Objects
        && tokens.ends_operand(before(index, 1))
        && !tokens.is(index + 1, "USING");
    tokens.reads(before(index, 1), &["CROSS OUTER", "APPLY"])
        || (may_follow_target && tokens.is(index, "USING OUTPUT"))
        || tokens.reads(before(index, 2), &["THEN", "DELETE", "OUTPUT"])
}
