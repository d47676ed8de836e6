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

use super::outcome::Tally;
use super::target::Target;
use super::wording::Wording;
use crate::actors::{Handle, HandleKey, HandleKind};
use crate::call::{Call, Confirmation, Response};
use crate::config::Access;
use crate::driver::Param;
use crate::error::{Code, Error, Result};
use crate::identity::Digest;
use crate::json;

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
    Ask {
        rows: Option<u64>,
        /// It comes back with the person's answer.
        state: String,
    },
    Declined {
        rows: Option<u64>,
        response: Response,
    },
    Commit(Approved),
}

/// Permission to send one commit. Only `decide` makes one, and sending consumes it.
pub struct Approved {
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
    params: &'a [&'a Param],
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
    fn of(target: &Target, wording: &Wording, purpose: Purpose, previewed: &Tally) -> Self {
        Self {
            binding: bind(target, wording, purpose),
            basis: wording.basis.map(|basis| basis.digest),
            previewed: previewed.clone(),
        }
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
            // The command goes on to ask its user, who never sees the token.
            Consent::Token { .. } if call.client.ends_with_call && call.client.confirmation == Confirmation::NotAsked => {
                "A preview: nothing was written.".to_owned()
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
    wording: &Wording<'_>,
    consent: &Consent,
) -> Result<Decision> {
    let policy = target.database.policy();
    let can_ask = target.call.client.confirmation != Confirmation::CannotAsk;
    match consent {
        Consent::Token { dry_run: true, .. } => Ok(Decision::Preview),
        Consent::Token {
            token: Some(token), ..
        } => redeem(target, wording, token.trim()).await,
        Consent::Token { confirmed, .. } if !policy.requires_preview && (*confirmed || can_ask) => {
            ask_person(target, wording, Tally::default(), None).await
        }
        Consent::Token { .. } => Ok(Decision::Preview),
        Consent::Flag { confirmed: true } if policy.access > Access::ReadOnly => {
            ask_person(target, wording, Tally::default(), None).await
        }
        Consent::Flag { .. } => Ok(Decision::TrialRun),
    }
}

pub(super) async fn issue_token(
    target: &Target<'_>,
    wording: &Wording<'_>,
    previewed: &Tally,
) -> Result<String> {
    let ticket = Ticket::of(target, wording, Purpose::Preview, previewed);
    issue(target, &ticket).await
}

async fn redeem(target: &Target<'_>, wording: &Wording<'_>, token: &str) -> Result<Decision> {
    let cache = target.call.cache();
    let key = key_of(target.call, token);
    let Some(ticket) = decode(cache.get(&key, Handle::WHOLE).await?) else {
        return Err(invalid_token("is unknown, has expired or was already used"));
    };
    if let Some(basis) = wording.basis
        && Some(basis.digest) != ticket.basis
    {
        let why = format!("is not for {} as it is now", basis.noun);
        return Err(invalid_token(&why));
    }
    if ticket.binding != bind(target, wording, Purpose::Preview) {
        return Err(invalid_token(
            "is for another statement, other values or another database",
        ));
    }
    let decision = ask_person(target, wording, ticket.previewed, Some(token)).await?;
    if !matches!(decision, Decision::Ask { .. }) {
        // Of calls that bring the same token at once, only one gets it here.
        let taken = cache.take(&key, Handle::WHOLE).await?;
        if taken.is_none() {
            return Err(invalid_token("was already used"));
        }
    }
    Ok(decision)
}

async fn ask_person(
    target: &Target<'_>,
    wording: &Wording<'_>,
    previewed: Tally,
    token: Option<&str>,
) -> Result<Decision> {
    let call = target.call;
    let rows = previewed.rows;
    target.require_within_limit(rows.unwrap_or(0))?;
    let asked = Ticket::of(target, wording, Purpose::Question { token }, &previewed);
    match &call.client.confirmation {
        Confirmation::CannotAsk => Ok(Decision::Commit(Approved { previewed })),
        Confirmation::NotAsked => {
            let state = issue(target, &asked).await?;
            Ok(Decision::Ask { rows, state })
        }
        Confirmation::Answered { state, response } => {
            let key = key_of(call, state);
            let answered = decode(call.cache().take(&key, Handle::WHOLE).await?);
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

fn bind(target: &Target, wording: &Wording, purpose: Purpose) -> Digest {
    let subject = target.call.audit_subject.as_ref();
    Digest::of(&Binding {
        purpose,
        tool: subject.map(|subject| subject.tool.as_str()),
        connection: target.database.connection_name(),
        database: &target.server.database,
        statement: wording.statement,
        params: &wording.params,
    })
}

async fn issue(target: &Target<'_>, ticket: &Ticket) -> Result<String> {
    let key = HandleKey::new(&target.call.client.caller, HandleKind::Token);
    let lifetime = target.database.policy().preview_lifetime;
    let handle = Handle::whole(json::encode(ticket), lifetime);
    target.call.cache().put(&key, handle).await?;
    Ok(key.id)
}

fn key_of(call: &Call, id: &str) -> HandleKey {
    HandleKey::of(&call.client.caller, HandleKind::Token, id)
}

fn decode(stored: Option<String>) -> Option<Ticket> {
    serde_json::from_str(&stored?).ok()
}

fn invalid_token(why: &str) -> Error {
    Error::new(
        Code::PreviewTokenInvalid,
        format!("The preview token {why}. This call wrote nothing."),
        "Call without `preview_token` for a new preview.",
    )
}
