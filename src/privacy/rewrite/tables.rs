//! The edits that put a subquery in place of each protected table.

use super::draft::Draft;
use super::expand::inline_cte;
use super::state::{Rewriter, Subquery};
use crate::config::Mask;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::facts::{Kind, Object};
use crate::privacy::judge::require_no_table_features;
use crate::privacy::known::{Resolved, Scope};
use crate::privacy::mask_sql;
use crate::privacy::masks::{Holding, Masked};
use crate::tsql::{Clauses, Lead, MAX_BYTES, Mention, Role, Span, quote};

impl<'a> Rewriter<'a> {
    pub(super) fn callers_text(&mut self, draft: &mut Draft<'_, 'a>) -> Result<()> {
        let outline = draft.outline;
        self.judge.screen(outline, draft.scope)?;
        self.rename_shadowing_ctes(draft);
        self.needs_key = false;
        self.edit(draft, outline.all())?;
        if !draft.masks.is_empty() {
            require_no_table_features(outline)?;
        }
        Ok(())
    }

    /// A CTE with a protected object's name gets another. A mention that is wrongly taken for the
    /// CTE then fails, where it would have read the object.
    fn rename_shadowing_ctes(&mut self, draft: &mut Draft<'_, 'a>) {
        let outline = draft.outline;
        for mention in outline.mentions() {
            let Some(cte) = mention
                .cte
                .filter(|_| self.is_protected(mention, draft.scope))
            else {
                continue;
            };
            let mut name = format!("mcp_cte{cte}");
            draft.replace(outline.ctes()[cte].name, &name);
            if mention.role == Role::Source && mention.alias.is_none() {
                name += &format!(" AS {}", outline.text(mention.name.span));
            }
            draft.replace(mention.name.span, &name);
        }
    }

    pub(super) fn is_protected(&mut self, mention: &Mention, scope: Scope) -> bool {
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

    /// Finds the edits for these tokens.
    pub(super) fn edit(&mut self, draft: &mut Draft<'_, 'a>, span: Span) -> Result<()> {
        let outline = draft.outline;
        self.edit_qualifiers(draft)?;
        // This takes the place of any edit of the condition's own qualifier.
        for lookup in draft.lookups {
            draft.replace(lookup.condition, "1 = 1");
        }
        for mention in draft.in_order_of_edits(span) {
            match (mention.cte, mention.role) {
                (Some(cte), _) if draft.is_module() => {
                    inline_cte(draft, mention, &outline.ctes()[cte])?
                }
                (Some(_), _) => {}
                (None, Role::Source) => self.source(draft, mention)?,
                (None, _) => {
                    self.require_clean(mention, draft.scope)?;
                    self.qualify(draft, mention)?;
                }
            }
        }
        draft.require_no_table_left(span)
    }

    fn source(&mut self, draft: &mut Draft<'_, 'a>, mention: &Mention) -> Result<()> {
        let outline = draft.outline;
        let resolved = self.judge.resolve(mention, draft.scope)?;
        let is_function = resolved.is_none_or(|(object, _)| object.kind == Kind::Function);
        let mut clauses = outline.clauses(mention, is_function);
        let alias = clauses.alias.unwrap_or(mention.name.span.last());
        let has_own_hints = !clauses.hints.is_empty() || clauses.has_index_hint;
        if let Some(hints) = draft
            .inherited_hints
            .as_ref()
            .filter(|_| !has_own_hints && !is_function)
        {
            clauses.hints = hints.clone();
        }

        let subquery = match resolved {
            Some((object, facts)) => {
                let masks = self.judge.masks(object, facts)?;
                let reads_all = !clauses.column_list.is_empty()
                    || draft.usage.may_read_all_of(mention, &outline.name(alias));
                draft.objects.push((mention.name.span, object));
                let subquery = self.subquery(draft, object, masks, &clauses, reads_all)?;
                subquery.map(|it| it.filtered(&draft.lookups_on(mention.name.span)))
            }
            None => None,
        };
        let Some(Subquery { sql, masks }) = subquery else {
            // Inherited hints go after the table's last word, if that is its name or its alias.
            if !has_own_hints && !clauses.hints.is_empty() && clauses.whole.last() == alias {
                draft.edits.insert_after(alias, &hints_sql(&clauses.hints));
            }
            return self.qualify(draft, mention);
        };
        draft.masks.insert(mention.name.span, masks);
        let columns = draft.render(clauses.column_list)?;
        let own_alias = draft.aliases.get(&mention.name.span);
        let alias = own_alias.map_or(outline.text(alias), String::as_str);
        draft.replace(clauses.whole, &format!("{sql} AS {alias} {columns}"));
        Ok(())
    }

    /// A module's names are written out in full, since they will be read in the caller's scope.
    fn qualify(&mut self, draft: &mut Draft<'_, 'a>, mention: &Mention) -> Result<()> {
        if !draft.is_module() || mention.lead == Lead::DoubleColon {
            return Ok(());
        }
        let known = self.judge.known;
        let name = match known.resolve(mention, draft.scope)? {
            Resolved::Object(object, _)
                if mention.role != Role::Other
                    && (mention.role != Role::PossibleFunction || object.is_callable()) =>
            {
                object.name.clone()
            }
            Resolved::System(mut name) if mention.role == Role::Source => {
                name.database
                    .get_or_insert_with(|| draft.scope.database().to_owned());
                name.schema.get_or_insert_with(|| "sys".to_owned());
                name
            }
            // In the caller's scope it could mean another object.
            Resolved::Missing { name, .. } if mention.role == Role::Source => {
                return Err(Cause::Unknown(name).into());
            }
            _ => return Ok(()),
        };
        draft.replace(mention.name.span, &known.sql_name(&name));
        Ok(())
    }

    /// `None` if the object can be read as it is.
    fn subquery(
        &mut self,
        draft: &Draft<'_, 'a>,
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
                let arguments = draft.render(clauses.arguments)?;
                let period = draft.render(clauses.period)?;
                let sample = draft.render(clauses.sample)?;
                let hints = hints_sql(&clauses.hints);
                (
                    format!("{name}{arguments} {period} AS mcp_source {sample}{hints}"),
                    Vec::new(),
                )
            }
            Err(blocked) => {
                let expanded = self.expand(draft, object, clauses, blocked);
                let expanded = expanded.map_err(|blocked| blocked.through(&shown))?;
                (format!("{} AS mcp_source", expanded.sql), expanded.masks)
            }
        };

        let mut items = Vec::new();
        for facts in &object.columns {
            let name = &facts.column.name;
            let is_used = match facts.hidden {
                // `*` leaves out a hidden column.
                Some(1) => draft.names(name),
                _ => reads_all || draft.usage.may_name(name),
            };
            if !is_used {
                masks.retain(|inner| inner.column != *name);
                continue;
            }
            let own = own_masks.iter().find(|masked| masked.column == *name);
            let inner = masks.iter().find(|masked| masked.column == *name);
            if inner.is_some_and(|it| it.holding == Holding::Computed) {
                // No query that uses it runs. It may hold real values too, which its own rule must cover.
                items.push(format!("NULL AS {}", quote(name)));
                continue;
            }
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

/// `own` is a rule on a view's column, and `inner` is what its query has already done to it. A token
/// of a token would join with nothing.
fn mask_to_add<'m>(own: Option<&'m Masked>, inner: Option<&Masked>) -> Result<Option<&'m Masked>> {
    match (own, inner) {
        (Some(own), Some(inner)) if own.mask != Mask::Null => {
            if inner.holding != Holding::Mixed {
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
