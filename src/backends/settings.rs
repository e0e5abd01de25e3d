//! One `[[backends]]` entry of `config.toml`.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::secret::Secret;
use super::{PRODUCTS, Product};
use crate::model::Invalid;
use crate::model::digest::Digest;
use crate::model::time::Period;
use crate::queue::Client;

#[derive(Clone, PartialEq, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Backend")]
pub struct Settings {
    pub name: String,
    pub kind: String,
    url: Option<String>,
    pub(super) poll: Option<Period>,
    #[serde(default)]
    pub(super) policy_decides: bool,
    /// Shown on cards, for backends that do not name an environment themselves.
    pub(super) environment: Option<String>,
    secret_env: Option<String>,
    secret_command: Option<Vec<String>>,
    /// Used in place of the stored secret, while `login` tries a new one.
    #[serde(skip)]
    pub trial_secret: Option<String>,
    /// The keys that belong to its kind.
    #[serde(flatten)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    own: toml::Table,
}

impl Settings {
    /// A team server joins the console as a queue of its own, and is not mirrored.
    pub fn is_server(&self) -> bool {
        self.kind.trim().eq_ignore_ascii_case("yeanay")
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if self.is_server() { self.client().map(drop) } else { super::Mirror::new(self).map(drop) }
    }

    pub fn client(&self) -> Result<Client, Invalid> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Nothing {}
        self.check_name()?;
        self.options::<Nothing>()?;
        let (secret, trial) = (self.secret()?, self.trial_secret.clone());
        let token = move || {
            trial.clone().map_or_else(|| secret.read(), Ok).map_err(|missing| missing.to_string())
        };
        Client::new(Some(&self.name), self.url()?, std::sync::Arc::new(token))
    }

    pub fn product(&self) -> Result<&'static Product, Invalid> {
        let wanted = self.kind.trim().replace('_', "-");
        PRODUCTS.into_iter().find(|product| product.kind.eq_ignore_ascii_case(&wanted)).ok_or_else(
            || {
                let kinds = PRODUCTS.map(|product| product.kind).join(", ");
                Invalid(format!("the kind {:?} is not one of {kinds}, yeanay", self.kind))
            },
        )
    }

    pub fn url(&self) -> Result<Url, Invalid> {
        let example = "write it like https://HOST or http://127.0.0.1:2024";
        let text = self.url.as_deref().or(if self.is_server() {
            None
        } else {
            self.product()?.default_url
        });
        let text = text.ok_or_else(|| Invalid(format!("url is missing; {example}")))?;
        let url = crate::net::web_address(text)?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(Invalid(
                "url may hold no user, password or query; use `yeanay login` for secrets".into(),
            ));
        }
        Ok(url)
    }

    pub fn secret(&self) -> Result<Secret, Invalid> {
        Ok(match (&self.secret_env, self.secret_command.as_deref()) {
            (None, None) => Secret::in_keyring(&self.name, &self.url()?),
            (Some(variable), None) if variable.starts_with("yeanay_") => {
                return Err(Invalid(
                    "secret_env takes the name of a variable, and this is a token itself".into(),
                ));
            }
            (Some(variable), None) => Secret::Variable(variable.clone()),
            (None, Some([program, arguments @ ..])) => {
                Secret::Command(program.clone(), arguments.to_vec())
            }
            (None, Some([])) => {
                return Err(Invalid(
                    "secret_command is empty; list a program and its arguments".into(),
                ));
            }
            (Some(_), Some(_)) => {
                return Err(Invalid("it has both secret_env and secret_command; keep one".into()));
            }
        })
    }

    pub(super) fn options<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        let secret = ["token", "password", "secret", "api_key"]
            .into_iter()
            .find(|key| self.own.contains_key(*key));
        if let Some(key) = secret {
            return Err(Invalid(format!(
                "secrets do not belong in this file; remove `{key}` and run `yeanay login {}`, or use secret_env or secret_command",
                self.name
            )));
        }
        self.own.clone().try_into().map_err(|error| {
            let hint = ", or a key of every backend: url, environment, poll, policy_decides, secret_env, secret_command. \
                Other settings go above the first [[backends]]";
            let is_own_key = self.own.keys().any(|key| error.message().starts_with(&format!("unknown field `{key}`")));
            Invalid(format!("{}{}", error.message(), if is_own_key { hint } else { "" }))
        })
    }

    /// Changes with anything that could give the same item another card.
    pub(super) fn stamp(&self) -> String {
        let Self { url, policy_decides, environment, own, .. } = self;
        Digest::of_json(&serde_json::json!([
            env!("CARGO_PKG_VERSION"),
            url,
            policy_decides,
            environment,
            own
        ]))
        .short()
    }

    pub(super) fn check_name(&self) -> Result<(), Invalid> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=40).contains(&self.name.len()) || !self.name.bytes().all(allowed) {
            return Err(Invalid("a name is 1 to 40 ASCII letters, digits and . _ -".into()));
        }
        if self.name.eq_ignore_ascii_case("local") {
            return Err(Invalid("`local` is the name of your own queue; choose another".into()));
        }
        Ok(())
    }
}
