//! Whether any name leaves the server or the allowed databases, or is one of ours.

use super::refusal::{Offence, Reason, Verdict};
use crate::text::same_name;
use crate::tsql::{Mention, Name, ObjectName, Outline, Role, Span, TYPE_METHODS, fold, listed};

/// Built-in functions that read the server's files or call another service.
const OUTSIDE_FUNCTIONS: &str = "fn_get_audit_file fn_get_audit_file_v2 \
    fn_xe_file_target_read_file fn_xe_telemetry_blob_target_read_file fn_MSxe_read_event_stream \
    fn_trace_gettable fn_dump_dblog fn_dump_dblog_xtp fn_db_backup_file_snapshots \
    dm_os_enumerate_filesystem dm_os_file_exists AI_GENERATE_EMBEDDINGS";

/// The databases that three-part names may use; `None` allows all.
pub type Allowlist<'a> = Option<&'a [String]>;

#[derive(Debug, Clone)]
pub struct TableReference {
    pub name: ObjectName,
    pub alias: Option<String>,
}

/// Whatever these tokens may read as a table.
pub fn sources_in(outline: &Outline, span: Span) -> impl Iterator<Item = &Mention> {
    let mentions = outline.mentions_in(span).iter();
    mentions.filter(|mention| matches!(mention.role, Role::Source | Role::Unsure))
}

pub fn tables_in(outline: &Outline, span: Span) -> impl Iterator<Item = TableReference> {
    sources_in(outline, span).map(|source| TableReference {
        name: source.name.object(),
        alias: source.alias.map(|alias| outline.name(alias)),
    })
}

/// Those of what these tokens read or call, in the order of the text. What they change has rules of its own.
pub fn offences_in(outline: &Outline, span: Span, allowlist: Allowlist) -> Vec<Offence> {
    let mut offences = Vec::new();
    for call in outline.words(span).filter(|word| word.has_parentheses()) {
        if listed(&fold(&call.name()), OUTSIDE_FUNCTIONS) {
            offences.push(Reason::OutsideFunction.at(call.span()));
        }
    }
    let verdicts = outline
        .mentions_in(span)
        .iter()
        .map(|mention| check(mention, allowlist));
    offences.extend(verdicts.filter_map(Result::err));
    offences.sort_by_key(|offence| offence.at);
    offences
}

/// Refuses the first of them.
pub fn require_all_allowed(outline: &Outline, span: Span, allowlist: Allowlist) -> Verdict {
    offences_in(outline, span, allowlist)
        .into_iter()
        .next()
        .map_or(Ok(()), Err)
}

fn check(mention: &Mention, allowlist: Allowlist) -> Verdict {
    let name = &mention.name;
    // `t.doc.value(…)` has three parts too, but calls a method of a column.
    let is_method = || {
        listed(name.last(), TYPE_METHODS)
            && name
                .schema()
                .is_some_and(|schema| !listed(schema, "dbo sys"))
    };
    match mention.role {
        Role::Source | Role::Unsure | Role::Argument => require_reachable(name, allowlist),
        Role::Sequence => require_its_database(name, allowlist),
        _ if mention.has_parentheses && !is_method() => require_its_database(name, allowlist),
        _ => Ok(()),
    }
}

/// For the name of what a statement changes.
pub fn target(name: &Name, allowlist: Allowlist) -> Verdict<ObjectName> {
    if name.is_variable || name.last().is_empty() {
        return Err(Reason::MissingObjectName.at(name.span));
    }
    require_reachable(name, allowlist)?;
    Ok(name.object())
}

pub fn require_reachable(name: &Name, allowlist: Allowlist) -> Verdict {
    if name.parts.len() > 3 {
        return Err(Reason::LinkedServer.at(name.span));
    }
    require_its_database(name, allowlist)
}

fn require_its_database(name: &Name, allowlist: Allowlist) -> Verdict {
    match &name.parts[..] {
        [database, _, _] if !database.is_empty() => {
            require_database(database, allowlist).map_err(|reason| reason.at(name.span))
        }
        _ => Ok(()),
    }
}

pub fn require_database(database: &str, allowlist: Allowlist) -> Result<(), Reason> {
    match allowlist {
        Some(allowed) if !allowed.iter().any(|name| same_name(name, database)) => {
            Err(Reason::DatabaseNotAllowed {
                allowed: allowed.to_vec(),
            })
        }
        _ => Ok(()),
    }
}

/// The first name or string that could pass a result set off as a report of ours.
pub fn first_of_our_reports(outline: &Outline) -> Option<Span> {
    let words = outline.words(outline.all()).map(|word| word.span());
    let possible = words.chain(outline.strings());
    possible
        .filter(|&name| outline.name(name).starts_with("mcp_outcome"))
        .min()
}
