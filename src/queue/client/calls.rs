//! Each method of the queue's traits as its call.

use std::time::Duration;

use async_trait::async_trait;

use super::Client;
use crate::model::action::Action;
use crate::model::attestation::Envelope;
use crate::model::audit::Entry;
use crate::model::digest::Digest;
use crate::model::edit::Assignment;
use crate::model::history::Happening;
use crate::model::latency::{Report, Scope};
use crate::model::proposal::{Proposal, Source};
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::team::{Token, Whose};
use crate::model::time::{Period, Retention};
use crate::model::vault::{Credential, Lock, Oversight, Run, Secret};
use crate::queue::api::{self, Assignments, Call, Strict};
use crate::queue::{
    Administer, Attest, Browse, Cursor, Detail, Error, Issue, Issued, Keep, Moment, NewCredential,
    NewToken, Oversee, Page, Preview, Propose, Query, Rejection, Result, Review, Row, Totals,
    Version, View, now,
};

/// Long enough for a server or its database to restart.
const THROUGH_A_RESTART: Duration = Duration::from_secs(30);

impl Client {
    async fn record<C: Call<Reply = Proposal>>(&self, id: &str, call: C) -> Result<Proposal> {
        Ok(self.seen(self.call(id, &call).await?))
    }

    fn seen(&self, proposal: Proposal) -> Proposal {
        Proposal { vantage: self.vantage(), ..proposal }
    }

    /// The action's digest was computed here, so what is shown is what a decision would name.
    fn checked(&self, mut detail: Detail) -> Result<Detail> {
        let Proposal { purged_at, action_type, digest, id, .. } = &detail.proposal;
        if purged_at.is_some() {
            detail.action = Action::erased(action_type, *digest);
        }
        if detail.action.digest() != *digest {
            return Err(
                self.away(format_args!("sent an action for {id} that does not match its digest"))
            );
        }
        detail.proposal.vantage = self.vantage();
        Ok(detail)
    }

    fn rows(&self, rows: Vec<Row>) -> Vec<Row> {
        rows.into_iter().map(|row| Row { proposal: self.seen(row.proposal), ..row }).collect()
    }
}

#[async_trait]
impl Propose for Client {
    async fn propose(
        &self,
        source: &Source,
        submissions: Vec<Submission>,
        hold: bool,
    ) -> Result<Vec<Result<Detail>>> {
        if hold {
            self.hold();
        }
        let apart = |mut submission: Submission| {
            let brief = submission.brief.take();
            (Strict(submission), brief)
        };
        let count = submissions.len();
        let (mut answers, mut rest) = (Vec::new(), submissions.into_iter().map(apart).peekable());
        while rest.peek().is_some() {
            let proposals = rest.by_ref().take(api::MOST_IN_A_BATCH).collect();
            match self.call("", &api::SubmitBatch { source: source.clone(), hold, proposals }).await
            {
                Ok(more) => answers.extend(more.into_iter().map(|answer| self.checked(answer?))),
                Err(error) if answers.is_empty() => return Err(error),
                // The earlier batches are stored, and their proposer must hear of them.
                Err(error) => {
                    answers.resize(count, Err(error));
                    break;
                }
            }
        }
        Ok(answers)
    }

    async fn status(&self, id: &str) -> Result<Detail> {
        self.checked(self.call(id, &api::Read {}).await?)
    }

    /// It reconnects for as long as the proposal could still be approved and used.
    async fn wait(&self, id: &str, unless_still: Option<Digest>) -> Result<Detail> {
        let known = self.persist(id, &api::Record {}, THROUGH_A_RESTART).await?;
        let last_use = known
            .expires_at
            .map(|at| (at + known.terms.grant_lasts).or_sooner(known.source.gives_up_at));
        let poll = api::Wait { timeout: Some(Period::seconds(45)), unless_still };
        loop {
            let patience = last_use.map_or(Duration::MAX, |at| (at - now()).duration());
            let detail = self.persist(id, &poll, patience).await?;
            if !detail.proposal.keeps_waiting(unless_still) {
                return self.checked(detail);
            }
        }
    }

    async fn withdraw(&self, id: &str, why: &str) -> Result<Proposal> {
        self.record(id, api::Withdraw { why: Some(why.to_owned()) }).await
    }

    /// If a first try was taken and its answer lost, the next is refused, and nothing runs.
    async fn redeem(&self, id: &str, action: Action, hold: bool) -> Result<Proposal> {
        if hold {
            self.hold();
        }
        let patience = if hold { THROUGH_A_RESTART } else { Duration::ZERO };
        self.persist(id, &api::Redeem { action: Strict(action), hold }, patience).await
    }

    async fn report(&self, id: &str, receipt: Receipt) -> Result<Proposal> {
        let is_awaited = self.0.session.get().is_some() && !receipt.goes_on;
        let patience = if is_awaited { THROUGH_A_RESTART } else { Duration::ZERO };
        self.persist(id, &api::SendReport(receipt), patience).await
    }

    async fn type_of_command(&self, script: &str) -> Result<String> {
        self.call("", &api::TypeOfCommand { script: script.to_owned() }).await
    }

    async fn link(&self, id: &str, call: Digest) -> Result<()> {
        self.call(id, &api::Link { call }).await
    }

    async fn take(&self, call: Digest) -> Result<Option<Detail>> {
        self.call("", &api::Take { call }).await?.map(|detail| self.checked(detail)).transpose()
    }
}

#[async_trait]
impl Attest for Client {
    async fn attach(&self, id: &str, envelope: Envelope) -> Result<Detail> {
        self.checked(self.call(id, &api::Attach(envelope)).await?)
    }
}

#[async_trait]
impl Review for Client {
    async fn page(&self, query: &Query) -> Result<Page> {
        let page = self.call("", &api::GetPage(query.clone())).await?;
        Ok(Page { rows: self.rows(page.rows), ..page })
    }

    async fn totals(&self, since: Option<Moment>) -> Result<Totals> {
        self.call("", &api::GetTotals { since }).await
    }

    async fn prepare_filter(&self, view: View) -> Result<()> {
        self.call("", &api::PrepareFilter { view }).await
    }

    async fn proposal(&self, id: &str) -> Result<Proposal> {
        self.record(id, api::Record {}).await
    }

    async fn detail(&self, id: &str) -> Result<Detail> {
        self.checked(self.call(id, &api::Card {}).await?)
    }

    async fn timeline(&self, id: &str) -> Result<Vec<Happening>> {
        self.call(id, &api::Timeline {}).await
    }

    async fn latency(&self, Scope { window, in_depth, .. }: Scope) -> Result<Report> {
        self.call("", &api::Stats { window, in_depth }).await
    }

    async fn raw_opened(&self, id: &str) -> Result<Proposal> {
        self.record(id, api::RawOpened {}).await
    }

    async fn watch(&self, seen: Version) -> Result<Version> {
        self.following().changed(seen).await.map_err(Error::Unavailable)
    }

    async fn claim(&self, id: &str, lasts: Period, take_over: bool) -> Result<Proposal> {
        self.hold();
        self.record(id, api::Claim { lasts: Some(lasts), take_over }).await
    }

    async fn release(&self, id: &str) -> Result<Proposal> {
        self.hold();
        self.record(id, api::Release {}).await
    }

    async fn colleagues(&self, id: &str) -> Result<Vec<String>> {
        self.call(id, &api::Colleagues {}).await
    }

    async fn hand_over(&self, id: &str, to: &str, lasts: Period) -> Result<Proposal> {
        self.record(id, api::HandOver { to: to.to_owned(), lasts: Some(lasts) }).await
    }

    async fn preview(&self, id: &str, digest: Digest, set: &[Assignment]) -> Result<Preview> {
        self.call(id, &api::PreviewEdit { digest, set: Strict(Assignments(set.to_vec())) }).await
    }

    async fn edit(&self, id: &str, digest: Digest, set: &[Assignment]) -> Result<Proposal> {
        self.record(id, api::Edit { digest, set: Strict(Assignments(set.to_vec())) }).await
    }

    async fn approve(&self, id: &str, digest: Digest) -> Result<Proposal> {
        self.record(id, api::Approve { digest }).await
    }

    async fn reject(
        &self,
        id: &str,
        digest: Option<Digest>,
        rejection: Rejection,
    ) -> Result<Proposal> {
        let Rejection { reason, message, note } = rejection;
        self.record(id, api::Reject { reason, digest, message, note }).await
    }
}

#[async_trait]
impl Browse for Client {
    async fn list(&self, view: View, whose: Whose, after: Option<Cursor>) -> Result<Vec<Row>> {
        Ok(self.rows(self.call("", &api::List { view, whose, after }).await?))
    }

    async fn expand(&self, rows: &[Cursor]) -> Result<Vec<Detail>> {
        let details = self.call("", &api::Expand { rows: rows.to_vec() }).await?;
        details.into_iter().map(|detail| self.checked(detail)).collect()
    }
}

#[async_trait]
impl Administer for Client {
    async fn chain_end(&self) -> Result<(i64, Digest)> {
        self.call("", &api::ChainEnd {}).await
    }

    async fn events(&self, after: i64) -> Result<Vec<Entry>> {
        self.call("", &api::Events { after }).await
    }

    async fn purge(&self, id: &str, why: &str) -> Result<Proposal> {
        self.record(id, api::Purge { why: why.to_owned() }).await
    }

    async fn purge_older_than(&self, older_than: Retention) -> Result<usize> {
        self.call("", &api::PurgeOlder { older_than }).await
    }

    async fn sample(&self, count: usize, window: Option<Period>) -> Result<(Vec<String>, usize)> {
        self.call("", &api::Sample { count, window }).await
    }

    async fn second_look(&self, id: &str, agrees: bool, note: Option<String>) -> Result<Proposal> {
        self.record(id, api::SecondLook { agrees, note }).await
    }

    async fn explain(&self, submission: Submission) -> Result<Detail> {
        self.checked(self.call("", &api::Explain(Strict(submission))).await?)
    }
}

#[async_trait]
impl Issue for Client {
    async fn create_token(&self, token: NewToken) -> Result<Issued> {
        self.call("", &api::CreateToken(token)).await
    }

    async fn tokens(&self) -> Result<Vec<Token>> {
        self.call("", &api::ListTokens {}).await
    }

    async fn revoke_token(&self, name: &str) -> Result<Token> {
        self.call(name, &api::RevokeToken {}).await
    }
}

#[async_trait]
impl Keep for Client {
    async fn create_vault(&self, passphrase: Secret) -> Result<()> {
        self.call("", &api::CreateVault { passphrase }).await
    }

    async fn unlock_vault(&self, passphrase: Secret) -> Result<()> {
        self.call("", &api::UnlockVault { passphrase }).await
    }

    async fn credentials(&self) -> Result<(Lock, Vec<Credential>)> {
        self.call("", &api::ListCredentials {}).await
    }

    async fn add_credential(&self, credential: NewCredential) -> Result<Credential> {
        self.call("", &api::AddCredential(credential)).await
    }

    async fn remove_credential(&self, name: &str) -> Result<()> {
        self.call(name, &api::RemoveCredential {}).await
    }
}

#[async_trait]
impl Oversee for Client {
    async fn oversight(&self) -> Result<Oversight> {
        self.call("", &api::GetOversight {}).await
    }

    async fn lock_vault(&self) -> Result<()> {
        self.call("", &api::LockVault {}).await
    }

    async fn revoke_run(&self, id: &str) -> Result<Run> {
        self.call(id, &api::RevokeRun {}).await
    }

    async fn break_glass(&self, id: &str, digest: Digest, reason: &str) -> Result<Proposal> {
        self.record(id, api::BreakGlass { digest, reason: reason.to_owned() }).await
    }

    async fn close_retrospective(
        &self,
        id: &str,
        justified: bool,
        note: Option<String>,
    ) -> Result<Proposal> {
        self.record(id, api::CloseRetrospective { justified, note }).await
    }
}
