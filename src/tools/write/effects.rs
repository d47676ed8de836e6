//! What a write sets off beyond its own rows, which the row cap does not count.

use std::collections::VecDeque;

use serde_json::json;

use crate::actors::Session;
use crate::catalog::table::Reactions;
use crate::catalog::{Gaps, Kind, Object};
use crate::error::Result;
use crate::guard::Action;
use crate::tools::Reply;

/// Each costs a round trip.
const MAX_FOLLOWED: usize = 25;

/// Adds the triggers and cascades, following cascades from table to table.
pub async fn add(reply: Reply, session: &Session, target: Option<&Object>, action: Action) -> Result<Reply> {
    let (mut triggers, mut cascades, mut gaps) = (Vec::new(), Vec::new(), Gaps::default());
    if target.is_none_or(|target| target.kind != Kind::Table) {
        gaps.add(
            "triggers and cascades",
            "The target is not a plain table, so those of the tables behind it were not checked.",
            None,
        );
    }
    let events: &[&str] = match action {
        Action::Insert => &["insert"],
        Action::Update => &["update"],
        Action::Delete => &["delete"],
        Action::Merge => &["insert", "update", "delete"],
    };
    let mut queue: VecDeque<_> = target.iter().map(|target| (target.id, target.full_name(), events)).collect();
    let mut followed = Vec::new();
    while let Some((id, table, events)) = queue.pop_front() {
        if followed.contains(&(id, events)) {
            continue;
        }
        if followed.len() == MAX_FOLLOWED {
            gaps.add(
                "cascades",
                format!("They reach more than {MAX_FOLLOWED} tables, and were not followed further."),
                None,
            );
            break;
        }
        followed.push((id, events));
        let reactions = Reactions::load(session, id, &mut gaps).await?;
        let fires = |on: &[String]| on.is_empty() || on.iter().any(|event| events.contains(&event.as_str()));
        for trigger in reactions.triggers.iter().filter(|trigger| fires(&trigger.events)) {
            triggers.push(crate::json::compact(
                json!({"name": trigger.name, "table": table.to_string(), "instead_of": trigger.is_instead_of}),
            ));
        }
        for key in reactions.incoming_keys {
            for (event, effect) in [("delete", &key.on_delete), ("update", &key.on_update)] {
                let Some(effect) = effect.as_ref().filter(|_| events.contains(&event)) else { continue };
                let cause = if event == "delete" {
                    format!("a delete from {table}")
                } else {
                    format!("a change to {table}({})", key.to.columns.join(", "))
                };
                cascades.push(json!({"table": key.from.table.to_string(), "effect": effect, "on": cause, "foreign_key": key.name}));
                let deletes = event == "delete" && effect == "cascade";
                queue.push_back((
                    key.from.object_id,
                    key.from.table.clone(),
                    if deletes { &["delete"] } else { &["update"] },
                ));
            }
        }
    }
    Ok(reply
        .notice_if(
            !triggers.is_empty() || !cascades.is_empty(),
            "Rows that triggers and cascades change are not counted.",
        )
        .list("triggers", triggers)
        .list("cascades", cascades)
        .gaps(gaps))
}
