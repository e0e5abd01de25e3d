//! Records what has lapsed, and waits for the next thing to happen.

use tokio::sync::watch;

use super::{Attempt, Engine};
use crate::model::time::{Period, Time};
use crate::queue::now;
use crate::store::Snapshot;

/// How many lapses one transaction records, so that a backlog never holds the lock for long.
const BATCH: usize = 256;

/// Nothing wakes anyone when a process dies, so one that holds something is looked for this often.
const LOOK_FOR_PROCESSES: Period = Period::seconds(2);
/// Nor when the machine resumes, or a writer is killed between its commit and its wake-up.
const LONGEST_PAUSE: Period = Period::seconds(10);

impl Engine {
    /// Records one batch of lapses. Gives a snapshot taken afterwards, and when to sweep next.
    pub(super) async fn sweep(&self) -> Attempt<(Snapshot, Option<Time>)> {
        // Every list and watch passes here, so a policy that breaks does not go unnoticed.
        self.shared.policy.current()?;
        let mut snapshot = self.shared.store.read().await?;
        let (deadline, mut ended) = snapshot.commitments().await?;
        let look_again = (!ended.is_empty()).then(|| now() + LOOK_FOR_PROCESSES);
        ended.retain(|session| !self.shared.presence.is_alive(session));
        if ended.is_empty() && deadline.is_none_or(|deadline| deadline > now()) {
            return Ok((snapshot, deadline.into_iter().chain(look_again).min()));
        }
        drop(snapshot);
        let mut tx = self.shared.store.write().await?;
        let now = now();
        for session in ended
            .iter()
            .take(BATCH)
            .map(Some)
            .chain(ended.is_empty().then_some(None))
            .collect::<Vec<_>>()
        {
            for mut row in tx.lapsed(now, session, BATCH).await? {
                self.settle(&mut tx, &mut row, now).await?;
            }
        }
        self.commit(tx).await?;
        Ok((self.shared.store.read().await?, Some(now)))
    }
}

/// Returns at a wake-up or the deadline, or sooner.
pub(super) async fn pause(wakes: &mut watch::Receiver<()>, deadline: Option<Time>) {
    let longest = deadline.map_or(LONGEST_PAUSE, |deadline| (deadline - now()).min(LONGEST_PAUSE));
    tokio::select! {
        Ok(()) = wakes.changed() => {}
        () = tokio::time::sleep(longest.duration()) => {}
    }
}
