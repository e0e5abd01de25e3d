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

/// `0.4s`, `12s`, `7m30s`, `1h05`, `3d`: enough to compare with a budget.
pub fn exact(seconds: f64) -> String {
    let whole = seconds.round() as i64;
    match (whole / 60, whole % 60) {
        _ if seconds < 9.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        (minutes @ 1..60, seconds @ 1..) => format!("{minutes}m{seconds:02}s"),
        _ => brief(Period::seconds(whole.min(1 << 40))),
    }
}

/// As [`brief`], for listeners: `7 minutes`, `1 hour 5 minutes`.
pub fn in_words(period: Period) -> String {
    use super::text::count;
    let seconds = period.0.max(0) as usize / 1000;
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0) => count(seconds, "second"),
        (0, minutes) => count(minutes, "minute"),
        (hours @ 48.., _) => count(hours / 24, "day"),
        (hours, 0) => count(hours, "hour"),
        (hours, minutes) => format!("{} {}", count(hours, "hour"), count(minutes, "minute")),
    }
}
