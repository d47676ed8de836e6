//! Judges a text that runs as it is: a write, or the body of a module. It passes only if it names
//! nothing hidden, and has no way to name a masked column.

mod change;
mod keys;
mod missing;
mod planting;
mod receivers;
mod triggers;
mod uses;
mod write;

use std::collections::{HashMap, HashSet};

use self::change::Change;
use self::planting::NewColumn;
use self::triggers::Judged;
use self::uses::{Usage, is_unmasked_key, require_plain_use};
pub use self::write::{judge_write, names_in_write, redefined_in};
use super::blocked::{Cause, Result};
use super::definitions::{changes_schema, renamed_in};
use super::facts::{Facts, Kind, Object};
use super::known::{Known, Resolved, Scope};
use super::masks::{self, Masked};
use super::module_text::Inline;
use super::scan::{Mention, Role, Scan};
use super::system;
use super::words::Words;
use crate::config::Privacy;
use crate::tsql::{ObjectName, Tokens, listed};

/// SQL Server nests views and modules no deeper.
pub(super) const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Read,
    /// The caller's own changes to rows or to the schema.
    Change,
    Procedure,
}

/// What a write that passed could still let out.
#[derive(Debug, Clone, Default)]
pub struct Exposure {
    /// The masked columns of the tables that it names, by each table's id.
    pub masked: HashMap<i32, Vec<String>>,
    /// The ids of the tables that it writes to, and whose foreign keys rule out some other changes.
    pub with_tied_keys: HashSet<i32>,
    /// Whether it may set off code out of the login's sight, whose output must then be withheld.
    pub has_unjudged_code: bool,
    /// The names of the constraints on the tables that it names.
    pub constraints: Vec<String>,
    /// Statements that fail if the schema has changed since it was judged.
    pub precondition: String,
    /// Whether it changes the schema itself, so that those statements would fail after it.
    pub changes_schema: bool,
}

pub(super) struct Judge<'a> {
    pub known: &'a Known,
    pub rules: &'a Privacy,
    purpose: Purpose,
    /// The verdict on each module, which is whether it names a table with masks. It holds only for
    /// the value of `reads_history` beside the name.
    verdicts: HashMap<(&'a ObjectName, bool), Result<bool>>,
    /// What has been judged of the objects that are written to.
    judged: HashSet<(&'a ObjectName, Judged)>,
    made_columns: Vec<NewColumn>,
    /// Whether the caller's text has a change to rows anywhere.
    changes_rows: bool,
    /// The objects that the caller's text has surely made so far.
    made: HashSet<ObjectName>,
    depth: usize,
    reads_history: bool,
    exposure: Exposure,
}

/// A text while its mentions are judged.
struct Reading<'s> {
    scan: &'s Scan<'s>,
    words: Words,
    /// A view or an inline function cannot be made over a source that does not exist.
    is_one_query: bool,
    /// The uses of objects that have been checked against its words.
    seen: HashSet<(ObjectName, Usage)>,
    /// Whether it names a table with masks, or a module that does.
    names_masks: bool,
}

impl<'a> Judge<'a> {
    pub fn new(known: &'a Known, rules: &'a Privacy, purpose: Purpose) -> Self {
        Self {
            known,
            rules,
            purpose,
            verdicts: HashMap::new(),
            judged: HashSet::new(),
            made_columns: Vec::new(),
            changes_rows: false,
            made: HashSet::new(),
            depth: 0,
            reads_history: false,
            exposure: Exposure::default(),
        }
    }

    /// The user's object that a mention means, once it is known to be neither hidden nor in doubt.
    pub fn resolve(
        &self,
        mention: &Mention,
        scope: Scope,
    ) -> Result<Option<(&'a Object, &'a Facts)>> {
        match self.known.resolve(mention, scope)? {
            Resolved::Harmless => Ok(None),
            Resolved::System(_) | Resolved::Object(..) if mention.role == Role::Disputed => {
                Err(Cause::Ambiguous(mention.name().to_owned()).into())
            }
            Resolved::System(name) => require_allowed(&name, mention.role).map(|()| None),
            Resolved::Missing { name, is_certain } => {
                self.require_absent(mention, scope, name, is_certain)?;
                Ok(None)
            }
            Resolved::Object(object, _)
                if mention.role == Role::PossibleFunction && !object.is_callable() =>
            {
                Ok(None)
            }
            Resolved::Object(object, facts) => {
                self.require_visible(object)?;
                Ok(Some((object, facts)))
            }
        }
    }

    fn require_visible(&self, object: &Object) -> Result<()> {
        let rules = self.rules;
        let of_table = |name: &ObjectName| rules.hiding_of(name.schema.as_deref()?, &name.name);
        let of_history = |name: &ObjectName| rules.denial_of(name.schema.as_deref()?, &name.name);
        let own = match object.kind {
            Kind::Table | Kind::View => of_table(&object.name),
            _ => rules.denial_of(object.schema(), &object.name.name),
        };
        let hiding = own
            .or_else(|| of_table(object.original.as_ref()?))
            .or_else(|| of_history(object.history.as_ref().filter(|_| self.reads_history)?));
        match hiding {
            Some(hiding) => Err(Cause::Hidden {
                name: self.known.shown(&object.name),
                hiding,
            }
            .into()),
            None if object.is_copy && object.original.is_none() => {
                Err(Cause::NeedsDefinitions.into())
            }
            None => Ok(()),
        }
    }

    pub fn masks(&self, object: &Object, facts: &Facts) -> Result<Vec<Masked>> {
        if self.rules.masks_columns() || object.kind == Kind::Table {
            masks::of(self.known, self.rules, object, facts)
        } else {
            Ok(Vec::new())
        }
    }

    /// Judges what an object runs. Gives whether that names a table with masks.
    pub fn module(&mut self, object: &'a Object) -> Result<bool> {
        if matches!(object.kind, Kind::Table | Kind::Internal | Kind::Other) {
            return Ok(false);
        }
        let key = (&object.name, self.reads_history);
        if let Some(verdict) = self.verdicts.get(&key) {
            return verdict.clone();
        }
        // A module that calls itself adds nothing to what it is being judged on.
        self.verdicts.insert(key, Ok(false));
        let verdict = self.inside(object, |judge| {
            let text = object.text().ok_or(Cause::UnreadableText)?;
            let scan = Scan::of(&text)?;
            let mut reading = Reading::of(&scan);
            reading.is_one_query = is_one_query(object, &scan);
            judge.text(&mut reading, Scope::inside(object))?;
            Ok(reading.names_masks)
        });
        if verdict.is_err() {
            // A module that calls this one back has passed on that assumption.
            self.verdicts.retain(|_, verdict| verdict.is_err());
        }
        self.verdicts.insert(key, verdict.clone());
        verdict
    }

    /// Runs `work` one level down, and names `owner` in its refusal.
    fn inside<T>(
        &mut self,
        owner: &Object,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outcome = if self.depth == MAX_DEPTH {
            Err(Cause::TooLarge.into())
        } else {
            self.depth += 1;
            let outcome = work(self);
            self.depth -= 1;
            outcome
        };
        outcome.map_err(|blocked| blocked.through(&self.known.shown(&owner.name)))
    }

    fn text(&mut self, reading: &mut Reading, scope: Scope) -> Result<()> {
        let scan = reading.scan;
        self.screen(scan, scope)?;
        let renamed = renamed_in(scan).ok_or(Cause::DynamicSql)?;
        if self.purpose == Purpose::Procedure {
            let after_heading = scan.tokens.skip(0, "CREATE OR ALTER");
            self.exposure.changes_schema |= changes_schema(scan, after_heading);
        }
        // Other code could fill such a column while this runs.
        if self.purpose != Purpose::Read
            && let Some(column) = self.new_columns(scan, scope, &[scan])?.first()
        {
            return Err(column.refusal().into());
        }
        for mention in scan.mentions.iter().chain(&renamed) {
            self.mention(reading, mention, scope)?;
        }
        Ok(())
    }

    fn mention(&mut self, reading: &mut Reading, mention: &Mention, scope: Scope) -> Result<()> {
        let scan = reading.scan;
        self.require_new_columns_unused(reading, mention)?;
        let is_local_name = mention.cte.is_some() || reading.words.is_alias(mention);
        if (is_local_name && self.is_nothing(mention, scope))
            || is_own_name(&scan.tokens, mention, self.depth)
        {
            return Ok(());
        }
        let usage = Usage::of(reading, mention);
        let Some((object, facts)) = self.resolve(mention, scope)? else {
            return self.unlisted(reading, mention, scope, usage);
        };
        let masks = self.masks(object, facts)?;
        if is_unmasked_key(&scan.tokens, mention, &masks) {
            self.note(object, &masks);
            return Ok(());
        }
        let is_over_masks = self.module(object)?;
        if reading.seen.insert((object.name.clone(), usage)) {
            reading.words.require_none_of(
                scan,
                object,
                &masks,
                usage == Usage::WrittenInSubquery,
            )?;
            self.note(object, &masks);
        }
        self.require_no_whole_rows(reading, Some(mention), object, &masks)?;
        if is_over_masks || !masks.is_empty() {
            require_plain_use(reading, mention, &object.name, object.kind, masks.first())?;
            reading.names_masks = true;
        }
        if let Some(change) = Change::of(reading, mention) {
            self.written(object, facts, &change)?;
        }
        let may_write = self.purpose != Purpose::Read && (self.changes_rows || self.depth > 0);
        if mention.role == Role::Other && may_write {
            self.altered(reading, mention, object, facts)?;
        }
        Ok(())
    }

    fn note(&mut self, object: &Object, masks: &[Masked]) {
        let exposure = &mut self.exposure;
        if !masks.is_empty() {
            let columns = masks.iter().map(|masked| masked.column.clone());
            exposure.masked.insert(object.id, columns.collect());
        }
        let names = object.constraints.iter().map(|constraint| &constraint.name);
        let keys = object.key_columns.iter().map(|column| &column.key);
        exposure.constraints.extend(names.chain(keys).cloned());
    }
}

impl<'s> Reading<'s> {
    fn of(scan: &'s Scan<'s>) -> Self {
        Self {
            scan,
            words: Words::of(scan),
            is_one_query: false,
            seen: HashSet::new(),
            names_masks: false,
        }
    }
}

/// Whether it is a view, an inline function or a synonym. `scan` is of its text.
fn is_one_query(module: &Object, scan: &Scan) -> bool {
    module.kind == Kind::Synonym || Inline::read(&scan.tokens).is_some()
}

fn require_allowed(name: &ObjectName, role: Role) -> Result<()> {
    if listed(&name.name, "sp_executesql") {
        return Err(Cause::DynamicSql.into());
    }
    // The objects that it renames are judged as mentions of their own.
    let renames = listed(&name.name, "sp_rename");
    let may_be_other_word = role.may_be_no_object() && name.schema.is_none();
    if renames || may_be_other_word || system::is_allowed(name.schema.as_deref(), &name.name) {
        Ok(())
    } else {
        Err(Cause::SystemObject(name.to_string()).into())
    }
}

/// A module's text starts with its own name, which may be an old one. A trigger also reads two
/// tables that are not in the catalog.
fn is_own_name(tokens: &Tokens, mention: &Mention, depth: usize) -> bool {
    let start = mention.tokens.start;
    let is_heading = start <= 4 && tokens.follows(start, "VIEW FUNCTION PROC PROCEDURE TRIGGER");
    let is_trigger = (0..4).any(|index| tokens.reads(index, &["CREATE ALTER", "TRIGGER"]));
    let is_changed_rows =
        is_trigger && matches!(&mention.parts[..], [name] if listed(name, "inserted deleted"));
    (depth > 0 && is_heading) || is_changed_rows
}
