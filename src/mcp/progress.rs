//! Sends a call's progress to its client, and none after the call has ended.

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::sync::watch;

use crate::call::Progress;

/// Runs `work`. A client that reads slowly gets only the latest of its reports.
pub async fn during<F: Future>(
    context: &RequestContext<RoleServer>,
    work: impl FnOnce(Progress) -> F,
) -> F::Output {
    let token = context.meta.get_progress_token();
    let (latest, mut reports) = watch::channel(String::new());
    let progress = match token {
        Some(_) => Progress::new(move |message| _ = latest.send(message)),
        None => Progress::default(),
    };
    let sending = async {
        let mut step = 0.0;
        while let Some(token) = &token
            && reports.changed().await.is_ok()
        {
            step += 1.0;
            let message = reports.borrow_and_update().clone();
            let notification =
                ProgressNotificationParam::new(token.clone(), step).with_message(message);
            let _ = Box::pin(context.peer.notify_progress(notification)).await;
        }
        std::future::pending().await
    };
    // Sending goes first, or work that is always ready would keep it from running.
    tokio::select! {
        biased;
        never = sending => never,
        outcome = work(progress) => outcome,
    }
}
