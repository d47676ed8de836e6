//! A script as it is sent: each change is bounded and counted, inside one transaction and one request.
//!
//! The caller's text keeps its lines. It runs in scopes of its own, which tell the wrapper three
//! things through variables: the rows so far, the rows of each statement, and whether it rolled back.
//! A script with a transaction of its own also tells whether it reached its `COMMIT`.

use std::sync::Arc;

use super::capture::Capture;
use super::reports::{BATCH, COUNTS, Counts, FAILURE, KEY_SUM};
use super::wrapper::{BEGIN_NESTED, NESTED_DEPTH, ROLLBACK, report_if_ended, rolled_back};
use super::{built_text, own_transactions};
use crate::driver::{Leftover, Limits, Param, REPORT, Scoped, Staged, WriteRequest};
use crate::guard::{Effect, Nested, Piece, Script, ScriptBatch};
use crate::halt::Halt;
use crate::quirks::{Ability, Engine};
use crate::tsql::{Isolation, literal, with_col_length_as_query};

const SHARED: [(&str, &str); 3] = [
    ("@mcp_total", "bigint"),
    ("@mcp_counts", "varchar(max)"),
    ("@mcp_rolled_back", "bit"),
];
const KEYS: (&str, &str) = ("@mcp_keys", "varchar(50)");
/// An insert into a table with no identity sets @@IDENTITY to NULL, which spares the session a reset.
const FORGET_IDENTITY: &str = " DECLARE @mcp_none TABLE (n int); INSERT INTO @mcp_none VALUES (0);";
const TEN_ROWS: &str = "(VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9))";

pub struct Counted<'a> {
    pub script: &'a Script,
    /// Their text may be a date, which decides the date format.
    pub callers_params: &'a [Param],
    /// These are cast from a form that every login reads alike.
    pub own_params: &'a [Param],
    pub staged: &'a Arc<[Staged]>,
    /// Statements that run first, inside the transaction, with the values that they read.
    pub checks: &'a [(String, Param)],
    /// What is sent for each change to rows, by its position.
    pub forms: Vec<Option<Form>>,
    pub captures: &'a [Capture<'a>],
    pub key_sum: Option<KeySum>,
    pub row_limit: u64,
    /// False only if the catalog shows that no change can reach a trigger.
    pub may_fire_triggers: bool,
    pub limits: Limits,
    pub engine: Engine,
}

/// An expression that stands for the keys of the rows which the script updates or deletes.
#[derive(Clone)]
pub enum KeySum {
    /// It finds and locks the rows, before the first statement.
    Before(String),
    /// It reads the captured rows, after the last.
    After(String),
}

pub enum Form {
    Change {
        sql: String,
        /// What runs before it and after it.
        around: (String, String),
        makes_identity: bool,
        is_captured: bool,
    },
    /// A query that sets `@mcp_rows` to the rows that the change would touch. The script stops there.
    Count(String),
}

impl<'a> Counted<'a> {
    pub fn rehearsal(&self) -> WriteRequest {
        // These are read before the rollback empties their tables.
        let samples = self.for_each_capture(Capture::sample);
        let work = |call: &str| rolled_back(&format!("{call} {samples}"));
        self.request(NESTED_DEPTH, work, "")
    }

    /// Commits only if the counts and the keys are as expected.
    pub fn commit(&self, expected: Option<&Counts>, expected_keys: Option<&str>) -> WriteRequest {
        let mut condition = "@mcp_rolled_back = 0".to_owned();
        if self.script.has_transaction() {
            condition += " AND @mcp_unfinished = 0";
        }
        if let Some(counts) = expected {
            condition += &format!(" AND @mcp_counts = '{counts}'");
        }
        if let Some(keys) = expected_keys {
            condition += &format!(" AND @mcp_keys = {}", literal(keys));
        }
        let all_rows = self.for_each_capture(Capture::all_rows);
        if self.script.calls_procedure() {
            let work = |call: &str| {
                format!(
                    "{BEGIN_NESTED} {call} IF {condition} BEGIN COMMIT; COMMIT; END ELSE ROLLBACK;"
                )
            };
            return self.request(NESTED_DEPTH, work, &all_rows);
        }
        let work =
            |call: &str| format!("BEGIN TRANSACTION; {call} IF {condition} COMMIT; ELSE ROLLBACK;");
        self.request(1, work, &all_rows)
    }

    /// For a lone statement that refuses to run inside a transaction.
    pub fn without_transaction(&self) -> WriteRequest {
        self.request(0, str::to_owned, "")
    }

    /// `work` puts the script's call inside a transaction that is `depth` deep. XACT_ABORT alone would go
    /// on to the COMMIT after a compile error or a RAISERROR in an inner scope.
    fn request(&self, depth: u8, work: impl Fn(&str) -> String, closing: &str) -> WriteRequest {
        let scoped = self.scoped();
        let mut declared =
            "@mcp_total bigint = 0, @mcp_counts varchar(max) = '', @mcp_rolled_back bit = 0"
                .to_owned();
        let mut call = scoped.call.clone();
        let mut reports =
            format!("SELECT @mcp_counts AS {REPORT}{COUNTS}, @mcp_rolled_back AS rolled_back");
        let mut failure_reports = failure_report("CAST(NULL AS int)", 0);
        if self.script.has_transaction() {
            declared += ", @mcp_unfinished int = 0";
            reports += ", @mcp_unfinished AS unfinished";
        }
        if self.script.may_roll_back_a_part() {
            declared += ", @mcp_saved varchar(max) = '', @mcp_undone bit = 0";
            reports += ", @mcp_undone AS undone";
        }
        if self.key_sum.is_some() {
            declared += &format!(", {} {}", KEYS.0, KEYS.1);
            // The counts come last, since their arrival shows that the outcome is known.
            reports.insert_str(0, &format!("SELECT @mcp_keys AS {REPORT}{KEY_SUM}; "));
        }
        if let Some(KeySum::After(sum)) = &self.key_sum {
            call += &format!(" SELECT @mcp_keys = {sum};");
        }
        if self.may_fire_triggers && depth > 0 {
            failure_reports += &format!(" {}", report_if_ended(depth));
        }
        let leftover = if self.script.changes_schema() || self.script.changes_session() {
            Leftover::Anything
        } else if self.may_fire_triggers {
            Leftover::OfTriggers
        } else {
            Leftover::Nothing
        };
        let forget = if leftover == Leftover::Nothing {
            FORGET_IDENTITY
        } else {
            ""
        };
        let definitions = self.for_each_capture(Capture::definition);
        let removals = self.for_each_capture(Capture::removal);
        let wrapper = format!(
            "DECLARE {declared}; SET XACT_ABORT ON; BEGIN TRY {definitions}{} END TRY \
             BEGIN CATCH {failure_reports} {ROLLBACK} THROW; END CATCH; {reports}; {closing}{removals}{forget}",
            work(&call),
        );
        let request = WriteRequest::new(scoped, wrapper.trim_end(), leftover, self.limits)
            .reading(self.staged);
        let levels = self.script.isolation_levels();
        match levels.last() {
            Some(strongest) if !self.changes_isolation() => {
                request.after(&format!("{}; ", strongest.statement()))
            }
            _ if levels.contains(&Isolation::Snapshot) => request.in_snapshot(),
            _ => request,
        }
    }

    /// Where it cannot, the whole script runs at the strongest level that it sets.
    fn changes_isolation(&self) -> bool {
        self.engine.can(Ability::ChangeIsolationInTransaction)
    }

    fn for_each_capture(&self, sql: fn(&Capture<'a>) -> String) -> String {
        self.captures.iter().map(sql).collect()
    }

    /// The variables that every scope passes back.
    fn shared(&self) -> Vec<(&'static str, &'static str)> {
        let mut shared = SHARED.to_vec();
        if self.script.has_transaction() {
            shared.push(own_transactions::COUNT);
        }
        if self.script.may_roll_back_a_part() {
            shared.extend([own_transactions::SAVED_COUNTS, own_transactions::UNDONE]);
        }
        if matches!(self.key_sum, Some(KeySum::Before(_))) {
            shared.push(KEYS);
        }
        shared
    }

    fn scoped(&self) -> Scoped {
        let batches = self.script.batches();
        let mut params = [self.callers_params, self.own_params].concat();
        let statement = match batches {
            [only] if !only.pieces.is_empty() && self.checks.is_empty() => self.batch(0),
            _ => {
                for (position, batch) in batches.iter().enumerate() {
                    let mut text = self.batch(position);
                    if batch.shares_tables {
                        // The later batches run inside this scope, and each sets it for itself.
                        text += &identity_insert(batch, "OFF");
                        text += &self.calls_from(position + 1);
                    }
                    params.push(Param::long_text(&format!("mcp_batch{position}"), text));
                }
                params.extend(self.checks.iter().map(|(_, value)| value.clone()));
                let checks: String = self.checks.iter().map(|(sql, _)| sql.as_str()).collect();
                checks + &self.calls_from(0)
            }
        };
        Scoped::with_outputs(&statement, &params, &self.shared())
            .with_dates_of(self.script.text(), self.callers_params)
    }

    /// Runs the batches from `first` on. One that shares its temporary tables runs the rest itself,
    /// since they would end with its scope.
    fn calls_from(&self, first: usize) -> String {
        let batches = self.script.batches();
        let mut calls = String::new();
        for (position, batch) in batches.iter().enumerate().skip(first) {
            if batch.pieces.is_empty() {
                calls += &self.note_of_running(batch.first_change);
            }
            calls += &format!(
                " SELECT {position} AS {REPORT}{BATCH}; EXEC sp_executesql @mcp_batch{position}"
            );
            if !batch.pieces.is_empty() {
                let later = position + 1..if batch.shares_tables {
                    batches.len()
                } else {
                    0
                };
                let (declared, passed) = self.arguments(later);
                calls += &format!(", N'{declared}'{passed}");
            }
            calls += ";";
            if batch.shares_tables {
                break;
            }
            let isolation = batch.isolation.filter(|_| self.changes_isolation());
            let options = batch
                .options
                .iter()
                .cloned()
                .chain(isolation.map(Isolation::statement));
            calls.extend(options.map(|option| format!(" {option};")));
        }
        calls
    }

    /// What a scope is given: the caller's values, the texts of `later` batches, and the counts. They come as a list
    /// of declarations, and as values that each follow a comma.
    fn arguments(&self, later: std::ops::Range<usize>) -> (String, String) {
        let values = self
            .callers_params
            .iter()
            .chain(self.own_params)
            .map(|param| (format!("@{}", param.name), param.sql_type.as_str(), ""));
        let texts = later.map(|position| (format!("@mcp_batch{position}"), "nvarchar(max)", ""));
        let shared = self
            .shared()
            .into_iter()
            .map(|(name, sql_type)| (name.to_owned(), sql_type, " OUTPUT"));
        let (mut declared, mut passed) = (Vec::new(), String::new());
        for (name, sql_type, output) in values.chain(texts).chain(shared) {
            declared.push(format!("{name} {sql_type}{output}"));
            passed += &format!(", {name} = {name}{output}");
        }
        (declared.join(", "), passed)
    }

    fn batch(&self, number: usize) -> String {
        let (earlier, rest) = self.script.batches().split_at(number);
        let batch = &rest[0];
        if batch.pieces.is_empty() {
            return batch.sql.clone();
        }
        let mut opening = String::new();
        if let Some(previous) = earlier.last() {
            opening += &identity_insert(previous, "ON");
        }
        if let Some(KeySum::Before(sum)) = &self.key_sum {
            opening += &format!("SELECT @mcp_keys = {sum}; ");
        }
        self.scope(batch, &opening, "\n", 0)
    }

    /// A batch's pieces between two texts of ours. `lines_before` are those of the batch that it is nested in.
    fn scope(
        &self,
        batch: &ScriptBatch,
        opening: &str,
        closing: &str,
        lines_before: u32,
    ) -> String {
        let mut text = "DECLARE @mcp_at int = 0, @mcp_rows bigint, @mcp_void int, \
            @mcp_identity numeric(38, 0); "
            .to_owned();
        if batch.pieces.iter().any(|it| matches!(it, Piece::Nested(_))) {
            text += built_text::VARIABLES;
        }
        text += &format!("BEGIN TRY {opening}");
        for piece in &batch.pieces {
            let statement = match piece {
                Piece::Text(part) if self.engine.lacks(Ability::KeepParametersPastColLength) => {
                    with_col_length_as_query(part)
                }
                Piece::Text(part) => part.clone(),
                // The transaction is doomed by now, so the first error is the one to report.
                Piece::Catch => ";THROW; ".to_owned(),
                Piece::Begin => own_transactions::begin(self.script),
                Piece::Commit => own_transactions::commit(),
                Piece::Rollback => own_transactions::rollback(self.script),
                Piece::Stop => {
                    let stop = Halt::GaveUp.statement("The script reached its SET NOEXEC ON.");
                    format!("BEGIN {stop} END")
                }
                Piece::Isolation(level) if self.changes_isolation() => level.statement(),
                Piece::Isolation(_) | Piece::Nothing => "SET @mcp_at = 0".to_owned(),
                &Piece::Change(position) => format!("BEGIN {} END", self.change(position, batch)),
                Piece::Nested(nested) => format!("BEGIN {} END", self.nested(nested, batch)),
            };
            if !matches!(piece, Piece::Text(_)) {
                text.push(' ');
            }
            text += &statement;
        }
        let report = failure_report("@mcp_at", lines_before);
        text + &format!("{closing}END TRY BEGIN CATCH {report} THROW; END CATCH;")
    }

    /// Runs a nested text in a scope of its own, in as many lines as its `EXEC` took.
    fn nested(&self, nested: &Nested, outer: &ScriptBatch) -> String {
        let Nested { scope, holes, .. } = nested;
        let mut sql;
        if scope.pieces.is_empty() {
            let position = scope.first_change;
            sql = format!(
                "{} SET @mcp_at = {}; {} EXEC sp_executesql @mcp_text; SET @mcp_at = 0;",
                self.note_of_running(position),
                position + 1,
                built_text::assembled(&scope.sql, holes),
            );
        } else {
            let closing = " ;SET @mcp_last = ROWCOUNT_BIG(); ";
            let text = self.scope(scope, "", closing, nested.line - 1);
            let (mut declared, mut passed) = self.arguments(0..0);
            declared += ", @mcp_last bigint OUTPUT";
            passed += ", @mcp_last = @mcp_rows OUTPUT";
            if let Some((own_declared, own_passed)) = &nested.parameters {
                declared = format!("{own_declared}, {declared}");
                passed.insert_str(0, own_passed);
            }
            // Only this scope can catch an error in compiling the text.
            let mark = if nested.changes_any {
                scope.first_change + 1
            } else {
                0
            };
            sql = format!(
                "SELECT @mcp_rows = 0, @mcp_at = {mark}; {} EXEC sp_executesql @mcp_text, {}{passed}; SET @mcp_at = 0;",
                built_text::assembled(&text, holes),
                literal(&declared),
            );
            if outer.reads_row_count {
                let stop = Halt::RowCountLost
                    .statement("The EXEC gave more rows than @@ROWCOUNT can show here.");
                sql += &format!(
                    " IF @mcp_rows > {} {stop}",
                    10u64.pow(self.restorable_digits())
                );
                sql += &self.restoring_row_count();
            }
        }
        let lacking = (nested.line_breaks as usize).saturating_sub(sql.matches('\n').count());
        sql + &"\n".repeat(lacking)
    }

    /// Enters a statement that has no rows to count among the counts, if it is not sure to run and to last.
    fn note_of_running(&self, position: usize) -> String {
        if self.script.is_sure_to_last(position) {
            return String::new();
        }
        format!(" SET @mcp_counts = @mcp_counts + '{position}:0,';")
    }

    fn change(&self, position: usize, batch: &ScriptBatch) -> String {
        let mark = format!("SET @mcp_at = {};", position + 1);
        let stop = Halt::OverRowLimit.statement("The write passed its row limit.");
        let (sql, (before, after), makes_identity, is_captured) = match (
            &self.script.statements()[position].effect,
            &self.forms[position],
        ) {
            (
                _,
                Some(Form::Change {
                    sql,
                    around,
                    makes_identity,
                    is_captured,
                }),
            ) => (sql, around, *makes_identity, *is_captured),
            (_, Some(Form::Count(query))) => {
                return format!("{query}; {mark} SET @mcp_total = @mcp_total + @mcp_rows; {stop}");
            }
            (Effect::Schema { sql, .. } | Effect::Call { sql, .. }, None) => {
                let note = self.note_of_running(position);
                // A mark would change @@ROWCOUNT, and the rows of a SELECT … INTO have no bound to restore.
                if batch.reads_row_count {
                    return format!("{note}{sql};");
                }
                return format!("{mark}{note} {sql}; SET @mcp_at = 0;");
            }
            (Effect::Rows(_), None) => unreachable!("each change to rows has a form"),
        };
        // Anything before the statement would change what it finds in @@ROWCOUNT.
        let is_bare = batch.reads_row_count && sql.to_ascii_uppercase().contains("ROWCOUNT");
        let watches_identity = is_captured && batch.reads_identity && !is_bare;
        let mut text = if is_bare { String::new() } else { mark.clone() };
        if watches_identity {
            text += " SET @mcp_identity = SCOPE_IDENTITY();";
        }
        text += &format!(
            " {before}{sql}; SET @mcp_rows = ROWCOUNT_BIG(); {after}{mark} IF @mcp_rows > 0 \
             SELECT @mcp_total = @mcp_total + @mcp_rows, \
             @mcp_counts = @mcp_counts + '{position}:' + CAST(@mcp_rows AS varchar(20)) + ','; \
             IF @mcp_total > {} {stop}",
            self.row_limit
        );
        if watches_identity {
            let is_insert = self.script.statements()[position]
                .dml()
                .is_some_and(|dml| dml.inserts());
            let had_one = match (is_insert, makes_identity) {
                (true, true) => "@mcp_rows > 0",
                (true, false) => "1 = 0",
                (false, _) => "@mcp_identity IS NOT NULL",
            };
            let stop = Halt::IdentityLost.statement("Capturing the rows cleared SCOPE_IDENTITY.");
            text += &format!(" IF {had_one} AND SCOPE_IDENTITY() IS NULL {stop}");
        }
        text += " SET @mcp_at = 0;";
        if batch.reads_row_count {
            text += &self.restoring_row_count();
        }
        text
    }

    fn restorable_digits(&self) -> u32 {
        self.row_limit.max(1).ilog10() + 1
    }

    /// Nothing can set @@ROWCOUNT but a statement that touches that many rows.
    fn restoring_row_count(&self) -> String {
        let digits = 0..self.restorable_digits();
        let sources: Vec<String> = digits
            .map(|digit| format!("{TEN_ROWS} AS d{digit} (n)"))
            .collect();
        format!(
            " SELECT TOP (@mcp_rows) @mcp_void = 1 FROM {};",
            sources.join(", ")
        )
    }
}

/// Switches the `IDENTITY_INSERT` that a batch left on, if its table is still there.
fn identity_insert(batch: &ScriptBatch, state: &str) -> String {
    let Some(table) = &batch.identity_insert else {
        return String::new();
    };
    let place = if table.name.starts_with('#') {
        "tempdb.."
    } else {
        ""
    };
    let name = literal(&format!("{place}{table}"));
    format!(" IF OBJECT_ID({name}) IS NOT NULL SET IDENTITY_INSERT {table} {state}; ")
}

fn failure_report(statement: &str, lines_before: u32) -> String {
    let line = match lines_before {
        0 => "ERROR_LINE()".to_owned(),
        lines => format!("ERROR_LINE() + {lines}"),
    };
    format!("SELECT {statement} AS {REPORT}{FAILURE}, {line} AS line, @mcp_total AS total;")
}
