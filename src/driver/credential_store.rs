//! The system's credential store: Credential Manager, the keychain, or the Secret Service of a Linux desktop.

use std::sync::Arc;

#[cfg(target_os = "macos")]
use apple_native_keyring_store::keychain::Store;
use keyring_core::api::CredentialStoreApi;
use keyring_core::{Entry, Error};
#[cfg(windows)]
use windows_native_keyring_store::Store;
#[cfg(all(unix, not(target_os = "macos")))]
use zbus_secret_service_keyring_store::Store;

use super::failure::Failure;
use crate::config::Secret;
use crate::sync::off_thread;

const SERVICE: &str = "mssql-mcp";
/// Windows keeps at most 1,280 UTF-16 units in an entry, and a refresh token can be longer. A full entry is continued
/// in the next.
const ENTRY_CHARACTERS: usize = 1_200;

pub async fn read(name: &str) -> Result<Option<Secret>, Failure> {
    with_entries(name, |entries| {
        let mut text = String::new();
        for number in 1.. {
            let part = match entries.at(number)?.get_password() {
                Err(Error::NoEntry) => break,
                found => found?,
            };
            text.push_str(&part);
            if part.chars().count() != ENTRY_CHARACTERS {
                break;
            }
        }
        Ok((!text.is_empty()).then(|| text.into()))
    })
    .await
}

pub async fn write(name: &str, secret: &Secret) -> Result<(), Failure> {
    let characters: Vec<char> = secret.reveal().chars().collect();
    with_entries(name, move |entries| {
        let mut number = 1;
        for part in characters.chunks(ENTRY_CHARACTERS) {
            entries.at(number)?.set_password(&String::from_iter(part))?;
            number += 1;
        }
        // An earlier secret may have been longer.
        loop {
            match entries.at(number)?.delete_credential() {
                Err(Error::NoEntry) => return Ok(()),
                deleted => deleted?,
            }
            number += 1;
        }
    })
    .await
}

struct Entries {
    store: Arc<Store>,
    name: String,
}

impl Entries {
    fn at(&self, number: usize) -> Result<Entry, Error> {
        match number {
            1 => self.store.build(SERVICE, &self.name, None),
            _ => self
                .store
                .build(SERVICE, &format!("{} #{number}", self.name), None),
        }
    }
}

/// The store may wait for its user to unlock it.
async fn with_entries<T: Send + 'static>(
    name: &str,
    work: impl FnOnce(Entries) -> Result<T, Error> + Send + 'static,
) -> Result<T, Failure> {
    let name = name.to_owned();
    let outcome = off_thread(move || {
        let store = Store::new()?;
        work(Entries { store, name })
    });
    outcome.await.map_err(|error| Failure::NoCredentialStore {
        cause: error.to_string(),
    })
}
