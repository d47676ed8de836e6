//! What is sent to a server. A caller's text travels as a parameter and runs in a scope of its own,
//! so nothing in it can reach the wrapper around it. Only a text of nothing but queries goes inline.
//!
//! A read may be sent again, and a write never. They are different types, and a write is consumed.

use std::sync::Arc;

use super::column::Column;
use super::dates::DateForms;
use super::output::Limits;
use super::param::{Param, ParamValue};
use super::script::Script;
use super::sections::{self, Section};
use super::staging::Staged;
use super::written::WriteSink;
use crate::guard::{Part, ScriptBatch};
use crate::tsql::{sets_snapshot, with_nulls};

pub(super) const WHOLE_VALUES: &str = "SET TEXTSIZE 2147483647;";
/// A transaction can change to snapshot isolation only if it began so. A text may look whether the database
/// allows that before it asks, and so does this.
const BEGIN_IN_SNAPSHOT: &str = "IF EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() \
    AND snapshot_isolation_state = 1) SET TRANSACTION ISOLATION LEVEL SNAPSHOT; ";
const READ_ENDING: &str = " ROLLBACK;";

/// Changes nothing that lasts.
#[derive(Debug, Clone)]
pub struct ReadRequest(pub(super) Request);

/// May change something, or run code that no guard has read.
#[derive(Debug)]
pub struct WriteRequest {
    pub(super) request: Request,
    /// On the caller's own result sets.
    pub(super) limits: Limits,
    pub(super) staged: Arc<[Staged]>,
}

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub body: Body,
    /// The same work as a plain batch, which costs the server less. It has no scope for a `SET`.
    pub plain: Option<String>,
    pub limits: Limits,
    /// Whether the reply must be read to its end, past the caps.
    pub drains: bool,
    pub has_transaction: bool,
    pub residue: Residue,
    pub dates: DateForms,
    /// How many lines of the caller's text come before this one's.
    pub lines_before: u32,
    /// On a second read, the columns of each result set as the first found them.
    pub shapes: Vec<Vec<Column>>,
    /// The statements with which a read's wrapper ends, after its rollback.
    pub recheck: String,
}

#[derive(Debug, Clone)]
pub(super) enum Body {
    Batch(String),
    /// The statement and the parameters of `sp_executesql`.
    Call(String, Vec<ParamValue>),
    /// Several batches, inside one transaction.
    Script(Script),
    /// Batches to be sent only once the server has shown that it compiles without running.
    Showplan(Vec<Request>),
    /// The same, once it has shown that it only parses.
    Syntax(Vec<Request>),
}

/// What a request may leave on its session. `SET` options and temporary tables end with their scope.
/// Removing a later kind also ends a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Residue {
    Nothing,
    /// Some errors end a batch before its ROLLBACK.
    Transaction,
    /// `SHOWPLAN_XML`, which can be set only in a batch of its own.
    Showplan,
    ParseOnly,
    /// Whatever a trigger leaves: a session context, a cursor, an application lock.
    OfTriggers,
    Anything,
}

/// A statement in a scope of its own, with its declared types.
pub struct Scoped {
    /// The EXEC that runs it.
    pub call: String,
    /// The driver names these @P1, @P2 and so on. It cannot send their types, nor a typed NULL, but
    /// passing them on to the inner scope converts them.
    values: Vec<ParamValue>,
    dates: DateForms,
}

impl Scoped {
    pub fn new(statement: &str, params: &[Param]) -> Self {
        Self::with_outputs(statement, params, &[])
    }

    /// `outputs` are variables of the wrapper, by name and type, which the statement may set.
    pub fn with_outputs(statement: &str, params: &[Param], outputs: &[(&str, &str)]) -> Self {
        let mut values = Vec::new();
        Self {
            call: call_of(statement, params, outputs, &mut values),
            values,
            dates: DateForms::of(statement, params),
        }
    }

    /// For a procedure, which was written for the login's date format.
    pub fn in_logins_date_format(self) -> Self {
        Self {
            dates: DateForms::default(),
            ..self
        }
    }

    /// For a statement that only passes texts on, whose own dates decide the format.
    pub fn with_dates_of(self, text: &str, params: &[Param]) -> Self {
        Self {
            dates: DateForms::of(text, params),
            ..self
        }
    }

    pub(super) fn wrapped_in(self, wrapper: String, limits: Limits) -> Request {
        Request {
            dates: self.dates,
            ..Request::new(Body::Call(wrapper, self.values), limits)
        }
    }
}

/// The EXEC that runs a statement. What it passes is added to `values`.
pub(super) fn call_of(
    statement: &str,
    params: &[Param],
    outputs: &[(&str, &str)],
    values: &mut Vec<ParamValue>,
) -> String {
    let mut pass = |value: ParamValue| {
        values.push(value);
        format!("@P{}", values.len())
    };
    let text = ParamValue::Text(with_literal_nulls(statement, params));
    let mut call = format!("EXEC sp_executesql {}", pass(text));
    let mut declared: Vec<String> = params.iter().map(Param::declaration).collect();
    declared.extend(
        outputs
            .iter()
            .map(|(name, sql_type)| format!("{name} {sql_type} OUTPUT")),
    );
    if !declared.is_empty() {
        call += &format!(", {}", pass(ParamValue::Text(declared.join(", "))));
    }
    for Param { name, value, .. } in params {
        if matches!(value, ParamValue::Null | ParamValue::UntypedNull) {
            call += &format!(", @{name} = NULL");
        } else {
            call += &format!(", @{name} = {}", pass(value.clone()));
        }
    }
    for (name, _) in outputs {
        call += &format!(", {name} = {name} OUTPUT");
    }
    call + ";"
}

impl Request {
    pub fn new(body: Body, limits: Limits) -> Self {
        Self {
            body,
            plain: None,
            limits,
            drains: true,
            has_transaction: true,
            residue: Residue::Nothing,
            dates: DateForms::default(),
            lines_before: 0,
            shapes: Vec::new(),
            recheck: String::new(),
        }
    }
}

impl ReadRequest {
    pub fn rows(part: &Part, params: &[Param], limits: Limits) -> Self {
        let text_size = if limits.max_value_bytes.is_none() {
            WHOLE_VALUES
        } else {
            ""
        };
        let opening = format!("{text_size}BEGIN TRANSACTION;");
        let mut read = Self::in_transaction(part, params, limits, &opening, READ_ENDING, false);
        let needs_scope =
            !params.is_empty() || !text_size.is_empty() || !part.precondition().is_empty();
        if let [batch] = part.batches()
            && batch.has_only_queries
            && !needs_scope
        {
            // Errors keep their lines, unless a comment could swallow the ending.
            let gap = if batch.sql.contains("--") { "\n" } else { "" };
            read.0.plain = Some(format!("{opening} {}{gap};{READ_ENDING}", batch.sql));
        }
        read
    }

    /// Our own queries, each of which stands or fails alone. `Section::outcomes` reads the reply.
    pub fn sections(all: &[&Section], limits: Limits) -> Self {
        Self(sections::request(all, limits))
    }

    /// A part's precondition by itself.
    pub fn check(precondition: &str, limits: Limits) -> Self {
        Self(Request {
            has_transaction: false,
            ..Request::new(Body::Batch(precondition.to_owned()), limits)
        })
    }

    pub fn actual_plan(part: &Part, params: &[Param], limits: Limits) -> Self {
        let opening = format!("{WHOLE_VALUES} BEGIN TRANSACTION; SET STATISTICS XML ON;");
        let ending = " SET STATISTICS XML OFF; IF @@TRANCOUNT > 0 ROLLBACK;";
        Self::in_transaction(part, params, limits, &opening, ending, true)
    }

    /// SHOWPLAN gives no plan for a remote call, so parameters become variables. It would ignore
    /// their values.
    pub fn estimated_plan(part: &Part, params: &[Param], limits: Limits) -> Self {
        let declared: Vec<String> = params.iter().map(Param::declaration).collect();
        let mut batches = Vec::new();
        for batch in part.batches() {
            let mut sql = with_literal_nulls(&batch.sql, params);
            if !declared.is_empty() {
                sql = format!("DECLARE {}; {sql}", declared.join(", "));
            }
            batches.push(Request {
                lines_before: batch.lines_before,
                ..Request::new(Body::Batch(sql), limits)
            });
        }
        Self(Request {
            residue: Residue::Showplan,
            has_transaction: false,
            ..Request::new(Body::Showplan(batches), limits)
        })
    }

    /// Has the server parse each batch, and run none.
    pub fn syntax(batches: &[ScriptBatch], limits: Limits) -> Self {
        let request = |batch: &ScriptBatch| Request {
            lines_before: batch.lines_before,
            ..Request::new(Body::Batch(batch.sql.clone()), limits)
        };
        Self(Request {
            residue: Residue::ParseOnly,
            has_transaction: false,
            ..Request::new(Body::Syntax(batches.iter().map(request).collect()), limits)
        })
    }

    fn in_transaction(
        part: &Part,
        params: &[Param],
        limits: Limits,
        opening: &str,
        ending: &str,
        drains: bool,
    ) -> Self {
        let mut statements = part.batches().iter().filter(|it| !it.has_only_queries);
        let isolation = if statements.any(|batch| sets_snapshot(&batch.sql)) {
            BEGIN_IN_SNAPSHOT
        } else {
            ""
        };
        let opening = &format!("{}{isolation}{opening}", part.precondition());
        // What held before the read may have changed while it waited for a lock.
        let ending = &format!("{ending}{}", part.postcondition());
        let [batch] = part.batches() else {
            let texts: Vec<&str> = part
                .batches()
                .iter()
                .map(|batch| batch.sql.as_str())
                .collect();
            let script = Script::new(part, params, opening, ending, limits, drains);
            return Self(Request {
                // Plain batches have no scope that would end their options.
                residue: Residue::Anything,
                dates: DateForms::of(&texts.join("\n"), params),
                ..Request::new(Body::Script(script), limits)
            });
        };
        let scoped = Scoped::new(&batch.sql, params);
        let wrapper = format!("{opening} {}{ending}", scoped.call);
        Self(Request {
            drains,
            residue: if part.changes_session() {
                Residue::Anything
            } else {
                Residue::Nothing
            },
            lines_before: batch.lines_before,
            recheck: part.postcondition().to_owned(),
            ..scoped.wrapped_in(wrapper, limits)
        })
    }

    /// The same read, with the server casting each column to a type that the driver reads exactly.
    pub fn with_casts(&self, shapes: &[Vec<Column>]) -> Option<Self> {
        let Body::Call(wrapper, values) = &self.0.body else {
            return None;
        };
        let ending = format!("{READ_ENDING}{}", self.0.recheck);
        let call = wrapper.strip_suffix(&ending)?.strip_suffix(';')?;
        let sets: Vec<String> = shapes.iter().map(|columns| declare_set(columns)).collect();
        let wrapper = format!("{call} WITH RESULT SETS ({});{ending}", sets.join(", "));
        Some(Self(Request {
            body: Body::Call(wrapper, values.clone()),
            plain: None,
            shapes: shapes.to_vec(),
            recheck: self.0.recheck.clone(),
            ..self.0
        }))
    }

    /// The plain batch that goes to the server, if it can be one.
    pub fn plain(&self) -> Option<&str> {
        self.0.plain.as_deref()
    }
}

impl WriteRequest {
    /// `wrapper` holds the scoped statement's call.
    pub fn new(scoped: Scoped, wrapper: &str, residue: Residue, limits: Limits) -> Self {
        // The session's TEXTSIZE would also cut what a trigger or procedure stores by INSERT … EXEC.
        let wrapper = format!("{WHOLE_VALUES} {wrapper}");
        let request = Request {
            residue,
            ..scoped.wrapped_in(wrapper, WriteSink::reading_limits(limits))
        };
        Self {
            request,
            limits,
            staged: Arc::default(),
        }
    }

    /// The same, with temporary tables that must be filled first.
    pub fn reading(mut self, staged: &Arc<[Staged]>) -> Self {
        if !staged.is_empty() {
            self.request.residue = Residue::Anything;
        }
        self.staged = staged.clone();
        self
    }

    /// The same, with other text wherever `old` stands. The self-test puts a temporary table in with it.
    pub fn replacing(mut self, old: &str, new: &str) -> Self {
        if let Body::Call(_, values) = &mut self.request.body {
            for value in values {
                if let ParamValue::Text(text) = value {
                    *text = text.replace(old, new);
                }
            }
        }
        self
    }

    /// The same, for code that sets snapshot isolation.
    pub fn in_snapshot(self) -> Self {
        self.after(BEGIN_IN_SNAPSHOT)
    }

    /// The same, with statements that must succeed first.
    pub fn after(mut self, precondition: &str) -> Self {
        if let Body::Call(wrapper, _) = &mut self.request.body {
            wrapper.insert_str(0, precondition);
        }
        self
    }
}

fn declare_set(columns: &[Column]) -> String {
    let declare = |(column, number): (&Column, usize)| format!("c{number} {}", column.exact_type());
    let declared: Vec<String> = columns.iter().zip(1..).map(declare).collect();
    format!("({})", declared.join(", "))
}

pub(super) fn with_literal_nulls(statement: &str, params: &[Param]) -> String {
    let nulls = params
        .iter()
        .filter(|param| param.value == ParamValue::UntypedNull);
    let names: Vec<&str> = nulls.map(|param| param.name.as_str()).collect();
    if names.is_empty() {
        statement.to_owned()
    } else {
        with_nulls(statement, &names)
    }
}
