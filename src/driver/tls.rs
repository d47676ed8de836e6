//! Which certificates to trust.

use std::path::Path;

use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use tiberius::{Config, EncryptionLevel};

use super::failure::Failure;
use crate::config::{Encryption, Network};

pub(super) struct Trust {
    /// The one that the certificate must have.
    pub name: String,
    /// Besides the system's, in DER form. `None` accepts any certificate.
    pub more_roots: Option<Vec<Vec<u8>>>,
}

impl Trust {
    pub fn of(link: &Network, host: &str) -> Result<Self, Failure> {
        let name = link.host_name_in_certificate.as_deref().unwrap_or(host);
        let more_roots = match link.trusts_any_certificate {
            true => None,
            false => Some(more_roots(link)?),
        };
        Ok(Self {
            name: name.to_owned(),
            more_roots,
        })
    }

    pub fn configure(self, config: &mut Config, encryption: Encryption) {
        config.encryption(match encryption {
            Encryption::Required => EncryptionLevel::Required,
            Encryption::Strict => EncryptionLevel::Strict,
            Encryption::LoginOnly => EncryptionLevel::Off,
            Encryption::None => EncryptionLevel::NotSupported,
        });
        config.hostname_in_certificate(self.name);
        let Some(roots) = self.more_roots else {
            return config.trust_cert();
        };
        for root in roots {
            config.trust_cert_ca_bundle(root);
        }
    }
}

fn more_roots(link: &Network) -> Result<Vec<Vec<u8>>, Failure> {
    let mut roots = Vec::new();
    if let Some(path) = &link.ca_file {
        roots = read_ca_file(path)?;
    }
    // OpenSSL does not look in the keychain, where a company's CA is installed.
    #[cfg(target_os = "macos")]
    for root in rustls_native_certs::load_native_certs().certs {
        roots.push(root.to_vec());
    }
    Ok(roots)
}

/// PEM or DER, whatever the file is called.
fn read_ca_file(path: &Path) -> Result<Vec<Vec<u8>>, Failure> {
    let unusable = |cause: String| Failure::CaFile {
        path: path.display().to_string(),
        cause,
    };
    let bytes = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
    // PowerShell saves text as UTF-16.
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let mut roots = Vec::new();
    for root in CertificateDer::pem_slice_iter(text.as_bytes()) {
        roots.push(root.map_err(|error| unusable(error.to_string()))?.to_vec());
    }
    if roots.is_empty() {
        roots.push(bytes);
    }
    Ok(roots)
}
