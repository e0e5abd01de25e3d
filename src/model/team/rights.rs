//! Who may decide a proposal. It is always worked out from today's policy and tokens.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Token;
use crate::model::keywords;
use crate::model::policy::Policy;
use crate::model::proposal::Proposal;
use crate::model::time::Time;

keywords! {
    #[derive(Default)]
    Whose {
        #[default]
        All = "all",
        /// What the reader's groups are asked, and what has no owners.
        Groups = "groups",
        /// What the reader holds or was handed; in the history, what they decided.
        Mine = "mine",
    }
}

/// What routing reads of a proposal.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Address<'a> {
    pub action_type: &'a str,
    pub system: &'a str,
    pub escalated: bool,
    /// Who holds it, or else who decided it.
    pub person: &'a str,
}

/// How a pending proposal stands with the team, for one reader.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Team {
    /// The groups that may decide it now. With none, every reviewer may.
    pub asked: Vec<String>,
    /// The groups that join them when its budget runs out.
    pub escalates_to: Vec<String>,
    pub approvals_needed: usize,
    /// Present while nobody who is asked is on duty.
    pub on_duty_at: Option<Time>,
    pub answer_by: Time,
    pub bar: Option<Bar>,
    /// Policy gives this reader emergency access to it.
    pub may_break_glass: bool,
}

/// Why a reviewer may not claim, edit or approve a proposal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bar {
    pub why: String,
    /// Or an agent could take away an owner's no by naming them as its requester.
    pub may_reject: bool,
}

impl<'a> Address<'a> {
    /// Reads what [`Address::pack`] wrote.
    pub fn unpack(text: &'a str) -> Self {
        let mut parts = text.splitn(4, '\t');
        let [escalated, action_type, person, system] =
            std::array::from_fn(|_| parts.next().unwrap_or_default());
        Self { action_type, system, escalated: !escalated.is_empty(), person }
    }

    /// One line, with no control character but tabs.
    pub fn pack(&self) -> String {
        let parts =
            [if self.escalated { "!" } else { "" }, self.action_type, self.person, self.system];
        parts.map(|part| part.replace(char::is_control, " ")).join("\t")
    }
}

impl Whose {
    pub fn admits(self, address: Address, policy: &Policy, reader: &str) -> bool {
        match self {
            Self::All => true,
            Self::Groups => policy.asks(address, reader),
            Self::Mine => address.person == reader,
        }
    }
}

impl Proposal {
    pub fn address(&self) -> Address<'_> {
        let holder = self.claim.as_ref().map(|claim| &*claim.by);
        Address {
            action_type: &self.action_type,
            system: self.headline.system.as_deref().unwrap_or_default(),
            escalated: self.is_escalated(),
            person: holder.or(self.decision.as_ref().map(|by| &*by.by)).unwrap_or_default(),
        }
    }

    pub fn bar(&self, policy: &Policy, name: &str) -> Option<Bar> {
        let is_named = |who: &Option<String>| {
            who.as_ref().is_some_and(|who| who.trim().eq_ignore_ascii_case(name))
        };
        let (why, may_reject) = if !policy.asks(self.address(), name) {
            let asked = policy.asked(self.address()).join(" or ");
            (format!("it is for {asked} to decide, and {name} is not a member"), false)
        } else if is_named(&self.token) {
            (format!("{name} proposed it, and nobody approves their own request"), true)
        } else if is_named(&self.origin.requester) {
            (format!("{name} requested it, and nobody approves their own request"), true)
        } else if self.votes.iter().any(|vote| vote.by == name) {
            (format!("{name} has approved it, and the second reviewer must be someone else"), true)
        } else {
            return None;
        };
        Some(Bar { why, may_reject })
    }

    /// Takes out the votes of those who have since lost their token or their place among the
    /// owners, and names them. A token issued after a vote does not vouch for it.
    pub fn drop_void_votes(&mut self, policy: &Policy, tokens: &[Token], now: Time) -> Vec<String> {
        let (kept, void): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.votes).into_iter().partition(|vote| {
                let vouches = |token: &Token| {
                    token.name == vote.by && token.created_at <= vote.at && token.decides(now)
                };
                let has_right = match self.emergency {
                    Some(_) => policy.may_break_glass(&self.action_type, &vote.by),
                    None => policy.asks(self.address(), &vote.by),
                };
                tokens.iter().any(vouches) && has_right
            });
        self.votes = kept;
        void.into_iter().map(|vote| vote.by).collect()
    }
}

impl Team {
    pub fn of(proposal: &Proposal, policy: &Policy, approvals_needed: usize, now: Time) -> Self {
        let address = proposal.address();
        let (asked, later) =
            (policy.asked(address), policy.asked(Address { escalated: true, ..address }));
        let rota = policy.rota(&asked);
        let on_duty_at = Some(rota.next_on_duty(now)).filter(|at| *at > now);
        let by_budget = rota.after(proposal.created_at, proposal.terms.budget);
        Self {
            escalates_to: later[asked.len()..].to_vec(),
            asked,
            approvals_needed,
            on_duty_at,
            answer_by: match on_duty_at {
                Some(at) if by_budget <= at => rota.after(at, proposal.terms.budget),
                _ => by_budget,
            }
            .or_sooner(proposal.expires_at),
            bar: None,
            may_break_glass: false,
        }
    }
}
