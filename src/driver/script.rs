//! A script of several batches. They are sent as plain batches, so that a temporary table lives from
//! one to the next.
//!
//! A plain batch takes no parameters. Their values go into a temporary table first, and each batch
//! that names them starts by reading them from there.

use super::output::Limits;
use super::param::Param;
use super::request::{Body, Request, Scoped, Script, with_literal_nulls};
use crate::guard::Part;
use crate::tsql::variables_in;

pub const PARAMS_TABLE: &str = "#mcp_params";

impl Script {
    pub fn new(
        part: &Part,
        params: &[Param],
        opening: &str,
        ending: &str,
        limits: Limits,
        drains: bool,
    ) -> Self {
        let mut script = Self {
            opening: opening.to_owned(),
            opens_at_once: part.precondition().is_empty(),
            steps: Vec::new(),
            ending: ending.to_owned(),
        };
        if !params.is_empty() {
            script.store(params, limits);
        }
        for batch in part.batches() {
            let sql = with_literal_nulls(&batch.sql, params);
            script.steps.push(Request {
                drains,
                lines_before: batch.lines_before,
                ..Request::new(Body::Batch(declarations_for(&sql, params) + &sql), limits)
            });
        }
        script
    }

    fn store(&mut self, params: &[Param], limits: Limits) {
        let column = |param: &Param| {
            // Without this, text would take tempdb's collation.
            let collation = if param.sql_type.contains("char") {
                " COLLATE DATABASE_DEFAULT"
            } else {
                ""
            };
            format!("[{}] {}{collation} NULL", param.name, param.sql_type)
        };
        let columns: Vec<String> = params.iter().map(column).collect();
        self.opening += &format!(" CREATE TABLE {PARAMS_TABLE} ({});", columns.join(", "));

        // The plan of a statement that reads a parameter keeps its value, which may be a secret.
        let mut insert = String::new();
        let mut copies = Vec::new();
        for (param, number) in params.iter().zip(1..) {
            let copy = format!("@mcp_copy{number}");
            insert += &format!("DECLARE {copy} {} = @{}; ", param.sql_type, param.name);
            copies.push(copy);
        }
        insert += &format!("INSERT INTO {PARAMS_TABLE} VALUES ({});", copies.join(", "));
        let scoped = Scoped::new(&insert, params);
        let wrapper = scoped.call.clone();
        self.steps.push(scoped.wrapped_in(wrapper, limits));
    }
}

/// On one line, so that errors keep their line numbers.
fn declarations_for(sql: &str, params: &[Param]) -> String {
    if params.is_empty() {
        return String::new();
    }
    let named = variables_in(sql);
    let mut declarations = String::new();
    for param in params
        .iter()
        .filter(|param| named.contains(&param.name.to_ascii_lowercase()))
    {
        let name = &param.name;
        declarations += &format!(
            "DECLARE {}; SELECT @{name} = [{name}] FROM {PARAMS_TABLE}; ",
            param.declaration()
        );
    }
    declarations
}
