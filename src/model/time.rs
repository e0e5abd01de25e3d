//! Instants and lengths of time, both in milliseconds.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, NaiveDate, SecondsFormat, Utc};

use super::{Invalid, serde_as_text};

/// Milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

/// A length of time in milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub i64);

/// How long contents are kept, and the words that it was given in.
#[derive(Debug, Clone, PartialEq)]
pub struct Retention {
    pub period: Period,
    written: String,
}

serde_as_text!(Time, "a date such as 2027-03-01, or an RFC 3339 time");
serde_as_text!(Period, "a length of time with its unit, such as 90s, 10m or 4h");
serde_as_text!(Retention, "a length of time with its unit, such as 90d or 6months");

impl Time {
    pub fn or_sooner(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self.min(other))
    }

    pub fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or(DateTime::<Utc>::MAX_UTC)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.utc().to_rfc3339_opts(SecondsFormat::Millis, true))
    }
}

impl FromStr for Time {
    type Err = Invalid;

    /// A bare date means its start in UTC. Only spellings that cannot be misread are taken.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        const DATES: [&str; 6] =
            ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%B %d, %Y", "%B %d %Y"];
        let text = text.trim();
        if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            return Ok(Self(time.timestamp_millis()));
        }
        DATES
            .iter()
            .filter_map(|format| NaiveDate::parse_from_str(text, format).ok())
            .map(|date| Self(date.and_time(chrono::NaiveTime::MIN).and_utc().timestamp_millis()))
            // `%Y` would read the 01 of 01/03/27 as the year 1.
            .find(|time| time.0 >= 0)
            .ok_or_else(|| {
                Invalid(format!(
                    "{text:?} is not a date that can be read only one way; \
                     write it like 2027-03-01 or 2027-03-01T09:00:00Z"
                ))
            })
    }
}

impl Add<Period> for Time {
    type Output = Self;

    fn add(self, period: Period) -> Self {
        Self(self.0.saturating_add(period.0))
    }
}

impl Sub<Period> for Time {
    type Output = Self;

    fn sub(self, period: Period) -> Self {
        Self(self.0.saturating_sub(period.0))
    }
}

impl Sub for Time {
    type Output = Period;

    fn sub(self, earlier: Self) -> Period {
        Period(self.0.saturating_sub(earlier.0))
    }
}

impl Period {
    const LONGEST: Self = Self::minutes(10 * 366 * 24 * 60);

    pub const fn seconds(count: i64) -> Self {
        Self(count * 1000)
    }

    pub const fn minutes(count: i64) -> Self {
        Self::seconds(count * 60)
    }

    /// A negative period gives zero.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.try_into().unwrap_or(0))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.duration()).fmt(f)
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if units(text).eq(["M"]) {
            return Err(Invalid(format!(
                "the M in {text:?} could be minutes or months; write min or months"
            )));
        }
        // Lower case first: humantime reads the M of `1H30M` as months.
        let parsed = humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok();
        parsed
            .and_then(|duration| i64::try_from(duration.as_millis()).ok())
            .map(Self)
            .filter(|period| (Self(1)..=Self::LONGEST).contains(period))
            .ok_or_else(|| {
                Invalid(format!(
                    "{text:?} is not a length of time above zero and within ten years; \
                     write it with a unit, like 90s, 10m, 4h or 7d"
                ))
            })
    }
}

fn units(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty())
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl FromStr for Retention {
    type Err = Invalid;

    /// To take six months for six minutes would erase nearly everything.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let could_be_months =
            units(&text.to_ascii_lowercase()).any(|unit| ["m", "ms"].contains(&unit));
        let period = text.parse().ok().filter(|_| !could_be_months).ok_or_else(|| {
            Invalid(format!(
                "{text:?} is not a length of time within ten years that can be read only one way; \
                 write it like 90d, 6months or 30min"
            ))
        })?;
        Ok(Self { period, written: text.trim().into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_in_every_unambiguous_spelling() {
        let expected: Time = "2027-03-01T00:00:00Z".parse().unwrap();
        for text in
            ["2027-03-01", "2027/3/1", "1 March 2027", "Mar 1, 2027", "2027-03-01 01:00:00+01:00"]
        {
            assert_eq!(text.parse(), Ok(expected), "{text}");
        }
        for text in ["01/03/2027", "01/03/27", "1.3.27", "soon"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }

    #[test]
    fn periods_need_a_unit_and_ignore_case() {
        for text in ["90m", "90MIN", "1H30M", "1.5h", "1 hour 30 minutes"] {
            assert_eq!(text.parse(), Ok(Period::minutes(90)), "{text}");
        }
        for text in ["90", "90M", "0s", "-1m", "100years"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_retention_says_whether_it_means_months_or_minutes() {
        for text in ["6m", "6M", "6 m", "6ms", "1y6m", "1m 2d"] {
            assert!(text.parse::<Retention>().is_err(), "{text}");
        }
        for (text, whole_days) in [("6min", 0), ("5msec", 0), ("90d", 90), ("6 Months", 182)] {
            let retention: Retention = text.parse().unwrap();
            assert_eq!(retention.period.0 / Period::minutes(24 * 60).0, whole_days, "{text}");
            assert_eq!(retention.to_string(), text);
        }
    }
}
