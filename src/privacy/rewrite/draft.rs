//! A text with the edits that are to be made in it.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::usage::Usage;
use crate::privacy::blocked::{Cause, Result};
use crate::privacy::facts::Object;
use crate::privacy::known::Scope;
use crate::privacy::logic::{Lookup, Sources};
use crate::privacy::masks::Masked;
use crate::tsql::{Cte, Edits, Mention, Outline, Span, quote};

/// One text while it is rewritten.
pub struct Draft<'s, 'a> {
    pub outline: &'s Outline,
    pub scope: Scope<'a>,
    /// The hints that a use of a view brings into its text. `None` for the caller's own text.
    pub inherited_hints: Option<Vec<String>>,
    pub edits: Edits,
    /// The masked columns of each source that has got a subquery, by its name's place.
    pub masks: HashMap<Span, Vec<Masked>>,
    /// What each of its sources is, by the same.
    pub objects: Vec<(Span, &'a Object)>,
    pub lookups: &'s [Lookup],
    /// For the subqueries that cannot take their table's name.
    pub aliases: HashMap<Span, String>,
    pub usage: Usage<'s>,
    lowered_names: OnceCell<HashSet<String>>,
}

impl<'s, 'a> Draft<'s, 'a> {
    pub fn new(outline: &'s Outline, scope: Scope<'a>) -> Self {
        Self {
            outline,
            scope,
            inherited_hints: None,
            edits: Edits::default(),
            masks: HashMap::new(),
            objects: Vec::new(),
            lookups: &[],
            aliases: HashMap::new(),
            usage: Usage::of(outline),
            lowered_names: OnceCell::new(),
        }
    }

    /// Whether it is the text of a view or a function, which will stand inside another.
    pub fn is_module(&self) -> bool {
        self.inherited_hints.is_some()
    }

    /// A CTE's body and a function's arguments are copied, so they are edited first: the CTEs in their order,
    /// and each from its end.
    pub fn in_order_of_edits(&self, span: Span) -> Vec<&'s Mention> {
        let mut mentions: Vec<&Mention> = self.outline.mentions_in(span).iter().collect();
        mentions.sort_by_key(|mention| {
            let place = mention.name.span;
            let is_copied = |cte: &Cte| self.is_module() && cte.body.is_before(place);
            (
                self.outline.ctes().partition_point(is_copied),
                Reverse(place),
            )
        });
        mentions
    }

    /// Tells the analysis what it reads, as the batch at this position.
    pub fn describe(&self, batch: usize, sources: &mut Sources<'a>) {
        for &(name, object) in &self.objects {
            let masks = self.masks.get(&name).cloned().unwrap_or_default();
            sources.add(batch, name, object, masks, |column| self.names(column));
        }
    }

    /// The `WHERE` for a source's masking subquery, if lookups move into it.
    pub fn lookups_on(&self, source: Span) -> String {
        let condition = |lookup: &Lookup| {
            let names = lookup.values.iter().map(|it| format!("@{}", it.name));
            let names = names.collect::<Vec<_>>().join(", ");
            format!("mcp_source.{} IN ({names})", quote(&lookup.column))
        };
        let own = self.lookups.iter().filter(|lookup| lookup.table == source);
        match own.map(condition).collect::<Vec<_>>().join(" AND ") {
            none if none.is_empty() => none,
            all => format!(" WHERE {all}"),
        }
    }

    pub fn replace(&mut self, span: Span, sql: &str) {
        self.edits.replace(span, format!(" {sql} "));
    }

    /// With the edits so far, on one line.
    pub fn render(&self, span: Span) -> Result<String> {
        let sql = self.outline.inline_sql(span, &self.edits);
        sql.ok_or_else(|| Cause::TooLarge.into())
    }

    pub fn names(&self, column: &str) -> bool {
        let lowered = || {
            self.outline
                .names()
                .iter()
                .map(|name| name.to_lowercase())
                .collect()
        };
        self.lowered_names
            .get_or_init(lowered)
            .contains(&column.to_lowercase())
    }

    /// With this hint the server writes the values of local variables into the plan, and one of them
    /// is the key. Leaving it out changes no result.
    pub fn drop_recompile_hints(&mut self) -> Result<()> {
        let outline = self.outline;
        for (clause, hints) in outline.option_clauses() {
            let is_kept = |hint: &&Span| !outline.starts_with(**hint, &["RECOMPILE"]);
            let kept = hints.iter().filter(is_kept).map(|&hint| self.render(hint));
            let kept = kept.collect::<Result<Vec<_>>>()?;
            if kept.is_empty() {
                self.replace(clause, "");
            } else if kept.len() < hints.len() {
                self.replace(clause, &format!("OPTION ({})", kept.join(", ")));
            }
        }
        Ok(())
    }

    /// The check that does not trust the outline's roles: wherever the words before a name could introduce a
    /// table, a name that has got a subquery elsewhere must not be left as it is.
    pub fn require_no_table_left(&self, span: Span) -> Result<()> {
        let outline = self.outline;
        let written = |&start: &Span| Some(&outline.mention_at(start)?.name.parts);
        let protected: HashSet<_> = self.masks.keys().filter_map(written).collect();
        let mut possible = outline.possible_tables_in(span);
        match possible
            .find(|name| protected.contains(&name.parts) && !self.edits.replaces(name.span))
        {
            Some(name) => Err(Cause::Ambiguous(name.last().to_owned()).into()),
            None => Ok(()),
        }
    }
}
