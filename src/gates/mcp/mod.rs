//! The gate in front of an MCP server: a stdio relay that holds each `tools/call` for a decision.

mod call;
mod message;
mod relay;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::StreamExt as _;
use futures_util::stream::FuturesUnordered;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;

use self::call::{Call, Server};
use self::relay::{Forwarded, Held, Relay};
use super::tool::{self, Guard};
use super::{Grant, ask, exit_code, hook, not_run};
use crate::model::digest::Digest;
use crate::model::kind::Kind;
use crate::model::proposal::{Source, Status};
use crate::model::receipt::Receipt;
use crate::model::time::{Period, Time};
use crate::model::{Invalid, clip};
use crate::queue::{self, Detail, Propose, now};
use crate::signals::Endings;

const PROGRESS_EVERY: Duration = Duration::from_secs(10);
/// How long a server has to end after its input closes, and again after it is asked to.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, clap::Args)]
pub struct Request {
    /// The server's name in types: mcp.NAME.TOOL
    #[arg(long, value_parser = name)]
    pub name: String,
    /// Give up on a call sooner than policy's expiry; set it below the client's own limit
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<Period>,
    /// The server's program and its arguments
    #[arg(last = true, required = true, value_name = "SERVER")]
    pub argv: Vec<String>,
}

fn name(text: &str) -> Result<String, Invalid> {
    let is_plain = (1..=40).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain {
        Ok(text.into())
    } else {
        Err(Invalid("a name is up to 40 letters, digits, - and _".into()))
    }
}

struct Proxy<'a> {
    queue: &'a dyn Propose,
    guard: &'a Guard,
    tell: &'a dyn Fn(&str),
    relay: Arc<Relay>,
    timeout: Option<Period>,
    run: String,
    /// Approved calls whose server asked the client for input, by what the client's repeat must hold.
    asking: RefCell<HashMap<Digest, (Time, Passage)>>,
}

/// What to forward, and the approval whose outcome this proxy owes, if any.
struct Passage {
    arguments: Value,
    grant: Option<Grant>,
}

/// Gives the server's exit code.
pub async fn serve(
    queue: &dyn Propose,
    request: Request,
    guard: &Guard,
    tell: &dyn Fn(&str),
) -> Result<i32> {
    let mut endings = Endings::listen()?;
    let (program, arguments) = request.argv.split_first().context("no server was named")?;
    let child = Command::new(program)
        .args(arguments)
        .env_remove("YEANAY_TOKEN")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    let mut child =
        child.map_err(|error| Invalid(format!("{program} could not be started: {error}")))?;
    let (pid, output) =
        (Pid::from_child(&child), child.stdout.take().context("the server has no output")?);
    let relay = Arc::new(Relay::new(Server::new(request.name, &request.argv), child.stdin.take()));
    let (hold, mut held) = mpsc::unbounded_channel();
    let (from_client, from_server) = (relay.clone(), relay.clone());
    std::thread::spawn(move || from_client.read_client(io::stdin().lock(), &hold));
    let relayed =
        spawn_blocking(move || from_server.read_server(BufReader::with_capacity(1 << 16, output)));
    let mut ended = spawn_blocking(move || child.wait());

    let run = format!("{}-{}", std::process::id(), now().0);
    let proxy = Proxy {
        queue,
        guard,
        tell,
        relay,
        timeout: request.timeout,
        run,
        asking: RefCell::default(),
    };
    let (mut calls, mut signals, mut signal_at) =
        (FuturesUnordered::new(), [Signal::TERM, Signal::KILL].into_iter(), None);
    let status = loop {
        tokio::select! {
            status = &mut ended => break status??,
            Some(()) = calls.next() => {}
            call = held.recv(), if signal_at.is_none() => match call {
                Some(call) => calls.push(proxy.see_through(call)),
                None => signal_at = Some(tokio::time::Instant::now() + GRACE),
            },
            _ = endings.next() => {
                proxy.relay.stop_waiting("the proxy was asked to end");
                signal_at = Some(tokio::time::Instant::now());
            }
            () = async { tokio::time::sleep_until(signal_at.unwrap_or_else(tokio::time::Instant::now)).await }, if signal_at.is_some() => {
                let signal = signals.next().context("the server did not end when it was killed")?;
                let _ = kill_process(pid, signal);
                signal_at = Some(tokio::time::Instant::now() + GRACE);
            }
        }
    };
    proxy.relay.stop_waiting("the server ended");
    // Its last replies may still be in the pipe, which a child of its own may hold open.
    let _ = tokio::time::timeout(GRACE, relayed).await;
    proxy.relay.give_up_replies();
    while calls.next().await.is_some() {}
    Ok(exit_code(status))
}

impl Proxy<'_> {
    async fn see_through(&self, Held { mut call, line, number, cancelled }: Held) {
        let (id, token) = (call.key(), call.request["params"]["_meta"]["progressToken"].clone());
        let (waiting, waits) = oneshot::channel::<String>();
        let progress = async {
            if let Some(proposal) = waits.await.ok().filter(|_| !token.is_null()) {
                loop {
                    self.relay.progress(
                        &id,
                        &token,
                        &format!("Waiting for a reviewer: {proposal}"),
                    );
                    tokio::time::sleep(PROGRESS_EVERY).await;
                }
            }
            std::future::pending().await
        };
        let tell = |proposed: &Detail| {
            let off_duty = super::off_duty_words(proposed).inspect(|words| (self.tell)(words));
            let more = off_duty.map(|words| format!("; {words}")).unwrap_or_default();
            let _ = waiting.send(format!("{}{more}", proposed.proposal.id));
        };
        let passage = tokio::select! {
            passage = self.passage(&mut call, tell, cancelled) => passage,
            never = progress => never,
        };
        match passage {
            Ok(passage) => self.forward(&call, number, line, passage).await,
            Err(error) => self.relay.refuse(&id, number, &line, &not_run(error)),
        }
        self.relay.end_progress(&token);
    }

    async fn passage(
        &self,
        call: &mut Call,
        waiting: impl FnOnce(&Detail),
        cancelled: oneshot::Receiver<String>,
    ) -> queue::Result<Passage> {
        let params = &call.request["params"];
        let lapsed: Vec<_> =
            self.asking.borrow_mut().extract_if(|_, (until, _)| *until <= now()).collect();
        for (_, (_, passage)) in lapsed {
            self.report(
                passage,
                Receipt::saying(
                    Status::Unknown,
                    "the server asked for input, and got none in time",
                ),
            )
            .await;
        }
        let is_repeat = params.get("inputResponses").or(params.get("requestState")).is_some();
        if let Some((_, passage)) = is_repeat
            .then(|| self.asking.borrow_mut().remove(&repeat(call, &params["requestState"])))
            .flatten()
        {
            return Ok(passage);
        }
        if hook::just_approved(self.queue, &call.as_sent()).await? {
            return Ok(Passage { arguments: call.as_sent().input, grant: None });
        }
        let (listing, client) = {
            let memory = self.relay.memory();
            let client = params["_meta"]["io.modelcontextprotocol/clientInfo"]["name"]
                .as_str()
                .or(memory.client.as_deref());
            (
                memory.tools.get(call.name()).cloned().unwrap_or_default(),
                client.map(|name| clip(name, 60)),
            )
        };
        let (proposed, submission) = call.propose(
            &self.relay.server,
            self.guard,
            &listing,
            json!({"agent": client, "run": self.run}),
        )?;
        let source = Source {
            gives_up_at: self.timeout.map(|timeout| now() + timeout),
            card: Some(proposed.kind).filter(|kind| *kind != Kind::General),
            ..Source::gate("mcp", proposed.editable())
        };
        let grant = ask(self.queue, &source, submission, waiting, async {
            cancelled.await.unwrap_or_default()
        })
        .await?;
        let Some(arguments) = call.tool.input_for(&proposed, grant.action.params()) else {
            return Err(grant.hand_back(self.queue).await);
        };
        grant.redeem(self.queue, async { proposed.files.measure() }).await?;
        Ok(Passage { arguments, grant: Some(grant) })
    }

    async fn forward(&self, call: &Call, number: u64, line: Vec<u8>, passage: Passage) {
        let (relay, id, line) =
            (self.relay.clone(), call.key(), call.line_with(&passage.arguments, line));
        let receipt = match spawn_blocking(move || relay.forward(id, number, &line)).await {
            Ok(Forwarded::Yes(reply)) => match reply.await {
                Ok(result) if result.result_type == "input_required" => {
                    // With no approval of its own to extend, the repeat is a new call.
                    let lasts = passage
                        .grant
                        .as_ref()
                        .map_or(Period(0), |grant| grant.approved.proposal.terms.grant_lasts);
                    self.asking
                        .borrow_mut()
                        .insert(repeat(call, &result.request_state), (now() + lasts, passage));
                    return;
                }
                Ok(result) => call::receipt(&result),
                Err(_) => Receipt::saying(
                    Status::Unknown,
                    "it was sent, and then cancelled or had no reply that could be read",
                ),
            },
            Ok(Forwarded::Cancelled) => Receipt::saying(
                Status::Failed,
                "it was cancelled before it could be sent; nothing ran",
            ),
            Err(error) => Receipt::saying(Status::Unknown, error.to_string()),
        };
        self.report(passage, receipt).await;
    }

    async fn report(&self, passage: Passage, receipt: Receipt) {
        if let Some(grant) = passage.grant {
            let receipt = tool::confirm(receipt, &grant.approved);
            grant
                .report(self.queue, receipt)
                .await
                .unrecorded
                .inspect(|problem| (self.tell)(problem));
        }
    }
}

/// A repeat is already approved only with the same tool and arguments, and the state just relayed.
fn repeat(call: &Call, state: &Value) -> Digest {
    Digest::of_json(&json!([call.as_sent().fingerprint(), state]))
}
