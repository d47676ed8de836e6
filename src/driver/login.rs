//! From settings to a logged-in client: the handshake, redirects, and the true cause of a failure.

use std::sync::Arc;

use tiberius::error::Error as DriverError;
use tiberius::{AuthMethod, Client, Config};

use super::credentials::{Method, Proof};
use super::dial::{Dialed, dial};
use super::failure::Failure;
use super::meter::{Meter, Metered, Wire};
use super::negotiate::{Exchange, Stop, Tls};
use super::numbers::Meaning;
use super::reader::SLACK_BYTES;
use super::round_trip::RoundTrip;
use super::tls::Trust;
use super::tls_problem::{TlsProblem, may_pass, plain_cause, windows_code};
use crate::config::{self, Address, ConnectionSettings, Encryption};

const MAX_REDIRECTS: usize = 4;
/// Windows hangs up without a word on a TLS hello that it cannot serve. A dropped link looks the same, but not this
/// many times in a row at just that point.
const BREAKS_THAT_ARE_A_REFUSAL: usize = 3;
/// The largest that SQL Server allows on an encrypted link.
const PACKET_BYTES: u32 = 16_383;
/// Windows numbers the errors of its security packages in this range.
const SSPI_CODES: std::ops::Range<u32> = 0x8009_0300..0x8009_0400;

pub struct LoggedIn {
    pub client: Client<Wire>,
    pub meter: Arc<Meter>,
}

struct Login<'a> {
    settings: &'a ConnectionSettings,
    database: Option<&'a str>,
    method: &'a Method,
    round_trip: &'a RoundTrip,
    address: Address,
    /// As the login names the server. After a redirect it may hold an instance, by which a gateway routes.
    server_name: String,
    encryption: Encryption,
}

enum Outcome {
    LoggedIn(Box<LoggedIn>),
    Redirected {
        server_name: String,
        port: u16,
    },
    HungUpDuringTls,
    /// The TLS library gave up, and does not say that the server is at fault.
    TlsBrokeOff {
        cause: String,
    },
}

pub async fn log_in(
    settings: &ConnectionSettings,
    database: Option<&str>,
    proof: &Proof,
    round_trip: &RoundTrip,
) -> Result<LoggedIn, Failure> {
    let mut login = Login {
        settings,
        database,
        method: &proof.method,
        round_trip,
        address: settings.address.clone(),
        server_name: settings.address.host.clone(),
        encryption: settings.encryption(),
    };
    let mut redirects = 0;
    let mut breaks = 0;
    while breaks < BREAKS_THAT_ARE_A_REFUSAL {
        match login.attempt().await? {
            Outcome::LoggedIn(logged_in) => return Ok(*logged_in),
            Outcome::TlsBrokeOff { cause } if breaks + 1 == BREAKS_THAT_ARE_A_REFUSAL => {
                return Err(Failure::Tls {
                    address: login.address.to_string(),
                    problem: TlsProblem::Unexplained,
                    cause,
                });
            }
            Outcome::HungUpDuringTls | Outcome::TlsBrokeOff { .. } => breaks += 1,
            Outcome::Redirected { .. } if redirects == MAX_REDIRECTS => {
                return Err(Failure::TooManyRedirects {
                    address: settings.address.to_string(),
                    limit: MAX_REDIRECTS,
                });
            }
            Outcome::Redirected { server_name, port } => {
                redirects += 1;
                let host = server_name.split('\\').next().unwrap_or_default();
                login.address = Address::tcp(host, port);
                login.server_name = server_name;
            }
        }
    }
    Err(login.why_it_hangs_up().await)
}

impl Login<'_> {
    async fn attempt(&self) -> Result<Outcome, Failure> {
        let Dialed {
            stream,
            port,
            keep_alive,
            ssh,
        } = dial(&self.address, &self.settings.link, self.round_trip).await?;
        let meter = Arc::new(Meter::new(
            self.round_trip.clone(),
            keep_alive,
            ssh.is_some(),
        ));
        meter.allow(SLACK_BYTES);
        let stream = Metered::new(stream, meter.clone());
        let connected = match self.connect(stream, port).await {
            Ok(client) => Ok(client),
            Err(Stop::Driver(error)) => Err(error),
            Err(Stop::Own(failure)) => return Err(failure),
        };
        if let Some(mut report) = ssh.filter(|_| connected.is_err() && meter.bytes_read() == 0) {
            match report.complaint().await {
                Some(failure) => return Err(failure),
                // A server that lacks strict mode hangs up on the first bytes.
                None if self.encryption == Encryption::Strict => {}
                None => return Err(report.silence()),
            }
        }
        match connected {
            Ok(client) => Ok(Outcome::LoggedIn(Box::new(LoggedIn { client, meter }))),
            Err(DriverError::Routing { host, port }) => Ok(Outcome::Redirected {
                server_name: host,
                port,
            }),
            Err(DriverError::Tls(_)) if meter.is_closed() => Ok(Outcome::HungUpDuringTls),
            Err(DriverError::Tls(cause)) if may_pass(&cause) => Ok(Outcome::TlsBrokeOff {
                cause: plain_cause(&cause),
            }),
            Err(error) => Err(self.explain(error, meter.is_closed())),
        }
    }

    async fn connect(&self, stream: Metered, port: Option<u16>) -> Result<Client<Wire>, Stop> {
        let mut config = self.config(port);
        let trust = Trust::of(&self.settings.link, &self.address.host)?;
        let encryption = self.encryption;
        match self.method {
            Method::OfDriver(method) => {
                config.authentication(method.clone());
                trust.configure(&mut config, encryption);
                Ok(Client::connect(config, Box::new(stream) as Wire).await?)
            }
            Method::Negotiate { spn } => {
                // An SPN that was given is the first server's, and not that of one to which it redirects.
                let spn = spn
                    .as_deref()
                    .filter(|_| self.address == self.settings.address);
                let exchange = Exchange::start(&self.address, port, spn).await?;
                Box::pin(exchange.connect(config, stream, Tls { encryption, trust })).await
            }
        }
    }

    fn config(&self, port: Option<u16>) -> Config {
        let link = &self.settings.link;
        let mut config = Config::new();
        config.host(&self.server_name);
        if let Some(port) = port {
            config.port(port);
        }
        if let Some(database) = self.database {
            config.database(database);
        }
        config.application_name(&link.application_name);
        config.readonly(link.read_only_intent);
        config.packet_size(PACKET_BYTES);
        config.lossy_utf16_decoding(true);
        // Our own deadlines apply. The driver's would leave the socket unable to send a cancel.
        config.handshake_timeout(None);
        config.command_timeout(None);
        config
    }

    /// Strict mode starts with TLS, so there a hang-up does not yet show that a server is listening at all.
    async fn why_it_hangs_up(mut self) -> Failure {
        let address = self.address.to_string();
        let cause = "the server hung up".to_owned();
        if self.encryption != Encryption::Strict {
            return Failure::Tls {
                address,
                problem: TlsProblem::NothingInCommon,
                cause,
            };
        }
        // No credentials go along, since this asks only whether the older handshake gets an answer.
        self.encryption = Encryption::Required;
        self.method = &Method::OfDriver(AuthMethod::None);
        self.database = None;
        match self.attempt().await {
            Err(failure) if failure.recovery() == super::Recovery::NewLink => failure,
            _ => Failure::Tls {
                address,
                problem: TlsProblem::NoStrictMode,
                cause,
            },
        }
    }

    fn uses_ntlm(&self) -> bool {
        match self.settings.login {
            config::Login::Windows { .. } => true,
            #[cfg(windows)]
            config::Login::CurrentUserByNtlm => true,
            _ => false,
        }
    }

    /// The driver gives some causes only as text. Its version is pinned, and tests hold each phrase.
    fn explain(&self, error: DriverError, is_link_closed: bool) -> Failure {
        let address = self.address.to_string();
        let ca_file = self.settings.link.ca_file.as_ref();
        match error {
            DriverError::Server(error)
                if matches!(self.method, Method::Negotiate { .. })
                    && Meaning::of(error.code()) == Meaning::UntrustedDomain =>
            {
                Failure::TicketRefused(error.into())
            }
            DriverError::Server(error) => Failure::LoginRefused(error.into()),
            DriverError::Tls(cause) => {
                let problem = match TlsProblem::of(&cause) {
                    _ if self.encryption == Encryption::Strict
                        && cause.contains("wrong version number") =>
                    {
                        TlsProblem::NoStrictMode
                    }
                    problem => problem,
                };
                Failure::Tls {
                    address,
                    problem,
                    cause: plain_cause(&cause),
                }
            }
            DriverError::Io { message, .. } if is_link_closed => Failure::HandshakeEnded {
                address,
                cause: message,
            },
            DriverError::Io { message, kind } => match (windows_code(&message), ca_file) {
                (_, Some(path))
                    if message.contains("CA source") || message.contains("CA bundle") =>
                {
                    Failure::CaFile {
                        path: path.display().to_string(),
                        cause: "it holds no certificate in PEM or DER form".to_owned(),
                    }
                }
                (Some(code), _) if SSPI_CODES.contains(&code) => Failure::WindowsAuthentication {
                    address,
                    cause: message,
                },
                // On Windows, the NTLM library reports a challenge that it cannot read in this way.
                _ if matches!(
                    kind,
                    std::io::ErrorKind::InvalidData | std::io::ErrorKind::InvalidInput
                ) && self.uses_ntlm() =>
                {
                    Failure::WindowsAuthentication {
                        address,
                        cause: message,
                    }
                }
                _ => Failure::HandshakeEnded {
                    address,
                    cause: message,
                },
            },
            DriverError::Protocol(cause) if cause.contains("encryption level") => {
                Failure::NoEncryption { address }
            }
            DriverError::Protocol(cause) => Failure::NotSqlServer {
                address,
                cause: cause.into_owned(),
            },
            // What remains comes from the NTLM library.
            other => Failure::WindowsAuthentication {
                address,
                cause: other.to_string(),
            },
        }
    }
}
