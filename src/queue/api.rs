//! The HTTP API as types. The client, the server and the OpenAPI document all read this one table.
//!
//! A `GET` carries its fields in the query, and a `POST` as a JSON body.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{
    Brokered, Cursor, Detail, Error, HttpAnswer, Issued, Moment, NewCredential, NewRun, NewToken,
    Page, Preview, Query, Row, SshAnswer, Totals, Use, View,
};
use crate::model::action::Action;
use crate::model::attestation::Envelope;
use crate::model::audit::Entry;
use crate::model::digest::Digest;
use crate::model::edit::{Assignment, FieldError};
use crate::model::history::Happening;
use crate::model::latency::Report;
use crate::model::lifecycle::Refusal;
use crate::model::mirrored::{Brief, Health};
use crate::model::proposal::{Proposal, RejectReason, Source};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::team::Role::{self, Admin, Agent, Attester, Monitor, Reviewer};
use crate::model::team::{Token, Whose};
use crate::model::time::{Period, Retention};
use crate::model::vault::{Credential, HttpRequest, Lock, Oversight, Run, Secret};
use crate::model::{Invalid, json, keywords};

/// Asks for proposals as this program holds them, and not in their documented form.
pub const RECORD_FORM: &str = "application/vnd.yeanay.record+json";
/// A client's own name for its process. What that holds ends when the server stops hearing it.
pub const SESSION: &str = "yeanay-session";
/// In every answer: the token's name, and how many milliseconds a silent session lasts.
pub const CALLER: &str = "yeanay-caller";
pub const LEASE: &str = "yeanay-lease";
pub const MOST_IN_A_BATCH: usize = 2000;

#[derive(Debug, Clone, Copy)]
pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    /// With none, it needs no token.
    pub roles: &'static [Role],
    pub summary: &'static str,
}

impl Route {
    pub fn is_change(&self) -> bool {
        self.method != "GET"
            && !self.path.starts_with("/v1/console")
            && self.path != KeepSession::ROUTE.path
    }
}

pub trait Call: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send + 'static;
    const ROUTE: Route;
}

const PROPOSERS: &[Role] = &[Agent, Reviewer, Admin];
const READERS: &[Role] = &[Agent, Attester, Reviewer, Admin];
const WATCHERS: &[Role] = &[Attester, Reviewer, Admin];
const ATTESTERS: &[Role] = &[Attester, Admin];
const MONITORS: &[Role] = &[Monitor, Reviewer, Admin];
const DECIDERS: &[Role] = &[Reviewer, Admin];
const AGENTS: &[Role] = &[Agent];
const ADMINS: &[Role] = &[Admin];
const ANYONE: &[Role] = Role::ALL;

macro_rules! calls {
    ($(#[doc = $summary:literal] $method:ident $path:literal, $roles:ident: $name:ident $shape:tt -> $reply:ty;)+) => {
        $(
            calls!(@shape $name $shape);

            impl Call for $name {
                type Reply = $reply;
                const ROUTE: Route =
                    Route { method: stringify!($method), path: $path, roles: $roles, summary: $summary };
            }
        )+
    };
    (@shape $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* }) => {
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($(#[$meta])* pub $field: $type),* }
    };
    (@shape $name:ident ($inner:ty)) => {
        #[derive(Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub $inner);
    };
}

calls! {
    /// Who the token is, and how the server is doing
    GET "/v1/status", ANYONE: GetStatus {} -> Status;
    /// Keep the session in the header Yeanay-Session alive
    POST "/v1/session", PROPOSERS: KeepSession {} -> ();

    /// Propose an action; with a session, it is withdrawn when that ends
    POST "/v1/proposals", PROPOSERS: Submit(Strict<Submission>) -> Detail;
    /// Propose several actions in one commit, as a gate
    POST "/v1/batches", PROPOSERS: SubmitBatch {
        source: Source,
        hold: bool,
        proposals: Vec<(Strict<Submission>, Option<Brief>)>
    } -> Vec<Result<Detail, Problem>>;
    /// List up to 512 proposals; none are left when the answer is empty
    GET "/v1/proposals", READERS: List {
        #[serde(default)] view: View,
        #[serde(default)] whose: Whose,
        after: Option<Cursor>
    } -> Vec<Row>;
    /// Read a proposal
    GET "/v1/proposals/{id}", READERS: Read {} -> Detail;
    /// Wait until it is decided or no longer has this digest; at the timeout it is still pending
    GET "/v1/proposals/{id}/wait", READERS: Wait {
        /// 30s by default, and at most 60s.
        timeout: Option<Period>,
        unless_still: Option<Digest>
    } -> Detail;
    /// Take back a proposal that has not started to run
    POST "/v1/proposals/{id}/withdraw", PROPOSERS: Withdraw { why: Option<String> } -> Proposal;
    /// Use the approval, presenting the action about to run; act only on status 200
    POST "/v1/proposals/{id}/redeem", PROPOSERS: Redeem {
        action: Strict<Action>,
        /// The outcome becomes unknown if the session ends before the report.
        #[serde(default)] hold: bool
    } -> Proposal;
    /// Record what came of a redeemed action
    POST "/v1/proposals/{id}/report", PROPOSERS: SendReport(Receipt) -> Proposal;
    /// Give a proposal a name under which a later hook event can take it
    POST "/v1/proposals/{id}/link", PROPOSERS: Link { call: Digest } -> ();
    /// Use up such a name, and read its proposal if that is waiting for a result
    POST "/v1/calls/take", PROPOSERS: Take { call: Digest } -> Option<Detail>;
    /// The type under which policy lists a shell command
    POST "/v1/commands/type", PROPOSERS: TypeOfCommand { script: String } -> String;
    /// Attach a signed check result
    POST "/v1/proposals/{id}/checks", ATTESTERS: Attach(Envelope) -> Detail;

    /// Claim it, or renew the claim; with a session, the claim also ends with that
    POST "/v1/proposals/{id}/claim", DECIDERS: Claim {
        /// 15m by default.
        lasts: Option<Period>,
        #[serde(default)] take_over: bool
    } -> Proposal;
    /// End your claim
    POST "/v1/proposals/{id}/release", DECIDERS: Release {} -> Proposal;
    /// The other reviewers who may decide it
    GET "/v1/proposals/{id}/colleagues", DECIDERS: Colleagues {} -> Vec<String>;
    /// Claim it for a colleague
    POST "/v1/proposals/{id}/hand-over", DECIDERS: HandOver { to: String, lasts: Option<Period> } -> Proposal;
    /// What an edit would change
    POST "/v1/proposals/{id}/preview", DECIDERS: PreviewEdit { digest: Digest, set: Strict<Assignments> } -> Preview;
    /// Change params, making a new revision with no votes
    POST "/v1/proposals/{id}/edit", DECIDERS: Edit { digest: Digest, set: Strict<Assignments> } -> Proposal;
    /// Approve the revision with this digest; it stays pending if it needs a second reviewer
    POST "/v1/proposals/{id}/approve", DECIDERS: Approve { digest: Digest } -> Proposal;
    /// Reject it
    POST "/v1/proposals/{id}/reject", DECIDERS: Reject {
        reason: RejectReason,
        digest: Option<Digest>,
        /// For the agent.
        message: Option<String>,
        /// For reviewers only.
        note: Option<String>
    } -> Proposal;
    /// Who did what to it, oldest first
    GET "/v1/proposals/{id}/timeline", DECIDERS: Timeline {} -> Vec<Happening>;
    /// Record whether you agree with someone else's approval
    POST "/v1/proposals/{id}/second-look", DECIDERS: SecondLook { agrees: bool, note: Option<String> } -> Proposal;
    /// Erase the contents of a proposal that has ended
    POST "/v1/proposals/{id}/purge", ADMINS: Purge { why: String } -> Proposal;

    /// A proposal's record, without its contents
    GET "/v1/console/proposals/{id}", READERS: Record {} -> Proposal;
    /// Everything that its card shows, with the private note
    GET "/v1/console/proposals/{id}/card", DECIDERS: Card {} -> Detail;
    /// Note that its card alone was not enough
    POST "/v1/console/proposals/{id}/raw", DECIDERS: RawOpened {} -> Proposal;
    /// The contents of up to 32 listed rows
    POST "/v1/console/details", READERS: Expand { rows: Vec<Cursor> } -> Vec<Detail>;
    /// A window of a view around one row
    POST "/v1/console/page", DECIDERS: GetPage(Query) -> Page;
    /// The header's counts
    POST "/v1/console/totals", DECIDERS: GetTotals { since: Option<Moment> } -> Totals;
    /// Get a view ready to be filtered
    POST "/v1/console/filter", DECIDERS: PrepareFilter { view: View } -> ();

    /// Latency against budgets by class, as `stats --json` prints it
    GET "/v1/stats", MONITORS: Stats { window: Option<Period>, #[serde(default)] in_depth: bool } -> Report;
    /// What would become of a proposal now; nothing is stored
    POST "/v1/policy/explain", DECIDERS: Explain(Strict<Submission>) -> Detail;
    /// The number and hash of the last audit event
    GET "/v1/audit/end", DECIDERS: ChainEnd {} -> (i64, Digest);
    /// The next audit events, with their contents in hexadecimal
    GET "/v1/audit/events", ADMINS: Events { after: i64 } -> Vec<Entry>;
    /// Draw approved proposals for a second look; also gives how many could have been drawn
    POST "/v1/audit/sample", DECIDERS: Sample { count: usize, window: Option<Period> } -> (Vec<String>, usize);
    /// Erase the contents of everything that ended longer ago; gives how many
    POST "/v1/audit/purge", ADMINS: PurgeOlder { older_than: Retention } -> usize;

    /// Make the vault; it starts locked
    POST "/v1/vault", ADMINS: CreateVault { passphrase: Secret } -> ();
    /// Unlock it on this server
    POST "/v1/vault/unlock", ADMINS: UnlockVault { passphrase: Secret } -> ();
    /// Lock it on every server
    POST "/v1/vault/lock", DECIDERS: LockVault {} -> ();
    /// Its lock on this server, and its credentials without their secrets
    GET "/v1/vault", DECIDERS: ListCredentials {} -> (Lock, Vec<Credential>);
    /// Add a credential
    POST "/v1/vault/credentials", ADMINS: AddCredential(NewCredential) -> Credential;
    /// Remove the credential with this name
    POST "/v1/vault/credentials/{id}/remove", ADMINS: RemoveCredential {} -> ();
    /// Have the server make an HTTP request with a credential
    POST "/v1/http", AGENTS: CallHttp { with: Use, request: HttpRequest } -> Brokered<HttpAnswer>;
    /// Have the server run a command over SSH with a credential
    POST "/v1/ssh", AGENTS: CallSsh { with: Use, command: String } -> Brokered<SshAnswer>;
    /// Start a run; with a session, it ends with that
    POST "/v1/runs", AGENTS: StartRun(NewRun) -> Started;
    /// End the run with this key
    POST "/v1/runs/end", AGENTS: EndRun { key: Secret } -> ();
    /// End someone's run, so that its next call is refused
    POST "/v1/runs/{id}/revoke", DECIDERS: RevokeRun {} -> Run;
    /// The vault's lock, live runs and open retrospectives
    GET "/v1/oversight", DECIDERS: GetOversight {} -> Oversight;
    /// Use emergency access; a refusal is logged too
    POST "/v1/proposals/{id}/break-glass", PROPOSERS: BreakGlass { digest: Digest, #[serde(default)] reason: String } -> Proposal;
    /// Close the retrospective of someone else's emergency access
    POST "/v1/proposals/{id}/retrospective", DECIDERS: CloseRetrospective { justified: bool, note: Option<String> } -> Proposal;

    /// List the tokens
    GET "/v1/tokens", ADMINS: ListTokens {} -> Vec<Token>;
    /// Issue a token
    POST "/v1/tokens", ADMINS: CreateToken(NewToken) -> Issued;
    /// Revoke the token with this name, and end its open requests
    POST "/v1/tokens/{id}/revoke", ADMINS: RevokeToken {} -> Token;
}

pub const EVENTS: Route = Route {
    method: "GET",
    path: "/v1/events",
    roles: WATCHERS,
    summary: "Server-sent events, one for each audit event; the header Last-Event-ID resumes",
};
pub const METRICS: Route =
    Route { method: "GET", path: "/metrics", roles: MONITORS, summary: "Prometheus metrics" };

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub program: String,
    pub token: Token,
    pub groups: Vec<String>,
    /// For reviewers: what needs an operator, such as a policy that did not load.
    pub troubles: Vec<String>,
    /// Whoever is in a group of policy's, and has no reviewer's token.
    pub members_without_token: Vec<String>,
    pub backends: Vec<Health>,
    pub oversight: Option<Oversight>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Started {
    pub id: String,
    /// Give it only to the run's own processes.
    pub key: Secret,
}

/// JSON that reaches an action, and so is held to the limits of [`json::parse`].
#[derive(Serialize)]
#[serde(transparent)]
pub struct Strict<T>(pub T);

impl<'de, T: TryFrom<Value, Error = Invalid>> Deserialize<'de> for Strict<T> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        use serde::de::Error as _;
        let text = <&RawValue>::deserialize(input)?;
        let value = json::parse(text.get().as_bytes()).map_err(D::Error::custom)?;
        value.try_into().map(Self).map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Strict<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::schema_id()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        T::json_schema(generator)
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Assignments(pub Vec<Assignment>);

impl TryFrom<Value> for Assignments {
    type Error = Invalid;

    fn try_from(json: Value) -> Result<Self, Invalid> {
        serde_json::from_value(json).map(Self).map_err(|error| Invalid(format!("set: {error}")))
    }
}

keywords! {
    Cause {
        Invalid = "invalid",
        Unauthorized = "unauthorized",
        Forbidden = "forbidden",
        NotFound = "not_found",
        Refused = "refused",
        TooLarge = "too_large",
        TooMany = "too_many",
        Unavailable = "unavailable",
    }
}

/// The body of every answer that is not a success.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub error: Cause,
    pub message: String,
    /// The param that an edit got wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pointer: Option<String>,
}

impl Cause {
    pub fn status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::Refused => 409,
            Self::TooLarge => 413,
            Self::TooMany => 429,
            Self::Unavailable => 503,
        }
    }

    pub fn saying(self, message: impl ToString) -> Problem {
        Problem { error: self, message: message.to_string(), pointer: None }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Field(FieldError { pointer, problem }) => {
                Self { pointer: Some(pointer), ..Cause::Invalid.saying(problem) }
            }
            Error::Invalid(_) => Cause::Invalid.saying(error),
            Error::Forbidden(_) => Cause::Forbidden.saying(error),
            Error::NotFound(_) => Cause::NotFound.saying(error),
            Error::Refused(_) => Cause::Refused.saying(error),
            Error::Unavailable(_) | Error::Unanswered(_) => Cause::Unavailable.saying(error),
        }
    }
}

impl From<Problem> for Error {
    fn from(Problem { error, message, pointer }: Problem) -> Self {
        match (error, pointer) {
            (_, Some(pointer)) => FieldError { pointer, problem: message }.into(),
            (Cause::Invalid | Cause::TooLarge, _) => Invalid(message).into(),
            (Cause::Unauthorized | Cause::Forbidden, _) => Self::Forbidden(message),
            (Cause::NotFound, _) => Self::NotFound(message),
            (Cause::Refused, _) => Refusal::Told(message).into(),
            (Cause::TooMany | Cause::Unavailable, _) => Self::Unavailable(message),
        }
    }
}
