//! Several of our own queries in one request. Each runs in a scope of its own, and is followed by a
//! result set that says how it ended, so one that fails costs only itself.

use super::dates::DateForms;
use super::failure::{ServerError, Transactions};
use super::output::{Limits, ResultSet};
use super::param::Param;
use super::request::{Body, Request, WHOLE_VALUES, call_of};
use crate::guard::Read;

const ENDING: &str = "mcp_section_end";
/// The lock that has timed out would hold up each later section for as long again.
const NO_MORE_WAITING: &str = "IF ERROR_NUMBER() = 1222 SET LOCK_TIMEOUT 0;";

/// A query that can share a request with others.
#[derive(Debug, Clone)]
pub struct Section {
    sql: String,
    params: Vec<Param>,
}

impl Section {
    /// `None` unless it is one batch that leaves nothing on its session, since no rollback or reset follows.
    pub fn of(read: &Read, params: &[Param]) -> Option<Self> {
        let [part] = read.parts() else {
            return None;
        };
        match part.batches() {
            [batch] if !part.changes_session() && part.database().is_none() => Some(Self {
                sql: batch.sql.clone(),
                params: params.to_vec(),
            }),
            _ => None,
        }
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }

    /// How many of a request's parameters it takes, at most.
    pub fn param_count(&self) -> usize {
        self.params.len() + 2
    }

    /// The result sets or the error of each section that ended, in their order.
    pub fn outcomes(sets: Vec<ResultSet>) -> Vec<Result<Vec<ResultSet>, ServerError>> {
        let mut outcomes = Vec::new();
        let mut own_sets = Vec::new();
        for set in sets {
            if set.columns.first().is_none_or(|first| first.name != ENDING) {
                own_sets.push(set);
                continue;
            }
            let own_sets = std::mem::take(&mut own_sets);
            match set.rows.first().map(Vec::as_slice) {
                Some([_]) => outcomes.push(Ok(own_sets)),
                Some([number, message]) => outcomes.push(Err(ServerError {
                    number: number.as_u64().unwrap_or_default() as u32,
                    message: message.as_str().unwrap_or_default().to_owned(),
                    line: None,
                    ends_session: false,
                    halt: None,
                    transactions: Transactions::default(),
                    printed: Vec::new(),
                })),
                // The reply broke off before this row.
                _ => break,
            }
        }
        outcomes
    }
}

pub(super) fn request(sections: &[&Section], limits: Limits) -> Request {
    let mut wrapper = WHOLE_VALUES.to_owned();
    let mut values = Vec::new();
    let mut dates = DateForms::default();
    for Section { sql, params } in sections {
        let call = call_of(sql, params, &[], &mut values);
        wrapper += &format!(
            " BEGIN TRY {call} SELECT 0 AS {ENDING}; END TRY \
             BEGIN CATCH SELECT ERROR_NUMBER() AS {ENDING}, ERROR_MESSAGE() AS message; \
             {NO_MORE_WAITING} END CATCH;"
        );
        dates = dates.and(DateForms::of(sql, params));
    }
    Request {
        dates,
        drains: false,
        has_transaction: false,
        ..Request::new(Body::Call(wrapper, values), limits)
    }
}
