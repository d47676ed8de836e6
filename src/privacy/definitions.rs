//! The names that a batch gives to objects, by creating, altering, renaming or moving them.

use crate::tsql::{
    Ddl, Detail, Flow, Kind, Lead, Mention, Name, Outline, Rename, Role, Statement, Subject, Verb,
    listed, name_parts,
};

pub struct Definition<'s> {
    pub mention: &'s Mention,
    pub subject: Subject,
    /// Whether nothing after it can run unless it has succeeded.
    pub is_certain: bool,
}

/// A new name for something that may hold values. Both names have the parts that are written.
pub struct NameChange {
    pub old: Vec<String>,
    pub new: Vec<String>,
    pub may_be_table: bool,
    pub may_be_column: bool,
}

/// Of tables, modules and synonyms.
pub fn definitions_in(outline: &Outline) -> Vec<Definition<'_>> {
    let mut definitions = Vec::new();
    let mut is_certain = !outline.is_nested();
    for statement in outline.statements() {
        let may_skip = matches!(
            statement.kind,
            Kind::Flow(Flow::If | Flow::While | Flow::BeginTry | Flow::Return)
        ) || outline.starts_with(statement.verb, &["GOTO"]);
        is_certain &= !may_skip;
        if let Some((name, subject)) = defined_by(statement)
            && let Some(mention) = outline.mention_at(name.span)
        {
            definitions.push(Definition {
                mention,
                subject,
                is_certain,
            });
            // A module's body does not run now.
            is_certain &= !subject.is_module();
        }
    }
    definitions
}

fn defined_by(statement: &Statement) -> Option<(&Name, Subject)> {
    match &statement.kind {
        Kind::Query { into } => Some((&into.as_ref()?.target, Subject::Table)),
        Kind::Ddl(ddl) => {
            let makes_rows = ddl.verb == Verb::Create
                && matches!(ddl.subject, Subject::Table | Subject::Synonym);
            (makes_rows || ddl.module().is_some()).then_some((ddl.targets.first()?, ddl.subject))
        }
        _ => None,
    }
}

/// Whether these statements of it change any object but a temporary one.
pub fn changes_schema<'s>(
    outline: &Outline,
    statements: impl IntoIterator<Item = &'s Statement>,
) -> bool {
    let is_temporary = |name: &Name| name.parts.iter().any(|part| part.starts_with('#'));
    let lasts = |statement: &Statement| match &statement.kind {
        Kind::Ddl(ddl) if ddl.verb == Verb::Update => false,
        Kind::Ddl(ddl) => ddl.part_without_table.is_some() || !ddl.targets.iter().all(is_temporary),
        Kind::OtherDefinition(_) => true,
        _ => false,
    };
    statements.into_iter().any(lasts) || renames(outline)
}

pub fn renames(outline: &Outline) -> bool {
    renamed_in(outline).is_none_or(|renamed| !renamed.is_empty())
}

fn ddl_in(outline: &Outline) -> impl Iterator<Item = (&Statement, &Ddl)> {
    outline
        .statements()
        .iter()
        .filter_map(|statement| Some((statement, statement.ddl()?)))
}

/// The objects that `ALTER SCHEMA … TRANSFER` moves, each with its new schema.
fn transfers_in(outline: &Outline) -> impl Iterator<Item = (&Mention, &str)> {
    ddl_in(outline).filter_map(|(_, ddl)| match &ddl.detail {
        Detail::Transfers { name, .. } => {
            Some((outline.mention_at(name.span)?, ddl.targets.first()?.last()))
        }
        _ => None,
    })
}

pub fn transferred_in(outline: &Outline) -> impl Iterator<Item = &Mention> {
    transfers_in(outline).map(|(moved, _)| moved)
}

/// The objects that `sp_rename` is given, or whose columns it is given. `None` if one of its
/// arguments is not a plain string.
pub fn renamed_in(outline: &Outline) -> Option<Vec<Mention>> {
    let mut renamed = Vec::new();
    for rename in renames_in(outline)? {
        let parts = name_parts(&rename.old).filter(|parts| parts.len() <= 3)?;
        // The last part may be a column or an index, and the first may be this database.
        let mut readings = vec![&parts[parts.len().saturating_sub(2)..]];
        if parts.len() > 1 {
            readings.push(&parts[..parts.len() - 1]);
        }
        renamed.extend(readings.into_iter().map(|parts| Mention {
            name: Name {
                span: rename.span,
                parts: parts.to_vec(),
                is_variable: false,
            },
            role: Role::Other,
            lead: Lead::Rename,
            alias: None,
            cte: None,
            has_parentheses: false,
            follows_star: false,
        }));
    }
    Some(renamed)
}

/// The names that `sp_rename` gives to objects.
pub fn new_names_in(outline: &Outline) -> Vec<String> {
    let renames = renames_in(outline).into_iter().flatten();
    let of_objects = renames.filter(|rename| !rename.is_of("COLUMN INDEX STATISTICS"));
    of_objects.filter_map(|rename| rename.new).collect()
}

/// By `sp_rename`, by a move to another schema, or by a history table that takes a table's rows.
pub fn name_changes_in(outline: &Outline) -> Vec<NameChange> {
    let mut changes = Vec::new();
    for rename in renames_in(outline).into_iter().flatten() {
        let old = name_parts(&rename.old).unwrap_or_default();
        let owner = &old[..old.len().saturating_sub(1)];
        changes.push(NameChange {
            new: owner.iter().chain(&rename.new).cloned().collect(),
            may_be_table: !rename.is_of("COLUMN INDEX STATISTICS"),
            may_be_column: !rename.is_of("OBJECT INDEX STATISTICS"),
            old,
        });
    }
    let of_table = |old: &Name, new| NameChange {
        // A schema that is not written is not known to match a rule.
        old: match old.schema() {
            Some(_) => old.parts.clone(),
            None => vec![" ".to_owned(), old.last().to_owned()],
        },
        new,
        may_be_table: true,
        may_be_column: false,
    };
    for (moved, schema) in transfers_in(outline) {
        changes.push(of_table(
            &moved.name,
            vec![schema.to_owned(), moved.name.last().to_owned()],
        ));
    }
    for (statement, ddl) in ddl_in(outline) {
        let mentions = outline.mentions_in(statement.span).iter();
        for history in mentions.filter(|it| it.lead == Lead::HistoryTable) {
            changes.extend(
                ddl.targets
                    .iter()
                    .map(|table| of_table(table, history.name.parts.clone())),
            );
        }
    }
    changes
}

/// `None` if the procedure is named in any other way than by a plain call.
fn renames_in(outline: &Outline) -> Option<Vec<Rename>> {
    let is_it = |name: &Name| listed(name.last(), "sp_rename");
    let mentions = outline
        .mentions()
        .iter()
        .filter(|it| is_it(&it.name))
        .count();
    if mentions == 0 {
        return Some(Vec::new());
    }
    let calls = outline.statements().iter().filter_map(Statement::exec);
    let calls = calls.filter(|exec| !exec.is_bare && exec.procedure().is_some_and(is_it));
    let renames: Vec<Rename> = calls.map(|exec| exec.as_rename()).collect::<Option<_>>()?;
    (renames.len() == mentions).then_some(renames)
}
