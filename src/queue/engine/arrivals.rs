//! Submissions that arrive together share a commit, since the sync to disk is most of its cost.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::intake::{Admitted, Prepared};
use super::{Attempt, Engine};
use crate::model::policy::Policy;
use crate::queue::{Error, Result};
use crate::store::Writer;

type Answers = Vec<Result<Admitted>>;

pub(super) struct Arrival {
    policy: Arc<Policy>,
    prepared: Vec<Result<Prepared>>,
    answer: oneshot::Sender<Result<Answers>>,
}

impl Engine {
    /// Returns once they are durable. They are stored even if the caller stops waiting.
    pub(super) async fn arrive(
        &self,
        policy: Arc<Policy>,
        prepared: Vec<Result<Prepared>>,
    ) -> Result<Answers> {
        let (answer, answered) = oneshot::channel();
        {
            let mut waiting = self.shared.arrivals.lock();
            waiting.push(Arrival { policy, prepared, answer });
            if waiting.len() == 1 {
                tokio::spawn(self.clone().take_arrivals());
            }
        }
        answered
            .await
            .unwrap_or_else(|_| Err(Error::Unavailable("the queue gave no answer".into())))
    }

    async fn take_arrivals(self) {
        // Whatever comes while this waits for the lock joins in.
        let tx = self.shared.store.write().await;
        let arrivals = std::mem::take(&mut *self.shared.arrivals.lock());
        let (callers, work): (Vec<_>, Vec<_>) =
            arrivals.into_iter().map(|each| (each.answer, (each.policy, each.prepared))).unzip();
        match self.attempt(async { self.admit_all(tx?, work).await }).await {
            Ok(answers) => callers
                .into_iter()
                .zip(answers)
                .for_each(|(caller, own)| drop(caller.send(Ok(own)))),
            Err(error) => {
                callers.into_iter().for_each(|caller| drop(caller.send(Err(error.clone()))))
            }
        }
    }

    async fn admit_all(
        &self,
        mut tx: Writer,
        work: Vec<(Arc<Policy>, Vec<Result<Prepared>>)>,
    ) -> Attempt<Vec<Answers>> {
        let valid = work.iter().flat_map(|(_, prepared)| prepared).flatten();
        let lookups: Vec<_> =
            valid.flat_map(Prepared::lookups).flatten().map(|lookup| lookup.hash()).collect();
        tx.look_ahead(lookups).await?;
        let mut all = Vec::new();
        for (policy, prepared) in work {
            let mut answers = Vec::new();
            for prepared in prepared {
                answers.push(match prepared {
                    Ok(prepared) => Ok(self.admit(&mut tx, &policy, prepared).await?),
                    Err(invalid) => Err(invalid),
                });
            }
            all.push(answers);
        }
        self.commit(tx).await?;
        Ok(all)
    }
}
