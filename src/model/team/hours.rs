//! Working hours. They step by local dates, so a day may have 23 or 25 hours.

use std::fmt;
use std::str::FromStr;

use chrono::Weekday;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::time::{Period, Time};
use crate::model::{Invalid, serde_as_text};

/// One shift on each of some days. It runs into the next day unless `to` is after `from`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hours {
    zone: Zone,
    days: Vec<Day>,
    from: TimeOfDay,
    to: TimeOfDay,
    /// Dates on which no shift starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    holidays: Vec<Time>,
}

/// The times when any of several groups works. With no hours at all, that is always.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rota(pub Vec<Hours>);

#[derive(Debug, Clone, PartialEq)]
struct Zone(TimeZone);

#[derive(Debug, Clone, Copy, PartialEq)]
struct Day(Weekday);

/// Minutes after midnight, as a wall clock shows them.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
struct TimeOfDay(i64);

serde_as_text!(Zone, "a time zone such as Europe/Madrid");
serde_as_text!(Day, "a day of the week such as mon");
serde_as_text!(TimeOfDay, "a time of day such as \"09:00\"");

const DAY: Period = Period::minutes(24 * 60);

impl Hours {
    pub fn has_days(&self) -> bool {
        !self.days.is_empty()
    }

    /// What is left at `time` of the present shift, or else the next one.
    fn shift_at(&self, time: Time) -> Option<(Time, Time)> {
        let today = self.zone.0.to_datetime(Timestamp::from_millisecond(time.0).ok()?).date();
        let dates = std::iter::successors(today.yesterday().ok(), |date| date.tomorrow().ok());
        let shifts =
            dates.take(7 * (self.holidays.len() + 2)).filter_map(|date| self.shift_of(date));
        shifts.map(|(start, end)| (start.max(time), end)).find(|(start, end)| start < end)
    }

    fn shift_of(&self, date: Date) -> Option<(Time, Time)> {
        let at = |zone: &TimeZone, minutes: i64| {
            let wall = date.at(0, 0, 0, 0).checked_add(SignedDuration::from_mins(minutes)).ok()?;
            Some(Time(zone.to_timestamp(wall).ok()?.as_millisecond()))
        };
        let weekday = date.weekday().to_monday_zero_offset() as u32;
        let works = self.days.iter().any(|day| day.0.num_days_from_monday() == weekday)
            && !self.holidays.contains(&at(&TimeZone::UTC, 0)?);
        let end = self.to.0 + if self.to > self.from { 0 } else { 24 * 60 };
        works.then(|| at(&self.zone.0, self.from.0).zip(at(&self.zone.0, end)))?
    }
}

impl Rota {
    pub fn is_always(&self) -> bool {
        self.0.is_empty()
    }

    /// The stretches of duty from `start` on. They do not overlap, and the last is endless.
    fn shifts(&self, start: Time) -> impl Iterator<Item = (Time, Time)> {
        let horizon = start + Period(DAY.0 * 3660);
        let next = move |time: Time| {
            let shifts = self.0.iter().filter_map(|hours| hours.shift_at(time));
            shifts.min().filter(|_| time < horizon).unwrap_or((time, Time(i64::MAX)))
        };
        std::iter::successors(Some(next(start)), move |(_, end)| {
            (end.0 < i64::MAX).then(|| next(*end))
        })
    }

    /// `now`, if someone is on duty.
    pub fn next_on_duty(&self, now: Time) -> Time {
        self.shifts(now).next().map_or(now, |(start, _)| start)
    }

    /// When this much time on duty has passed.
    pub fn after(&self, start: Time, mut period: Period) -> Time {
        for (from, to) in self.shifts(start) {
            if period <= to - from {
                return from + period;
            }
            period.0 -= (to - from).0;
        }
        start + period
    }

    pub fn between(&self, start: Time, end: Time) -> Period {
        let shifts = self.shifts(start).take_while(|(from, _)| *from < end);
        Period(shifts.map(|(from, to)| (to.min(end) - from).0).sum())
    }
}

impl FromStr for Zone {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        TimeZone::get(text.trim()).map(Self).map_err(|_| {
            Invalid(format!("{text:?} is not a time zone; write it like Europe/Madrid or UTC"))
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

impl FromStr for Day {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let unknown =
            |_| Invalid(format!("{text:?} is not one of mon, tue, wed, thu, fri, sat, sun"));
        text.trim().parse().map(Self).map_err(unknown)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TimeOfDay {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let numbers = |(hours, minutes): (&str, &str)| {
            Some((hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?))
        };
        match text.trim().split_once(':').and_then(numbers) {
            Some((hours @ 0..24, minutes @ 0..60) | (hours @ 24, minutes @ 0)) => {
                Ok(Self(i64::from(hours) * 60 + i64::from(minutes)))
            }
            _ => Err(Invalid(format!(
                "{text:?} is not a time on the 24-hour clock; write it like \"09:00\""
            ))),
        }
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / 60, self.0 % 60)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rota(hours: Value) -> Rota {
        serde_json::from_value(hours).unwrap()
    }

    fn at(text: &str) -> Time {
        text.parse().unwrap()
    }

    fn madrid(days: &[&str], from: &str, to: &str) -> Value {
        json!({"zone": "europe/madrid", "days": days, "from": from, "to": to})
    }

    #[test]
    fn a_weekend_with_a_change_of_clocks_does_not_count() {
        let office = rota(json!([madrid(&["mon", "Friday"], "9:00", "18:00")]));
        for (friday_17_30, monday_9_30) in [
            ("2027-03-26T17:30:00+01:00", "2027-03-29T09:30:00+02:00"),
            ("2027-10-29T17:30:00+02:00", "2027-11-01T09:30:00+01:00"),
        ] {
            let (start, end) = (at(friday_17_30), at(monday_9_30));
            assert_eq!(office.after(start, Period::minutes(60)), end);
            assert_eq!(office.between(start, end), Period::minutes(60));
            assert_eq!(office.next_on_duty(start), start);
            assert_eq!(office.next_on_duty(start + Period::minutes(30)), end - Period::minutes(30));
        }
    }

    #[test]
    fn a_night_shift_is_an_hour_shorter_or_longer_when_the_clocks_change() {
        let night = rota(json!([madrid(&["sat"], "22:00", "06:00")]));
        for (friday, hours) in [("2027-03-19", 8), ("2027-03-26", 7), ("2027-10-29", 9)] {
            let weekend = night.between(at(friday), at(friday) + Period(DAY.0 * 4));
            assert_eq!(weekend, Period::minutes(60 * hours), "{friday}");
        }
    }

    #[test]
    fn a_shift_may_start_at_a_time_that_is_skipped_or_comes_twice() {
        let early = rota(json!([madrid(&["sun"], "02:30", "05:00")]));
        assert_eq!(early.next_on_duty(at("2027-03-27")), at("2027-03-28T03:30:00+02:00"));
        assert_eq!(early.next_on_duty(at("2027-10-30")), at("2027-10-31T02:30:00+02:00"));
    }

    #[test]
    fn overlapping_groups_count_once_and_holidays_not_at_all() {
        let mut london = madrid(&["mon"], "09:00", "18:00");
        (london["zone"], london["holidays"]) = (json!("Europe/London"), json!(["2027-01-11"]));
        let both = rota(json!([madrid(&["mon"], "09:00", "18:00"), london]));
        let worked = |monday: &str| both.between(at(monday), at(monday) + DAY).0 / 3_600_000;
        assert_eq!([worked("2027-01-04"), worked("2027-01-11")], [10, 9]);
        assert_eq!(rota(json!(both)), both);
    }

    #[test]
    fn no_hours_means_always() {
        assert_eq!(Rota::default().after(Time(5), Period(7)), Time(12));
        assert_eq!(Rota::default().between(Time(5), Time(12)), Period(7));
    }
}
