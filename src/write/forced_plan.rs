//! Forcing a plan, or taking that back, as a write. A rollback is not known to undo either, so it runs alone and
//! outside a transaction, and the plan's state is read afterwards.

use std::sync::Arc;

use serde::Serialize;

use super::approval::Approved;
use super::attempt::Attempt;
use super::outcome::Outcome;
use super::protocol::Change;
use super::reports::value_of;
use super::target::Target;
use super::wording::{Basis, Wording};
use super::wrapper::Commit;
use crate::db::Database;
use crate::db::rows::limits;
use crate::diagnosis::PlanChoice;
use crate::driver::{REPORT, Value};
use crate::error::{Code, Error, Result};
use crate::guard::PlanForcing;
use crate::identity::Digest;
use crate::privacy::Purpose;
use crate::text::one_line;
use crate::tsql::Outline;

/// The report of whether the plan is forced, after the call.
const FORCED: &str = "_forced";
const LOOK: &str =
    "mssql_diagnose with its `query_id` lists the query's plans, and marks the one that is forced.";
const MAY_FAIL: &str = "The server can still fail to use a forced plan. Look at the query again with mssql_diagnose once it has run.";

pub struct ForcedPlan {
    forcing: PlanForcing,
    sql: String,
    text: Option<String>,
    forced_before: Option<i64>,
}

#[derive(Serialize)]
struct Described<'a> {
    action: &'static str,
    query_id: i64,
    plan_id: i64,
    text: Option<&'a str>,
    replaces_plan_id: Option<i64>,
    to_take_back: String,
}

impl ForcedPlan {
    pub async fn prepare(database: &Database, forcing: PlanForcing) -> Result<Self> {
        let PlanForcing {
            query_id, plan_id, ..
        } = forcing;
        let plans = PlanChoice::load(database, query_id).await?;
        let Some(plan) = plans.iter().find(|plan| plan.plan_id == plan_id) else {
            let message = format!("Query Store has no plan {plan_id} of a query {query_id}.");
            return Err(Error::new(Code::NotFound, message, LOOK));
        };
        if plan.is_forced_plan == forcing.forces {
            let state = if forcing.forces { "already" } else { "not" };
            let message = format!("Plan {plan_id} is {state} forced.");
            return Err(Error::invalid(message, LOOK));
        }
        let forced = plans.iter().find(|plan| plan.is_forced_plan);
        Ok(Self {
            forcing,
            sql: forcing.sql(),
            text: plan.text.clone(),
            forced_before: forced.map(|plan| plan.plan_id),
        })
    }

    fn described(&self) -> Described<'_> {
        let forces = self.forcing.forces;
        let reverse = PlanForcing {
            forces: self.forced_before.is_some(),
            plan_id: self.forced_before.unwrap_or(self.forcing.plan_id),
            ..self.forcing
        };
        Described {
            action: if forces { "force_plan" } else { "unforce_plan" },
            query_id: self.forcing.query_id,
            plan_id: self.forcing.plan_id,
            text: self.text.as_deref(),
            replaces_plan_id: self.forced_before.filter(|_| forces),
            to_take_back: reverse.sql(),
        }
    }
}

impl Change for ForcedPlan {
    const PURPOSE: Purpose = Purpose::Change;

    fn wording(&self) -> Wording<'_> {
        Wording {
            statement: &self.sql,
            params: Vec::new(),
            basis: Some(Basis {
                noun: "the forced plan",
                digest: Digest::of(&self.forced_before),
            }),
        }
    }

    /// It gives no row, so the privacy rules have nothing to judge.
    fn batches(&self) -> Result<Vec<Arc<Outline>>> {
        Ok(Vec::new())
    }

    fn may_change_schema(&self) -> bool {
        false
    }

    async fn in_words(&self, _: &Target<'_>) -> Result<String> {
        let mut words = String::new();
        if let Some(replaced) = self.described().replaces_plan_id {
            words += &format!(" It replaces the forced plan {replaced}.");
        }
        if let Some(text) = &self.text {
            words += &format!(" The query starts: {}", one_line(text));
        }
        Ok(words)
    }

    async fn preview(&self, _: &Target<'_>) -> Result<Outcome<impl Serialize + Send>> {
        Ok(Outcome::of(self.described()))
    }

    async fn commit(
        &self,
        target: &Target<'_>,
        attempt: &mut Attempt<'_>,
        approved: Approved,
    ) -> Result<Outcome<impl Serialize + Send>> {
        let sql = format!(
            "{}\nSELECT is_forced_plan AS {REPORT}{FORCED} FROM sys.query_store_plan WHERE plan_id = {};",
            self.sql, self.forcing.plan_id
        );
        let limits = limits(target.database.policy(), 1);
        let commit = Commit::without_transaction(&sql, limits);
        let sent = attempt.send(target, approved, commit).await;
        let written = sent.map_err(|failed| failed.error.with_hint(LOOK))?;
        if value_of(&written, FORCED) != Some(&Value::Bit(self.forcing.forces)) {
            let message = "The server took the call, but Query Store does not show the change.";
            return Err(Error::new(Code::OutcomeUnknown, message, LOOK));
        }
        let mut outcome = Outcome::of(self.described());
        if self.forcing.forces {
            outcome.notices.push(MAY_FAIL.to_owned());
        }
        Ok(outcome)
    }
}
