//! The sessions that have a task in this run of the transport. rmcp runs them, and this watches the
//! stream of each request, to learn which reply is kept for it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::local::{
    LocalSessionHandle, LocalSessionManager, LocalSessionManagerError,
    StreamableHttpMessageReceiver,
};
use rmcp::transport::streamable_http_server::session::{
    RestoreOutcome, ServerSseMessage, SessionId, SessionManager,
};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::kept_replies::{self, KeptReplies};
use super::sessions::IDLE_TIME;
use crate::json;
use crate::memory::Budget;

type Result<T> = std::result::Result<T, LocalSessionManagerError>;

pub struct RunningSessions {
    rmcp: LocalSessionManager,
    kept: Arc<KeptReplies>,
}

/// A stream's events. If its client leaves before the reply, a task waits for that in its place.
struct Events {
    receiver: mpsc::Receiver<ServerSseMessage>,
    /// `None` once the reply has come, and on a stream that belongs to no request.
    awaited: Option<AwaitedReply>,
}

struct AwaitedReply {
    session: LocalSessionHandle,
    request: u64,
    kept: Arc<KeptReplies>,
}

impl RunningSessions {
    pub fn new(budget: &Budget, run_ended: &CancellationToken) -> Arc<Self> {
        let mut rmcp = LocalSessionManager::default();
        rmcp.session_config.keep_alive = Some(IDLE_TIME);
        rmcp.session_config.completed_cache_ttl = kept_replies::LIFETIME;
        let kept = Arc::new(KeptReplies::new(budget));
        let swept = kept.clone();
        let sweeping = async move { swept.sweep_for_ever().await };
        tokio::spawn(run_ended.clone().run_until_cancelled_owned(sweeping));
        Arc::new(Self { rmcp, kept })
    }

    async fn find(&self, id: &SessionId) -> Result<LocalSessionHandle> {
        let session = self.rmcp.sessions.read().await.get(id).cloned();
        session.ok_or_else(|| LocalSessionManagerError::SessionNotFound(id.clone()))
    }

    fn watch(&self, session: LocalSessionHandle, stream: StreamableHttpMessageReceiver) -> Events {
        Events {
            receiver: stream.inner,
            awaited: stream.http_request_id.map(|request| AwaitedReply {
                session,
                request,
                kept: self.kept.clone(),
            }),
        }
    }
}

impl SessionManager for RunningSessions {
    type Error = LocalSessionManagerError;
    type Transport = <LocalSessionManager as SessionManager>::Transport;

    async fn create_stream(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static> {
        let session = self.find(id).await?;
        let stream = session.establish_request_wise_channel().await?;
        let request = stream.http_request_id;
        let events = self.watch(session.clone(), stream);
        session.push_message(message, request).await?;
        Ok(events)
    }

    async fn resume(
        &self,
        id: &SessionId,
        last_event_id: String,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static> {
        let session = self.find(id).await?;
        let stream = session.resume(last_event_id.parse()?).await?;
        Ok(self.watch(session, stream))
    }

    async fn create_session(&self) -> Result<(SessionId, Self::Transport)> {
        self.rmcp.create_session().await
    }

    async fn initialize_session(
        &self,
        id: &SessionId,
        message: ClientJsonRpcMessage,
    ) -> Result<ServerJsonRpcMessage> {
        self.rmcp.initialize_session(id, message).await
    }

    async fn has_session(&self, id: &SessionId) -> Result<bool> {
        self.rmcp.has_session(id).await
    }

    fn is_session_gone(&self, error: &Self::Error) -> bool {
        self.rmcp.is_session_gone(error)
    }

    async fn close_session(&self, id: &SessionId) -> Result<()> {
        self.rmcp.close_session(id).await
    }

    async fn accept_message(&self, id: &SessionId, message: ClientJsonRpcMessage) -> Result<()> {
        self.rmcp.accept_message(id, message).await
    }

    async fn create_standalone_stream(
        &self,
        id: &SessionId,
    ) -> Result<impl Stream<Item = ServerSseMessage> + Send + Sync + 'static> {
        self.rmcp.create_standalone_stream(id).await
    }

    async fn restore_session(&self, id: SessionId) -> Result<RestoreOutcome<Self::Transport>> {
        self.rmcp.restore_session(id).await
    }
}

impl Stream for Events {
    type Item = ServerSseMessage;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let event = ready!(self.receiver.poll_recv(context));
        if let Some(reply) = event.as_ref().and_then(reply_in)
            && let Some(awaited) = self.awaited.take()
        {
            awaited.count(reply);
        }
        Poll::Ready(event)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        if let Some(awaited) = self.awaited.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (_, closed) = mpsc::channel(1);
            let receiver = std::mem::replace(&mut self.receiver, closed);
            runtime.spawn(awaited.count_once_it_comes(receiver));
        }
    }
}

impl AwaitedReply {
    fn count(&self, reply: &ServerJsonRpcMessage) {
        let bytes = json::encoded_bytes(reply);
        self.kept.add(&self.session, self.request, bytes);
    }

    /// It ends early if the request is cancelled, or resumed on another stream.
    async fn count_once_it_comes(self, mut events: mpsc::Receiver<ServerSseMessage>) {
        while let Some(event) = events.recv().await {
            if let Some(reply) = reply_in(&event) {
                return self.count(reply);
            }
        }
    }
}

fn reply_in(event: &ServerSseMessage) -> Option<&ServerJsonRpcMessage> {
    match event.message.as_deref()? {
        reply @ (JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) => Some(reply),
        JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
    }
}
