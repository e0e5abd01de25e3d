//! Line mode: the same state and update as the full screen, as a dialogue that only appends.

mod dialogue;
mod figures;
mod help;
mod keyboard;
mod listen;
mod questions;
mod reading;

use std::collections::VecDeque;
use std::io::{self, Write as _};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::dialogue::Dialogue;
use self::keyboard::Keyboard;
use super::editor;
use super::effects::Effects;
use super::message::{Control, Message};
use super::state::{Channel, Layer, Phase, State};
use crate::card::layout::flow;
use crate::model::mirrored::Health;
use crate::queue::{Review, now};
use crate::signals::Endings;

/// A queue that never stops changing must not hold up an answer for longer.
const LONGEST_WAIT_FOR_QUIET: Duration = Duration::from_secs(1);

struct Console {
    state: State,
    effects: Effects,
    controls: VecDeque<Control>,
    dialogue: Dialogue,
    keyboard: Keyboard,
    /// When the line that is being answered was entered. `None` at the prompt.
    answering: Option<Instant>,
}

pub async fn run(
    queue: Arc<dyn Review>,
    mut backends: watch::Receiver<Vec<Health>>,
    state: State,
) -> io::Result<()> {
    let (effects, mut messages) = Effects::start(queue);
    let mut endings = Endings::listen()?;
    let mut continues = signal(SignalKind::from_raw(Signal::CONT.as_raw()))?;
    let (dialogue, keyboard) = (Dialogue::new(&state), Keyboard::open()?);
    let mut console = Console {
        state,
        effects,
        controls: VecDeque::new(),
        dialogue,
        keyboard,
        answering: Some(Instant::now()),
    };
    print(&["Line mode is on. Type a word, then Enter; help lists the words.".to_owned()], "")?;
    console.send(Message::Backends(backends.borrow_and_update().clone()));
    let ended = async {
        loop {
            while let Ok(message) = messages.try_recv() {
                console.send(message);
            }
            match console.controls.pop_front() {
                Some(Control::Quit) => return Ok(()),
                Some(Control::OpenEditor(text)) => {
                    let edited = editor::edit(&text).await;
                    endings.forget_keyboard()?;
                    console.send(Message::Edited(edited));
                }
                Some(Control::Announce(news)) => {
                    console.dialogue.news.add(news);
                    print(
                        &[],
                        if console.state.settings.notices.contains(&Channel::Bell) {
                            "\x07"
                        } else {
                            ""
                        },
                    )?;
                }
                Some(Control::Redraw | Control::Suspend) => {}
                None => {
                    console.speak()?;
                    let until_tick = (console.state.next_tick() - now()).duration();
                    // Lines typed ahead wait their turn, except around a menu, where they must be noticed.
                    let listens = console.answering.is_none() || console.state.is_amid_burst();
                    tokio::select! {
                        biased;
                        _ = endings.next() => return print(&[], "\n"),
                        line = console.keyboard.next(), if listens => match line? {
                            Some(line) => console.hear(&line)?,
                            None => return print(&[], "\n"),
                        },
                        // The terminal dropped what was half typed when the process was stopped.
                        _ = continues.recv() => {
                            console.keyboard.discard()?;
                            console.answering = Some(Instant::now());
                        }
                        () = tokio::time::sleep(until_tick) => console.send(Message::Tick),
                        Ok(()) = backends.changed() => console.send(Message::Backends(backends.borrow_and_update().clone())),
                        Some(message) = messages.recv() => console.send(message),
                    }
                }
            }
        }
    };
    let ended = ended.await;
    drop(console.keyboard);
    console.effects.finish(messages).await.and(ended)
}

impl Console {
    fn send(&mut self, message: Message) {
        for effect in self.state.update(message, now()) {
            self.controls.extend(self.effects.perform(effect));
        }
        self.dialogue.notices.extend(self.state.notice.take().map(|notice| notice.string));
    }

    fn hear(&mut self, line: &[u8]) -> io::Result<()> {
        self.answering = Some(Instant::now());
        if self.dialogue.prompt(&self.state) == "value" && self.keyboard.is_typing()? {
            self.dialogue.refuse_paste();
            return self.keyboard.discard();
        }
        for order in self.dialogue.hear(&self.state, line) {
            self.send(Message::Order(order));
        }
        Ok(())
    }

    /// Answers the last line once its work is done. At the prompt, tells news unless something is half typed.
    fn speak(&mut self) -> io::Result<()> {
        let is_working = |since: Instant| {
            self.effects.owes_an_answer()
                || self.effects.is_keeping_up() && since.elapsed() < LONGEST_WAIT_FOR_QUIET
                || !self.dialogue.can_answer(&self.state)
        };
        let lead = match self.answering {
            Some(since) if is_working(since) => return Ok(()),
            Some(_) => "",
            None if !self.dialogue.has_news(&self.state) || self.keyboard.is_typing()? => {
                return Ok(());
            }
            None => "\n",
        };
        if matches!(&self.state.layer, Some(Layer::Menu(menu)) if menu.phase == Phase::Open { drawn: false })
        {
            // A choice counts only if all of it was typed after the read-back.
            self.keyboard.discard()?;
        }
        let (lines, shown) = self.dialogue.speak(&self.state, page_length());
        print(&[], lead)?;
        print(&lines, &format!("{}> ", self.dialogue.prompt(&self.state)))?;
        self.answering = None;
        self.send(Message::Drawn(shown));
        Ok(())
    }
}

fn size() -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
    size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

fn page_length() -> usize {
    size().1.saturating_sub(4).clamp(10, 40)
}

/// Lines are escaped here, and wrapped with an indent so that an agent's text never starts a row.
fn print(lines: &[String], ending: &str) -> io::Result<()> {
    let width = size().0.max(20);
    let rows = lines.iter().flat_map(|line| flow(&line.into(), width, usize::MAX));
    let text: String = rows.map(|row| row.text() + "\n").collect();
    let mut out = io::stdout().lock();
    out.write_all((text + ending).as_bytes())?;
    out.flush()
}
