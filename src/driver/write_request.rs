//! The requests that may write. One is never sent again, so sending consumes it.

use std::sync::Arc;

use super::output::Limits;
use super::param::ParamValue;
use super::request::{BEGIN_IN_SNAPSHOT, Body, Leftover, Request, Scoped, WHOLE_VALUES};
use super::staging::Staged;
use super::written::WriteSink;

/// May change something, or run code that no guard has read.
#[derive(Debug)]
pub struct WriteRequest {
    pub(super) request: Request,
    /// On the caller's own result sets.
    pub(super) limits: Limits,
    pub(super) staged: Arc<[Staged]>,
}

impl WriteRequest {
    /// `wrapper` holds the scoped statement's call.
    pub fn new(scoped: Scoped, wrapper: &str, leftover: Leftover, limits: Limits) -> Self {
        // The session's TEXTSIZE would also cut what a trigger or procedure stores by INSERT … EXEC.
        let wrapper = format!("{WHOLE_VALUES} {wrapper}");
        let request = Request {
            leftover,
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
            self.request.leftover = self.request.leftover.max(Leftover::StagedRows);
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
