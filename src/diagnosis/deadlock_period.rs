//! The time for which `system_health` can speak. It forgets old events, and records new ones late.

use serde::Deserialize;

use super::check::CheckRun;
use super::deadlock_graph::Deadlock;
use crate::catalog::{Query, impl_row, query};
use crate::error::Result;
use crate::plan::each_element;

/// As in `deadlock_files.sql`.
const MOST_REPORTS: usize = 200;
/// The length of `2026-03-04T13:45:00`.
const TO_THE_SECOND: usize = 19;

pub const SESSION: Query<Session> = query!(diagnosis, "deadlock_session").unless(|server| {
    let reason = "Azure SQL Database has no system_health. Capture the event database_xml_deadlock_report, and pass it as `xml`.";
    server.is_azure_database().then_some(reason)
});
pub const FIRST_EVENT: Query<Files> = query!(diagnosis, "deadlock_first_event").unless(|server| {
    let reason = "Azure keeps the files of system_health from its users.";
    server.is_azure().then_some(reason)
});

#[derive(Deserialize)]
pub struct Session {
    running: u32,
    recorded_until: String,
}

impl_row!(Session, about nothing);

#[derive(Deserialize)]
pub struct Files {
    first_event: Option<String>,
}

impl_row!(Files, about nothing);

/// Says which period was covered. `texts` are the reports in the files, or the whole ring buffer.
pub(super) fn note(run: &mut CheckRun, texts: &[String], deadlocks: &[Deadlock]) -> Result<()> {
    let session = run.row(&SESSION)?;
    if session.running == 0 {
        run.add_gap(
            "system_health is stopped, so new deadlocks are not recorded. \
             A DBA can start it: ALTER EVENT SESSION system_health ON SERVER STATE = START;",
            None,
        );
        return Ok(());
    }
    let mut until = session.recorded_until;
    let from = if run.server.is_azure() {
        let (times, is_cut) = read_buffer(texts);
        if is_cut {
            run.add_gap(
                "The server gives only the start of system_health's ring buffer, so the newest deadlocks may be missing. \
                 Capture xml_deadlock_report in a session of your own, and pass it as `xml`.",
                None,
            );
            until = times.iter().max().cloned().unwrap_or(until);
        }
        times.into_iter().min()
    } else if texts.len() >= MOST_REPORTS {
        deadlocks.iter().filter_map(|it| it.time.clone()).min()
    } else {
        run.rows(&FIRST_EVENT)?.pop().and_then(|it| it.first_event)
    };
    match from {
        Some(from) => {
            run.covers = Some(format!(
                "From {from:.TO_THE_SECOND$} to {until:.TO_THE_SECOND$} UTC. \
                 system_health records a deadlock up to two minutes late, so ask again for a newer one."
            ));
        }
        None => run.add_gap("system_health holds no event that can be read.", None),
    }
    Ok(())
}

/// The time of each event, and whether the server left any out.
fn read_buffer(texts: &[String]) -> (Vec<String>, bool) {
    let (mut times, mut is_cut) = (Vec::new(), false);
    for text in texts {
        let reading = each_element(text, |element| match element.name() {
            "RingBufferTarget" => is_cut |= element.flag("truncated"),
            "event" => times.extend(element.attribute("timestamp").map(str::to_owned)),
            _ => {}
        });
        is_cut |= reading.is_err();
    }
    (times, is_cut)
}
