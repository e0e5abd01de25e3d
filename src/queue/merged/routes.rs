//! Sends each call to the member that it concerns.

use async_trait::async_trait;
use futures_util::future::join_all;

use super::Merged;
use crate::model::action::Action;
use crate::model::digest::Digest;
use crate::model::edit::Assignment;
use crate::model::history::Happening;
use crate::model::latency::{Report, Scope};
use crate::model::proposal::{Proposal, Source};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::time::Period;
use crate::model::vault::{Oversight, Run};
use crate::queue::{
    Detail, Error, Moment, Oversee, Page, Preview, Propose, Query, Rejection, Result, Review,
    Totals, Version, View,
};

#[async_trait]
impl Propose for Merged {
    async fn propose(
        &self,
        source: &Source,
        submissions: Vec<Submission>,
        hold: bool,
    ) -> Result<Vec<Result<Detail>>> {
        let queue = match &source.recovers {
            Some(id) => self.home(id).await?,
            None => &*self.members[0].queue,
        };
        queue.propose(source, submissions, hold).await
    }

    async fn status(&self, id: &str) -> Result<Detail> {
        self.home(id).await?.status(id).await
    }

    async fn wait(&self, id: &str, unless_still: Option<Digest>) -> Result<Detail> {
        self.home(id).await?.wait(id, unless_still).await
    }

    async fn withdraw(&self, id: &str, why: &str) -> Result<Proposal> {
        self.home(id).await?.withdraw(id, why).await
    }

    async fn redeem(&self, id: &str, action: Action, hold: bool) -> Result<Proposal> {
        self.home(id).await?.redeem(id, action, hold).await
    }

    async fn report(&self, id: &str, receipt: Receipt) -> Result<Proposal> {
        self.home(id).await?.report(id, receipt).await
    }

    async fn type_of_command(&self, script: &str) -> Result<String> {
        self.members[0].queue.type_of_command(script).await
    }

    async fn link(&self, id: &str, call: Digest) -> Result<()> {
        self.home(id).await?.link(id, call).await
    }

    async fn take(&self, call: Digest) -> Result<Option<Detail>> {
        self.members[0].queue.take(call).await
    }
}

#[async_trait]
impl Review for Merged {
    async fn page(&self, query: &Query) -> Result<Page> {
        self.merged_page(query).await
    }

    async fn totals(&self, since: Option<Moment>) -> Result<Totals> {
        self.add_up(since).await
    }

    async fn prepare_filter(&self, view: View) -> Result<()> {
        self.ask_all(|_, queue| queue.prepare_filter(view)).await.map(drop)
    }

    async fn proposal(&self, id: &str) -> Result<Proposal> {
        self.home(id).await?.proposal(id).await
    }

    async fn detail(&self, id: &str) -> Result<Detail> {
        self.home(id).await?.detail(id).await
    }

    async fn timeline(&self, id: &str) -> Result<Vec<Happening>> {
        self.home(id).await?.timeline(id).await
    }

    async fn latency(&self, scope: Scope) -> Result<Report> {
        self.reports(scope).await
    }

    async fn raw_opened(&self, id: &str) -> Result<Proposal> {
        self.home(id).await?.raw_opened(id).await
    }

    async fn watch(&self, seen: Version) -> Result<Version> {
        Ok(self.changed(seen).await)
    }

    async fn claim(&self, id: &str, lasts: Period, take_over: bool) -> Result<Proposal> {
        self.home(id).await?.claim(id, lasts, take_over).await
    }

    async fn release(&self, id: &str) -> Result<Proposal> {
        self.home(id).await?.release(id).await
    }

    async fn colleagues(&self, id: &str) -> Result<Vec<String>> {
        self.home(id).await?.colleagues(id).await
    }

    async fn hand_over(&self, id: &str, to: &str, lasts: Period) -> Result<Proposal> {
        self.home(id).await?.hand_over(id, to, lasts).await
    }

    async fn preview(&self, id: &str, seen: Digest, assignments: &[Assignment]) -> Result<Preview> {
        self.home(id).await?.preview(id, seen, assignments).await
    }

    async fn edit(&self, id: &str, seen: Digest, assignments: &[Assignment]) -> Result<Proposal> {
        self.home(id).await?.edit(id, seen, assignments).await
    }

    async fn approve(&self, id: &str, seen: Digest) -> Result<Proposal> {
        self.home(id).await?.approve(id, seen).await
    }

    async fn reject(
        &self,
        id: &str,
        seen: Option<Digest>,
        rejection: Rejection,
    ) -> Result<Proposal> {
        self.home(id).await?.reject(id, seen, rejection).await
    }
}

#[async_trait]
impl Oversee for Merged {
    async fn oversight(&self) -> Result<Oversight> {
        let mut whole = Oversight::default();
        for part in self.ask_all(|_, queue| queue.oversight()).await?.into_iter().flatten() {
            whole.vault = [whole.vault, part.vault]
                .into_iter()
                .max_by_key(|lock| *lock as u8)
                .unwrap_or_default();
            whole.runs.extend(part.runs);
            whole.retrospectives.extend(part.retrospectives);
        }
        Ok(whole)
    }

    /// Every vault. It fails if any server that may have one could not be told.
    async fn lock_vault(&self) -> Result<()> {
        let answers = join_all(
            self.members.iter().map(|member| member.queue.lock_vault()).collect::<Vec<_>>(),
        )
        .await;
        let rank = |answer: &Result<()>| match answer {
            Err(Error::NotFound(_)) => 0,
            Ok(()) => 1,
            Err(_) => 2,
        };
        answers.into_iter().max_by_key(rank).unwrap_or(Ok(()))
    }

    async fn revoke_run(&self, id: &str) -> Result<Run> {
        let revoking = self.members.iter().map(|member| member.queue.revoke_run(id));
        // A server that is away may be the one that has it.
        let rank =
            |answer: &Result<Run>| (answer.is_ok(), !matches!(answer, Err(Error::NotFound(_))));
        let best = join_all(revoking).await.into_iter().max_by_key(rank);
        best.unwrap_or_else(|| Err(Error::NotFound("there is no queue".into())))
    }

    async fn break_glass(&self, id: &str, seen: Digest, reason: &str) -> Result<Proposal> {
        self.home(id).await?.break_glass(id, seen, reason).await
    }

    async fn close_retrospective(
        &self,
        id: &str,
        justified: bool,
        note: Option<String>,
    ) -> Result<Proposal> {
        self.home(id).await?.close_retrospective(id, justified, note).await
    }
}
