//! Serving until the client leaves or a signal comes.

use std::sync::Arc;

use crate::error::Result;
use crate::mcp;
use crate::tools::Service;

pub async fn run(service: &Arc<Service>) -> Result<()> {
    let connections = service.settings.connections.len();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), connections, "started");
    match &service.settings.http {
        Some(settings) => {
            mcp::http::start(service, settings)?;
            std::future::pending().await
        }
        None => mcp::stdio::serve_process(service.clone()).await,
    }
    Ok(())
}

/// `None` if SIGTERM or Ctrl-C came first.
pub async fn until_signal<T>(work: impl Future<Output = T>) -> Option<T> {
    #[cfg(unix)]
    let terminated =
        async { tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()).ok()?.recv().await };
    #[cfg(windows)]
    let terminated = async { tokio::signal::windows::ctrl_close().ok()?.recv().await };
    let signalled = async {
        tokio::select! {
            Some(()) = terminated => {}
            Ok(()) = tokio::signal::ctrl_c() => {}
            else => std::future::pending().await,
        }
    };
    tokio::select! {
        biased;
        () = signalled => None,
        outcome = work => Some(outcome),
    }
}
