//! Tells a person at a terminal that a long command is getting on.
//!
//! It adds whole lines and moves no cursor, so it also suits a screen reader.

use std::io::{self, IsTerminal as _};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::output::tell;
use crate::card::text::count;

const EVERY: Duration = Duration::from_secs(3);

/// It falls silent when dropped.
pub struct Progress(Arc<AtomicUsize>);

impl Progress {
    pub fn start(doing: &'static str, noun: &'static str) -> Self {
        let (done, started) = (Arc::new(AtomicUsize::new(0)), Instant::now());
        let watched = Arc::downgrade(&done);
        let look = move || {
            std::thread::sleep(EVERY);
            Some(watched.upgrade()?.load(Ordering::Relaxed))
        };
        if io::stderr().is_terminal() {
            std::thread::spawn(move || {
                while let Some(done) = look() {
                    let so_far = Some(done)
                        .filter(|done| *done > 0)
                        .map(|done| format!("; {} so far", count(done, noun)));
                    let seconds = started.elapsed().as_secs();
                    tell(&format!("still {doing} after {seconds}s{}", so_far.unwrap_or_default()));
                }
            });
        }
        Self(done)
    }

    pub fn add(&self, more: usize) {
        self.0.fetch_add(more, Ordering::Relaxed);
    }

    /// For work that cannot be counted.
    pub async fn during<T>(doing: &'static str, work: impl Future<Output = T>) -> T {
        let _telling = Self::start(doing, "");
        work.await
    }
}
