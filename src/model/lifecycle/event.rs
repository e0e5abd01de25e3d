//! What can happen to a proposal, as the audit chain records it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::delivery::Progress;
use crate::model::digest::Digest;
use crate::model::history::Happening;
use crate::model::proposal::{Mismatch, Outcome, RejectReason, Status};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Proposed,
    Refused,
    Claimed {
        taken_from: Option<String>,
    },
    Released {
        holder: String,
        lapsed: bool,
    },
    HandedOver {
        to: String,
    },
    /// Half its budget has passed, and nobody has opened it.
    Reminded,
    OverBudget,
    /// An approval that is not enough by itself.
    Voted,
    BreakGlass {
        reason: String,
    },
    BreakGlassRefused {
        why: String,
    },
    RetrospectiveClosed {
        justified: bool,
        note: Option<String>,
    },
    Edited {
        from: Digest,
    },
    CheckAttached,
    Approved,
    Rejected {
        reason: RejectReason,
        message: Option<String>,
    },
    Expired {
        grant: bool,
    },
    Withdrawn {
        why: String,
    },
    Redeemed,
    Stale {
        presented: Digest,
        differences: Vec<Mismatch>,
    },
    Reported {
        status: Status,
        outcome: Outcome,
    },
    Attempted {
        status: Status,
        outcome: Outcome,
    },
    Recovered {
        by: String,
    },
    Lost {
        why: String,
    },
    Refreshed,
    RawOpened,
    SecondLook {
        agrees: bool,
        note: Option<String>,
    },
    /// `history` keeps who did what, since the events that said so lose their bodies.
    Purged {
        why: String,
        history: Vec<Happening>,
    },
    Delivery {
        status: Progress,
        why: Option<String>,
    },
    ClosedElsewhere {
        why: String,
    },
}

impl Event {
    /// The `event` tag of the serialised form.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Proposed => "proposed",
            Self::Refused => "refused",
            Self::Claimed { .. } => "claimed",
            Self::Released { .. } => "released",
            Self::HandedOver { .. } => "handed_over",
            Self::Reminded => "reminded",
            Self::OverBudget => "over_budget",
            Self::Voted => "voted",
            Self::BreakGlass { .. } => "break_glass",
            Self::BreakGlassRefused { .. } => "break_glass_refused",
            Self::RetrospectiveClosed { .. } => "retrospective_closed",
            Self::Edited { .. } => "edited",
            Self::CheckAttached => "check_attached",
            Self::Approved => "approved",
            Self::Rejected { .. } => "rejected",
            Self::Expired { .. } => "expired",
            Self::Withdrawn { .. } => "withdrawn",
            Self::Redeemed => "redeemed",
            Self::Stale { .. } => "stale",
            Self::Reported { .. } => "reported",
            Self::Attempted { .. } => "attempted",
            Self::Recovered { .. } => "recovered",
            Self::Lost { .. } => "lost",
            Self::Refreshed => "refreshed",
            Self::RawOpened => "raw_opened",
            Self::SecondLook { .. } => "second_look",
            Self::Purged { .. } => crate::model::audit::PURGED,
            Self::Delivery { .. } => "delivery",
            Self::ClosedElsewhere { .. } => "closed_elsewhere",
        }
    }
}
