//! Settings of the HTTP transport.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::{Host, Url};
use uuid::Uuid;

use super::login::{Secret, read_secret};
use super::section::Section;
use crate::error::{Error, Result};

const MIN_TOKEN_LENGTH: usize = 16;
const DEFAULT_PORT: u16 = 3333;
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Debug, Clone, PartialEq)]
pub struct HttpSettings {
    pub address: SocketAddr,
    pub token: Option<Secret>,
    pub oauth: Option<OAuthSettings>,
    /// Where clients reach this server, when a reverse proxy stands in front.
    pub base_url: Option<Url>,
    /// Host names accepted beside loopback and the base URL's.
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct OAuthSettings {
    pub issuer: String,
    /// A token must be for one of these.
    pub audiences: Vec<String>,
    /// Clients are told to ask for these. A token must have those that stand for a permission.
    pub scopes: Vec<String>,
    /// The claim that names the caller.
    pub user_claim: String,
}

impl OAuthSettings {
    fn read(section: &Section) -> Result<Option<Self>> {
        let is_safe =
            |text: &str| is_safe_to_fetch(&Url::parse(text).ok()?).then(|| text.to_owned());
        let issuer = section
            .own("oauth_issuer")
            .parsed("an https:// URL", is_safe)?;
        let mut audiences = section.own("oauth_audience").list()?.unwrap_or_default();
        // Entra ID writes a client's ID in lower case.
        let ids = audiences.iter().filter(|it| Uuid::try_parse(it).is_ok());
        let ids: Vec<String> = ids.map(|it| it.to_lowercase()).collect();
        audiences.extend(ids);
        let scopes = section.own("oauth_scopes").list()?.unwrap_or_default();
        let user_claim = section.own("oauth_user_claim").text()?;
        match issuer {
            Some(issuer) if !audiences.is_empty() => Ok(Some(Self {
                issuer,
                audiences,
                scopes: scopes
                    .iter()
                    .flat_map(|it| it.split_whitespace())
                    .map(str::to_owned)
                    .collect(),
                user_claim: user_claim.unwrap_or_else(|| "sub".to_owned()),
            })),
            None if audiences.is_empty() && scopes.is_empty() && user_claim.is_none() => Ok(None),
            _ => Err(Error::invalid(
                "OAuth needs both an issuer and an audience.",
                "Set MCP_OAUTH_ISSUER and MCP_OAUTH_AUDIENCE.",
            )),
        }
    }
}

/// Whether nobody on the network can change what comes back.
pub fn is_safe_to_fetch(url: &Url) -> bool {
    let is_local = url.host().is_some_and(|host| is_loopback(&host.to_owned()));
    url.scheme() == "https" || (url.scheme() == "http" && is_local)
}

pub fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

impl HttpSettings {
    pub fn needs_token(&self) -> bool {
        self.token.is_some() || self.oauth.is_some()
    }

    /// Returns `None` if the transport is stdio.
    pub(super) fn read(section: &Section) -> Result<Option<Self>> {
        let transports: [(&[&str], bool); 2] = [
            (&["stdio"], false),
            (&["http", "sse", "streamable-http"], true),
        ];
        let is_http = section
            .own("transport")
            .choice(&transports)?
            .unwrap_or(false);
        // These are looked up even for stdio, since that is what makes their names known.
        let host = section.own("http_host");
        let port = section.own("http_port");
        let token = section.own("http_token");
        let token_file = section.own("http_token_file");
        let base_url = section.own("base_url");
        let hosts = section.own("http_allowed_hosts");
        let origins = section.own("http_allowed_origins");
        let oauth = OAuthSettings::read(section)?;
        if !is_http {
            return Ok(None);
        }
        let ip = host
            .parsed("an IP address, such as 127.0.0.1 or 0.0.0.0", parse_ip)?
            .unwrap_or(LOOPBACK);
        let from_file = match token_file.text()? {
            Some(path) => Some(read_secret(path.as_ref())?.into()),
            None => None,
        };
        let token = token.text()?.map(Secret::from).or(from_file);
        let base_url = base_url.parsed("an http:// or https:// URL", parse_web_url)?;
        check_token(token.as_ref(), ip, oauth.is_some())?;
        let port = port.number(0..=u16::MAX)?.unwrap_or(DEFAULT_PORT);
        Ok(Some(Self {
            address: SocketAddr::new(ip, port),
            token,
            oauth,
            base_url,
            allowed_hosts: hosts.list()?.unwrap_or_default(),
            allowed_origins: origins.list()?.unwrap_or_default(),
        }))
    }
}

/// Any address but loopback needs a token, and a token must be too long to guess.
fn check_token(token: Option<&Secret>, ip: IpAddr, has_oauth: bool) -> Result<()> {
    let message = match token {
        None if !ip.is_loopback() && !has_oauth => {
            format!("Listening on {ip} needs a bearer token.")
        }
        Some(token) if token.reveal().len() < MIN_TOKEN_LENGTH => {
            format!("The HTTP token is shorter than {MIN_TOKEN_LENGTH} characters.")
        }
        _ => return Ok(()),
    };
    let hint = "Set MCP_HTTP_TOKEN or MCP_HTTP_TOKEN_FILE. `openssl rand -hex 32` makes one.";
    Err(Error::invalid(message, hint))
}

fn parse_ip(text: &str) -> Option<IpAddr> {
    if text == "localhost" {
        return Some(LOOPBACK);
    }
    text.trim_matches(['[', ']']).parse().ok()
}

fn parse_web_url(text: &str) -> Option<Url> {
    // People give the address that their clients are given.
    let base = text.trim_end_matches('/').strip_suffix("/mcp");
    let url = base.and_then(|base| Url::parse(base).ok());
    let url = url.or_else(|| Url::parse(text).ok())?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}
