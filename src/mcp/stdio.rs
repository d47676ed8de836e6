//! Newline-delimited JSON-RPC on a pair of streams. Nothing else writes to stdout while this runs.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Fuse, FusedFuture, FutureExt};
use rmcp::RoleServer;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::handler::Handler;
use super::pipe::Pipe;
use crate::tools::Service;

/// How long the calls already received get, once the input has ended.
const LAST_REPLIES_WAIT: Duration = Duration::from_secs(5);

pub async fn serve_process(service: Arc<Service>) {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    serve(service, input, output).await;
}

/// Returns when the client has left.
pub async fn serve(
    service: Arc<Service>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) {
    let ((pipe, mut outbox), handler) = (Pipe::new(), Handler(service.clone()));
    let served = pipe.clone();
    service.runtime.start_transport(move || Box::pin(served.clone().serve(handler.clone())));

    // rmcp would drop a last line that has no newline.
    let mut wire = AsyncRwTransport::<RoleServer, _, _>::new(input.chain(&b"\n"[..]), output);
    let mut delivering = std::pin::pin!(Fuse::terminated());
    let mut writing = std::pin::pin!(Fuse::terminated());
    let mut patience = std::pin::pin!(Fuse::terminated());
    // Reading and writing go on side by side, since a client may not read until it has written everything.
    loop {
        let has_input = patience.is_terminated();
        tokio::select! {
            biased;
            written = &mut writing => if Result::is_err(&written) { return },
            Some(message) = outbox.recv(), if writing.is_terminated() => writing.set(wire.send(message).fuse()),
            () = &mut delivering => {}
            message = wire.receive(), if has_input && delivering.is_terminated() => match message {
                Some(message) => delivering.set(pipe.deliver(message).fuse()),
                None => patience.set(tokio::time::sleep(LAST_REPLIES_WAIT).fuse()),
            },
            () = pipe.all_answered(), if !has_input && writing.is_terminated() && outbox.is_empty() => if outbox.is_empty() { return },
            () = &mut patience => return,
        }
    }
}
