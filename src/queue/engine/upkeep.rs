//! Records what has lapsed, and waits for the next thing to happen.

use tokio::sync::watch;

use super::{Attempt, Engine, settle_by};
use crate::model::proposal::Session;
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
        let deadline = snapshot.next_deadline().await?;
        // A server has thousands of holders, and looks for them by itself.
        let mut ended = if self.role.is_some() { Vec::new() } else { snapshot.holders().await? };
        let look_again = (!ended.is_empty()).then(|| now() + LOOK_FOR_PROCESSES);
        ended.retain(|session| !self.shared.presence.is_alive(session));
        if ended.is_empty() && deadline.is_none_or(|deadline| deadline > now()) {
            return Ok((snapshot, deadline.into_iter().chain(look_again).min()));
        }
        drop(snapshot);
        self.record_lapses(&ended[..ended.len().min(BATCH)]).await?;
        Ok((self.shared.store.read().await?, Some(now())))
    }

    /// One batch of what is past a deadline, and one of what each ended session held.
    pub(super) async fn record_lapses(&self, ended: &[Session]) -> Attempt<()> {
        let mut tx = self.shared.store.write().await?;
        let now = now();
        let is_alive =
            |session: &Session| !ended.contains(session) && self.shared.presence.is_alive(session);
        for session in [None].into_iter().chain(ended.iter().map(Some)).collect::<Vec<_>>() {
            let rows = match session {
                None => tx.past_deadline(now, BATCH).await?,
                Some(session) => tx.held_by(session, BATCH).await?,
            };
            for mut row in rows {
                settle_by(&mut tx, &mut row, now, &is_alive).await?;
            }
        }
        self.commit(tx).await
    }
}

/// Returns at a wake-up or the deadline, or sooner.
pub async fn pause(wakes: &mut watch::Receiver<()>, deadline: Option<Time>) {
    let longest = deadline.map_or(LONGEST_PAUSE, |deadline| (deadline - now()).min(LONGEST_PAUSE));
    tokio::select! {
        Ok(()) = wakes.changed() => {}
        () = tokio::time::sleep(longest.duration()) => {}
    }
}
