//! The latency screen: classes, then a class's slowest requests, then one's timeline.

use crate::card::document::Tone;
use crate::console::intent::Intent;
use crate::console::message::Effect;
use crate::console::state::{Face, State};
use crate::model::latency::{Class, Report, Scope};
use crate::model::time::{Period, Time};
use crate::queue::Result;

const DAY: i64 = 24 * 60;
pub const WEEK: Option<Period> = Some(Period::minutes(7 * DAY));
const WINDOWS: [Option<Period>; 5] = [
    Some(Period::minutes(60)),
    Some(Period::minutes(DAY)),
    WEEK,
    Some(Period::minutes(30 * DAY)),
    None,
];
/// While the queue keeps changing, the figures are worked out no more often.
const BETWEEN_LOADS: Period = Period::seconds(5);

#[derive(Debug)]
pub struct Latency {
    pub window: Option<Period>,
    /// `None` until the window's figures have come.
    pub report: Option<Report>,
    pub class: usize,
    /// Present while the class's slowest requests are listed.
    pub request: Option<usize>,
    pub scroll: usize,
    asked_at: Time,
    outdated: bool,
}

impl Latency {
    pub fn selected(&self) -> Option<&Class> {
        self.report.as_ref()?.classes.get(self.class)
    }
}

impl State {
    pub(super) fn show_latency(&mut self, window: Option<Period>) {
        self.close_card();
        self.latency = Some(Latency {
            window,
            report: None,
            class: 0,
            request: None,
            scroll: 0,
            asked_at: Time(0),
            outdated: true,
        });
        self.load_latency(false);
    }

    /// The list of slowest requests is left alone, so that the selection cannot move.
    pub(super) fn load_latency(&mut self, changed: bool) {
        let (Some(latency), now) = (&mut self.latency, self.clock.now) else { return };
        let is_ageing =
            latency.report.iter().flat_map(|report| &report.classes).any(|class| class.pending > 0);
        latency.outdated |=
            changed || is_ageing && !self.settings.still && !self.settings.line_mode;
        if latency.outdated && latency.request.is_none() && now - latency.asked_at >= BETWEEN_LOADS
        {
            (latency.outdated, latency.asked_at) = (false, now);
            self.effects.push(Effect::LoadLatency(Scope {
                window: latency.window,
                now,
                in_depth: true,
            }));
        }
    }

    pub(super) fn latency_loaded(&mut self, scope: Scope, report: Result<Report>) {
        let Some(latency) = self
            .latency
            .as_mut()
            .filter(|latency| latency.window == scope.window && latency.request.is_none())
        else {
            return;
        };
        match report {
            Ok(report) => {
                let name = latency.selected().map(|class| &class.class);
                latency.class = report
                    .classes
                    .iter()
                    .position(|class| name.map_or(class.over_budget, |name| class.class == *name))
                    .unwrap_or(0);
                latency.report = Some(report);
            }
            Err(error) => {
                self.latency = None;
                self.say(Tone::Danger, format!("The figures could not be read: {error}"));
            }
        }
    }

    pub(super) fn act_on_latency(&mut self, intent: Intent) -> bool {
        let Some(latency) = &mut self.latency else { return false };
        let classes = latency.report.as_ref().map_or(0, |report| report.classes.len());
        let slowest = latency.selected().map_or(&[][..], |class| &class.slowest);
        match (intent, latency.request) {
            (Intent::Select, Some(at)) => {
                let id = slowest.get(at).map(|example| example.id.clone());
                self.work.first_face = Some(Face::Timeline);
                self.open_proposal(id);
            }
            (Intent::Select, None) if slowest.is_empty() => {
                self.say(Tone::Plain, "No request here has waited for a person.")
            }
            (Intent::Select, None) => latency.request = Some(0),
            (Intent::Back, Some(_)) => latency.request = None,
            (Intent::Back | Intent::Latency, _) => self.latency = None,
            (Intent::Left | Intent::Right, None) => {
                let at = WINDOWS.iter().position(|window| *window == latency.window).unwrap_or(0);
                self.show_latency(
                    WINDOWS[(at + if intent == Intent::Right { 1 } else { WINDOWS.len() - 1 })
                        % WINDOWS.len()],
                );
            }
            // Past the last class, the arrows scroll what is below it.
            (Intent::Down, None) if latency.class + 1 >= classes => latency.scroll += 1,
            (Intent::Up, None) if latency.scroll > 0 => latency.scroll -= 1,
            (Intent::PageDown, None) => latency.scroll += 10,
            (Intent::PageUp, None) => latency.scroll = latency.scroll.saturating_sub(10),
            (_, Some(at)) => {
                return intent
                    .moved(at, slowest.len(), 10)
                    .map(|to| latency.request = Some(to))
                    .is_some();
            }
            (_, None) => {
                return intent
                    .moved(latency.class, classes, 0)
                    .map(|to| (latency.class, latency.scroll) = (to, 0))
                    .is_some();
            }
        }
        true
    }
}
