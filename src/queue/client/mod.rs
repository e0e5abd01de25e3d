//! The queue's traits over HTTP. When the server is away they fail; nothing falls back to another queue.

mod calls;
mod follow;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response};
use tokio::sync::{Mutex, OnceCell};
use tokio::task::spawn_blocking;
use url::Url;

use super::api::{self, Call, Cause, Problem, Route};
use super::{Error, Result};
use crate::model::Invalid;
use crate::model::team::Vantage;
use crate::net;

/// Gives the token, or why there is none. It may block or prompt.
pub type TokenSource = Arc<dyn Fn() -> TokenOrWhyNot + Send + Sync>;
type TokenOrWhyNot = std::result::Result<String, String>;

/// For most calls, of which a long poll is the slowest; and for a purge or a call to another host.
const PATIENCE: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(11 * 60)];
const BETWEEN_TRIES: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    name: String,
    base: Url,
    /// For a url like `unix:///run/yeanay.sock`.
    socket: Option<std::path::PathBuf>,
    token_source: TokenSource,
    /// With when it failed, if it did: it is then looked up again a little later.
    token: Mutex<Option<(TokenOrWhyNot, Option<Instant>)>>,
    http: OnceCell<reqwest::Client>,
    /// Set once this process holds something.
    session: OnceLock<String>,
    /// An open request keeps the session alive by itself.
    open_requests: AtomicUsize,
    lease_ms: AtomicU64,
    caller: parking_lot::Mutex<String>,
    following: OnceLock<follow::Following>,
}

struct Open<'a>(&'a AtomicUsize);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Client {
    /// Nothing is contacted until it is used. Without a name, it goes by its host.
    pub fn new(
        name: Option<&str>,
        base: Url,
        token_source: TokenSource,
    ) -> std::result::Result<Self, Invalid> {
        let socket = (base.scheme() == "unix")
            .then(|| Url::parse(&format!("file://{}", base.path())).ok()?.to_file_path().ok())
            .flatten();
        if !base.username().is_empty() || base.password().is_some() || base.query().is_some() {
            return Err(Invalid("a server's url may hold no user, password or query".into()));
        }
        let base = if socket.is_some() {
            net::web_address("http://localhost")?
        } else {
            net::web_address(base.as_str())?
        };
        if !net::is_private(&base) {
            return Err(Invalid(net::IN_THE_CLEAR.into()));
        }
        let host = if socket.is_some() {
            "socket"
        } else {
            &base[url::Position::BeforeHost..url::Position::AfterPort]
        };
        Ok(Self(Arc::new(Shared {
            name: name.unwrap_or(host).to_owned(),
            base,
            socket,
            token_source,
            token: Mutex::default(),
            http: OnceCell::new(),
            session: OnceLock::new(),
            open_requests: AtomicUsize::new(0),
            lease_ms: AtomicU64::new(1000),
            caller: Default::default(),
            following: OnceLock::new(),
        })))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn url(&self) -> &Url {
        &self.0.base
    }

    /// `id` takes the place of `{id}` in the call's path.
    pub async fn call<C: Call>(&self, id: &str, call: &C) -> Result<C::Reply> {
        let unsendable =
            |error: &dyn std::fmt::Display| Invalid(format!("it cannot be sent: {error}"));
        let request = match C::ROUTE.method {
            "GET" => {
                let query =
                    serde_urlencoded::to_string(call).map_err(|error| unsendable(&error))?;
                self.request(C::ROUTE, id, &query).await?
            }
            _ => {
                let body = serde_json::to_vec(call).map_err(|error| unsendable(&error))?;
                self.request(C::ROUTE, id, "")
                    .await?
                    .header(CONTENT_TYPE, "application/json")
                    .body(body)
            }
        };
        let is_slow = ["/v1/http", "/v1/ssh", "/v1/audit/purge"].contains(&C::ROUTE.path);
        let request = request.timeout(PATIENCE[usize::from(is_slow)]);
        self.0.open_requests.fetch_add(1, Ordering::Relaxed);
        let _open = Open(&self.0.open_requests);
        let exchange = async {
            let response = self.send(C::ROUTE, request).await?;
            response.bytes().await.map_err(|error| self.lost(C::ROUTE, &error))
        };
        let body = self.unless_silent(C::ROUTE, exchange).await?;
        let is_large = body.len() > 1 << 20;
        let read = move || serde_json::from_slice(&body).map_err(|error| error.to_string());
        let reply = if is_large {
            spawn_blocking(read).await.unwrap_or_else(|error| Err(error.to_string()))
        } else {
            read()
        };
        reply.map_err(|error| {
            self.silent(
                C::ROUTE,
                true,
                &format!("gave an answer that this version cannot read ({error})"),
            )
        })
    }

    /// For calls that do no harm if they arrive twice. It gives up once the server has been away this long.
    async fn persist<C: Call>(&self, id: &str, call: &C, patience: Duration) -> Result<C::Reply> {
        let mut since = None;
        loop {
            match self.call(id, call).await {
                Err(Error::Unavailable(_) | Error::Unanswered(_))
                    if since.get_or_insert_with(Instant::now).elapsed() < patience => {}
                answer => return answer,
            }
            // Spread out, so that a server that comes back is not met by everyone at once.
            tokio::time::sleep(BETWEEN_TRIES.mul_f64(fastrand::f64())).await;
        }
    }

    async fn request(&self, route: Route, id: &str, query: &str) -> Result<RequestBuilder> {
        let (mut url, id) = (self.0.base.clone(), id.trim());
        if route.path.contains("{id}") && id.trim_matches('.').is_empty() {
            return Err(Error::NotFound(format!("{id:?} is not an id or a name")));
        }
        if let Ok(mut path) = url.path_segments_mut() {
            let steps = route.path.split('/').skip(1);
            path.pop_if_empty().extend(steps.map(|step| if step == "{id}" { id } else { step }));
        }
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let http = self.http().await?;
        let request = if route.method == "GET" { http.get(url) } else { http.post(url) };
        let request = request.bearer_auth(self.token().await?).header(ACCEPT, api::RECORD_FORM);
        Ok(self
            .0
            .session
            .get()
            .iter()
            .fold(request, |request, session| request.header(api::SESSION, *session)))
    }

    async fn send(&self, route: Route, mut request: RequestBuilder) -> Result<Response> {
        for tries_left in (0..5).rev() {
            let again = request.try_clone();
            let response = request.send().await.map_err(|error| self.lost(route, &error))?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            if let Some((caller, lease)) =
                header(api::CALLER).zip(header(api::LEASE).and_then(|ms| ms.parse().ok()))
            {
                self.0.lease_ms.store(lease, Ordering::Relaxed);
                caller.clone_into(&mut self.0.caller.lock());
            }
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let Ok(problem) = response.json::<Problem>().await else {
                let what =
                    format!("answered {status}, which is not yeanay's answer; check its url");
                return Err(self.silent(route, status.is_server_error(), &what));
            };
            match (problem.error, again) {
                (Cause::TooMany, Some(again)) if tries_left > 0 => request = again,
                (Cause::Unavailable | Cause::TooMany, _) => {
                    return Err(self.away(format_args!("cannot answer: {}", problem.message)));
                }
                (Cause::Unauthorized, _) => {
                    self.0
                        .token
                        .lock()
                        .await
                        .iter_mut()
                        .for_each(|(_, failed)| *failed = failed.or(Some(Instant::now())));
                    return Err(Error::Forbidden(format!("{}: {}", self.name(), problem.message)));
                }
                _ => return Err(problem.into()),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Err(self.away(format_args!("limits the rate of requests")))
    }

    async fn token(&self) -> Result<String> {
        let mut known = self.0.token.lock().await;
        known.take_if(|(_, failed)| failed.is_some_and(|at| at.elapsed() > Duration::from_secs(5)));
        let (token, _) = match &mut *known {
            Some(known) => known,
            None => {
                let token_source = self.0.token_source.clone();
                let token = spawn_blocking(move || token_source())
                    .await
                    .unwrap_or_else(|error| Err(error.to_string()));
                let is_sendable = |token: &str| token.bytes().all(|byte| byte.is_ascii_graphic());
                let token =
                    token.and_then(|token| match token.trim_start_matches('\u{feff}').trim() {
                        token if is_sendable(token) => Ok(token.to_owned()),
                        _ => Err("the token holds characters that no token has; copy it again"
                            .to_owned()),
                    });
                let failed = token.is_err().then(Instant::now);
                known.insert((token, failed))
            }
        };
        token.clone().map_err(|why| Error::Forbidden(format!("{}: {why}", self.name())))
    }

    async fn http(&self) -> Result<&reqwest::Client> {
        // Probes find a dead server before the session's lease runs out at another.
        let probe = Duration::from_secs(2);
        let builder = || {
            self.0
                .socket
                .iter()
                .cloned()
                .fold(net::client_for(&self.0.base), reqwest::ClientBuilder::unix_socket)
                .pool_idle_timeout(Duration::from_secs(20))
                .tcp_keepalive(probe)
                .tcp_keepalive_interval(probe)
                .tcp_keepalive_retries(3)
        };
        let built = self.0.http.get_or_try_init(|| async { builder().build() }).await;
        built.map_err(|error| self.away(format_args!("cannot be reached: {}", net::cause(&error))))
    }

    /// From now on, this process keeps the server hearing from it.
    pub fn hold(&self) {
        self.0.session.get_or_init(|| {
            let client = Arc::downgrade(&self.0);
            let beat = move || client.upgrade().map(Self);
            tokio::spawn(async move {
                while let Some(lease) =
                    beat().map(|client| client.0.lease_ms.load(Ordering::Relaxed))
                {
                    let pause = Duration::from_millis(lease / 4);
                    tokio::time::sleep(pause).await;
                    if let Some(client) =
                        beat().filter(|client| client.0.open_requests.load(Ordering::Relaxed) == 0)
                    {
                        let _ =
                            tokio::time::timeout(pause * 2, client.call("", &api::KeepSession {}))
                                .await;
                    }
                }
            });
            format!("{:016x}", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)))
        });
    }

    fn vantage(&self) -> Option<Vantage> {
        Some(Vantage { server: self.name().to_owned(), you: self.0.caller.lock().clone() })
    }

    fn away(&self, what: std::fmt::Arguments) -> Error {
        Error::Unavailable(format!("the server {} {what}", self.name()))
    }

    fn lost(&self, route: Route, error: &reqwest::Error) -> Error {
        self.silent(
            route,
            !error.is_connect(),
            &format!("cannot be reached: {}", net::cause(error)),
        )
    }

    fn silent(&self, route: Route, may_have_arrived: bool, what: &str) -> Error {
        let away = self.away(format_args!("{what}"));
        match may_have_arrived && route.is_change() {
            true => Error::Unanswered(format!("{away}; the change may have reached it")),
            false => away,
        }
    }
}
