//! The rules for one batch. Each word that can start a statement is either vouched for by the rule
//! of its statement, or refused.

use crate::guard::refusal::Refuse;
use std::collections::HashSet;
use std::ops::Range;

use super::{local_rows, local_tables, options, procedures};
use crate::guard::references::{self, Allowlist, TableReference};
use crate::guard::refusal::{Reason, Refusal};
use crate::guard::second_opinion::Expected;
use crate::guard::statements::{self, starts_statement};
use crate::text::same_name;
use crate::tsql::{Replacement, TokenKind, Tokens};

/// These only steer the batch, print or read.
const HARMLESS: &str = "IF WHILE BREAK CONTINUE RETURN PRINT READTEXT";

pub type Verdict = Result<(), Reason>;

pub struct Proof<'a> {
    pub tokens: &'a Tokens<'a>,
    pub allowlist: Allowlist<'a>,
    /// Each with the index of its token.
    pub offences: Vec<(usize, Reason)>,
    /// Tokens that belong to a statement which has had its verdict.
    pub covered: HashSet<usize>,
    pub tables: Vec<TableReference>,
    pub replacements: Vec<Replacement>,
    pub uses: Vec<Use>,
    pub expected: Expected,
    pub changes_session: bool,
    /// Whether it sets an option that can change what a query gives.
    pub shapes_results: bool,
}

pub struct Use {
    pub index: usize,
    pub database: String,
}

impl<'a> Proof<'a> {
    pub fn of(tokens: &'a Tokens<'a>, allowlist: Allowlist<'a>) -> Self {
        let references = references::survey(tokens, allowlist);
        let mut proof = Self {
            tokens,
            allowlist,
            offences: references.offences,
            covered: HashSet::new(),
            tables: references.tables,
            replacements: Vec::new(),
            uses: Vec::new(),
            expected: Expected::OnlyQueries,
            changes_session: false,
            shapes_results: false,
        };
        for index in statements::starters(tokens, 0..tokens.len()) {
            if proof.covered.insert(index) {
                let verdict = proof.check_starter(index);
                proof.note(index, verdict);
            }
            if proof.offences.len() > Refusal::MOST_LISTED {
                return proof;
            }
        }
        for index in 0..tokens.len() {
            let verdict = proof.check_token(index);
            proof.note(index, verdict);
        }
        for index in references.strong_locks {
            if !proof.covered.contains(&index) {
                proof.offences.push((index, Reason::BlockingLockHint));
            }
        }
        proof
    }

    pub fn refusals(&mut self) -> Vec<Refusal> {
        self.offences.sort_by_key(|(index, _)| *index);
        let listed = self.offences.drain(..).take(Refusal::MOST_LISTED + 1);
        listed
            .map(|(index, reason)| self.tokens.refuse(index, reason))
            .collect()
    }

    /// The tables whose names start among these tokens.
    pub fn tables_in(&self, range: Range<usize>) -> &[TableReference] {
        let first = self
            .tables
            .partition_point(|table| table.index < range.start);
        let count = self.tables[first..].partition_point(|table| table.index < range.end);
        &self.tables[first..first + count]
    }

    /// Notes a change to a temporary table or a table variable.
    pub fn note_local_change(&mut self) {
        self.expected.add_change();
        // An insert leaves @@IDENTITY behind.
        self.changes_session = true;
    }

    pub fn require_allowed(&self, database: &str) -> Verdict {
        match self.allowlist {
            Some(allowed) if !allowed.iter().any(|name| same_name(name, database)) => {
                Err(Reason::DatabaseNotAllowed {
                    allowed: allowed.to_vec(),
                })
            }
            _ => Ok(()),
        }
    }

    fn note(&mut self, index: usize, verdict: Verdict) {
        if let Err(reason) = verdict {
            self.offences.push((index, reason));
        }
    }

    fn check_starter(&mut self, index: usize) -> Verdict {
        let tokens = self.tokens;
        let next = index + 1;
        if tokens.is(index, "DECLARE SET") && tokens.kind(next) == Some(TokenKind::Variable) {
            return Ok(());
        }
        let word = tokens.text(index).to_ascii_uppercase();
        if word != "SET" {
            self.expected.allow_any_statement();
        }
        match word.as_str() {
            _ if tokens.is(index, HARMLESS) => Ok(()),
            "BEGIN" if tokens.is(next, "TRAN TRANSACTION DISTRIBUTED") => {
                Err(Reason::TransactionControl)
            }
            "BEGIN" | "END" if tokens.is(next, "DIALOG CONVERSATION ATOMIC") => {
                Err(Reason::NoToolRunsThis)
            }
            "BEGIN" | "END" => Ok(()),
            "THROW" if !tokens.is(next, ".") => Ok(()),
            "RAISERROR" => self.check_raiserror(index),
            "SET" => options::check(self, index),
            "USE" => self.check_use(index),
            "EXEC" | "EXECUTE" => procedures::check_exec(self, index),

            "DECLARE" | "CURSOR" | "OPEN" | "FETCH" | "CLOSE" | "DEALLOCATE" => {
                self.check_cursor(index)
            }
            "INSERT" | "UPDATE" | "DELETE" | "MERGE" => local_rows::check(self, index),
            "INTO" => local_tables::check_into(self, index),
            "CREATE" | "ALTER" | "DROP" | "TRUNCATE" => local_tables::check(self, index),

            "COMMIT" | "ROLLBACK" | "SAVE" => Err(Reason::TransactionControl),
            "GOTO" | ":" => Err(Reason::Jump),
            "HOLDLOCK" => Err(Reason::BlockingLockHint),
            "OPENROWSET" | "OPENQUERY" | "OPENDATASOURCE" => Err(Reason::OutsideDataSource),
            _ => Err(Reason::NoToolRunsThis),
        }
    }

    /// The rules that do not start from a reserved word.
    fn check_token(&mut self, index: usize) -> Verdict {
        let tokens = self.tokens;
        if tokens.reads(index, &["NEXT", "VALUE", "FOR"]) {
            return Err(Reason::AdvancesSequence);
        }
        if tokens.reads(index, &["CURRENT", "OF"]) {
            return Err(Reason::CursorWrites);
        }
        if tokens.reads(index, &["HISTORY_TABLE", "="]) && tokens.depth(index) > 1 {
            return Err(Reason::ReachesFurther);
        }
        // The seed decides what every later RAND() on the session gives.
        if tokens.reads(index, &["RAND", "("]) && !tokens.is(index + 2, ")") {
            self.changes_session = true;
        }

        if index > 0 && !tokens.follows(index, ";") {
            return Ok(());
        }
        // Any other first word would be run as a procedure.
        let is_known =
            is_boundary(tokens, index) || tokens.is(index, "ELSE") || self.covered.contains(&index);
        if is_known {
            Ok(())
        } else if tokens.is(index, "SHOW DESCRIBE DESC") {
            Err(Reason::ShowOrDescribe)
        } else if tokens.is(index, "EXPLAIN") {
            Err(Reason::Explain)
        } else if index == 0 {
            procedures::check_bare(self)
        } else {
            Err(Reason::NotAStatement)
        }
    }

    fn check_raiserror(&self, index: usize) -> Verdict {
        let tokens = self.tokens;
        if !tokens.is(index + 1, "(") {
            return Err(Reason::NotAStatement);
        }
        let mut at = tokens.after_group(index + 1);
        while tokens.is(at, "WITH ,") {
            if !tokens.is(at + 1, "NOWAIT SETERROR") {
                return Err(Reason::WritesToLog);
            }
            at += 2;
        }
        Ok(())
    }

    /// The `USE` itself is not sent, since the script runs on that database's own login.
    fn check_use(&mut self, index: usize) -> Verdict {
        let tokens = self.tokens;
        if tokens.depth(index) > 0 || !tokens.is_name(index + 1) || !is_boundary(tokens, index + 2)
        {
            return Err(Reason::NotAStatement);
        }
        let database = tokens.name(index + 1);
        self.require_allowed(&database)?;
        self.uses.push(Use { index, database });
        // A statement must stand in its place, or what follows could be run as a procedure.
        self.replacements.push(Replacement {
            tokens: index..index + 2,
            text: format!("DECLARE @mcp_use{index} bit;"),
        });
        Ok(())
    }

    fn check_cursor(&mut self, index: usize) -> Verdict {
        let tokens = self.tokens;
        let next = index + 1;
        // A cursor can outlive its scope.
        self.changes_session = true;
        if tokens.is(index, "CURSOR") {
            let is_refused = |at| tokens.is(at, "GLOBAL SCROLL_LOCKS");
            let mut options = (next..).take_while(|&at| tokens.is_name(at));
            return if options.any(is_refused) {
                Err(Reason::CursorWrites)
            } else {
                Ok(())
            };
        }
        let names_cursor = tokens.is_name(next) || tokens.kind(next) == Some(TokenKind::Variable);
        let is_about_cursor = if tokens.is(index, "DECLARE") {
            names_cursor && tokens.is(tokens.skip(next + 1, "INSENSITIVE SCROLL"), "CURSOR")
        } else {
            // OPEN and CLOSE also take keys.
            tokens.is(index, "FETCH") || (names_cursor && !tokens.is(next + 1, "KEY"))
        };
        if is_about_cursor {
            Ok(())
        } else {
            Err(Reason::NoToolRunsThis)
        }
    }
}

/// Whether the text ends here, or goes on with a statement that has a rule.
fn is_boundary(tokens: &Tokens, index: usize) -> bool {
    index == tokens.len()
        || tokens.is(tokens.skip(index, "("), "SELECT WITH")
        || tokens.is(index, "THROW")
        || starts_statement(tokens, index)
}
