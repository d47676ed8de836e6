//! Gets a view to the person: as a handle, by which an MCP App fetches it, and as a file.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderStringWriter;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::call::open_file;
use crate::call::{Call, Place, Reply, pages};
use crate::error::{Error, Result};
use crate::files::{self, Destination};
use crate::sync::off_thread;
use crate::tools::export::OVER_HTTP;
use crate::view::{Markup, page};

/// For the JSON around a part.
const RESERVED_BYTES: usize = 64;
const UNSEEN: &str = "Only a client that shows MCP Apps draws this. If the user sees nothing,";

pub struct Shown {
    pub title: String,
    place: Option<Place>,
    content: Markup,
    /// What the model is told, as an object.
    pub facts: Value,
    pub notices: Vec<String>,
    /// How many of the users' rows it shows, for the audit log.
    pub rows: Option<u64>,
    pub age: Duration,
}

/// Under an export's rules.
pub async fn destination_of(call: &Call, name: &str, may_overwrite: bool) -> Result<Destination> {
    call.require_tool("mssql_export", "Writing a file")?;
    let path = open_file::path_of(call, name.trim()).await?;
    if !is_page(&path) {
        let hint = "Give a name such as sales.html. mssql_export writes other formats.";
        return Err(Error::invalid("The file's name must end in .html.", hint));
    }
    Ok(Destination::File {
        path,
        may_overwrite,
    })
}

pub fn is_page(path: &Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("html"))
}

impl Shown {
    pub fn new(title: &str, place: Option<Place>, content: Markup, facts: Value) -> Self {
        Self {
            title: title.to_owned(),
            place,
            content,
            facts,
            notices: Vec::new(),
            rows: None,
            age: Duration::ZERO,
        }
    }

    fn view(&self) -> Markup {
        let source = self.place.as_ref().map(|place| place.in_words(self.age));
        page::view(&self.title, source.as_deref(), &self.content)
    }

    pub async fn save(&self, call: &Call, destination: Destination) -> Result<()> {
        let (title, view) = (self.title.clone(), self.view());
        let max_bytes = call.snapshot.settings.max_export_bytes;
        let save = move || files::save(&page::file(&title, &view), &destination, max_bytes);
        Ok(off_thread(save).await?)
    }

    pub async fn deliver(self, call: &Call, destination: Option<Destination>) -> Result<Reply> {
        let settings = &call.snapshot.settings;
        let mut body = self.place.as_ref().map_or(json!({}), |place| json!(place));
        // A handle would end with the command.
        if !call.client.ends_with_call {
            body["view"] = self.keep(call).await?.into();
        }
        let notice = match destination {
            Some(destination) => {
                if let Destination::File { path, .. } = &destination {
                    body["path"] = path.display().to_string().into();
                }
                self.save(call, destination).await?;
                settings.http.as_ref().map(|_| OVER_HTTP.to_owned())
            }
            None if settings.files_folder.is_some() && settings.tools.has("mssql_export") => {
                Some(format!("{UNSEEN} call again with `file`."))
            }
            None => Some(format!(
                "{UNSEEN} they can set MSSQL_FILES_DIR, and you can give `file`."
            )),
        };
        if let (Value::Object(body), Value::Object(facts)) = (&mut body, self.facts) {
            body.extend(facts);
        }
        let reply = Reply::new(body).notices(notice).notices(self.notices);
        Ok(match self.rows {
            Some(rows) => reply.giving_rows(rows),
            None => reply,
        })
    }

    /// Markup repeats itself so much that packing it saves most of the calls that fetch it.
    async fn keep(&self, call: &Call) -> Result<String> {
        let of_settings = &call.snapshot.settings.policy;
        let policy = call.database().map_or(of_settings, |it| it.policy());
        let part_bytes = policy.max_response_bytes - RESERVED_BYTES;
        let view = self.view();
        let parts = off_thread(move || {
            let packed = packed(&view.0);
            let parts = packed
                .as_bytes()
                .chunks(part_bytes)
                .map(String::from_utf8_lossy);
            let count = parts.len();
            let page = |part| json!({"parts": count, "view_part": part}).to_string();
            parts.map(page).collect()
        });
        pages::keep(parts.await, &call.client.caller, call.cache()).await
    }
}

/// As gzip, in Base64.
fn packed(text: &str) -> String {
    let encoded = EncoderStringWriter::new(&BASE64_STANDARD);
    let mut packer = GzEncoder::new(encoded, Compression::new(3));
    let written = packer
        .write_all(text.as_bytes())
        .and_then(|()| packer.finish());
    written.expect("memory takes every write").into_inner()
}
