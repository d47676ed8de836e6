//! Tokens that this machine can get by itself: from the Azure CLI, or as its managed identity.

use std::ffi::OsStr;
use std::sync::Arc;

use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, Executor, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId,
};

use super::authority::{Token, cloud_of};
use crate::driver::failure::Failure;
use crate::driver::program;

pub async fn from_azure_cli(host: &str, tenant: Option<String>) -> Result<Token, Failure> {
    let options = AzureCliCredentialOptions {
        tenant_id: tenant,
        executor: Some(Arc::new(OwnExecutor)),
        ..Default::default()
    };
    token_of(AzureCliCredential::new(Some(options)), host).await
}

pub async fn from_managed_identity(host: &str, client: Option<String>) -> Result<Token, Failure> {
    let options = ManagedIdentityCredentialOptions {
        user_assigned_id: client.map(UserAssignedId::ClientId),
        ..Default::default()
    };
    token_of(ManagedIdentityCredential::new(Some(options)), host).await
}

/// The credential is new each time, since it would keep even a token that the server has refused.
async fn token_of(
    credential: azure_core::Result<Arc<impl TokenCredential>>,
    host: &str,
) -> Result<Token, Failure> {
    let (_, scope) = cloud_of(host);
    let credential = credential.map_err(token_failure)?;
    let token = credential.get_token(&[scope], None).await;
    let token = token.map_err(token_failure)?;
    Ok(Token {
        secret: token.token.secret().into(),
        expires: Some(token.expires_on.unix_timestamp()),
    })
}

/// A network that is down says nothing about the identity, so it must not start a cooldown.
fn token_failure(error: azure_core::Error) -> Failure {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    let is_network = causes.into_iter().any(|cause| cause.is::<reqwest::Error>());
    if is_network || *error.kind() == ErrorKind::Connection {
        Failure::TokenServiceUnreachable {
            cause: error.to_string(),
        }
    } else {
        Failure::NoToken {
            cause: error.to_string(),
        }
    }
}

/// The library's own would give `az` our stdin, and leave it running after a cancel.
#[derive(Debug)]
struct OwnExecutor;

#[async_trait::async_trait]
impl Executor for OwnExecutor {
    async fn run(
        &self,
        program: &OsStr,
        arguments: &[&OsStr],
    ) -> std::io::Result<std::process::Output> {
        program::run(program, arguments).await
    }
}
