//! The vault at rest: age messages in the store, and a key that is only ever in a server's memory.

use std::sync::Arc;

use age::secrecy::ExposeSecret as _;
use async_trait::async_trait;
use parking_lot::MutexGuard;
use serde_json::json;

use super::{Attempt, Engine, off_thread};
use crate::model::Invalid;
use crate::model::lifecycle::Refusal;
use crate::model::team::token_name;
use crate::model::vault::{Credential, Destination, Lock, Secret, is_header_name};
use crate::queue::{Error, Keep, NewCredential, Result, now};
use crate::store::{self, Snapshot, VaultKey};
use crate::{net, ssh};

/// What the audit chain's events about the vault are filed under.
pub const VAULT: &str = "vault";
/// 128 MiB for each guess. Left to itself, age would choose by how busy the machine is.
const WORK_FACTOR: u8 = 17;

/// With the count of locks at the time.
pub(super) type Unlocked = (i64, Arc<age::pq::Identity>);

fn damaged(what: &str) -> store::Error {
    store::Error::Damaged(format!("{what} in the vault cannot be read"))
}

impl Engine {
    fn unlocked(&self) -> MutexGuard<'_, Option<Unlocked>> {
        self.shared.unlocked.lock()
    }

    /// It forgets the key if the vault has been locked, by any server.
    pub(super) async fn vault_lock(&self, snapshot: &mut Snapshot) -> Attempt<Lock> {
        let Some(key) = snapshot.vault_key().await? else { return Ok(Lock::Absent) };
        let mut unlocked = self.unlocked();
        unlocked.take_if(|(locks, _)| *locks < key.locks);
        Ok(if unlocked.is_some() { Lock::Unlocked } else { Lock::Locked })
    }

    /// Only after [`Engine::vault_lock`], in the same transaction.
    pub(super) async fn unseal(
        &self,
        snapshot: &mut Snapshot,
        credential: &Credential,
    ) -> Attempt<Secret> {
        let sealed = snapshot.sealed_credential(&credential.name).await?;
        let key =
            self.unlocked().clone().ok_or_else(|| Refusal::Told("the vault is locked".into()))?.1;
        let opened =
            age::decrypt(&*key, &sealed).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        // Or whoever can write to the database could point a secret at a host of their own.
        let secret =
            opened.filter(|(sealed_for, _): &(Credential, Secret)| sealed_for == credential);
        Ok(secret.ok_or_else(|| damaged(&credential.name))?.1)
    }
}

pub(super) async fn existing_key(snapshot: &mut Snapshot) -> Attempt<VaultKey> {
    let absent =
        || Error::NotFound("there is no vault; an admin makes one with `yeanay vault init`".into());
    Ok(snapshot.vault_key().await?.ok_or_else(absent)?)
}

#[async_trait]
impl Keep for Engine {
    async fn create_vault(&self, Secret(passphrase): Secret) -> Result<()> {
        if passphrase.chars().count() < 8 {
            return Err(Invalid(
                "a passphrase needs at least 8 characters; several words are best".into(),
            )
            .into());
        }
        self.attempt(async {
            let key = age::pq::Identity::generate();
            let (recipient, mut lock) =
                (key.to_public().to_string(), age::scrypt::Recipient::new(passphrase.into()));
            lock.set_work_factor(WORK_FACTOR);
            let sealed =
                off_thread(move || age::encrypt(&lock, key.to_string().expose_secret().as_bytes()))
                    .await?;
            let mut tx = self.shared.store.write().await?;
            if tx.vault_key().await?.is_some() {
                return Err(Refusal::Told(
                    "there already is a vault; `yeanay vault unlock` opens it".into(),
                )
                .into());
            }
            tx.create_vault(&recipient, sealed.map_err(std::io::Error::other)?).await?;
            tx.note(VAULT, "vault_created", &self.actor, json!({}), now())?;
            self.commit(tx).await
        })
        .await
    }

    async fn unlock_vault(&self, Secret(passphrase): Secret) -> Result<()> {
        if self.role.is_none() {
            return Err(Invalid("only a running server can be unlocked; set YEANAY_URL, and YEANAY_TOKEN to an admin's token".into()).into());
        }
        self.attempt(async {
            let VaultKey { sealed, locks, .. } =
                existing_key(&mut self.shared.store.read().await?).await?;
            let opened = off_thread(move || {
                let mut key = age::scrypt::Identity::new(passphrase.into());
                key.set_max_work_factor(WORK_FACTOR);
                String::from_utf8(age::decrypt(&key, &sealed).ok()?)
                    .ok()?
                    .parse::<age::pq::Identity>()
                    .ok()
            });
            let (opened, mut tx) = (opened.await?, self.shared.store.write().await?);
            // A lock that came while the passphrase was being tried wins.
            let key = match (opened, existing_key(&mut tx).await?.locks == locks) {
                (None, _) => Err("that is not the vault's passphrase"),
                (_, false) => Err("someone locked the vault meanwhile"),
                (Some(key), true) => Ok(key),
            };
            tx.note(
                VAULT,
                if key.is_ok() { "vault_unlocked" } else { "unlock_refused" },
                &self.actor,
                json!({}),
                now(),
            )?;
            self.commit(tx).await?;
            *self.unlocked() =
                Some((locks, Arc::new(key.map_err(|why| Refusal::Told(why.into()))?)));
            Ok(())
        })
        .await
    }

    async fn credentials(&self) -> Result<(Lock, Vec<Credential>)> {
        self.attempt(async {
            let mut snapshot = self.shared.store.read().await?;
            existing_key(&mut snapshot).await?;
            Ok((self.vault_lock(&mut snapshot).await?, snapshot.credentials().await?))
        })
        .await
    }

    async fn add_credential(&self, new: NewCredential) -> Result<Credential> {
        let NewCredential { name, destination, per_use, secret, replace } = new;
        let (name, destination) = (token_name(&name)?, checked(destination, &secret)?);
        self.attempt(async {
            let (mut tx, now) = (self.shared.store.write().await?, now());
            let recipient: age::pq::Recipient =
                existing_key(&mut tx).await?.recipient.parse().map_err(|_| damaged("the key"))?;
            if tx.delete_credential(&name).await? && !replace {
                return Err(Invalid(format!(
                    "the vault already has {name}; --replace puts this in its place"
                ))
                .into());
            }
            let credential = Credential { name, destination, per_use, added_at: now };
            let sealed =
                age::encrypt(&recipient, json!([credential, secret]).to_string().as_bytes());
            tx.insert_credential(&credential, sealed.map_err(std::io::Error::other)?).await?;
            tx.note(
                VAULT,
                "credential_added",
                &self.actor,
                json!({"credential": credential}),
                now,
            )?;
            self.commit(tx).await?;
            Ok(credential)
        })
        .await
    }

    async fn remove_credential(&self, name: &str) -> Result<()> {
        let name = token_name(name)?;
        self.attempt(async {
            let mut tx = self.shared.store.write().await?;
            if !tx.delete_credential(&name).await? {
                return Err(Error::NotFound(format!(
                    "the vault has no {name}; `yeanay vault list` shows what it has"
                ))
                .into());
            }
            tx.note(VAULT, "credential_removed", &self.actor, json!({"name": name}), now())?;
            self.commit(tx).await
        })
        .await
    }
}

/// In its one spelling, once it and the secret are known to be usable. No error repeats either.
fn checked(
    destination: Destination,
    Secret(secret): &Secret,
) -> std::result::Result<Destination, Invalid> {
    let invalid = |problem: &str| Err(Invalid(problem.into()));
    match destination {
        Destination::Http { origin, header } => match net::web_address(&origin)? {
            url if url.as_str().trim_end_matches('/') != url.origin().ascii_serialization() => {
                invalid(
                    "an origin is only a scheme, host and port, like https://api.example.com; policy can narrow the paths",
                )
            }
            url if !net::is_private(&url) => invalid(net::IN_THE_CLEAR),
            _ if header.as_deref().is_some_and(|name| !is_header_name(name)) => {
                invalid("the header must be a name alone, like X-Api-Key")
            }
            _ if !(6..=8192).contains(&secret.len()) || secret.contains(char::is_control) => {
                invalid("the secret must be one line of 6 to 8,192 bytes")
            }
            url => Ok(Destination::Http { origin: url.origin().ascii_serialization(), header }),
        },
        Destination::Ssh { host, port, user, host_key } => {
            let is_word = |text: &str| {
                (1..=253).contains(&text.len())
                    && text
                        .bytes()
                        .all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte))
            };
            if !is_word(&host) || !is_word(&user) {
                return invalid(
                    "the host and the user are each one word; give the port with --port",
                );
            }
            ssh::private_key(secret)?;
            Ok(Destination::Ssh {
                host: host.to_ascii_lowercase(),
                port,
                user,
                host_key: ssh::host_key(&host_key)?.1,
            })
        }
    }
}
