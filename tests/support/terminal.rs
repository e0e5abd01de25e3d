//! A real program in a pseudo-terminal, with an emulated screen.

use std::io::{Read as _, Write};
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Questions that programs ask a terminal, and this one's answers.
const REPLIES: [(&[u8], &[u8]); 2] = [(b"\x1b[c", b"\x1b[?62c"), (b"\x1b[6n", b"\x1b[1;1R")];

pub struct Terminal {
    master: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    output: Arc<(Mutex<Output>, Condvar)>,
    pub started: Instant,
}

pub struct Output {
    pub emulator: vt100::Parser,
    pub bytes: Vec<u8>,
    /// When each read returned, before it was emulated.
    pub arrivals: Vec<Instant>,
    closed: bool,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

pub fn words(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

fn cells(count: u16) -> std::num::NonZeroU16 {
    count.try_into().unwrap()
}

impl Terminal {
    /// The program gets only the variables that were set on `command`.
    pub fn start(command: &Command, cols: u16, rows: u16) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| builder.env(name, value));
        builder.cwd(command.get_current_dir().unwrap());
        let pair = native_pty_system().openpty(size(cols, rows)).unwrap();
        let keyboard = Arc::new(Mutex::new(pair.master.take_writer().unwrap()));
        let output = Output {
            emulator: vt100::Parser::new(cells(rows), cells(cols), 0),
            bytes: Vec::new(),
            arrivals: vec![Instant::now()],
            closed: false,
        };
        let output = Arc::new((Mutex::new(output), Condvar::new()));
        let (mut reader, shared, replies) =
            (pair.master.try_clone_reader().unwrap(), output.clone(), keyboard.clone());
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let (arrived, bytes) = (Instant::now(), &buffer[..length]);
                for (_, reply) in REPLIES
                    .iter()
                    .filter(|(question, _)| memchr::memmem::find(bytes, question).is_some())
                {
                    let _ = replies.lock().unwrap().write_all(reply);
                }
                let mut output = shared.0.lock().unwrap();
                output.emulator.process(bytes);
                output.bytes.extend(bytes);
                output.arrivals.push(arrived);
                shared.1.notify_all();
            }
            shared.0.lock().unwrap().closed = true;
            shared.1.notify_all();
        });
        let started = Instant::now();
        let child = pair.slave.spawn_command(builder).unwrap();
        Self { master: pair.master, child, keyboard, output, started }
    }

    pub fn send(&self, keys: &str) -> &Self {
        self.keyboard.lock().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// When the output that made the condition true arrived.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&Output) -> bool) -> Instant {
        let waiting = |output: &mut Output| !holds(output) && !output.closed;
        let (output, _) = self
            .output
            .1
            .wait_timeout_while(self.output.0.lock().unwrap(), PATIENCE, waiting)
            .unwrap();
        let (held, arrived, screen) =
            (holds(&output), *output.arrivals.last().unwrap(), output.emulator.screen().contents());
        drop(output);
        assert!(held, "never saw {what}:\n{screen}");
        arrived
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> Instant {
        self.wait_until(text, |output| output.emulator.screen().contents().contains(text))
    }

    /// Sends keys, and waits for the text that they should bring.
    #[track_caller]
    pub fn press(&self, keys: &str, text: &str) -> &Self {
        self.send(keys).wait_for(text);
        self
    }

    pub fn look<T>(&self, read: impl FnOnce(&Output) -> T) -> T {
        read(&self.output.0.lock().unwrap())
    }

    pub fn screen(&self) -> String {
        self.look(|output| output.emulator.screen().contents())
    }

    /// Everything that the program has written, with each run of white space as one space.
    pub fn transcript(&self) -> String {
        self.look(|output| words(&output.bytes))
    }

    /// Types a line, and gives what was printed up to the next prompt.
    #[track_caller]
    pub fn say(&self, line: &str) -> String {
        self.wait_until("a prompt", |output| output.bytes.ends_with(b"> "));
        let from = self.look(|output| output.bytes.len());
        self.send(&format!("{line}\r"));
        self.wait_until("the next prompt", |output| {
            output.bytes.len() > from && output.bytes.ends_with(b"> ")
        });
        self.look(|output| words(&output.bytes[from..]))
    }

    /// Waits for words anywhere in the transcript.
    #[track_caller]
    pub fn hear(&self, phrase: &str) {
        self.wait_until(phrase, |output| words(&output.bytes).contains(phrase));
    }

    /// The row that the visible cursor is on, from the cursor onwards.
    pub fn at_cursor(output: &Output) -> String {
        let screen = output.emulator.screen();
        let (row, column) = screen.cursor_position();
        let text = screen.contents_between(row, column, row, screen.size().1.get());
        if screen.hide_cursor() { String::new() } else { text }
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.output.0.lock().unwrap().emulator.screen_mut().set_size(cells(rows), cells(cols));
        self.master.resize(size(cols, rows)).unwrap();
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub fn echoes(&self) -> bool {
        let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        modes.split(|c: char| !c.is_alphabetic()).any(|mode| mode == "ECHO")
    }

    /// Whether a shell would find the terminal as it expects.
    pub fn is_restored(&self) -> bool {
        let modes = format!("{:?}", self.master.get_termios().unwrap().local_flags);
        let screen = self.look(|output| output.emulator.screen().clone());
        modes.contains("ICANON")
            && !screen.alternate_screen()
            && !screen.bracketed_paste()
            && !screen.hide_cursor()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        self.wait_until("the program end", |output| output.closed);
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = rustix::process::kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
