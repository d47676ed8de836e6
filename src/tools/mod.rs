//! A file for each tool: arguments in, reply out. A new tool is a new file and a line in `built_in`.

mod backup;
mod compare;
mod connect;
mod describe_object;
mod describe_table;
pub mod diagnose;
mod execute_ddl;
mod execute_procedure;
mod execute_write;
mod explain_query;
pub mod export;
mod job;
mod list_databases;
mod list_tables;
pub mod modify_rows;
pub mod named_query;
mod next_page;
pub mod query;
mod read_file;
mod related_rows;
mod relationships;
pub mod sample;
mod search_data;
mod search_schema;
pub mod show;
mod undo;

use crate::call::{Tool, Toolbox};
use crate::config::{Settings, Sources};
use crate::error::{Error, Result};
use crate::text::did_you_mean;

pub fn all() -> Toolbox {
    Toolbox {
        built_in: built_in(),
        of_query: named_query::tool,
    }
}

/// Reads the settings, and checks those parts of them that name or make tools.
pub fn load_settings(sources: &Sources) -> Result<Settings> {
    let settings = Settings::load(sources)?;
    for query in &settings.queries {
        named_query::check(query, &settings)?;
    }
    let of_roles = settings
        .roles
        .iter()
        .map(|role| (role.place.as_str(), &role.tools));
    for (place, offer) in of_roles.chain([("MSSQL_TOOLS", &settings.tools)]) {
        for name in offer.names() {
            require_tool(name, place, &settings)?;
        }
    }
    Ok(settings)
}

fn require_tool(name: &str, place: &str, settings: &Settings) -> Result<()> {
    let built_in = built_in();
    let named = settings.queries.iter().map(|query| query.name.as_str());
    let known: Vec<&str> = built_in
        .iter()
        .map(|tool| tool.name.as_str())
        .chain(named)
        .collect();
    if known.contains(&name) {
        return Ok(());
    }
    Err(Error::invalid(
        format!("{place}: there is no tool {name}."),
        did_you_mean(name, known) + "Give whole names, or queries for all the named ones.",
    ))
}

fn built_in() -> Vec<Tool> {
    vec![
        list_databases::tool(),
        list_tables::tool(),
        describe_table::tool(),
        query::tool(),
        next_page::tool(),
        search_schema::tool(),
        describe_object::tool(),
        relationships::tool(),
        related_rows::tool(),
        compare::tool(),
        search_data::tool(),
        explain_query::tool(),
        diagnose::tool(),
        show::tool(),
        export::tool(),
        read_file::tool(),
        execute_write::tool(),
        modify_rows::tool(),
        undo::tool(),
        execute_ddl::tool(),
        execute_procedure::tool(),
        backup::tool(),
        job::tool(),
        connect::tool(),
    ]
}
