//! The catalog queries that the privacy rules send, for a check of the server.

use super::hidden::{HISTORY_LINKS, LISTED};
use super::{callers, facts, freshness};
use crate::catalog::{NO_NAME, OwnQuery, Request, Scope, before_2019};
use crate::driver::Server;
use crate::tsql::ObjectName;

pub fn own_queries(server: &Server) -> Vec<OwnQuery> {
    let names = [ObjectName::in_schema("dbo", NO_NAME)];
    let mut requests = facts::own_requests(&names);
    requests.push(Request::new(Scope::All, &[LISTED.sql]));
    requests.push(Request::new(Scope::All, &[HISTORY_LINKS.sql]));
    let listed = |request| OwnQuery::of(request, server);
    let mut queries: Vec<OwnQuery> = requests.iter().map(listed).collect();

    let built = |name, sql, params| OwnQuery {
        name,
        sql,
        params,
        grants: &[],
        is_costly: false,
        needs_change_capture: false,
    };
    let (sql, params) = callers::query_for([NO_NAME].into_iter());
    queries.push(built("callers", Ok(sql), params));
    let check = freshness::sample(NO_NAME, false);
    queries.push(built("freshness", Ok(check), Vec::new()));
    let classified_check = match before_2019(server) {
        Some(reason) => Err(reason),
        None => Ok(freshness::sample(NO_NAME, true)),
    };
    queries.push(built("classified_freshness", classified_check, Vec::new()));
    queries
}
