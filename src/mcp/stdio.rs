//! Newline-delimited JSON-RPC on a pair of streams. Nothing else writes to stdout while this runs.
//!
//! rmcp's own framing drops a request that it cannot parse, such as one with half an emoji, and its
//! client then waits for ever.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::ServerJsonRpcMessage;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
    BufWriter,
};
use tokio_util::sync::CancellationToken;

use super::handler::Handler;
use super::message::{self, Incoming, Unreadable};
use super::pipe::Pipe;
use super::run::Session;
use super::skeleton::Skeleton;
use crate::call::Service;
use crate::identity::Caller;
use crate::json::{self, MAX_INPUT_BYTES, TooLarge};
use crate::sync::off_thread_if_large;

/// How long the calls already received get, once the input has ended or a signal has come.
const LAST_REPLIES_WAIT: Duration = Duration::from_secs(5);
/// PowerShell puts this before what it pipes.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The largest message, with a byte order mark and a line ending.
const MAX_LINE_BYTES: usize = MAX_INPUT_BYTES + BYTE_ORDER_MARK.len() + 2;
/// A page of the default size goes out in one write.
const WRITE_BUFFER_BYTES: usize = 64 << 10;

enum Line {
    Message(Box<Incoming>),
    /// With the reply that says why.
    Refused(String),
    Ignored,
}

/// Serves this process's stdin and stdout. `stop` acts as the end of the input.
pub async fn serve_process(service: Arc<Service>, stop: &CancellationToken) {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    serve_until(service, input, output, stop).await;
}

/// Returns when the client has left.
pub async fn serve(
    service: Arc<Service>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) {
    serve_until(service, input, output, &CancellationToken::new()).await;
}

async fn serve_until(
    service: Arc<Service>,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    stop: &CancellationToken,
) {
    let pipe = Pipe::new(&service.runtime.router.budget);
    let input_ended = CancellationToken::new();
    let handler = Handler::new(service.clone(), Caller::local(), input_ended.clone());
    let session = Session::new(pipe.clone(), handler);
    service
        .runtime
        .start_transport(move || Box::pin(session.clone().run()));

    let reading = async {
        stop.run_until_cancelled(read(input, &pipe)).await;
        input_ended.cancel();
        pipe.close();
        tokio::time::sleep(LAST_REPLIES_WAIT).await;
    };
    // These run side by side, since a client may not read until it has written everything.
    tokio::select! {
        () = reading => {}
        _ = write(output, &pipe) => {}
    }
}

async fn read(input: impl AsyncRead + Unpin, pipe: &Pipe) -> io::Result<()> {
    let mut input = BufReader::new(input);
    loop {
        let text = read_piece(&mut input).await?;
        if text.is_empty() {
            return Ok(());
        }
        let line = if is_cut_short(&text) {
            skip_long_line(text, &mut input).await?
        } else {
            off_thread_if_large(text.len(), move || parse_line(&text)).await
        };
        match line {
            Line::Message(incoming) => pipe.deliver(*incoming).await,
            Line::Refused(reply) => pipe.refuse(reply).await,
            Line::Ignored => {}
        }
    }
}

/// Reads to the end of the line, or as far as the longest line goes.
async fn read_piece(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    let mut limited = input.take(MAX_LINE_BYTES as u64);
    limited.read_until(b'\n', &mut piece).await?;
    Ok(piece)
}

fn is_cut_short(piece: &[u8]) -> bool {
    piece.len() == MAX_LINE_BYTES && !piece.ends_with(b"\n")
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

fn parse_line(text: &[u8]) -> Line {
    let text = without_mark(text).trim_ascii();
    if text.is_empty() {
        return Line::Ignored;
    }
    match message::parse(text) {
        Ok(incoming) => Line::Message(Box::new(incoming)),
        Err(cause) => {
            let mut skeleton = Skeleton::default();
            skeleton.extend(text);
            refusal(&skeleton, cause)
        }
    }
}

async fn skip_long_line(
    mut piece: Vec<u8>,
    input: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Line> {
    let mut skeleton = Skeleton::default();
    loop {
        let is_last = !is_cut_short(&piece);
        skeleton = off_thread_if_large(piece.len(), move || {
            skeleton.extend(without_mark(&piece));
            skeleton
        })
        .await;
        if is_last {
            return Ok(refusal(&skeleton, TooLarge::Bytes.into()));
        }
        piece = read_piece(input).await?;
    }
}

fn refusal(skeleton: &Skeleton, cause: Unreadable) -> Line {
    let error = |id| {
        let text = format!("The request cannot be read: {cause}.");
        ServerJsonRpcMessage::error(ErrorData::invalid_request(text, None), id)
    };
    let batch = skeleton.batch_ids();
    if !batch.is_empty() {
        let errors: Vec<_> = batch.into_iter().map(Some).map(error).collect();
        return Line::Refused(json::encode(&errors));
    }
    let id = skeleton.request_id();
    if id.is_none() && matches!(cause, Unreadable::Malformed(_)) {
        tracing::warn!("ignored a line that is not a JSON-RPC message");
        return Line::Ignored;
    }
    Line::Refused(json::encode(&error(id)))
}

/// Writes until the pipe is closed and every request is answered.
async fn write(output: impl AsyncWrite + Unpin, pipe: &Pipe) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(WRITE_BUFFER_BYTES, output);
    while let Some(messages) = pipe.output().await {
        for message in messages {
            output.write_all(message.text.as_bytes()).await?;
            output.write_all(b"\n").await?;
        }
        output.flush().await?;
    }
    Ok(())
}
