//! Serves the dashboard to whoever has its address, and to no web page that only guesses its port.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use tokio::net::TcpListener;

use super::figures::Figures;
use crate::cli::output::print;
use crate::config::Secret;
use crate::error::{Code, Error, Result};
use crate::identity::unguessable_id;
use crate::view::page;

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
];

struct Server {
    token: Secret,
    figures: Figures,
}

#[derive(Deserialize)]
struct Asked {
    token: Option<String>,
    connection: Option<String>,
}

pub async fn serve(port: u16, figures: Figures) -> Result<()> {
    let failed = |error: std::io::Error| {
        let message = format!("Cannot listen on port {port}: {error}.");
        Error::new(Code::Unavailable, message, "Choose another --port.")
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(failed)?;
    let address = listener.local_addr().map_err(failed)?;
    let token = unguessable_id();
    let server = Arc::new(Server {
        token: token.as_str().into(),
        figures,
    });
    let routes = Router::new()
        .route("/", get(async || Html(page::live())))
        .route("/panels", get(panels))
        .layer(from_fn_with_state(server.clone(), admit))
        .with_state(server);
    eprintln!("Open this address in a browser. Ctrl-C stops the dashboard.");
    print(&format!("http://{address}/?token={token}"));
    axum::serve(listener, routes).await.map_err(failed)
}

async fn admit(
    State(server): State<Arc<Server>>,
    Query(asked): Query<Asked>,
    request: Request,
    next: Next,
) -> Response {
    match server.refusal(request.headers(), asked.token.as_deref()) {
        Some(refusal) => (StatusCode::FORBIDDEN, HEADERS, refusal).into_response(),
        None => (HEADERS, next.run(request).await).into_response(),
    }
}

impl Server {
    /// Any port will do in `Host`, so that the page can be reached through an SSH tunnel.
    fn refusal(&self, headers: &HeaderMap, token: Option<&str>) -> Option<&'static str> {
        let text = |name| Some(headers.get(name)?.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
        if !["127.0.0.1", "localhost"].contains(&name) {
            return Some("The dashboard answers only as 127.0.0.1 or localhost.");
        }
        if text(header::ORIGIN).is_some_and(|origin| origin != format!("http://{host}")) {
            return Some("The dashboard answers only its own page.");
        }
        if token.map(Secret::from).as_ref() != Some(&self.token) {
            return Some(
                "This address has no valid token. Open the one that mssql-mcp dashboard printed.",
            );
        }
        None
    }
}

async fn panels(State(server): State<Arc<Server>>, Query(asked): Query<Asked>) -> Response {
    match server.figures.panels(asked.connection).await {
        Ok(panels) => Html(panels).into_response(),
        Err(error) => (StatusCode::NOT_FOUND, error.message).into_response(),
    }
}
