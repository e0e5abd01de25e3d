//! A submission's way into the queue: canonical form, retries, policy, record.

use super::{Attempt, Engine};
use crate::card;
use crate::model::Invalid;
use crate::model::checks::Subjects;
use crate::model::digest::Digest;
use crate::model::edit::FieldError;
use crate::model::entry::{Entry, Kin};
use crate::model::kind::Kind;
use crate::model::lifecycle::{Command, Event};
use crate::model::mirrored::Ticket;
use crate::model::policy::{Canonical, Case, Policy, Precedent, Ruling, Verdict};
use crate::model::proposal::{Earlier, Proposal, Relation, Session, Source};
use crate::model::submission::Submission;
use crate::model::team::Address;
use crate::model::time::{Period, Time};
use crate::queue::{Result, now};
use crate::store::{self, Lookup, Payload, Row, Writer};

/// What can be worked out before the write lock is taken.
pub(super) struct Prepared {
    pub entry: Entry,
    violation: Option<FieldError>,
    /// For a keyed action that its gate performs.
    effect: Option<Digest>,
    pub cover: Option<Cover>,
}

/// For a call with a credential, in a run that is approved.
pub(super) struct Cover {
    /// Why the call needs a card of its own, if it does.
    pub own_card: Option<String>,
    /// Who approved the run.
    pub run: String,
}

impl Engine {
    pub(super) fn prepare(
        &self,
        policy: &Policy,
        source: &Source,
        waiter: Option<Session>,
        submission: Submission,
        mirrors: Option<(Ticket, Time)>,
    ) -> Result<Prepared> {
        let (key, ticket) =
            (self.shared.store.mask_key(), mirrors.as_ref().map(|(ticket, _)| ticket));
        let Canonical { action, defaulted, violation } = match ticket {
            Some(_) => policy.canonical_mirrored(submission.action, key)?,
            None => policy.canonical(submission.action, key)?,
        };
        let mut terms = policy.terms(action.type_name());
        terms.kind = source.card.unwrap_or(terms.kind);
        if terms.kind == Kind::Run && source.gate != Source::VAULT {
            return Err(
                Invalid("only a server's vault asks for a run; use `yeanay agent`".into()).into()
            );
        }
        let token = self.token().map(str::to_owned);
        let proposer = token.clone().unwrap_or_else(|| {
            format!("{}/{}", source.gate, submission.origin.agent.as_deref().unwrap_or_default())
        });
        let (action_type, system) = (action.type_name(), action.system().unwrap_or_default());
        let address = Address { action_type, system, escalated: false, person: "" };
        let counted = self.role.map(|_| policy.counted_hours(address));
        let effect = (submission.key.is_some() && source.executes).then(|| action.effect_digest());
        let entry = Entry {
            headline: card::headline(&action, &terms, ticket, policy),
            submission: Submission { action, ..submission },
            source: source.clone(),
            defaulted,
            terms,
            proposer,
            waiter,
            mirrors,
            token,
            counted,
        };
        Ok(Prepared { entry, violation, effect, cover: None })
    }

    pub(super) async fn admit(
        &self,
        tx: &mut Writer,
        policy: &Policy,
        prepared: Prepared,
    ) -> Attempt<Admitted> {
        let (entry, now) = (&prepared.entry, now());
        let (proposer, lookups) = (&*entry.proposer, prepared.lookups());
        let [performed, retried, keyed, repeated, approved, rejected] = tx.look_up(lookups).await?;
        // A gate measures preconditions anew for a retry, and the first run may itself have changed them.
        if let Some(earlier) = self.settled(tx, performed, now).await?.filter(Proposal::has_started)
        {
            return Ok(Admitted::Retry(earlier.id, earlier.bytes));
        }
        let kin = Kin {
            same_key_and_action: self.settled(tx, retried, now).await?,
            same_key: self.settled(tx, keyed, now).await?,
            same_run_and_action: self.settled(tx, repeated, now).await?,
            just_rejected: self.just_rejected(tx, rejected, now).await?,
        };
        let ruling = prepared.rule(tx, policy, &kin, approved.is_some(), now).await?;
        if let Some(earlier) = kin.retried(&ruling) {
            return Ok(Admitted::Retry(earlier.id.clone(), earlier.bytes));
        }

        let id = new_id()?;
        // What policy refuses takes nothing's place, now or when the key is next used.
        let accepted = ruling.verdict != Verdict::Refuse;
        if let Some(seq) = keyed.filter(|_| accepted && kin.replaced().is_some()) {
            let (mut row, why) = (tx.row(seq).await?, format!("replaced by {id}"));
            super::apply(tx, &mut row, Command::Withdraw { why }, proposer, None, now).await??;
        }
        let earlier = match &entry.source.recovers {
            Some(id) => Some(Earlier::of(
                &super::find(tx, id, None).await?.proposal,
                Relation::Recovers,
                false,
            )),
            None => kin.link(accepted),
        };
        let (proposal, payload) = (entry.proposal(id, ruling, earlier, now), prepared.payload());
        let row = record(tx, policy, proposal, &payload, true, now).await?;
        let call =
            entry.source.call.map(|call| Lookup::Call { token: entry.token.as_deref(), call });
        tx.file_under(row.cursor.seq, lookups[0].into_iter().chain(call));
        Ok(Admitted::New(Box::new(row), Box::new(payload)))
    }

    pub(super) async fn just_rejected(
        &self,
        tx: &mut Writer,
        seq: Option<i64>,
        now: Time,
    ) -> Attempt<Option<Proposal>> {
        const A_SHORT_WHILE: Period = Period::minutes(5);
        Ok(self
            .settled(tx, seq, now)
            .await?
            .filter(|earlier| earlier.decided_at > Some(now - A_SHORT_WHILE)))
    }

    pub(super) async fn settled(
        &self,
        tx: &mut Writer,
        seq: Option<i64>,
        now: Time,
    ) -> Attempt<Option<Proposal>> {
        let Some(seq) = seq else { return Ok(None) };
        let mut row = tx.row(seq).await?;
        self.settle(tx, &mut row, now).await?;
        Ok(Some(row.proposal))
    }
}

impl Prepared {
    /// The same keyed effect; a retry; the same key; a repeat; an approval of its type; a rejection in its run.
    pub fn lookups(&self) -> [Option<Lookup<'_>>; 6] {
        let Submission { action, key, origin, .. } = &self.entry.submission;
        let (proposer, key, run) = (&*self.entry.proposer, key.as_deref(), origin.run.as_deref());
        let (digest, action_type) = (action.digest(), action.type_name());
        [
            key.zip(self.effect).map(|(key, digest)| Lookup::KeyAndEffect {
                proposer,
                key,
                digest,
            }),
            key.map(|key| Lookup::KeyAndAction { proposer, key, digest }),
            key.map(|key| Lookup::Key { proposer, key }),
            Some(Lookup::RunAndAction { proposer, run, digest }),
            Some(Lookup::Approved { proposer, action_type }),
            run.map(|run| Lookup::Rejected { proposer, run, action_type }),
        ]
    }

    pub async fn rule(
        &self,
        tx: &mut Writer,
        policy: &Policy,
        kin: &Kin,
        approved_before: bool,
        now: Time,
    ) -> Attempt<Ruling> {
        let Submission { action, checks, brief, .. } = &self.entry.submission;
        let (auto_count, auto_sum) = match policy.auto_use(action) {
            Some((row, window, _)) => tx.auto_approvals(row, now - window).await?,
            None => (0, 0.0),
        };
        let subjects = Subjects { current: action.digest(), earlier: &[] };
        let ruling = policy.rule(&Case {
            action,
            violation: self.violation.as_ref(),
            runs_argv: self.entry.source.runs_argv(),
            edited: false,
            checks: &policy.assess(action.type_name(), checks, subjects),
            precedent: Precedent {
                approved_before,
                overruled: kin.overruled(),
                auto_count,
                auto_sum,
            },
            now,
        });
        let overrule = |verdict, rule: &str, because: &str| Ruling {
            verdict,
            rule: rule.into(),
            because: because.into(),
            ..ruling.clone()
        };
        Ok(match brief.as_ref().and_then(|brief| brief.cannot_approve.as_deref()) {
            Some(why) => overrule(Verdict::Refuse, "gate", why),
            // One key in the console proposes it, so policy alone must not run it.
            None if ruling.verdict == Verdict::Auto && self.entry.source.recovers.is_some() => {
                overrule(Verdict::Review, "recovery", "a person decides every recovery")
            }
            None => match (&self.cover, ruling.verdict) {
                // A row of policy for the type has its say; with none, the run's approval is enough.
                (Some(cover), verdict)
                    if verdict == Verdict::Auto
                        || (verdict == Verdict::Review && !self.entry.terms.registered) =>
                {
                    match &cover.own_card {
                        Some(why) => overrule(Verdict::Review, "credential", why),
                        None => overrule(Verdict::Auto, "run", &cover.run),
                    }
                }
                _ => ruling,
            },
        })
    }

    pub fn payload(&self) -> Payload {
        let Submission { action, rationale, checks, brief, .. } = self.entry.submission.clone();
        Payload { action: Some(action), rationale, checks, brief, ..Payload::default() }
    }
}

/// Applies the ruling to a new proposal, and stores it.
pub(super) async fn record(
    tx: &mut Writer,
    policy: &Policy,
    mut proposal: Proposal,
    payload: &Payload,
    policy_decides: bool,
    now: Time,
) -> Attempt<Row> {
    let events = proposal.enter(policy_decides, now);
    let auto_use = payload.action.as_ref().and_then(|action| policy.auto_use(action));
    if let Some((row, _, amount)) = auto_use.filter(|_| events.contains(&Event::Approved)) {
        tx.count_auto_approval(row, amount, now).await?;
    }
    let row = tx.insert(proposal, &events, payload, now)?;
    file(tx, &row, events.first());
    Ok(row)
}

pub(super) enum Admitted {
    New(Box<Row>, Box<Payload>),
    /// The id and size of the proposal that answers the retry.
    Retry(String, usize),
}

/// Records what later proposals will need to find about this event.
pub(super) fn file(tx: &mut Writer, row: &Row, event: Option<&Event>) {
    let Proposal { proposer, action_type, digest, key, origin, ruling, ticket, .. } = &row.proposal;
    let (key, digest) = (key.as_deref(), *digest);
    let retry = key.map(|key| Lookup::KeyAndAction { proposer, key, digest });
    let lookups = match event {
        Some(Event::Proposed) => [
            retry,
            key.filter(|_| ruling.verdict != Verdict::Refuse || ticket.is_some())
                .map(|key| Lookup::Key { proposer, key }),
            Some(Lookup::RunAndAction { proposer, run: origin.run.as_deref(), digest }),
        ],
        Some(Event::Edited { .. }) => [retry, None, None],
        Some(Event::Approved) => [Some(Lookup::Approved { proposer, action_type }), None, None],
        Some(Event::Rejected { .. }) => [
            origin.run.as_deref().map(|run| Lookup::Rejected { proposer, run, action_type }),
            None,
            None,
        ],
        _ => return,
    };
    tx.file_under(row.cursor.seq, lookups.into_iter().flatten());
}

/// Sixty random bits, in an alphabet without the letters that are easily misread.
pub(super) fn new_id() -> store::Result<String> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    Ok(store::random::<12>()?
        .iter()
        .map(|byte| char::from(ALPHABET[usize::from(byte % 32)]))
        .collect())
}
