//! The digests that stand for what the settings allow.
//!
//! They are stored with each handle in Redis, and replicas of different versions must agree on them. So
//! the texts that they are made from are a part of format 1, and are written out here: no renaming may
//! change them. Add a new right to its text only where it differs from its default. No secret is a part.

use super::address::{Address, Port};
use super::login::{Application, ApplicationProof, Entra, Login, Password, Person};
use super::offer::Offer;
use super::policy::{Access, Policy};
use super::privacy::{LookupRules, Mask, Privacy, Rule};
use crate::identity::Digest;
use crate::json::encode as quoted;

const SECRET: &str = "Secret(SecretBox<str>([REDACTED]))";

pub fn of_tools(offer: &Offer) -> Digest {
    Digest::of_bytes(tools_text(offer).as_bytes())
}

pub fn of_connection(name: &str, address: &Address, login: &Login, policy: &Policy) -> Digest {
    let text = place_text(name, address, login) + &reads_text(policy) + &writes_text(policy);
    Digest::of_bytes(text.as_bytes())
}

fn tools_text(Offer(lists): &Offer) -> String {
    format!("Offer({})", list(lists, |names| list(names, quoted)))
}

fn place_text(name: &str, address: &Address, login: &Login) -> String {
    let Address {
        host,
        port,
        local_pipe,
    } = address;
    let port = match port {
        Port::Number(number) => format!("Number({number})"),
        Port::OfInstance(instance) => format!("OfInstance({})", quoted(instance)),
        #[cfg(windows)]
        Port::Pipe(path) => format!("Pipe({})", quoted(path)),
        #[cfg(windows)]
        Port::LocalDb(instance) => format!("LocalDb({})", quoted(instance)),
    };
    let (name, host, pipe) = (quoted(&name), quoted(host), optional(local_pipe, quoted));
    let login = login_text(login);
    format!("({name}, Address {{ host: {host}, port: {port}, local_pipe: {pipe} }}, {login})")
}

fn login_text(login: &Login) -> String {
    let account = |user, password| {
        format!(
            "{{ user: {}, password: {} }}",
            quoted(user),
            password_text(password)
        )
    };
    match login {
        Login::Sql { user, password } => format!("Sql {}", account(user, password)),
        Login::Windows { user, password } => format!("Windows {}", account(user, password)),
        Login::Integrated { .. } => "Integrated".to_owned(),
        #[cfg(windows)]
        Login::CurrentUserByNtlm => "Integrated".to_owned(),
        Login::Entra(identity) => format!("Entra({})", entra_text(identity)),
        Login::TokenCommand(words) => format!("TokenCommand({})", list(words, quoted)),
        Login::OnBehalfOf(application) => format!("OnBehalfOf({})", application_text(application)),
    }
}

fn entra_text(identity: &Entra) -> String {
    match identity {
        Entra::AzureCli { tenant } => {
            format!("AzureCli {{ tenant: {} }}", optional(tenant, quoted))
        }
        Entra::ManagedIdentity { client } => {
            format!("ManagedIdentity {{ client: {} }}", optional(client, quoted))
        }
        Entra::WorkloadIdentity {
            tenant,
            client,
            token_file,
        } => {
            let (tenant, client) = (quoted(tenant), quoted(client));
            let file = quoted(&token_file.to_string_lossy());
            format!("WorkloadIdentity {{ tenant: {tenant}, client: {client}, token_file: {file} }}")
        }
        Entra::ServicePrincipal(application) => {
            format!("ServicePrincipal({})", application_text(application))
        }
        Entra::Interactive(Person {
            tenant,
            client,
            user,
        }) => {
            let (tenant, client, user) = (quoted(tenant), quoted(client), optional(user, quoted));
            format!("Interactive({tenant}, {client}, {user})")
        }
    }
}

fn application_text(application: &Application) -> String {
    let Application {
        tenant,
        client,
        proof,
    } = application;
    let secret = match proof {
        ApplicationProof::Secret(secret) => password_text(secret),
        ApplicationProof::Certificate(path) => {
            format!("Certificate({})", quoted(&path.to_string_lossy()))
        }
    };
    let (tenant, client) = (quoted(tenant), quoted(client));
    format!("Application {{ tenant: {tenant}, client: {client}, secret: {secret} }}")
}

fn password_text(password: &Password) -> String {
    match password {
        Password::Given(_) => format!("Given({SECRET})"),
        Password::File(path) => format!("File({})", quoted(&path.to_string_lossy())),
        Password::Keyring(name) => format!("Keyring({})", quoted(name)),
        Password::Command(words) => format!("Command({})", list(words, quoted)),
    }
}

fn reads_text(policy: &Policy) -> String {
    let databases = optional(&policy.databases, |names| list(names, quoted));
    let procedures = list(&policy.allowed_procedures, quoted);
    let Privacy {
        denied,
        allowed,
        masks,
        masks_classified,
        lookups,
        key: _,
    } = &policy.privacy;
    let denied = list(denied, rule_text);
    let allowed = list(allowed, |rules| list(rules, rule_text));
    let masks = list(masks, |(rule, mask)| {
        format!("({}, {})", rule_text(rule), mask_text(*mask))
    });
    format!(
        "({databases}, {procedures}, Privacy {{ denied: {denied}, allowed: {allowed}, masks: {masks}, \
         masks_classified: {masks_classified}, key: MaskKey({SECRET}) }})"
    ) + &lookups_text(lookups)
}

fn lookups_text(lookups: &LookupRules) -> String {
    if lookups.listed.is_empty() {
        return String::new();
    }
    let listed = list(&lookups.listed, rule_text);
    let barred = list(&lookups.barred, rule_text);
    format!("({listed}, {barred}, {})", lookups.bars_classified)
}

fn rule_text(rule: &Rule) -> String {
    quoted(&rule.to_string())
}

fn mask_text(mask: Mask) -> &'static str {
    match mask {
        Mask::Token => "Token",
        Mask::Null => "Null",
        Mask::Last4 => "Last4",
        Mask::Domain => "Domain",
        Mask::Year => "Year",
    }
}

fn writes_text(policy: &Policy) -> String {
    let access = match policy.access {
        Access::ReadOnly => "ReadOnly",
        Access::Dml => "Dml",
        Access::Full => "Full",
    };
    let Policy {
        max_write_rows,
        max_confirmed_rows,
        max_result_bytes,
        ..
    } = policy;
    let preview_seconds = policy.preview_lifetime.as_secs();
    format!(
        "({access}, {max_write_rows}, {max_confirmed_rows}, {max_result_bytes}, {preview_seconds}s)"
    )
}

fn list<T>(items: &[T], text_of: impl Fn(&T) -> String) -> String {
    let texts: Vec<String> = items.iter().map(text_of).collect();
    format!("[{}]", texts.join(", "))
}

fn optional<T>(value: &Option<T>, text_of: impl Fn(&T) -> String) -> String {
    match value {
        Some(value) => format!("Some({})", text_of(value)),
        None => "None".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Settings, Sources};

    /// The expected digests are those that version 0.1.0 makes.
    #[test]
    fn the_digests_of_format_1_never_change() {
        let environment = [
            ("HOST", r"db\SALES"),
            ("USER", "ann"),
            ("PASSWORD", "not a part"),
            ("ACCESS_MODE", "dml"),
            ("DATABASES", "Shop,Büro"),
            ("ALLOWED_PROCEDURES", "dbo.*"),
            ("MASK_COLUMNS", "a,b:null,c:last4,d:domain,e:year"),
            ("DENY_TABLES", "hr.*"),
            ("ALLOWED_TABLES", "dbo.*,hr.*"),
            ("TOOLS", "mssql_query,mssql_next_page"),
        ];
        let sources = Sources {
            environment: environment
                .map(|(name, value)| (format!("MSSQL_{name}"), value.to_owned()))
                .into(),
            ..Sources::default()
        };
        let mut settings = Settings::load(&sources).unwrap();
        let mut digests = vec![of_tools(&settings.tools), settings.connections[0].rights()];

        let connection = &mut settings.connections[0];
        connection.address = Address::tcp("db", 1433);
        connection.address.local_pipe = Some(r"\\.\pipe\a".to_owned());
        let text = || "a".to_owned();
        let application = Application {
            tenant: text(),
            client: text(),
            proof: ApplicationProof::Secret(Password::File("a".into())),
        };
        for login in [
            Login::Windows {
                user: text(),
                password: Password::File("a".into()),
            },
            Login::TokenCommand(vec![text(), text()]),
            Login::Entra(Entra::AzureCli { tenant: None }),
            Login::Entra(Entra::ManagedIdentity {
                client: Some(text()),
            }),
            Login::Entra(Entra::WorkloadIdentity {
                tenant: text(),
                client: text(),
                token_file: "a".into(),
            }),
            Login::Entra(Entra::ServicePrincipal(application.clone())),
            Login::OnBehalfOf(application),
        ] {
            connection.login = login;
            digests.push(connection.rights());
        }
        assert_eq!(
            Digest::of(&digests).hex(),
            "3bfd6bc3270839bc2af3e0b8e1d429e9b556d585ce8b2f4fadeccd158db61105"
        );
    }
}
