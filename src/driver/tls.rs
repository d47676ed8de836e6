//! Which certificates to trust.

use std::path::Path;

use tiberius::{Config, EncryptionLevel};

use super::failure::Failure;
use crate::config::{Encryption, Network};

pub(super) fn configure(
    config: &mut Config,
    link: &Network,
    encryption: Encryption,
    host: &str,
) -> Result<(), Failure> {
    config.encryption(match encryption {
        Encryption::Required => EncryptionLevel::Required,
        Encryption::Strict => EncryptionLevel::Strict,
        Encryption::LoginOnly => EncryptionLevel::Off,
        Encryption::None => EncryptionLevel::NotSupported,
    });
    config.hostname_in_certificate(link.host_name_in_certificate.as_deref().unwrap_or(host));
    if link.trusts_any_certificate {
        config.trust_cert();
        return Ok(());
    }
    if let Some(path) = &link.ca_file {
        config.trust_cert_ca_bundle(read_ca_file(path)?);
    }
    // OpenSSL does not look in the keychain, where a company's CA is installed.
    #[cfg(target_os = "macos")]
    for root in rustls_native_certs::load_native_certs().certs {
        config.trust_cert_ca_bundle(root.to_vec());
    }
    Ok(())
}

/// PEM or DER, whatever the file is called.
fn read_ca_file(path: &Path) -> Result<Vec<u8>, Failure> {
    let bytes = std::fs::read(path).map_err(|error| Failure::CaFile {
        path: path.display().to_string(),
        cause: error.to_string(),
    })?;
    // PowerShell saves text as UTF-16. DER is not text, and stays as it is.
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.as_bytes().to_vec()),
        (_, _, true) => Ok(bytes),
    }
}
