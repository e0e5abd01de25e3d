//! Issues, lists, revokes and recognises tokens. Only a hash of each secret is stored.

use async_trait::async_trait;
use serde_json::json;

use super::Engine;
use crate::model::Invalid;
use crate::model::digest::Digest;
use crate::model::team::{Token, token_name};
use crate::queue::{Error, Issue, Issued, NewToken, Result, now};
use crate::store;

const PREFIX: &str = "yeanay_";

impl Engine {
    /// The members of policy's groups who have no token that can decide.
    pub async fn members_without_token(&self) -> Result<Vec<String>> {
        let (policy, now) = (self.policy()?, now());
        let mut members = policy.members(&policy.group_names());
        if !members.is_empty() {
            let tokens = self.tokens().await?;
            let decides = |token: &Token| token.role.decides() && token.ending(now).is_none();
            members
                .retain(|name| !tokens.iter().any(|token| token.name == *name && decides(token)));
        }
        Ok(members)
    }

    /// The token with this secret, whether or not it still works.
    pub async fn token_with(&self, secret: &str) -> Result<Option<Token>> {
        let hash = Digest::of(&[secret.as_bytes()]);
        self.attempt(async { Ok(self.shared.store.token_with(hash).await?) }).await
    }
}

#[async_trait]
impl Issue for Engine {
    async fn create_token(
        &self,
        NewToken { name, role, expires_in, replace }: NewToken,
    ) -> Result<Issued> {
        let name = token_name(&name)?;
        self.attempt(async {
            let (mut tx, now) = (self.shared.store.write().await?, now());
            if !replace && tx.token(&name).await?.is_some_and(|old| old.ending(now).is_none()) {
                return Err(Invalid(format!(
                    "{name} already has a token; --replace ends it and makes a new one"
                ))
                .into());
            }
            let secret = format!("{PREFIX}{}", const_hex::encode(store::random::<32>()?));
            let token = Token {
                name,
                role,
                created_at: now,
                expires_at: now + expires_in,
                revoked_at: None,
            };
            tx.save_token(&token, Some(Digest::of(&[secret.as_bytes()]))).await?;
            tx.note(
                &Token::subject(&token.name),
                "token_created",
                &self.actor,
                json!({"token": token}),
                now,
            )?;
            self.commit(tx).await?;
            Ok(Issued { token, secret })
        })
        .await
    }

    async fn tokens(&self) -> Result<Vec<Token>> {
        self.attempt(async { Ok(self.shared.store.read().await?.tokens().await?) }).await
    }

    async fn revoke_token(&self, name: &str) -> Result<Token> {
        let name = token_name(name)?;
        self.attempt(async {
            let (mut tx, now) = (self.shared.store.write().await?, now());
            let unknown =
                || Error::NotFound(format!("{name} has no token; `yeanay token list` shows them"));
            let mut token = tx.token(&name).await?.ok_or_else(unknown)?;
            if token.revoked_at.is_none() {
                token.revoked_at = Some(now);
                tx.save_token(&token, None).await?;
                tx.note(
                    &Token::subject(&name),
                    "token_revoked",
                    &self.actor,
                    json!({"token": token}),
                    now,
                )?;
                self.commit(tx).await?;
            }
            Ok(token)
        })
        .await
    }
}
