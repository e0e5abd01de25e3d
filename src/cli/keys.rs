//! Ed25519 keys in PEM files.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context as _, Result, anyhow};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey as _, EncodePrivateKey as _, EncodePublicKey as _, KeypairBytes,
};

use super::home::file_error;
use crate::model::Invalid;

pub fn read(path: &Path) -> Result<SigningKey, Invalid> {
    let pem = fs::read_to_string(path).map_err(|error| file_error(path, &error))?;
    SigningKey::from_pkcs8_pem(pem.trim_start_matches('\u{feff}').trim()).map_err(|_| {
        let advice = "make one with `openssl genpkey -algorithm ed25519`";
        Invalid(format!("{} is not an unencrypted Ed25519 private key; {advice}", path.display()))
    })
}

/// A new one is saved without its public half, which older OpenSSL cannot read.
pub fn read_or_create(path: &Path) -> Result<SigningKey> {
    if !path.try_exists()? {
        let pair = KeypairBytes { secret_key: generate()?.to_bytes(), public_key: None };
        let pem = pair.to_pkcs8_pem(LineEnding::LF).map_err(|error| anyhow!("{error}"))?;
        match crate::durable::create(path, &pem) {
            // Of two processes that get here together, one key is kept and both use it.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => {
                made.with_context(|| path.display().to_string())?;
                super::output::tell(&format!("made a new signing key, {}", path.display()));
            }
        }
    }
    Ok(read(path)?)
}

pub fn generate() -> Result<SigningKey> {
    Ok(SigningKey::from_bytes(&crate::store::random()?))
}

pub fn public_pem(key: &SigningKey) -> Result<String> {
    key.verifying_key().to_public_key_pem(LineEnding::LF).map_err(|error| anyhow!("{error}"))
}
