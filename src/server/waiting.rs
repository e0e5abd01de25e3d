//! The requests that stay open: long polls and event streams. Neither holds a database connection.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse as _, Response};
use futures_util::{StreamExt as _, stream};

use super::access::{Caller, Outcome};
use super::feed::Latest;
use crate::model::time::Period;
use crate::queue::api::{Cause, Wait};
use crate::queue::{Detail, Propose as _, Review as _};

const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub async fn wait(
    caller: &Caller,
    mut id: String,
    Wait { timeout, unless_still }: Wait,
) -> Outcome<Detail> {
    let timeout = timeout.unwrap_or(Period::seconds(30)).min(Period::seconds(60));
    let decided = async {
        loop {
            let mut changes = caller.server.feed.about(&id);
            let known = caller
                .queue
                .proposal(&id)
                .await
                .map(|it| (it.keeps_waiting(unless_still), it.id))?;
            match known {
                (false, _) => return Outcome::Ok(()),
                (true, whole) if whole != id => id = whole,
                (true, _) => drop(changes.changed().await),
            }
        }
    };
    tokio::select! {
        problem = caller.cut_off() => return Err(problem),
        () = caller.server.stopped() => return Err(Cause::Unavailable.saying("it is stopping; ask again")),
        decided = tokio::time::timeout(timeout.duration(), decided) => decided.unwrap_or(Ok(()))?,
    }
    Ok(caller.queue.status(&id).await?)
}

/// It starts with a `ready` event, whose id says where the stream begins.
pub async fn events(caller: Caller, headers: HeaderMap) -> Outcome<Response> {
    let unreadable = || Cause::Invalid.saying("Last-Event-ID must be the id of an event");
    let resumed = headers
        .get("last-event-id")
        .map(|id| id.to_str().ok().and_then(|id| id.parse::<i64>().ok()).ok_or_else(unreadable));
    // A client may be ahead of a queue that was restored from a backup.
    let end = caller.queue.last_event().await?;
    let start = resumed.transpose()?.map_or(end, |id| id.clamp(0, end));
    let ready = Bytes::from(format!("id: {start}\nevent: ready\ndata: {{}}\n\n"));
    let caller = std::sync::Arc::new(caller);
    let reader = caller.clone();
    let rest = stream::unfold(start, move |sent| {
        let caller = reader.clone();
        async move { next_events(&caller, sent).await }
    });
    let ended = async move {
        tokio::select! { _ = caller.cut_off() => {}, () = caller.server.stopped() => {} }
    };
    let body = Body::from_stream(
        stream::iter([ready]).chain(rest).take_until(ended).map(Ok::<_, Infallible>),
    );
    let headers = [
        (CONTENT_TYPE.as_str(), "text/event-stream"),
        (CACHE_CONTROL.as_str(), "no-store"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, body).into_response())
}

/// `None` when the database is away: a quiet stream would look like a quiet queue.
async fn next_events(caller: &Caller, sent: i64) -> Option<(Bytes, i64)> {
    let mut feed = caller.server.feed.latest.subscribe();
    let news = async {
        feed.wait_for(|latest| latest.is_down || latest.last > sent)
            .await
            .ok()
            .map(|latest| latest.clone())
    };
    let Ok(latest) = tokio::time::timeout(KEEP_ALIVE, news).await else {
        return Some((Bytes::from_static(b":\n\n"), sent));
    };
    let latest = match latest.filter(|latest| !latest.is_down)? {
        latest if latest.after == sent => latest,
        _ => Latest::of(sent, &caller.queue.ticks_after(sent).await.ok()?),
    };
    Some((latest.text, latest.last))
}
