//! Who a request is from, whether their role allows it, and their share of the server.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse as _, Response};
use futures_util::StreamExt as _;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Server;
use super::keeper::Heard;
use super::listen::LocalProcess;
use crate::model::json;
use crate::model::team::Token;
use crate::queue::api::{self, Cause, Problem, Route};
use crate::queue::{Engine, now};

/// For each token. Most are long polls.
const MOST_OPEN_REQUESTS: usize = 10_000;
/// A token's larger bodies are taken one at a time.
const SMALL_BODY: usize = 64 << 10;
/// One proposal of the greatest size, and what a gate sends around it.
const LARGEST_BODY: usize = json::MAX_BYTES + (1 << 20);
const BODY_PATIENCE: Duration = Duration::from_secs(120);

pub type Outcome<T> = Result<T, Problem>;

#[derive(Default)]
pub struct Allowances(Mutex<HashMap<String, Allowance>>);

struct Allowance {
    requests: f64,
    counted_at: Instant,
    open: Arc<Semaphore>,
    turns: Arc<Turns>,
}

/// These bound the memory that one token can fill.
struct Turns {
    large_body: Arc<Semaphore>,
    large_answers: Arc<Semaphore>,
    calls: Arc<Semaphore>,
}

/// It keeps its turn until the client has read it.
struct LargeAnswer {
    bytes: Vec<u8>,
    _turn: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for LargeAnswer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A request that has been let in. It counts as open until this is dropped.
pub struct Caller {
    pub server: Arc<Server>,
    pub token: Token,
    /// Acts for the token.
    pub queue: Engine,
    pub local: Option<LocalProcess>,
    secret: String,
    turns: Arc<Turns>,
    permits: Vec<OwnedSemaphorePermit>,
    call_turn: Mutex<Option<OwnedSemaphorePermit>>,
    _heard: Option<Heard>,
}

impl Server {
    pub(super) async fn admit(
        self: &Arc<Self>,
        headers: &HeaderMap,
        route: Route,
    ) -> Outcome<Caller> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let Some((_, secret)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(Cause::Unauthorized
                .saying("send a token, in the header Authorization: Bearer TOKEN"));
        };
        let token = self.recognise(secret.trim()).await?;
        let (open, turns) = self.allow(&token.name)?;
        if !route.roles.contains(&token.role) {
            let roles: Vec<_> = route.roles.iter().map(|role| role.name()).collect();
            let Token { name, role, .. } = token;
            return Err(Cause::Forbidden.saying(format!(
                "{name} has the role {role}, and this needs {}",
                roles.join(" or ")
            )));
        }
        let queue = self.engine.for_token(&token, header(api::SESSION));
        let _heard = queue.remote_session().map(|session| self.sessions.hear(session));
        let secret = secret.trim().to_owned();
        Ok(Caller {
            server: self.clone(),
            token,
            queue,
            local: None,
            secret,
            turns,
            permits: vec![open],
            call_turn: Mutex::default(),
            _heard,
        })
    }

    /// The database is asked every time, so a revocation holds on every server at once.
    async fn recognise(&self, secret: &str) -> Outcome<Token> {
        let away = || Cause::Unavailable.saying("its database is not answering");
        if self.feed.latest.borrow().is_down {
            return Err(away());
        }
        let token = super::in_time(self.engine.token_with(secret)).await.map_err(|error| {
            self.trouble("database", Some(error.to_string()));
            away()
        })?;
        let token = token.ok_or_else(|| {
            Cause::Unauthorized.saying("this server does not know the token; ask its admin for one")
        })?;
        match token.ending(now()) {
            Some(ending) => Err(Cause::Unauthorized
                .saying(format!("the token of {} {ending}; ask for a new one", token.name))),
            None => Ok(token),
        }
    }

    fn allow(&self, name: &str) -> Outcome<(OwnedSemaphorePermit, Arc<Turns>)> {
        let (rate, mut all) =
            (f64::from(self.settings.requests_per_second.get()), self.allowances.0.lock());
        let own = all.entry(name.to_owned()).or_insert_with(|| Allowance {
            requests: rate * 2.0,
            counted_at: Instant::now(),
            open: Arc::new(Semaphore::new(MOST_OPEN_REQUESTS)),
            turns: Arc::new(Turns {
                large_body: Semaphore::new(1).into(),
                large_answers: Semaphore::new(8).into(),
                calls: Semaphore::new(16).into(),
            }),
        });
        let passed = std::mem::replace(&mut own.counted_at, Instant::now()).elapsed();
        own.requests = (own.requests + passed.as_secs_f64() * rate).min(rate * 2.0);
        if own.requests < 1.0 {
            return Err(Cause::TooMany
                .saying(format!("a token may make {rate} requests a second; slow down")));
        }
        own.requests -= 1.0;
        let full = |_| {
            Cause::TooMany.saying(format!("a token may have {MOST_OPEN_REQUESTS} requests open"))
        };
        Ok((own.open.clone().try_acquire_owned().map_err(full)?, own.turns.clone()))
    }
}

impl Caller {
    /// Returns when the token stops working, or can no longer be checked.
    pub async fn cut_off(&self) -> Problem {
        let mut changes = self.server.feed.about(&Token::subject(&self.token.name));
        loop {
            if let Err(problem) = Box::pin(self.server.recognise(&self.secret)).await {
                return problem;
            }
            let _ =
                tokio::time::timeout((self.token.expires_at - now()).duration(), changes.changed())
                    .await;
        }
    }

    /// The turn lasts until the answer is read, so a call that was made never fails for want of one.
    pub async fn take_turn_to_call(&self) {
        let turn = self.turns.calls.clone().acquire_owned().await.ok();
        *self.call_turn.lock() = turn;
    }

    pub fn answer(&self, value: &impl serde::Serialize) -> Outcome<Response> {
        let bytes = serde_json::to_vec(value).map_err(|error| Cause::Unavailable.saying(error))?;
        let unread = |_| {
            Cause::Unavailable.saying("this token has too many large answers that are still unread")
        };
        let body = match bytes.len() > 1 << 20 {
            true => Bytes::from_owner(LargeAnswer {
                bytes,
                _turn: match self.call_turn.lock().take() {
                    Some(turn) => turn,
                    None => self.turns.large_answers.clone().try_acquire_owned().map_err(unread)?,
                },
            }),
            false => bytes.into(),
        };
        Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
    }

    pub async fn read_body(&mut self, headers: &HeaderMap, body: Body) -> Outcome<Vec<u8>> {
        let declared =
            headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let too_large = || Cause::TooLarge.saying(json::too_large());
        if declared > Some(LARGEST_BODY) {
            return Err(too_large());
        }
        let read = async {
            let (mut bytes, mut parts) = (Vec::new(), body.into_data_stream());
            while let Some(part) = parts.next().await {
                let part = part.map_err(|_| Cause::Invalid.saying("the body was cut short"))?;
                match bytes.len() + part.len() {
                    size if size > LARGEST_BODY => return Err(too_large()),
                    size if size > SMALL_BODY && bytes.len() <= SMALL_BODY => {
                        self.permits.extend(self.turns.large_body.clone().acquire_owned().await);
                    }
                    _ => {}
                }
                bytes.extend_from_slice(&part);
            }
            Ok(bytes)
        };
        let late = |_| Err(Cause::Invalid.saying("the body did not arrive within two minutes"));
        let started = Instant::now();
        let bytes = tokio::time::timeout(BODY_PATIENCE, read).await.unwrap_or_else(late)?;
        // A request that was held open must not outlive its token.
        if started.elapsed() > Duration::from_millis(5) {
            self.server.recognise(&self.secret).await?;
        }
        Ok(bytes)
    }
}
