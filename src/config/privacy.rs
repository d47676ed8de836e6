//! The rules that hide tables and mask columns.

use std::fmt::{Display, Formatter};
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::login::Secret;
use super::section::{Section, Setting};
use crate::error::{Error, Result};
use crate::identity::unguessable_id;
use crate::text::{fits_glob, squash};

const SHORTEST_KEY: usize = 16;
const TABLE_FORM: &str = "name or schema.name, with * for any characters and commas between";
const LOOKUP_FORM: &str =
    "column, table.column or schema.table.column, with * for any characters and commas between";
const COLUMN_FORM: &str = "column, table.column or schema.table.column, with * for any characters \
    and commas between. Each may end in :token, :null, :last4, :domain or :year";

#[derive(Debug, Clone, PartialEq)]
pub struct Privacy {
    pub denied: Vec<Rule>,
    /// A table or a view must be on each of these lists.
    pub allowed: Vec<Vec<Rule>>,
    /// The most specific comes first.
    pub masks: Vec<(Rule, Mask)>,
    pub masks_classified: bool,
    pub lookups: LookupRules,
    pub key: MaskKey,
}

/// The masked columns in which a caller may look for a value that they know.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LookupRules {
    pub listed: Vec<Rule>,
    /// The masks of the caller's role, which no lookup lifts.
    pub(super) barred: Vec<Rule>,
    pub(super) bars_classified: bool,
}

#[derive(Clone, PartialEq)]
pub struct Rule {
    /// As the user wrote it.
    text: String,
    /// The patterns for the last parts of a name, in a form that ignores case and accents.
    parts: Vec<String>,
    /// Rules that must all hold, such as a connection's and a role's, are in different layers.
    layer: usize,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, strum::EnumString, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mask {
    Token,
    Null,
    Last4,
    Domain,
    Year,
}

/// Why an object is hidden.
#[derive(Debug, Clone, PartialEq)]
pub enum Hiding {
    Denied(Rule),
    NotAllowed,
}

/// What makes tokens unguessable.
#[derive(Debug, Clone, PartialEq)]
pub struct MaskKey(Secret);

impl Privacy {
    pub(super) fn read(section: &Section) -> Result<Self> {
        let mut privacy = Self {
            denied: Vec::new(),
            allowed: Vec::new(),
            masks: Vec::new(),
            masks_classified: section
                .inherited("mask_classified")
                .flag()?
                .unwrap_or(false),
            lookups: LookupRules::read(section.inherited("mask_lookup"))?,
            key: MaskKey::read(section.inherited("mask_key_file"))?,
        };
        for setting in layers(section, "deny_tables")? {
            privacy.denied.extend(table_rules(setting)?);
        }
        for setting in layers(section, "allowed_tables")? {
            privacy.allowed.push(table_rules(setting)?);
        }
        for setting in layers(section, "mask_columns")? {
            for entry in setting.list()?.unwrap_or_default() {
                let rule =
                    column_rule(&entry).ok_or_else(|| bad_rule(setting, &entry, COLUMN_FORM))?;
                privacy.masks.push(rule);
            }
        }
        privacy
            .masks
            .sort_by_key(|(rule, _)| std::cmp::Reverse(rule.specificity()));
        Ok(privacy)
    }

    pub fn has_rules(&self) -> bool {
        self.hides_objects() || self.masks_columns()
    }

    pub fn hides_objects(&self) -> bool {
        !self.denied.is_empty() || !self.allowed.is_empty()
    }

    pub fn masks_columns(&self) -> bool {
        !self.masks.is_empty() || self.masks_classified
    }

    /// For an object of any kind.
    pub fn denial_of(&self, schema: &str, name: &str) -> Option<Hiding> {
        let rule = self
            .denied
            .iter()
            .find(|rule| rule.matches(&[schema, name]));
        rule.cloned().map(Hiding::Denied)
    }

    /// For a table or a view.
    pub fn hiding_of(&self, schema: &str, name: &str) -> Option<Hiding> {
        let is_on = |list: &Vec<Rule>| list.iter().any(|rule| rule.matches(&[schema, name]));
        let is_allowed = self.allowed.iter().all(is_on);
        self.denial_of(schema, name)
            .or((!is_allowed).then_some(Hiding::NotAllowed))
    }

    /// The most specific rule of each layer counts. Where they disagree, neither shows all that
    /// the other hides, so the column shows nothing.
    pub fn mask_of(&self, schema: &str, table: &str, column: &str) -> Option<(&Rule, Mask)> {
        let name = [schema, table, column];
        let mut matching = self.masks.iter().filter(|(rule, _)| rule.matches(&name));
        let (first, mask) = matching.next()?;
        let mut layer = first.layer;
        for (rule, other) in matching {
            if rule.layer != layer && other != mask {
                return Some((rule, Mask::Null));
            }
            layer = rule.layer;
        }
        Some((first, *mask))
    }

    /// For a file's column, which belongs to no table. A rule for all of a table's columns names none.
    pub fn masks_heading(&self, heading: &str) -> bool {
        let squashed = squash(&loosened(heading));
        let is_match = |pattern: &String| {
            let pieces: Vec<String> = pattern.split('*').map(squash).collect();
            pieces.iter().any(|piece| !piece.is_empty()) && fits_glob(&pieces.join("*"), &squashed)
        };
        self.masks
            .iter()
            .any(|(rule, _)| rule.parts.last().is_some_and(is_match))
    }

    /// Rules that hide all that either hides. They equal `other` if that shows nothing more.
    pub(super) fn and(&self, other: &Self) -> Self {
        let mut both = Self {
            masks_classified: self.masks_classified || other.masks_classified,
            key: self.key.clone(),
            ..other.clone()
        };
        let is_on = |list: &[Rule], rule: &Rule| list.iter().any(|it| it.covers(rule));
        both.lookups
            .listed
            .retain(|rule| is_on(&self.lookups.listed, rule));
        if both.lookups != other.lookups {
            let kept = self
                .lookups
                .listed
                .iter()
                .filter(|rule| is_on(&other.lookups.listed, rule));
            both.lookups.listed.extend(kept.cloned());
        }
        for rule in self.denied.iter().filter(|it| !is_on(&other.denied, it)) {
            both.denied.push(rule.clone());
        }
        for own in &self.allowed {
            let is_within_own = |list: &Vec<Rule>| list.iter().all(|rule| is_on(own, rule));
            if !other.allowed.iter().any(is_within_own) {
                both.allowed.push(own.clone());
            }
        }
        if !self.is_masked_as_well_by(other) {
            both.masks = self.masks_under(other);
        }
        both
    }

    /// The same, where the masks of `other` hold even against a more specific one of these.
    pub fn under(&self, other: &Self) -> Self {
        Self {
            masks: self.masks_under(other),
            lookups: LookupRules {
                listed: self.lookups.listed.clone(),
                barred: other.masks.iter().map(|(rule, _)| rule.clone()).collect(),
                bars_classified: other.masks_classified,
            },
            ..self.and(other)
        }
    }

    /// Whether `other` keeps each mask, in order, and adds none that could replace one.
    fn is_masked_as_well_by(&self, other: &Self) -> bool {
        let mut awaited = self.masks.iter().peekable();
        for (rule, mask) in &other.masks {
            let is_it = |(own, own_mask): &&(Rule, Mask)| {
                (&own.parts, own.layer) == (&rule.parts, rule.layer)
                    && (own_mask == mask || *mask == Mask::Null)
            };
            if awaited.next_if(is_it).is_some() || *mask == Mask::Null {
                continue;
            }
            let replaces = |(own, own_mask): &(Rule, Mask)| {
                own.layer >= rule.layer && own_mask != mask && own.may_overlap(rule)
            };
            if self.masks.iter().any(replaces) || (self.masks_classified && *mask != Mask::Token) {
                return false;
            }
        }
        awaited.peek().is_none()
    }

    fn masks_under(&self, other: &Self) -> Vec<(Rule, Mask)> {
        let layer = self.masks.last().map_or(0, |(rule, _)| rule.layer + 1);
        let mut masks = self.masks.clone();
        for (rule, mask) in other.masks.iter().cloned() {
            // A rule comes before a classification, so it must not show part of such a column.
            let is_too_open = self.masks_classified && mask != Mask::Null;
            let mask = if is_too_open { Mask::Token } else { mask };
            masks.push((Rule { layer, ..rule }, mask));
        }
        masks
    }
}

impl LookupRules {
    fn read(setting: Setting) -> Result<Self> {
        let entries = setting.list()?.unwrap_or_default();
        let parse = |entry: &String| {
            Rule::parse(entry, 3).ok_or_else(|| bad_rule(setting, entry, LOOKUP_FORM))
        };
        Ok(Self {
            listed: entries.iter().map(parse).collect::<Result<_>>()?,
            ..Self::default()
        })
    }

    /// `column` is its schema, its table and its name.
    pub fn lists(&self, column: [&str; 3]) -> bool {
        self.listed.iter().any(|rule| rule.matches(&column))
    }

    pub fn is_barred(&self, column: [&str; 3], is_classified: bool) -> bool {
        (is_classified && self.bars_classified)
            || self.barred.iter().any(|rule| rule.matches(&column))
    }
}

/// A connection's rules add to those of the top level, so that one more rule never lifts another.
/// Only an empty list of its own does that.
fn layers<'a>(section: &'a Section, name: &'static str) -> Result<Vec<Setting<'a>>> {
    let own = section.own(name);
    let mut layers = Vec::new();
    for setting in [own, section.of_top_level(name)] {
        match setting.list()? {
            Some(entries) if !entries.is_empty() => layers.push(setting),
            // An empty allowlist could also be read as "nothing".
            Some(_) if name == "allowed_tables" || !setting.is_array() => {
                return Err(setting.rejected("at least one rule"));
            }
            Some(_) => break,
            None => {}
        }
    }
    Ok(layers)
}

fn table_rules(setting: Setting) -> Result<Vec<Rule>> {
    let entries = setting.list()?.unwrap_or_default();
    let parse =
        |entry: &String| Rule::parse(entry, 2).ok_or_else(|| bad_rule(setting, entry, TABLE_FORM));
    entries.iter().map(parse).collect()
}

fn column_rule(entry: &str) -> Option<(Rule, Mask)> {
    match entry.rsplit_once(':') {
        Some((name, mask)) if !entry.ends_with(']') => {
            Some((Rule::parse(name, 3)?, mask.trim().parse().ok()?))
        }
        _ => Some((Rule::parse(entry, 3)?, Mask::Token)),
    }
}

fn bad_rule(setting: Setting, entry: &str, form: &str) -> Error {
    Error::invalid(
        format!(
            "{} has a rule that cannot be read: {entry}",
            setting.origin()
        ),
        format!("It accepts {form}. Put a name with other punctuation in [brackets]."),
    )
}

impl Rule {
    fn parse(text: &str, most_parts: usize) -> Option<Self> {
        let mut parts = Vec::new();
        let mut rest = text.trim();
        loop {
            let (part, after) = first_part(rest)?;
            parts.push(loosened(&part));
            match after.strip_prefix('.') {
                Some(more) => rest = more.trim_start(),
                None if after.is_empty() => break,
                None => return None,
            }
        }
        let is_valid = parts.len() <= most_parts && parts.iter().all(|part| !part.is_empty());
        is_valid.then(|| Self {
            text: text.trim().to_owned(),
            parts,
            layer: 0,
        })
    }

    /// `name` has all its parts, of which a rule may leave out the first.
    pub fn matches(&self, name: &[&str]) -> bool {
        let mut pairs = self.parts.iter().rev().zip(name.iter().rev());
        pairs.all(|(pattern, part)| fits_glob(pattern, &loosened(part)))
    }

    /// For a rule on columns.
    pub fn may_match_columns_of(&self, schema: &str, table: &str) -> bool {
        self.matches_table(&[schema, table])
    }

    /// The same, where a table's name with no schema stands for one in any schema.
    pub fn matches_table(&self, name: &[&str]) -> bool {
        let mut pairs = self.parts.iter().rev().skip(1).zip(name.iter().rev());
        pairs.all(|(pattern, part)| fits_glob(pattern, &loosened(part)))
    }

    /// True only if it matches every name that `other` does.
    fn covers(&self, other: &Self) -> bool {
        let mut pairs = self.parts.iter().rev().zip(other.parts.iter().rev());
        self.parts.len() <= other.parts.len() && pairs.all(|(own, other)| fits_glob(own, other))
    }

    /// False only if no name can match both.
    fn may_overlap(&self, other: &Self) -> bool {
        let mut pairs = self.parts.iter().rev().zip(other.parts.iter().rev());
        pairs.all(|(own, other)| {
            (own.contains('*') && other.contains('*'))
                || fits_glob(own, other)
                || fits_glob(other, own)
        })
    }

    /// How many parts have no wildcard, and then how many say anything at all.
    fn specificity(&self) -> (usize, usize) {
        let exact = self.parts.iter().filter(|part| !part.contains('*'));
        let telling = self.parts.iter().filter(|part| *part != "*");
        (exact.count(), telling.count())
    }
}

/// A rule that can match nothing would protect nothing, so other programs' wildcards, quotes and
/// separators are errors.
fn first_part(text: &str) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix('[') else {
        let (part, after) = text.split_at(text.find('.').unwrap_or(text.len()));
        let is_foreign = |c: char| c.is_control() || "[]%?;:|^\\\"'`(){}=+".contains(c);
        return (!part.contains(is_foreign)).then(|| (part.to_owned(), after));
    };
    let mut part = String::new();
    loop {
        let (inside, after) = rest.split_once(']')?;
        part += inside;
        match after.strip_prefix(']') {
            Some(more) => rest = more,
            None => return Some((part, after.trim_start())),
        }
        part.push(']');
    }
}

fn loosened(name: &str) -> String {
    let name = name.trim();
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    let letters = name.nfkd().filter(|&c| !is_combining_mark(c));
    letters.flat_map(char::to_lowercase).collect()
}

impl Display for Rule {
    fn fmt(&self, out: &mut Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.text)
    }
}

impl std::fmt::Debug for Rule {
    fn fmt(&self, out: &mut Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:?}", self.text)
    }
}

impl MaskKey {
    fn read(setting: Setting) -> Result<Self> {
        static OF_PROCESS: LazyLock<MaskKey> = LazyLock::new(MaskKey::random);
        let Some(path) = setting.text()? else {
            return Ok(OF_PROCESS.clone());
        };
        let hint =
            "Give a file that holds a random secret, such as the output of `openssl rand -hex 32`.";
        let bytes = std::fs::read(&path).map_err(|cause| {
            Error::invalid(
                format!("The mask key file {path} cannot be read: {cause}."),
                hint,
            )
        })?;
        // Replicas must agree, however each one's copy was saved.
        let (text, _, is_binary) = encoding_rs::UTF_8.decode(&bytes);
        let secret = if is_binary {
            &bytes[..]
        } else {
            text.trim().as_bytes()
        };
        if secret.len() < SHORTEST_KEY {
            let message = format!("The mask key in {path} is shorter than {SHORTEST_KEY} bytes.");
            return Err(Error::invalid(message, hint));
        }
        Ok(Self::of(secret))
    }

    pub(super) fn random() -> Self {
        Self::of((unguessable_id() + &unguessable_id()).as_bytes())
    }

    /// One connection may let the caller choose the values that it masks, so no two share a key.
    pub fn for_connection(&self, name: &str) -> Self {
        Self::of(format!("{}{}", name.to_lowercase(), self.reveal()).as_bytes())
    }

    /// For values that are no secret.
    pub fn for_checks() -> Self {
        Self::of(b"")
    }

    fn of(secret: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(secret)).as_str().into())
    }

    /// 64 hexadecimal digits.
    pub fn reveal(&self) -> &str {
        self.0.reveal()
    }
}
