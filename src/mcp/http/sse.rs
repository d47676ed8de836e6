//! The HTTP+SSE transport of 2024-11-05: `GET /sse` opens a session, and `POST /message` writes to
//! it. A session lives as long as its stream.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::{get, post};
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::body::{self, Received};
use super::connections::CarriesSession;
use super::refusal::Refusal;
use crate::call::Service;
use crate::identity::{Caller, unguessable_id};
use crate::mcp::handler::Handler;
use crate::mcp::pipe::{Pipe, Unread};
use crate::mcp::run::Session;
use crate::sync::{locked, off_thread_if_large};

pub struct Endpoint {
    service: Arc<Service>,
    message_url: String,
    /// Each with the caller who opened it.
    pipes: Mutex<HashMap<String, (Caller, Arc<Pipe>)>>,
    /// Cancelled when the transport's latest run ends.
    run_ended: watch::Sender<CancellationToken>,
    draining: CancellationToken,
}

/// Ends its session when dropped.
struct OpenStream {
    id: String,
    pipe: Arc<Pipe>,
    endpoint: Arc<Endpoint>,
    _serving: AbortOnDropHandle<()>,
}

pub fn routes(endpoint: Arc<Endpoint>) -> Router {
    Router::new()
        .route("/sse", get(open))
        .route("/message", post(receive))
        .with_state(endpoint)
}

impl Endpoint {
    pub fn new(
        service: &Arc<Service>,
        base_url: Option<&Url>,
        draining: CancellationToken,
    ) -> Arc<Self> {
        let base = base_url.map_or("", |url| url.as_str().trim_end_matches('/'));
        Arc::new(Self {
            service: service.clone(),
            message_url: format!("{base}/message"),
            pipes: Mutex::default(),
            run_ended: watch::Sender::default(),
            draining,
        })
    }

    /// Gives every session a new run of the protocol, which lasts until `ended`.
    pub fn begin_run(&self, ended: CancellationToken) {
        self.run_ended.send_replace(ended);
    }
}

async fn open(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(caller): Extension<Caller>,
) -> impl IntoResponse {
    let id = unguessable_id();
    let url = format!("{}?sessionId={id}", endpoint.message_url);
    let first = Event::default().event("endpoint").data(url);

    let budget = endpoint.service.runtime.router.budget.clone();
    let pipe = Pipe::new(&budget);
    locked(&endpoint.pipes).insert(id.clone(), (caller.clone(), pipe.clone()));
    let handler = Handler::new(endpoint.service.clone(), caller, endpoint.draining.clone());
    let session = Session::new(pipe.clone(), handler);
    let serving = tokio::spawn(serve_in_each_run(session, endpoint.run_ended.subscribe()));
    let open = OpenStream {
        id,
        pipe,
        endpoint,
        _serving: AbortOnDropHandle::new(serving),
    };

    let batches = stream::unfold(open, async |open| Some((open.output().await?, open)));
    let messages = batches
        .flat_map(stream::iter)
        .map(|message| Event::default().event("message").data(message.text));
    let events = stream::iter([first])
        .chain(messages)
        .map(Ok::<_, Infallible>);
    let response = Sse::new(events).keep_alive(KeepAlive::default());
    let response = body::charge_until_sent(response.into_response(), &budget).await;
    (Extension(CarriesSession), response)
}

async fn serve_in_each_run(session: Arc<Session>, mut runs: watch::Receiver<CancellationToken>) {
    loop {
        let ended = runs.borrow_and_update().clone();
        ended.run_until_cancelled(session.clone().run()).await;
        // If the protocol failed by itself, it starts again within the same run.
        if ended.is_cancelled() && runs.changed().await.is_err() {
            return;
        }
    }
}

impl OpenStream {
    /// `None` once the server drains and every request is answered.
    async fn output(&self) -> Option<Vec<Unread>> {
        let draining = &self.endpoint.draining;
        if let Some(messages) = draining.run_until_cancelled(self.pipe.output()).await {
            return messages;
        }
        self.pipe.close();
        self.pipe.output().await
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        locked(&self.endpoint.pipes).remove(&self.id);
        self.pipe.close();
    }
}

async fn receive(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<HashMap<String, String>>,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let id = query.get("sessionId").ok_or(Refusal::UnknownSession)?;
    let pipe = locked(&endpoint.pipes).get(id).cloned();
    // The session's calls run with the role that it was opened with.
    let pipe = pipe.filter(|(owner, _)| *owner == caller && owner.role == caller.role);
    let (_, pipe) = pipe.ok_or(Refusal::UnknownSession)?;
    let Received {
        text,
        checked,
        charge,
    } = body::read(body, &endpoint.service.runtime.router.budget).await?;
    let incoming = off_thread_if_large(text.len(), move || checked.parse(&text)).await?;
    // The pipe charges for it from here on.
    drop(charge);
    pipe.deliver(incoming).await;
    Ok(StatusCode::ACCEPTED)
}
