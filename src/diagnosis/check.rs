//! A check, and one run of it.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::finding::{Finding, Observation};
use super::window::{Period, Window, text_of};
use crate::catalog::{Answers, Gaps, Grant, Grants, Query, Request, Row, Scope, Sql, is_local};
use crate::driver::{Meaning, Param, ParamValue, Server};
use crate::error::{Code, Error, Result};
use crate::text::same_name;
use crate::tsql::quote;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub order: &'a str,
    pub limit: usize,
    /// The allowlist. What runs in other databases is not shown.
    pub databases: Option<&'a [String]>,
    /// Where there are privacy rules, this takes the values and hidden names out of SQL text.
    pub scrub: Option<&'a (dyn Fn(&str) -> String + Sync)>,
    /// As `moment_of` gives it.
    pub point_in_time: Option<&'a str>,
    pub period: Period<'a>,
    /// What `period` comes to. `run` fills it in for the topics that read Query Store.
    pub window: Option<&'a Window>,
    pub query_id: Option<i64>,
    /// Between the two samples of the topic `now`.
    pub pause: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct Check {
    pub name: &'static str,
    /// Without `Definitions` a check still runs, on the objects that the login can see.
    pub grants: &'static [Grant],
    /// The check is not run on a server that cannot be sent the first of these.
    pub queries: &'static [Sql],
    /// Turns the rows into findings.
    pub evaluate: fn(&mut CheckRun) -> Result<()>,
}

/// Why a check cannot run.
pub(super) struct Obstacle {
    pub reason: &'static str,
    pub grant: Option<Grant>,
}

/// One run of a check: the rows that it fetched, and what it found in them.
pub(super) struct CheckRun<'a> {
    pub check: &'static str,
    pub answers: Arc<Answers>,
    /// The first sample, where the topic takes two.
    pub earlier: Arc<Answers>,
    pub server: &'a Server,
    pub options: Options<'a>,
    pub findings: Vec<Finding>,
    /// Its figures, whether or not anything is wrong with them.
    pub measured: Option<Value>,
    /// Each plan's id in Query Store, with its XML.
    pub plans: Vec<(i64, String)>,
    pub covers: Option<String>,
    pub gaps: Gaps,
}

impl Options<'_> {
    /// A request with the values that any check's queries may use.
    pub(super) fn request(&self, queries: &[Sql]) -> Request<'static> {
        let time = |name: &str, text: Option<String>| {
            let value = text.map_or(ParamValue::Null, ParamValue::Text);
            Param::new(name, "varchar(25)", value)
        };
        let query_id = self.query_id.map_or(ParamValue::Null, ParamValue::Integer);
        Request::new(Scope::All, queries).with_params([
            Param::text("order", self.order),
            Param::int("limit", self.limit as i32),
            time("until", self.point_in_time.map(str::to_owned)),
            time("starts", self.window.map(|it| text_of(&it.starts))),
            time("ends", self.window.map(|it| text_of(&it.ends))),
            Param::new("query_id", "bigint", query_id),
        ])
    }
}

impl Check {
    pub fn is_costly(&self) -> bool {
        self.queries.iter().any(|sql| sql.is_costly)
    }

    pub fn obstacle(&self, server: &Server, grants: &Grants) -> Option<Obstacle> {
        if let Some(reason) = (self.queries[0].obstacle)(server) {
            return Some(Obstacle {
                reason,
                grant: None,
            });
        }
        // Several of these views would not fail, but show only this session.
        let grant = grants.first_lacking(self.grants, server)?;
        Some(Obstacle {
            reason: "The login lacks a permission.",
            grant: Some(grant),
        })
    }

    /// An error that is this check's own becomes a gap.
    pub fn finish(&self, run: &mut CheckRun, fetched: Result<Arc<Answers>>) -> Result<()> {
        let evaluated = match fetched {
            Ok(answers) => {
                run.answers = answers;
                (self.evaluate)(run)
            }
            Err(error) => Err(error),
        };
        match evaluated {
            Ok(()) => {}
            Err(error) if error.is_deadline() => {
                run.add_gap("It ran out of time. Raise `timeout`.", None)
            }
            Err(error) if is_local(&error) || error.code == Code::Internal => {
                let lacks_grant = error.meaning().is_some_and(Meaning::is_missing_permission);
                let grant = if lacks_grant {
                    self.grants.first()
                } else {
                    None
                };
                run.add_gap(error.message, grant.copied());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl<'a> CheckRun<'a> {
    pub fn new(check: &'static str, server: &'a Server, options: Options<'a>) -> Self {
        Self {
            check,
            answers: Arc::default(),
            earlier: Arc::default(),
            server,
            options,
            findings: Vec::new(),
            measured: None,
            plans: Vec::new(),
            covers: None,
            gaps: Gaps::default(),
        }
    }

    pub fn rows<T: Row>(&self, query: &Query<T>) -> Result<Vec<T>> {
        self.answers.rows(query)
    }

    pub fn row<T: Row>(&self, query: &Query<T>) -> Result<T> {
        let row = self.rows(query)?.pop();
        row.ok_or_else(|| Error::internal("The server returned no row."))
    }

    pub fn add(&mut self, observation: Observation<impl Serialize>) {
        self.findings.push(Finding {
            severity: observation.severity,
            check: self.check,
            finding: observation.finding,
            evidence: crate::json::compact(serde_json::json!(observation.evidence)),
            fix: observation.fix,
            weight: observation.weight,
        });
    }

    /// `figures` is one struct, or a list of them.
    pub fn measure(&mut self, figures: impl Serialize) {
        self.measured = Some(crate::json::compact(serde_json::json!(figures)));
    }

    pub fn may_show(&self, database: Option<&str>) -> bool {
        let Some(allowed) = self.options.databases else {
            return true;
        };
        database.is_some_and(|own| allowed.iter().any(|name| same_name(own, name)))
    }

    /// Records that the check could not see everything.
    pub fn add_gap(&mut self, reason: impl Into<String>, grant: Option<Grant>) {
        let grant = grant.map(|grant| grant.statement(self.server));
        self.gaps.add(self.check, reason, grant);
    }

    /// The database's name, quoted for use in a fix.
    pub fn database(&self) -> String {
        quote(&self.server.database)
    }
}
