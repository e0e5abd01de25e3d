//! Takes over the terminal, and gives it back as it was however the program ends.

use std::io::{self, Write as _};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::style::Print;
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen,
    LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue};
use ratatui::backend::{Backend as _, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use rustix::termios::{self, OptionalActions, SpecialCodeIndex};

const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

static TAKEN: AtomicBool = AtomicBool::new(false);

/// The terminal in full-screen mode, until this is dropped.
pub struct Terminal {
    /// What is on screen, and the frame being drawn.
    shown: Buffer,
    next: Buffer,
    cursor: Option<Position>,
    title: Option<String>,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
                // The runtime would outlive a background task's panic, with a screen gone stale.
                std::process::exit(101);
            }));
        });
        let mut terminal =
            Self { shown: Buffer::default(), next: Buffer::default(), cursor: None, title: None };
        terminal.resume()?;
        Ok(terminal)
    }

    /// Leaves full-screen mode until [`Terminal::resume`].
    pub(super) fn pause(&mut self) {
        give_back();
    }

    pub(super) fn resume(&mut self) -> io::Result<()> {
        TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        // Reads must never block, or an unfinished escape sequence would freeze the screen.
        let mut modes = termios::tcgetattr(io::stdin())?;
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
        // Without wrapping, a character wider than we measured cannot spill into the next row.
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            EnableBracketedPaste,
            DisableLineWrap,
            Print(SAVE_TITLE)
        )?;
        self.title = None;
        self.reset()
    }

    /// Starts again from a blank screen of the present size.
    pub(super) fn reset(&mut self) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        self.shown = Buffer::empty(Rect::new(0, 0, width, height));
        (self.next, self.cursor) = (self.shown.clone(), None);
        queue!(io::stdout(), Clear(ClearType::All), cursor::Hide)
    }

    pub(super) fn write(&mut self, bytes: &str) -> io::Result<()> {
        execute!(io::stdout(), Print(bytes))
    }

    pub(super) fn set_title(&mut self, title: Option<String>) -> io::Result<()> {
        match title.filter(|title| self.title.as_ref() != Some(title)) {
            Some(title) => {
                self.write(&format!("\x1b]2;{title}\x1b\\"))?;
                self.title = Some(title);
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// The next event that has already arrived.
    pub(super) fn read(&mut self) -> io::Result<Option<Event>> {
        // crossterm does not look at all if its timeout has passed before it starts, as zero always
        // has and a short one can on a cold call. Each further try is warm.
        for _ in 0..3 {
            if event::poll(Duration::from_micros(8))? {
                return event::read().map(Some);
            }
        }
        Ok(None)
    }

    /// Sends what differs from the last frame, in one write. An equal frame sends nothing.
    pub(super) fn draw<T>(
        &mut self,
        paint: impl FnOnce(&mut Buffer) -> (T, Option<Position>),
    ) -> io::Result<T> {
        self.next.reset();
        let (result, cursor) = paint(&mut self.next);
        let changes = self.shown.diff(&self.next);
        if !changes.is_empty() || cursor != self.cursor {
            let mut bytes = Vec::new();
            CrosstermBackend::new(&mut bytes).draw(changes.into_iter())?;
            match cursor {
                Some(Position { x, y }) => queue!(bytes, cursor::MoveTo(x, y), cursor::Show)?,
                None => queue!(bytes, cursor::Hide)?,
            }
            let mut out = io::stdout().lock();
            out.write_all(&bytes)?;
            out.flush()?;
        }
        std::mem::swap(&mut self.shown, &mut self.next);
        self.cursor = cursor;
        Ok(result)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

/// Errors are ignored: the terminal may be gone, and each step is worth trying by itself.
fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            io::stdout(),
            Print(RESTORE_TITLE),
            EnableLineWrap,
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}
