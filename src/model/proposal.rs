//! The record of one proposal: everything about it except its large, unchanging contents.

use std::fmt::Write as _;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::digest::Digest;
use super::keywords;
use super::kind::Kind;
use super::mirrored::Ticket;
use super::policy::{Ruling, Terms};
use super::receipt::{Handle, Spread};
use super::submission::Origin;
use super::team::{Emergency, Schedule, Vantage, Vote};
use super::time::{Period, Time};

keywords! {
    State {
        Pending = "pending",
        Approved = "approved",
        Executing = "executing",
        Committed = "committed",
        Failed = "failed",
        Unknown = "unknown",
        Refused = "refused",
        Rejected = "rejected",
        Expired = "expired",
        Withdrawn = "withdrawn",
        Stale = "stale",
        ClosedElsewhere = "closed_elsewhere",
        Recovered = "recovered",
    }
}

keywords! {
    RejectReason {
        WrongTarget = "wrong_target",
        UnexpectedScope = "unexpected_scope",
        InsufficientEvidence = "insufficient_evidence",
        UnsafeTiming = "unsafe_timing",
        RecoveryNotCredible = "recovery_not_credible",
        PolicyConflict = "policy_conflict",
    }
}

keywords! {
    /// What an executor can say about a run.
    Status {
        Committed = "committed",
        Failed = "failed",
        Unknown = "unknown",
    }
}

/// The name under which policy's own decisions are recorded.
pub const POLICY: &str = "policy";
/// The name under which lapses are recorded.
pub const CLOCK: &str = "clock";

/// A running process. What it holds is released when it ends.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Session(pub String);

impl Session {
    const REMOTE: &str = "remote-";

    /// Of a process that is known only by what a server hears from it. One token cannot name another's.
    pub fn remote(token: &str, own_name: &str) -> Self {
        let hash = Digest::of(&[token.as_bytes(), b" ", own_name.as_bytes()]);
        Self(format!("{}{}", Self::REMOTE, &hash.hex()[..16]))
    }

    pub fn is_remote(&self) -> bool {
        self.0.starts_with(Self::REMOTE)
    }
}

/// Stored as JSON: a field added after a release needs a serde default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub id: String,
    pub state: State,
    /// Grows with every saved change, so that a late reply can be told from a newer one.
    pub version: u64,
    pub action_type: String,
    /// Of the current revision.
    pub digest: Digest,
    /// Oldest first.
    pub superseded: Vec<Superseded>,
    pub headline: Headline,
    /// Pointers to the params that policy's schema filled in.
    pub defaulted: Vec<String>,
    pub proposer: String,
    pub key: Option<String>,
    pub origin: Origin,
    pub source: Source,
    pub terms: Terms,
    pub ruling: Ruling,
    pub earlier: Option<Earlier>,
    /// How many checks have been attached, claims and a backend's updates included.
    pub evidence: usize,
    /// Of its stored contents, all revisions and results together.
    #[serde(default)]
    pub bytes: usize,
    pub created_at: Time,
    pub presented_at: Option<Time>,
    pub opened_at: Option<Time>,
    pub decided_at: Option<Time>,
    pub executed_at: Option<Time>,
    /// When it stopped being pending or approved, other than by running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purged_at: Option<Time>,
    /// The version that showed it to its reviewer, or else took it in.
    pub program: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub raw_opened: bool,
    #[serde(default)]
    pub second_looks: u32,
    /// When an undecided proposal expires. A backend's items normally do not.
    pub expires_at: Option<Time>,
    /// When the present state lapses: the expiry, the grant's end, or the time to report by.
    pub lapses_at: Option<Time>,
    /// The process that waits for this proposal or is executing it.
    pub waiter: Option<Session>,
    pub claim: Option<Claim>,
    pub decision: Option<Decision>,
    pub outcome: Option<Outcome>,
    /// Present when it mirrors a backend's item.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket: Option<Ticket>,
    /// Present once a mirrored item has been decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery: Option<Delivery>,
    /// The name of the token that proposed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// Only a server takes votes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<Vote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emergency: Option<Emergency>,
    #[serde(skip)]
    pub vantage: Option<Vantage>,
}

/// A revision that an edit replaced.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Superseded {
    pub digest: Digest,
    pub edited_by: String,
}

/// What a list shows of the action. The text is the agent's, so it must be escaped for display.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Headline {
    pub effect: String,
    /// Its card lists a danger.
    #[serde(default)]
    pub dangerous: bool,
    pub system: Option<String>,
    pub environment: Option<String>,
}

/// The gate that brought the proposal, and what it can do.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    pub gate: String,
    /// The gate measures the preconditions and performs the action itself.
    pub executes: bool,
    /// The gate measured the target; otherwise the target is the proposer's claim.
    pub measured_target: bool,
    /// The params that the gate can carry back after an edit. The empty pointer means all.
    pub editable: Vec<String>,
    /// When the gate stops waiting.
    pub gives_up_at: Option<Time>,
    /// The gate hands the action to an agent, whose report will name it by this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Digest>,
    /// The card that the gate has made the params fit, whatever their type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<Kind>,
    /// The proposal that this one undoes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovers: Option<String>,
}

impl Source {
    pub const HOOK: &str = "hook";
    /// The gate that runs commands.
    pub const RUN: &str = "run";

    /// The server itself, when it makes a call with a credential.
    pub const VAULT: &str = "vault";

    /// A proposer that performs the action itself, after `redeem`.
    pub fn external(gate: &str) -> Self {
        Self { gate: gate.into(), editable: vec![String::new()], ..Self::default() }
    }

    /// A gate that measures the target, and sees to it that exactly the approved action runs.
    pub fn gate(gate: &str, editable: Option<&str>) -> Self {
        let editable = editable.into_iter().map(str::to_owned).collect();
        Self {
            gate: gate.into(),
            executes: true,
            measured_target: true,
            editable,
            ..Self::default()
        }
    }

    /// What such a gate says of an action is fact, not the agent's claim.
    pub fn measures_and_executes(&self) -> bool {
        self.executes && self.measured_target
    }

    pub fn runs_argv(&self) -> bool {
        self.gate == Self::RUN
    }
}

keywords! {
    Relation {
        /// The earlier proposal was pending under the same key, and this one took its place.
        Replaces = "replaces",
        Repeats = "repeats",
        /// The same key was used for another action, which is no longer pending.
        Follows = "follows",
        /// Another action of the same type, soon after a rejection in the same run.
        Revises = "revises",
        Recovers = "recovers",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Earlier {
    pub id: String,
    pub relation: Relation,
    /// Its state when this one arrived.
    pub state: State,
    /// What had become of it by then. As stored, it has none of that proposal's contents.
    pub story: String,
    /// A reviewer rejected or edited it, or an earlier one in the same line of repeats.
    pub overruled: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub by: String,
    /// With none, only time ends the claim.
    pub session: Option<Session>,
    pub until: Time,
}

impl Claim {
    /// Unless the reviewer asks for another time.
    pub const LASTS: Period = Period::minutes(15);
}

/// What the proposer learns of a decision. A reviewer's private note is deliberately not here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub approved: bool,
    pub by: String,
    pub digest: Digest,
    pub reason: Option<RejectReason>,
    pub message: Option<String>,
}

/// How a proposal ended, other than by a decision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// In the queue's words.
    pub why: Option<String>,
    /// In the executor's words.
    pub detail: Option<String>,
    pub exit_code: Option<i32>,
    pub differences: Vec<Mismatch>,
    /// What a recovery would start from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<Handle>,
    /// How a batch's targets stand, over all attempts so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub targets: Option<Spread>,
}

/// One place where the action presented at redeem differed from the approved one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mismatch {
    pub pointer: String,
    pub approved: String,
    pub presented: String,
}

impl Proposal {
    /// Changes when a check is attached, or its backend has more to say.
    pub fn evidence_stamp(&self) -> (usize, Option<Digest>) {
        (self.evidence, self.ticket.as_ref().map(|ticket| ticket.brief))
    }

    pub fn revision(&self) -> usize {
        self.superseded.len() + 1
    }

    pub fn original_digest(&self) -> Digest {
        self.superseded.first().map_or(self.digest, |first| first.digest)
    }

    /// Created, presented, opened, decided and executed.
    pub fn times(&self) -> [Option<Time>; 5] {
        [
            Some(self.created_at),
            self.presented_at,
            self.opened_at,
            self.decided_at,
            self.executed_at,
        ]
    }

    /// When the latency budget runs out.
    pub fn budget_ends_at(&self) -> Time {
        let by_wall = self.presented_at.unwrap_or(self.created_at) + self.terms.budget;
        self.schedule.as_ref().map_or(by_wall, |schedule| schedule.budget_ends_at)
    }

    /// The queue's order: whichever of budget and expiry comes first.
    pub fn due_at(&self) -> Time {
        self.budget_ends_at().or_sooner(self.expires_at)
    }

    /// The next moment at which time alone changes this proposal.
    pub fn next_deadline(&self) -> Option<Time> {
        let claim = self.claim.as_ref().map(|claim| claim.until);
        [self.lapses_at, claim, self.next_alarm()].into_iter().flatten().min()
    }

    /// Whether someone who waits for a decision, or for an edit of `unless_still`, waits on.
    pub fn keeps_waiting(&self, unless_still: Option<Digest>) -> bool {
        self.state == State::Pending && unless_still.is_none_or(|digest| digest == self.digest)
    }

    /// Everyone whose approval it has, or else whoever decided it.
    pub fn deciders(&self) -> Option<String> {
        let decision = self.decision.as_ref()?;
        let voters: Vec<_> = self.votes.iter().map(|vote| &*vote.by).collect();
        Some(if decision.approved && !voters.is_empty() {
            voters.join(" and ")
        } else {
            decision.by.clone()
        })
    }

    /// Whether its target and old values are facts. A server cannot tell what a proposer's gate really did.
    pub fn was_measured(&self) -> bool {
        self.source.measured_target && (self.token.is_none() || self.source.gate == Source::VAULT)
    }

    /// Whether its approval has been redeemed.
    pub fn has_started(&self) -> bool {
        matches!(
            self.state,
            State::Executing | State::Committed | State::Failed | State::Unknown | State::Recovered
        )
    }

    /// Whether a gate performed it in a way that `recover` can undo.
    pub fn may_have_inverse(&self) -> bool {
        let is_commit = self
            .outcome
            .as_ref()
            .is_some_and(|outcome| matches!(outcome.handle, Some(Handle::Commit { .. })));
        let is_write = self.source.measures_and_executes() && self.terms.kind == Kind::FileWrite;
        self.state == State::Committed && self.purged_at.is_none() && (is_commit || is_write)
    }

    /// Whether a keyed retry gets this proposal back, rather than a new one.
    pub fn answers_retries(&self) -> bool {
        !matches!(self.state, State::Rejected | State::Expired | State::Withdrawn | State::Stale)
    }

    /// [`Proposal::story`] with any edit before it, for a later proposal's card.
    pub fn story_with_edits(&self) -> String {
        let edited =
            self.superseded.last().map(|edit| format!("edited by {}, then ", edit.edited_by));
        edited.unwrap_or_default() + &self.story()
    }

    /// What has become of the proposal, as a phrase that starts with its state.
    pub fn story(&self) -> String {
        let (mut story, by) = (self.state.to_string(), self.deciders().unwrap_or_default());
        let mut add = |part: std::fmt::Arguments| {
            let _ = story.write_fmt(part);
        };
        match (&self.decision, self.state) {
            (_, State::Refused) => add(format_args!(" by policy: {}", self.ruling.because)),
            (_, State::Approved) if self.emergency.is_some() => {
                add(format_args!(" through emergency access by {by}"))
            }
            _ if self.emergency.is_some() => add(format_args!(" after emergency access by {by}")),
            (Some(decision), State::Approved | State::Rejected) => {
                add(format_args!(" by {by}"));
                decision.reason.inspect(|reason| add(format_args!(": {reason}")));
                decision.message.as_ref().inspect(|message| add(format_args!(": {message}")));
            }
            (Some(decision), _) => {
                let act = if decision.approved { "approval" } else { "rejection" };
                add(format_args!(" after {act} by {by}"));
            }
            (None, _) => {}
        }
        if let (Some(ticket), Some(status)) = (&self.ticket, self.progress()) {
            add(format_args!(" ({}: {})", ticket.backend, status.words()));
        }
        if let Some(outcome) = &self.outcome {
            outcome.why.as_ref().inspect(|why| add(format_args!(": {why}")));
            outcome
                .detail
                .as_ref()
                .inspect(|detail| add(format_args!(": the executor says {detail:?}")));
            outcome.exit_code.inspect(|code| add(format_args!(" (exit code {code})")));
            outcome.targets.inspect(|targets| add(format_args!(" ({targets})")));
            for Mismatch { pointer, approved, presented } in &outcome.differences {
                add(format_args!("; {pointer} was {approved} and is now {presented}"));
            }
        }
        story
    }
}
