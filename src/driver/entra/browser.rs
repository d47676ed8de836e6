//! The page on loopback to which a browser comes back after a sign-in (RFC 8252).

use std::collections::HashMap;
use std::io;

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::identity::unguessable_id;

/// What the authority has added to the page's address.
pub type Returned = HashMap<String, String>;

pub struct ReturnPage {
    pub url: String,
    /// A visit without it did not come from this sign-in.
    pub state: String,
    listener: TcpListener,
}

impl ReturnPage {
    pub async fn open() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        Ok(Self {
            // Entra ID takes any port for an application that has registered http://localhost.
            url: format!("http://localhost:{}", listener.local_addr()?.port()),
            state: unguessable_id(),
            listener,
        })
    }

    pub async fn visited(self) -> Returned {
        let (sender, mut visits) = mpsc::unbounded_channel();
        let state = self.state;
        let answer = async move |Query(returned): Query<Returned>| {
            if returned.get("state") != Some(&state) {
                return (
                    StatusCode::BAD_REQUEST,
                    "This is not the sign-in that mssql-mcp began.",
                );
            }
            let _ = sender.send(returned);
            (
                StatusCode::OK,
                "You can close this page, and go back to the terminal.",
            )
        };
        let stop = CancellationToken::new();
        let serving = axum::serve(self.listener, Router::new().route("/", get(answer)));
        tokio::spawn(
            serving
                .with_graceful_shutdown(stop.clone().cancelled_owned())
                .into_future(),
        );
        let _stops_on_return = stop.drop_guard();
        visits.recv().await.unwrap_or_default()
    }
}
