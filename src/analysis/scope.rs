//! Which of the columns around it a name means.

use super::analyst::{Analyst, STEPS_TO_KEEP};
use super::found::{Access, Call, Value, ValueId};
use super::relation::{Member, Relation};
use crate::tsql::may_be_same;

/// What one FROM clause has for a name.
#[derive(Default)]
struct Candidates {
    /// Those that are spelt just so.
    exact: Vec<ValueId>,
    /// Those that a collation could take for it.
    alike: Vec<ValueId>,
    /// Whether an entry may have columns that are not known.
    is_open: bool,
    /// What those may hold.
    others: Vec<ValueId>,
}

impl Analyst<'_> {
    pub fn column(&mut self, parts: &[String], access: Access) -> Option<ValueId> {
        let (name, qualifier) = parts.split_last()?;
        let mut possible = Vec::new();
        let mut is_sure = true;
        let mut has_owner = qualifier.is_empty();
        for level in (0..self.text.frames.len()).rev() {
            let frame = &self.text.frames[level];
            let members: Vec<&Member> = frame.iter().filter(|it| it.fits(qualifier)).collect();
            let looked_at: usize = members.iter().map(|it| it.relation.values().count()).sum();
            let found = Candidates::among(&members, name);
            let is_owner = !qualifier.is_empty() && !members.is_empty();
            self.spend(frame.len() + looked_at)?;

            if !found.exact.is_empty() {
                possible.extend(found.exact);
                has_owner = true;
                break;
            }
            // Under a case-sensitive collation, only a name that is spelt just so can be further out.
            if !possible.is_empty() && is_sure {
                continue;
            }
            if found.alike.is_empty() && found.is_open {
                is_sure = false;
                possible.extend(found.others);
            }
            possible.extend(found.alike);
            if is_owner {
                has_owner = true;
                break;
            }
        }
        if !has_owner {
            // It is a property of a column's value, as in `place.Lat`.
            let call = Call {
                name: format!(".{name}"),
                arguments: vec![self.deeper(|analyst| analyst.column(qualifier, access))?],
                ..Call::default()
            };
            return self.add(Value::Call(call.into()));
        }
        if let ([only], true) = (&possible[..], is_sure) {
            self.note_reference(*only, access)?;
            return Some(*only);
        }
        for &value in &possible {
            self.note_reference(value, Access::Unsure)?;
        }
        self.add(Value::Unknown(possible))
    }

    /// What `*` or `t.*` gives.
    pub fn star(&mut self, qualifier: &[String]) -> Option<Relation> {
        let has_it = |frame: &&Vec<Member>| {
            qualifier.is_empty() || frame.iter().any(|member| member.fits(qualifier))
        };
        let Some(frame) = self.text.frames.iter().rev().find(has_it) else {
            return Some(Relation::open());
        };
        let mut all = Relation::default();
        for member in frame.iter().filter(|member| member.fits(qualifier)) {
            all.columns.extend(member.relation.columns.iter().cloned());
            all.others.extend(&member.relation.others);
            all.is_open |= member.relation.is_open;
        }
        let looked_at: usize = self.text.frames.iter().map(Vec::len).sum();
        self.spend(looked_at + STEPS_TO_KEEP * all.values().count())?;
        for (_, value) in &all.columns {
            self.note_reference(*value, Access::Read)?;
        }
        Some(all)
    }
}

impl Member {
    /// Whether a column with these parts before its name may be its own.
    pub fn fits(&self, qualifier: &[String]) -> bool {
        match (qualifier, &self.schema) {
            ([], _) => true,
            ([.., schema, name], Some(own)) if !schema.is_empty() => {
                may_be_same(name, &self.name) && may_be_same(schema, own)
            }
            ([.., name], _) => is_same_alias(name, &self.name),
        }
    }
}

/// `may_be_same` would confuse the aliases `v` and `w`, as only two rare collations do.
fn is_same_alias(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        may_be_same(left, right)
    }
}

impl Candidates {
    fn among(members: &[&Member], name: &str) -> Self {
        let mut found = Self::default();
        for Member { relation, .. } in members {
            for (own, value) in &relation.columns {
                if own == name {
                    found.exact.push(*value);
                } else if may_be_same(own, name) {
                    found.alike.push(*value);
                }
            }
            found.is_open |= relation.is_open;
            found.others.extend(&relation.others);
        }
        found
    }
}
