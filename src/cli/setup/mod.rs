//! `setup`: from nothing to a client that works. No password or setting is stored before the connection has been tried.

mod clients;
mod describe;
mod saved;

use std::path::{Path, PathBuf};

use self::clients::Added;
use self::describe::Description;
use self::saved::Saved;
use super::add_command::Shell;
use super::ask::{self, Question, has_person, numbered, tell};
use super::client_config::{CLIENTS, Client, Launch};
use super::launch::absolute;
use super::login::{Manner, Trial};
use super::output::print;
use super::replace::replace_file;
use super::settings_file::{self, SettingsFile};
use super::{privacy, validate};
use crate::config::{ConnectionSettings, Secret, Settings};
use crate::driver::credential_store;
use crate::error::{Code, Error, Result};
use crate::folders;
use crate::text::same_name;

const SHOWN_MASKS: usize = 20;

#[derive(clap::Args)]
pub struct Setup {
    /// Print the saved connections that were found, and stop
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    description: Description,
    #[command(flatten)]
    manner: Manner,
    /// What the assistant calls the connection
    #[arg(long)]
    name: Option<String>,
    /// Keep the password in a file that only you can read, and not in the credential store
    #[arg(long)]
    password_in_file: bool,
    /// Accept the server's certificate if it cannot be verified
    #[arg(long)]
    trust_certificate: bool,
    /// Whether to mask the columns that look sensitive
    #[arg(long, value_parser = ["yes", "no"])]
    masks: Option<String>,
    /// The MCP client to add the server to, as for client-config, or none
    #[arg(long)]
    client: Option<String>,
}

/// The connection as it will be saved.
struct Draft {
    file: SettingsFile,
    name: String,
    connection: Saved,
    password: Option<Secret>,
}

impl Setup {
    /// False if the connection failed its checks.
    pub async fn run(&self, path: Option<PathBuf>) -> Result<bool> {
        if self.list {
            let found: Vec<String> = self
                .description
                .offered()?
                .iter()
                .map(Saved::in_words)
                .collect();
            match found.is_empty() {
                true => tell("No saved connection was found."),
                false => print(&numbered(&found)),
            }
            return Ok(true);
        }
        let named = self.client.as_deref().filter(|name| *name != "none");
        let named_client = named.map(Client::named).transpose()?;
        let path = path
            .or_else(settings_file::usual_path)
            .ok_or_else(no_folder)?;

        let mut draft = self.draft(SettingsFile::open(path)?).await?;
        let mut trial = self.try_first(&mut draft).await?;
        if self.add_masks(&mut draft, &trial).await? {
            trial.close().await;
            trial = draft.try_out().await?;
        }
        let is_sound = validate::run(&trial.service).await;
        trial.close().await;
        if !is_sound? {
            return Ok(false);
        }
        draft.save().await?;

        let launch = Launch::of_this_binary(Some(&draft.file.path), None)?;
        match named_client {
            Some(client) => add_to(client, &launch)?,
            None if self.client.is_none() && has_person() => offer_clients(&launch)?,
            None => tell("To add it to a client, run `mssql-mcp client-config CLIENT`."),
        }
        Ok(true)
    }

    async fn draft(&self, mut file: SettingsFile) -> Result<Draft> {
        let connection = self.description.complete()?;
        let place = connection.get("database").or(connection.get("host"));
        let usual_name = plain_name(place.unwrap_or_default());
        let name = match (&self.name, file.leading_to(&connection.fields)?) {
            (Some(name), Some(earlier)) if !same_name(name, &earlier) => file.add(name),
            (_, Some(earlier)) => {
                tell(&format!(
                    "Connection {earlier} already leads there, and gets this login."
                ));
                earlier
            }
            (name, None) => file.add(name.as_deref().unwrap_or(&usual_name)),
        };
        let mut draft = Draft {
            file,
            name,
            connection,
            password: None,
        };
        let method = draft.connection.get("auth");
        let takes_password = matches!(method, None | Some("windows" | "service-principal"));
        if takes_password && draft.connection.get("user").is_some() {
            self.place_password(&mut draft).await?;
            draft.password = Some(ask::password(self.manner.password_stdin)?);
        }
        Ok(draft)
    }

    async fn place_password(&self, draft: &mut Draft) -> Result<()> {
        // A contained user has a password of its own in each database.
        let user = draft.connection.get("user").unwrap_or_default();
        let entry = format!("{user}@{}", draft.connection.place());
        if !self.password_in_file {
            let Err(failure) = credential_store::read(&entry).await else {
                draft.connection.set("password_keyring", &entry);
                return Ok(());
            };
            tell(&failure.to_string());
            let words = "Keep the password in a file that only you can read?";
            let flag = "--password-in-file";
            if !(Question { words, flag }).yes_or_no(has_person())? {
                let hint = format!("Unlock the store, or pass {flag}.");
                return Err(Error::invalid("The password has nowhere to go.", hint));
            }
        }
        // On Windows it is this folder's permissions that keep others out.
        let folder = folders::own().ok_or_else(no_folder)?;
        let path = absolute(&folder.join(format!("{}.password", plain_name(&entry))))?;
        draft.connection.set("password_file", &path);
        Ok(())
    }

    async fn try_first(&self, draft: &mut Draft) -> Result<Trial> {
        let (_, connection) = draft.settings()?;
        self.manner.sign_in(&connection).await?;
        let error = match draft.try_out().await {
            Err(error) if error.code == Code::Certificate => error,
            outcome => return outcome,
        };
        // Someone who has named a CA wants the certificate verified.
        if connection.link.ca_file.is_some() || !error.message.contains("its certificate") {
            return Err(error);
        }
        tell(&error.message);
        let question = Question {
            words: "Trust it unseen? An impostor on the network could then get your login",
            flag: "--trust-certificate",
        };
        if !self.trust_certificate && !question.yes_or_no(false)? {
            let hint = "Pass --ca-file with your company's CA, or for a development server --trust-certificate.";
            return Err(error.with_hint(hint));
        }
        draft.connection.set("trust_server_certificate", "true");
        draft.try_out().await
    }

    /// Whether it added any.
    async fn add_masks(&self, draft: &mut Draft, trial: &Trial) -> Result<bool> {
        if self.masks.as_deref() == Some("no") {
            return Ok(false);
        }
        if draft.file.has_masks(&draft.name) {
            tell(
                "The connection's masks stay as they are. `mssql-mcp privacy suggest` proposes more.",
            );
            return Ok(false);
        }
        let database = trial.service.local_database(&Default::default())?;
        let suggestions = privacy::suggestions(&database).await?.found;
        let rules: Vec<&str> = suggestions.iter().map(|it| it.rule.as_str()).collect();
        if rules.is_empty() {
            return Ok(false);
        }
        tell(&format!(
            "{} columns look sensitive by their names:",
            rules.len()
        ));
        for rule in rules.iter().take(SHOWN_MASKS) {
            tell(&format!("  {rule}"));
        }
        if rules.len() > SHOWN_MASKS {
            tell(&format!("  and {} more", rules.len() - SHOWN_MASKS));
        }
        let words = "Mask them, so that the assistant never sees their values?";
        let is_wanted = self.masks.is_some()
            || (Question {
                words,
                flag: "--masks",
            })
            .yes_or_no(true)?;
        if is_wanted {
            draft.file.set_masks(&draft.name, &rules);
        }
        Ok(is_wanted)
    }
}

impl Draft {
    fn settings(&mut self) -> Result<(Settings, ConnectionSettings)> {
        self.file
            .set_connection(&self.name, &self.connection.fields);
        let settings = self.file.as_settings()?;
        let own = settings.connections.iter().find(|it| it.name == self.name);
        let own = own
            .cloned()
            .ok_or_else(|| Error::internal("The new connection is missing."))?;
        Ok((settings, own))
    }

    async fn try_out(&mut self) -> Result<Trial> {
        let (settings, connection) = self.settings()?;
        Trial::open(&settings, &connection, self.password.as_ref()).await
    }

    async fn save(&self) -> Result<()> {
        if let Some(password) = &self.password {
            if let Some(entry) = self.connection.get("password_keyring") {
                credential_store::write(entry, password).await?;
                tell(&format!(
                    "The password is in the credential store, as {entry}."
                ));
            }
            if let Some(path) = self.connection.get("password_file") {
                // An earlier file would pass its permissions on.
                let _ = std::fs::remove_file(path);
                replace_file(Path::new(path), password.reveal())?;
                tell(&format!("The password is in {path}."));
            }
        }
        self.file.save()?;
        tell(&format!(
            "Connection {} is in {}.",
            self.name,
            self.file.path.display()
        ));
        Ok(())
    }
}

fn offer_clients(launch: &Launch) -> Result<()> {
    let (mut offered, others): (Vec<_>, Vec<_>) =
        CLIENTS.iter().partition(|it| clients::seems_installed(it));
    let mut choices: Vec<String> = offered
        .iter()
        .map(|it| format!("{} (found here)", it.name))
        .collect();
    choices.extend(others.iter().map(|it| it.name.to_owned()));
    choices.push("none".to_owned());
    offered.extend(others);
    let words = "Add it to which client?";
    match offered.get(
        Question {
            words,
            flag: "--client",
        }
        .one_of(&choices)?,
    ) {
        Some(client) => add_to(client, launch),
        None => Ok(()),
    }
}

fn add_to(client: &Client, launch: &Launch) -> Result<()> {
    let Some(path) = clients::file_of(client) else {
        print(client.snippet(launch).trim_end());
        tell(&client.instructions(launch, Shell::OF_THIS_SYSTEM));
        return Ok(());
    };
    let (place, name) = (path.display(), client.name);
    match clients::add(client, &path, launch)? {
        Added::As(server) => tell(&format!("Added {server} to {place}. Restart {name}.")),
        Added::Earlier(server) => tell(&format!(
            "{place} already has it, as {server}. Restart {name}."
        )),
    }
    tell(client.trust_step);
    Ok(())
}

fn no_folder() -> Error {
    Error::invalid(
        "The user's settings folder is not known.",
        "Set HOME, or on Windows APPDATA.",
    )
}

/// Lower-case letters, digits and dashes.
fn plain_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    match words.join("-").to_lowercase() {
        name if name.is_empty() => "local".to_owned(),
        name => name,
    }
}
