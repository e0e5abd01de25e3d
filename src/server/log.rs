//! One JSON object a line, on standard error. A reader that falls behind loses lines, and holds up nobody.

use std::io::{self, Write as _};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

use serde_json::Value;

use crate::card::text::safe_json;
use crate::queue::now;

enum Item {
    Line(Value),
    Flush(Sender<()>),
}

pub(super) static DROPPED: AtomicU64 = AtomicU64::new(0);

static LINES: LazyLock<SyncSender<Item>> = LazyLock::new(|| {
    let (lines, backlog) = sync_channel(8192);
    std::thread::spawn(move || {
        while let Ok(first) = backlog.recv() {
            let (mut text, mut waiting) = (String::new(), Vec::new());
            for item in [first].into_iter().chain(backlog.try_iter().take(1024)) {
                match item {
                    Item::Line(line) => text.extend([safe_json(line.to_string()), "\n".into()]),
                    Item::Flush(done) => waiting.push(done),
                }
            }
            let _ = io::stderr().write_all(text.as_bytes());
            drop(waiting);
            // Lines gather meanwhile, so a busy server makes few writes.
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    lines
});

pub fn info(message: &str, fields: Value) {
    write("info", message, fields);
}

pub fn error(message: &str, fields: Value) {
    write("error", message, fields);
}

fn write(level: &str, message: &str, mut line: Value) {
    (line["at"], line["level"], line["message"]) =
        (now().to_string().into(), level.into(), message.into());
    if LINES.try_send(Item::Line(line)).is_err() {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

/// Waits a moment for the lines so far to be written.
pub fn flush() {
    let (done, written) = channel();
    let _ = LINES.try_send(Item::Flush(done));
    let _ = written.recv_timeout(Duration::from_secs(1));
}
