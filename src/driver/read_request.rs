//! The requests that read. One may be sent again, so it is only borrowed.

use super::column::Column;
use super::dates::DateForms;
use super::output::Limits;
use super::param::Param;
use super::request::{
    BEGIN_IN_SNAPSHOT, Body, Leftover, Request, Scoped, Script, WHOLE_VALUES, with_literal_nulls,
};
use super::sections::{self, Section};
use crate::guard::{Part, ScriptBatch};
use crate::tsql::sets_snapshot;

const READ_ENDING: &str = " ROLLBACK;";

/// Changes nothing that lasts.
#[derive(Debug, Clone)]
pub struct ReadRequest(pub(super) Request);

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
            leftover: Leftover::Showplan,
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
            leftover: Leftover::ParseOnly,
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
                leftover: Leftover::Anything,
                dates: DateForms::of(&texts.join("\n"), params),
                ..Request::new(Body::Script(script), limits)
            });
        };
        let scoped = Scoped::new(&batch.sql, params);
        let wrapper = format!("{opening} {}{ending}", scoped.call);
        Self(Request {
            drains,
            leftover: if part.changes_session() {
                Leftover::Anything
            } else {
                Leftover::Nothing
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

fn declare_set(columns: &[Column]) -> String {
    let declare = |(column, number): (&Column, usize)| format!("c{number} {}", column.exact_type());
    let declared: Vec<String> = columns.iter().zip(1..).map(declare).collect();
    format!("({})", declared.join(", "))
}
