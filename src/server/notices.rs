//! Tells people of reminders, escalations, expiries, handovers and emergencies. The audit chain is the outbox.
//!
//! A notice names a proposal and holds nothing of its action, not even the effect, which may quote a secret.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::webhook::{Format, Webhook};
use super::{Server, log};
use crate::card::text::visible;
use crate::model::audit::Tick;
use crate::model::lifecycle::Event;
use crate::model::proposal::State;
use crate::model::team::Address;
use crate::model::time::{Period, Time};
use crate::queue::{Result, Review as _, now};

const GIVE_UP_AFTER: Period = Period::minutes(24 * 60);

#[derive(Serialize)]
struct Notice {
    notice: &'static str,
    /// The number of its audit event.
    event: i64,
    at: Time,
    proposal: String,
    #[serde(rename = "type")]
    action_type: String,
    class: String,
    state: State,
    /// Whom it is for.
    groups: Vec<String>,
    people: Vec<String>,
    proposer: String,
    /// The proposer's claim.
    requester: Option<String>,
    budget_ends_at: Time,
    expires_at: Option<Time>,
    text: String,
}

impl Server {
    pub(super) async fn send_notices(self: Arc<Self>, webhook: Webhook) {
        let zeros =
            ["sent", "failed", "given_up"].map(|result| ((webhook.name.clone(), result), 0));
        self.metrics.notices.lock().extend(zeros);
        while !*self.stopping.borrow() {
            if *self.leads.borrow() {
                let _ = self.send_while_leading(&webhook).await;
            }
            self.pause(Duration::from_millis(250)).await;
        }
    }

    fn may_send(&self) -> bool {
        *self.leads.borrow() && !*self.stopping.borrow()
    }

    async fn pause(&self, time: Duration) {
        let _ = tokio::time::timeout(time, self.stopped()).await;
    }

    async fn send_while_leading(&self, webhook: &Webhook) -> Result<()> {
        let mut saved = self.engine.advance_webhook(&webhook.name, 0).await?;
        let mut read = saved;
        while self.may_send() {
            if self.feed.latest.borrow().last <= read {
                self.pause(Duration::from_millis(250)).await;
                continue;
            }
            for tick in self.engine.ticks_after(read).await? {
                let is_for_it = |notice: &Notice| {
                    notice.notice == "emergency"
                        || webhook.groups.is_empty()
                        || notice.groups.iter().any(|group| webhook.groups.contains(group))
                };
                let notice = self.notice(&tick).await?.filter(is_for_it);
                if let Some(notice) = &notice
                    && !self.deliver(webhook, notice).await?
                {
                    return Ok(());
                }
                read = tick.seq;
                if notice.is_some() || read > saved + 10_000 {
                    saved = self.save_place(webhook, read).await?;
                }
            }
        }
        Ok(())
    }

    /// It waits out a lost database: giving up here would have the notice sent again.
    async fn save_place(&self, webhook: &Webhook, event: i64) -> Result<i64> {
        loop {
            match self.engine.advance_webhook(&webhook.name, event).await {
                Err(_) if !*self.stopping.borrow() => self.pause(Duration::from_millis(100)).await,
                saved => return saved,
            }
        }
    }

    /// Says whether it is done with, and not left for another server.
    async fn deliver(&self, webhook: &Webhook, notice: &Notice) -> Result<bool> {
        let escaped = notice.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body = match webhook.format {
            Format::Json => json!(notice),
            Format::Slack => json!({"text": escaped, "mrkdwn": false}),
        };
        let (id, subject) =
            (format!("{}_{}", notice.proposal, notice.event), format!("webhook {}", webhook.name));
        for tries in 1u32.. {
            // Another server may have led, and sent it, while this one waited.
            if !self.may_send()
                || self.engine.advance_webhook(&webhook.name, 0).await? >= notice.event
            {
                return Ok(false);
            }
            let failure = webhook.send(&id, &body.to_string()).await.err();
            let result = match &failure {
                None => "sent",
                Some(failure)
                    if failure.is_refusal && tries >= 5 || now() - notice.at > GIVE_UP_AFTER =>
                {
                    "given_up"
                }
                Some(_) => "failed",
            };
            *self.metrics.notices.lock().entry((webhook.name.clone(), result)).or_default() += 1;
            log::info(
                "notice",
                json!({"webhook": webhook.name, "id": id, "notice": notice.notice, "result": result}),
            );
            self.trouble(
                &subject,
                failure.map(|failure| {
                    format!("notices are not reaching the {subject}: {}", failure.why)
                }),
            );
            if result != "failed" {
                break;
            }
            self.pause(Duration::from_millis(250 << tries.min(8))).await;
        }
        Ok(true)
    }

    async fn notice(&self, tick: &Tick) -> Result<Option<Notice>> {
        if !["reminded", "over_budget", "expired", "handed_over", "break_glass"]
            .contains(&tick.event.as_str())
        {
            return Ok(None);
        }
        let (proposal, policy) =
            (self.engine.proposal(&tick.proposal).await?, self.engine.policy()?);
        let mut timeline = self.engine.timeline(&proposal.id).await?.into_iter();
        let Some(deed) = timeline
            .find(|happening| happening.seq == tick.seq)
            .filter(|_| proposal.schedule.is_some())
        else {
            return Ok(None);
        };
        let owners = policy.asked(Address { escalated: false, ..proposal.address() });
        let (id, later) = (&proposal.id, policy.escalates_to(&proposal.action_type).to_vec());
        let (mut named, review) = (Vec::new(), format!("Review it with: yeanay review {id}"));
        let (notice, groups, what) = match deed.deed.event {
            Event::Reminded => (
                "reminder",
                owners,
                format!("has used half its budget, and nobody has opened it. {review}"),
            ),
            Event::OverBudget if later.is_empty() => {
                ("over_budget", owners, format!("is over its budget. {review}"))
            }
            Event::OverBudget => (
                "escalation",
                later,
                format!("is over its budget, and is escalated to you. {review}"),
            ),
            Event::Expired { grant: false } => {
                named.extend(proposal.origin.requester.clone().or(proposal.token.clone()));
                (
                    "expiry",
                    policy.asked(proposal.address()),
                    "expired undecided. Nothing ran.".into(),
                )
            }
            Event::BreakGlass { .. } => {
                let what = format!(
                    "was let through by {} with emergency access. Someone else must close its retrospective. {review}",
                    deed.deed.actor
                );
                ("emergency", policy.asked(Address { escalated: true, ..proposal.address() }), what)
            }
            Event::HandedOver { to } => {
                let what = format!("was handed to {to} by {}. {review}", deed.deed.actor);
                named.push(to);
                ("handover", policy.asked(proposal.address()), what)
            }
            _ => return Ok(None),
        };
        let told = if notice == "handover" { Vec::new() } else { groups.clone() };
        // A requester's name is the agent's text, and is mentioned only if it could be a token's.
        let mentioned: Vec<_> = told
            .iter()
            .cloned()
            .chain(named.iter().flat_map(|name| crate::model::team::token_name(name)))
            .collect();
        let whom = if mentioned.is_empty() { "reviewers".to_owned() } else { mentioned.join(", ") };
        Ok(Some(Notice {
            notice,
            event: tick.seq,
            at: tick.at,
            text: visible(&format!("For {whom}: {} {id} {what}", proposal.action_type))
                .into_owned(),
            people: policy.members(&told).into_iter().chain(named).collect(),
            groups,
            state: proposal.state,
            budget_ends_at: proposal.budget_ends_at(),
            expires_at: proposal.expires_at,
            proposal: proposal.id,
            action_type: proposal.action_type,
            class: proposal.terms.class,
            proposer: proposal.proposer,
            requester: proposal.origin.requester,
        }))
    }
}
