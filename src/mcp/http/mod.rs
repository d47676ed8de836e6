//! MCP over HTTP.
//!
//! The listener, and what identifies each session, outlive the transport actor. Each run of that
//! actor has its own routes, connections and protocol tasks, which end with it.

mod access;
mod body;
mod connections;
mod cors;
mod kept_replies;
mod keys;
mod limits;
mod monitoring;
mod oauth;
mod refusal;
mod running_sessions;
mod sessions;
mod sse;
mod streamable;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use self::access::Gate;
use self::connections::Connections;
pub use self::keys::count_keys;
use self::limits::Limits;
use self::sessions::Sessions;
use crate::call::Service;
use crate::config::HttpSettings;
use crate::error::{Code, Error, Result};
use crate::sync::locked;

/// With the rest of the exit, this fits in the 10 s that Docker allows after SIGTERM.
const DRAIN_WAIT: Duration = Duration::from_secs(7);

pub struct Server {
    pub address: SocketAddr,
    service: Arc<Service>,
    gate: Arc<Gate>,
    /// `None` once the server drains.
    listener: Mutex<Option<TcpListener>>,
    limits: Arc<Limits>,
    connections: Connections,
    streamable_sessions: Arc<Sessions>,
    sse: Arc<sse::Endpoint>,
    draining: CancellationToken,
}

/// Serves for as long as the service runs, and returns the address.
pub fn start(service: &Arc<Service>, settings: &HttpSettings) -> Result<SocketAddr> {
    Ok(Server::start(service, settings)?.address)
}

impl Server {
    /// Binds, and serves under the supervisor.
    pub fn start(service: &Arc<Service>, settings: &HttpSettings) -> Result<Arc<Self>> {
        let (listener, address) = bind(settings.address).map_err(|error| {
            Error::new(
                Code::Unavailable,
                format!("Cannot listen on {}: {error}.", settings.address),
                "Choose another MCP_HTTP_PORT or MCP_HTTP_HOST.",
            )
        })?;
        let limits = Limits::for_this_process(settings.oauth.is_some());
        tracing::info!(
            %address,
            max_connections = limits.connections,
            max_streams = limits.streams,
            "listening"
        );
        let draining = CancellationToken::new();
        let server = Arc::new(Self {
            address,
            service: service.clone(),
            gate: Gate::new(service, settings),
            listener: Mutex::new(Some(listener)),
            connections: Connections::new(limits.connections, draining.clone()),
            limits: Arc::new(limits),
            streamable_sessions: Sessions::new(service),
            sse: sse::Endpoint::new(service, settings.base_url.as_ref(), draining.clone()),
            draining,
        });
        let supervised = server.clone();
        service
            .runtime
            .start_transport(move || Box::pin(supervised.clone().run()));
        Ok(server)
    }

    /// Stops accepting, and waits for the replies to the requests in flight.
    pub async fn drain(&self) {
        *locked(&self.listener) = None;
        self.draining.cancel();
        let closed = tokio::time::timeout(DRAIN_WAIT, self.connections.all_closed()).await;
        match closed {
            Ok(()) => tracing::info!("answered the requests in flight"),
            Err(_) => tracing::warn!("stopped waiting for the requests in flight"),
        }
    }

    /// One run of the transport actor.
    async fn run(self: Arc<Self>) {
        let ended = CancellationToken::new();
        let _ends_on_drop = ended.clone().drop_guard();
        self.sse.begin_run(ended.clone());
        match self.copy_listener() {
            Some(Ok(listener)) => {
                let routes = self.routes(&ended);
                let accepting = self.connections.accept(listener, routes, ended);
                self.draining.run_until_cancelled(accepting).await;
            }
            Some(Err(error)) => {
                tracing::error!(%error, "could not use the listener");
                return;
            }
            None => {}
        }
        // Returning would end the requests that are draining.
        std::future::pending().await
    }

    fn copy_listener(&self) -> Option<io::Result<tokio::net::TcpListener>> {
        let copy = locked(&self.listener).as_ref()?.try_clone();
        Some(copy.and_then(|copy| {
            copy.set_nonblocking(true)?;
            tokio::net::TcpListener::from_std(copy)
        }))
    }

    fn routes(&self, run_ended: &CancellationToken) -> Router {
        let streamable = streamable::routes(
            &self.service,
            self.streamable_sessions.clone(),
            run_ended,
            self.draining.clone(),
        );
        let guarded = monitoring::routes(&self.service)
            .merge(streamable)
            .merge(sse::routes(self.sse.clone()))
            .layer(from_fn_with_state(self.limits.clone(), limits::admit))
            .layer(from_fn_with_state(self.gate.clone(), access::check));
        access::with_public_routes(guarded, &self.gate)
            .route("/health", get(monitoring::health))
            .layer(from_fn_with_state(self.gate.clone(), cors::allow))
    }
}

fn bind(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address)?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}
