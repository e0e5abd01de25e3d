//! SSH keys as people have them, and one command on one pinned host.

use std::sync::Arc;

use russh::client::{self, Handler};
use russh::keys::{
    Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate,
};
use russh::{Channel, Preferred};

use crate::model::Invalid;

pub fn private_key(text: &str) -> Result<PrivateKey, Invalid> {
    russh::keys::decode_secret_key(text.trim_start_matches('\u{feff}'), None).map_err(|_| {
        Invalid("the secret is not an Ed25519, ECDSA or RSA private key without a passphrase; `ssh-keygen -p` takes one off".into())
    })
}

/// From a `.pub` file, or the first key that `ssh-keyscan` or `known_hosts` lists. Also gives its one spelling.
pub fn host_key(text: &str) -> Result<(PublicKey, String), Invalid> {
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', '@']));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let found = words
        .windows(2)
        .map(|pair| pair.join(" "))
        .find_map(|line| Some((PublicKey::from_openssh(&line).ok()?, line)));
    found.ok_or_else(|| {
        Invalid(
            "the host key is not a line like `ssh-ed25519 AAAA…`, nor a file that has one".into(),
        )
    })
}

struct Pinned(PublicKey);

impl Handler for Pinned {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        Ok(
            matches!(offered, PublicKeyOrCertificate::PublicKey { key, .. } if key.key_data() == self.0.key_data()),
        )
    }
}

/// A session in which nothing has run yet. It lasts as long as `_connection`.
pub struct Session {
    pub channel: Channel<client::Msg>,
    _connection: client::Handle<Pinned>,
}

/// The host must prove that it has the pinned key before the user's key is used at all.
pub async fn connect(
    (host, port): (&str, u16),
    user: &str,
    pinned: &str,
    secret: &str,
) -> Result<Session, String> {
    let (key, pinned) = (
        private_key(secret).map_err(|problem| problem.0)?,
        host_key(pinned).map_err(|problem| problem.0)?.0,
    );
    // A host has several keys, and must offer the kind that is pinned.
    let kinds = match pinned.algorithm() {
        Algorithm::Rsa { .. } => [HashAlg::Sha512, HashAlg::Sha256]
            .map(|hash| Algorithm::Rsa { hash: Some(hash) })
            .into(),
        other => vec![other],
    };
    let mut config = client::Config::default();
    (config.preferred, config.nodelay) =
        (Preferred { key: kinds.into(), ..Preferred::default() }, true);
    let explain = |error| match error {
        russh::Error::UnknownKey | russh::Error::NoCommonAlgo { .. } => {
            "the host does not have the key that is pinned for it".to_owned()
        }
        other => other.to_string(),
    };
    let mut connection =
        client::connect(Arc::new(config), (host, port), Pinned(pinned)).await.map_err(explain)?;
    let hash = match key.algorithm() {
        Algorithm::Rsa { .. } => connection
            .best_supported_rsa_hash()
            .await
            .map_err(explain)?
            .flatten()
            .or(Some(HashAlg::Sha512)),
        _ => None,
    };
    let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
    if !connection.authenticate_publickey(user, key).await.map_err(explain)?.success() {
        return Err(format!("the host does not accept the key for {user}"));
    }
    Ok(Session {
        channel: connection.channel_open_session().await.map_err(explain)?,
        _connection: connection,
    })
}
