//! What a check finds.

use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub check: &'static str,
    pub finding: String,
    pub evidence: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// Ranks it among the findings of its check.
    #[serde(skip)]
    pub(super) weight: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
}

/// What a check has to say about one thing. `CheckRun::add` makes it a `Finding`.
pub(super) struct Observation<E> {
    pub severity: Severity,
    /// Ranks it among the findings of its check, the heaviest first.
    pub weight: f64,
    pub finding: String,
    /// The fields that are empty are left out of the reply.
    pub evidence: E,
    pub fix: Option<String>,
}
