//! The page around a view, with its style and its scripts. It loads nothing from the network.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest as _, Sha256};

use crate::identity::Digest;

const STYLE: &str = include_str!("page.css");
/// Each is a module of its own. They share nothing but the document and its events.
const SCRIPTS: [&str; 4] = [
    include_str!("grid.js"),
    include_str!("marks.js"),
    include_str!("canvas.js"),
    include_str!("finder.js"),
];
const HOST_SCRIPT: &str = include_str!("host.js");
const LIVE_SCRIPT: &str = include_str!("live.js");

/// A host may keep the page for as long as its address stays the same.
pub static APP_ADDRESS: LazyLock<String> = LazyLock::new(|| {
    let digests = [STYLE, HOST_SCRIPT].into_iter().chain(SCRIPTS);
    let digests: Vec<_> = digests.map(|it| Digest::of_bytes(it.as_bytes())).collect();
    format!("ui://mssql/view-{}.html", &Digest::of(&digests).hex()[..12])
});

/// `source` says where and when it was read.
pub fn view(title: &str, source: Option<&str>, content: &Markup) -> Markup {
    html! {
        header { h1 { (title) } @if let Some(source) = source { p.source { (source) } } }
        (content)
    }
}

pub fn file(title: &str, view: &Markup) -> String {
    document(title, view, None, "'none'")
}

/// It is empty until its host gives it a call's result.
pub fn app() -> String {
    let waiting = html! { p.quiet role="status" { "Waiting for the result…" } };
    document("mssql-mcp", &waiting, Some(HOST_SCRIPT), "'none'")
}

/// It asks its own address for its panels, again and again.
pub fn live() -> String {
    let frame = html! {
        header.live {
            h1 { "SQL Server now" }
            p #state .source role="status" { "Taking the first samples…" }
            button #pause type="button" aria-pressed="false" { "Pause" }
        }
        div #panels {}
    };
    document("SQL Server now", &frame, Some(LIVE_SCRIPT), "'self'")
}

/// Something that a reader must know before trusting what is beside it.
pub(super) fn notice(text: &str) -> Markup {
    html! { p.notice { (text) } }
}

/// Its policy runs only these scripts, so even markup that escaped would do nothing.
fn document(title: &str, view: &Markup, own_script: Option<&str>, may_ask: &str) -> String {
    // A browser hashes a script after it has made every line end a line feed.
    let scripts = SCRIPTS.into_iter().chain(own_script);
    let scripts: Vec<String> = scripts.map(|it| it.replace('\r', "")).collect();
    let hash = |script: &String| BASE64_STANDARD.encode(Sha256::digest(script));
    let hashes = scripts.iter().map(|it| format!(" 'sha256-{}'", hash(it)));
    let hashes: String = hashes.collect();
    let policy = format!(
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; img-src data:; \
         connect-src {may_ask}; script-src{hashes}"
    );
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                main { (view) }
                div #tip role="status" {}
                @for script in &scripts {
                    script type="module" { (PreEscaped(script)) }
                }
            }
        }
    };
    page.into_string()
}
