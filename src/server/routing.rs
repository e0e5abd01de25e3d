//! Makes a route of a typed call: the token is checked, the body read, and the answer written and logged.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{FromRequestParts as _, RawPathParams, Request, State};
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse as _, Response};
use axum::routing::{get, post};
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::json;

use super::access::{Caller, Outcome};
use super::openapi::Document;
use super::{Server, log};
use crate::model::clip;
use crate::queue::api::{self, Call, Cause, Problem, Route};

#[derive(Default)]
pub struct Routes {
    router: Router<Arc<Server>>,
    document: Document,
}

/// How a reply is given to programs other than this one.
pub trait Form<Reply>: 'static {
    fn schema(generator: &mut SchemaGenerator) -> Schema;

    fn answer(reply: Reply, caller: &Caller) -> impl Future<Output = Outcome<Response>> + Send;
}

pub struct AsItIs;

impl<Reply: Serialize + JsonSchema + Send> Form<Reply> for AsItIs {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Reply>()
    }

    async fn answer(reply: Reply, caller: &Caller) -> Outcome<Response> {
        caller.answer(&reply)
    }
}

fn json(value: &impl Serialize) -> Outcome<Response> {
    let body = serde_json::to_vec(value).map_err(|error| Cause::Unavailable.saying(error))?;
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

impl Routes {
    /// `handle` is given the caller, the path's id and the call.
    pub fn call<C, F, R>(
        mut self,
        _: F,
        handle: impl Fn(Arc<Caller>, String, C) -> R + Copy + Send + Sync + 'static,
    ) -> Self
    where
        C: Call,
        F: Form<C::Reply>,
        R: Future<Output = Outcome<C::Reply>> + Send + 'static,
    {
        self.document.describe(C::ROUTE, Some(C::json_schema), F::schema, "application/json");
        self.mount(C::ROUTE, move |mut caller, request| {
            Box::pin(async move {
                let (id, call, as_record) = Box::pin(read::<C>(&mut caller, request)).await?;
                let caller = Arc::new(caller);
                let reply = match C::ROUTE.method {
                    "GET" => handle(caller.clone(), id, call).await?,
                    // A change is seen through even if its client goes away.
                    _ => tokio::spawn(handle(caller.clone(), id, call))
                        .await
                        .map_err(|error| Cause::Unavailable.saying(error))??,
                };
                if as_record {
                    caller.answer(&reply)
                } else {
                    Box::pin(F::answer(reply, &caller)).await
                }
            })
        })
    }

    /// For an answer that is not JSON.
    pub fn text(mut self, route: Route, media_type: &str, handle: Handler) -> Self {
        self.document.describe(
            route,
            None,
            |_| schemars::json_schema!({"type": "string"}),
            media_type,
        );
        self.mount(route, handle)
    }

    fn mount(
        mut self,
        route: Route,
        handle: impl Fn(Caller, Request) -> Answer + Copy + Send + Sync + 'static,
    ) -> Self {
        let handler = move |State(server): State<Arc<Server>>, request: Request| async move {
            let (started, path, mut name) = (Instant::now(), clip(request.uri().path(), 200), None);
            let headers = request.headers().clone();
            let answer = match Box::pin(async move { server.admit(&headers, route).await }).await {
                Ok(caller) => {
                    name = Some((caller.token.name.clone(), caller.server.settings.lease.0));
                    handle(caller, request).await
                }
                Err(problem) => Err(problem),
            };
            finish(answer, route, &path, name, started)
        };
        self.router = self
            .router
            .route(route.path, if route.method == "GET" { get(handler) } else { post(handler) });
        self
    }

    /// Adds the routes that need no token, and say nothing of the queue.
    pub fn into_router(mut self, server: Arc<Server>) -> Router {
        let open = [
            ("/health", "Whether the process is up"),
            ("/ready", "Whether it can reach its database, and is not stopping"),
            ("/v1/openapi.json", "This document"),
        ];
        for (path, summary) in open {
            let route = Route { method: "GET", path, roles: &[], summary };
            self.document.describe(
                route,
                None,
                |_| schemars::json_schema!({"type": "object"}),
                "application/json",
            );
        }
        let (document, fine) =
            (Arc::new(self.document.finish()), || or_problem(json(&json!({"ok": true}))));
        let ready = move |State(server): State<Arc<Server>>| async move {
            let is_ready = !server.feed.latest.borrow().is_down
                && !*server.stopping.borrow()
                && server.engine.last_event().await.is_ok();
            if is_ready {
                fine()
            } else {
                or_problem(Err(
                    Cause::Unavailable.saying("it is stopping, or its database is not answering")
                ))
            }
        };
        let unknown = || async {
            or_problem(Err(
                Cause::NotFound.saying("there is no such route or method; /v1/openapi.json lists them. For yeanay's own commands, the url ends before /v1")
            ))
        };
        self.router
            .route(open[0].0, get(move || async move { fine() }))
            .route(open[1].0, get(ready))
            .route(open[2].0, get(move || std::future::ready(or_problem(json(&*document)))))
            .fallback(unknown)
            .method_not_allowed_fallback(unknown)
            .with_state(server)
    }
}

type Answer = BoxFuture<'static, Outcome<Response>>;
type Handler = fn(Caller, Request) -> Answer;

/// The path's id, the call, and whether the answer is wanted as a record.
async fn read<C: Call>(caller: &mut Caller, request: Request) -> Outcome<(String, C, bool)> {
    let (mut head, body) = request.into_parts();
    caller.local = head.extensions.get().copied();
    let invalid = |place: &str, error: &dyn std::fmt::Display| {
        Cause::Invalid.saying(format!("{place}: {}", clip(&error.to_string(), 1000)))
    };
    let params = RawPathParams::from_request_parts(&mut head, &())
        .await
        .map_err(|error| invalid("the path", &error))?;
    let id = params.iter().next().map(|(_, id)| id.to_owned()).unwrap_or_default();
    let call = if C::ROUTE.method == "GET" {
        serde_urlencoded::from_str(head.uri.query().unwrap_or_default())
            .map_err(|error| invalid("the query", &error))?
    } else {
        let bytes = caller.read_body(&head.headers, body).await?;
        let text = Some(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
            .filter(|text| !text.trim_ascii().is_empty());
        let parse = || serde_json::from_slice(text.unwrap_or(b"{}"));
        let call =
            if bytes.len() > 64 << 10 { tokio::task::block_in_place(parse) } else { parse() };
        call.map_err(|error| invalid("the body", &error))?
    };
    Ok((id, call, head.headers.get(ACCEPT).is_some_and(|form| form == api::RECORD_FORM)))
}

/// Logs changes and failures. Reads would drown them, and no message goes in, since it may quote an action.
fn finish(
    answer: Outcome<Response>,
    route: Route,
    path: &str,
    caller: Option<(String, i64)>,
    started: Instant,
) -> Response {
    let problem = answer.as_ref().err().map(|problem| problem.error);
    let mut response = or_problem(answer);
    if route.is_change() || problem.is_some() {
        let (status, token) = (response.status().as_u16(), caller.as_ref().map(|(name, _)| name));
        let milliseconds = started.elapsed().as_micros() as f64 / 1000.0;
        log::info(
            "request",
            json!({"method": route.method, "path": path, "status": status, "token": token, "error": problem, "ms": milliseconds}),
        );
    }
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if let Some((Ok(name), lease)) =
        caller.map(|(name, lease)| (HeaderValue::try_from(name), lease))
    {
        headers.insert(api::CALLER, name);
        headers.insert(api::LEASE, lease.into());
    }
    response
}

fn or_problem(answer: Outcome<Response>) -> Response {
    answer.unwrap_or_else(|problem: Problem| {
        let status = StatusCode::from_u16(problem.error.status())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let advice = match problem.error {
            Cause::Unauthorized => Some([(WWW_AUTHENTICATE, "Bearer")]),
            Cause::TooMany | Cause::Unavailable => Some([(RETRY_AFTER, "1")]),
            _ => None,
        };
        (status, advice, json(&problem).unwrap_or_default()).into_response()
    })
}
