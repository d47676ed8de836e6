//! Streamable HTTP at `/mcp`. A client that opens with `initialize` gets a session, which
//! elicitation and cancelling need before 2026-07-28. Any other request stands alone.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::response::Response;
use axum::routing::any;
use futures_util::{FutureExt, StreamExt};
use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::body::{self, Received};
use super::refusal::Refusal;
use super::running_sessions::RunningSessions;
use super::sessions::Sessions;
use crate::call::Service;
use crate::identity::Caller;
use crate::json::MAX_INPUT_BYTES;
use crate::mcp::handler::Handler;
use crate::memory::{Budget, Charge};
use crate::sync::off_thread_if_large;

const SESSION_HEADER: &str = "mcp-session-id";

type Protocol = StreamableHttpService<Handler, RunningSessions>;

struct Endpoint {
    with_session: Protocol,
    stateless: Protocol,
    running: Arc<RunningSessions>,
    budget: Budget,
    sessions: Arc<Sessions>,
    draining: CancellationToken,
}

pub fn routes(
    service: &Arc<Service>,
    sessions: Arc<Sessions>,
    run_ended: &CancellationToken,
    draining: CancellationToken,
) -> Router {
    let budget = service.runtime.router.budget.clone();
    let running = RunningSessions::new(&budget, run_ended);
    let protocol = |config| {
        let (service, draining) = (service.clone(), draining.clone());
        // Each request brings its caller. One that did not would have a role that gives nothing.
        let mut nobody = Caller::named("");
        nobody.role = Some("".into());
        let handler = move || {
            Ok(Handler::new(
                service.clone(),
                nobody.clone(),
                draining.clone(),
            ))
        };
        Protocol::new(handler, running.clone(), config)
    };

    let common = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_INPUT_BYTES)
        .with_cancellation_token(run_ended.child_token());
    let mut with_session = common.clone().with_legacy_session_mode(true);
    with_session.session_store = Some(sessions.clone());
    let stateless = common
        .with_legacy_session_mode(false)
        .with_json_response(true);

    let endpoint = Endpoint {
        with_session: protocol(with_session),
        stateless: protocol(stateless),
        running,
        budget,
        sessions,
        draining: draining.clone(),
    };
    Router::new()
        .route("/mcp", any(handle))
        .with_state(Arc::new(endpoint))
}

async fn handle(
    State(endpoint): State<Arc<Endpoint>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, Refusal> {
    let (mut parts, body) = request.into_parts();
    let Received {
        text,
        checked,
        mut charge,
    } = body::read(body, &endpoint.budget).await?;
    // rmcp keeps a request's head until its call has ended, even if the client has left.
    let of_message = charge.split_off(checked.parsed_bytes);
    parts.extensions.insert(Arc::new(of_message));
    let body = Body::from(checked.repaired.unwrap_or(text));

    let session = session_id(&parts.headers);
    if session.is_none() && !checked.is_initialize {
        // curl asks for */*, and gets plain JSON.
        let both = HeaderValue::from_static("application/json, text/event-stream");
        parts.headers.insert(header::ACCEPT, both);
        let request = Request::from_parts(parts, body);
        return Ok(respond(&endpoint.stateless, request, charge, &endpoint.budget).await);
    }

    if let Some(id) = &session {
        endpoint.sessions.require_own(id, &caller).await?;
    }
    let method = parts.method.clone();
    let request = Request::from_parts(parts, body);
    let response = respond(&endpoint.with_session, request, charge, &endpoint.budget).await;
    if !response.status().is_success() {
        return Ok(response);
    }
    match (session, session_id(response.headers())) {
        (Some(id), _) if method == Method::DELETE => endpoint.sessions.release(&id, &caller).await,
        (Some(id), _) => endpoint.sessions.mark_used(&id),
        (None, Some(opened)) => endpoint.sessions.claim(&opened, &caller).await,
        (None, None) => {}
    }
    if let Some(evicted) = endpoint.sessions.evict() {
        let _ = endpoint.running.close_session(&evicted.into()).await;
    }
    if method == Method::GET {
        // Such a stream never ends by itself, so a drain must not wait for it.
        let draining = endpoint.draining.clone().cancelled_owned();
        let until_drain = |body: Body| body.into_data_stream().take_until(draining);
        return Ok(response.map(until_drain).map(Body::from_stream));
    }
    Ok(response)
}

/// rmcp parses the body when its future is first polled, so for a large body that poll is made off
/// the runtime's threads. The rest is awaited here, where a client that leaves cancels it.
async fn respond(
    protocol: &Protocol,
    request: Request,
    of_text: Charge,
    budget: &Budget,
) -> Response {
    let protocol = protocol.clone();
    let mut handling = Box::pin(async move { protocol.handle(request).await });
    let first_poll = move || handling.as_mut().now_or_never().ok_or(handling);
    let polled = off_thread_if_large(of_text.bytes(), first_poll).await;
    drop(of_text);
    let response = match polled {
        Ok(response) => response,
        Err(unfinished) => unfinished.await,
    };
    body::charge_until_sent(response.map(Body::new), budget).await
}

fn session_id(headers: &HeaderMap) -> Option<String> {
    Some(headers.get(SESSION_HEADER)?.to_str().ok()?.to_owned())
}
