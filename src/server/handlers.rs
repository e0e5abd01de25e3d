//! What each call does. The engine acts for the caller's token, so no body can say who is asking.

use axum::response::Response;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;

use super::access::{Caller, Outcome};
use super::routing::{AsItIs, Form, Routes};
use super::{broker, gatekeeping, metrics, waiting};
use crate::model::digest::Digest;
use crate::model::latency::Scope;
use crate::model::proposal::{Claim, Proposal, Source, State};
use crate::model::submission::Submission;
use crate::model::time::Time;
use crate::model::view::ProposalView;
use crate::queue::api::{self, Cause, Problem, Strict};
use crate::queue::{
    Administer as _, Attest as _, Browse as _, Cursor, Detail, Issue as _, Keep as _, Oversee as _,
    Propose as _, Query, Rejection, Review as _, Row, now,
};

pub fn routes() -> Routes {
    let routes = Routes::default()
        .call(AsItIs, |by, _, api::GetStatus {}| async move { status(&by).await })
        .call(AsItIs, |_, _, api::KeepSession {}| async { Ok(()) })
        .text(api::EVENTS, "text/event-stream", |by, request| {
            Box::pin(waiting::events(by, request.into_parts().0.headers))
        })
        .text(api::METRICS, metrics::MEDIA_TYPE, |by, _| {
            Box::pin(async move { by.server.metrics().await })
        });
    [for_proposers, for_reviewers, for_consoles, for_records, for_the_vault]
        .into_iter()
        .fold(routes, |routes, add| add(routes))
}

fn for_proposers(routes: Routes) -> Routes {
    routes
        .call(Documented, |by, _, api::Submit(Strict(submission))| async move {
            let hold = by.queue.remote_session().is_some();
            let answer =
                by.queue.propose(&Source::external("api"), vec![submission], hold).await?.pop();
            Ok(answer.ok_or_else(|| Cause::Unavailable.saying("the queue gave no answer"))??)
        })
        .call(AsItIs, |by, _, batch| async move { submit_batch(&by, batch).await })
        .call(Documented, |by, _, api::List { view, whose, after }| async move {
            Ok(by.queue.list(view, whose, after).await?)
        })
        .call(Documented, |by, id, api::Read {}| async move { Ok(by.queue.status(&id).await?) })
        .call(Documented, |by, id, poll| async move { waiting::wait(&by, id, poll).await })
        .call(Documented, |by, id, api::Withdraw { why }| async move {
            Ok(by
                .queue
                .withdraw(&id, why.as_deref().unwrap_or("the proposer took it back"))
                .await?)
        })
        .call(Documented, |by, id, api::Redeem { action, hold }| async move {
            Ok(by.queue.redeem(&id, action.0, hold).await?)
        })
        .call(Documented, |by, id, api::SendReport(receipt)| async move {
            Ok(by.queue.report(&id, receipt).await?)
        })
        .call(
            AsItIs,
            |by, id, api::Link { call }| async move { Ok(by.queue.link(&id, call).await?) },
        )
        .call(Documented, |by, _, api::Take { call }| async move { Ok(by.queue.take(call).await?) })
        .call(AsItIs, |by, _, api::TypeOfCommand { script }| async move {
            Ok(by.queue.type_of_command(&script).await?)
        })
        .call(Documented, |by, id, api::Attach(envelope)| async move {
            Ok(by.queue.attach(&id, envelope).await?)
        })
}

fn for_reviewers(routes: Routes) -> Routes {
    routes
        .call(Documented, |by, id, api::Claim { lasts, take_over }| async move {
            Ok(by.queue.claim(&id, lasts.unwrap_or(Claim::LASTS), take_over).await?)
        })
        .call(Documented, |by, id, api::Release {}| async move { Ok(by.queue.release(&id).await?) })
        .call(
            AsItIs,
            |by, id, api::Colleagues {}| async move { Ok(by.queue.colleagues(&id).await?) },
        )
        .call(Documented, |by, id, api::HandOver { to, lasts }| async move {
            Ok(by.queue.hand_over(&id, &to, lasts.unwrap_or(Claim::LASTS)).await?)
        })
        .call(AsItIs, |by, id, api::PreviewEdit { digest, set: Strict(set) }| async move {
            Ok(by.queue.preview(&id, digest, &set.0).await?)
        })
        .call(Documented, |by, id, api::Edit { digest, set: Strict(set) }| async move {
            Ok(by.queue.edit(&id, digest, &set.0).await?)
        })
        .call(Documented, |by, id, api::Approve { digest }| async move {
            Ok(by.queue.approve(&id, digest).await?)
        })
        .call(Documented, |by, id, api::Reject { reason, digest, message, note }| async move {
            Ok(by.queue.reject(&id, digest, Rejection { reason, message, note }).await?)
        })
}

fn for_consoles(routes: Routes) -> Routes {
    routes
        .call(AsItIs, |by, id, api::Record {}| async move { Ok(by.queue.proposal(&id).await?) })
        .call(AsItIs, |by, id, api::Card {}| async move { Ok(by.queue.detail(&id).await?) })
        .call(
            AsItIs,
            |by, id, api::RawOpened {}| async move { Ok(by.queue.raw_opened(&id).await?) },
        )
        .call(AsItIs, |by, _, api::Expand { rows }| async move {
            at_most(32, rows.len(), "rows")?;
            Ok(by.queue.expand(&rows).await?)
        })
        .call(AsItIs, |by, _, api::GetPage(query)| async move {
            at_most(1000, query.filter.len(), "bytes in a filter")?;
            Ok(by.queue.page(&Query { reach: query.reach.min(500), ..query }).await?)
        })
        .call(
            AsItIs,
            |by, _, api::GetTotals { since }| async move { Ok(by.queue.totals(since).await?) },
        )
        .call(AsItIs, |by, _, api::PrepareFilter { view }| async move {
            Ok(by.queue.prepare_filter(view).await?)
        })
}

fn for_records(routes: Routes) -> Routes {
    routes
        .call(AsItIs, |by, id, api::Timeline {}| async move { Ok(by.queue.timeline(&id).await?) })
        .call(Documented, |by, id, api::SecondLook { agrees, note }| async move {
            Ok(by.queue.second_look(&id, agrees, note).await?)
        })
        .call(Documented, |by, id, api::Purge { why }| async move {
            Ok(by.queue.purge(&id, &why).await?)
        })
        .call(AsItIs, |by, _, api::Stats { window, in_depth }| async move {
            // The examples name actions, which a monitor may not read.
            let in_depth = in_depth && by.token.role.decides();
            Ok(by.queue.latency(Scope { window, now: now(), in_depth }).await?)
        })
        .call(Documented, |by, _, api::Explain(Strict(submission))| async move {
            Ok(by.queue.explain(submission).await?)
        })
        .call(AsItIs, |by, _, api::ChainEnd {}| async move { Ok(by.queue.chain_end().await?) })
        .call(AsItIs, |by, _, api::Events { after }| async move {
            Ok(by.queue.events(after.clamp(0, i64::MAX / 2)).await?)
        })
        .call(AsItIs, |by, _, api::Sample { count, window }| async move {
            Ok(by.queue.sample(count, window).await?)
        })
        .call(AsItIs, |by, _, api::PurgeOlder { older_than }| async move {
            Ok(by.queue.purge_older_than(older_than).await?)
        })
        .call(AsItIs, |by, _, api::ListTokens {}| async move { Ok(by.queue.tokens().await?) })
        .call(AsItIs, |by, _, api::CreateToken(token)| async move {
            Ok(by.queue.create_token(token).await?)
        })
        .call(AsItIs, |by, name, api::RevokeToken {}| async move {
            Ok(by.queue.revoke_token(&name).await?)
        })
}

fn for_the_vault(routes: Routes) -> Routes {
    routes
        .call(AsItIs, |by, _, api::CreateVault { passphrase }| async move {
            Ok(by.queue.create_vault(passphrase).await?)
        })
        .call(AsItIs, |by, _, api::UnlockVault { passphrase }| async move {
            Ok(by.queue.unlock_vault(passphrase).await?)
        })
        .call(AsItIs, |by, _, api::LockVault {}| async move { Ok(by.queue.lock_vault().await?) })
        .call(
            AsItIs,
            |by, _, api::ListCredentials {}| async move { Ok(by.queue.credentials().await?) },
        )
        .call(AsItIs, |by, _, api::AddCredential(new)| async move {
            Ok(by.queue.add_credential(new).await?)
        })
        .call(AsItIs, |by, name, api::RemoveCredential {}| async move {
            Ok(by.queue.remove_credential(&name).await?)
        })
        .call(AsItIs, |by, _, api::CallHttp { with, request }| async move {
            broker::http(&by, with, request).await
        })
        .call(AsItIs, |by, _, api::CallSsh { with, command }| async move {
            broker::ssh(&by, with, command).await
        })
        .call(AsItIs, |by, _, api::StartRun(new)| async move {
            let (run, key) = by.queue.start_run(new, broker::peer(&by).await).await?;
            Ok(api::Started { id: run.id, key })
        })
        .call(
            AsItIs,
            |by, _, api::EndRun { key }| async move { Ok(by.queue.finish_run(&key).await?) },
        )
        .call(
            AsItIs,
            |by, id, api::RevokeRun {}| async move { Ok(by.queue.revoke_run(&id).await?) },
        )
        .call(AsItIs, |by, _, api::GetOversight {}| async move { Ok(by.queue.oversight().await?) })
        .call(Documented, |by, id, api::BreakGlass { digest, reason }| async move {
            Ok(by.queue.break_glass(&id, digest, &reason).await?)
        })
        .call(Documented, |by, id, api::CloseRetrospective { justified, note }| async move {
            Ok(by.queue.close_retrospective(&id, justified, note).await?)
        })
}

fn at_most(limit: usize, count: usize, what: &str) -> Outcome<()> {
    if count > limit {
        Err(Cause::TooLarge.saying(format!("send at most {limit} {what}")))
    } else {
        Ok(())
    }
}

async fn status(Caller { server, token, queue, .. }: &Caller) -> Outcome<api::Status> {
    let (mut troubles, mut backends, mut oversight) = (Vec::new(), Vec::new(), None);
    let mut members_without_token = Vec::new();
    if token.role.decides() {
        oversight = Some(queue.oversight().await?);
        (troubles, backends) =
            (server.troubles.lock().values().cloned().collect(), server.backends.borrow().clone());
        members_without_token = server.engine.members_without_token().await?;
    }
    let (program, groups) = (crate::model::PROGRAM.into(), queue.policy()?.groups_of(&token.name));
    Ok(api::Status {
        program,
        token: token.clone(),
        groups,
        members_without_token,
        troubles,
        backends,
        oversight,
    })
}

async fn submit_batch(
    by: &Caller,
    batch: api::SubmitBatch,
) -> Outcome<Vec<Result<Detail, Problem>>> {
    at_most(api::MOST_IN_A_BATCH, batch.proposals.len(), "proposals at once")?;
    let whole = |(Strict(submission), brief)| Submission {
        brief: Option::map(brief, gatekeeping::as_hearsay),
        ..submission
    };
    let submissions: Vec<_> = batch.proposals.into_iter().map(whole).collect();
    gatekeeping::check_source(&batch.source, &by.token, &submissions)?;
    let answers = by.queue.propose(&batch.source, submissions, batch.hold).await?;
    Ok(answers.into_iter().map(|answer| Ok(answer?)).collect())
}

/// A proposal as `--json` prints it.
struct Documented;

impl Form<Detail> for Documented {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<ProposalView>()
    }

    async fn answer(detail: Detail, caller: &Caller) -> Outcome<Response> {
        caller.answer(&ProposalView::of(&detail))
    }
}

impl Form<Option<Detail>> for Documented {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Option<ProposalView>>()
    }

    async fn answer(detail: Option<Detail>, caller: &Caller) -> Outcome<Response> {
        caller.answer(&detail.as_ref().map(ProposalView::of))
    }
}

impl Form<Proposal> for Documented {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<ProposalView>()
    }

    async fn answer(proposal: Proposal, caller: &Caller) -> Outcome<Response> {
        caller.answer(&ProposalView::of(&caller.queue.status(&proposal.id).await?))
    }
}

#[derive(Serialize, JsonSchema)]
struct Listed<'a> {
    id: &'a str,
    state: State,
    digest: Digest,
    #[serde(rename = "type")]
    action_type: &'a str,
    effect: &'a str,
    proposer: &'a str,
    claimed_by: Option<&'a str>,
    created_at: Time,
    budget_ends_at: Time,
    /// Give the last one as `after` to go on.
    cursor: Cursor,
}

impl Form<Vec<Row>> for Documented {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Vec<Listed>>()
    }

    async fn answer(rows: Vec<Row>, caller: &Caller) -> Outcome<Response> {
        let listed = rows.iter().map(|Row { cursor, proposal }| Listed {
            id: &proposal.id,
            state: proposal.state,
            digest: proposal.digest,
            action_type: &proposal.action_type,
            effect: &proposal.headline.effect,
            proposer: &proposal.proposer,
            claimed_by: proposal.claim.as_ref().map(|claim| &*claim.by),
            created_at: proposal.created_at,
            budget_ends_at: proposal.budget_ends_at(),
            cursor: *cursor,
        });
        caller.answer(&listed.collect::<Vec<_>>())
    }
}
