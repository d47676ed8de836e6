//! Flags, variables and files into one validated value.

mod added;
mod address;
mod change;
mod connection;
mod connection_string;
mod env_file;
mod foreign;
mod http;
mod login;
mod memory;
mod merged;
mod name_list;
mod network;
mod offer;
mod password_hint;
mod policy;
mod printable;
mod privacy;
pub mod rights;
mod role;
mod section;
mod settings;
mod sharing;
mod sources;
mod state;
mod team;
mod team_file;
mod unknown;
mod variables;

pub use address::{Address, Port};
pub use change::Change;
pub use connection::ConnectionSettings;
pub use connection_string::{is_sql_server_url, understood_part};
pub use http::{HttpSettings, OAuthSettings, is_loopback, is_safe_to_fetch};
pub use login::{
    Application, ApplicationProof, Entra, Login, Password, Person, Secret, UnreadableSecret,
    read_secret,
};
pub use network::{Encryption, JumpHost, Network, Proxy, Relay};
pub use offer::Offer;
pub use policy::{Access, LONGEST_WORK_SECONDS, MAX_TIMEOUT_SECONDS, Policy};
pub use printable::printable_variables;
pub use privacy::{Hiding, Mask, MaskKey, Privacy, Rule};
pub use role::{NoRole, Role};
pub use settings::{Reload, Settings};
pub use sources::Sources;
pub use state::State;
pub use team::{DEFAULT_ROWS, Knowledge, NamedQuery, Parameter};
pub use variables::Variables;
