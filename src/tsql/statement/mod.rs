//! Cuts a batch into statements, and has each read by its own grammar.

mod ddl;
mod dml;
mod exec;
mod extent;
mod heading;
mod kind;
mod module;
mod setting;

pub use ddl::{Ddl, Definition, Detail};
pub use dml::{Action, Dml, Doubt, InsertedRows, IntoClause};
pub(super) use dml::{after_target, assigned_in, listed_columns, target_at};
pub(super) use exec::callee_at;
pub use exec::{Argument, Callee, Exec, Fragment, Rename, Value};
pub(super) use heading::Heading;
pub use heading::{Subject, Verb};
pub use kind::{Flow, Kind, Statement, Step};
pub use module::{Module, Parameter};
pub use setting::{Isolation, Setting};

use self::extent::{Extent, opens_query};
use super::cte::CteList;
use super::name::ObjectName;
use super::span::Span;
use super::tokens::Tokens;

/// Where the next statement stands among the blocks and branches.
#[derive(Default)]
struct Nesting {
    /// Of each open block, whether it may not run.
    blocks: Vec<bool>,
    is_branch: bool,
    may_have_returned: bool,
}

/// Each token is in exactly one of them.
pub(super) fn read_all(tokens: &Tokens) -> Vec<Statement> {
    let mut statements = Vec::new();
    let mut nesting = Nesting::default();
    let mut start = 0;
    while start < tokens.len() {
        let list = CteList::read(tokens, start);
        let verb = list.as_ref().map_or(start, |list| list.end);
        let mut extent = Extent::new(tokens, verb);
        let kind = read_kind(&mut extent, verb);
        let statement = Statement {
            span: Span::of(start..extent.end),
            semicolons: Span::of(extent.end..tokens.skip(extent.end, ";")),
            verb: Span::at(verb),
            ctes: list.map(|list| list.ctes).unwrap_or_default(),
            kind,
            claims: extent.claims,
            is_branch: nesting.is_branch,
            is_in_block: !nesting.blocks.is_empty(),
            is_conditional: nesting.is_conditional(),
        };
        nesting.pass(&statement.kind);
        start = statement.semicolons.end;
        statements.push(statement);
    }
    statements
}

impl Nesting {
    fn is_conditional(&self) -> bool {
        self.is_branch || self.may_have_returned || self.blocks.last() == Some(&true)
    }

    fn pass(&mut self, kind: &Kind) {
        match kind {
            Kind::Flow(Flow::Begin | Flow::BeginTry | Flow::BeginCatch) => {
                self.blocks.push(self.is_conditional());
            }
            Kind::Flow(Flow::End) => {
                self.blocks.pop();
            }
            Kind::Flow(Flow::Return) => self.may_have_returned = true,
            _ => {}
        }
        self.is_branch = matches!(kind, Kind::Flow(Flow::If | Flow::While | Flow::Else));
    }
}

fn read_kind(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    let next = verb + 1;
    if tokens.is(verb, "SELECT") || opens_query(tokens, verb) {
        return read_query(extent, verb);
    }
    if tokens.is(verb, "CREATE ALTER DROP TRUNCATE")
        || tokens.reads(verb, &["UPDATE", "STATISTICS"])
    {
        return read_definition(extent, verb);
    }
    if let Some(ddl) = ddl::read_trigger_switch(extent, verb) {
        return Kind::Ddl(ddl.into());
    }
    if let Some(action) = Action::at(tokens, verb) {
        return Kind::Dml(dml::read(extent, verb, action).into());
    }
    let kind = match tokens.text(verb).to_ascii_uppercase().as_str() {
        ";" => return Kind::Empty,
        "EXEC" | "EXECUTE" => return Kind::Exec(exec::read(extent, verb)),
        "WITH" => return read_unknown_ctes(extent),
        "DECLARE" => read_declaration(extent, verb),
        "SET" if tokens.is_variable(next) => read_declaration(extent, verb),
        "SET" => read_setting(extent, verb),
        "OPEN" | "FETCH" | "CLOSE" | "DEALLOCATE" => read_cursor_step(extent, verb),
        "BEGIN" if tokens.is(next, "TRAN TRANSACTION DISTRIBUTED") => {
            read_transaction(extent, verb, Step::Begin)
        }
        "COMMIT" => read_transaction(extent, verb, Step::Commit),
        "ROLLBACK" => read_transaction(extent, verb, Step::Rollback),
        "SAVE" => read_transaction(extent, verb, Step::Save),
        "BEGIN" | "END" if !tokens.is(next, "DIALOG CONVERSATION ATOMIC") => {
            read_block_edge(extent, verb)
        }
        "ELSE" => Kind::Flow(Flow::Else),
        "IF" => to_its_end(extent, Kind::Flow(Flow::If)),
        "WHILE" => to_its_end(extent, Kind::Flow(Flow::While)),
        "RETURN" => to_its_end(extent, Kind::Flow(Flow::Return)),
        "BREAK" | "CONTINUE" | "PRINT" | "READTEXT" => to_its_end(extent, Kind::Flow(Flow::Other)),
        "THROW" if !tokens.is(next, ".") => to_its_end(extent, Kind::Flow(Flow::Other)),
        "RAISERROR" if tokens.is(next, "(") => read_raiserror(extent, verb),
        "DBCC" if tokens.reads(next, &["CHECKIDENT", "("]) => read_reseed(extent, verb),
        "USE" => read_use(extent, verb),
        _ if verb == 0 && tokens.is_name(0) && !tokens.is_starter(0) => {
            Kind::Exec(exec::read(extent, 0))
        }
        _ => to_its_end(extent, Kind::Unknown),
    };
    if !matches!(kind, Kind::Unknown) {
        extent.claim(verb);
    }
    kind
}

/// For a statement that holds no other starter than its verb.
fn to_its_end(extent: &mut Extent, kind: Kind) -> Kind {
    extent.take_rest(|_| false);
    kind
}

fn read_query(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    extent.take_rest(|index| tokens.is(index, "INTO"));
    let into = tokens.find(verb..extent.end, "INTO");
    // A query has one INTO at most.
    extent.claims = Vec::from_iter(into.map(Span::at));
    Kind::Query {
        into: into.map(|keyword| IntoClause::read(tokens, keyword)),
    }
}

/// A list that cannot be read may still give a change another target, so the change is not read either.
fn read_unknown_ctes(extent: &mut Extent) -> Kind {
    let tokens = extent.tokens;
    extent.take_rest(|_| false);
    let verb = extent.end;
    if tokens.is(verb, "SELECT INSERT UPDATE DELETE MERGE") {
        extent.take_until(verb + 1);
    }
    if tokens.is(verb, "SELECT") {
        read_query(extent, verb)
    } else {
        to_its_end(extent, Kind::Unknown)
    }
}

fn read_definition(extent: &mut Extent, verb: usize) -> Kind {
    if let Some(heading) = Heading::read(extent.tokens, verb) {
        return Kind::Ddl(ddl::read(extent, verb, heading).into());
    }
    extent.claim(verb);
    to_its_end(extent, Kind::OtherDefinition(Span::at(verb + 1)))
}

/// A `DECLARE`, or the `SET` of a variable. Either may make a cursor.
fn read_declaration(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    let mut cursors = Vec::new();
    let mut query = None;
    extent.take_rest(|index| {
        if tokens.is(index, "CURSOR") {
            cursors.push(index);
            return true;
        }
        if tokens.follows(index, "FOR") && !cursors.is_empty() && query.is_none() {
            query = Some(index..=CteList::read(tokens, index).map_or(index, |list| list.end));
        }
        query.as_ref().is_some_and(|start| start.contains(&index)) && !tokens.is_starter(index)
    });
    extent.claim_nested(verb, |index| ddl::is_in_table_clause(tokens, index));
    let names_cursor = tokens.is_name(verb + 1)
        && cursors.first() == Some(&tokens.skip(verb + 2, "INSENSITIVE SCROLL"));
    if !tokens.is_variable(verb + 1) && !names_cursor {
        return Kind::Unknown;
    }
    if cursors.is_empty() {
        return Kind::Variables;
    }
    let is_shared = |&cursor: &usize| {
        let mut options = (cursor + 1..).take_while(|&at| tokens.is_name(at));
        options.any(|option| tokens.is(option, "GLOBAL SCROLL_LOCKS"))
    };
    Kind::Cursor {
        shared_at: cursors.into_iter().find(is_shared).map(Span::at),
        into: None,
    }
}

fn read_cursor_step(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    let is_fetch = tokens.is(verb, "FETCH");
    let mut into = None;
    extent.take_rest(|index| {
        let is_own = is_fetch && into.is_none() && tokens.is(index, "INTO");
        if is_own {
            into = Some(IntoClause::read(tokens, index));
        }
        is_own
    });
    // OPEN and CLOSE also take keys.
    let names_cursor =
        (tokens.is_name(verb + 1) || tokens.is_variable(verb + 1)) && !tokens.is(verb + 2, "KEY");
    if is_fetch || names_cursor {
        Kind::Cursor {
            shared_at: None,
            into,
        }
    } else {
        Kind::Unknown
    }
}

fn read_setting(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    extent.take_rest(|_| false);
    // No option takes a query or a second word, so either is the next statement.
    let is_next = |&index: &usize| {
        opens_query(tokens, index) || (index > verb + 2 && tokens.is(index, "THROW"))
    };
    extent.end = (verb..extent.end).find(is_next).unwrap_or(extent.end);
    Kind::Set(Setting::read(tokens, verb + 1..extent.end))
}

fn read_transaction(extent: &mut Extent, verb: usize, step: Step) -> Kind {
    let tokens = extent.tokens;
    extent.take_rest(|_| false);
    let name = tokens.skip_one(verb + 1, "TRAN TRANSACTION WORK");
    let is_plain = extent.end <= name + 1 && !tokens.is(verb + 1, "DISTRIBUTED");
    Kind::Transaction { step, is_plain }
}

fn read_block_edge(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    extent.take_until(tokens.skip_one(verb + 1, "TRY CATCH"));
    Kind::Flow(if tokens.is(verb, "END") {
        Flow::End
    } else if tokens.is(verb + 1, "TRY") {
        Flow::BeginTry
    } else if tokens.is(verb + 1, "CATCH") {
        Flow::BeginCatch
    } else {
        Flow::Begin
    })
}

fn read_raiserror(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    extent.take_rest(|_| false);
    let after_arguments = tokens.after_group(verb + 1)..extent.end;
    let options = after_arguments.filter(|&index| tokens.follows(index, "WITH ,"));
    Kind::Raise(
        options
            .map(|index| tokens.text(index).to_ascii_uppercase())
            .collect(),
    )
}

fn read_reseed(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    let after_arguments = tokens.after_group(verb + 2);
    extent.take_until(tokens.skip_sequence(after_arguments, &["WITH", "NO_INFOMSGS"]));
    let table = verb + 3;
    Kind::Reseed(if tokens.is_string(table) {
        Some(ObjectName::parse(&tokens.string(table)))
    } else {
        let (parts, _) = tokens.dotted_name(table);
        tokens.is_name(table).then(|| ObjectName::from_parts(parts))
    })
}

fn read_use(extent: &mut Extent, verb: usize) -> Kind {
    let tokens = extent.tokens;
    extent.take_rest(|_| false);
    if extent.end == verb + 2 && tokens.is_name(verb + 1) {
        Kind::Use(tokens.name(verb + 1))
    } else {
        Kind::Unknown
    }
}
