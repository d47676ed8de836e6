//! Whether a write may commit: by its preview token, by the person's answer, or by both.
//!
//! First, what the call brings:
//!
//! | The call has | Previews are | Next |
//! |---|---|---|
//! | `dry_run` | either | preview |
//! | a token for this write | either | the person |
//! | any other token | either | error |
//! | no token | required | preview |
//! | no token, and `confirmed` or a client that can ask | off | the person |
//! | none of these | off | preview |
//!
//! A procedure has no token. It goes to the person if it is `confirmed` and the connection allows
//! writes, and otherwise has a trial run. Then, the person:
//!
//! | The person | Decision | The token |
//! |---|---|---|
//! | cannot be asked | commit | is used up |
//! | cannot be asked, and the rows are over the cap | error | is kept |
//! | has not been asked | ask | is kept |
//! | said yes to this write | commit | is used up |
//! | gave any other response | declined | is used up |
//! | answered another question | error | is kept |

use serde::{Deserialize, Serialize};

use super::transaction::over_cap;
use super::{Change, Tally, Target, Text};
use crate::actors::{Handle, HandleKey, HandleKind};
use crate::call::{Call, Confirmation, Question, Response};
use crate::config::Access;
use crate::driver::Param;
use crate::error::{Code, Error, Result};
use crate::identity::Digest;
use crate::json;
use crate::text::abbreviate;
use crate::tsql::without_comments;

const SHOWN_BYTES: usize = 4_000;
const VALUE_BYTES: usize = 200;

/// What a call brings to show that its write is wanted.
pub enum Consent {
    Token {
        token: Option<String>,
        dry_run: bool,
        confirmed: bool,
    },
    /// For a write that has no preview.
    Flag { confirmed: bool },
}

pub(super) enum Decision {
    Preview,
    /// Run it and roll back, with no token to follow.
    TrialRun,
    Ask(Question),
    Declined {
        rows: Option<u64>,
        response: Response,
    },
    Commit(Approved),
}

/// Permission to send one commit. Only `decide` makes one, and sending consumes it.
pub(super) struct Approved {
    previewed: Tally,
}

/// What a token, or the state of a question, stands for.
#[derive(PartialEq, Serialize, Deserialize)]
struct Ticket {
    binding: Digest,
    basis: Option<Digest>,
    previewed: Tally,
}

/// All that must stay the same between a ticket's issue and its use.
#[derive(Serialize)]
struct Binding<'a> {
    purpose: Purpose<'a>,
    tool: Option<&'a str>,
    connection: &'a str,
    database: &'a str,
    statement: &'a str,
    params: &'a [Param],
}

#[derive(Serialize)]
enum Purpose<'a> {
    Preview,
    Question { token: Option<&'a str> },
}

impl Approved {
    /// It is empty if there was no preview.
    pub fn previewed(&self) -> &Tally {
        &self.previewed
    }
}

impl Ticket {
    async fn of(
        call: &Call,
        change: &impl Change,
        purpose: Purpose<'_>,
        previewed: &Tally,
    ) -> Result<Self> {
        Ok(Self {
            binding: bind(call, change, purpose).await?,
            basis: change.basis().map(|basis| basis.digest),
            previewed: previewed.clone(),
        })
    }
}

impl Consent {
    /// The notice on a reply that wrote nothing.
    pub(super) fn how_to_commit(&self, target: &Target) -> String {
        let Target { call, database, .. } = target;
        let policy = database.policy();
        let loses_token = call.client.ends_with_call
            && call.client.confirmation == Confirmation::CannotAsk
            && !call.cache().is_shared();
        match self {
            Consent::Token { .. } if loses_token => {
                "A preview: nothing was written. Its token ends with this process. To commit, run this \
                 in a terminal, or set MSSQL_REQUIRE_WRITE_PREVIEW=false and pass `confirmed`."
                    .to_owned()
            }
            Consent::Token { dry_run, .. } => {
                let without = if *dry_run {
                    " and without `dry_run`"
                } else {
                    ""
                };
                let seconds = policy.preview_lifetime.as_secs();
                format!(
                    "A preview: nothing was written. To commit, repeat this call with \
                     `preview_token`{without} within {seconds} s."
                )
            }
            Consent::Flag { .. } if policy.access == Access::ReadOnly => {
                "Any changes were rolled back. This connection is read-only.".to_owned()
            }
            Consent::Flag { .. } => {
                "Any changes were rolled back. Set `confirmed` to keep them.".to_owned()
            }
        }
    }
}

pub(super) async fn decide(
    target: &Target<'_>,
    change: &impl Change,
    consent: &Consent,
) -> Result<Decision> {
    let policy = target.database.policy();
    let can_ask = target.call.client.confirmation != Confirmation::CannotAsk;
    match consent {
        Consent::Token { dry_run: true, .. } => Ok(Decision::Preview),
        Consent::Token {
            token: Some(token), ..
        } => redeem(target, change, token.trim()).await,
        Consent::Token { confirmed, .. } if !policy.requires_preview && (*confirmed || can_ask) => {
            ask_person(target, change, Tally::default(), None).await
        }
        Consent::Token { .. } => Ok(Decision::Preview),
        Consent::Flag { confirmed: true } if policy.access > Access::ReadOnly => {
            ask_person(target, change, Tally::default(), None).await
        }
        Consent::Flag { .. } => Ok(Decision::TrialRun),
    }
}

pub(super) async fn issue_token(
    call: &Call,
    change: &impl Change,
    previewed: &Tally,
) -> Result<String> {
    issue(
        call,
        &Ticket::of(call, change, Purpose::Preview, previewed).await?,
    )
    .await
}

async fn redeem(target: &Target<'_>, change: &impl Change, token: &str) -> Result<Decision> {
    let call = target.call;
    let key = key_of(call, token);
    let ticket = decode(call.cache().get(&key, Handle::WHOLE).await?);
    let ticket =
        ticket.ok_or_else(|| invalid_token("is unknown, has expired or was already used"))?;
    if let Some(basis) = change
        .basis()
        .filter(|basis| Some(basis.digest) != ticket.basis)
    {
        return Err(invalid_token(&format!(
            "is not for {} as it is now",
            basis.noun
        )));
    }
    if ticket.binding != bind(call, change, Purpose::Preview).await? {
        return Err(invalid_token(
            "is for another statement, other values or another database",
        ));
    }
    let decision = ask_person(target, change, ticket.previewed, Some(token)).await?;
    let is_final = !matches!(decision, Decision::Ask(_));
    if is_final && call.cache().take(&key, Handle::WHOLE).await?.is_none() {
        return Err(invalid_token("was already used"));
    }
    Ok(decision)
}

async fn ask_person(
    target: &Target<'_>,
    change: &impl Change,
    previewed: Tally,
    token: Option<&str>,
) -> Result<Decision> {
    let call = target.call;
    let rows = previewed.rows;
    if let Some(rows) = rows.filter(|&rows| rows > target.row_limit()) {
        return Err(over_cap(target, &rows.to_string()));
    }
    let asked = Ticket::of(call, change, Purpose::Question { token }, &previewed).await?;
    match &call.client.confirmation {
        Confirmation::CannotAsk => Ok(Decision::Commit(Approved { previewed })),
        Confirmation::NotAsked => Ok(Decision::Ask(Question {
            heading: "Commit this write?",
            details: question(target, change, rows).await?,
            state: issue(call, &asked).await?,
        })),
        Confirmation::Answered { state, response } => {
            let answered = decode(
                call.cache()
                    .take(&key_of(call, state), Handle::WHOLE)
                    .await?,
            );
            if answered != Some(asked) {
                return Err(Error::new(
                    Code::PreviewTokenInvalid,
                    "This confirmation has expired, was already used or is for another write.",
                    "Preview the write again.",
                ));
            }
            Ok(match *response {
                Response::Yes => Decision::Commit(Approved { previewed }),
                response => Decision::Declined { rows, response },
            })
        }
    }
}

async fn bind(call: &Call, change: &impl Change, purpose: Purpose<'_>) -> Result<Digest> {
    let database = call.database()?;
    let server = database.server().await?;
    let Text {
        statement, params, ..
    } = change.text();
    Ok(Digest::of(&Binding {
        purpose,
        tool: call
            .audit_subject
            .as_ref()
            .map(|subject| subject.tool.as_str()),
        connection: database.connection_name(),
        database: &server.database,
        statement,
        params,
    }))
}

async fn issue(call: &Call, ticket: &Ticket) -> Result<String> {
    let key = HandleKey::new(&call.client.caller, HandleKind::Token);
    let lifetime = call.database()?.policy().preview_lifetime;
    call.cache()
        .put(&key, Handle::whole(json::encode(ticket), lifetime))
        .await?;
    Ok(key.id)
}

fn key_of(call: &Call, id: &str) -> HandleKey {
    HandleKey::of(&call.client.caller, HandleKind::Token, id)
}

fn decode(stored: Option<String>) -> Option<Ticket> {
    serde_json::from_str(&stored?).ok()
}

/// Neither padding nor one long value may push the rest out of sight.
async fn question(target: &Target<'_>, change: &impl Change, rows: Option<u64>) -> Result<String> {
    let database = target.database;
    let name = database.name().unwrap_or_default();
    let mut text = format!("In {name} (connection {}).", database.connection_name());
    text += &change.in_words(target).await?;
    if let Some(rows) = rows {
        text += &format!(" Rows changed: {rows}.");
    }
    let cap = database.policy().max_write_rows;
    if rows > Some(cap) {
        text += &format!(" That is over the cap of {cap}.");
    }
    text += "\n\n";
    text += &shown(&without_comments(change.text().statement), SHOWN_BYTES);

    let mut values = String::new();
    for Param { name, value, .. } in change.text().params {
        values += &format!("\n@{name} = {}", shown(&json::encode(value), VALUE_BYTES));
    }
    Ok(text + &shown(&values, SHOWN_BYTES))
}

fn shown(text: &str, bytes: usize) -> String {
    match text.len().saturating_sub(bytes) {
        0 => text.to_owned(),
        more => format!(
            "{} [{more} more bytes are not shown]",
            abbreviate(text, bytes)
        ),
    }
}

/// The notice on a write that got no yes. It does not assume that a person saw the question.
pub(super) fn why_declined(response: Response) -> String {
    let what_happened = match response {
        Response::Yes | Response::Declined => "The client declined the confirmation",
        Response::Unticked => "The confirmation came back without its box ticked",
        Response::Cancelled => "The confirmation was closed with no answer",
        Response::Failed => "The client failed to answer the confirmation",
    };
    format!(
        "{what_happened}, so nothing was written. Do not try again unless the user asks. If they saw no \
         question, this client cannot ask: only they can then set MSSQL_ASK_BEFORE_COMMIT=false."
    )
}

fn invalid_token(why: &str) -> Error {
    Error::new(
        Code::PreviewTokenInvalid,
        format!("The preview token {why}. This call wrote nothing."),
        "Call without `preview_token` for a new preview.",
    )
}
