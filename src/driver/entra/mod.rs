//! Access tokens for Azure SQL, from Entra ID.

mod application;
mod authority;
mod browser;
mod machine;
mod person;

pub(super) use self::application::{ClientProof, for_application, on_behalf_of};
pub(super) use self::authority::{Authority, Token};
pub(super) use self::machine::{from_azure_cli, from_managed_identity};
pub(super) use self::person::renew;
pub use self::person::{Way, sign_in};
