//! The certificate authority with which the proxy ends TLS, and the files that make commands trust it.
//!
//! Its key is made afresh by each process and never leaves memory.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::{Variables, lock};

/// By these, programs are told which authorities to trust.
const AUTHORITY_VARIABLES: [&str; 12] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "npm_config_cafile",
    "NPM_CONFIG_CAFILE",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
    "BUNDLE_SSL_CA_CERT",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
];

/// Java's well-known default. It protects nothing, as the store holds only public certificates.
pub const JAVA_STORE_PASSWORD: &str = "changeit";

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Apple's systems refuse a server's certificate that lasts more than 398 days.
const VALID_DAYS: u32 = 390;

pub struct Trust {
    /// Commands can read it.
    pub folder: PathBuf,
    issuer: Issuer<'static, KeyPair>,
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
    /// For real servers. It trusts the user's authorities, and not Oda's.
    pub client: Arc<ClientConfig>,
}

pub fn users_authority_files(variables: &Variables) -> Vec<PathBuf> {
    let named = AUTHORITY_VARIABLES
        .iter()
        .filter_map(|name| variables.get(name));
    let mut files: Vec<PathBuf> = named
        .map(PathBuf::from)
        .filter(|file| file.is_absolute() && file.is_file())
        .collect();
    files.sort();
    files.dedup();
    files
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is small and quick to build"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Trust {
    pub fn new(authority_files: &[PathBuf], folder: PathBuf) -> io::Result<Self> {
        let mut authorities = rustls_native_certs::load_native_certs().certs;
        for file in authority_files {
            authorities.extend(
                CertificateDer::pem_file_iter(file)
                    .into_iter()
                    .flatten()
                    .flatten(),
            );
        }
        authorities.sort_by(|one, other| one.as_ref().cmp(other));
        authorities.dedup();
        let mut roots = RootCertStore::empty();
        // One certificate that cannot be read would make some programs refuse the whole bundle.
        authorities.retain(|authority| roots.add(authority.clone()).is_ok());
        let client = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();

        let key = KeyPair::generate().map_err(io::Error::other)?;
        let mut parameters = parameters_for("Oda sandbox", Vec::new()).map_err(io::Error::other)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        authorities.push(
            parameters
                .self_signed(&key)
                .map_err(io::Error::other)?
                .into(),
        );

        let trust = Self {
            folder,
            issuer: Issuer::new(parameters, key),
            servers: Mutex::default(),
            client: Arc::new(client),
        };
        fs::write(trust.java_store(), java_key_store(&authorities))?;
        fs::write(trust.bundle(), pem_bundle(&authorities))?;
        Ok(trust)
    }

    /// The user's authorities and Oda's.
    pub fn bundle(&self) -> PathBuf {
        self.folder.join("authorities.pem")
    }

    /// The same for Java.
    pub fn java_store(&self) -> PathBuf {
        self.folder.join("authorities.jks")
    }

    pub fn variables(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        AUTHORITY_VARIABLES
            .into_iter()
            .map(|name| (name, self.bundle()))
    }

    /// What the proxy needs to answer for a registry's host.
    pub fn server_for(&self, name: &str) -> io::Result<Arc<ServerConfig>> {
        let mut servers = lock(&self.servers);
        if let Some(server) = servers.get(name) {
            return Ok(server.clone());
        }
        let server = Arc::new(self.new_server(name).map_err(io::Error::other)?);
        servers.insert(name.to_owned(), server.clone());
        Ok(server)
    }

    fn new_server(
        &self,
        name: &str,
    ) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let key = KeyPair::generate()?;
        let mut parameters = parameters_for("A registry, through Oda", vec![name.to_owned()])?;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate without it, from 3.13 on.
        parameters.use_authority_key_identifier_extension = true;
        let certificate = parameters.signed_by(&key, &self.issuer)?;
        Ok(ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.into()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?)
    }
}

fn parameters_for(
    common_name: &str,
    hosts: Vec<String>,
) -> Result<CertificateParams, rcgen::Error> {
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters
        .distinguished_name
        .push(DnType::CommonName, common_name);
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = (SystemTime::now() + DAY * VALID_DAYS).into();
    Ok(parameters)
}

fn pem_bundle(certificates: &[CertificateDer<'_>]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let mut text = String::new();
    for certificate in certificates {
        text += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(BYTES_PER_LINE) {
            BASE64_STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text += "-----END CERTIFICATE-----\n";
    }
    text
}

/// The JKS format, version 2, with only trusted certificates. Java reads no bundle in PEM.
fn java_key_store(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const DIGEST_SALT: &[u8] = b"Mighty Aphrodite";
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();

    let mut store = [MAGIC, VERSION, certificates.len() as u32]
        .map(u32::to_be_bytes)
        .concat();
    for (index, certificate) in certificates.iter().enumerate() {
        let created_ms = 0_u64;
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("authority-{index}")));
        store.extend(created_ms.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }
    let password: Vec<u8> = JAVA_STORE_PASSWORD
        .encode_utf16()
        .flat_map(u16::to_be_bytes)
        .collect();
    let digested = [&password, DIGEST_SALT, &store].concat();
    store.extend_from_slice(
        ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &digested).as_ref(),
    );
    store
}
