//! One HTTP request with a credential: sent once, to one origin, following no redirect.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING,
};
use reqwest::{Client, RequestBuilder};
use url::Url;

use super::{Errand, Sent, Silence, gather};
use crate::model::proposal::Status;
use crate::model::receipt::Receipt;
use crate::model::vault::{Destination, HttpRequest, Work};
use crate::net;
use crate::queue::{HttpAnswer, Output};

/// By origin, since making one reads the system's certificates.
#[derive(Clone, Default)]
pub struct Clients(Arc<Mutex<HashMap<String, Client>>>);

impl Clients {
    fn request(&self, request: HttpRequest, errand: &Errand) -> Option<RequestBuilder> {
        let Destination::Http { origin, header } = errand.destination else { return None };
        let url = Url::parse(&request.url)
            .ok()
            .filter(|url| url.origin().ascii_serialization() == *origin)?;
        let known = self.0.lock().get(origin).cloned();
        // A connection that had lain idle could fail in a way that leaves the outcome unknown.
        let client =
            known.or_else(|| net::client_for(&url).pool_max_idle_per_host(0).build().ok())?;
        self.0.lock().insert(origin.clone(), client.clone());
        let mut headers = HeaderMap::new();
        for (name, value) in &request.headers {
            headers.insert(HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?);
        }
        let (name, prefix) =
            header.as_deref().map_or(("authorization", "Bearer "), |name| (name, ""));
        let mut credential = HeaderValue::try_from(format!("{prefix}{}", errand.secret)).ok()?;
        credential.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).ok()?, credential);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let builder = client
            .request(request.method.parse().ok()?, url)
            .headers(headers)
            .timeout(errand.max_time);
        Some(request.body.into_iter().fold(builder, RequestBuilder::body))
    }
}

pub(super) async fn send(clients: Clients, work: Work, errand: Errand<'_>) -> Sent<HttpAnswer> {
    let request =
        if let Work::Http(request) = work { clients.request(request, &errand) } else { None };
    let request =
        request.ok_or_else(|| Silence::NotSent("the request could not be made".into()))?;
    let mut response = request.send().await.map_err(|error| match error.is_connect() {
        true => Silence::NotSent(format!(
            "{} cannot be reached: {}",
            errand.destination,
            net::cause(&error)
        )),
        false if error.is_timeout() => Silence::Unknown("no answer came in time".into()),
        false => Silence::Unknown(format!("no answer came: {}", net::cause(&error))),
    })?;
    let (status, redactor) = (response.status().as_u16(), errand.redactor);
    let redact = |bytes: &[u8]| String::from_utf8_lossy(&redactor.bytes(bytes)).into_owned();
    let headers = response
        .headers()
        .iter()
        .map(|(name, value)| (redact(name.as_ref()), redact(value.as_bytes())))
        .collect();
    let mut encodings = [CONTENT_ENCODING, TRANSFER_ENCODING]
        .into_iter()
        .flat_map(|name| response.headers().get_all(name));
    let is_encoded = encodings.any(|value| {
        !["identity", "chunked"]
            .iter()
            .any(|plain| value.as_bytes().eq_ignore_ascii_case(plain.as_bytes()))
    });
    let mut bytes = Vec::new();
    let incomplete = loop {
        match response.chunk().await {
            Ok(None) => break None,
            Ok(Some(_)) if is_encoded => {
                break Some("it came compressed, so it could not be checked for the credential");
            }
            Ok(Some(more)) if gather(&mut bytes, &more) => {}
            Ok(Some(_)) => break Some("it is over 16 MiB"),
            Err(_) => break Some("the connection ended before the body did"),
        }
    };
    let body: Output = redactor.output(bytes, incomplete);
    let outcome = match status {
        // A gateway gave up, and cannot know what the service behind it did.
        502 | 504 => return Err(Silence::Unknown(format!("a gateway answered {status}"))),
        ..400 => Status::Committed,
        _ => Status::Failed,
    };
    Ok((
        HttpAnswer { status, headers, body },
        Receipt::saying(outcome, format!("it answered {status}")),
    ))
}
