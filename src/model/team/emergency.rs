//! Emergency access: one named person lets one action through, and another looks at it afterwards.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Vote;
use crate::model::digest::Digest;
use crate::model::lifecycle::{Event, Refusal};
use crate::model::proposal::{Proposal, State};
use crate::model::time::{Period, Time};

const GRANT_LASTS: Period = Period::minutes(2);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Emergency {
    pub by: String,
    pub reason: String,
    pub at: Time,
    pub retrospective: Option<Retrospective>,
}

/// It judges the use of emergency access. It approves nothing, and changes nothing that ran.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retrospective {
    pub by: String,
    pub at: Time,
    pub justified: bool,
}

impl Proposal {
    pub fn emergency_grant(&self) -> Period {
        self.terms.grant_lasts.min(GRANT_LASTS)
    }

    pub fn awaits_retrospective(&self) -> bool {
        self.emergency.as_ref().is_some_and(|emergency| emergency.retrospective.is_none())
    }

    /// It passes owners, claims, second reviewers and checks. `obstacle` is whatever it cannot pass.
    /// The error says why not, for the log.
    pub fn break_glass(
        &mut self,
        by: &str,
        seen: Digest,
        reason: &str,
        obstacle: Option<String>,
        now: Time,
    ) -> Result<Event, String> {
        let reason = reason.trim();
        let refusal = match &self.emergency {
            Some(used) => Some(format!("{} has already used emergency access on it", used.by)),
            None if obstacle.is_some() => obstacle,
            None if self.state != State::Pending => {
                Some(format!("it is {}, and no longer pending", self.state))
            }
            None if seen != self.digest => {
                Some(format!("it is now {}, not the digest you saw; read it again", self.digest))
            }
            None if reason.is_empty() || reason.len() > 2000 => {
                Some("it needs a reason, of at most 2,000 bytes".into())
            }
            None => None,
        };
        refusal.map_or(Ok(()), Err)?;
        self.terms.grant_lasts = self.emergency_grant();
        self.votes = vec![Vote { by: by.to_owned(), at: now }];
        self.emergency = Some(Emergency {
            by: by.to_owned(),
            reason: reason.to_owned(),
            at: now,
            retrospective: None,
        });
        self.open(now);
        self.grant(by, now);
        Ok(Event::BreakGlass { reason: reason.to_owned() })
    }

    pub fn close_retrospective(
        &mut self,
        by: &str,
        justified: bool,
        note: Option<String>,
        now: Time,
    ) -> Result<Event, Refusal> {
        let why = match &mut self.emergency {
            None => "emergency access was not used on it".into(),
            Some(Emergency { retrospective: Some(closed), .. }) => {
                format!("{} has closed its retrospective", closed.by)
            }
            Some(emergency) if emergency.by == by => {
                "you used emergency access, so its retrospective is another person's".into()
            }
            Some(emergency) => {
                emergency.retrospective =
                    Some(Retrospective { by: by.to_owned(), at: now, justified });
                return Ok(Event::RetrospectiveClosed { justified, note });
            }
        };
        Err(Refusal::Blocked { id: self.id.clone(), why })
    }
}
