//! A backend's whole answer, and what its headers and error bodies say.

use std::sync::Arc;

use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{Fault, Result};
use crate::model::json::{self, MAX_BYTES};
use crate::model::time::{Period, Time};
use crate::net::cause;

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Arc<[u8]>,
}

impl Reply {
    pub(super) async fn receive(request: RequestBuilder) -> Result<Self> {
        let fault = |error: reqwest::Error| match error.is_connect() || error.is_builder() {
            true => Fault::Unreachable(format!("it cannot be reached: {}", cause(&error))),
            false => Fault::Lost(format!("its answer did not arrive: {}", cause(&error))),
        };
        let (mut response, mut body) = (request.send().await.map_err(fault)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(fault)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BYTES {
                return Err(Fault::Garbled(format!(
                    "its answer is over the limit of {} MiB",
                    MAX_BYTES >> 20
                )));
            }
        }
        Ok(Self {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: body.into(),
        })
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            // serde's own message can quote the body, and so a secret.
            Fault::Garbled(format!(
                "its answer is not the JSON expected (at line {}, column {}); check the backend's url and kind",
                error.line(),
                error.column()
            ))
        })
    }

    /// Why the body's values would not survive being read and written again, if they would not.
    pub fn inexactness(&self) -> Option<String> {
        json::parse(&self.body).err().map(|error| error.problem)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The `rel="next"` address of a `Link` header.
    pub fn next_link(&self) -> Option<&str> {
        let mut links = self.header("link")?.split('<').filter_map(|link| link.split_once('>'));
        links.find(|(_, relation)| relation.contains("rel=\"next\"")).map(|(address, _)| address)
    }

    pub(super) fn size(&self) -> usize {
        self.body.len()
    }

    pub(super) fn etag(&self) -> Option<HeaderValue> {
        self.headers.get(header::ETAG).cloned()
    }

    pub(super) fn redirect(&self, from: &Url) -> Option<Url> {
        from.join(self.header("location").filter(|_| self.status.is_redirection())?).ok()
    }

    /// When to try again, if this answer is a rate limit.
    pub(super) fn limited_until(&self, now: Time) -> Option<Time> {
        /// Above this, `x-ratelimit-reset` is a time (GitHub), not a wait (HCP Terraform).
        const LONGEST_WAIT: Period = Period::minutes(24 * 60);
        let seconds =
            |name| Some(Period((self.header(name)?.trim().parse::<f64>().ok()? * 1000.0) as i64));
        let exhausted = self.header("x-ratelimit-remaining") == Some("0");
        let says_so = || {
            exhausted
                || self.header("retry-after").is_some()
                || self.message().contains("rate limit")
        };
        if !(self.status == StatusCode::TOO_MANY_REQUESTS
            || self.status == StatusCode::FORBIDDEN && says_so())
        {
            return None;
        }
        let reset = seconds("x-ratelimit-reset").and_then(|reset| match reset > LONGEST_WAIT {
            true => exhausted.then(|| Time(reset.0) - now),
            false => Some(reset),
        });
        let wait = seconds("retry-after").or(reset).unwrap_or(Period::minutes(1));
        Some(now + wait.clamp(Period::seconds(1), Period::minutes(60)))
    }

    /// The words of an error body, in any of the shapes that backends use.
    pub(super) fn message(&self) -> String {
        fn gather<'a>(value: &'a Value, words: &mut Vec<&'a str>) {
            match value {
                Value::String(text) => words.push(text),
                Value::Array(items) => items.iter().for_each(|item| gather(item, words)),
                Value::Object(_) => ["title", "message", "msg", "detail", "errors"]
                    .into_iter()
                    .for_each(|key| gather(&value[key], words)),
                _ => {}
            }
        }
        let (body, mut words) = (self.json().unwrap_or(Value::Null), Vec::new());
        gather(&body, &mut words);
        match words.is_empty() {
            true => self.status.canonical_reason().unwrap_or("no reason given").to_owned(),
            false => words.join(": "),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_has_its_own_way_to_say_wait() {
        let now = Time(1_800_000_000_000);
        let wait = |status, headers: &[(&'static str, &'static str)], body: &str| {
            let headers =
                headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let reply = Reply {
                status: StatusCode::from_u16(status).unwrap(),
                headers: headers.collect(),
                body: body.as_bytes().into(),
            };
            reply.limited_until(now).map(|until| (until - now).0)
        };
        let reset = ("x-ratelimit-reset", "1800000090");
        assert_eq!(wait(403, &[("retry-after", "7"), reset], ""), Some(7000));
        assert_eq!(wait(403, &[("x-ratelimit-remaining", "0"), reset], ""), Some(90_000));
        assert_eq!(wait(403, &[reset], r#"{"message":"a secondary rate limit"}"#), Some(60_000));
        assert_eq!(wait(429, &[("x-ratelimit-reset", "2.25")], ""), Some(2250));
        assert_eq!(
            wait(403, &[("x-ratelimit-remaining", "9"), reset], r#"{"message":"no"}"#),
            None
        );
        assert_eq!(wait(200, &[("x-ratelimit-remaining", "0"), reset], ""), None);
    }
}
