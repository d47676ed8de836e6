//! What the heading of a view, a procedure, a function or a trigger says after its name.

use std::ops::Range;

use super::dml::Action;
use super::extent::Extent;
use super::heading::Subject;
use crate::tsql::span::Span;
use crate::tsql::tokens::Tokens;

#[derive(Debug, Default)]
pub struct Module {
    /// The query of a view or an inline function, with any CTEs.
    pub query: Option<Span>,
    /// Whether a view names its columns before its query.
    pub lists_columns: bool,
    /// Those of an inline function.
    pub parameters: Vec<Parameter>,
    /// What a trigger is for. It is `None` if the heading leaves a doubt.
    pub events: Option<Vec<Action>>,
    /// Whether it has `EXECUTE AS` for anyone but its caller.
    pub runs_as_another: bool,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Span,
    /// Empty for a table.
    pub sql_type: Span,
    pub default: Span,
}

/// Reads on from the end of the module's name, to the first statement of its body.
pub fn read(extent: &mut Extent, start: usize, subject: Subject) -> Module {
    let tokens = extent.tokens;
    let after_name = extent.end;
    extent.take_rest(|index| {
        let is_event = subject == Subject::Trigger
            && tokens.is(index, "INSERT UPDATE DELETE")
            && tokens.follows(index, "FOR AFTER OF ,");
        let is_option = tokens.is(index, "EXEC EXECUTE") && tokens.follows(index, "WITH ,");
        // `WITH RECOMPILE AS (…)` looks like a CTE, but no CTE follows an operand in a heading.
        let opens_options = tokens.is(index, "WITH") && tokens.ends_operand(index - 1);
        is_event || is_option || opens_options || tokens.is(index, "CURSOR")
    });
    let heading = after_name..extent.end;
    let runs_as = tokens.find(heading.clone(), "EXEC EXECUTE");
    let mut module = Module {
        runs_as_another: runs_as.is_some_and(|word| !tokens.is(word + 2, "CALLER")),
        ..Module::default()
    };
    // Only the first statement of a batch can define a module.
    if !(0..start).rev().all(|index| tokens.is(index, ";")) {
        return module;
    }
    match subject {
        Subject::View => {
            module.lists_columns = tokens.is(after_name, "(");
            let keyword = tokens.find_outermost(heading, "AS");
            module.query = keyword.map(|keyword| query_after(tokens, keyword));
        }
        Subject::Function => {
            let returns = tokens.after_group(after_name);
            let is_inline = tokens.reads(returns, &["RETURNS", "TABLE", "WITH AS RETURN"]);
            if is_inline && tokens.is(heading.end, "RETURN") {
                let declared = tokens.items_in_group(after_name).into_iter();
                module.parameters = declared.map(|item| parameter(tokens, item)).collect();
                module.query = Some(query_after(tokens, heading.end));
            }
        }
        Subject::Trigger => module.events = events_in(tokens, heading),
        _ => {}
    }
    module
}

/// The query runs to the end of the batch.
fn query_after(tokens: &Tokens, keyword: usize) -> Span {
    let mut end = tokens.len();
    while tokens.is(end - 1, ";") {
        end -= 1;
    }
    if tokens.reads(end.saturating_sub(3), &["WITH", "CHECK", "OPTION"]) {
        end -= 3;
    }
    Span::of(tokens.unwrapped(keyword + 1..end))
}

fn parameter(tokens: &Tokens, item: Range<usize>) -> Parameter {
    let type_start = tokens.skip_one(item.start + 1, "AS");
    let equals = tokens.find(item.clone(), "=");
    let type_end = if tokens.follows(item.end, "READONLY") {
        type_start
    } else {
        equals.unwrap_or(item.end)
    };
    Parameter {
        name: Span::at(item.start),
        sql_type: Span::of(type_start..type_end),
        default: equals.map_or(Span::default(), |equals| Span::of(equals + 1..item.end)),
    }
}

fn events_in(tokens: &Tokens, heading: Range<usize>) -> Option<Vec<Action>> {
    // These words are reserved, so none can come before the list of events.
    let first = tokens.find(heading, "INSERT UPDATE DELETE")?;
    let end = tokens.skip(first, "INSERT UPDATE DELETE ,");
    let is_whole_list = tokens.follows(first, "FOR AFTER OF") && tokens.is(end, "AS WITH NOT");
    let events = (first..end).filter_map(|index| Action::at(tokens, index));
    is_whole_list.then(|| events.collect())
}
