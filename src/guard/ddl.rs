//! Proof that a statement is exactly one schema change, and what it touches.

use crate::guard::refusal::Refuse;
use std::ops::Range;

use super::module_body;
use super::references::{self, Allowlist};
use super::refusal::{Reason, Result};
use super::statements;
use crate::guard::refusal::lex;
use crate::text::same_name;
use crate::tsql::ObjectName;
use crate::tsql::{Tokens, before};

/// Words after which a name is that of an object, although it stands in no FROM clause.
const BEFORE_AN_OBJECT: &str = "INSERT UPDATE DELETE MERGE INTO EXEC EXECUTE TABLE TO REFERENCES";
pub(super) const INDEX_ADJECTIVES: &str =
    "UNIQUE CLUSTERED NONCLUSTERED COLUMNSTORE PRIMARY SELECTIVE XML SPATIAL";

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    /// This includes `CREATE OR ALTER`.
    Alter,
    Drop,
    Truncate,
    Rename,
    /// Of statistics.
    Update,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    Table,
    Index,
    View,
    Procedure,
    Function,
    Trigger,
    Schema,
    Sequence,
    Type,
    Synonym,
    Statistics,
    /// Whatever `sp_rename` renames.
    Object,
    /// An extended property.
    Property,
}

/// One schema change, accepted by the guard. Nothing else can build one.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Ddl {
    pub verb: Verb,
    pub subject: Subject,
    /// The objects named; for an index or statistics, the table.
    pub targets: Vec<ObjectName>,
    /// Whether it is right both with and without its target, by `IF EXISTS` or `OR ALTER`.
    pub is_lenient: bool,
    /// The name that `sp_rename` gives.
    pub new_name: Option<String>,
    /// The object that `ALTER SCHEMA` takes into its schema.
    pub transferred: Option<ObjectName>,
    /// Whether it is a module whose body runs SQL that it builds, or runs as another user.
    pub has_unread_powers: bool,
    pub dropped_columns: Vec<String>,
    pub altered_column: Option<String>,
    /// Indexes, or constraints of the table, that it drops.
    pub dropped_parts: Vec<String>,
}

impl Ddl {
    pub(super) fn new(verb: Verb, subject: Subject) -> Self {
        Self {
            verb,
            subject,
            targets: Vec::new(),
            is_lenient: false,
            new_name: None,
            transferred: None,
            has_unread_powers: false,
            dropped_columns: Vec::new(),
            altered_column: None,
            dropped_parts: Vec::new(),
        }
    }

    pub(super) fn check(tokens: &Tokens, allowlist: Allowlist) -> Result<Self> {
        let start = tokens.skip(0, ";");
        let Heading { verb, subject, end } = heading(tokens, start)?;
        let name_at = tokens.skip_sequence(end, &["IF", "EXISTS"]);
        let mut ddl = Self::new(verb, subject);
        ddl.is_lenient = name_at > end || tokens.is(start + 1, "OR");
        let body = ddl.read_targets(tokens, name_at, allowlist)?;
        match subject {
            Subject::View if ddl.defines_module() => module_body::check_view(tokens, body)?,
            _ if ddl.defines_module() => ddl.has_unread_powers = module_body::check(tokens, body)?,
            _ => ddl.check_definition(tokens, body)?,
        }
        references::scan(tokens, allowlist)?;
        for index in body..tokens.len() {
            let is_base =
                matches!(subject, Subject::Trigger | Subject::Synonym) && index == body + 1;
            let names_object = is_base || tokens.follows(index, BEFORE_AN_OBJECT);
            if names_object && tokens.is_name(index) {
                references::object_name(tokens, index, allowlist)?;
            }
        }
        Ok(ddl)
    }

    /// Whether it gives a view, procedure, function or trigger its text.
    pub fn defines_module(&self) -> bool {
        self.verb != Verb::Drop && is_module(self.subject)
    }

    /// Reads the names after the heading, and returns the index after them.
    fn read_targets(
        &mut self,
        tokens: &Tokens,
        mut index: usize,
        allowlist: Allowlist,
    ) -> Result<usize> {
        loop {
            if self.subject == Subject::Statistics && self.verb == Verb::Drop {
                let (mut parts, end) = tokens.dotted_name(index);
                self.dropped_parts.extend(parts.pop());
                self.targets.push(ObjectName::from_parts(parts));
                if !tokens.is(end, ",") {
                    return Ok(end);
                }
                index = end + 1;
                continue;
            }
            let names_table_after_on = self.subject == Subject::Index
                || (self.subject == Subject::Statistics && self.verb == Verb::Create);
            if names_table_after_on {
                if !tokens.is(index + 1, "ON") {
                    return Err(tokens.refuse(index, Reason::IndexWithoutTable));
                }
                if self.verb == Verb::Drop {
                    self.dropped_parts.push(tokens.name(index));
                }
                index += 2;
            }
            let (target, end) = references::object_name(tokens, index, allowlist)?;
            self.targets.push(target);
            if self.verb != Verb::Drop || !tokens.is(end, ",") {
                return Ok(end);
            }
            index = end + 1;
        }
    }

    /// Checks a statement about a table, an index or a schema, or any DROP. A word that can start a
    /// statement passes only where their grammar has it.
    fn check_definition(&mut self, tokens: &Tokens, body: usize) -> Result<()> {
        let end = tokens.single_statement()?.end;
        let alters_table = self.verb == Verb::Alter && self.subject == Subject::Table;
        let alters_index = self.verb == Verb::Alter && self.subject == Subject::Index;
        // An ALTER says what it does here: ADD, DROP, SET, ALTER COLUMN and so on.
        let action = tokens.skip_sequence(body, &["WITH", "CHECK NOCHECK"]);
        let alters_column = alters_table && tokens.reads(action, &["ALTER", "COLUMN"]);
        let switches_trigger = alters_table && tokens.reads(action, &["ENABLE DISABLE", "TRIGGER"]);
        let drops_part = tokens.is(action, "DROP")
            && (tokens.is(action + 1, "COLUMN CONSTRAINT PERIOD") || end == action + 2);
        let is_known_action = alters_column
            || drops_part
            || adds_to_table(tokens, action)
            || tokens.reads(action, &["SET", "("]);

        let is_expected = |index| {
            ((alters_table || alters_index) && index == action && is_known_action)
                || (alters_index && adds_xml_path(tokens, index))
                || (switches_trigger && index <= action + 1)
                || (alters_column && index == action + 3 && tokens.is(index, "ADD DROP"))
                || is_part_of_table_clause(tokens, index)
        };
        statements::refuse_others(
            tokens,
            body..end,
            |index| tokens.refuse(index, Reason::NotOneSchemaChange),
            is_expected,
        )?;
        if let Some(index) = tokens.find(body..end, "SELECT") {
            return Err(tokens.refuse(index, Reason::SecondStatement));
        }
        if self.subject == Subject::Type && tokens.is(body, "EXTERNAL") {
            return Err(tokens.refuse(body, Reason::NotOneSchemaChange));
        }
        if self.subject == Subject::Trigger && tokens.is(body, "ON") {
            return Err(tokens.refuse(body, Reason::DatabaseOrServerTrigger));
        }

        if self.subject == Subject::Schema && tokens.is(body, "TRANSFER") {
            let name = tokens.skip_sequence(body + 1, &["OBJECT", "::"]);
            let (parts, after_name) = tokens.dotted_name(name);
            // Anything else that has a class before its name is a type or an XML schema.
            if after_name == end {
                self.transferred = Some(ObjectName::from_parts(parts));
            }
        }
        if alters_column {
            self.altered_column = Some(tokens.name(action + 2));
        }
        if alters_table && tokens.is(action, "DROP") {
            self.read_dropped(tokens, action + 1..end);
        }
        Ok(())
    }

    /// Reads the names in a list such as `DROP CONSTRAINT a, COLUMN b, c`.
    fn read_dropped(&mut self, tokens: &Tokens, list: Range<usize>) {
        let mut in_columns = false;
        for index in list.filter(|&index| tokens.depth(index) == 0) {
            if tokens.is(index, "COLUMN CONSTRAINT") {
                in_columns = tokens.is(index, "COLUMN");
            } else if tokens.is_name(index)
                && tokens.follows(index, "DROP COLUMN CONSTRAINT EXISTS ,")
            {
                let dropped = if in_columns {
                    &mut self.dropped_columns
                } else {
                    &mut self.dropped_parts
                };
                dropped.push(tokens.name(index));
            }
        }
    }
}

/// The first words of a statement, such as `CREATE UNIQUE INDEX`.
struct Heading {
    verb: Verb,
    subject: Subject,
    /// The index after its last word.
    end: usize,
}

fn heading(tokens: &Tokens, start: usize) -> Result<Heading> {
    let word = tokens.skip_one(start, "CREATE ALTER DROP TRUNCATE");
    known_heading(tokens, start).ok_or_else(|| tokens.refuse(word, Reason::NotOneSchemaChange))
}

fn known_heading(tokens: &Tokens, start: usize) -> Option<Heading> {
    let verbs = [
        ("CREATE", Verb::Create),
        ("ALTER", Verb::Alter),
        ("DROP", Verb::Drop),
        ("TRUNCATE", Verb::Truncate),
        ("UPDATE", Verb::Update),
    ];
    let subjects = [
        ("TABLE", Subject::Table),
        ("INDEX", Subject::Index),
        ("VIEW", Subject::View),
        ("PROC PROCEDURE", Subject::Procedure),
        ("FUNCTION", Subject::Function),
        ("TRIGGER", Subject::Trigger),
        ("SCHEMA", Subject::Schema),
        ("SEQUENCE", Subject::Sequence),
        ("TYPE", Subject::Type),
        ("SYNONYM", Subject::Synonym),
        ("STATISTICS", Subject::Statistics),
    ];
    let (verb, after_verb) = match verbs.iter().find(|(word, _)| tokens.is(start, word)) {
        Some(_) if tokens.reads(start, &["CREATE", "OR", "ALTER"]) => (Verb::Alter, start + 3),
        Some(&(_, verb)) => (verb, start + 1),
        None => return None,
    };
    let subject_at = tokens.skip(after_verb, INDEX_ADJECTIVES);
    match subjects
        .iter()
        .find(|(words, _)| tokens.is(subject_at, words))
    {
        Some(&(_, subject)) if subject_at == after_verb || subject == Subject::Index => {
            Some(Heading {
                verb,
                subject,
                end: subject_at + 1,
            })
        }
        _ => None,
    }
}

fn is_module(subject: Subject) -> bool {
    matches!(
        subject,
        Subject::View | Subject::Procedure | Subject::Function | Subject::Trigger
    )
}

/// Whether the statement at `start` takes all that follows it in its batch for its own.
pub(super) fn fills_batch(tokens: &Tokens, start: usize) -> bool {
    tokens.is(start, "CREATE ALTER")
        && known_heading(tokens, start).is_some_and(|Heading { verb, subject, .. }| {
            is_module(subject) || (subject == Subject::Schema && verb == Verb::Create)
        })
}

/// The index after the statement's opening, in which words that could start another one are its own.
pub(super) fn after_opening(tokens: &Tokens, start: usize) -> usize {
    let Some(Heading { verb, subject, end }) = known_heading(tokens, start) else {
        return start + 2;
    };
    let name = tokens.skip_sequence(end, &["IF", "EXISTS"]);
    let table = match (verb, subject) {
        (Verb::Alter, Subject::Table) => name,
        (Verb::Alter, Subject::Index) => name + 2,
        _ => return name,
    };
    let action = tokens.skip_sequence(tokens.dotted_name(table).1, &["WITH", "CHECK NOCHECK"]);
    if tokens.reads(action, &["ALTER", "COLUMN"]) {
        tokens.skip_one(action + 3, "ADD DROP")
    } else {
        tokens.skip_one(action + 1, "TRIGGER")
    }
}

/// In a module's text, the index of the token after its name.
pub(crate) fn after_module_name(tokens: &Tokens) -> Option<usize> {
    let heading = known_heading(tokens, tokens.skip(0, ";"))?;
    Some(tokens.dotted_name(heading.end).1)
}

/// A module's stored text as a `CREATE` or an `ALTER`. That text may still have an old name.
pub fn with_verb(verb: &str, definition: &str, name: &ObjectName) -> Result<String> {
    let tokens = lex(definition)?;
    let start = tokens.skip(0, ";");
    let Heading { end, .. } = heading(&tokens, start)?;
    let (parts, after_name) = tokens.dotted_name(end);
    let written = ObjectName::from_parts(parts);
    let schemas = written.schema.as_deref().zip(name.schema.as_deref());
    let is_current =
        same_name(&written.name, &name.name) && schemas.is_some_and(|(a, b)| same_name(a, b));
    let name = if is_current {
        tokens.excerpt(end..after_name).to_owned()
    } else {
        format!(" {name}")
    };
    let opening = &definition[..tokens.span(start).start];
    let rest = &definition[tokens.span(after_name - 1).end..];
    Ok(format!(
        "{opening}{verb} {}{name}{rest}",
        tokens.text(end - 1)
    ))
}

/// Whether this word belongs to a clause about a column or a constraint: `DROP COLUMN IF EXISTS`, a
/// foreign key's `ON DELETE …`, or a period's `AS ROW END`.
pub(super) fn is_part_of_table_clause(tokens: &Tokens, index: usize) -> bool {
    const SETS_ON_CHANGE: [&str; 4] = ["ON", "DELETE UPDATE", "SET", "NULL DEFAULT"];
    let previous = before(index, 1);
    let earlier = before(index, 2);
    let is_if_exists =
        tokens.reads(previous, &["COLUMN CONSTRAINT", "IF", "EXISTS"]) && tokens.is_name(index + 2);
    is_if_exists
        || tokens.reads(previous, &["ON", "DELETE UPDATE", "CASCADE"])
        || tokens.reads(previous, &["ON", "DELETE UPDATE", "NO", "ACTION"])
        || tokens.reads(previous, &SETS_ON_CHANGE)
        || tokens.reads(earlier, &SETS_ON_CHANGE)
        || tokens.reads(earlier, &["AS", "ROW", "END"])
}

/// Whether this is an `ADD` that starts no statement of its own. A column may well be named
/// `signature` or `counter`.
pub(super) fn adds_to_table(tokens: &Tokens, index: usize) -> bool {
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
