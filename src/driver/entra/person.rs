//! A person's sign-in. It leaves a refresh token in the credential store, which every process of theirs shares.

use std::fs::File;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::authority::{Answer, Authority, Token};
use super::browser::ReturnPage;
use crate::config::Person;
use crate::driver::credential_store;
use crate::driver::failure::Failure;
use crate::folders;
use crate::identity::unguessable_id;
use crate::sync::off_thread;

/// As long as Entra ID's device codes last.
const SIGN_IN_TIME: Duration = Duration::from_secs(15 * 60);
/// RFC 8628 has this as the first pause between polls, and as what each `slow_down` adds.
const POLL_SECONDS: u64 = 5;

#[derive(Clone, Copy)]
pub enum Way {
    Browser,
    /// The person types a code into a browser on any device.
    DeviceCode,
}

#[derive(Clone)]
struct Account {
    person: Person,
    authority: Authority,
}

/// `host` is the database server's. `tell` shows the person what to do.
pub async fn sign_in(
    person: &Person,
    host: &str,
    way: Way,
    tell: &dyn Fn(&str),
) -> Result<(), Failure> {
    let account = Account::of(person, host)?;
    // Nobody should sign in only to learn that it cannot be kept.
    credential_store::read(&account.name()).await?;
    let signing_in = async {
        match way {
            Way::Browser => account.by_browser(tell).await,
            Way::DeviceCode => account.by_device_code(tell).await,
        }
    };
    let answer = timeout(SIGN_IN_TIME, signing_in).await;
    let answer = answer.map_err(|_| no_token("nobody finished the sign-in."))??;
    answer.token()?;
    let refresh_token = answer.refresh_token;
    let refresh_token = refresh_token.ok_or_else(|| no_token("Entra ID gave no refresh token."))?;
    let _lock = lock().await?;
    credential_store::write(&account.name(), &refresh_token.into()).await
}

pub async fn renew(person: &Person, host: &str) -> Result<Token, Failure> {
    let account = Account::of(person, host)?;
    // It goes on if the login is given up, since a refresh token may be good for only one use.
    let renewing = tokio::spawn(async move { account.renew().await });
    let bug = Failure::Bug {
        what: "Renewing a token",
    };
    renewing.await.unwrap_or(Err(bug))
}

impl Account {
    fn of(person: &Person, host: &str) -> Result<Self, Failure> {
        Ok(Self {
            authority: Authority::of(host, &person.tenant)?,
            person: person.clone(),
        })
    }

    /// It holds the authority, so that a refresh token is sent to no other.
    fn name(&self) -> String {
        let Person { client, user, .. } = &self.person;
        let user = user.as_deref().unwrap_or("anyone");
        format!("{user} in {client} at {}", self.authority.url).to_lowercase()
    }

    fn scope(&self) -> String {
        format!("{} offline_access", self.authority.scope)
    }

    async fn ask(&self, endpoint: &str, form: &[(&str, &str)]) -> Result<Answer, Failure> {
        let form = [&[("client_id", self.person.client.as_str())], form].concat();
        self.authority.ask(endpoint, &form).await
    }

    async fn renew(&self) -> Result<Token, Failure> {
        let name = self.name();
        let _lock = lock().await?;
        let stored = credential_store::read(&name).await?;
        let stored = stored.ok_or_else(|| Failure::SignInNeeded {
            cause: "nobody has yet on this machine.".to_owned(),
        })?;
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", stored.reveal()),
            ("scope", &self.scope()),
        ];
        let answer = self.ask("token", &form).await?;
        if ["invalid_grant", "interaction_required"].contains(&answer.error.as_str()) {
            let cause = format!("the last sign-in has lapsed. {}", answer.reason());
            return Err(Failure::SignInNeeded { cause });
        }
        if let Some(next) = &answer.refresh_token {
            credential_store::write(&name, &next.as_str().into()).await?;
        }
        answer.token()
    }

    async fn by_browser(&self, tell: &dyn Fn(&str)) -> Result<Answer, Failure> {
        let page = ReturnPage::open().await;
        let page = page.map_err(|error| no_token(&format!("no port can be opened: {error}.")))?;
        let return_url = page.url.clone();
        let verifier = unguessable_id() + &unguessable_id();
        let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
        let mut url = self.authority.endpoint("authorize");
        url.query_pairs_mut().extend_pairs([
            ("client_id", self.person.client.as_str()),
            ("response_type", "code"),
            ("redirect_uri", &return_url),
            ("scope", &self.scope()),
            ("state", &page.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            match &self.person.user {
                Some(user) => ("login_hint", user),
                None => ("prompt", "select_account"),
            },
        ]);
        tell(&format!(
            "Sign in with your browser. If none opens, go to:\n{url}"
        ));
        // A browser that runs in the terminal does not return until it is closed.
        std::thread::spawn(move || webbrowser::open(url.as_str()));

        let returned = page.visited().await;
        let Some(code) = returned.get("code") else {
            let reason = returned.get("error_description").or(returned.get("error"));
            let reason = reason.and_then(|it| it.lines().next()).unwrap_or_default();
            return Err(no_token(&format!("the sign-in was refused. {reason}")));
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &verifier),
            ("redirect_uri", &return_url),
        ];
        self.ask("token", &form).await
    }

    async fn by_device_code(&self, tell: &dyn Fn(&str)) -> Result<Answer, Failure> {
        let offer = self.ask("devicecode", &[("scope", &self.scope())]).await?;
        let device_code = offer.device_code.as_ref();
        let device_code = device_code.ok_or_else(|| no_token(&offer.reason()))?;
        let (url, code) = (&offer.verification_uri, &offer.user_code);
        tell(&format!("Go to {url} and enter the code {code}"));
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
            ("device_code", device_code),
        ];
        let mut seconds = offer.interval.unwrap_or(POLL_SECONDS).max(1);
        loop {
            sleep(Duration::from_secs(seconds)).await;
            let answer = self.ask("token", &form).await?;
            match answer.error.as_str() {
                "authorization_pending" => {}
                "slow_down" => seconds += POLL_SECONDS,
                _ => return Ok(answer),
            }
        }
    }
}

/// Lets one process at a time use and replace a refresh token, until the file is dropped. The file stays empty.
async fn lock() -> Result<File, Failure> {
    let locking = off_thread(|| {
        let folder = folders::own();
        let folder =
            folder.ok_or_else(|| std::io::Error::other("neither HOME nor APPDATA is set"))?;
        std::fs::create_dir_all(&folder)?;
        let file = File::create(folder.join("sign-in.lock"))?;
        file.lock()?;
        Ok::<_, std::io::Error>(file)
    });
    locking.await.map_err(|error| Failure::NoCredentialStore {
        cause: format!("the lock in the user's settings folder cannot be taken: {error}"),
    })
}

fn no_token(cause: &str) -> Failure {
    Failure::NoToken {
        cause: cause.to_owned(),
    }
}
