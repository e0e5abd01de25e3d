//! Makes the calls that agents may not make themselves, and gives back the answers without the secret.

mod http;
mod redact;
mod ssh;

use std::time::Duration;

pub use self::http::Clients;
use self::redact::Redactor;
use super::access::{Caller, Outcome};
use crate::model::proposal::Status;
use crate::model::receipt::Receipt;
use crate::model::time::Period;
use crate::model::vault::{Destination, HttpRequest, Peer, Secret, Work};
use crate::platform;
use crate::queue::{Brokered, Clearance, Error, HttpAnswer, Propose as _, SshAnswer, Use};

/// Of each part of an answer. More than this is dropped, and the answer says so.
const LARGEST_OUTPUT: usize = 16 << 20;

/// Why a call has no answer. The words may come from the destination.
enum Silence {
    NotSent(String),
    Unknown(String),
}

/// What came back, and what to record of it. The record holds nothing that the destination wrote.
type Sent<T> = Result<(T, Receipt), Silence>;

/// All that a cleared call needs.
struct Errand<'a> {
    destination: &'a Destination,
    secret: &'a str,
    redactor: &'a Redactor,
    max_time: Duration,
}

pub async fn http(
    caller: &Caller,
    asked: Use,
    request: HttpRequest,
) -> Outcome<Brokered<HttpAnswer>> {
    broker(caller, asked, Work::Http(request), |work, errand| {
        Box::pin(http::send(caller.server.clients.clone(), work, errand))
    })
    .await
}

pub async fn ssh(caller: &Caller, asked: Use, command: String) -> Outcome<Brokered<SshAnswer>> {
    broker(caller, asked, Work::Ssh(command), |work, errand| Box::pin(ssh::run(work, errand))).await
}

/// Over a local socket, what the kernel says of the caller.
pub async fn peer(caller: &Caller) -> Option<Peer> {
    let (pid, uid) = caller.local?.0;
    tokio::task::spawn_blocking(move || platform::peer(pid, uid)).await.ok()
}

async fn broker<T>(
    caller: &Caller,
    asked: Use,
    work: Work,
    send: impl for<'a> FnOnce(Work, Errand<'a>) -> futures_util::future::BoxFuture<'a, Sent<T>>,
) -> Outcome<Brokered<T>> {
    let (server, max_time) =
        (&caller.server, asked.max_time.unwrap_or(Period::seconds(60)).min(Period::minutes(10)));
    caller.take_turn_to_call().await;
    let cleared = caller
        .queue
        .clear(asked, work, peer(caller).await, server.engine.remote_session().cloned())
        .await?;
    let (proposal, work, destination, Secret(secret)) = match cleared {
        Clearance::Waiting { proposal, run } => return Ok(Brokered::Waiting { proposal, run }),
        Clearance::Go { proposal, work, destination, secret } => {
            (proposal, work, destination, secret)
        }
    };
    let redactor = Redactor::new(&secret);
    let errand = Errand {
        destination: &destination,
        secret: &secret,
        redactor: &redactor,
        max_time: max_time.duration(),
    };
    let id = proposal.clone();
    let (answer, receipt) = match send(work, errand).await {
        Ok((answer, receipt)) => (Brokered::Answered { proposal, answer }, receipt),
        Err(Silence::NotSent(why)) => {
            let why = redactor.text(&why);
            (
                Brokered::NotSent { proposal, why: why.clone() },
                Receipt::saying(Status::Failed, format!("not sent: {why}")),
            )
        }
        Err(Silence::Unknown(why)) => {
            let why = redactor.text(&why);
            (
                Brokered::Unknown { proposal, why: why.clone() },
                Receipt::saying(Status::Unknown, why),
            )
        }
    };
    // It has happened, so the agent gets its answer whether or not the database takes the report at once.
    let server = server.clone();
    let reporting = tokio::spawn(async move {
        while let Err(Error::Unavailable(_)) = server.engine.report(&id, receipt.clone()).await {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    let _ = tokio::time::timeout(Duration::from_secs(5), reporting).await;
    Ok(answer)
}

/// Says whether all of it fitted.
fn gather(bytes: &mut Vec<u8>, more: &[u8]) -> bool {
    let room = LARGEST_OUTPUT.saturating_sub(bytes.len());
    bytes.extend_from_slice(&more[..more.len().min(room)]);
    more.len() <= room
}
