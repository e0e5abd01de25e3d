//! The queue, as one small trait for each role, and the engine that implements them on a store.
//!
//! Every `id` may be a unique prefix. Reading or changing a proposal first applies whatever has lapsed,
//! so expiry needs no running process.

pub mod api;
mod client;
mod engine;
mod merged;
mod policy_file;
mod presence;
mod search;
mod track;
mod vault;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::client::{Client, TokenSource};
pub use self::engine::{Clearance, Engine};
pub use self::merged::{Member, Merged};
pub use self::policy_file::PolicyFile;
pub use self::track::{Observation, Parcel, Track};
pub use self::vault::{
    Brokered, HttpAnswer, Keep, NewCredential, NewRun, Output, Oversee, SshAnswer, Use,
};
use crate::model::Invalid;
use crate::model::action::Action;
use crate::model::attestation::Envelope;
use crate::model::audit::Entry;
pub use crate::model::detail::Detail;
use crate::model::digest::Digest;
use crate::model::edit::{Assignment, Change, FieldError};
use crate::model::history::Happening;
use crate::model::latency::{Report, Scope};
use crate::model::lifecycle::Refusal;
use crate::model::proposal::{Proposal, RejectReason, Source};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::team::{Role, Token, Whose};
use crate::model::time::{Period, Retention, Time};
pub use crate::store::{Cursor, PostgresUrl, Row, View};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The request made sense, and the answer is no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error("{0}")]
    NotFound(String),
    /// The caller's token does not allow it.
    #[error("{0}")]
    Forbidden(String),
    /// The queue could not answer.
    #[error("{0}")]
    Unavailable(String),
    /// A change was sent to a server, which may or may not have made it.
    #[error("{0}")]
    Unanswered(String),
}

/// What agents and their gates may do.
#[async_trait]
pub trait Propose: Send + Sync {
    /// Stores the submissions durably, and answers for each in order.
    /// With `hold`, they are withdrawn if this process ends while they wait.
    async fn propose(
        &self,
        source: &Source,
        submissions: Vec<Submission>,
        hold: bool,
    ) -> Result<Vec<Result<Detail>>>;

    async fn status(&self, id: &str) -> Result<Detail>;

    /// Returns once the proposal is no longer pending, or no longer has the digest `unless_still`.
    async fn wait(&self, id: &str, unless_still: Option<Digest>) -> Result<Detail>;

    async fn withdraw(&self, id: &str, why: &str) -> Result<Proposal>;

    /// Uses up the approval if `action` is the approved one. Act only on `Ok`.
    /// With `hold`, the outcome becomes unknown if this process ends before it reports.
    async fn redeem(&self, id: &str, action: Action, hold: bool) -> Result<Proposal>;

    async fn report(&self, id: &str, receipt: Receipt) -> Result<Proposal>;

    /// The type under which policy lists this shell text; otherwise `shell.exec`.
    async fn type_of_command(&self, script: &str) -> Result<String>;

    /// Gives a proposal one more name for [`Propose::take`], like its source's `call`.
    async fn link(&self, id: &str, call: Digest) -> Result<()>;

    /// The proposal with this name, if it is waiting for its result. A name serves once.
    async fn take(&self, call: Digest) -> Result<Option<Detail>>;
}

/// What a process that runs checks may do, besides reading the proposal.
#[async_trait]
pub trait Attest: Send + Sync {
    async fn attach(&self, id: &str, envelope: Envelope) -> Result<Detail>;
}

/// What reviewers may do. They propose too: recoveries.
#[async_trait]
pub trait Review: Propose + Oversee {
    async fn page(&self, query: &Query) -> Result<Page>;

    /// With `since`, from earlier totals, it also counts what is new since then.
    async fn totals(&self, since: Option<Moment>) -> Result<Totals>;

    /// Gets a view ready to be filtered, so that the first key is as quick as the rest.
    async fn prepare_filter(&self, view: View) -> Result<()>;

    async fn proposal(&self, id: &str) -> Result<Proposal>;

    /// Unlike [`Propose::status`], includes the private note.
    async fn detail(&self, id: &str) -> Result<Detail>;

    /// Oldest first.
    async fn timeline(&self, id: &str) -> Result<Vec<Happening>>;

    async fn latency(&self, scope: Scope) -> Result<Report>;

    /// Notes that the card alone was not enough.
    async fn raw_opened(&self, id: &str) -> Result<Proposal>;

    /// Returns the queue's version as soon as it differs from `seen`.
    async fn watch(&self, seen: Version) -> Result<Version>;

    /// Claims or renews. The claim also ends with this process.
    async fn claim(&self, id: &str, lasts: Period, take_over: bool) -> Result<Proposal>;

    async fn release(&self, id: &str) -> Result<Proposal>;

    /// The other reviewers who may decide it.
    async fn colleagues(&self, id: &str) -> Result<Vec<String>>;

    /// Claims it for a colleague.
    async fn hand_over(&self, id: &str, to: &str, lasts: Period) -> Result<Proposal>;

    /// What [`Review::edit`] would do, without doing it.
    async fn preview(&self, id: &str, seen: Digest, assignments: &[Assignment]) -> Result<Preview>;

    async fn edit(&self, id: &str, seen: Digest, assignments: &[Assignment]) -> Result<Proposal>;

    /// It stays pending if it needs a second reviewer.
    async fn approve(&self, id: &str, seen: Digest) -> Result<Proposal>;

    async fn reject(
        &self,
        id: &str,
        seen: Option<Digest>,
        rejection: Rejection,
    ) -> Result<Proposal>;
}

/// Going through a whole view, as far as the caller may see it.
#[async_trait]
pub trait Browse: Send + Sync {
    /// The next rows of a view. None are left when the answer is empty.
    async fn list(&self, view: View, whose: Whose, after: Option<Cursor>) -> Result<Vec<Row>>;

    /// The contents of rows just listed.
    async fn expand(&self, rows: &[Cursor]) -> Result<Vec<Detail>>;
}

/// Upkeep of the queue as a whole.
#[async_trait]
pub trait Administer: Send + Sync {
    /// The number and hash of the last audit event.
    async fn chain_end(&self) -> Result<(i64, Digest)>;

    /// The next audit events. None are left when the answer is empty.
    async fn events(&self, after: i64) -> Result<Vec<Entry>>;

    /// Erases the contents of a proposal that has ended, from the store and its files.
    async fn purge(&self, id: &str, why: &str) -> Result<Proposal>;

    /// Says how many it purged.
    async fn purge_older_than(&self, retention: Retention) -> Result<usize>;

    /// Draws approved proposals that are open to this person's second look. Also says how many are.
    async fn sample(&self, count: usize, window: Option<Period>) -> Result<(Vec<String>, usize)>;

    async fn second_look(&self, id: &str, agrees: bool, note: Option<String>) -> Result<Proposal>;

    /// What would become of a submission now. Nothing is stored.
    async fn explain(&self, submission: Submission) -> Result<Detail>;
}

/// The keeping of a team's tokens.
#[async_trait]
pub trait Issue: Send + Sync {
    async fn create_token(&self, token: NewToken) -> Result<Issued>;

    async fn tokens(&self) -> Result<Vec<Token>>;

    async fn revoke_token(&self, name: &str) -> Result<Token>;
}

/// One whole queue, in this process or on a server.
pub trait Queue: Review + Browse + Attest + Administer + Issue + Keep {}

impl<Q: Review + Browse + Attest + Administer + Issue + Keep> Queue for Q {}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    pub expires_in: Period,
    /// End the token that has this name now.
    #[serde(default)]
    pub replace: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Issued {
    pub token: Token,
    /// It is given only this once.
    pub secret: String,
}

/// Grows with every change to a queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub i64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Query {
    pub view: View,
    pub whose: Whose,
    pub filter: String,
    pub anchor: Anchor,
    /// How many rows to give on each side of the anchor.
    pub reach: usize,
}

/// The row that a page is centred on. Past the end means the last row.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    Index(usize),
    /// That row, or the one after it if it has left.
    Row(Cursor),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Page {
    pub rows: Vec<Row>,
    /// The index of the first row.
    pub offset: usize,
    /// The index of the anchor.
    pub anchor: usize,
    /// How many rows the view has after filtering.
    pub total: usize,
    /// No row held the filter's words, so these only hold their letters.
    pub loose: bool,
}

impl Page {
    /// Where a page lies, before it has its rows.
    pub fn around(anchor: usize, total: usize, reach: usize) -> Self {
        let anchor = anchor.min(total.saturating_sub(1));
        Self { rows: Vec::new(), offset: anchor.saturating_sub(reach), anchor, total, loose: false }
    }

    /// How many rows it has room for.
    pub fn length(&self, reach: usize) -> usize {
        self.anchor - self.offset + reach + 1
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub pending: usize,
    pub over_budget: usize,
    pub oldest: Option<Time>,
    pub as_of: Moment,
    pub since: Option<Moment>,
    /// Of those pending, how many have arrived and how many have gone over budget since then.
    pub arrived: usize,
    pub went_over: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    /// How many proposals the queue had ever taken.
    pub proposals: i64,
    pub time: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    pub reason: RejectReason,
    pub message: Option<String>,
    /// For reviewers only.
    pub note: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub digest: Digest,
    pub changes: Vec<Change>,
}

pub fn now() -> Time {
    Time(chrono::Utc::now().timestamp_millis())
}
