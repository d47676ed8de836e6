//! How the link to a server is made and secured.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use super::login::Secret;
use super::section::{Section, Setting};
use crate::error::{Error, Result};

const DEFAULT_SOCKS_PORT: u16 = 1080;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    Required,
    /// TDS 8: TLS before anything else.
    Strict,
    /// `Encrypt=false`: the login is encrypted, and the rest only if the server insists.
    LoginOnly,
    /// For servers whose TLS is too old to use at all.
    None,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Network {
    pub encryption: Encryption,
    pub trusts_any_certificate: bool,
    /// Whether that trust follows from `Encrypt=false` alone, and was not asked for.
    pub(super) trust_is_implied: bool,
    pub ca_file: Option<PathBuf>,
    pub host_name_in_certificate: Option<String>,
    pub proxy: Option<Proxy>,
    pub read_only_intent: bool,
    pub multi_subnet_failover: bool,
    pub application_name: String,
    pub language: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Proxy {
    Relay(Relay),
    Ssh(JumpHost),
}

/// What is not given is left to the user's own SSH settings.
#[derive(Debug, Clone, PartialEq)]
pub struct JumpHost {
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
}

/// A SOCKS or an HTTP proxy.
#[derive(Debug, Clone, PartialEq)]
pub struct Relay {
    pub is_socks: bool,
    pub host: String,
    pub port: u16,
    pub login: Option<(String, Secret)>,
}

impl Network {
    pub(super) fn read(section: &Section) -> Result<Self> {
        let encryption = section.inherited("encrypt").choice(&[
            (
                &["true", "yes", "1", "on", "mandatory"],
                Encryption::Required,
            ),
            (
                &["false", "no", "0", "off", "optional"],
                Encryption::LoginOnly,
            ),
            (&["strict"], Encryption::Strict),
            (&["none"], Encryption::None),
        ])?;
        let encryption = encryption.unwrap_or(Encryption::Required);
        let trust = section.inherited("trust_server_certificate");
        let ca = section.inherited("ca_file");
        let ca_file = ca.text()?.map(PathBuf::from);
        if let Some(path) = &ca_file
            && let Err(error) = std::fs::File::open(path)
        {
            return Err(ca.rejected(format!(
                "the path of a certificate file, and this one gives: {error}"
            )));
        }
        // As in Microsoft's drivers, strict always verifies, and `Encrypt=false` does not unless it
        // is asked to.
        let trust_is_implied =
            encryption == Encryption::LoginOnly && trust.flag()?.is_none() && ca_file.is_none();
        let trusts_any_certificate = match (trust.flag()?, &ca_file) {
            (Some(true), Some(_)) => {
                let message = format!("{} contradicts {}.", trust.origin(), ca.origin());
                return Err(Error::invalid(
                    message,
                    "Keep the CA file, which verifies the server, and drop the other.",
                ));
            }
            (Some(true), None) => encryption != Encryption::Strict,
            _ => trust_is_implied,
        };
        let intents: [(&[&str], bool); 2] = [(&["ReadOnly"], true), (&["ReadWrite"], false)];
        Ok(Self {
            encryption,
            trusts_any_certificate,
            trust_is_implied,
            ca_file,
            host_name_in_certificate: section.own("host_name_in_certificate").text()?,
            proxy: Proxy::read(section.inherited("proxy"))?,
            read_only_intent: section
                .inherited("application_intent")
                .choice(&intents)?
                .unwrap_or(false),
            multi_subnet_failover: section
                .inherited("multi_subnet_failover")
                .flag()?
                .unwrap_or(false),
            application_name: section
                .inherited("application_name")
                .text()?
                .unwrap_or_else(|| "mssql-mcp".to_owned()),
            language: section.inherited("language").text()?,
        })
    }

    /// A token opens every server that its identity may use, so an impostor must never get one by
    /// default.
    pub(super) fn withdraw_implied_trust(&mut self) {
        if self.trust_is_implied {
            self.trusts_any_certificate = false;
        }
    }
}

impl Proxy {
    fn read(setting: Setting) -> Result<Option<Self>> {
        let accepts = "socks5://[user:password@]host:port, http://[user:password@]host:port or ssh://[user@]host[:port]";
        setting.parsed(accepts, Self::parse)
    }

    fn parse(text: &str) -> Option<Self> {
        let url = url::Url::parse(text).ok()?;
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        let user = Some(decode(url.username())).filter(|user| !user.is_empty());
        let is_socks = match url.scheme() {
            "socks5" | "socks5h" => true,
            "http" => false,
            "ssh"
                if url.password().is_none()
                    && user.iter().chain([&host]).all(|it| is_plain(it)) =>
            {
                let port = url.port();
                return Some(Self::Ssh(JumpHost { host, port, user }));
            }
            _ => return None,
        };
        let password = decode(url.password().unwrap_or_default());
        Some(Self::Relay(Relay {
            is_socks,
            host,
            port: url.port_or_known_default().unwrap_or(DEFAULT_SOCKS_PORT),
            login: user.map(|user| (user, password.into())),
        }))
    }
}

/// ssh would take a leading `-` for an option, and may put the name into a shell's `ProxyCommand`.
fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || "._-:@\\".contains(c);
    !name.starts_with('-') && name.chars().all(is_allowed)
}
