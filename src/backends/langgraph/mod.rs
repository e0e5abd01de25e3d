//! LangGraph Agent Server. A place is a thread, and a request is an interrupt.
//!
//! The server answers 200 to almost any resume, and several kinds act twice or answer another
//! question. So a resume is always keyed by interrupt id, never names a checkpoint, and is
//! refused by the server while another run is active.

mod shapes;
mod tools;

use std::collections::HashMap;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures_util::future::join_all;
use reqwest::header::{AUTHORIZATION, HeaderName};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use self::shapes::{Answers, Question};
use self::tools::Tools;
use super::http::{Http, Result, Scheme, found};
use super::{
    Answer, Asked, Backend, Fate, Fault, Listing, Product, Reading, Settings, named, text, time,
    undecidable,
};
use crate::model::mirrored::Request;
use crate::model::time::Period;
use crate::model::{Invalid, clip, json};

pub const PRODUCT: Product = Product {
    kind: "langgraph",
    name: "LangGraph",
    default_url: None,
    place: "thread",
    secret: "API key",
    poll: Period::seconds(2),
    reads_at_once: 8,
    connect,
};

const FAILED_THREADS_SHOWN: usize = 20;
/// Run metadata that lets an answer be found again.
const DECISION: &str = "yeanay_decision";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// The header that carries the secret.
    header: Option<String>,
    tools: Tools,
    /// By graph, or `*`.
    answers: HashMap<String, Answers>,
}

struct LangGraph {
    http: Http,
    options: Options,
    environment: Option<String>,
    /// The errors of failed threads, by thread and time.
    errors: Mutex<HashMap<(String, String), String>>,
}

#[derive(Deserialize)]
struct Thread {
    thread_id: String,
    #[serde(default)]
    status: String,
    updated_at: String,
    #[serde(default)]
    metadata: Value,
    interrupts: Option<HashMap<String, IgnoredAny>>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct ThreadState {
    tasks: Vec<Task>,
    #[serde(default)]
    metadata: Value,
    created_at: Option<String>,
}

#[derive(Deserialize)]
struct Task {
    name: String,
    #[serde(default)]
    interrupts: Vec<Interrupt>,
    result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Interrupt {
    id: Option<String>,
    value: Option<Box<RawValue>>,
    #[serde(default)]
    response_schema: Value,
}

#[derive(Deserialize)]
struct Run {
    status: String,
    created_at: String,
    assistant_id: String,
    #[serde(default)]
    metadata: Value,
    kwargs: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    command: Value,
    config: Value,
    context: Option<Box<RawValue>>,
    interrupt_before: Value,
    interrupt_after: Value,
}

fn connect(settings: &Settings) -> std::result::Result<Box<dyn Backend>, Invalid> {
    let options: Options = settings.options()?;
    options.tools.check()?;
    let header = options.header.as_deref().unwrap_or("x-api-key");
    let header = HeaderName::try_from(header)
        .map_err(|_| Invalid(format!("{header:?} is not a header's name")))?;
    let prefix = if header == AUTHORIZATION { Scheme::BEARER.prefix } else { "" };
    let http = Http::new(settings, Scheme { header, prefix, optional: true, headers: &[] })?;
    Ok(Box::new(LangGraph {
        http,
        options,
        environment: settings.environment.clone(),
        errors: Mutex::default(),
    }))
}

#[async_trait]
impl Backend for LangGraph {
    async fn list(&self, page: Option<&str>) -> Result<Listing> {
        let offset: usize = page.and_then(|page| page.parse().ok()).unwrap_or(0);
        let search = json!({
            "status": "interrupted", "limit": 1000, "offset": offset, "sort_by": "created_at", "sort_order": "asc",
            "select": ["thread_id", "updated_at", "metadata", "interrupts"],
        });
        let reply = self.http.post(self.http.url(&["threads", "search"], &[]), &search).await?;
        let mut listing = Listing {
            next: reply.header("x-pagination-next").map(str::to_owned),
            ..Listing::default()
        };
        for thread in reply.json::<Vec<Thread>>()? {
            // Continuing from a breakpoint names no interrupt, so a repeat would pass the next one unseen.
            if thread.interrupts.as_ref().is_none_or(HashMap::is_empty) {
                listing.troubles.push(format!(
                    "{} is paused with no question, as at a breakpoint",
                    thread.title()
                ));
            } else {
                listing.places.push((thread.thread_id, thread.updated_at));
            }
        }
        if page.is_none() {
            listing.troubles.splice(..0, self.failures().await?);
        }
        Ok(listing)
    }

    /// The thread's row is only a hint: it can keep interrupts that have been answered.
    async fn read(&self, place: &str) -> Result<Reading> {
        let Some(thread) = self.thread(place).await? else { return Ok(Reading::default()) };
        // A failed thread still lists its interrupt, and any resume would act again.
        if !matches!(&*thread.status, "interrupted" | "busy") {
            return Ok(Reading::default());
        }
        let state: ThreadState =
            self.http.get(self.http.url(&["threads", place, "state"], &[])).await?.json()?;
        let waiting =
            state.tasks.iter().filter(|task| task.result.is_none() && task.error.is_none());
        let requests =
            waiting.flat_map(|task| task.interrupts.iter().map(move |interrupt| (task, interrupt)));
        let requests =
            requests.map(|(task, interrupt)| self.request(&thread, &state, task, interrupt));
        let (requests, busy): (Vec<_>, _) = (requests.collect(), thread.status == "busy");
        let trouble = (requests.is_empty() && !busy)
            .then(|| format!("{} is interrupted, but its state has no question", thread.title()));
        Ok(Reading { requests, busy, trouble })
    }

    async fn deliver(&self, place: &str, request: &Request, answer: &Answer) -> Result<()> {
        let resume = shapes::resume(&request.memo["form"], &answer.verdicts)?;
        let Run { assistant_id, kwargs, .. } =
            match self.interrupted_run(place, &request.memo).await {
                Err(Fault::Lost(why) | Fault::Garbled(why)) => return Err(Fault::Unreachable(why)),
                other => other?,
            };
        let mut run = json!({
            "assistant_id": assistant_id,
            "command": {"resume": {&request.id: resume}},
            "multitask_strategy": "reject",
            "metadata": {DECISION: answer.id, "reviewer": answer.by},
        });
        kwargs.carry_over(&mut run)?;
        self.http.post(self.http.url(&["threads", place, "runs"], &[]), &run).await.map(drop)
    }

    /// A resume that comes second succeeds and does nothing, so the first run that could have answered counts.
    async fn confirm(&self, asked: &Asked<'_>) -> Result<Fate> {
        let Some(thread) = self.thread(asked.place).await? else {
            return Ok(Fate::Gone("its thread no longer exists".into()));
        };
        let since = asked.sent.map_or(asked.at, |(_, memo)| time(memo["as_of"].as_str()));
        let is_ours =
            |run: &Run| asked.sent.is_some_and(|(answer, _)| run.metadata[DECISION] == answer.id);
        let mut runs = self.runs(asked.place, |run| time(Some(&run.created_at)) >= since).await?;
        runs.retain(|run| {
            is_ours(run) || (time(Some(&run.created_at)) > since && run.could_settle(asked.request))
        });
        // With no answer of ours, the last such run is the one that made the question go.
        let Some(run) = (if asked.sent.is_some() { runs.last() } else { runs.first() }) else {
            return Ok(match &*thread.status {
                "error" => Fate::Gone(format!("its thread failed with {}", thread.error().0)),
                _ => Fate::Unanswered,
            });
        };
        Ok(match &*run.status {
            _ if !is_ours(run) => {
                let user = &run.kwargs.config["configurable"]["langgraph_auth_user_id"];
                let by = [&run.metadata["reviewer"], user]
                    .into_iter()
                    .map(text)
                    .find(|by| !by.is_empty());
                Fate::Elsewhere {
                    by: by.map(str::to_owned),
                    verdict: shapes::describe(&run.kwargs.command["resume"], asked.request),
                }
            }
            "pending" => Fate::Queued,
            "running" => Fate::Underway,
            "success" => Fate::Succeeded("the run went on with the answer".into()),
            "error" => Fate::Failed(format!(
                "the run failed, and may have acted first: {}",
                self.error_of(asked.place).await?.0
            )),
            other => {
                Fate::Gone(format!("the run ended as {}, and may have acted first", named(other)))
            }
        })
    }
}

impl LangGraph {
    async fn thread(&self, id: &str) -> Result<Option<Thread>> {
        found(self.http.get(self.http.url(&["threads", id], &[])).await)?
            .map(|reply| reply.json())
            .transpose()
    }

    async fn error_of(&self, thread: &str) -> Result<(String, String)> {
        Ok(self.thread(thread).await?.map(|thread| thread.error()).unwrap_or_default())
    }

    async fn failures(&self) -> Result<Vec<String>> {
        let search = json!({
            "status": "error", "limit": FAILED_THREADS_SHOWN + 1, "sort_by": "updated_at", "sort_order": "desc",
            "select": ["thread_id", "updated_at", "metadata"],
        });
        let threads: Vec<Thread> =
            self.http.post(self.http.url(&["threads", "search"], &[]), &search).await?.json()?;
        let mut errors = self.errors.lock().await;
        let known = &*errors;
        let described = threads.iter().take(FAILED_THREADS_SHOWN).map(|thread| async move {
            let key = (thread.thread_id.clone(), thread.updated_at.clone());
            let error = match known.get(&key) {
                Some(error) => error.clone(),
                None => self.error_of(&thread.thread_id).await.map_or_else(
                    |fault| fault.to_string(),
                    |(class, message)| format!("{class} {message:?}"),
                ),
            };
            (format!("{} failed: {error}", thread.title()), (key, error))
        });
        let mut failures: Vec<_>;
        (failures, *errors) = join_all(described).await.into_iter().unzip();
        failures.extend(
            (threads.len() > FAILED_THREADS_SHOWN).then(|| "older threads have failed too".into()),
        );
        Ok(failures)
    }

    /// Newest first, for as long as `wanted` holds.
    async fn runs(&self, thread: &str, wanted: impl Fn(&Run) -> bool) -> Result<Vec<Run>> {
        const PAGE: usize = 20;
        let mut runs = Vec::new();
        loop {
            let query = [("limit", &*PAGE.to_string()), ("offset", &*runs.len().to_string())];
            let page: Vec<Run> =
                self.http.get(self.http.url(&["threads", thread, "runs"], &query)).await?.json()?;
            let before = runs.len();
            runs.extend(page.into_iter().take_while(&wanted));
            if runs.len() - before < PAGE || runs.len() >= 50 * PAGE {
                return Ok(runs);
            }
        }
    }

    async fn interrupted_run(&self, thread: &str, memo: &Value) -> Result<Run> {
        let run = match memo["run"].as_str() {
            Some(run) => {
                found(self.http.get(self.http.url(&["threads", thread, "runs", run], &[])).await)?
            }
            None => None,
        };
        let gone = || {
            Fault::Unsendable(
                "the interrupted run is not on record, so its context cannot be kept".into(),
            )
        };
        run.ok_or_else(gone)?.json()
    }

    fn request(
        &self,
        thread: &Thread,
        state: &ThreadState,
        task: &Task,
        interrupt: &Interrupt,
    ) -> Request {
        let graph =
            state.metadata["graph_id"].as_str().unwrap_or(text(&thread.metadata["graph_id"]));
        let (id, raw) = (
            interrupt.id.clone().unwrap_or_default(),
            interrupt.value.as_ref().map_or("null", |raw| raw.get()),
        );
        let value = json::parse(raw.as_bytes());
        let question = Question {
            graph,
            value: &value
                .clone()
                .or_else(|_| serde_json::from_str(raw))
                .unwrap_or_else(|_| raw.into()),
            response_schema: &interrupt.response_schema,
            tools: &self.options.tools,
            answers: self.options.answers.get(graph).or(self.options.answers.get("*")),
        };
        let (mut calls, form) = question.read();
        for call in &mut calls {
            call.action["target"] =
                json!({"system": clip(graph, 60), "environment": self.environment});
            call.action["preconditions"]["interrupt"] = id.clone().into();
            (call.origin.agent, call.origin.run) =
                (Some(graph.to_owned()), Some(thread.thread_id.clone()));
            call.brief.location = format!("node {}", named(&task.name));
            call.brief
                .limits
                .push("no atomic digest check: the thread is compared just before sending".into());
            if let Err(error) = &value {
                call.brief.cannot_approve =
                    Some(format!("it cannot be shown exactly: {}", error.problem));
                call.editable.clear();
            }
            // With any other key, the server takes the whole map for the answer.
            if id.len() != 32 || !id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
                undecidable(call, "its interrupt has no id that an answer could name");
            }
        }
        let memo =
            json!({"form": form, "run": state.metadata["run_id"], "as_of": thread.updated_at});
        Request { id, asked_at: time(state.created_at.as_deref()), calls, memo }
    }
}

impl Thread {
    fn title(&self) -> String {
        format!("thread {} of {}", named(&self.thread_id), named(text(&self.metadata["graph_id"])))
    }

    /// Its class and its message. The message can quote a secret, so it is shown and never stored.
    fn error(&self) -> (String, String) {
        // Older servers give the same object in base64.
        let decoded =
            || serde_json::from_slice(&BASE64_STANDARD.decode(self.error.as_str()?).ok()?).ok();
        let error: Value = decoded().unwrap_or_else(|| self.error.clone());
        (named(text(&error["error"])), clip(text(&error["message"]), 200))
    }
}

impl Arguments {
    /// A resume inherits none of these: the action would lose its settings, and the run its breakpoints.
    fn carry_over(self, run: &mut Value) -> Result<()> {
        let context = self.context.map(|context| json::parse(context.get().as_bytes())).transpose();
        let mut context = context
            .map_err(|error| {
                Fault::Unsendable(format!("the run's context cannot be kept: {}", error.problem))
            })?
            .unwrap_or_default();
        if let Some(settings) = context.as_object_mut() {
            // A run that began at a checkpoint has it here, and naming it again would fork.
            settings.retain(|key, _| {
                !matches!(&**key, "checkpoint_id" | "checkpoint_ns" | "checkpoint_map")
            });
        }
        // The server copies either form to the other, but filters `context` by the graph's schema.
        let settings = match self.config["configurable"]["__context_provided__"] == true {
            true => ("context", context),
            false if context.is_object() => ("config", json!({"configurable": context})),
            false => ("config", Value::Null),
        };
        let carried = [
            settings,
            ("interrupt_before", self.interrupt_before),
            ("interrupt_after", self.interrupt_after),
        ];
        carried
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .for_each(|(key, value)| run[key] = value);
        Ok(())
    }
}

impl Run {
    /// False only for a resume that is keyed to other interrupts.
    fn could_settle(&self, interrupt: &str) -> bool {
        let is_id =
            |key: &String| key.len() == 32 && key.bytes().all(|byte| byte.is_ascii_hexdigit());
        let keyed = self.kwargs.command["resume"]
            .as_object()
            .filter(|map| !map.is_empty() && map.keys().all(is_id));
        keyed.is_none_or(|answers| answers.contains_key(interrupt))
    }
}
