//! One of our own queries as a given server gets it, for whatever checks them all.

use super::databases::{ALL_SIZES, DATABASES, OWN_SIZE};
use super::definitions;
use super::dependencies::DEPENDENCIES;
use super::grants::{Grant, WRITABLE_TABLES};
use super::habits::{MODULES_TO_LEARN, RECORDED_QUERIES};
use super::history::CAPTURE_INSTANCE;
use super::module::PARAMETERS;
use super::module::{MODULES_CONTAINING, TRIGGER_TABLE};
use super::named::NAMED_IDS;
use super::object::{ALL_OBJECTS, OBJECTS_IN_SCOPE, OBJECTS_NAMED, OBJECTS_NAMED_LOOSELY};
use super::own_texts::OWN_TEXTS;
use super::request::Request;
use super::schema_index::{LINKS, PRIMARY_KEYS};
use super::scope::Scope;
use super::system_procedures::SYSTEM_PROCEDURES;
use super::table_rows::{DESCRIPTIONS, ROW_COUNTS, SIZES};
use super::writable::WRITE_RIGHTS;
use crate::driver::{Param, Server};
use crate::tsql::ObjectName;

/// A name that no object is likely to have, so that a query which takes one returns nothing of the user's.
pub const NO_NAME: &str = "mcp_no_such_object";

#[derive(Debug, Clone)]
pub struct OwnQuery {
    pub name: &'static str,
    /// The text that is sent, or the reason why this server is not asked.
    pub sql: Result<String, &'static str>,
    /// Values that it could really be sent with.
    pub params: Vec<Param>,
    /// Without `Definitions` it still runs, on the objects that the login can see.
    pub grants: &'static [Grant],
    /// Whether it may read a great deal on a large or busy server.
    pub is_costly: bool,
    /// Whether it reads a table that exists only while change data capture is on.
    pub needs_change_capture: bool,
}

impl OwnQuery {
    /// The request as one batch, which is named after its first query, and is not sent where that
    /// one cannot be.
    pub fn of(request: &Request, server: &Server) -> Self {
        let queries = request.queries();
        Self {
            name: queries[0].name,
            sql: match (queries[0].obstacle)(server) {
                Some(reason) => Err(reason),
                None => Ok(request.batch(server)),
            },
            params: request.params().to_vec(),
            grants: &[],
            is_costly: queries.iter().any(|sql| sql.is_costly),
            needs_change_capture: queries.iter().any(|sql| sql.needs_change_capture),
        }
    }
}

/// Those of the catalog itself.
pub fn own_queries(server: &Server) -> Vec<OwnQuery> {
    let others = [
        ALL_OBJECTS.sql,
        OBJECTS_IN_SCOPE.sql,
        OBJECTS_NAMED.sql,
        OBJECTS_NAMED_LOOSELY.sql,
        NAMED_IDS.sql,
        PRIMARY_KEYS.sql,
        LINKS.sql,
        DESCRIPTIONS.sql,
        ROW_COUNTS.sql,
        SIZES.sql,
        CAPTURE_INSTANCE.sql,
        PARAMETERS.sql,
        TRIGGER_TABLE.sql,
        MODULES_CONTAINING.sql,
        MODULES_TO_LEARN.sql,
        RECORDED_QUERIES.sql,
        OWN_TEXTS.sql,
        SYSTEM_PROCEDURES.sql,
        DEPENDENCIES.sql,
        WRITE_RIGHTS.sql,
        WRITABLE_TABLES.sql,
        DATABASES.sql,
        ALL_SIZES.sql,
        OWN_SIZE.sql,
    ];
    let names = [ObjectName::in_schema("dbo", NO_NAME)];
    let params = ["name", "pattern"].map(|name| Param::text(name, NO_NAME));
    let listed = |sql| {
        let request = Request::new(Scope::Named(&names), &[sql]).with_params(params.clone());
        OwnQuery::of(&request, server)
    };
    definitions::QUERIES
        .into_iter()
        .chain(others)
        .map(listed)
        .collect()
}
