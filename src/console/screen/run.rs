//! The event loop: take everything that has happened, then draw once.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd as _;
use std::sync::Arc;

use crossterm::event::{Event, KeyEventKind};
use rustix::process::{Signal, kill_current_process_group};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use super::{Terminal, draw, notices};
use crate::console::editor;
use crate::console::effects::Effects;
use crate::console::message::{Control, Message};
use crate::console::state::State;
use crate::console::theme::Theme;
use crate::model::mirrored::Health;
use crate::queue::{Review, now};
use crate::signals::Endings;
use tokio::sync::watch;

pub async fn run(
    queue: Arc<dyn Review>,
    mut backends: watch::Receiver<Vec<Health>>,
    state: State,
    theme: &Theme,
) -> io::Result<()> {
    let (effects, mut messages) = Effects::start(queue);
    // Used only to learn that keys are waiting. Reading them on this thread, not another, is what
    // lets a menu know for certain that a silence was a silence.
    let input = pipe::Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?;
    let mut endings = Endings::listen()?;
    let mut resizes = signal(SignalKind::window_change())?;
    let mut stops = signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?;
    let mut console =
        Console { terminal: Terminal::take()?, state, effects, controls: VecDeque::new() };
    console.send(Message::Backends(backends.borrow_and_update().clone()));
    let ended = async {
        loop {
            while let Some(control) = console.controls.pop_front() {
                match control {
                    Control::Quit => return Ok(()),
                    Control::Announce(news) => {
                        let in_tmux =
                            std::env::var_os("TMUX").is_some_and(|socket| !socket.is_empty());
                        console.terminal.write(&notices::announcement(
                            news,
                            &console.state.settings.notices,
                            in_tmux,
                        ))?;
                    }
                    Control::Redraw => console.terminal.reset()?,
                    Control::Suspend => {
                        console.suspend(|| kill_current_process_group(Signal::STOP))?
                    }
                    Control::OpenEditor(text) => {
                        console.terminal.pause();
                        let mut editing = std::pin::pin!(editor::edit(&text));
                        // Ctrl-Z stops the editor, and the shell takes over only once this process stops too.
                        let edited = loop {
                            tokio::select! {
                                edited = &mut editing => break edited,
                                _ = stops.recv() => stop_self()?,
                            }
                        };
                        endings.forget_keyboard()?;
                        console.terminal.resume()?;
                        console.send(Message::Edited(edited));
                    }
                }
            }
            console.terminal.set_title(notices::title(&console.state))?;
            if let Some(shown) =
                console.terminal.draw(|buffer| draw(&console.state, theme, buffer))?
            {
                console.send(Message::Drawn(shown));
            }
            let until_tick = (console.state.next_tick() - now()).duration();
            tokio::select! {
                biased;
                _ = endings.next() => return Ok(()),
                ready = input.ready(Interest::READABLE) => {
                    if ready?.is_read_closed() {
                        return Ok(());
                    }
                    // Clears the readiness before reading, so that no key can slip in between.
                    let _ = input.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
                    console.take_input()?;
                }
                _ = resizes.recv() => console.terminal.reset()?,
                _ = stops.recv() => console.suspend(stop_self)?,
                () = tokio::time::sleep(until_tick) => {
                    // A silence counts only if no key is waiting to be read.
                    console.take_input()?;
                    console.send(Message::Tick);
                }
                Ok(()) = backends.changed() => console.send(Message::Backends(backends.borrow_and_update().clone())),
                Some(message) = messages.recv() => {
                    console.send(message);
                    while let Ok(message) = messages.try_recv() {
                        console.send(message);
                    }
                }
            }
        }
    };
    let ended = ended.await;
    drop(console.terminal);
    console.effects.finish(messages).await.and(ended)
}

fn stop_self() -> rustix::io::Result<()> {
    rustix::process::kill_process(rustix::process::getpid(), Signal::STOP)
}

struct Console {
    terminal: Terminal,
    state: State,
    effects: Effects,
    controls: VecDeque<Control>,
}

impl Console {
    fn send(&mut self, message: Message) {
        for effect in self.state.update(message, now()) {
            self.controls.extend(self.effects.perform(effect));
        }
    }

    fn take_input(&mut self) -> io::Result<()> {
        while let Some(event) = self.terminal.read()? {
            if let Some(message) = message_for(event) {
                self.send(message);
            }
        }
        Ok(())
    }

    /// `stop` returns once the shell has continued the process.
    fn suspend(&mut self, stop: impl FnOnce() -> rustix::io::Result<()>) -> io::Result<()> {
        self.terminal.pause();
        stop()?;
        self.terminal.resume()
    }
}

pub(in crate::console) fn message_for(event: Event) -> Option<Message> {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(Message::Key(key.into())),
        Event::Paste(text) => Some(Message::Paste(text)),
        _ => None,
    }
}
