//! The questions that lead to one connection's settings.

use std::path::PathBuf;

use super::saved::{self, Saved};
use crate::cli::ask::{Question, has_person, numbered};
use crate::cli::launch::absolute;
use crate::error::{Error, Result};
use crate::text::same_name;

const METHODS: [(&str, &str); 4] = [
    ("sql", "A user and a password"),
    ("windows", "As yourself, by Windows or Kerberos"),
    ("azure-cli", "Entra ID, with the account of `az login`"),
    (
        "interactive",
        "Entra ID, in a browser; it needs your organisation's client ID for this program",
    ),
];

#[derive(clap::Args)]
pub struct Description {
    /// Offer the connections in this file, such as appsettings.json or web.config
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// A saved connection, by its name or its number in --list
    #[arg(long, value_name = "NAME")]
    saved: Option<String>,
    /// host, host,port or host\INSTANCE, in place of a saved connection
    #[arg(long, conflicts_with_all = ["saved", "from"])]
    host: Option<String>,
    #[arg(long)]
    database: Option<String>,
    /// How to log in
    #[arg(long, value_parser = METHODS.map(|(name, _)| name))]
    auth: Option<String>,
    #[arg(long)]
    user: Option<String>,
    /// For --auth interactive
    #[arg(long)]
    tenant_id: Option<String>,
    /// For --auth interactive
    #[arg(long)]
    client_id: Option<String>,
    /// Trust the certificates in this file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Description {
    pub fn offered(&self) -> Result<Vec<Saved>> {
        match &self.from {
            Some(path) => saved::in_file(path),
            None => Ok(saved::find()),
        }
    }

    pub fn complete(&self) -> Result<Saved> {
        let mut connection = self.choose()?;
        for (setting, value) in [
            ("database", &self.database),
            ("auth", &self.auth),
            ("user", &self.user),
            ("tenant_id", &self.tenant_id),
            ("client_id", &self.client_id),
        ] {
            connection.set(setting, value.as_deref().unwrap_or_default());
        }
        if let Some(path) = &self.ca_file {
            connection.set("ca_file", &absolute(path)?);
        }
        let mut ask = Asking(&mut connection);
        ask.if_unset("database", "Database (blank for the login's own)", Some(""))?;
        ask.for_login(self.auth.is_some())?;
        Ok(connection)
    }

    fn choose(&self) -> Result<Saved> {
        let mut typed = Saved::default();
        if let Some(host) = &self.host {
            typed.set("host", host);
            return Ok(typed);
        }
        let mut offered = self.offered()?;
        let mut choices: Vec<String> = offered.iter().map(Saved::in_words).collect();
        let position = match &self.saved {
            Some(wanted) => position_of(wanted, &offered).ok_or_else(|| {
                let message = format!("{wanted} names no saved connection, or more than one.");
                Error::invalid(
                    message,
                    format!("Give one of these numbers:\n{}", numbered(&choices)),
                )
            })?,
            None if offered.is_empty() || (self.from.is_some() && offered.len() == 1) => 0,
            None => {
                choices.push("Another server".to_owned());
                let words = "Which connection?";
                Question {
                    words,
                    flag: "--saved or --host",
                }
                .one_of(&choices)?
            }
        };
        if position < offered.len() {
            return Ok(offered.swap_remove(position));
        }
        Asking(&mut typed).if_unset("host", r"Server (host, host,port or host\INSTANCE)", None)?;
        Ok(typed)
    }
}

fn position_of(wanted: &str, offered: &[Saved]) -> Option<usize> {
    if let Ok(number) = wanted.parse::<usize>() {
        return number
            .checked_sub(1)
            .filter(|&position| position < offered.len());
    }
    let named = (0..offered.len()).filter(|&position| same_name(&offered[position].name, wanted));
    match Vec::from_iter(named)[..] {
        [only] => Some(only),
        _ => None,
    }
}

struct Asking<'a>(&'a mut Saved);

impl Asking<'_> {
    fn if_unset(
        &mut self,
        setting: &'static str,
        words: &str,
        default: Option<&str>,
    ) -> Result<()> {
        if self.0.get(setting).is_none() {
            let flag = &format!("--{}", setting.replace('_', "-"));
            self.0
                .set(setting, &Question { words, flag }.text(default)?);
        }
        Ok(())
    }

    fn for_login(&mut self, is_method_chosen: bool) -> Result<()> {
        let choices = match self.0.get("auth") {
            // The program that saved it has a client ID of its own, and the Azure CLI spares the user from getting one.
            Some("interactive")
                if !is_method_chosen && self.0.get("client_id").is_none() && has_person() =>
            {
                &METHODS[2..]
            }
            None if self.0.get("user").is_none() => &METHODS[..],
            _ => &[],
        };
        if !choices.is_empty() {
            let descriptions: Vec<String> = choices.iter().map(|it| it.1.to_owned()).collect();
            let words = "How do you log in?";
            let position = Question {
                words,
                flag: "--auth or --user",
            }
            .one_of(&descriptions)?;
            self.0.set("auth", choices[position].0);
        }
        match self.0.get("auth") {
            None | Some("sql") => {
                // Without it, a name with a domain logs in by NTLM.
                self.0.remove("auth");
                self.if_unset("user", "User", None)
            }
            Some("interactive") => {
                self.if_unset("tenant_id", "Tenant (its ID or its domain)", None)?;
                self.if_unset("client_id", "Client ID", None)
            }
            Some(_) => Ok(()),
        }
    }
}
