//! Which of the source's parts are taken, and which of the target's are kept.

use super::chosen::{Goal, Remark};
use super::obstacles::{Obstacles, VERSIONED};
use crate::schema::model::Schema;
use crate::schema::part::{Body, Id, OwnerKind, Part};
use crate::schema::sides::Sides;
use crate::schema::statements::in_words;

impl<'a> Goal<'a> {
    pub fn of(sides: &'a Sides<'a>, includes_drops: bool) -> Self {
        let obstacles = Obstacles::new(sides, includes_drops);
        let mut goal = Self::empty(sides);
        for part in &sides.source.parts {
            if sides.covers(&part.owner) {
                goal.take(part, &obstacles);
            }
        }
        let mut kept = Vec::new();
        for part in &sides.target.parts {
            let stays = if !sides.covers(&part.owner) {
                true
            } else if sides.source.get(&part.id).is_none() {
                goal.judge_drop(part, &obstacles) == Fate::Stays
            } else {
                false
            };
            if stays {
                goal.parts.insert(&part.id, part);
                kept.push(part);
            }
        }
        goal.keep_needs_of(kept);
        goal.skip_taken_names();
        goal.skip_taken_places();
        goal.skip_the_unfounded();
        goal
    }

    fn take(&mut self, part: &'a Part, obstacles: &Obstacles) {
        let old = self.sides.target.get(&part.id);
        let obstacle = match old {
            Some(old) if old.form == part.form => None,
            Some(old) => obstacles.to_change(old, part),
            None => obstacles
                .to_adding(part)
                .or_else(|| self.lacked_period(part)),
        };
        if let Some(reason) = obstacle {
            self.skip(part, &reason);
            return;
        }
        self.parts.insert(&part.id, part);
        if let Some(old) = old
            && old.form != part.form
            && may_lose_values(old, part)
        {
            let verb = format!("change {} to", in_words(old));
            let reason = "Values that do not fit are rounded or lost, or fail the script.";
            self.data_loss.push(Remark::on(part, &verb, reason));
        }
    }

    fn lacked_period(&self, part: &Part) -> Option<String> {
        let is_lacked =
            matches!(part.body, Body::Versioning(_)) && self.skipped.contains(&part.owner.id);
        is_lacked.then(|| "It needs the table's period.".to_owned())
    }

    /// Decides on one of the target's parts that the source lacks, and makes the remarks on that.
    fn judge_drop(&mut self, part: &'a Part, obstacles: &Obstacles) -> Fate {
        let source = self.sides.source;
        let in_source = source.get(&part.owner.id);
        // An object that the source's login cannot see is not known to be gone.
        if in_source.is_none() && source.gaps.has("objects") {
            if part.is_whole_object() {
                let reason = "It may only be hidden from the source's login.";
                self.not_scripted.push(Remark::on(part, "drop", reason));
            }
            return Fate::Stays;
        }
        if part.is_primary_key() && obstacles.stays_versioned(part) {
            self.not_scripted.push(Remark::on(part, "drop", VERSIONED));
            return Fate::Stays;
        }
        let is_own_loss =
            part.is_whole_object() || in_source.is_some_and(|it| it.owner.kind == OwnerKind::Table);
        if part.holds_data() && is_own_loss {
            let reason = if obstacles.includes_drops {
                "All that it holds is lost."
            } else {
                "All that it holds would be lost, so it is left out."
            };
            self.data_loss.push(Remark::on(part, "drop", reason));
        }
        if !obstacles.includes_drops && self.goes_with_data(part) {
            Fate::Stays
        } else {
            Fate::Goes
        }
    }

    /// Whether it is a table or a column, or something that goes only when one does.
    fn goes_with_data(&self, part: &Part) -> bool {
        let is_gone = |id: &Id| {
            self.sides.target.get(id).is_some_and(Part::holds_data)
                && self.sides.source.get(id).is_none()
        };
        let is_replaced = self
            .parts
            .get(&part.owner.id)
            .is_some_and(|new| new.owner.kind != part.owner.kind);
        let is_table = |schema: &Schema| schema.get(&part.owner.id).is_some_and(Part::holds_data);
        let is_of_gone_table = is_table(self.sides.target) && !is_table(self.sides.source);
        // An index or a check may reach the column through a computed one that goes with it.
        let is_gone_column = |id: &Id| {
            let Some(column) = self.sides.target.get(id) else {
                return false;
            };
            let is_computed_from_gone = matches!(column.body, Body::Computed(_))
                && self.sides.source.get(id).is_none()
                && column.needs.iter().any(is_gone);
            id.is_within(&part.owner.id) && (is_gone(id) || is_computed_from_gone)
        };
        let is_own_detail = part.needs.iter().any(is_gone_column);
        let is_trigger_of_gone =
            part.owner.kind == OwnerKind::Trigger && part.after.last().is_some_and(is_gone);
        !is_replaced
            && (part.holds_data() || is_of_gone_table || is_own_detail || is_trigger_of_gone)
    }
}

#[derive(PartialEq)]
enum Fate {
    Stays,
    Goes,
}

fn may_lose_values(old: &Part, new: &Part) -> bool {
    match (&old.body, &new.body) {
        (Body::Column(before), Body::Column(after)) => {
            let is_narrow = matches!(after.sql_type.base(), "char" | "varchar");
            let is_same_type = before.sql_type.declaration() == after.sql_type.declaration();
            !(is_same_type || after.sql_type.holds_all_of(&before.sql_type))
                || (is_narrow && before.collation != after.collation)
        }
        _ => old.holds_data(),
    }
}
