//! HTTP for backends: where a credential may go, what a failure says about delivery, limits and caching.

mod cache;
mod reply;

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use url::Url;

pub use self::reply::Reply;
use super::Settings;
use super::secret::{Missing, Secret};
use crate::card::clock::Clock;
use crate::model::Invalid;
use crate::model::time::Time;
use crate::net::{self, IN_THE_CLEAR, is_loopback, is_private};
use crate::queue::now;

const MOST_REDIRECTS: usize = 5;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The request never left.
    #[error("{0}")]
    Unreachable(String),
    #[error("it limits the rate of requests; the next try is at {}", Clock::local(now()).time(*.0))]
    Limited(Time),
    /// The secret is missing or was not accepted.
    #[error("{0}")]
    Denied(String),
    /// A status from 400 to 499: the backend did not act.
    #[error("it answered {0}: {1}")]
    Refused(u16, String),
    /// The answer cannot be put into a form that the backend takes.
    #[error("{0}")]
    Unsendable(String),
    /// The backend may have acted: it answered with a server error or with nonsense.
    #[error("{0}")]
    Garbled(String),
    /// The backend may have acted: no whole answer came.
    #[error("{0}")]
    Lost(String),
}

/// How a backend wants its secret.
pub struct Scheme {
    pub header: HeaderName,
    pub prefix: &'static str,
    /// The backend may need none.
    pub optional: bool,
    pub headers: &'static [(&'static str, &'static str)],
}

pub struct Http {
    base: Url,
    scheme: Scheme,
    secret: Secret,
    /// Looked up once, and again after it has been refused.
    known_secret: tokio::sync::Mutex<Option<std::result::Result<String, Missing>>>,
    /// For plain HTTP on loopback, and for everything else.
    clients: [OnceCell<Client>; 2],
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    limited_until: Time,
    cache: cache::Cache<Reply>,
}

/// What goes in the credential header.
#[derive(Clone, Copy)]
pub enum Proof<'a> {
    Secret,
    /// Something that the secret was exchanged for.
    Token(&'a str),
    None,
}

impl Scheme {
    pub const BEARER: Self =
        Self { header: header::AUTHORIZATION, prefix: "Bearer ", optional: false, headers: &[] };
}

impl Http {
    pub fn new(settings: &Settings, scheme: Scheme) -> std::result::Result<Self, Invalid> {
        let (base, secret) = (settings.url()?, settings.secret()?);
        let goes_without = scheme.optional && matches!(secret, Secret::Keyring { .. });
        if !goes_without && !is_private(&base) {
            return Err(Invalid(IN_THE_CLEAR.into()));
        }
        let known_secret = tokio::sync::Mutex::new(settings.trial_secret.clone().map(Ok));
        Ok(Self {
            base,
            scheme,
            secret,
            known_secret,
            clients: Default::default(),
            memory: Mutex::default(),
        })
    }

    /// Each step is percent-encoded, so that a backend's own text cannot change the path.
    pub fn url(&self, steps: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(steps);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn get(&self, url: Url) -> Result<Reply> {
        self.send(Method::GET, url, None, Proof::Secret).await
    }

    /// `None` for extra material that does not exist, is forbidden or is too much for the backend.
    /// A card keeps that gap, so a failure that may be passing is tried again.
    pub async fn get_extra(&self, url: Url) -> Result<Option<Reply>> {
        for pause in [0, 100, 400] {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            match self.get(url.clone()).await {
                Err(Fault::Garbled(_)) => {}
                Err(Fault::Refused(..)) => break,
                other => return other.map(Some),
            }
        }
        Ok(None)
    }

    pub async fn post(&self, url: Url, body: &Value) -> Result<Reply> {
        self.send(Method::POST, url, Some(body), Proof::Secret).await
    }

    /// The secret itself, for a backend that exchanges it for a token.
    pub async fn secret(&self) -> Result<String> {
        self.look_up_secret().await.map_err(|missing| Fault::Denied(missing.to_string()))
    }

    /// So that the next request picks up whatever has been stored since.
    pub async fn forget_secret(&self) {
        *self.known_secret.lock().await = None;
    }

    async fn look_up_secret(&self) -> std::result::Result<String, Missing> {
        /// Long enough to answer a keyring's prompt.
        const PATIENCE: Duration = Duration::from_secs(60);
        let mut known = self.known_secret.lock().await;
        if let Some(secret) = &*known {
            return secret.clone();
        }
        let source = self.secret.clone();
        let read = tokio::time::timeout(PATIENCE, spawn_blocking(move || source.read())).await;
        let silent = || {
            Err(Missing::Unreadable(format!(
                "{} did not give its secret within a minute",
                self.secret.describe()
            )))
        };
        let secret = read.ok().and_then(std::result::Result::ok).unwrap_or_else(silent);
        let lasts =
            secret.is_ok() || self.scheme.optional && matches!(secret, Err(Missing::NotStored(_)));
        *known = lasts.then(|| secret.clone());
        secret
    }

    /// A request with a body follows only the redirects that keep its method and its origin.
    pub async fn send(
        &self,
        method: Method,
        mut url: Url,
        body: Option<&Value>,
        proof: Proof<'_>,
    ) -> Result<Reply> {
        let credential = self.credential(proof).await?;
        let limited_until = self.memory().limited_until;
        if now() < limited_until {
            return Err(Fault::Limited(limited_until));
        }
        for _ in 0..=MOST_REDIRECTS {
            let at_home = url.origin() == self.base.origin();
            let reply =
                self.exchange(&method, &url, body, credential.as_ref().filter(|_| at_home)).await?;
            let Some(next) = reply.redirect(&url) else { return self.judge(reply).await };
            let keeps_method = matches!(reply.status.as_u16(), 307 | 308);
            if !(next.origin() == self.base.origin() && (body.is_none() || keeps_method)
                || body.is_none() && is_private(&next))
            {
                // Only the origin is named: such links can carry secrets of their own.
                let why = format!(
                    "it redirects to {}, which is not followed; check its url",
                    next.origin().ascii_serialization()
                );
                return Err(Fault::Garbled(why));
            }
            url = next;
        }
        Err(Fault::Garbled(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    async fn credential(&self, proof: Proof<'_>) -> Result<Option<HeaderValue>> {
        let secret = match proof {
            Proof::None => return Ok(None),
            Proof::Token(token) => token.to_owned(),
            Proof::Secret => match self.look_up_secret().await {
                Err(Missing::NotStored(_)) if self.scheme.optional => return Ok(None),
                other => other.map_err(|missing| Fault::Denied(missing.to_string()))?,
            },
        };
        if !is_private(&self.base) {
            return Err(Fault::Denied(IN_THE_CLEAR.into()));
        }
        let mut value = HeaderValue::try_from(format!("{}{}", self.scheme.prefix, secret.trim()))
            .map_err(|_| {
            Fault::Denied("the secret holds characters that a header cannot carry".into())
        })?;
        value.set_sensitive(true);
        Ok(Some(value))
    }

    async fn exchange(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
        credential: Option<&HeaderValue>,
    ) -> Result<Reply> {
        let mut headers = HeaderMap::new();
        headers.extend(credential.map(|value| (self.scheme.header.clone(), value.clone())));
        for (name, value) in self.scheme.headers {
            headers.insert(*name, HeaderValue::from_static(value));
        }
        let cached = self.memory().cache.get(url, now()).filter(|_| body.is_none());
        headers
            .extend(cached.as_ref().and_then(Reply::etag).map(|tag| (header::IF_NONE_MATCH, tag)));
        let mut request =
            self.client(url).await?.request(method.clone(), url.clone()).headers(headers);
        if let Some(body) = body {
            request = request.json(body);
        }
        let reply = Reply::receive(request).await?;
        match cached {
            Some(cached) if reply.status == StatusCode::NOT_MODIFIED => return Ok(cached),
            _ if body.is_some()
                || credential.is_none()
                || reply.status != StatusCode::OK
                || reply.etag().is_none() => {}
            _ => self.memory().cache.put(url, reply.clone(), reply.size(), now()),
        }
        Ok(reply)
    }

    async fn judge(&self, reply: Reply) -> Result<Reply> {
        if let Some(until) = reply.limited_until(now()) {
            self.memory().limited_until = until;
            return Err(Fault::Limited(until));
        }
        let status = reply.status.as_u16();
        if reply.status.is_success() {
            return Ok(reply);
        }
        let mut known = self.known_secret.lock().await;
        // Some servers repeat what they were sent.
        let message = match known.as_ref() {
            Some(Ok(secret)) => reply.message().replace(secret.as_str(), "(secret)"),
            _ => reply.message(),
        };
        let message = crate::model::clip(&message, 300);
        // Whatever was stored since is picked up by the next request.
        let secret = known.take_if(|secret| status == 401 || status == 403 && secret.is_err());
        Err(match (status, secret) {
            (401 | 403, Some(Err(missing))) => {
                Fault::Denied(format!("it answered {status}, and {missing}"))
            }
            (401, _) => {
                Fault::Denied(format!("it answered 401: {message}; {}", self.secret.remedy()))
            }
            (400..=499, _) => Fault::Refused(status, message),
            _ => Fault::Garbled(format!("it answered {status}: {message}")),
        })
    }

    async fn client(&self, url: &Url) -> Result<&Client> {
        let plain = url.scheme() == "http" && is_loopback(url);
        // One client serves every other address, so it is set up as for the backend's own.
        let mut model = if plain { url.clone() } else { self.base.clone() };
        let _ = model.set_scheme(if plain { "http" } else { "https" });
        // Off this thread, because it reads the system's certificates.
        let build = move || {
            let builder = net::client_for(&model).read_timeout(Duration::from_secs(15));
            builder.timeout(Duration::from_secs(120)).build().map_err(|error| net::cause(&error))
        };
        let built =
            || async { spawn_blocking(build).await.unwrap_or_else(|error| Err(error.to_string())) };
        self.clients[usize::from(!plain)].get_or_try_init(built).await.map_err(Fault::Unreachable)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }
}

/// `None` for what does not exist.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Fault::Refused(404 | 410, _)) => Ok(None),
        other => other.map(Some),
    }
}
