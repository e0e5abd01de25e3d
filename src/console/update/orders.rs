//! What line mode asks for. Each order takes the same path as the keys that do the same.

use crate::card::document::Tone;
use crate::console::field::Field;
use crate::console::intent::Intent;
use crate::console::message::Order;
use crate::console::state::{Layer, MenuFocus, Phase, State};

impl State {
    pub(super) fn obey(&mut self, order: Order) {
        self.keep_claim();
        if self.is_amid_burst() {
            return self.stray();
        }
        match (order, &mut self.layer) {
            (Order::Nothing, _) => {}
            (Order::Do(intent), _) => match self.act(intent) {
                true => {}
                false => self.say(Tone::Plain, "That does nothing here. Type help for what does."),
            },
            (Order::Leave, _) => {
                self.close_card();
                self.latency = None;
            }
            (Order::Latency(window), _) => self.show_latency(window),
            (Order::Choose(at), None) => {
                if let Some(latency) = &mut self.latency {
                    *latency.request.as_mut().unwrap_or(&mut latency.class) = at;
                    self.act(Intent::Select);
                }
            }
            (Order::Open(id), _) => {
                self.close_card();
                self.open_proposal(Some(id));
            }
            (Order::CloseFace, _) => self.card.iter_mut().for_each(|card| card.face = None),
            (Order::SelectRow(index), _) => {
                // The list that is about to be heard tells the news itself.
                self.work.news = Default::default();
                self.list.select(index);
            }
            (Order::SelectAfter(cursor), _) => self.list.select_after(cursor),
            (Order::Whose(whose), _) => self.list.show(whose),
            (Order::Filter(text), _) => {
                self.list.filter = Field::new(text);
                self.list.refilter();
            }
            (Order::Search(text), _) => {
                if let Some(pager) = self.open_card_mut().map(|card| card.pager_mut()) {
                    pager.go_to(0);
                    pager.find(&text);
                }
            }
            (Order::Cancel, Some(Layer::Menu(menu))) if menu.phase != Phase::Sending => {
                self.layer = None
            }
            (Order::Choose(choice), Some(Layer::Menu(_))) => self.choose(choice),
            (Order::Write(focus, text), Some(Layer::Menu(menu))) => {
                *(if focus == MenuFocus::Note { &mut menu.note } else { &mut menu.message }) =
                    Field::new(text);
                self.reopen_menu();
            }
            (Order::Choose(at), Some(Layer::Picker(picker))) => {
                picker.selected = Some(at);
                self.act(Intent::Select);
            }
            (Order::Narrow(text), Some(Layer::Picker(picker))) => {
                picker.filter = Field::new(text);
                picker.apply_filter();
            }
            (Order::Choose(at), Some(Layer::Form(form))) if at < form.entries.len() => {
                (form.selected, form.on_save) = (at, false);
            }
            (Order::Value(text), Some(Layer::Form(form))) => {
                form.typing = Some(Field::new(text.clone()));
                self.commit(&text);
            }
            (Order::Option(option), Some(Layer::Form(form))) => {
                form.pick(option);
                self.preview();
            }
            (Order::Save, Some(Layer::Form(_))) => self.save(),
            // The menu or form closed while the line was being typed, and has said why.
            _ => {}
        }
    }
}
