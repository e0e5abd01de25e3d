//! What every HTTP client here shares: where a secret may travel, and no surprises on the way.

use std::time::Duration;

use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

use crate::model::Invalid;

/// It follows no redirect and repeats no request. Unless the url is plain loopback, building it
/// reads the system's certificates.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("yeanay/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(Duration::from_secs(5));
    match (is_loopback(url), url.scheme()) {
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}

/// The text is never repeated in the error, since it may hold a password.
pub fn web_address(text: &str) -> Result<Url, Invalid> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Invalid(
            "url is not a web address; write it like https://HOST or http://127.0.0.1:PORT".into(),
        )
    })
}

pub const IN_THE_CLEAR: &str =
    "its secret would cross the network unencrypted; use an https url, or a tunnel to 127.0.0.1";

/// Whether nobody on the network can read what is sent there.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// The innermost cause. The outer ones name the address, which may hold a secret.
pub fn cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    match causes.last().map(ToString::to_string) {
        Some(cause) if cause.contains("InvalidContentType") => {
            "it does not speak TLS; check whether its url should start with http://".into()
        }
        cause => cause.unwrap_or_else(|| "the request failed".into()),
    }
}
