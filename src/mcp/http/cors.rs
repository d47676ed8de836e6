//! Lets a client that runs in a browser read our replies, if the settings list its origin.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::Gate;

const METHODS: HeaderValue = HeaderValue::from_static("GET, POST, DELETE");
const READABLE: HeaderValue = HeaderValue::from_static("mcp-session-id, www-authenticate");
const KEPT_SECONDS: HeaderValue = HeaderValue::from_static("600");

/// A page on loopback gets nothing by that alone, since any program's may be one.
pub async fn allow(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let is_listed = |origin: &&HeaderValue| origin.to_str().is_ok_and(|it| gate.lists_origin(it));
    let Some(origin) = request
        .headers()
        .get(header::ORIGIN)
        .filter(is_listed)
        .cloned()
    else {
        return next.run(request).await;
    };
    let mut response = if request.method() == Method::OPTIONS {
        preflight(&request)
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, READABLE);
    headers.append(header::VARY, header::ORIGIN.into());
    response
}

/// A browser asks this without the token.
fn preflight(request: &Request) -> Response {
    let mut response = StatusCode::NO_CONTENT.into_response();
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, METHODS);
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, KEPT_SECONDS);
    if let Some(asked) = request
        .headers()
        .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
    {
        headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone());
    }
    response
}
