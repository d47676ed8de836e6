//! `mssql_undo`

use serde_json::json;

use crate::call::arguments::{Kind, arguments};
use crate::call::{Call, Needs, Queueing, Reply, Tool};
use crate::config::Access;
use crate::error::{Error, Result};
use crate::text::same_name;
use crate::write::undo::{self, Undo};
use crate::write::{self, Consent, Preview, Write};

const DESCRIPTION: &str = "Take back a committed change to rows, unless they have changed since. It \
    previews and commits like any write. Without `undo_id`, list what can be undone.";
const LISTED: usize = 50;

arguments! {
    /// From the reply to the commit
    undo_id: Option<String> = Kind::Text,
    /// Leave the rows that have changed since, and take back the others
    skip_changed: bool = Kind::Flag,
    /// Only preview, even with a token
    dry_run: bool = Kind::Flag,
    /// From the preview of exactly this call. Commits it
    preview_token: Option<String> = Kind::Text,
    /// Stands in for the token only where previews are turned off
    confirmed: bool = Kind::Flag,
}

pub fn tool() -> Tool {
    Tool::new("mssql_undo", DESCRIPTION, run)
        .needing(Needs::Access(Access::Dml))
        .audited_by(&["undo_id"])
        .queueing(Queueing::IfTargeted)
        .with_long_work()
        .when_refused("Nothing was written. Undo any later writes first.")
}

async fn run(call: Call, arguments: Arguments) -> Result<Reply> {
    let Some(id) = &arguments.undo_id else {
        let mut recent = undo::recent(&call).await?;
        let has_more = recent.len() > LISTED;
        recent.truncate(LISTED);
        let reply = Reply::new(json!({"writes": recent}));
        return Ok(reply.notice_if(has_more, format!("The latest {LISTED} are listed.")));
    };
    let consent = Consent::Token {
        token: arguments.preview_token,
        dry_run: arguments.dry_run,
        confirmed: arguments.confirmed,
    };
    let summary = undo::summary(&call, id).await;
    let call = match &summary {
        Ok(summary) if !call.is_targeted => {
            call.moved_to(&summary.connection, &summary.database).await
        }
        _ => call,
    };
    let prepare = async {
        let summary = summary?;
        let database = call.database()?;
        let is_there = database.connection_name() == summary.connection
            && same_name(&database.server().await?.database, &summary.database);
        if !is_there {
            return Err(Error::invalid(
                format!(
                    "That write was on {} (connection {}).",
                    summary.database, summary.connection
                ),
                "Leave out `connection` and `database`.",
            ));
        }
        let (reversal, undo) = Undo::prepare(&call, summary, arguments.skip_changed).await?;
        Ok(Write {
            transaction: reversal.into(),
            preview: Preview::Undo(undo),
        })
    };
    write::run(&call, Access::Dml, consent, prepare).await
}
