//! Puts a masking subquery in place of each protected table in a read, and each protected view's
//! own query, rewritten in the same way, in place of the view.

mod expand;
mod qualifiers;
mod text;
mod usage;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use self::expand::inline_cte;
use self::text::Text;
use super::blocked::{Cause, Result};
use super::facts::{Kind, Object};
use super::judge::{Judge, Purpose};
use super::known::{Known, Resolved, Scope};
use super::mask_sql;
use super::masks::Masked;
use super::scan::{Cte, Mention, Role, Scan};
use super::table_clauses::Clauses;
use crate::config::{Mask, Privacy};
use crate::guard::Part;
use crate::tsql::{MAX_BYTES, lex, quote};

pub struct Protected {
    pub part: Part,
    pub used: MasksUsed,
    pub needs_key: bool,
}

/// The masked columns that a text may use, as replies name them.
#[derive(Default)]
pub struct MasksUsed {
    pub columns: BTreeSet<String>,
    /// What a reader must know about some of them.
    pub notes: BTreeSet<String>,
    /// Those whose values may be too long for a token before SQL Server 2016.
    pub long_columns: BTreeSet<String>,
}

impl MasksUsed {
    pub fn extend(&mut self, more: Self) {
        self.columns.extend(more.columns);
        self.notes.extend(more.notes);
        self.long_columns.extend(more.long_columns);
    }

    fn add(&mut self, masked: &Masked) {
        self.columns.insert(masked.origin.clone());
        self.notes.extend(masked.note());
        if masked.may_be_too_long {
            self.long_columns.insert(masked.origin.clone());
        }
    }
}

pub fn protect(part: &Part, known: &Known, rules: &Privacy) -> Result<Protected> {
    let mut rewriter = Rewriter::new(known, rules);
    let mut batches = Vec::new();
    let mut needs_key = false;
    for batch in part.batches() {
        let scan = Scan::of(&batch.sql)?;
        let mut text = Text::new(&scan, known.callers_scope(), None);
        batches.push(rewriter.callers_text(&mut text)?);
        needs_key |= rewriter.needs_key;
    }
    Ok(Protected {
        part: part.rewritten(batches, super::freshness::checks_around(known, rules)),
        used: rewriter.used,
        needs_key,
    })
}

/// The masked columns of what `SELECT * FROM name` gives.
pub fn masks_on(select_all: &str, known: &Known, rules: &Privacy) -> Result<Vec<(String, Mask)>> {
    let scan = Scan::of(select_all)?;
    let mut text = Text::new(&scan, known.callers_scope(), None);
    Rewriter::new(known, rules).callers_text(&mut text)?;
    let masks = text.sources.into_values().flatten();
    Ok(masks.map(|masked| (masked.column, masked.mask)).collect())
}

struct Rewriter<'a> {
    judge: Judge<'a>,
    depth: usize,
    /// Over the whole part, so that views which repeat each other cannot take for ever.
    bytes_made: usize,
    /// Tells apart the names that one expansion makes from those of another.
    expansions: usize,
    /// By the caller's text or an expanded one.
    used: MasksUsed,
    /// Whether the current batch makes tokens.
    needs_key: bool,
}

/// A query in parentheses, with the masked columns that it gives.
struct Subquery {
    sql: String,
    masks: Vec<Masked>,
}

impl<'a> Rewriter<'a> {
    fn new(known: &'a Known, rules: &'a Privacy) -> Self {
        Self {
            judge: Judge::new(known, rules, Purpose::Read),
            depth: 0,
            bytes_made: 0,
            expansions: 0,
            used: MasksUsed::default(),
            needs_key: false,
        }
    }

    fn callers_text(&mut self, text: &mut Text<'_, 'a>) -> Result<String> {
        let scan = text.scan;
        let all = 0..scan.tokens.len();
        self.judge.screen(scan, text.scope)?;
        self.rename_shadowing_ctes(text)?;
        self.needs_key = false;
        self.edit(text, all.clone())?;
        let mut sql = String::new();
        if self.needs_key {
            text.drop_recompile_hints();
            sql += &mask_sql::key_declaration();
        }
        sql += scan.tokens.gap_before(0);
        sql += &text.render(all)?;
        if !text.sources.is_empty() {
            require_no_table_features(scan)?;
            lex(&sql).map_err(|_| Cause::TooLarge)?;
        }
        Ok(if text.edits.is_empty() {
            scan.tokens.source().to_owned()
        } else {
            sql
        })
    }

    /// A CTE with a protected object's name gets another. A mention that is wrongly taken for the
    /// CTE then fails, where it would have read the object.
    fn rename_shadowing_ctes(&mut self, text: &mut Text<'_, 'a>) -> Result<()> {
        let scan = text.scan;
        for mention in &scan.mentions {
            let Some(cte) = mention
                .cte
                .filter(|_| self.is_protected(mention, text.scope))
            else {
                continue;
            };
            let Range { start, end } = mention.tokens;
            let defined = scan.ctes[cte].name;
            let mut name = format!("mcp_cte{cte}");
            text.edits.insert(defined, (defined + 1, name.clone()));
            if mention.role == Role::Source
                && Clauses::read(&scan.tokens, end, false).alias.is_none()
            {
                name += &format!(" AS {}", scan.tokens.text(start));
            }
            text.edits.insert(start, (end, name));
        }
        Ok(())
    }

    fn is_protected(&mut self, mention: &Mention, scope: Scope) -> bool {
        !self.judge.is_nothing(mention, scope) && self.require_clean(mention, scope).is_err()
    }

    /// For a mention that stays as it is.
    fn require_clean(&mut self, mention: &Mention, scope: Scope) -> Result<()> {
        let Some((object, facts)) = self.judge.resolve(mention, scope)? else {
            return Ok(());
        };
        self.judge.module(object)?;
        match self.judge.masks(object, facts)?.first() {
            Some(masked) => Err(Cause::MaskedObject {
                name: object.name.to_string(),
                rule: masked.rule.clone(),
            }
            .into()),
            None => Ok(()),
        }
    }

    /// Finds the edits for these tokens. A CTE's body and a function's arguments are copied, so they
    /// are edited first: the CTEs in their order, and each from its end.
    fn edit(&mut self, text: &mut Text<'_, 'a>, range: Range<usize>) -> Result<()> {
        let scan = text.scan;
        self.edit_qualifiers(text)?;
        let mut mentions: Vec<&Mention> = scan
            .mentions
            .iter()
            .filter(|it| range.contains(&it.tokens.start))
            .collect();
        mentions.sort_by_key(|mention| {
            let start = mention.tokens.start;
            let is_copied = |cte: &Cte| text.module.is_some() && cte.body.end <= start;
            (scan.ctes.partition_point(is_copied), Reverse(start))
        });
        for mention in mentions {
            match (mention.cte, mention.role) {
                (Some(cte), _) if text.module.is_some() => {
                    inline_cte(text, mention, &scan.ctes[cte])?
                }
                (Some(_), _) => {}
                (None, Role::Source) => self.source(text, mention)?,
                (None, _) => {
                    self.require_clean(mention, text.scope)?;
                    self.qualify(text, mention, "")?;
                }
            }
        }
        Ok(())
    }

    fn source(&mut self, text: &mut Text<'_, 'a>, mention: &Mention) -> Result<()> {
        let tokens = &text.scan.tokens;
        let resolved = self.judge.resolve(mention, text.scope)?;
        let is_function = resolved.is_none_or(|(object, _)| object.kind == Kind::Function);
        let mut clauses = Clauses::read(tokens, mention.tokens.end, is_function);
        let alias = clauses.alias.unwrap_or(mention.tokens.end - 1);
        let has_own_hints = !clauses.hints.is_empty() || clauses.has_index_hint;
        if let Some(expansion) = text
            .module
            .as_ref()
            .filter(|_| !has_own_hints && !is_function)
        {
            clauses.hints = expansion.hints.clone();
        }

        let subquery = match resolved {
            Some((object, facts)) => {
                let masks = self.judge.masks(object, facts)?;
                let reads_all = !clauses.column_list.is_empty()
                    || text.usage.may_read_all_of(mention.tokens.start, alias);
                self.subquery(text, object, masks, &clauses, reads_all)?
            }
            None => None,
        };
        let Some(Subquery { sql, masks }) = subquery else {
            let takes_hints = !has_own_hints
                && clauses.end == clauses.alias.map_or(mention.tokens.end, |alias| alias + 1);
            if takes_hints && !clauses.hints.is_empty() && clauses.alias.is_some() {
                text.edits.insert(
                    alias,
                    (
                        alias + 1,
                        tokens.text(alias).to_owned() + &hints_sql(&clauses.hints),
                    ),
                );
                return self.qualify(text, mention, "");
            }
            let hints = if takes_hints {
                hints_sql(&clauses.hints)
            } else {
                String::new()
            };
            return self.qualify(text, mention, &hints);
        };
        text.sources.insert(mention.tokens.start, masks);
        let columns = text.render(clauses.column_list.clone())?;
        let own_alias = text.aliases.get(&mention.tokens.start);
        let alias = own_alias.map_or(tokens.text(alias), String::as_str);
        let sql = format!("{sql} AS {alias} {columns}");
        text.edits.insert(mention.tokens.start, (clauses.end, sql));
        Ok(())
    }

    /// A module's names are written out in full, since they will be read in the caller's scope.
    fn qualify(&mut self, text: &mut Text<'_, 'a>, mention: &Mention, suffix: &str) -> Result<()> {
        if text.module.is_none() || text.scan.tokens.follows(mention.tokens.start, "::") {
            return Ok(());
        }
        let known = self.judge.known;
        let name = match known.resolve(mention, text.scope)? {
            Resolved::Object(object, _)
                if mention.role != Role::Other
                    && (mention.role != Role::PossibleFunction || object.is_callable()) =>
            {
                object.name.clone()
            }
            Resolved::System(mut name) if mention.role == Role::Source => {
                name.database
                    .get_or_insert_with(|| text.scope.database().to_owned());
                name.schema.get_or_insert_with(|| "sys".to_owned());
                name
            }
            // In the caller's scope it could mean another object.
            Resolved::Missing { name, .. } if mention.role == Role::Source => {
                return Err(Cause::Unknown(name).into());
            }
            _ => return Ok(()),
        };
        let Range { start, end } = mention.tokens;
        text.edits
            .insert(start, (end, known.sql_name(&name) + suffix));
        Ok(())
    }

    /// `None` if the object can be read as it is.
    fn subquery(
        &mut self,
        text: &Text<'_, 'a>,
        object: &'a Object,
        own_masks: Vec<Masked>,
        clauses: &Clauses,
        reads_all: bool,
    ) -> Result<Option<Subquery>> {
        let verdict = self.judge.module(object);
        if verdict.is_ok() && own_masks.is_empty() {
            return Ok(None);
        }
        let shown = self.judge.known.shown(&object.name);
        if clauses.has_index_hint {
            return Err(Cause::IndexHint { table: shown }.into());
        }
        let (source, mut masks) = match verdict {
            Ok(_) => {
                let name = self.judge.known.sql_name(&object.name);
                let arguments = text.render(clauses.arguments.clone())?;
                let period = text.render(clauses.period.clone())?;
                let sample = text.render(clauses.sample.clone())?;
                let hints = hints_sql(&clauses.hints);
                (
                    format!("{name}{arguments} {period} AS mcp_source {sample}{hints}"),
                    Vec::new(),
                )
            }
            Err(blocked) => {
                let expanded = self.expand(text, object, clauses, blocked);
                let expanded = expanded.map_err(|blocked| blocked.through(&shown))?;
                (format!("{} AS mcp_source", expanded.sql), expanded.masks)
            }
        };

        let mut items = Vec::new();
        for facts in &object.columns {
            let name = &facts.column.name;
            let is_used = match facts.hidden {
                // `*` leaves out a hidden column.
                Some(1) => text.names(name),
                _ => reads_all || text.usage.may_name(name),
            };
            if !is_used {
                masks.retain(|inner| inner.column != *name);
                continue;
            }
            let own = own_masks.iter().find(|masked| masked.column == *name);
            let inner = masks.iter().find(|masked| masked.column == *name);
            match mask_to_add(own, inner).map_err(|blocked| blocked.through(&shown))? {
                Some(masked) => {
                    let sql = mask_sql::expression(
                        masked.mask,
                        &masked.space,
                        &facts.column.sql_type,
                        facts.column.collation.as_deref(),
                        &format!("mcp_source.{}", quote(name)),
                    );
                    self.used.add(masked);
                    self.needs_key |= masked.mask == Mask::Token;
                    items.push(format!("{sql} AS {}", quote(name)));
                    masks.retain(|inner| inner.column != *name);
                    masks.push(masked.clone());
                }
                None => items.push(format!("mcp_source.{}", quote(name))),
            }
        }
        if object.columns.is_empty() {
            items.push("mcp_source.*".to_owned());
        } else if items.is_empty() {
            items.push("1 AS mcp_row".to_owned());
        }
        let sql = format!("(SELECT {} FROM {source})", items.join(", "));
        self.bytes_made += sql.len();
        if self.bytes_made > 8 * MAX_BYTES {
            return Err(Cause::TooLarge.into());
        }
        Ok(Some(Subquery { sql, masks }))
    }
}

/// Refuses what works only on a table itself, and not on a subquery in its place.
fn require_no_table_features(scan: &Scan) -> Result<()> {
    let tokens = &scan.tokens;
    for index in 0..tokens.len() {
        if tokens.is(index, "CONTAINS FREETEXT") {
            return Err(Cause::FullText.into());
        }
        if tokens.reads(index, &["TABLE", "HINT"]) {
            let table = "a masked table".to_owned();
            return Err(Cause::IndexHint { table }.into());
        }
        if tokens.reads(index, &["WHERE AND ON (", "MATCH", "("])
            || tokens.reads(index, &["FOR", "PATH"])
        {
            return Err(Cause::GraphPattern.into());
        }
    }
    Ok(())
}

/// `own` is a rule on a view's column, and `inner` is what its query has already done to it. A token
/// of a token would join with nothing.
fn mask_to_add<'m>(own: Option<&'m Masked>, inner: Option<&Masked>) -> Result<Option<&'m Masked>> {
    match (own, inner) {
        (Some(own), Some(inner)) if own.mask != Mask::Null => {
            if inner.is_certain {
                Ok(None)
            } else {
                Err(
                    Cause::CannotExpand("one of its columns may hold both masked and real values")
                        .into(),
                )
            }
        }
        _ => Ok(own),
    }
}

fn hints_sql(hints: &[String]) -> String {
    if hints.is_empty() {
        String::new()
    } else {
        format!(" WITH ({})", hints.join(", "))
    }
}
