//! The audit chain. Each link's hash covers the link before it and salted hashes of its contents.

use serde::Serialize;

use super::read::{Head, Snapshot};
use super::{Error, Packed, Result, fixed, random};
use crate::model::digest::Digest;
use crate::model::lifecycle::Event;
use crate::model::policy::Ruling;
use crate::model::proposal::Proposal;
use crate::model::submission::Origin;
use crate::model::time::Time;

pub(super) struct Link {
    pub seq: i64,
    pub at: Time,
    pub proposal: String,
    pub name: String,
    pub body_hash: Digest,
    /// All zeros for an event without a payload.
    pub payload_hash: Digest,
    pub hash: Digest,
}

/// The salt keeps erased contents from being guessed from their hash.
pub(super) struct Salted {
    pub salt: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// An event whose place in the chain and whose contents have been checked.
#[derive(Debug, Clone, PartialEq)]
pub struct Verified {
    pub proposal: String,
    pub at: Time,
    pub body: serde_json::Value,
}

impl Salted {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { salt: random::<16>()?.to_vec(), bytes })
    }

    fn hash(&self) -> Digest {
        Digest::of(&[&self.salt, &self.bytes])
    }
}

impl Link {
    pub fn after(
        head: &Head,
        at: Time,
        proposal: &str,
        name: &str,
        body: &Salted,
        payload: Option<&Salted>,
    ) -> Self {
        let seq = head.event_seq + 1;
        let (body_hash, payload_hash) =
            (body.hash(), payload.map(Salted::hash).unwrap_or_default());
        let facts = format!("{seq} {} {proposal} {name}", at.0);
        let hash =
            Digest::of(&[&head.event_hash.0, &body_hash.0, &payload_hash.0, facts.as_bytes()]);
        Self {
            seq,
            at,
            proposal: proposal.to_owned(),
            name: name.to_owned(),
            body_hash,
            payload_hash,
            hash,
        }
    }
}

pub(super) fn body(proposal: &Proposal, event: &Event, actor: &str) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Body<'a> {
        #[serde(flatten)]
        event: &'a Event,
        actor: &'a str,
        digest: Digest,
        revision: usize,
        ruling: &'a Ruling,
        origin: &'a Origin,
        program: &'a str,
    }
    let Proposal { digest, ruling, origin, .. } = proposal;
    let program = concat!("yeanay ", env!("CARGO_PKG_VERSION"));
    Ok(serde_json::to_vec(&Body {
        event,
        actor,
        digest: *digest,
        revision: proposal.revision(),
        ruling,
        origin,
        program,
    })?)
}

impl Snapshot {
    /// Recomputes the whole chain from its contents, giving each sound event to `visit`.
    pub async fn verify(&mut self, mut visit: impl FnMut(Verified)) -> Result<()> {
        type Bytes = Vec<u8>;
        type Stored = (i64, i64, String, String, Bytes, Bytes, Bytes, Bytes, Bytes);
        let mut reached = Head::default();
        let broken = |after: &Head| {
            Error::Damaged(format!("the audit chain breaks at event {}", after.event_seq + 1))
        };
        loop {
            let query = sqlx::query_as(
                "SELECT e.seq, e.at, e.proposal, e.name, e.body_hash, e.payload_hash, e.hash, b.salt, b.body \
                 FROM events e JOIN bodies b ON b.event = e.seq \
                 WHERE e.seq > $1 ORDER BY e.seq LIMIT 256",
            );
            let page: Vec<Stored> = query.bind(reached.event_seq).fetch_all(&mut *self.tx).await?;
            if page.is_empty() {
                let head = self.head().await?;
                let whole =
                    (head.event_seq, head.event_hash) == (reached.event_seq, reached.event_hash);
                return if whole { Ok(()) } else { Err(broken(&reached)) };
            }
            let (after, last) = (reached.event_seq, reached.event_seq + page.len() as i64);
            let payloads = self
                .joined_parts(&format!("event > {after} AND event <= {last} ORDER BY event, part"))
                .await?;
            let mut payloads = payloads.into_iter().peekable();
            for (seq, at, proposal, name, body_hash, payload_hash, hash, salt, bytes) in page {
                let body = Salted { salt, bytes };
                let payload = payloads
                    .next_if(|payload| payload.event == seq)
                    .map(|Packed { salt, bytes, .. }| Salted { salt, bytes });
                let link =
                    Link::after(&reached, Time(at), &proposal, &name, &body, payload.as_ref());
                let stored = (seq, fixed(body_hash)?, fixed(payload_hash)?, fixed(hash)?);
                if stored != (link.seq, link.body_hash.0, link.payload_hash.0, link.hash.0) {
                    return Err(broken(&reached));
                }
                (reached.event_seq, reached.event_hash) = (link.seq, link.hash);
                visit(Verified {
                    proposal,
                    at: link.at,
                    body: serde_json::from_slice(&body.bytes)?,
                });
            }
        }
    }
}
