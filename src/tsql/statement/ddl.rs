//! The parts of a statement that makes, changes or drops an object.

use std::ops::Range;

use super::extent::Extent;
use super::heading::{Heading, Subject, Verb};
use super::module::{self, Module};
use crate::tsql::name::Name;
use crate::tsql::span::Span;
use crate::tsql::tokens::{Tokens, before};

#[derive(Debug)]
pub struct Ddl {
    pub verb: Verb,
    pub subject: Subject,
    /// Its words up to the subject's.
    pub heading: Span,
    /// Whether it has `IF EXISTS` or `OR ALTER`.
    pub is_lenient: bool,
    /// The objects that it names. For an index or statistics, they are the tables.
    pub targets: Vec<Name>,
    /// The names of those indexes or statistics.
    pub parts: Vec<String>,
    /// An index that is named without `ON` and its table. Nothing after it has been read.
    pub part_without_table: Option<Span>,
    /// All that follows the targets.
    pub rest: Span,
    pub detail: Detail,
}

#[derive(Debug)]
pub enum Detail {
    /// The heading of one that it defines. The body is the rest of the batch.
    Module(Module),
    /// Of a new table, or those that `ADD` gives a table.
    Defines(Vec<Definition>),
    AltersColumn(String),
    Drops {
        columns: Vec<String>,
        /// With the indexes of a memory-optimized table.
        constraints: Vec<String>,
    },
    /// It rebuilds a table, or has its constraints checked or not.
    Maintains,
    /// What `ALTER SCHEMA` takes into its schema.
    Transfers {
        name: Name,
        /// False for a type or an XML schema.
        is_object: bool,
    },
    Other,
}

/// A column or a constraint.
#[derive(Debug)]
pub struct Definition {
    /// The columns that it may be about.
    pub names: Vec<String>,
    /// Whether it has a default or an identity.
    pub gives_values: bool,
}

impl Ddl {
    pub fn module(&self) -> Option<&Module> {
        match &self.detail {
            Detail::Module(module) => Some(module),
            _ => None,
        }
    }

    /// Whether the server takes all that follows it in its batch for its own.
    pub fn fills_batch(&self) -> bool {
        self.module().is_some() || (self.verb == Verb::Create && self.subject == Subject::Schema)
    }
}

/// Reads on from the verb.
pub fn read(extent: &mut Extent, start: usize, heading: Heading) -> Ddl {
    let tokens = extent.tokens;
    let Heading { verb, subject, end } = heading;
    let first_name = tokens.skip_sequence(end, &["IF", "EXISTS"]);
    (start..first_name).for_each(|index| extent.claim(index));
    extent.take_until(first_name);
    let mut ddl = Ddl {
        verb,
        subject,
        heading: Span::of(start..end),
        is_lenient: first_name > end || tokens.is(start + 1, "OR"),
        targets: Vec::new(),
        parts: Vec::new(),
        part_without_table: None,
        rest: Span::default(),
        detail: Detail::Other,
    };
    read_targets(extent, &mut ddl);

    let body = extent.end;
    if subject.is_module() && matches!(verb, Verb::Create | Verb::Alter) {
        ddl.detail = Detail::Module(module::read(extent, start, subject));
    } else if verb == Verb::Drop && tokens.is(body, "THROW") {
        // A THROW with no arguments is no starter, but nothing else can stand here.
    } else {
        let is_alteration =
            verb == Verb::Alter && matches!(subject, Subject::Table | Subject::Index);
        // An ALTER says here what it does: ADD, DROP, SET, ALTER COLUMN and so on.
        let action = tokens.skip_sequence(body, &["WITH", "CHECK NOCHECK"]);
        if is_alteration {
            take_action(extent, action);
        }
        extent.take_rest(|index| subject == Subject::Table && is_in_table_clause(tokens, index));
        extent.claim_nested(body, |index| {
            is_in_table_clause(tokens, index) || adds_xml_path(tokens, index)
        });
        if is_alteration && tokens.is(action, "DROP") && extent.end == action + 2 {
            // A lone name after DROP is a constraint's.
            extent.claim(action);
        }
        ddl.detail = read_detail(tokens, &ddl, action..extent.end);
    }
    ddl.rest = Span::of(body..extent.end);
    ddl
}

/// `DISABLE TRIGGER a, b ON table` and its opposite, which do what `ALTER TABLE` can.
pub fn read_trigger_switch(extent: &mut Extent, start: usize) -> Option<Ddl> {
    let tokens = extent.tokens;
    if !tokens.reads(start, &["ENABLE DISABLE", "TRIGGER"]) {
        return None;
    }
    let on = (start + 2..).find(|&at| !tokens.is_name(at) && !tokens.is(at, "ALL . ,"))?;
    if !tokens.is(on, "ON") || !tokens.is_name(on + 1) {
        return None;
    }
    let table = Name::read(tokens, on + 1);
    extent.claim(start);
    extent.claim(start + 1);
    extent.take_until(table.span.end);
    Some(Ddl {
        verb: Verb::Alter,
        subject: Subject::Table,
        heading: Span::of(start..start + 2),
        is_lenient: false,
        rest: Span::of(table.span.end..table.span.end),
        targets: vec![table],
        parts: Vec::new(),
        part_without_table: None,
        detail: Detail::Other,
    })
}

fn read_targets(extent: &mut Extent, ddl: &mut Ddl) {
    let tokens = extent.tokens;
    let is_drop = ddl.verb == Verb::Drop;
    let is_statistics = ddl.subject == Subject::Statistics;
    let names_table_after_on =
        ddl.subject == Subject::Index || (is_statistics && ddl.verb == Verb::Create);
    let mut index = extent.end;
    loop {
        // The old form is `DROP INDEX table.index`.
        let is_part_last = is_drop && (is_statistics || tokens.is(index + 1, "."));
        if names_table_after_on && !is_part_last {
            if !tokens.is(index + 1, "ON") {
                ddl.part_without_table = Some(Span::at(index));
                return;
            }
            ddl.parts.push(tokens.name(index));
            index += 2;
        }
        let mut target = Name::read(tokens, index);
        index = target.span.end;
        if is_part_last && (is_statistics || names_table_after_on) {
            ddl.parts.extend(target.parts.pop());
        }
        ddl.targets.push(target);
        extent.take_until(index);
        if is_drop && names_table_after_on && tokens.reads(index, &["WITH", "("]) {
            index = tokens.after_group(index + 1);
        }
        if !is_drop || !tokens.is(index, ",") {
            return;
        }
        index += 1;
    }
}

/// Takes the opening words of an alteration, and claims them if they are known.
fn take_action(extent: &mut Extent, action: usize) {
    let tokens = extent.tokens;
    let mut end = action + 1;
    if tokens.reads(action, &["ALTER", "COLUMN"]) {
        extent.claim(action);
        end = action + 3;
        if tokens.is(end, "ADD DROP") {
            extent.claim(end);
            end += 1;
        }
    } else if tokens.reads(action, &["ENABLE DISABLE", "TRIGGER"]) {
        extent.claim(action);
        extent.claim(end);
        end += 1;
    } else if adds_to_table(tokens, action)
        || tokens.reads(action, &["DROP", "COLUMN CONSTRAINT PERIOD"])
        || tokens.reads(action, &["ALTER DROP", "INDEX"])
        || tokens.reads(action, &["SET", "("])
    {
        extent.claim(action);
    } else if tokens.is(action, "( ;") {
        return;
    }
    if !tokens.follows(end, "( ;") {
        extent.take_until(end);
    }
}

fn read_detail(tokens: &Tokens, ddl: &Ddl, rest: Range<usize>) -> Detail {
    let action = rest.start;
    let definitions = |items: Vec<Range<usize>>| {
        let read = items.into_iter().map(|item| Definition::read(tokens, item));
        Detail::Defines(read.collect())
    };
    match (ddl.verb, ddl.subject) {
        (Verb::Create, Subject::Table) => definitions(tokens.items_in_group(action)),
        (Verb::Alter, Subject::Table) => {
            if tokens.is(action, "ADD") {
                definitions(tokens.items(action + 1..rest.end))
            } else if tokens.reads(action, &["ALTER", "COLUMN"]) {
                Detail::AltersColumn(tokens.name(action + 2))
            } else if tokens.is(action, "DROP") {
                read_dropped(tokens, action + 1..rest.end)
            } else if tokens.is(action, "REBUILD CHECK NOCHECK") {
                Detail::Maintains
            } else {
                Detail::Other
            }
        }
        (_, Subject::Schema) if tokens.is(action, "TRANSFER") => {
            let has_class = tokens.is(action + 2, "::");
            let name = Name::read(tokens, if has_class { action + 3 } else { action + 1 });
            let is_object =
                name.span.end == rest.end && (!has_class || tokens.is(action + 1, "OBJECT"));
            Detail::Transfers { name, is_object }
        }
        _ => Detail::Other,
    }
}

/// Reads the names in a list such as `DROP CONSTRAINT a, COLUMN b, c`.
fn read_dropped(tokens: &Tokens, list: Range<usize>) -> Detail {
    let mut columns = Vec::new();
    let mut constraints = Vec::new();
    let mut is_in_columns = false;
    for index in tokens.outermost(list) {
        if tokens.is(index, "COLUMN CONSTRAINT INDEX") {
            is_in_columns = tokens.is(index, "COLUMN");
        } else if tokens.is_name(index)
            && tokens.follows(index, "DROP COLUMN CONSTRAINT INDEX EXISTS ,")
        {
            let dropped = if is_in_columns {
                &mut columns
            } else {
                &mut constraints
            };
            dropped.push(tokens.name(index));
        }
    }
    Detail::Drops {
        columns,
        constraints,
    }
}

impl Definition {
    fn read(tokens: &Tokens, item: Range<usize>) -> Self {
        // `DEFAULT 1 FOR column` names its column last.
        let after_for = item.clone().filter(|&index| tokens.follows(index, "FOR"));
        let places = after_for
            .chain([item.start])
            .filter(|&index| tokens.is_name(index));
        Self {
            names: places.map(|index| tokens.name(index)).collect(),
            gives_values: tokens.find(item, "DEFAULT IDENTITY").is_some(),
        }
    }
}

/// Whether this word belongs to a clause about a column or a constraint: `DROP COLUMN IF EXISTS`, a
/// foreign key's `ON DELETE …`, or a period's `AS ROW END`.
pub fn is_in_table_clause(tokens: &Tokens, index: usize) -> bool {
    const SETS_ON_CHANGE: [&str; 4] = ["ON", "DELETE UPDATE", "SET", "NULL DEFAULT"];
    let previous = before(index, 1);
    let earlier = before(index, 2);
    let is_if_exists = tokens.reads(previous, &["COLUMN CONSTRAINT INDEX", "IF", "EXISTS"])
        && tokens.is_name(index + 2);
    is_if_exists
        || tokens.reads(previous, &["ON", "DELETE UPDATE", "CASCADE"])
        || tokens.reads(previous, &["ON", "DELETE UPDATE", "NO", "ACTION"])
        || tokens.reads(previous, &SETS_ON_CHANGE)
        || tokens.reads(earlier, &SETS_ON_CHANGE)
        || tokens.reads(earlier, &["AS", "ROW", "END"])
}

/// Whether this is an `ADD` that starts no statement of its own. A column may well be named
/// `signature` or `counter`.
fn adds_to_table(tokens: &Tokens, index: usize) -> bool {
    let starts_statement = tokens.reads(index + 1, &["SIGNATURE", "TO"])
        || tokens.reads(index + 1, &["COUNTER", "SIGNATURE"])
        || tokens.reads(index + 1, &["SENSITIVITY", "CLASSIFICATION"]);
    tokens.is(index, "ADD") && !starts_statement
}

/// Whether this is the `ADD` in a selective XML index's `FOR (ADD name = '/path', …)`.
fn adds_xml_path(tokens: &Tokens, index: usize) -> bool {
    let starts_item = tokens.depth(index) == 1 && tokens.follows(index, "( ,");
    starts_item && tokens.is(index, "ADD") && tokens.is_name(index + 1) && tokens.is(index + 2, "=")
}
