//! Ready-made requests that lead an assistant through the tools.

use rmcp::model::{GetPromptResult, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

struct Template {
    name: &'static str,
    description: &'static str,
    /// Name, description, and whether it is required.
    arguments: &'static [(&'static str, &'static str, bool)],
    steps: &'static str,
}

const DATABASE: (&str, &str, bool) = ("database", "A database or a connection", false);

const TEMPLATES: [Template; 4] = [
    Template {
        name: "explore_schema",
        description: "Get to know a database: what it holds and how its tables relate",
        arguments: &[DATABASE, ("schema", "Only this schema", false)],
        steps: "Give me a short tour of this database. Call mssql_list_tables with include_columns; if there are hundreds \
            of tables, start with order_by rows and a limit. Use mssql_search_schema with no pattern for its views and \
            procedures. Then tell me what it is for, its main tables and how they join, and three questions it can answer.",
    },
    Template {
        name: "draft_safe_select",
        description: "Answer a question with a read-only query that is safe for production",
        arguments: &[
            ("goal", "The question to answer", true),
            DATABASE,
            ("table", "A table to start from", false),
        ],
        steps: "Write one SELECT for the goal below. Find the tables with mssql_search_schema and take their joins from \
            mssql_relationships. Name the columns, pass values as parameters, and use TOP. If a table is large, check the \
            plan with mssql_explain_query first. Run it with mssql_query, and show me the query with its answer.",
    },
    Template {
        name: "review_write_operation",
        description: "Check what a change would do before it is committed",
        arguments: &[
            (
                "statement",
                "The INSERT, UPDATE, DELETE, MERGE or DDL",
                true,
            ),
            DATABASE,
        ],
        steps: "Review the statement below, and commit nothing. Describe its table with mssql_describe_table. Preview it with \
            dry_run if a write tool is listed; otherwise count the rows it would touch with mssql_query. Tell me how many \
            rows change, which triggers and cascades follow, what cannot be undone, and how I could reverse the rest.",
    },
    Template {
        name: "tune_query",
        description: "Find out why a query is slow, and what would mend it",
        arguments: &[("query", "The slow T-SQL", true), DATABASE],
        steps: "Tune the query below. Get its plan with mssql_explain_query, and ask me before you use actual, which runs it. \
            Compare any missing index with those in mssql_describe_table. Give me the cause with its evidence, then the \
            smallest fix. Create nothing yourself. Explain a rewrite too, to compare costs. Last, ask me whether both may run, \
            and prove the rewrite with mssql_compare: it as query, and the original as source_query. Recommend it only if \
            they are equal, and give me the seconds of each.",
    },
];

/// The prompts all begin by looking at the schema.
pub const NEEDED_TOOL: &str = "mssql_list_tables";

pub fn listed() -> Vec<Prompt> {
    let argument = |&(name, description, is_required): &(&str, &str, bool)| {
        PromptArgument::new(name)
            .with_description(description)
            .with_required(is_required)
    };
    TEMPLATES
        .iter()
        .map(|it| {
            Prompt::new(
                it.name,
                Some(it.description),
                Some(it.arguments.iter().map(argument).collect()),
            )
        })
        .collect()
}

pub fn fill(name: &str, given: &Map<String, Value>) -> Result<GetPromptResult> {
    let unknown = || {
        Error::invalid(
            format!("There is no prompt {name}."),
            format!(
                "The prompts are: {}.",
                TEMPLATES.map(|it| it.name).join(", ")
            ),
        )
    };
    let template = TEMPLATES
        .iter()
        .find(|template| template.name == name)
        .ok_or_else(unknown)?;
    let takes = || {
        format!(
            "It takes: {}.",
            template
                .arguments
                .iter()
                .map(|argument| argument.0)
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    if let Some(key) = given
        .keys()
        .find(|key| template.arguments.iter().all(|argument| argument.0 != *key))
    {
        return Err(Error::invalid(
            format!("{name} has no argument `{key}`."),
            takes(),
        ));
    }
    let mut text = format!("{}\n", template.steps);
    for &(key, _, is_required) in template.arguments {
        match given
            .get(key)
            .and_then(Value::as_str)
            .filter(|value| !value.trim().is_empty())
        {
            Some(value) => text += &format!("\n{key}: {value}"),
            None if is_required => {
                return Err(Error::invalid(format!("`{key}` is required."), takes()));
            }
            None => {}
        }
    }
    Ok(
        GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text.trim_end())])
            .with_description(template.description),
    )
}
