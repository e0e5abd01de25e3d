//! Times and lengths of time as a reviewer reads them.

use chrono::{DateTime, FixedOffset};

use crate::model::time::{Period, Time};

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub now: Time,
    pub zone: fn(Time) -> DateTime<FixedOffset>,
}

impl Clock {
    pub fn local(now: Time) -> Self {
        Self { now, zone: |time| time.utc().with_timezone(&chrono::Local).fixed_offset() }
    }

    pub fn utc(now: Time) -> Self {
        Self { now, zone: |time| time.utc().fixed_offset() }
    }

    /// `14:32`, with the date unless it is today.
    pub fn time(&self, time: Time) -> String {
        let (then, today) = ((self.zone)(time), (self.zone)(self.now).date_naive());
        then.format(if then.date_naive() == today { "%H:%M" } else { "%Y-%m-%d %H:%M" }).to_string()
    }

    pub fn age(&self, since: Time) -> String {
        brief(self.now - since)
    }
}

/// `20s`, `7m`, `1h05`, `3d`, rounded down.
pub fn brief(period: Period) -> String {
    let seconds = period.0.max(0) / 1000;
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m"),
        (hours @ 48.., _) => format!("{}d", hours / 24),
        (hours, 0) => format!("{hours}h"),
        (hours, minutes) => format!("{hours}h{minutes:02}"),
    }
}
