//! A submission's way into the queue: canonical form, retries, policy, record.

use super::contents::assemble;
use super::{Attempt, Engine};
use crate::card;
use crate::model::checks::Subjects;
use crate::model::detail::Detail;
use crate::model::edit::FieldError;
use crate::model::entry::{Entry, Kin};
use crate::model::lifecycle::{Command, Event};
use crate::model::policy::{Canonical, Case, Policy, Precedent, Verdict};
use crate::model::proposal::{Proposal, Session, Source};
use crate::model::submission::Submission;
use crate::model::time::Time;
use crate::queue::{Result, now};
use crate::store::{self, Lookup, Payload, Row, Writer};

/// What can be worked out before the write lock is taken.
pub(super) struct Prepared {
    entry: Entry,
    violation: Option<FieldError>,
}

impl Engine {
    pub(super) fn prepare(
        &self,
        policy: &Policy,
        source: &Source,
        waiter: Option<Session>,
        submission: Submission,
    ) -> Result<Prepared> {
        let Canonical { action, defaulted, violation } =
            policy.canonical(submission.action, self.shared.store.mask_key())?;
        let terms = policy.terms(action.type_name());
        let proposer =
            format!("{}/{}", source.gate, submission.origin.agent.as_deref().unwrap_or_default());
        let entry = Entry {
            headline: card::headline(&action, &terms),
            submission: Submission { action, ..submission },
            source: source.clone(),
            defaulted,
            terms,
            proposer,
            waiter,
        };
        Ok(Prepared { entry, violation })
    }

    pub(super) async fn admit(
        &self,
        tx: &mut Writer,
        policy: &Policy,
        prepared: Prepared,
    ) -> Attempt<Admitted> {
        let (Prepared { entry, violation }, now) = (prepared, now());
        let Submission { action, key, origin, checks: evidence, .. } = &entry.submission;
        let (proposer, key, digest, action_type) =
            (&*entry.proposer, key.as_deref(), action.digest(), action.type_name());
        let by_effect = key.filter(|_| entry.source.executes).map(|key| Lookup::KeyAndEffect {
            proposer,
            key,
            digest: action.effect_digest(),
        });
        let [performed, retried, keyed, repeated, approved] = tx
            .look_up([
                by_effect,
                key.map(|key| Lookup::KeyAndAction { proposer, key, digest }),
                key.map(|key| Lookup::Key { proposer, key }),
                Some(Lookup::RunAndAction { proposer, run: origin.run.as_deref(), digest }),
                Some(Lookup::Approved { proposer, action_type }),
            ])
            .await?;
        // A gate measures preconditions anew for a retry, and the first run may itself have changed them.
        if let Some(earlier) = self.settled(tx, performed, now).await?.filter(Proposal::has_started)
        {
            return Ok(Admitted::Retry(earlier.id));
        }
        let kin = Kin {
            same_key_and_action: self.settled(tx, retried, now).await?,
            same_key: self.settled(tx, keyed, now).await?,
            same_run_and_action: self.settled(tx, repeated, now).await?,
        };
        let auto_use = policy.auto_use(action);
        let (auto_count, auto_sum) = match auto_use {
            Some((window, _)) => tx.auto_approvals(action_type, now - window).await?,
            None => (0, 0.0),
        };
        let ruling = policy.rule(&Case {
            action,
            violation: violation.as_ref(),
            runs_argv: entry.source.runs_argv(),
            edited: false,
            checks: &policy.assess(
                action_type,
                evidence,
                Subjects { current: digest, earlier: &[] },
            ),
            precedent: Precedent {
                approved_before: approved.is_some(),
                overruled: kin.overruled(),
                auto_count,
                auto_sum,
            },
            now,
        });
        if let Some(earlier) = kin.retried(&ruling) {
            return Ok(Admitted::Retry(earlier.id.clone()));
        }

        let id = new_id()?;
        // What policy refuses takes nothing's place, now or when the key is next used.
        let accepted = ruling.verdict != Verdict::Refuse;
        if let Some(seq) = keyed.filter(|_| accepted && kin.replaced().is_some()) {
            let mut row = tx.row(seq).await?;
            let mut next = row.proposal.clone();
            let event =
                next.apply(Command::Withdraw { why: format!("replaced by {id}") }, proposer, now)?;
            tx.update(&mut row, next, event.as_ref().map(|event| (event, proposer)), None, now)
                .await?;
        }
        if let Some((_, amount)) = auto_use.filter(|_| ruling.verdict == Verdict::Auto) {
            tx.count_auto_approval(action_type, amount, now).await?;
        }
        let mut proposal = entry.proposal(id, ruling, kin.link(accepted), now);
        let events = proposal.enter(now);
        let Submission { action, rationale, checks, .. } = entry.submission.clone();
        let payload = Payload { action: Some(action), rationale, checks, note: None };
        let row = tx.insert(proposal, &events, &payload).await?;
        file(tx, &row, events.first()).await?;
        tx.file_under(row.cursor.seq, by_effect).await?;
        Ok(Admitted::New(Box::new(assemble(row.proposal, vec![payload], policy)?)))
    }

    async fn settled(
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

pub(super) enum Admitted {
    New(Box<Detail>),
    /// The id of the proposal that answers the retry.
    Retry(String),
}

/// Records what later proposals will need to find about this event.
pub(super) async fn file(tx: &mut Writer, row: &Row, event: Option<&Event>) -> store::Result<()> {
    let Proposal { proposer, action_type, digest, key, origin, ruling, .. } = &row.proposal;
    let (key, digest) = (key.as_deref(), *digest);
    let retry = key.map(|key| Lookup::KeyAndAction { proposer, key, digest });
    let lookups = match event {
        Some(Event::Proposed) => [
            retry,
            key.filter(|_| ruling.verdict != Verdict::Refuse)
                .map(|key| Lookup::Key { proposer, key }),
            Some(Lookup::RunAndAction { proposer, run: origin.run.as_deref(), digest }),
        ],
        Some(Event::Edited { .. }) => [retry, None, None],
        Some(Event::Approved) => [Some(Lookup::Approved { proposer, action_type }), None, None],
        _ => return Ok(()),
    };
    tx.file_under(row.cursor.seq, lookups.into_iter().flatten().collect::<Vec<_>>()).await
}

/// Sixty random bits, in an alphabet without the letters that are easily misread.
fn new_id() -> store::Result<String> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    Ok(store::random::<12>()?
        .iter()
        .map(|byte| char::from(ALPHABET[usize::from(byte % 32)]))
        .collect())
}
