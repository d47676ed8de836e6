//! A view's or an inline function's own query, rewritten, to stand in its place.

use std::collections::HashMap;
use std::sync::Arc;

use super::draft::Draft;
use super::state::{Rewriter, Subquery};
use crate::privacy::blocked::{Blocked, Cause, Result};
use crate::privacy::facts::{AliasParameter, Kind, Object};
use crate::privacy::judge::MAX_DEPTH;
use crate::privacy::judge::require_no_table_features;
use crate::privacy::known::Scope;
use crate::privacy::logic::{self, Sources};
use crate::text::same_name;
use crate::tsql::{Clauses, Cte, Mention, Module, Parameter, Span, quote};

const HOLDER: &str = "mcp_arguments";

impl<'a> Rewriter<'a> {
    /// `blocked` is why it cannot be read as it is.
    pub(super) fn expand(
        &mut self,
        user: &Draft<'_, 'a>,
        object: &'a Object,
        clauses: &Clauses,
        blocked: Blocked,
    ) -> Result<Subquery> {
        let definition = object
            .definition
            .as_deref()
            .filter(|_| object.kind != Kind::Synonym);
        let outline = self
            .judge
            .known
            .outline_of(definition.ok_or_else(|| blocked.clone())?)?;
        let Some((
            _,
            module @ &Module {
                query: Some(query), ..
            },
        )) = outline.module()
        else {
            return Err(blocked);
        };
        if !clauses.period.is_empty() {
            if matches!(blocked.cause, Cause::Hidden { .. }) {
                return Err(blocked);
            }
            return Err(Cause::CannotExpand("it is read with FOR SYSTEM_TIME").into());
        }
        if outline.has_word("XMLNAMESPACES") {
            return Err(Cause::CannotExpand("it declares XML namespaces").into());
        }
        require_no_table_features(&outline)?;
        if self.depth == MAX_DEPTH {
            return Err(Cause::TooLarge.into());
        }
        self.judge.screen(&outline, Scope::inside(object))?;
        self.expansions += 1;
        let holder = format!("{HOLDER}{}", self.expansions);
        let mut draft = Draft::new(&outline, Scope::inside(object));
        let held = bind(user, &mut draft, object, module, clauses, &holder)?;
        draft.inherited_hints = Some(clauses.hints.clone());

        self.depth += 1;
        self.edit(&mut draft, query)?;
        self.depth -= 1;
        let main = outline
            .ctes()
            .last()
            .map_or(query, |cte| query.after(cte.body));
        let columns = object.columns.iter().map(|facts| facts.column.name.clone());
        let columns: Vec<String> = columns.collect();
        let mut sources = Sources::default();
        draft.describe(0, &mut sources);
        let view = logic::of_view(&outline, &columns, &sources)?;
        leave_out(&mut draft, query, &view.idle_items)?;
        self.used.notes.extend(view.notes);
        let mut sql = format!("({})", draft.render(main)?);

        if module.lists_columns {
            let names: Vec<String> = columns.iter().map(|name| quote(name)).collect();
            sql = format!("(SELECT * FROM {sql} AS mcp_view ({}))", names.join(", "));
        }
        if !held.is_empty() {
            sql = format!(
                "(SELECT mcp_rows.* FROM (SELECT {}) AS {holder} CROSS APPLY {sql} AS mcp_rows)",
                held.join(", ")
            );
        }
        Ok(Subquery {
            sql,
            masks: view.masks,
        })
    }
}

/// Puts each item's stand-in in its place, and in each copy of the CTE that has it.
fn leave_out(draft: &mut Draft, query: Span, items: &[(Span, &str)]) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    for &(item, stand_in) in items {
        draft.replace(item, stand_in);
    }
    let outline = draft.outline;
    for mention in draft.in_order_of_edits(query) {
        if let Some(cte) = mention.cte {
            inline_cte(draft, mention, &outline.ctes()[cte])?;
        }
    }
    Ok(())
}

/// Puts the arguments in place of the function's parameters, and gives the columns of `holder`. An argument
/// that names a column is computed there, where the function's own tables cannot capture that name.
fn bind(
    user: &Draft,
    function: &mut Draft,
    object: &Object,
    module: &Module,
    clauses: &Clauses,
    holder: &str,
) -> Result<Vec<String>> {
    let outline = function.outline;
    let given = user.outline.items_in(clauses.arguments);
    if given.len() != module.parameters.len() {
        return Err(Cause::CannotExpand("it is given the wrong number of arguments").into());
    }
    let mut arguments: HashMap<String, Arc<str>> = HashMap::new();
    let mut held = Vec::new();
    for (parameter, argument) in module.parameters.iter().zip(given) {
        let name = outline.text(parameter.name);
        let mut sql = match user.outline.starts_with(argument, &["DEFAULT"]) {
            true if parameter.default.is_empty() => "NULL".to_owned(),
            true => function.render(parameter.default)?,
            false => user.render(argument)?,
        };
        if let Some(sql_type) = type_of(function, object, parameter)? {
            sql = format!("CAST({sql} AS {sql_type})");
        }
        let is_held = user.outline.words(argument).next().is_some()
            || user.outline.find(argument, &["SELECT"]).is_some();
        // A held argument is an outer reference, and an enclosing function may hand on one of its own. SQL Server
        // refuses one beside a column in an aggregate, and takes an aggregate of nothing else for the outer query's.
        if (is_held || sql.contains(HOLDER)) && outline.aggregates(name) {
            return Err(Cause::AggregatedArgument.into());
        }
        if is_held {
            held.push(format!("{sql} AS value{}", held.len()));
            sql = format!("{holder}.value{}", held.len() - 1);
        }
        arguments.insert(name.to_lowercase(), format!(" {sql} ").into());
    }
    for variable in outline.variables(outline.all()) {
        if let Some(sql) = arguments.get(&variable.text().to_lowercase()) {
            function.edits.replace(variable.span(), sql.clone());
        }
    }
    Ok(held)
}

/// The type that an argument is cast to, unless it is a table. `CAST` takes no alias type.
fn type_of(function: &Draft, object: &Object, parameter: &Parameter) -> Result<Option<String>> {
    let name = function.outline.text(parameter.name);
    let is_its = |it: &&AliasParameter| it.name.as_deref().is_some_and(|own| same_name(own, name));
    Ok(match object.alias_parameters.iter().find(is_its) {
        _ if parameter.sql_type.is_empty() => None,
        Some(alias) => Some(alias.sql_type.declaration()),
        None => Some(function.render(parameter.sql_type)?),
    })
}

/// A subquery cannot have CTEs, so each is copied to where it is used.
pub(super) fn inline_cte(draft: &mut Draft, mention: &Mention, cte: &Cte) -> Result<()> {
    let outline = draft.outline;
    if cte.body.contains(mention.name.span) {
        return Err(Cause::CannotExpand("it has a recursive CTE").into());
    }
    let clauses = outline.clauses(mention, false);
    let alias = outline.text(clauses.alias.unwrap_or(mention.name.span));
    let body = draft.render(cte.body)?;
    let columns = draft.render(cte.columns)?;
    draft.replace(clauses.whole, &format!("{body} AS {alias} {columns}"));
    Ok(())
}
