//! The findings of a topic's checks, put together.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::check::CheckRun;
use super::finding::Finding;
use crate::catalog::Gaps;

#[derive(Default)]
pub struct Report {
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The checks that ran and saw everything.
    pub checked: Vec<&'static str>,
    /// Each check's figures, by its name.
    pub measured: Map<String, Value>,
    /// Each plan's id in Query Store, with its XML.
    pub plans: Vec<(i64, String)>,
    /// The period that it speaks for, where the server's record of the past is short or late.
    pub covers: Option<String>,
    pub gaps: Gaps,
}

impl Report {
    pub(super) fn of(runs: Vec<CheckRun>) -> Self {
        let mut report = Self::default();
        for mut run in runs {
            if run.gaps.0.is_empty() {
                report.checked.push(run.check);
            }
            run.findings.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            if let Some(figures) = run.measured {
                report.measured.insert(run.check.to_owned(), figures);
            }
            report.plans.append(&mut run.plans);
            report.covers = report.covers.or(run.covers);
            report.findings.append(&mut run.findings);
            report.gaps.0.append(&mut run.gaps.0);
        }
        report.findings.sort_by_key(|finding| finding.severity);
        without_repeated_fixes(&mut report.findings);
        report
    }
}

/// Two findings can call for one index, which can be made only once.
pub(super) fn without_repeated_fixes(findings: &mut [Finding]) {
    let mut seen = HashSet::new();
    for finding in findings {
        let Some(fix) = &finding.fix else {
            continue;
        };
        let is_first = seen.insert(fix.clone());
        if !is_first {
            finding.fix = None;
            finding.finding += " An earlier finding has the fix.";
        }
    }
}
