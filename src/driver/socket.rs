//! One logged-in session with a server.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tiberius::error::Error as DriverError;
use tiberius::{Client, Config, EncryptionLevel};

use super::credentials::Proof;
use super::dial::dial;
use super::failure::Failure;
use super::meter::{Budget, Metered};
use super::output::{Limits, Output};
use super::param::ParamValue;
use super::reader::{self, Reading, SLACK_BYTES};
use super::request::{Body, Request};
use super::tap;
use crate::config::{Address, ConnectionSettings, Encryption, Port};
use crate::error::{Code, Error};

const MAX_REDIRECTS: usize = 4;
/// The largest that SQL Server allows on an encrypted link.
const PACKET_BYTES: u32 = 16_383;
const CANCEL_WAIT: Duration = Duration::from_secs(1);
const OWN_LIMITS: Limits = Limits { max_rows: 10, max_bytes: 1 << 20, max_value_bytes: None };

pub struct Socket {
    client: Client<Metered>,
    budget: Budget,
    is_clean: bool,
    awaits_reply: bool,
    pub server: Arc<Server>,
}

/// What a login led to.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Server {
    pub database: String,
    pub login: Option<String>,
    /// The login's user in this database.
    pub user: Option<String>,
    pub version: Option<String>,
    pub edition: Option<u32>,
}

impl Server {
    /// Azure SQL Database and its kin in Fabric, which have no server-wide views.
    pub fn is_azure_database(&self) -> bool {
        matches!(self.edition, Some(5 | 12))
    }

    pub fn is_azure(&self) -> bool {
        self.is_azure_database() || self.edition == Some(8)
    }

    /// Whether it has what came with that major version and build. Azure says 12.0, and is always current.
    pub fn is_at_least(&self, major: u32, build: u32) -> bool {
        let mut parts = self.version.as_deref().unwrap_or_default().split('.').map(|part| part.parse().unwrap_or(0));
        self.is_azure() || (parts.next().unwrap_or(0), parts.nth(1).unwrap_or(0)) >= (major, build)
    }
}

impl Socket {
    pub async fn open(settings: &ConnectionSettings, database: Option<&str>, proof: &Proof) -> Result<Self, Failure> {
        let (mut address, budget) = (settings.address.clone(), Budget::default());
        for _ in 0..=MAX_REDIRECTS {
            let (stream, port) = dial(&address, &settings.link).await?;
            budget.allow(SLACK_BYTES);
            let config = login_config(settings, &address.host, port, database, proof);
            match Client::connect(config, Metered::new(stream, budget.clone())).await {
                Ok(client) => {
                    let socket = Self { client, budget, is_clean: true, awaits_reply: false, server: Arc::default() };
                    return socket.prepare(settings).await;
                }
                Err(DriverError::Routing { host, port }) => {
                    let host = host.split('\\').next().unwrap_or_default().to_owned();
                    address = Address { host, port: Port::Number(port) };
                }
                Err(error) => return Err(Failure::of_login(error, &address.to_string())),
            }
        }
        let message = format!("{} redirected the login more than {MAX_REDIRECTS} times.", settings.address);
        Err(Error::new(Code::Unavailable, message, "Ask a DBA to check the read-only routing list.").into())
    }

    async fn prepare(mut self, settings: &ConnectionSettings) -> Result<Self, Failure> {
        // TEXTSIZE cuts silently, so it is set just past the point where we cut and say so. It counts UTF-16 bytes.
        let setup = format!(
            "SET LOCK_TIMEOUT {}; SET DEADLOCK_PRIORITY LOW; SET ARITHABORT ON; SET QUOTED_IDENTIFIER ON; SET TEXTSIZE {};
             SELECT DB_NAME() AS [database], SUSER_SNAME() AS login, USER_NAME() AS [user],
                    CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128)) AS version,
                    CAST(SERVERPROPERTY('EngineEdition') AS int) AS edition;",
            settings.policy.lock_timeout.as_millis(),
            2 * settings.policy.max_response_bytes + 16,
        );
        let server = self.batch(&setup, OWN_LIMITS).await?.into_first().typed()?.pop();
        let silent = || {
            Error::new(
                Code::Unavailable,
                format!("{} does not say which database is open.", settings.address),
                "Check the host and port.",
            )
        };
        self.server = Arc::new(server.ok_or_else(silent)?);
        Ok(self)
    }

    /// Whether the next caller may use it: no reply unread, no transaction open, no setting changed.
    pub fn is_clean(&self) -> bool {
        self.is_clean
    }

    pub async fn ping(&mut self) -> bool {
        self.is_clean = false;
        self.is_clean = self.batch("SELECT 1", OWN_LIMITS).await.is_ok();
        self.is_clean
    }

    pub async fn run(&mut self, request: &Request) -> Result<Output, Failure> {
        self.is_clean = false;
        let outcome = match &request.body {
            Body::Call(sql, values) => self.exchange(sql, Some(values), request.limits, request.drains).await,
            Body::Showplan(sql) => self.showplan(sql, request.limits).await,
        };
        if !self.awaits_reply && !request.spoils_socket {
            self.is_clean = match &outcome {
                Ok(_) => true,
                Err(Failure::Lost(_)) => false,
                // Some errors end the batch before its ROLLBACK.
                Err(_) => self.batch("IF @@TRANCOUNT > 0 ROLLBACK", OWN_LIMITS).await.is_ok(),
            };
        }
        outcome
    }

    /// Asks the server to stop. The driver cannot resume after that, so the socket is then to be dropped.
    pub async fn cancel(&mut self) {
        if self.awaits_reply {
            self.budget.allow(SLACK_BYTES);
            let _ = tokio::time::timeout(CANCEL_WAIT, self.client.cancel_query()).await;
        }
    }

    async fn showplan(&mut self, sql: &str, limits: Limits) -> Result<Output, Failure> {
        let no_plans = |cause: &str| {
            let hint = "The query was not sent. Save its plan with another tool, and pass that as `plan_xml`.";
            Error::new(Code::Unsupported, format!("This server does not return execution plans.{cause}"), hint)
        };
        self.batch("SET TEXTSIZE 2147483647", OWN_LIMITS).await?;
        self.batch("SET SHOWPLAN_XML ON", OWN_LIMITS).await.map_err(|failure| match failure {
            Failure::Final(error) if error.code == Code::SqlError && !error.is_number(&[262]) => {
                no_plans(&format!(" {error}")).into()
            }
            other => other,
        })?;
        // Some engines accept the SET and then run what follows.
        if self.batch("SELECT 1", OWN_LIMITS).await?.plans.is_empty() {
            return Err(no_plans("").into());
        }
        self.batch(sql, limits).await
    }

    async fn batch(&mut self, sql: &str, limits: Limits) -> Result<Output, Failure> {
        self.exchange(sql, None, limits, true).await
    }

    /// Sends a plain batch, or with `values` a call of `sp_executesql`, and reads the reply.
    async fn exchange(
        &mut self,
        sql: &str,
        values: Option<&[ParamValue]>,
        limits: Limits,
        drains: bool,
    ) -> Result<Output, Failure> {
        self.awaits_reply = true;
        self.budget.allow(SLACK_BYTES);
        let (reading, tapped) = tap::during(async {
            let values: Option<Vec<_>> = values.map(|values| values.iter().map(ParamValue::for_driver).collect());
            let items = match &values {
                Some(values) => self.client.query(sql, values).await,
                None => self.client.simple_query(sql).await,
            };
            match items {
                Ok(items) => reader::read(items, &self.budget, limits, drains).await,
                Err(error) => Reading::failed(error),
            }
        })
        .await;
        let reading = reading.with(tapped);
        self.awaits_reply = !reading.reached_end;
        reading.outcome
    }
}

fn login_config(settings: &ConnectionSettings, host: &str, port: u16, database: Option<&str>, proof: &Proof) -> Config {
    let (link, mut config) = (&settings.link, Config::new());
    config.host(host);
    config.port(port);
    config.authentication(proof.method.clone());
    config.application_name(&link.application_name);
    config.readonly(link.read_only_intent);
    config.packet_size(PACKET_BYTES);
    config.lossy_utf16_decoding(true);
    // Our own deadlines apply. The driver's would leave the socket unable to send a cancel.
    config.handshake_timeout(None);
    config.command_timeout(None);
    config.encryption(match link.encryption {
        Encryption::Required => EncryptionLevel::Required,
        Encryption::Strict => EncryptionLevel::Strict,
        Encryption::LoginOnly => EncryptionLevel::Off,
        Encryption::None => EncryptionLevel::NotSupported,
    });
    if let Some(database) = database {
        config.database(database);
    }
    if let Some(name) = &link.host_name_in_certificate {
        config.hostname_in_certificate(name);
    }
    match &link.ca_file {
        Some(path) => config.trust_cert_ca(path.display()),
        None if link.trusts_any_certificate => config.trust_cert(),
        None => {}
    }
    config
}
