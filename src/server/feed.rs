//! Follows the audit chain once for the whole server, and wakes only those whom an event concerns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Server;
use crate::model::audit::Tick;
use crate::queue::Result;

pub struct Feed {
    pub latest: watch::Sender<Latest>,
    subjects: Mutex<HashMap<String, watch::Sender<()>>>,
}

/// The newest run of events. A stream that has fallen behind it reads the database instead.
#[derive(Clone, Default)]
pub struct Latest {
    pub after: i64,
    pub last: i64,
    /// As server-sent events.
    pub text: Bytes,
    pub is_down: bool,
}

impl Latest {
    pub fn of(after: i64, ticks: &[Tick]) -> Self {
        let event =
            |tick: &Tick| format!("id: {}\ndata: {}\n\n", tick.seq, serde_json::json!(tick));
        let (last, text) = (
            ticks.last().map_or(after, |tick| tick.seq),
            ticks.iter().map(event).collect::<String>(),
        );
        Self { after, last, text: text.into(), is_down: false }
    }
}

impl Feed {
    pub fn new(last: i64) -> Self {
        Self { latest: watch::Sender::new(Latest::of(last, &[])), subjects: Mutex::default() }
    }

    /// Changes at each later event of a proposal or other subject.
    pub fn about(&self, subject: &str) -> watch::Receiver<()> {
        self.subjects.lock().entry(subject.to_owned()).or_default().subscribe()
    }

    pub fn forget_unwatched(&self) {
        self.subjects.lock().retain(|_, watchers| !watchers.is_closed());
    }
}

impl Server {
    pub(super) async fn follow_chain(self: Arc<Self>, mut wakes: watch::Receiver<()>) {
        /// Commits gather meanwhile, so a busy server reads many at once.
        const BREATH: Duration = Duration::from_millis(3);
        /// In case a wake-up was lost with its writer.
        const LONGEST_PAUSE: Duration = Duration::from_secs(5);
        loop {
            let failure = self.read_chain().await.err();
            let is_down = failure.is_some();
            self.trouble("database", failure.map(|error| error.to_string()));
            self.feed.latest.send_if_modified(|latest| {
                std::mem::replace(&mut latest.is_down, is_down) != is_down
            });
            tokio::time::sleep(if is_down { BREATH * 100 } else { BREATH }).await;
            if !is_down {
                let _ = tokio::time::timeout(LONGEST_PAUSE, wakes.changed()).await;
            }
        }
    }

    async fn read_chain(&self) -> Result<()> {
        loop {
            let after = self.feed.latest.borrow().last;
            let ticks = super::in_time(self.engine.ticks_after(after)).await?;
            if ticks.is_empty() {
                return Ok(());
            }
            self.feed.latest.send_replace(Latest::of(after, &ticks));
            let subjects = self.feed.subjects.lock();
            ticks
                .iter()
                .filter_map(|tick| subjects.get(&tick.proposal))
                .for_each(|watchers| watchers.send_replace(()));
            if ticks.len() < 256 {
                return Ok(());
            }
        }
    }
}
