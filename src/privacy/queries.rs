//! The catalog queries that the privacy rules send, for a check of the server.

use super::facts::with_names;
use super::{callers, freshness};
use crate::catalog::OwnQuery;
use crate::driver::Server;
use crate::quirks::pysqlbridge::without_opening_comments;
use crate::tsql::ObjectName;

/// A name that no object is likely to have, so that no query returns anything of the user's.
const NO_NAME: &str = "mcp_no_such_object";
const ANY_VERSION: u32 = 0;

pub fn own_queries(server: &Server) -> Vec<OwnQuery> {
    let names = [ObjectName::in_schema("dbo", NO_NAME)];
    let named = |sql| with_names(without_opening_comments(sql), &names);
    let plain = |sql: &str| (sql.to_owned(), Vec::new());
    let query = |name, (sql, params), major_version| OwnQuery {
        name,
        sql: if server.is_at_least(major_version, 0) {
            Ok(sql)
        } else {
            Err("It needs a later version of SQL Server.")
        },
        params,
        grants: &[],
        is_costly: false,
    };
    let objects = named(include_str!("sql/objects.sql"));
    let history = named(include_str!("sql/history.sql"));
    let change_tables = named(include_str!("sql/change_tables.sql"));
    let classified = named(include_str!("sql/classified.sql"));
    let hidden = plain(include_str!("sql/hidden.sql"));
    let history_links = plain(include_str!("sql/history_links.sql"));
    let unread_formulas = plain(without_opening_comments(include_str!(
        "sql/unread_formulas.sql"
    )));
    let callers = callers::query_for([NO_NAME].into_iter());
    let check = plain(&freshness::sample(NO_NAME, false));
    let classified_check = plain(&freshness::sample(NO_NAME, true));
    vec![
        query("objects", objects, ANY_VERSION),
        query("history", history, 13),
        query("change_tables", change_tables, ANY_VERSION),
        query("classified", classified, 15),
        query("hidden", hidden, ANY_VERSION),
        query("history_links", history_links, 13),
        query("unread_formulas", unread_formulas, ANY_VERSION),
        query("callers", callers, ANY_VERSION),
        query("freshness", check, ANY_VERSION),
        query("classified_freshness", classified_check, 15),
    ]
}
