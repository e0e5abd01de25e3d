//! Keys in, screen and effects out, on a clock that moves only when told to.

mod cards;
mod editing;
mod keys;
mod lateness;

use crossterm::event::{Event, KeyEvent, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::json;

use super::keymap::{Key, Keymap};
use super::message::{Change, Effect, Message};
use super::state::Face;
use super::theme::{self, Theme};
use super::{LOCAL, Settings, State, screen};
use crate::card::fixture::{self, NOW};
use crate::card::{Card, highlight, views};
use crate::model::proposal::State as Stage;
use crate::model::time::{Period, Time};
use crate::queue::{Anchor, Cursor, Detail, Page, Query, Row, Totals, Version};

/// A console over a list of proposals that stands in for the queue.
struct Rig {
    state: State,
    theme: Theme,
    buffer: Buffer,
    now: Time,
    queue: Vec<Detail>,
    /// Every approval, rejection and edit that was asked for.
    changes: Vec<Change>,
    answers_changes: bool,
    /// Which answers wait in `late`.
    is_late: fn(&Message) -> bool,
    late: Vec<Message>,
}

fn call(name: &str) -> Detail {
    fixture::of("t", json!({"name": name}))
}

fn three() -> Rig {
    Rig::new(["alpha", "data", "omega"].map(call).into(), 120, 40)
}

impl Rig {
    fn new(queue: Vec<Detail>, width: u16, height: u16) -> Self {
        let settings = Settings {
            keymap: Keymap::parse("default", "").unwrap(),
            has_team: false,
            line_mode: false,
            still: false,
            ascii: false,
            notices: Vec::new(),
            reviewer: "reviewer-1".into(),
            queue: LOCAL.into(),
            claim_lasts: Period::minutes(15),
        };
        let mut rig = Self {
            state: State::new(settings, fixture::clock(), None),
            theme: Theme::parse("default", theme::BUNDLED.get("default").unwrap()).unwrap(),
            buffer: Buffer::empty(Rect::new(0, 0, width, height)),
            now: NOW,
            queue,
            changes: Vec::new(),
            answers_changes: true,
            is_late: |_| false,
            late: Vec::new(),
        };
        rig.send(Message::Tick);
        rig.queue_changed();
        rig
    }

    fn opened(detail: Detail, width: u16, height: u16) -> Self {
        let mut rig = Self::new(vec![detail], width, height);
        rig.press("enter");
        rig
    }

    fn queue_changed(&mut self) {
        self.send(Message::Changed(Ok(Version(0))));
        self.draw();
    }

    /// Presses each named key at a brisk but human pace.
    fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split(' ') {
            self.send(Message::Key(name.parse::<Key>().unwrap()));
            self.wait(120);
        }
        self
    }

    /// Types each character, with this many milliseconds after it. With none, no frame comes between.
    fn type_text(&mut self, text: &str, gap: i64) -> &mut Self {
        for c in text.chars() {
            self.event(KeyEvent::new(crossterm::event::KeyCode::Char(c), KeyModifiers::NONE));
            if gap > 0 {
                self.wait(gap);
            }
        }
        self.wait(120)
    }

    fn event(&mut self, key: KeyEvent) {
        screen::message_for(Event::Key(key)).into_iter().for_each(|message| self.send(message));
    }

    fn wait(&mut self, milliseconds: i64) -> &mut Self {
        let until = self.now + Period(milliseconds);
        self.draw();
        while self.state.next_tick() <= until {
            self.now = self.state.next_tick();
            self.send(Message::Tick);
            self.draw();
        }
        self.now = until;
        self
    }

    /// Twice, because the first frame asks for highlighting.
    fn draw(&mut self) {
        for _ in 0..2 {
            self.buffer.reset();
            let (shown, _) = screen::draw(&self.state, &self.theme, &mut self.buffer);
            shown.into_iter().for_each(|shown| self.send(Message::Drawn(shown)));
        }
    }

    fn screen(&self) -> String {
        let rows = self.buffer.content.chunks(self.buffer.area.width.into());
        rows.map(|row| {
            row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
        })
        .collect()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "{text:?} is not on the screen:\n{}", self.screen());
        self
    }

    #[track_caller]
    fn hides(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "{text:?} is on the screen:\n{}", self.screen());
        self
    }

    fn send(&mut self, message: Message) {
        for effect in self.state.update(message, self.now) {
            match self.answer(effect) {
                Some(answer) if (self.is_late)(&answer) => self.late.push(answer),
                Some(answer) => self.send(answer),
                None => {}
            }
        }
    }

    fn answer(&mut self, effect: Effect) -> Option<Message> {
        let find = |queue: &[Detail], id: &str| {
            queue.iter().position(|detail| detail.proposal.id == id).unwrap()
        };
        Some(match effect {
            Effect::LoadPage(query) => Message::Page(query.clone(), Ok(self.page(&query))),
            Effect::LoadTotals(since) => Message::Totals(Totals {
                since,
                pending: self.pending().len(),
                oldest: Some(NOW),
                ..Totals::default()
            }),
            Effect::LoadCard(id) => {
                let detail = self.queue[find(&self.queue, &id)].clone();
                let card = Card::new(&detail, &fixture::clock());
                Message::Card(id, Ok(Box::new((detail, card))))
            }
            Effect::LoadProposal(id) => {
                Message::Proposal(Box::new(self.queue[find(&self.queue, &id)].proposal.clone()))
            }
            Effect::Decorate(document, lines) => Message::Decorated(
                document.clone(),
                lines.start,
                highlight::decorate(&document, lines),
            ),
            Effect::BuildFace(detail, face) => Message::Face(
                detail.proposal.id.clone(),
                detail.action.digest(),
                face,
                if face == Face::Raw {
                    views::raw(&detail.action)
                } else {
                    views::changes(&detail)
                },
            ),
            Effect::Change(
                id,
                change @ (Change::Approve(_) | Change::Reject(..) | Change::Edit(..)),
            ) => {
                self.changes.push(change.clone());
                let index = self.answers_changes.then(|| find(&self.queue, &id))?;
                if !matches!(change, Change::Edit(..)) {
                    self.queue[index].proposal.state = Stage::Approved;
                }
                Message::Done(change, Ok(Box::new(self.queue[index].proposal.clone())))
            }
            _ => return None,
        })
    }

    fn pending(&self) -> Vec<Row> {
        let row = |(seq, detail): (i64, &Detail)| Row {
            cursor: Cursor { place: detail.proposal.due_at().0, seq },
            proposal: detail.proposal.clone(),
        };
        let mut rows: Vec<_> = (0..)
            .zip(&self.queue)
            .map(row)
            .filter(|row| row.proposal.state == Stage::Pending)
            .collect();
        rows.sort_by_key(|row| row.cursor);
        rows
    }

    fn page(&self, query: &Query) -> Page {
        let mut rows = self.pending();
        rows.retain(|row| row.proposal.headline.effect.contains(&query.filter));
        let anchor = match query.anchor {
            Anchor::Index(index) => index,
            Anchor::Row(cursor) => rows.partition_point(|row| row.cursor < cursor),
        };
        let page = Page::around(anchor, rows.len(), query.reach);
        Page {
            rows: rows.into_iter().skip(page.offset).take(page.length(query.reach)).collect(),
            ..page
        }
    }
}
