//! What is sent to a server. A caller's text travels as a parameter and runs in a scope of its own,
//! so nothing in it can reach the wrapper around it. Only a text of nothing but queries goes inline.

use super::column::Column;
use super::dates::DateForms;
use super::output::Limits;
use super::param::{Param, ParamValue};
use crate::tsql::with_nulls;

pub(super) const WHOLE_VALUES: &str = "SET TEXTSIZE 2147483647;";
/// A transaction can change to snapshot isolation only if it began so. A text may look whether the database
/// allows that before it asks, and so does this.
pub(super) const BEGIN_IN_SNAPSHOT: &str = "IF EXISTS (SELECT 1 FROM sys.databases WHERE name = DB_NAME() \
    AND snapshot_isolation_state = 1) SET TRANSACTION ISOLATION LEVEL SNAPSHOT; ";

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub body: Body,
    /// The same work as a plain batch, which costs the server less. It has no scope for a `SET`.
    pub plain: Option<String>,
    pub limits: Limits,
    /// Whether the reply must be read to its end, past the caps.
    pub drains: bool,
    pub has_transaction: bool,
    pub leftover: Leftover,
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

#[derive(Debug, Clone)]
pub(super) struct Script {
    /// Begins the transaction.
    pub opening: String,
    /// False if the opening reads the catalog, and so may wait for a lock.
    pub opens_at_once: bool,
    pub steps: Vec<Request>,
    /// Rolls it back.
    pub ending: String,
}

/// What a request may leave on its session. `SET` options and temporary tables end with their scope.
/// Removing a later kind also ends a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leftover {
    Nothing,
    /// Some errors end a batch before its ROLLBACK.
    Transaction,
    /// The temporary tables that held a write's rows. Dropping them takes one trip, where a reset takes two.
    StagedRows,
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
            leftover: Leftover::Nothing,
            dates: DateForms::default(),
            lines_before: 0,
            shapes: Vec::new(),
            recheck: String::new(),
        }
    }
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
