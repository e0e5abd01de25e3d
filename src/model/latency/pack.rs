//! Requests in about sixteen bytes each, so that a million can be read in a moment.
//!
//! A line of JSON holds the groups and reviewers. Then each request is a few LEB128 numbers, with
//! every time in milliseconds after the one before it.

use super::{Ending, Lap, Laps, Micros};
use crate::model::proposal::RejectReason;

fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut std::slice::Iter<u8>) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.next()?;
        number |= u64::from(byte & 0x7f).wrapping_shl(shift);
        if byte < 0x80 {
            return Some(number);
        }
        shift = shift.wrapping_add(7);
    }
}

impl Laps {
    pub fn pack(&self) -> Vec<u8> {
        let mut bytes =
            format!("{}\n", serde_json::json!([self.groups, self.reviewers])).into_bytes();
        let mut created = 0;
        for lap in &self.laps {
            let present: u8 = (0..5).filter(|at| lap.times[*at].is_some()).map(|at| 1 << at).sum();
            bytes.push(lap.ending as u8 | present << 3);
            put(&mut bytes, lap.group.into());
            put(&mut bytes, lap.reviewer.map_or(0, |reviewer| u64::from(reviewer) + 1));
            put(
                &mut bytes,
                u64::from(lap.marks) << 3 | lap.reason.map_or(0, |reason| reason as u64 + 1),
            );
            let mut previous = created;
            for time in lap.times.into_iter().flatten().map(|time| time / 1000) {
                let step: i64 = time - std::mem::replace(&mut previous, time);
                put(&mut bytes, ((step << 1) ^ (step >> 63)) as u64);
            }
            created = lap.times[0].map_or(created, |time| time / 1000);
        }
        bytes
    }

    /// `None` if the bytes are damaged.
    pub fn unpack(first: i64, bytes: &[u8]) -> Option<Self> {
        let (names, bytes) = bytes.split_at(memchr::memchr(b'\n', bytes)?);
        let (groups, reviewers): (Vec<_>, Vec<_>) = serde_json::from_slice(names).ok()?;
        let mut laps = Vec::with_capacity(bytes.len() / 10);
        let (mut bytes, mut created) = (bytes[1..].iter(), 0);
        while let Some(&head) = bytes.next() {
            let (group, reviewer, marks) =
                (take(&mut bytes)?, take(&mut bytes)?, take(&mut bytes)?);
            let (mut times, mut previous): (_, Micros) = ([None; 5], created);
            for (at, time) in times.iter_mut().enumerate() {
                if head >> 3 & 1 << at != 0 {
                    let step = take(&mut bytes)?;
                    previous = previous.wrapping_add(
                        ((step >> 1) as i64 ^ -((step & 1) as i64)).wrapping_mul(1000),
                    );
                    *time = Some(previous);
                }
            }
            created = times[0].unwrap_or(created);
            if group as usize >= groups.len() || reviewer as usize > reviewers.len() {
                return None;
            }
            laps.push(Lap {
                group: group as u32,
                reviewer: (reviewer as u32).checked_sub(1),
                ending: Ending::ALL[usize::from(head & 7)],
                reason: (marks as usize & 7)
                    .checked_sub(1)
                    .and_then(|at| RejectReason::ALL.get(at))
                    .copied(),
                marks: (marks >> 3) as u16,
                times,
            });
        }
        Some(Self { first, groups, reviewers, laps })
    }

    /// No window that starts after this holds any of these. Pending ones are in every window.
    pub fn latest_start(&self) -> Micros {
        let start = |lap: &Lap| {
            lap.start().filter(|_| lap.ending != Ending::Pending).unwrap_or(Micros::MAX)
        };
        self.laps.iter().map(start).max().unwrap_or(0)
    }
}
