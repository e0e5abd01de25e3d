//! Notices of new and over-budget proposals. They hold counts and nothing else.

use crate::console::message::{Control, Effect, News};
use crate::console::state::State;
use crate::model::time::{Period, Time};
use crate::queue::Totals;

/// What comes sooner than this after a notice is merged into the next.
const BETWEEN_NOTICES: Period = Period::seconds(5);

impl State {
    pub(super) fn load_totals(&mut self) {
        self.work.totals_at = self.clock.now;
        self.effects.push(Effect::LoadTotals(self.totals.map(|totals| totals.as_of)));
    }

    pub(super) fn totals_loaded(&mut self, totals: Totals) {
        match self.totals {
            // Left until now so that it cannot delay the first rows.
            None => self.effects.push(Effect::PrepareFilter(self.list.view)),
            // Two were on their way at once, and the other has counted some of this news.
            Some(known) if totals.since != Some(known.as_of) => return self.load_totals(),
            Some(_) => self.work.news.add(News {
                arrived: totals.arrived,
                went_over: totals.went_over,
                emergencies: 0,
            }),
        }
        self.totals = Some(totals);
        self.announce();
    }

    pub(super) fn announce(&mut self) {
        if self.news_due_at().is_some_and(|due| due <= self.clock.now) {
            self.work.announced_at = self.clock.now;
            self.effects
                .push(Effect::Terminal(Control::Announce(std::mem::take(&mut self.work.news))));
        }
    }

    pub(super) fn news_due_at(&self) -> Option<Time> {
        (self.work.news != News::default()).then(|| self.work.announced_at + BETWEEN_NOTICES)
    }
}
