//! Whole lines from the terminal, edited by the terminal itself.
//!
//! A terminal does not show a line before its Enter, and news must not break into one. The only
//! way to look is to leave canonical mode, after which the terminal can no longer erase what was
//! typed. So if a line is found half typed, its erase and kill keys are served here until it ends.

use std::io::{self, Write as _};
use std::os::fd::AsFd as _;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex as Code, Termios,
};
use tokio::io::Interest;
use tokio::net::unix::pipe;
use unicode_width::UnicodeWidthChar as _;

pub struct Keyboard {
    /// Used only to learn that input is waiting.
    input: pipe::Receiver,
    line: Vec<u8>,
    /// The terminal's own modes, while the rest of a line is edited here.
    usual: Option<Termios>,
    /// How many waiting bytes the terminal had echoed before that.
    echoed: u64,
}

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        let input =
            pipe::Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?;
        Ok(Self { input, line: Vec::new(), usual: None, echoed: 0 })
    }

    /// `None` at the end of input, which drops an unfinished line. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            // Clears the readiness before looking, so that no byte can slip in between.
            let _ = self.input.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            while is_readable()? {
                let mut byte = [0];
                if rustix::io::read(io::stdin(), &mut byte).unwrap_or(0) == 0
                    || !self.take(byte[0])?
                {
                    return Ok(None);
                }
                if self.line.pop_if(|byte| *byte == b'\n').is_some() {
                    self.restore()?;
                    return Ok(Some(std::mem::take(&mut self.line)));
                }
            }
            self.input.ready(Interest::READABLE).await?;
        }
    }

    pub fn is_typing(&mut self) -> io::Result<bool> {
        if self.usual.is_none() {
            if is_readable()? {
                return Ok(true);
            }
            let usual = termios::tcgetattr(io::stdin())?;
            let mut modes = usual.clone();
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            (modes.special_codes[Code::VMIN], modes.special_codes[Code::VTIME]) = (1, 0);
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &modes)?;
            (self.usual, self.echoed) = (Some(usual), rustix::io::ioctl_fionread(io::stdin())?);
        }
        let is_typing = !self.line.is_empty() || is_readable()?;
        if !is_typing {
            self.restore()?;
        }
        Ok(is_typing)
    }

    /// Drops everything typed so far.
    pub fn discard(&mut self) -> io::Result<()> {
        self.line.clear();
        termios::tcflush(io::stdin(), QueueSelector::IFlush)?;
        self.restore()
    }

    /// Returns false for the key that ends the input.
    fn take(&mut self, byte: u8) -> io::Result<bool> {
        let Some(usual) = self.usual.as_ref().filter(|_| self.echoed == 0) else {
            self.echoed = self.echoed.saturating_sub(1);
            self.line.push(byte);
            return Ok(true);
        };
        let is = |code| usual.special_codes[code] == byte;
        let typed = String::from_utf8_lossy(&self.line).into_owned();
        let kept = match byte {
            _ if is(Code::VEOF) => return Ok(!typed.is_empty()),
            _ if is(Code::VERASE) => typed.char_indices().next_back().map_or(0, |(at, _)| at),
            _ if is(Code::VWERASE) => typed.trim_end().trim_end_matches(|c| c != ' ').len(),
            _ if is(Code::VKILL) => 0,
            _ => {
                self.line.push(byte);
                let is_control = byte.is_ascii_control() && byte != b'\n';
                return echo(&if is_control { vec![b'^', byte ^ 0x40] } else { vec![byte] });
            }
        };
        self.line = typed[..kept].into();
        echo(&b"\x08 \x08".repeat(typed[kept..].chars().map(|c| c.width().unwrap_or(2)).sum()))
    }

    fn restore(&mut self) -> io::Result<()> {
        self.echoed = 0;
        self.usual.take().map_or(Ok(()), |usual| {
            Ok(termios::tcsetattr(io::stdin(), OptionalActions::Now, &usual)?)
        })
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        let _ = self.restore();
    }
}

fn is_readable() -> io::Result<bool> {
    Ok(rustix::io::retry_on_intr(|| {
        poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Timespec::default()))
    })? > 0)
}

fn echo(bytes: &[u8]) -> io::Result<bool> {
    let mut out = io::stdout().lock();
    out.write_all(bytes)?;
    out.flush().map(|()| true)
}
