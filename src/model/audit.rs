//! The audit chain: how an event is hashed and exported, and what makes a chain whole.
//!
//! A link's hash covers the link before it and salted hashes of its contents. So contents can be
//! erased or encrypted, and the chain still verifies.

use std::collections::HashMap;
use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::digest::Digest;
use super::time::Time;

/// The event that accounts for a proposal's erased contents.
pub const PURGED: &str = "purged";

/// One event, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub seq: i64,
    pub at: Time,
    pub proposal: String,
    pub event: String,
    pub hash: Digest,
    pub body: Content,
    pub payload: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Absent,
    /// The salt keeps erased contents from being guessed from their hash.
    Present {
        #[serde(with = "const_hex::serde")]
        #[schemars(with = "String")]
        salt: Vec<u8>,
        #[serde(with = "const_hex::serde")]
        #[schemars(with = "String")]
        json: Vec<u8>,
    },
    Erased(Digest),
}

/// That something happened, with none of its contents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tick {
    pub seq: i64,
    pub at: Time,
    /// A proposal's id, or another subject such as `token:NAME`.
    pub proposal: String,
    pub event: String,
}

impl Tick {
    pub fn concerns_oversight(&self) -> bool {
        self.proposal == "vault"
            || self.proposal.starts_with("run:")
            || ["break_glass", "retrospective_closed"].contains(&&*self.event)
    }
}

/// What the chain itself holds of an event.
#[derive(Debug, Clone, PartialEq)]
pub struct Link<'a> {
    pub seq: i64,
    pub at: Time,
    pub proposal: &'a str,
    pub event: &'a str,
    /// Of the body, and of the payload; all zeros for none.
    pub contents: [Digest; 2],
    pub hash: Digest,
    pub erased: bool,
    pub seal: Seal<'a>,
}

/// A run of events shares one encrypted message, which the last of them carries.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Seal<'a> {
    None,
    Follows,
    Message(&'a str),
}

/// One line of an export.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    seq: i64,
    at: Time,
    proposal: &'a str,
    event: &'a str,
    hash: &'a str,
    body_salt: Option<&'a str>,
    #[serde(borrow)]
    body: Option<&'a RawValue>,
    body_hash: Option<&'a str>,
    payload_salt: Option<&'a str>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    payload_hash: Option<&'a str>,
    #[serde(default)]
    sealed: bool,
    #[serde(default)]
    erased: bool,
    age: Option<&'a str>,
    age_hash: Option<&'a str>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("event {event} {problem}")]
pub struct Broken {
    pub event: i64,
    pub problem: String,
}

/// Follows a chain from its first event.
#[derive(Debug, Default)]
pub struct Verifier {
    pub events: i64,
    pub hash: Digest,
    pub erased: usize,
    pub sealed: usize,
    /// The first erased event of each proposal whose purge is yet to come.
    unexplained: HashMap<String, i64>,
    unsealed_from: Option<i64>,
}

impl Content {
    pub fn hash(&self) -> Digest {
        match self {
            Self::Absent => Digest::default(),
            Self::Present { salt, json } => Digest::of(&[salt, json]),
            Self::Erased(hash) => *hash,
        }
    }
}

impl Entry {
    pub fn link(&self) -> Link<'_> {
        let Self { seq, at, proposal, event, hash, body, payload } = self;
        let contents = [body.hash(), payload.hash()];
        Link {
            seq: *seq,
            at: *at,
            proposal,
            event,
            contents,
            hash: *hash,
            erased: self.is_erased(),
            seal: Seal::None,
        }
    }

    fn is_erased(&self) -> bool {
        [&self.body, &self.payload].into_iter().any(|content| matches!(content, Content::Erased(_)))
    }

    /// With a seal, only the hashes of its contents are written.
    pub fn write(&self, out: &mut impl Write, seal: Seal) -> io::Result<()> {
        let Self { seq, at, proposal, event, hash, .. } = self;
        write!(
            out,
            r#"{{"seq":{seq},"at":"{at}","proposal":"{proposal}","event":"{event}","hash":"{}""#,
            hash.hex()
        )?;
        for (name, content) in [("body", &self.body), ("payload", &self.payload)] {
            match content {
                Content::Absent => {}
                Content::Present { salt, json } if seal == Seal::None => {
                    write!(out, r#","{name}_salt":"{}","{name}":"#, const_hex::encode(salt))?;
                    out.write_all(json)?;
                }
                _ => write!(out, r#","{name}_hash":"{}""#, content.hash().hex())?,
            }
        }
        out.write_all(if self.is_erased() { br#","erased":true"# } else { b"" })?;
        out.write_all(if seal == Seal::None { b"" } else { br#","sealed":true"# })?;
        if let Seal::Message(message) = seal {
            write!(
                out,
                r#","age":"{message}","age_hash":"{}""#,
                message_hash(*hash, message).hex()
            )?;
        }
        out.write_all(b"}\n")
    }
}

fn message_hash(link: Digest, message: &str) -> Digest {
    Digest::of(&[&link.0, message.as_bytes()])
}

impl<'a> Link<'a> {
    /// Reads a line of an export, and hashes its contents.
    pub fn parse(line: &'a str) -> Result<Self, &'static str> {
        const DAMAGED: &str = "is not a whole line of an export";
        let line: Line = serde_json::from_str(line).map_err(|_| DAMAGED)?;
        let digest = |text: &str| from_hex(text).map(Digest).ok_or(DAMAGED);
        let content = |salt: Option<&str>, json: Option<&RawValue>, hash: Option<&str>| match (
            salt, json, hash,
        ) {
            (None, None, None) => Ok(Digest::default()),
            (Some(salt), Some(json), None) if !line.sealed => {
                Ok(Digest::of(&[&from_hex::<16>(salt).ok_or(DAMAGED)?, json.get().as_bytes()]))
            }
            (None, None, Some(hash)) if line.sealed || line.erased => digest(hash),
            _ => Err("has lost its contents"),
        };
        let hash = digest(line.hash)?;
        let seal = match (line.sealed, line.age, line.age_hash) {
            (false, None, None) => Seal::None,
            (true, None, None) => Seal::Follows,
            (true, Some(message), Some(claimed))
                if digest(claimed)? == message_hash(hash, message) =>
            {
                Seal::Message(message)
            }
            _ => return Err("carries sealed contents that were changed"),
        };
        let contents = [
            content(line.body_salt, line.body, line.body_hash)?,
            content(line.payload_salt, line.payload, line.payload_hash)?,
        ];
        let Line { seq, at, proposal, event, erased, .. } = line;
        Ok(Self { seq, at, proposal, event, contents, hash, erased, seal })
    }

    /// The hash that it must have, after the link with the hash `previous`.
    pub fn hash_after(&self, previous: Digest) -> Digest {
        let (mut seq, mut at) = (itoa::Buffer::new(), itoa::Buffer::new());
        let facts =
            [seq.format(self.seq), " ", at.format(self.at.0), " ", self.proposal, " ", self.event]
                .map(str::as_bytes);
        let mut parts: [&[u8]; 10] = [&previous.0; 10];
        (parts[1], parts[2]) = (&self.contents[0].0, &self.contents[1].0);
        parts[3..].copy_from_slice(&facts);
        Digest::of(&parts)
    }
}

fn from_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    const_hex::decode_to_array(text).ok().filter(|_| text.len() == 2 * N)
}

impl Verifier {
    /// The next event cannot be read.
    pub fn broken(&self, problem: impl Into<String>) -> Broken {
        Broken { event: self.events + 1, problem: problem.into() }
    }

    pub fn check(&mut self, link: &Link) -> Result<(), Broken> {
        if link.seq != self.events + 1 {
            return Err(
                self.broken(format!("is missing or out of place: event {} stands there", link.seq))
            );
        }
        if link.hash_after(self.hash) != link.hash {
            return Err(self.broken("was changed: its hash does not match"));
        }
        if link.erased {
            self.erased += 1;
            self.unexplained.entry(link.proposal.to_owned()).or_insert(link.seq);
        } else if link.event == PURGED {
            self.unexplained.remove(link.proposal);
        }
        match link.seal {
            Seal::None if self.unsealed_from.is_some() => return Err(self.lost_seal()),
            Seal::None => {}
            Seal::Follows => self.unsealed_from = self.unsealed_from.or(Some(link.seq)),
            Seal::Message(_) => self.unsealed_from = None,
        }
        self.sealed += usize::from(link.seal != Seal::None);
        (self.events, self.hash) = (link.seq, link.hash);
        Ok(())
    }

    /// What can be told only at the end.
    pub fn finish(&self) -> Result<(), Broken> {
        match self.unexplained.values().min() {
            Some(event) => Err(Broken {
                event: *event,
                problem: "has lost its contents, and no purge accounts for that".into(),
            }),
            None if self.unsealed_from.is_some() => Err(self.lost_seal()),
            None => Ok(()),
        }
    }

    fn lost_seal(&self) -> Broken {
        let problem = "is sealed, and the message that holds its contents is missing".into();
        Broken { event: self.unsealed_from.unwrap_or_default(), problem }
    }
}
