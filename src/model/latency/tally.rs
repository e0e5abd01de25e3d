//! Adds requests up, in one pass.

use std::collections::{BTreeMap, HashMap};

use super::findings::Signs;
use super::report::{Class, Example, Percentiles, Report, Section};
use super::{Ending, Lap, Laps, Mark, Micros, micros};
use crate::model::time::{Period, Time};

const MOST_EXAMPLES: usize = 20;
const TREND_STEPS: i64 = 14;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scope {
    /// `None` for all time. Pending requests count however old they are.
    pub window: Option<Period>,
    pub now: Time,
    /// Also gather charts and examples.
    pub in_depth: bool,
}

pub struct Tally {
    scope: Scope,
    classes: Named<String, ClassTally>,
    /// By type, program version and class.
    kinds: Named<[String; 3], Signs>,
    reviewers: Named<String, ()>,
    sections: [Notable; 6],
}

/// Values by name, found again by a number that costs no hashing.
#[derive(Default)]
struct Named<K, V> {
    numbers: HashMap<K, usize>,
    values: Vec<V>,
}

#[derive(Default)]
struct ClassTally {
    endings: [usize; 8],
    backwards: usize,
    shortest_budget: Option<Micros>,
    oldest_pending: Option<Micros>,
    gauge: Gauge,
    /// Presentation delay, queue wait, decision time, execution time and total.
    samples: [Samples; 5],
    /// Each decision's start and total time.
    timed: Vec<(Micros, Micros)>,
    slowest: Notable,
}

/// Zeros are only counted: in a local queue, every presentation delay is one.
#[derive(Default)]
struct Samples {
    zeros: usize,
    rest: Vec<Micros>,
}

/// Says whether the 95th percentile is over budget, where each request has a budget of its own and
/// one that was never answered took for ever.
#[derive(Debug, Default)]
pub(super) struct Gauge {
    pub within: usize,
    pub breaches: usize,
    /// As shares of their budgets: the longest within, and the shortest beyond.
    longest_within: f64,
    shortest_breach: Option<f64>,
}

/// The requests of greatest weight.
#[derive(Default)]
struct Notable {
    count: usize,
    kept: Vec<(i64, Example)>,
}

/// A request's intervals. One that is missing or runs backwards is `None`.
pub(super) struct Timing {
    pub wait: Option<Micros>,
    pub decision: Option<Micros>,
    pub total: Option<Micros>,
    /// Its total as a share of its budget, if that says whether the budget was kept.
    pub share: Option<f64>,
}

impl Scope {
    pub fn since(&self) -> Option<Time> {
        self.window.map(|window| self.now - window)
    }
}

impl<K: Eq + std::hash::Hash + Ord, V: Default> Named<K, V> {
    fn number(&mut self, name: K) -> usize {
        let number = *self.numbers.entry(name).or_insert(self.values.len());
        self.values.resize_with(self.numbers.len(), V::default);
        number
    }

    fn into_sorted(mut self) -> impl Iterator<Item = (K, V)> {
        BTreeMap::from_iter(self.numbers)
            .into_iter()
            .map(move |(name, at)| (name, std::mem::take(&mut self.values[at])))
    }
}

impl Tally {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            classes: Named::default(),
            kinds: Named::default(),
            reviewers: Named::default(),
            sections: Default::default(),
        }
    }

    pub fn add(&mut self, batch: &Laps) {
        let (now, since) = (micros(self.scope.now), self.scope.since().map(micros));
        let groups = batch.groups.iter().map(|group| {
            let kind = self
                .kinds
                .number([&group.action_type, &group.program, &group.class].map(String::clone));
            (self.classes.number(group.class.clone()), kind, group.budget.0.saturating_mul(1000))
        });
        let groups: Vec<_> = groups.collect();
        let reviewers: Vec<_> =
            batch.reviewers.iter().map(|name| self.reviewers.number(name.clone())).collect();
        for (lap, number) in batch.laps.iter().zip(batch.first..) {
            if since.is_some() && lap.ending != Ending::Pending && lap.start() < since {
                continue;
            }
            let (class, kind, budget) = groups[lap.group as usize];
            let class = &mut self.classes.values[class];
            let timing = class.add(lap, budget, now);
            self.kinds.values[kind].add(
                lap,
                &timing,
                lap.reviewer.map(|reviewer| reviewers[reviewer as usize]),
            );
            if !self.scope.in_depth {
                continue;
            }
            let age = || Some(now - lap.start().filter(|_| lap.ending == Ending::Pending)?);
            let (waited, start) = (timing.total.or_else(age), lap.start().unwrap_or(0));
            let example = || Example {
                number,
                id: String::new(),
                effect: String::new(),
                class: batch.groups[lap.group as usize].class.clone(),
                ending: lap.ending,
                reason: lap.reason,
                seconds: waited.map(seconds),
            };
            class.timed.extend(timing.total.map(|total| (start, total)));
            waited
                .or((lap.ending == Ending::Expired).then_some(Micros::MAX))
                .inspect(|waited| class.slowest.add(*waited, example));
            let weights = [
                (lap.ending == Ending::Expired).then_some(start),
                waited,
                (lap.ending == Ending::Deny).then_some(start),
                timing.total.filter(|total| {
                    *total > budget && lap.times[4].is_some() && lap.ending == Ending::Allow
                }),
                lap.has(Mark::Emergency).then_some(start),
                lap.has(Mark::Recovered).then_some(start),
            ];
            for (section, weight) in self.sections.iter_mut().zip(weights) {
                weight.inspect(|weight| section.add(*weight, example));
            }
        }
    }

    pub fn finish(self) -> Report {
        let (scope, reviewers) = (self.scope, self.reviewers.values.len());
        let mut classes: Vec<_> = self
            .classes
            .into_sorted()
            .filter(|(_, tally)| tally.shortest_budget.is_some())
            .collect();
        // Finding the percentiles is a third of the work, and each class's are its own.
        let half = classes.split_off(classes.len() / 2);
        let finish = |classes: Vec<(String, ClassTally)>| {
            classes.into_iter().map(|(name, tally)| tally.finish(name, scope)).collect::<Vec<_>>()
        };
        let (mut first, mut second) = (Vec::new(), Vec::new());
        std::thread::scope(|threads| {
            threads.spawn(|| first = finish(classes));
            second = finish(half);
        });
        first.append(&mut second);
        Report {
            since: scope.since(),
            until: scope.now,
            classes: first,
            findings: self
                .kinds
                .into_sorted()
                .flat_map(|(names, signs)| signs.findings(&names, reviewers))
                .collect(),
            sections: Section::ALL
                .into_iter()
                .zip(self.sections)
                .filter(|_| scope.in_depth)
                .map(|(section, notable)| (section, notable.count, notable.examples()))
                .collect(),
        }
    }
}

impl ClassTally {
    fn add(&mut self, lap: &Lap, budget: Micros, now: Micros) -> Timing {
        let [created, presented, opened, decided, executed] = lap.times;
        let spans = [
            (created, presented),
            (presented, opened),
            (opened, decided),
            (decided, executed),
            (presented, decided),
        ];
        let spans = spans.map(|(from, to)| Some(to?.saturating_sub(from?)));
        self.backwards += usize::from(spans.iter().flatten().any(|span| *span < 0));
        let by_person = matches!(lap.ending, Ending::Allow | Ending::Deny);
        let counts = [
            !matches!(lap.ending, Ending::Auto | Ending::Refused),
            by_person,
            by_person,
            by_person,
            by_person,
        ];
        let spans: [_; 5] =
            std::array::from_fn(|at| spans[at].filter(|span| *span >= 0 && counts[at]));
        for (samples, span) in self.samples.iter_mut().zip(spans) {
            span.inspect(|span| samples.add(*span));
        }
        let age = lap
            .start()
            .filter(|_| lap.ending == Ending::Pending)
            .map(|start| now.saturating_sub(start).max(0));
        self.oldest_pending = self.oldest_pending.max(age);
        self.endings[lap.ending as usize] += 1;
        self.shortest_budget = Some(self.shortest_budget.map_or(budget, |known| known.min(budget)));
        let unanswered =
            lap.ending == Ending::Expired || lap.has(Mark::GaveUp) || age > Some(budget);
        let share = if unanswered {
            Some(f64::INFINITY)
        } else {
            // Some systems record no presentation, and a slow decision must not hide behind that.
            let from_creation = || {
                Some(decided?.saturating_sub(created?))
                    .filter(|total| by_person && presented.is_none() && *total >= 0)
            };
            spans[4].or_else(from_creation).map(|total| total as f64 / budget as f64)
        };
        share.inspect(|share| self.gauge.add(*share));
        Timing { wait: spans[1], decision: spans[2], total: spans[4], share }
    }

    fn finish(mut self, class: String, scope: Scope) -> Class {
        let [pending, approved, denied, expired, withdrawn, elsewhere, auto, refused] =
            self.endings;
        let total = self.endings.iter().sum();
        let [presentation_delay, queue_wait, decision_time, execution_time, total_time] =
            self.samples.each_mut().map(Samples::percentiles);
        let mut distribution = [0; 8];
        for (_, total) in &self.timed {
            distribution[Class::BANDS.partition_point(|band| band * 1_000_000 < *total)] += 1;
        }
        Class {
            class,
            total,
            approved,
            denied,
            expired,
            withdrawn,
            elsewhere,
            auto,
            refused,
            pending,
            oldest_pending: self.oldest_pending.map(seconds),
            needed_a_person: (total - auto - refused) as f64 / total as f64,
            budget: seconds(self.shortest_budget.unwrap_or(0)),
            breaches: self.gauge.breaches,
            over_budget: self.gauge.is_over(),
            backwards: self.backwards,
            queue_wait,
            decision_time,
            execution_time,
            total_time,
            presentation_delay,
            trend: trend(&self.timed, scope),
            distribution,
            slowest: self.slowest.examples(),
        }
    }
}

/// Equal steps over the window, or else over the decisions.
fn trend(timed: &[(Micros, Micros)], scope: Scope) -> Vec<(Time, Percentiles)> {
    let starts = || timed.iter().map(|(start, _)| *start);
    let Some((first, last)) = starts().min().zip(starts().max()) else { return Vec::new() };
    let (first, last) =
        scope.since().map_or((first, last), |since| (micros(since), last.max(micros(scope.now))));
    let step = last.saturating_sub(first) / TREND_STEPS + 1;
    let mut steps: Vec<Samples> = (0..TREND_STEPS).map(|_| Samples::default()).collect();
    timed.iter().for_each(|(start, total)| {
        steps[(start.saturating_sub(first) / step) as usize].add(*total)
    });
    steps
        .iter_mut()
        .zip(0..)
        .map(|(samples, at)| (Time((first + at * step) / 1000), samples.percentiles()))
        .collect()
}

fn seconds(span: Micros) -> f64 {
    span as f64 / 1e6
}

/// Where a percentile lies among `count` sorted values: an index, and how far towards the next.
fn rank(count: usize, percent: usize) -> (usize, f64) {
    let hundredths = (count - 1) * percent;
    (hundredths / 100, (hundredths % 100) as f64 / 100.0)
}

impl Samples {
    fn add(&mut self, span: Micros) {
        match span {
            0 => self.zeros += 1,
            _ => self.rest.push(span),
        }
    }

    /// As PostgreSQL's `percentile_cont`.
    fn percentiles(&mut self) -> Percentiles {
        let count = self.zeros + self.rest.len();
        // What lies before this is in place, so each search has less to look through.
        let mut settled = 0;
        let mut nth = |index: usize| {
            let Some(index) = index.checked_sub(self.zeros) else { return 0.0 };
            if index >= settled {
                self.rest[settled..].select_nth_unstable(index - settled);
                settled = index + 1;
            }
            self.rest[index] as f64
        };
        let [p50, p95] = [50, 95].map(|percent| {
            let (index, part) = (count > 0).then(|| rank(count, percent))?;
            let low = nth(index);
            Some(if part > 0.0 { low + (nth(index + 1) - low) * part } else { low } / 1e6)
        });
        Percentiles { p50, p95, count }
    }
}

impl Gauge {
    pub fn add(&mut self, share: f64) {
        if share > 1.0 {
            (self.breaches, self.shortest_breach) = (
                self.breaches + 1,
                Some(self.shortest_breach.map_or(share, |known| known.min(share))),
            );
        } else {
            (self.within, self.longest_within) = (self.within + 1, self.longest_within.max(share));
        }
    }

    pub fn is_over(&self) -> bool {
        let Some(shortest_breach) = self.shortest_breach else { return false };
        let (index, part) = rank(self.within + self.breaches, 95);
        let straddles = index + 1 == self.within && part > 0.0;
        index >= self.within
            || straddles
                && self.longest_within + (shortest_breach - self.longest_within) * part > 1.0
    }
}

impl Notable {
    fn add(&mut self, weight: i64, example: impl FnOnce() -> Example) {
        self.count += 1;
        if self.kept.len() < MOST_EXAMPLES
            || self.kept.last().is_some_and(|(lightest, _)| *lightest < weight)
        {
            self.kept.insert(
                self.kept.partition_point(|(other, _)| *other >= weight),
                (weight, example()),
            );
            self.kept.truncate(MOST_EXAMPLES);
        }
    }

    fn examples(self) -> Vec<Example> {
        self.kept.into_iter().map(|(_, example)| example).collect()
    }
}
