//! A login as the current user: by Negotiate on Windows, and elsewhere by Kerberos.
//!
//! The driver has only NTLM, and keeps its TLS to itself. So it is told that there is no encryption and no password, and
//! talks to a pipe. This module passes its two messages on to the server, with TLS around them and a ticket in the second.
//! The driver then gets the server's verdict, and the link.

#[cfg(unix)]
mod gssapi;
mod handover;
mod messages;
mod secure;
#[cfg(windows)]
mod sspi;

use futures_util::TryFutureExt;
use futures_util::future::try_join;
use tiberius::error::Error as DriverError;
use tiberius::{Client, Config, EncryptionLevel};

#[cfg(unix)]
use self::gssapi::Context;
use self::handover::{Handover, Opened};
use self::messages::{Kind, Level};
pub(super) use self::secure::Tls;
#[cfg(windows)]
use self::sspi::Context;
use super::failure::Failure;
use super::kerberos_problem::{Complaint, KerberosProblem};
use super::meter::{Link, Metered, Wire};
use crate::config::{Address, Encryption, Port};
use crate::sync::off_thread;

/// Kerberos takes one and NTLM two, and Negotiate may start over with the other.
const MOST_ROUNDS: usize = 8;

/// The security library's side of one login, with the token that it wants sent next.
pub(super) struct Exchange {
    context: Context,
    token: Vec<u8>,
}

pub(super) enum Stop {
    /// As the driver would have reported the same fault.
    Driver(DriverError),
    Own(Failure),
}

impl Exchange {
    /// Gets the ticket. `port` is the one that was dialled, which a pipe does not have.
    pub async fn start(
        address: &Address,
        port: Option<u16>,
        spn: Option<&str>,
    ) -> Result<Self, Failure> {
        let suffix = match (port, &address.port) {
            (Some(port), _) => format!(":{port}"),
            (None, Port::OfInstance(instance)) => format!(":{instance}"),
            #[cfg(windows)]
            (None, Port::Pipe(path)) => {
                let instance = path
                    .split('\\')
                    .find_map(|part| part.strip_prefix("MSSQL$"));
                instance.map(|name| format!(":{name}")).unwrap_or_default()
            }
            (None, _) => String::new(),
        };
        let (host, spn) = (address.host.clone(), spn.map(str::to_owned));
        let context = off_thread(move || match spn {
            Some(spn) => Context::for_spn(&spn),
            None => Context::for_host(&host, &suffix),
        });
        Self::step(context.await, Vec::new()).await
    }

    /// It may wait for a domain controller.
    async fn step(mut context: Context, answer: Vec<u8>) -> Result<Self, Failure> {
        off_thread(move || match context.step(&answer) {
            Ok(token) => Ok(Self { context, token }),
            Err(Complaint { problem, cause }) => Err(Failure::Kerberos {
                spn: context.spn.clone(),
                problem,
                cause,
            }),
        })
        .await
    }

    pub async fn connect(
        self,
        mut config: Config,
        stream: Metered,
        tls: Tls,
    ) -> Result<Client<Wire>, Stop> {
        config.encryption(EncryptionLevel::NotSupported);
        let (handover, mut driver) = Handover::new();
        let relaying = async move {
            let (opened, context) = self.relay(&mut driver.pipe, stream, tls).await?;
            driver.give(opened);
            Ok(context)
        };
        let connecting = Client::connect(config, Box::new(handover) as Wire);
        let (context, client) = try_join(relaying, connecting.map_err(Stop::Driver)).await?;
        if context.awaits_proof() {
            return Err(Stop::Own(Failure::Kerberos {
                spn: context.spn.clone(),
                problem: KerberosProblem::Other,
                cause: "the server took the ticket, and did not prove who it is".to_owned(),
            }));
        }
        Ok(client)
    }

    async fn relay(
        self,
        driver: &mut Wire,
        mut stream: Metered,
        tls: Tls,
    ) -> Result<(Opened, Context), Stop> {
        let mut server: Wire;
        if tls.encryption == Encryption::Strict {
            server = Box::new(tls.open_strictly(stream).await?);
            greet(driver, &mut server, Level::Required).await?;
            self.send_login(driver, &mut server).await?;
            return self.finish(server).await;
        }
        let asked = match tls.encryption {
            Encryption::None => Level::NotSupported,
            Encryption::LoginOnly => Level::LoginOnly,
            _ => Level::Required,
        };
        match (asked, greet(driver, &mut stream, asked).await?) {
            (Level::Required | Level::LoginOnly, Level::NotSupported)
            | (Level::Required, Level::LoginOnly) => {
                let cause = "the server lacks that encryption level";
                return Err(DriverError::Protocol(cause.into()).into());
            }
            (Level::NotSupported, Level::NotSupported) => {
                server = Box::new(stream);
                self.send_login(driver, &mut server).await?;
            }
            (Level::LoginOnly, Level::LoginOnly) => {
                let mut secured = tls.open_in_packets(stream).await?;
                self.send_login(driver, &mut secured).await?;
                server = Box::new(secured.get_mut().take_link());
            }
            _ => {
                server = Box::new(tls.open_in_packets(stream).await?);
                self.send_login(driver, &mut server).await?;
            }
        }
        self.finish(server).await
    }

    async fn send_login(&self, driver: &mut Wire, server: &mut impl Link) -> Result<(), Stop> {
        let login = messages::read(driver, Kind::Login).await?;
        let login = messages::login_with_token(login, &self.token);
        Ok(messages::write(server, Kind::Login, &login).await?)
    }

    /// Answers the server's tokens until it gives its verdict. The last token proves who the server is.
    async fn finish(mut self, mut server: Wire) -> Result<(Opened, Context), Stop> {
        for _ in 0..MOST_ROUNDS {
            let reply = messages::read(&mut server, Kind::Reply).await?;
            let (answer, verdict) = messages::split_off_token(&reply);
            if let Some(answer) = answer {
                self = Self::step(self.context, answer.to_vec()).await?;
                if !self.token.is_empty() {
                    messages::write(&mut server, Kind::Token, &self.token).await?;
                }
            }
            if messages::is_verdict(verdict) {
                let unread = messages::in_packets(Kind::Reply, verdict);
                return Ok((Opened { unread, server }, self.context));
            }
        }
        Err(DriverError::Protocol("the login does not end".into()).into())
    }
}

/// Passes the driver's greeting on. Gives the encryption that the server has chosen.
async fn greet(driver: &mut Wire, server: &mut impl Link, asked: Level) -> Result<Level, Stop> {
    let mut greeting = messages::read(driver, Kind::Greeting).await?;
    messages::replace_level(&mut greeting, asked)?;
    messages::write(server, Kind::Greeting, &greeting).await?;
    let mut answer = messages::read(server, Kind::Reply).await?;
    let chosen = messages::replace_level(&mut answer, Level::NotSupported)?;
    messages::write(driver, Kind::Reply, &answer).await?;
    Ok(chosen)
}

impl From<DriverError> for Stop {
    fn from(error: DriverError) -> Self {
        Self::Driver(error)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Own(failure)
    }
}
