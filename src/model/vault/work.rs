//! One call with a credential, as an action. Nothing that could send the secret elsewhere gets through here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{Credential, Destination};
use crate::model::clip;

const LARGEST_BODY: usize = 8 << 20;

/// These could change where a request goes or what it does, unseen by policy and the card.
const REDIRECTING: [&str; 12] = [
    "connection",
    "content-length",
    "destination",
    "expect",
    "forwarded",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-host",
    "x-original-url",
    "x-rewrite-url",
];
const REDIRECTING_STARTS: [&str; 5] =
    ["proxy-", "x-forwarded-", "x-http-host", "x-http-method", "x-method-override"];
/// These could have an echo of the secret come back in a form that cannot be found.
const DISGUISING: [&str; 3] = ["accept-charset", "accept-encoding", "range"];

#[derive(Debug, Clone, PartialEq)]
pub enum Work {
    Http(HttpRequest),
    /// Text for the remote user's shell.
    Ssh(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

impl Work {
    pub const SSH: &str = "ssh.exec";

    /// The params that say exactly what would be sent, or why it may not be.
    pub fn params(&self, credential: &Credential) -> Result<Value, String> {
        let Credential { name, destination, .. } = credential;
        let mut params = match (self, destination) {
            (Self::Http(request), Destination::Http { origin, header }) => {
                json!(request.as_sent(origin, header.as_deref())?)
            }
            (Self::Ssh(command), Destination::Ssh { .. })
                if command.trim().is_empty()
                    || command.len() > 64 << 10
                    || command.contains('\0') =>
            {
                return Err("a command must be 1 to 65,536 bytes, with no NUL".into());
            }
            (Self::Ssh(command), Destination::Ssh { .. }) => json!({"command": command}),
            (Self::Http(_), _) => return Err(format!("{name} is an SSH key; use `yeanay ssh`")),
            (Self::Ssh(_), _) => return Err(format!("{name} is for HTTP; use `yeanay http`")),
        };
        params["credential"] = name.as_str().into();
        Ok(params)
    }

    /// What approved params ask for. A reviewer may have edited them, so they are checked again.
    pub fn of(params: &Value, credential: &Credential) -> Result<Self, String> {
        let mut own = params.clone();
        own.as_object_mut().map(|fields| fields.remove("credential"));
        let work = match params["command"].as_str() {
            Some(command) => Self::Ssh(command.to_owned()),
            None => Self::Http(serde_json::from_value(own).map_err(|_| "it is not a request")?),
        };
        (work.params(credential)? == *params)
            .then_some(work)
            .ok_or_else(|| "as edited, it would not be sent exactly as it is shown".into())
    }

    pub fn is_all_in_outline(&self) -> bool {
        match self {
            Self::Http(HttpRequest { method, url, headers, body }) => {
                headers.is_empty() && body.is_none() && self.outline() == format!("{method} {url}")
            }
            Self::Ssh(command) => self.outline() == *command,
        }
    }

    /// For a run's card. It leaves out a query, which may hold a secret of the agent's own.
    pub fn outline(&self) -> String {
        match self {
            Self::Http(HttpRequest { method, url, .. }) => {
                clip(&format!("{method} {}", url.split('?').next().unwrap_or_default()), 300)
            }
            Self::Ssh(command) => clip(command, 300),
        }
    }
}

impl HttpRequest {
    fn as_sent(&self, origin: &str, own_header: Option<&str>) -> Result<Self, String> {
        let method = self.method.to_ascii_uppercase();
        if !(1..=20).contains(&method.len())
            || !method.bytes().all(|byte| byte.is_ascii_uppercase())
            || ["CONNECT", "TRACE", "TRACK"].contains(&&*method)
        {
            return Err("that method cannot be used with a credential".into());
        }
        // Parsers differ on these, and the text is not repeated, since it may hold a password.
        let is_plain =
            !self.url.contains(|c: char| c == '\\' || c.is_control() || c.is_whitespace());
        let mut url = Url::parse(&self.url)
            .ok()
            .filter(|_| is_plain)
            .ok_or(format!("the url is not a plain web address; it must start with {origin}"))?;
        if self.url.split('/').nth(2).is_none_or(|authority| {
            authority.split(['?', '#']).next().is_some_and(|part| part.contains('@'))
        }) || !url.username().is_empty()
            || url.password().is_some()
        {
            return Err("the url may hold no user or password".into());
        }
        let own = url.origin().ascii_serialization();
        if own != origin || !url.as_str().starts_with(origin) {
            return Err(format!(
                "this credential goes only to {origin}, and not to {}",
                clip(&own, 100)
            ));
        }
        url.set_fragment(None);
        let mut seen = Vec::new();
        for (name, value) in &self.headers {
            // Some servers read an underscore as a hyphen.
            let key = name.to_ascii_lowercase().replace('_', "-");
            let problem =
                if !is_header_name(name) || value.contains(|c: char| c.is_control() && c != '\t') {
                    "is not a header that can be sent"
                } else if key
                    == own_header.unwrap_or("authorization").to_ascii_lowercase().replace('_', "-")
                {
                    "is where the server puts the credential"
                } else if REDIRECTING.contains(&&*key)
                    || REDIRECTING_STARTS.iter().any(|start| key.starts_with(start))
                {
                    "could send the request elsewhere, so only the server sets it"
                } else if DISGUISING.contains(&&*key) {
                    "could hide an echo of the credential, so it cannot be set"
                } else if seen.contains(&key) {
                    "is given twice; join its values"
                } else {
                    seen.push(key);
                    continue;
                };
            return Err(format!("the header {:?} {problem}", clip(name, 60)));
        }
        if self.body.as_ref().is_some_and(|body| body.len() > LARGEST_BODY)
            || self.headers.len() > 100
        {
            return Err("a request may have at most 8 MiB of body and 100 headers".into());
        }
        Ok(Self { method, url: url.into(), ..self.clone() })
    }
}

pub fn is_header_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(url: &str) -> Result<String, String> {
        let request = HttpRequest {
            method: "get".into(),
            url: url.into(),
            headers: BTreeMap::new(),
            body: None,
        };
        request.as_sent("https://api.example.com", None).map(|request| request.url)
    }

    #[test]
    fn only_the_credentials_own_origin_passes_and_the_card_has_what_is_sent() {
        assert_eq!(
            sent("HTTPS://API.example.com:443/a/../b?q=a@b#c").unwrap(),
            "https://api.example.com/b?q=a@b"
        );
        for url in [
            "http://api.example.com/",
            "https://api.example.com:444/",
            "https://api.example.com./",
            "https://api.example.com.example.net/",
            "https://api.example.com@example.net/",
            "https://user@api.example.com/",
            "https://@api.example.com/",
            "https://api.example.com\\@example.net/",
            "https://example.net#@api.example.com/",
            "https://аpi.example.com/",
            "https://api.exam\tple.com/",
            "blob:https://api.example.com/a",
            "//api.example.com/",
        ] {
            assert!(sent(url).is_err(), "{url}");
        }
    }
}
