//! Sends a call's progress to its client, and none after the call has ended.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::call::Progress;

/// Many clients give up on a call that has sent nothing for a minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);

/// Runs `work`. A client that reads slowly gets only the latest of its reports.
pub async fn during<F: Future>(
    context: &RequestContext<RoleServer>,
    work: impl FnOnce(Progress) -> F,
) -> F::Output {
    let token = context.meta.get_progress_token();
    let (latest, mut reports) = watch::channel(String::new());
    let progress = match token {
        Some(_) => {
            // The first sender stays here, so that the channel is open for as long as the call runs.
            let latest = latest.clone();
            Progress::new(move |message| _ = latest.send(message))
        }
        None => Progress::default(),
    };
    let sending = async {
        let Some(token) = &token else {
            return std::future::pending().await;
        };
        let started = Instant::now();
        let mut step = 0.0;
        loop {
            let message = match timeout(LONGEST_SILENCE, reports.changed()).await {
                Ok(Ok(())) => reports.borrow_and_update().clone(),
                _ => format!("Still working, after {} s.", started.elapsed().as_secs()),
            };
            step += 1.0;
            let notification =
                ProgressNotificationParam::new(token.clone(), step).with_message(message);
            let _ = Box::pin(context.peer.notify_progress(notification)).await;
        }
    };
    // Sending goes first, or work that is always ready would keep it from running.
    tokio::select! {
        biased;
        never = sending => never,
        outcome = work(progress) => outcome,
    }
}
