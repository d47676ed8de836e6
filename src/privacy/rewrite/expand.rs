//! A view's or an inline function's own query, rewritten, to stand in its place.

use std::collections::HashMap;
use std::ops::Range;

use super::text::{Expansion, Text};
use super::{Rewriter, Subquery, require_no_table_features};
use crate::privacy::blocked::{Blocked, Cause, Result};
use crate::privacy::facts::{AliasParameter, Kind, Object};
use crate::privacy::judge::MAX_DEPTH;
use crate::privacy::known::Scope;
use crate::privacy::module_text::{Inline, Parameter, items};
use crate::privacy::scan::{Cte, Mention, Scan};
use crate::privacy::table_clauses::Clauses;
use crate::privacy::view::View;
use crate::text::same_name;
use crate::tsql::{Tokens, quote};

const HOLDER: &str = "mcp_arguments";
const AGGREGATES: &str = "SUM AVG MIN MAX COUNT COUNT_BIG STDEV STDEVP VAR VARP STRING_AGG \
    CHECKSUM_AGG APPROX_COUNT_DISTINCT JSON_ARRAYAGG JSON_OBJECTAGG PRODUCT";

impl<'a> Rewriter<'a> {
    /// `blocked` is why it cannot be read as it is.
    pub(super) fn expand(
        &mut self,
        user: &Text<'_, 'a>,
        object: &'a Object,
        clauses: &Clauses,
        blocked: Blocked,
    ) -> Result<Subquery> {
        let definition = object
            .definition
            .as_deref()
            .filter(|_| object.kind != Kind::Synonym);
        let scan = Scan::of(definition.ok_or_else(|| blocked.clone())?)?;
        let inline = Inline::read(&scan.tokens).ok_or_else(|| blocked.clone())?;
        if !clauses.period.is_empty() {
            if matches!(blocked.cause, Cause::Hidden { .. }) {
                return Err(blocked);
            }
            return Err(Cause::CannotExpand("it is read with FOR SYSTEM_TIME").into());
        }
        if scan.has_word("XMLNAMESPACES") {
            return Err(Cause::CannotExpand("it declares XML namespaces").into());
        }
        require_no_table_features(&scan)?;
        if self.depth == MAX_DEPTH {
            return Err(Cause::TooLarge.into());
        }
        self.judge.screen(&scan, Scope::inside(object))?;
        self.expansions += 1;
        let holder = format!("{HOLDER}{}", self.expansions);
        let mut text = Text::new(&scan, Scope::inside(object), None);
        let (arguments, held) = bind(user, &text, object, &inline, clauses, &holder)?;
        text.module = Some(Expansion {
            arguments,
            hints: clauses.hints.clone(),
        });

        self.depth += 1;
        self.edit(&mut text, inline.query.clone())?;
        self.depth -= 1;
        let start = scan
            .ctes
            .last()
            .map_or(inline.query.start, |cte| cte.body.end);
        let main = start..inline.query.end;
        let mut sql = format!("({})", text.render(main.clone())?);
        let view = View {
            scan: &scan,
            sources: &text.sources,
            whole: inline.query.clone(),
            main,
            columns: object
                .columns
                .iter()
                .map(|facts| facts.column.name.clone())
                .collect(),
            lists_columns: inline.lists_columns,
        };
        let masks = view.masks()?;

        if inline.lists_columns {
            let names: Vec<String> = view.columns.iter().map(|name| quote(name)).collect();
            sql = format!("(SELECT * FROM {sql} AS mcp_view ({}))", names.join(", "));
        }
        if !held.is_empty() {
            sql = format!(
                "(SELECT mcp_rows.* FROM (SELECT {}) AS {holder} CROSS APPLY {sql} AS mcp_rows)",
                held.join(", ")
            );
        }
        Ok(Subquery { sql, masks })
    }
}

/// Gives the SQL for each parameter, and the columns of `holder`. An argument that names a
/// column is computed there, where the function's own tables cannot capture that name.
fn bind(
    user: &Text,
    function: &Text,
    object: &Object,
    inline: &Inline,
    clauses: &Clauses,
    holder: &str,
) -> Result<(HashMap<String, String>, Vec<String>)> {
    let tokens = &user.scan.tokens;
    let Range { start, end } = clauses.arguments;
    let given = items(tokens, start + 1..end.saturating_sub(1));
    if given.len() != inline.parameters.len() {
        return Err(Cause::CannotExpand("it is given the wrong number of arguments").into());
    }
    let mut arguments = HashMap::new();
    let mut held = Vec::new();
    for (parameter, argument) in inline.parameters.iter().zip(given) {
        let mut sql = match tokens.is(argument.start, "DEFAULT") {
            true if parameter.default.is_empty() => "NULL".to_owned(),
            true => function.render(parameter.default.clone())?,
            false => user.render(argument.clone())?,
        };
        if let Some(sql_type) = type_of(function, object, parameter)? {
            sql = format!("CAST({sql} AS {sql_type})");
        }
        let is_held = |index| tokens.is_name(index) || tokens.is(index, "SELECT");
        let is_held = argument.clone().any(is_held);
        // An enclosing function may hand on an argument that it holds itself.
        if (is_held || sql.contains(HOLDER)) && is_aggregated(&function.scan.tokens, parameter) {
            return Err(Cause::AggregatedArgument.into());
        }
        if is_held {
            held.push(format!("{sql} AS value{}", held.len()));
            sql = format!("{holder}.value{}", held.len() - 1);
        }
        arguments.insert(
            function.scan.tokens.text(parameter.name).to_lowercase(),
            sql,
        );
    }
    Ok((arguments, held))
}

/// A held argument is an outer reference. SQL Server refuses one beside a column in an aggregate, and
/// takes an aggregate of nothing else for the outer query's.
fn is_aggregated(tokens: &Tokens, parameter: &Parameter) -> bool {
    let name = tokens.text(parameter.name);
    let mut calls = (0..tokens.len()).filter(|&index| tokens.reads(index, &[AGGREGATES, "("]));
    calls.any(|call| {
        let end = tokens.after_group(call + 1);
        !tokens.is(end, "OVER") && (call..end).any(|index| same_name(tokens.text(index), name))
    })
}

/// The type that an argument is cast to, unless it is a table. `CAST` takes no alias type.
fn type_of(function: &Text, object: &Object, parameter: &Parameter) -> Result<Option<String>> {
    let name = function.scan.tokens.text(parameter.name);
    let is_its = |it: &&AliasParameter| it.name.as_deref().is_some_and(|own| same_name(own, name));
    Ok(match object.alias_parameters.iter().find(is_its) {
        _ if parameter.sql_type.is_empty() => None,
        Some(alias) => Some(alias.sql_type.declaration()),
        None => Some(function.render(parameter.sql_type.clone())?),
    })
}

/// A subquery cannot have CTEs, so each is copied to where it is used.
pub(super) fn inline_cte(text: &mut Text, mention: &Mention, cte: &Cte) -> Result<()> {
    let tokens = &text.scan.tokens;
    if cte.body.contains(&mention.tokens.start) {
        return Err(Cause::CannotExpand("it has a recursive CTE").into());
    }
    let clauses = Clauses::read(tokens, mention.tokens.end, false);
    let alias = tokens.text(clauses.alias.unwrap_or(mention.tokens.start));
    let body = text.render(cte.body.clone())?;
    let columns = text.render(cte.columns.clone())?;
    let sql = format!("{body} AS {alias} {columns}");
    text.edits.insert(mention.tokens.start, (clauses.end, sql));
    Ok(())
}
