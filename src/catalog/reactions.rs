//! The triggers and foreign keys that a write to a table sets off.

use super::foreign_keys::{FOREIGN_KEYS, ForeignKey};
use super::gaps::Gaps;
use super::request::Request;
use super::scope::Scope;
use super::source::Source;
use super::triggers::{TRIGGERS, Trigger};
use crate::error::Result;

/// What a write to a table sets off.
#[derive(Clone)]
pub struct Reactions {
    pub triggers: Vec<Trigger>,
    pub incoming_keys: Vec<ForeignKey>,
    pub outgoing_keys: Vec<ForeignKey>,
}

impl Reactions {
    pub async fn load(source: &impl Source, object_id: i32, gaps: &mut Gaps) -> Result<Self> {
        let request = Request::new(Scope::One(object_id), &[TRIGGERS.sql, FOREIGN_KEYS.sql]);
        let answers = request.send(source).await?;
        let triggers = gaps.or_note("triggers", Trigger::read(&answers));
        let keys = gaps.or_note("cascades", ForeignKey::read(&answers));
        Ok(Self::among(object_id, &triggers, &keys))
    }

    /// Picks out those of one table that are enabled.
    pub(super) fn among(object_id: i32, triggers: &[Trigger], keys: &[ForeignKey]) -> Self {
        let triggers = triggers.iter().filter(|trigger| !trigger.is_disabled);
        let keys = keys.iter().filter(|key| !key.is_disabled);
        let own_triggers = triggers.filter(|trigger| trigger.parent_id == object_id);
        let incoming = keys.clone().filter(|key| key.to.object_id == object_id);
        let outgoing = keys.filter(|key| key.from.object_id == object_id);
        Self {
            triggers: own_triggers.cloned().collect(),
            incoming_keys: incoming.cloned().collect(),
            outgoing_keys: outgoing.cloned().collect(),
        }
    }
}
