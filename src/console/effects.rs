//! Carries out effects in the background. Each result comes back as a message.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};

use super::message::{Change, Control, Effect, Intervention, Message, undecided};
use super::state::Face;
use crate::card::clock::Clock;
use crate::card::text::count;
use crate::card::{Card, highlight, timeline, views};
use crate::gates::{Asker, Errand, recover};
use crate::model::kind::patch_text;
use crate::model::proposal::{Proposal, Status};
use crate::queue::{self, Detail, Error, Review};

const LARGE_CARD: usize = 1 << 20;
const LONGEST_FAREWELL: Duration = Duration::from_secs(3);

pub struct Effects {
    queue: Arc<dyn Review>,
    results: UnboundedSender<Message>,
    changes: UnboundedSender<(String, Change, Arc<()>)>,
    changer: JoinHandle<()>,
    reads: tokio::task::JoinSet<()>,
    errands: tokio::task::JoinSet<()>,
    /// Dropped when the console ends.
    open: watch::Sender<()>,
    /// Until it has a result, each effect holds a clone of one of these; see [`Effect::is_asked_for`].
    asked_for: Arc<()>,
    upkeep: Arc<()>,
}

impl Effects {
    pub fn start(queue: Arc<dyn Review>) -> (Self, UnboundedReceiver<Message>) {
        let (results, messages) = unbounded_channel();
        let (changes, mut pending) = unbounded_channel::<(String, Change, Arc<()>)>();
        let (target, replies) = (queue.clone(), results.clone());
        // One at a time, so that a release cannot overtake its claim.
        let changer = tokio::spawn(async move {
            while let Some((id, change, _busy)) = pending.recv().await {
                let result = make(&*target, &id, &change).await;
                let _ = replies.send(Message::Done(change, result.map(Box::new)));
            }
        });
        (
            Self {
                queue,
                results,
                changes,
                changer,
                reads: Default::default(),
                errands: Default::default(),
                open: watch::Sender::default(),
                asked_for: Arc::default(),
                upkeep: Arc::default(),
            },
            messages,
        )
    }

    /// Gives back what only the owner of the terminal can do.
    pub fn perform(&mut self, effect: Effect) -> Option<Control> {
        while self.reads.try_join_next().is_some() {}
        let busy = if effect.is_asked_for() { &self.asked_for } else { &self.upkeep }.clone();
        match effect {
            Effect::Terminal(control) => return Some(control),
            Effect::Change(id, change) => drop(self.changes.send((id, change, busy))),
            Effect::Recover(id) => self.recover(id, busy),
            Effect::Oversee(act) => self.oversee(act, busy),
            read => {
                let (queue, results) = (self.queue.clone(), self.results.clone());
                let is_awaited = !matches!(read, Effect::Watch(_) | Effect::PrepareFilter(_));
                let busy = is_awaited.then_some(busy);
                self.reads.spawn(async move {
                    let message =
                        answer(&*queue, read).await.or(busy.is_some().then_some(Message::Tick));
                    if let Some(message) = message {
                        let _ = results.send(message);
                    }
                    drop(busy);
                });
            }
        }
        None
    }

    /// The console is the recovery's gate, so it waits for as long as the console runs.
    fn recover(&mut self, id: String, busy: Arc<()>) {
        let (queue, results, mut open) =
            (self.queue.clone(), self.results.clone(), self.open.subscribe());
        let busy = parking_lot::Mutex::new(Some(busy));
        self.errands.spawn(async move {
            let waiting = |new: &Detail| {
                let new = &new.proposal.id;
                let _ = results.send(Message::Told(Ok(format!(
                    "Its inverse is in the queue as {new}, and waits while this console runs."
                ))));
                busy.lock().take();
            };
            let cancelled = Box::pin(async move {
                let _ = open.changed().await;
                "the console that proposed it ended".into()
            });
            let errand =
                Errand { queue: &*queue, asker: Asker::default(), waiting: &waiting, cancelled };
            let told = match recover::recover(errand, &id).await {
                Ok(done) if done.receipt.status == Status::Committed => {
                    Ok(format!("Recovered {id}."))
                }
                Ok(done) => {
                    Err(format!("Not recovered: {}", done.receipt.detail.unwrap_or_default()))
                }
                Err(error) => Err(format!("Not recovered: {error}")),
            };
            let _ = results.send(Message::Told(told));
        });
    }

    /// It waits behind no other change, and a quick quit does not cut it short.
    fn oversee(&mut self, act: Intervention, busy: Arc<()>) {
        let (queue, results) = (self.queue.clone(), self.results.clone());
        self.errands.spawn(async move {
            let told = match act {
                Intervention::LockVault => queue
                    .lock_vault()
                    .await
                    .map(|()| "The vault is locked, on every server.".into())
                    .map_err(|error| format!("Not locked: {error}")),
                Intervention::RevokeRun(id) => {
                    let revoked = queue
                        .revoke_run(&id)
                        .await
                        .map_err(|error| format!("Not revoked: {error}"));
                    revoked.map(|run| format!("Revoked the run {} of {}.", run.id, run.token))
                }
            };
            let _ = (results.send(Message::Told(told)), busy);
        });
    }

    pub fn owes_an_answer(&self) -> bool {
        Arc::strong_count(&self.asked_for) > 1
    }

    pub fn is_keeping_up(&self) -> bool {
        Arc::strong_count(&self.upkeep) > 1
    }

    /// Waits for the changes already asked for, until Ctrl-C: a decision must not be lost to a quick quit.
    /// A release is not worth a long wait, since the claim ends with this process.
    /// It fails if a decision did, with no screen left to say so.
    pub async fn finish(mut self, mut messages: UnboundedReceiver<Message>) -> io::Result<()> {
        self.reads.shutdown().await;
        drop(self.changes);
        let changes = async {
            while tokio::time::timeout(LONGEST_FAREWELL, &mut self.changer).await.is_err()
                && Arc::strong_count(&self.asked_for) > 1
            {}
        };
        tokio::select! { () = changes => {}, _ = tokio::signal::ctrl_c() => {} }
        drop(self.open);
        while self.errands.join_next().await.is_some() {}
        let failure =
            std::iter::from_fn(|| messages.try_recv().ok()).find_map(|message| match message {
                Message::Done(change, Err(error)) if change.is_decision() => {
                    Some(undecided(&error))
                }
                _ => None,
            });
        let is_cut_short = Arc::strong_count(&self.asked_for) > 1;
        let unheard = is_cut_short
            .then(|| "your last change had no answer yet; check it with `yeanay list`".into());
        failure.or(unheard).map_or(Ok(()), |problem| Err(io::Error::other(problem)))
    }
}

async fn make(queue: &dyn Review, id: &str, change: &Change) -> queue::Result<Proposal> {
    match change {
        Change::Claim { lasts, take_over } => queue.claim(id, *lasts, *take_over).await,
        Change::OpenRaw => queue.raw_opened(id).await,
        Change::Release => queue.release(id).await,
        Change::HandOver { to, lasts } => queue.hand_over(id, to, *lasts).await,
        Change::BreakGlass(seen, reason) => queue.break_glass(id, *seen, reason).await,
        Change::CloseRetrospective { justified, note } => {
            queue.close_retrospective(id, *justified, Some(note.clone())).await
        }
        Change::Approve(seen) => queue.approve(id, *seen).await,
        Change::Reject(seen, rejection) => queue.reject(id, Some(*seen), rejection.clone()).await,
        Change::Edit(seen, assignments) => queue.edit(id, *seen, assignments).await,
    }
}

/// Failures of minor reads give no message: the watch reports a queue that is down.
async fn answer(queue: &dyn Review, effect: Effect) -> Option<Message> {
    Some(match effect {
        Effect::Watch(seen) => Message::Changed(queue.watch(seen).await),
        Effect::LoadPage(query) => {
            let page = queue.page(&query).await;
            Message::Page(query, page)
        }
        Effect::LoadTotals(since) => Message::Totals(queue.totals(since).await.ok()?),
        Effect::LoadLatency(scope) => Message::Latency(scope, queue.latency(scope).await),
        Effect::PrepareFilter(view) => return queue.prepare_filter(view).await.ok().and(None),
        Effect::LoadCard(id) => {
            spawn_blocking(highlight::warm_up);
            let card = load_card(queue, &id).await;
            Message::Card(id, card)
        }
        Effect::LoadProposal(id) => Message::Proposal(Box::new(queue.proposal(&id).await.ok()?)),
        Effect::LoadColleagues(id) => {
            let colleagues = queue.colleagues(&id).await;
            Message::Colleagues(id, colleagues)
        }
        Effect::BuildFace(detail, face) => {
            let (id, digest) = (detail.proposal.id.clone(), detail.action.digest());
            let events = if face == Face::Timeline {
                queue.timeline(&detail.proposal.id).await.ok()?
            } else {
                Vec::new()
            };
            let build = move || match face {
                Face::Raw => views::raw(&detail.action),
                Face::Changes => views::changes(&detail),
                Face::Timeline => timeline::envelope(&detail, &events, &Clock::local(queue::now())),
            };
            Message::Face(id, digest, face, spawn_blocking(build).await.ok()?)
        }
        Effect::Decorate(document, lines) => spawn_blocking(move || {
            Message::Decorated(document.clone(), lines.start, highlight::decorate(&document, lines))
        })
        .await
        .ok()?,
        Effect::Preview { id, seen, assignments } => {
            let preview = queue.preview(&id, seen, &assignments).await;
            Message::Previewed(assignments, preview)
        }
        Effect::Export(detail) => {
            Message::Told(spawn_blocking(move || export_targets(&detail)).await.ok()?)
        }
        Effect::Change(..) | Effect::Recover(_) | Effect::Oversee(_) | Effect::Terminal(_) => {
            return None;
        }
    })
}

async fn load_card(queue: &dyn Review, id: &str) -> queue::Result<Box<(Detail, Card)>> {
    let detail = queue.detail(id).await?;
    if detail.action.params()["patch"].is_string() {
        let action = detail.action.clone();
        spawn_blocking(move || highlight::rehearse(patch_text(action.params())));
    }
    let built = spawn_blocking(move || {
        let card = Card::new(&detail, &Clock::local(queue::now()));
        if detail.proposal.bytes > LARGE_CARD {
            // Reading it took several times its size, which an idle allocator would keep.
            spawn_blocking(|| mimalloc::collect(true));
        }
        Box::new((detail, card))
    });
    built.await.map_err(|error| Error::Unavailable(error.to_string()))
}

/// JSON rather than CSV, so that no spreadsheet takes a target's name for a formula.
fn export_targets(detail: &Detail) -> Result<String, String> {
    let targets = views::targets(&detail.action, detail.proposal.terms.kind);
    let name =
        format!("yeanay-{}-rev{}-targets.json", detail.proposal.id, detail.proposal.revision());
    let path = std::path::absolute(&name).unwrap_or_else(|_| name.into());
    let done = format!("Saved {} to {}", count(targets.len(), "target"), path.display());
    let written =
        crate::durable::create(&path, &format!("{:#}\n", serde_json::Value::from(targets)));
    written.map(|()| done).map_err(|error| format!("{}: {error}", path.display()))
}
