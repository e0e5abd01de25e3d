//! Approval systems that hold their own pending work.
//!
//! Each implements [`Backend`], which only translates. Everything that they share is in
//! [`Mirror`]: paging, back-off, health, the outbox, and finding out what became of an answer.

mod airflow;
mod github;
mod hcp_terraform;
mod http;
mod langgraph;
mod mirror;
pub mod secret;
mod settings;

use async_trait::async_trait;
use serde_json::Value;

pub use self::http::Fault;
use self::http::Result;
pub use self::mirror::{Mirror, Mirrors};
pub use self::settings::Settings;
use crate::model::Invalid;
use crate::model::mirrored::{Call, Request};
use crate::model::time::{Period, Time};

pub const PRODUCTS: [&Product; 4] =
    [&langgraph::PRODUCT, &airflow::PRODUCT, &github::PRODUCT, &hcp_terraform::PRODUCT];

pub struct Product {
    /// In `config.toml`.
    pub kind: &'static str,
    pub name: &'static str,
    pub default_url: Option<&'static str>,
    /// Its word for a place.
    place: &'static str,
    /// What `login` asks for.
    pub secret: &'static str,
    pub poll: Period,
    /// How many places may be read at once.
    pub reads_at_once: usize,
    /// Checks the settings. It does no I/O.
    connect: fn(&Settings) -> std::result::Result<Box<dyn Backend>, Invalid>,
}

/// A *place* is what the backend reads in one go, such as a thread or a run, written as text that
/// only the backend takes apart. A place holds any number of requests.
#[async_trait]
trait Backend: Send + Sync {
    /// One page of the places where something waits. `page` is the last page's `next`.
    async fn list(&self, page: Option<&str>) -> Result<Listing>;

    /// What waits at a place right now, and what can be done about it. A place that no longer
    /// exists has no requests.
    async fn read(&self, place: &str) -> Result<Reading>;

    /// Sends the answer to a request that was just read, exactly once.
    async fn deliver(&self, place: &str, request: &Request, answer: &Answer) -> Result<()>;

    /// What has become of a request, and of the answer if one was sent.
    async fn confirm(&self, asked: &Asked<'_>) -> Result<Fate>;
}

#[derive(Debug, Default)]
struct Listing {
    /// Each with a stamp that changes whenever the place should be read again.
    places: Vec<(String, String)>,
    /// What is stuck and takes no decision.
    troubles: Vec<String>,
    next: Option<String>,
}

#[derive(Debug, Default)]
struct Reading {
    requests: Vec<Request>,
    /// The backend is at work there, and takes no answer until it has finished.
    busy: bool,
    /// Why it is listed and has nothing to answer, if that needs someone's attention.
    trouble: Option<String>,
}

#[derive(Debug)]
struct Answer {
    /// Names this answer at the backend, so that it can be found after a lost reply.
    id: String,
    by: String,
    /// One for each call.
    verdicts: Vec<Verdict>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    /// `params` are the approved ones, with their secrets when they are to be sent.
    Approve { params: Value, edited: bool },
    /// `why` is for the agent: the reason and the message, never the note.
    Reject { params: Value, why: String },
}

#[derive(Debug)]
struct Asked<'a> {
    place: &'a str,
    request: &'a str,
    at: Time,
    /// The answer, and the request's memo when it was sent.
    sent: Option<(&'a Answer, &'a Value)>,
}

#[derive(Debug, PartialEq)]
enum Fate {
    /// There is no sign of any answer.
    Unanswered,
    /// Our answer is in the backend's own queue.
    Queued,
    /// Our answer took effect, and the backend is acting on it.
    Underway,
    Succeeded(String),
    Failed(String),
    /// Another answer took effect.
    Elsewhere {
        by: Option<String>,
        verdict: String,
    },
    /// It ended with no answer, or can no longer be looked up.
    Gone(String),
}

impl Reading {
    fn of(requests: impl IntoIterator<Item = Request>) -> Self {
        Self { requests: requests.into_iter().collect(), ..Self::default() }
    }
}

impl Answer {
    /// For backends whose requests have one call.
    fn verdict(&self) -> Result<&Verdict> {
        match self.verdicts.as_slice() {
            [verdict] => Ok(verdict),
            _ => Err(Fault::Unsendable("this backend takes one decision at a time".into())),
        }
    }

    /// For backends that keep a comment with each review.
    fn comment(&self) -> Result<String> {
        /// Long comments are reported to make GitHub refuse a review.
        const LONGEST: usize = 400;
        let words = match self.verdict()? {
            Verdict::Approve { .. } => format!("Approved by {}", self.by),
            Verdict::Reject { why, .. } => crate::model::clip(why, LONGEST),
        };
        Ok(format!("{words} {}", self.mark()))
    }

    fn mark(&self) -> String {
        format!("[yeanay {}]", self.id)
    }
}

impl Verdict {
    fn params(&self) -> &Value {
        match self {
            Self::Approve { params, .. } | Self::Reject { params, .. } => params,
        }
    }

    fn is_approval(&self) -> bool {
        matches!(self, Self::Approve { .. })
    }
}

/// Shows the call, and takes neither decision on it.
fn undecidable(call: &mut Call, why: &str) {
    (call.brief.cannot_approve, call.brief.cannot_reject) = (Some(why.into()), Some(why.into()));
    call.editable.clear();
}

/// A policy type made from a backend's own names, which may hold any character.
fn type_name(parts: &[&str]) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || "._-:/".contains(c) { c } else { '_' };
    parts.join(".").chars().map(allowed).take(128).collect()
}

/// A backend's time, or now if it gives none that can be read.
fn time(text: Option<&str>) -> Time {
    text.and_then(|text| text.parse().ok()).unwrap_or_else(crate::queue::now)
}

/// A string field, or the empty string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A backend's name for something, in one of our sentences.
fn named(name: &str) -> String {
    crate::card::text::name(&crate::model::clip(name, 120)).into_owned()
}
