//! One destination for notices, signed as the Standard Webhooks specification has it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit as _, Mac as _};
use serde::Deserialize;
use sha2::Sha256;
use url::Url;

use crate::model::{Invalid, keywords};
use crate::net;
use crate::queue::now;

keywords! {
    #[derive(Default)]
    Format {
        #[default]
        Json = "json",
        Slack = "slack",
    }
}

/// One `[[webhooks]]` entry of `config.toml`.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookSettings {
    pub name: String,
    url: Option<String>,
    /// For a url that is itself a secret.
    url_env: Option<String>,
    secret_env: Option<String>,
    #[serde(default)]
    format: Format,
    /// With none, it gets every notice.
    #[serde(default)]
    pub groups: Vec<String>,
}

pub struct Webhook {
    pub(super) name: String,
    pub(super) format: Format,
    pub(super) groups: Vec<String>,
    url: Url,
    signer: Option<Hmac<Sha256>>,
    client: reqwest::Client,
}

pub struct Failure {
    pub why: String,
    /// The receiver read it and said no, so more tries are unlikely to help.
    pub is_refusal: bool,
}

impl Webhook {
    pub fn new(settings: WebhookSettings) -> Result<Self, Invalid> {
        let WebhookSettings { name, url, url_env, secret_env, format, groups } = settings;
        let variable = |name: &str| {
            let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            value.ok_or_else(|| Invalid(format!("the variable {name} is not set")))
        };
        let url = match (url, url_env) {
            (Some(url), None) => net::web_address(&url)?,
            (None, Some(name)) => net::web_address(&variable(&name)?)?,
            _ => return Err(Invalid("give it one of url and url_env".into())),
        };
        if !net::is_private(&url) {
            return Err(Invalid(
                "its notices would cross the network unencrypted; use an https url".into(),
            ));
        }
        let signer = match secret_env {
            Some(name) => Some(signer(variable(&name)?.trim())?),
            None if format == Format::Slack => None,
            None => {
                return Err(Invalid(
                    "notices are signed, so name a variable that holds the key with secret_env"
                        .into(),
                ));
            }
        };
        let client = net::client_for(&url).timeout(Duration::from_secs(5)).build();
        let client = client.map_err(|error| Invalid(net::cause(&error)))?;
        Ok(Self { name, format, groups, url, signer, client })
    }

    /// `id` is the same for every try, so a receiver can tell a repeat.
    pub(super) async fn send(&self, id: &str, body: &str) -> Result<(), Failure> {
        let seconds = now().0 / 1000;
        let request = self.client.post(self.url.clone()).header("content-type", "application/json");
        let mut request = request.header("webhook-id", id).header("webhook-timestamp", seconds);
        if let Some(signer) = &self.signer {
            request = request.header("webhook-signature", signature(signer, id, seconds, body));
        }
        match request.body(body.to_owned()).send().await.map(|response| response.status().as_u16())
        {
            Ok(200..300) => Ok(()),
            Ok(status) => Err(Failure {
                why: format!("it answered {status}"),
                is_refusal: status < 500 && ![408, 429].contains(&status),
            }),
            Err(error) => Err(Failure { why: net::cause(&error), is_refusal: false }),
        }
    }
}

/// A secret that starts with `whsec_` is base64; any other is used as it is.
fn signer(secret: &str) -> Result<Hmac<Sha256>, Invalid> {
    let key = secret
        .strip_prefix("whsec_")
        .map_or(Some(secret.into()), |text| BASE64_STANDARD.decode(text).ok());
    let signer = key.and_then(|key| Hmac::new_from_slice(&key).ok());
    signer
        .ok_or_else(|| Invalid("its secret starts with whsec_, and the rest is not base64".into()))
}

fn signature(signer: &Hmac<Sha256>, id: &str, seconds: i64, body: &str) -> String {
    let mac = signer.clone().chain_update(format!("{id}.{seconds}.{body}")).finalize();
    format!("v1,{}", BASE64_STANDARD.encode(mac.into_bytes()))
}
