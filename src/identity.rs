//! Who is asking, names that nobody can guess, and digests that stand for a value.

use std::hash::{Hash, Hasher};
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest as _, Sha256};

use crate::sync::locked;

/// Whose call it is. It is part of every key, so that nothing of one caller's can be found by
/// another. Two are equal if their names are.
#[derive(Debug, Clone)]
pub struct Caller {
    name: Arc<str>,
    pub role: Option<Arc<str>>,
    /// What the settings allowed when the call was admitted.
    pub rights: Rights,
    /// Only for a caller who signed in through OAuth.
    pub token: Option<Arc<LatestToken>>,
}

/// A pool outlives the request that opened it, so all of a caller's requests share one of these.
#[derive(Debug)]
pub struct LatestToken {
    token: Mutex<SecretString>,
    /// The claims that Entra ID has found this token to lack, until the client has been told.
    lacking: Mutex<Option<String>>,
}

/// A digest of each thing that the settings allow, in order. What was made under some rights may be
/// used for as long as all of them stand.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights(Arc<[u64]>);

impl Caller {
    /// The person who started this server, and whoever holds its HTTP token.
    pub fn local() -> Self {
        Self::named("local")
    }

    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            role: None,
            rights: Rights::default(),
            token: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_local(&self) -> bool {
        self.name() == "local"
    }

    /// A name that any file system and any store takes, and that no other caller has.
    pub fn safe_name(&self) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let readable: String = self.name.chars().take(40).map(plain).collect();
        let digest = Digest::of_bytes(self.name.as_bytes()).hex();
        format!("{readable}-{}", &digest[..24])
    }
}

impl PartialEq for Caller {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Caller {}

impl Hash for Caller {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Serialize for Caller {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}

impl LatestToken {
    pub fn new(token: SecretString) -> Self {
        Self {
            token: Mutex::new(token),
            lacking: Mutex::default(),
        }
    }

    pub fn get(&self) -> SecretString {
        locked(&self.token).clone()
    }

    pub fn set(&self, token: SecretString) {
        let mut latest = locked(&self.token);
        if latest.expose_secret() != token.expose_secret() {
            *locked(&self.lacking) = None;
        }
        *latest = token;
    }

    pub fn challenge(&self, claims: &str) {
        *locked(&self.lacking) = Some(claims.to_owned());
    }

    pub fn take_challenge(&self) -> Option<String> {
        locked(&self.lacking).take()
    }
}

impl Rights {
    pub fn of(digests: impl Iterator<Item = Digest>) -> Self {
        let mut shortened: Vec<u64> = digests.map(Digest::short).collect();
        shortened.sort_unstable();
        Self(shortened.into())
    }

    pub fn include(&self, earlier: &Self) -> bool {
        let stands = |right| self.0.binary_search(right).is_ok();
        earlier.0.iter().all(stands)
    }
}

pub fn unguessable_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// SHA-256 of a value's JSON. A struct's fields keep their order, so equal values have one encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(crate::json::encode(value).as_bytes())
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn of_stream(mut stream: impl Read) -> io::Result<Self> {
        let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
        loop {
            match stream.read(&mut buffer)? {
                0 => return Ok(Self(hasher.finalize().into())),
                length => hasher.update(&buffer[..length]),
            }
        }
    }

    pub fn hex(self) -> String {
        hex::encode(self.0)
    }

    fn short(self) -> u64 {
        u64::from_le_bytes(*self.0.first_chunk().expect("a digest has 32 bytes"))
    }
}
