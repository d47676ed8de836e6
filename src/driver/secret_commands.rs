//! The user's own programs that print a password or a token.

use std::time::Duration;

use jsonwebtoken::dangerous::insecure_decode_claims;
use tokio::time::timeout;

use super::entra::Token;
use super::failure::Failure;
use super::program;
use crate::config::Secret;

/// Long enough for someone to unlock a vault.
pub const UNLOCKING_TIME: Duration = Duration::from_secs(120);

/// What a command printed, or why it failed. Its output is never shown: it could be the secret.
async fn output_of(command: &[String]) -> Result<String, String> {
    let name = &command[0];
    let output = program::run(name, &command[1..]).await;
    let output = output.map_err(|error| format!("{name} cannot be started: {error}."))?;
    if !output.status.success() {
        let status = output.status;
        return Err(format!(
            "{name} ended with {status}. Run it by hand to see why."
        ));
    }
    // Text beside the secret may be in the console's code page.
    Ok(encoding_rs::UTF_8.decode(&output.stdout).0.into_owned())
}

/// The password is the first line, as `pass` keeps notes on the others.
pub async fn run_password_command(command: &[String]) -> Result<Secret, Failure> {
    let name = &command[0];
    let no_password = |cause| Failure::NoPassword { cause };
    let seconds = UNLOCKING_TIME.as_secs();
    let printed = timeout(UNLOCKING_TIME, output_of(command))
        .await
        .unwrap_or_else(|_| Err(format!("{name} did not end within {seconds} s.")))
        .map_err(no_password)?;
    match printed.lines().next().unwrap_or_default() {
        "" => Err(no_password(format!("{name} printed none."))),
        line if line.contains(char::REPLACEMENT_CHARACTER) => {
            Err(no_password(format!("{name} did not print it as UTF-8.")))
        }
        line => Ok(line.into()),
    }
}

/// The command prints a token, or JSON that holds one.
pub async fn run_token_command(command: &[String]) -> Result<Token, Failure> {
    let name = &command[0];
    let no_token = |cause: String| Failure::NoToken { cause };
    let printed = output_of(command).await.map_err(no_token)?;
    let json = serde_json::from_str::<serde_json::Value>(&printed).unwrap_or_default();
    let token = json["accessToken"]
        .as_str()
        .or(json["access_token"].as_str())
        .unwrap_or(printed.trim());
    if token.is_empty() || token.contains(char::is_whitespace) {
        return Err(no_token(format!("{name} did not print a token alone.")));
    }
    let claims = insecure_decode_claims::<serde_json::Value>(token).unwrap_or_default();
    Ok(Token {
        secret: token.into(),
        expires: claims["exp"].as_i64(),
    })
}
