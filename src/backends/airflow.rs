//! Apache Airflow 3.1 and later. A place is a task instance, which asks one question at a time.
//!
//! Versions before 3.4 take any answer with 200, even for a task that has ended, so everything is
//! checked here first and read back afterwards.

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;
use url::Url;

use super::http::{Http, Proof, Reply, Result, Scheme, found};
use super::{
    Answer, Asked, Backend, Fate, Fault, Listing, Product, Reading, Settings, Verdict, named, text,
    time, type_name, undecidable,
};
use crate::model::kind::strings;
use crate::model::mirrored::{Call, Request};
use crate::model::time::Period;
use crate::model::{Invalid, clip};

pub const PRODUCT: Product = Product {
    kind: "airflow",
    name: "Airflow",
    default_url: None,
    place: "task",
    secret: "password, or token if it has no username",
    poll: Period::seconds(5),
    reads_at_once: 4,
    connect,
};

const WAITING: [&str; 2] = ["deferred", "awaiting_input"];
/// The param that holds the reviewer's choice, when there is more to choose than yes or no.
const CHOICE: &str = "chosen_options";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    username: Option<String>,
    /// The param in which tasks take a rejection's reason.
    reason_param: Option<String>,
}

struct Airflow {
    http: Http,
    options: Options,
    environment: Option<String>,
    token: Mutex<Option<String>>,
}

#[derive(Deserialize)]
struct Page {
    hitl_details: Vec<Item>,
    total_entries: usize,
}

#[derive(Deserialize)]
struct Item {
    subject: String,
    body: Option<String>,
    options: Vec<String>,
    defaults: Option<Vec<String>>,
    #[serde(default)]
    multiple: bool,
    #[serde(default)]
    params: Map<String, Value>,
    #[serde(default)]
    assigned_users: Vec<User>,
    created_at: String,
    response_received: bool,
    chosen_options: Option<Vec<String>>,
    #[serde(default)]
    params_input: Value,
    responded_by_user: Option<User>,
    task_instance: Task,
}

#[derive(Deserialize)]
struct User {
    id: String,
    name: String,
}

#[derive(Deserialize)]
struct Task {
    id: String,
    dag_id: String,
    dag_run_id: String,
    task_id: String,
    map_index: i64,
    state: Option<String>,
    #[serde(default)]
    in_loop: bool,
}

fn connect(settings: &Settings) -> std::result::Result<Box<dyn Backend>, Invalid> {
    let (options, http) = (settings.options()?, Http::new(settings, Scheme::BEARER)?);
    Ok(Box::new(Airflow {
        http,
        options,
        environment: settings.environment.clone(),
        token: Mutex::default(),
    }))
}

#[async_trait]
impl Backend for Airflow {
    async fn list(&self, page: Option<&str>) -> Result<Listing> {
        let offset = page.unwrap_or("0");
        let mut query = vec![
            ("response_received", "false"),
            ("order_by", "created_at"),
            ("limit", "100"),
            ("offset", offset),
        ];
        // Read every time: after an upgrade, the old state would find nothing and look like an empty queue.
        let states = if self.version().await? < (3, 3) { &WAITING[..1] } else { &WAITING };
        query.extend(states.iter().map(|state| ("state", *state)));
        let url = self.http.url(&["api", "v2", "dags", "~", "dagRuns", "~", "hitlDetails"], &query);
        let Page { hitl_details: items, total_entries } =
            self.send(Method::GET, url, None).await?.json()?;
        let next = offset.parse().unwrap_or(0) + items.len();
        let mut listing = Listing {
            next: (!items.is_empty() && next < total_entries).then(|| next.to_string()),
            ..Listing::default()
        };
        for item in items {
            let Task { dag_id, task_id, map_index, dag_run_id, in_loop, .. } = &item.task_instance;
            match in_loop {
                true => listing
                    .troubles
                    .push(format!("{} asks from inside a loop; answer it in Airflow", item.task())),
                false => listing
                    .places
                    .push((format!("{dag_id}/{task_id}/{map_index}/{dag_run_id}"), item.id())),
            }
        }
        Ok(listing)
    }

    async fn read(&self, place: &str) -> Result<Reading> {
        let Some(reply) = found(self.send(Method::GET, self.address(place), None).await)? else {
            return Ok(Reading::default());
        };
        let item: Item = reply.json()?;
        if !item.is_waiting() {
            return Ok(Reading::default());
        }
        let mut call = self.call(&item);
        if let Some(problem) = reply.inexactness() {
            call.brief.cannot_approve =
                Some(format!("its params cannot be sent back exactly: {problem}"));
            call.brief.schema = Some(false.into());
        }
        let me = self.user_id().await?;
        if !item.assigned_users.is_empty()
            && me.is_some_and(|me| item.assigned_users.iter().all(|user| user.id != me))
        {
            let names: Vec<_> = item.assigned_users.iter().map(|user| named(&user.name)).collect();
            undecidable(
                &mut call,
                &format!("Airflow takes an answer only from {}", names.join(", ")),
            );
        }
        let memo = json!({"created_at": item.created_at, "yes": item.only_approval(), "no": item.rejection()});
        Ok(Reading::of([Request {
            id: item.id(),
            asked_at: time(Some(&item.created_at)),
            calls: vec![call],
            memo,
        }]))
    }

    async fn deliver(&self, place: &str, request: &Request, answer: &Answer) -> Result<()> {
        let verdict = answer.verdict()?;
        let (options, mut params) = self.response(&request.memo, verdict);
        let checked = if verdict.is_approval() { verdict.params() } else { &params };
        match request.calls.iter().try_for_each(|call| call.brief.check(checked)) {
            Ok(()) => {}
            Err(error) if verdict.is_approval() => {
                return Err(Fault::Unsendable(error.to_string()));
            }
            // Params that Airflow would refuse must not stand in the way of saying no.
            Err(_) => params = json!({}),
        }
        let body = json!({"chosen_options": options, "params_input": params, "request_created_at": request.memo["created_at"]});
        self.send(Method::PATCH, self.address(place), Some(&body)).await.map(drop)
    }

    /// Two answers at once can both get 200, so what was stored is compared with what was sent.
    async fn confirm(&self, asked: &Asked<'_>) -> Result<Fate> {
        let reply = found(self.send(Method::GET, self.address(asked.place), None).await)?;
        let item = reply.map(|reply| reply.json::<Item>()).transpose()?;
        let Some(item) = item.filter(|item| item.id() == asked.request) else {
            return Ok(Fate::Gone(
                "its task was cleared, or has moved on to another question".into(),
            ));
        };
        let (chosen, state) = (
            item.chosen_options.clone().unwrap_or_default(),
            item.task_instance.state.as_deref().unwrap_or("cleared"),
        );
        let verdict = chosen.iter().map(|option| named(option)).collect::<Vec<_>>().join(", ");
        let Some(user) = &item.responded_by_user else {
            return Ok(match item.response_received {
                true => Fate::Elsewhere { by: Some("timeout".into()), verdict },
                false if item.is_waiting() => Fate::Unanswered,
                false => Fate::Gone(format!("its task stopped waiting, and is {state}")),
            });
        };
        let mut is_ours = false;
        if let Some((answer, memo)) = asked.sent {
            let (options, params) = self.response(memo, answer.verdict()?);
            is_ours = options == chosen
                && (!answer.verdict()?.is_approval() || agrees(&params, &item.params_input))
                && self.user_id().await?.is_none_or(|me| me == user.id);
        }
        Ok(match state {
            _ if !is_ours => Fate::Elsewhere { by: Some(user.name.clone()), verdict },
            "failed" | "up_for_retry" | "skipped" | "removed" => {
                Fate::Failed(format!("Airflow recorded {verdict}, and the task is {state}"))
            }
            _ if !item.params.is_empty() && item.params_input == json!({}) => {
                Fate::Succeeded(format!(
                    "Airflow recorded {verdict} with no params or reason, since they did not fit their schema"
                ))
            }
            _ => Fate::Succeeded(format!("Airflow recorded {verdict}")),
        })
    }
}

impl Airflow {
    fn address(&self, place: &str) -> Url {
        let mut parts = place.splitn(4, '/');
        let [dag, task, index, run] = [(); 4].map(|()| parts.next().unwrap_or_default());
        self.http.url(
            &[
                "api",
                "v2",
                "dags",
                dag,
                "dagRuns",
                run,
                "taskInstances",
                task,
                index,
                "hitlDetails",
            ],
            &[],
        )
    }

    async fn version(&self) -> Result<(u32, u32)> {
        let reply = found(
            self.http
                .send(Method::GET, self.http.url(&["api", "v2", "version"], &[]), None, Proof::None)
                .await,
        )?;
        let about: Value = reply.map(|reply| reply.json()).transpose()?.unwrap_or_default();
        let mut numbers = text(&about["version"]).split('.').map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) if (major, minor) >= (3, 1) => Ok((major, minor)),
            _ => Err(Fault::Garbled(
                "it is not Airflow 3.1 or later; its url is the one without /api/v2".into(),
            )),
        }
    }

    async fn token(&self) -> Result<String> {
        let Some(username) = &self.options.username else { return self.http.secret().await };
        let mut token = self.token.lock().await;
        if token.is_none() {
            let (url, login) = (
                self.http.url(&["auth", "token"], &[]),
                json!({"username": username, "password": self.http.secret().await?}),
            );
            let granted: Value =
                match self.http.send(Method::POST, url, Some(&login), Proof::None).await {
                    Err(Fault::Lost(why) | Fault::Garbled(why)) => {
                        return Err(Fault::Unreachable(why));
                    }
                    Err(refusal @ Fault::Refused(..)) => {
                        return Err(Fault::Denied(format!("logging in failed: {refusal}")));
                    }
                    other => other?.json()?,
                };
            *token = granted["access_token"].as_str().map(str::to_owned);
        }
        token.clone().ok_or_else(|| Fault::Denied("logging in gave no token".into()))
    }

    /// A refused token has had no effect, so the request is made once more with a new one.
    async fn send(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Reply> {
        let attempt = || async {
            match self
                .http
                .send(method.clone(), url.clone(), body, Proof::Token(&self.token().await?))
                .await
            {
                Err(Fault::Refused(403, why)) if why.contains("JWT") => {
                    self.http.forget_secret().await;
                    Ok(Err(Fault::Denied(format!("it answered 403: {why}; log in again"))))
                }
                other => Ok::<_, Fault>(other),
            }
        };
        match attempt().await? {
            Err(Fault::Denied(_)) if self.token.lock().await.take().is_some() => attempt().await?,
            other => other,
        }
    }

    /// Who the token says that we are, if it says.
    async fn user_id(&self) -> Result<Option<String>> {
        let token = self.token().await?;
        let claims =
            token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
        let claims: Value =
            claims.and_then(|claims| serde_json::from_slice(&claims).ok()).unwrap_or_default();
        Ok(claims["sub"].as_str().map(str::to_owned))
    }

    fn call(&self, item: &Item) -> Call {
        let Task { dag_id, task_id, dag_run_id, .. } = &item.task_instance;
        let (mut params, mut properties) = (Map::new(), Map::new());
        for (name, param) in &item.params {
            // Early providers store the bare value.
            let described = param.get("value").filter(|_| param.get("schema").is_some());
            params.insert(name.clone(), described.unwrap_or(param).clone());
            properties.insert(
                name.clone(),
                described
                    .map(|_| param["schema"].clone())
                    .filter(Value::is_object)
                    .unwrap_or(json!({})),
            );
        }
        let mut call = Call {
            title: Some(format!("Answer {}", named(&item.subject))),
            rationale: item.body.clone(),
            ..Call::default()
        };
        let required: Vec<_> = params.keys().cloned().collect();
        if item.only_approval().is_none() {
            let offered = item.offered();
            let (choice, schema) = match offered.as_slice() {
                _ if item.multiple => (
                    json!([]),
                    json!({"type": "array", "items": {"enum": offered}, "minItems": 1, "uniqueItems": true}),
                ),
                [only] => (json!(only), json!({"enum": offered})),
                _ => (Value::Null, json!({"enum": offered})),
            };
            let options: Vec<_> = offered.iter().map(|option| named(option)).collect();
            call.brief
                .warnings
                .push(format!("Approving sends {CHOICE}; the options are {}", options.join(", ")));
            if params.insert(CHOICE.into(), choice).is_some() {
                undecidable(
                    &mut call,
                    &format!("the task has a param named {CHOICE}; answer it in Airflow"),
                );
            }
            properties.insert(CHOICE.into(), schema);
        }
        call.editable.extend((!params.is_empty()).then(String::new));
        call.action = json!({
            "type": type_name(&["airflow", dag_id, task_id]),
            "target": {"system": clip(dag_id, 60), "environment": self.environment, "ids": [task_id]},
            "params": params,
            "preconditions": {"question": item.subject},
        });
        (call.origin.agent, call.origin.run) = (Some(dag_id.clone()), Some(dag_run_id.clone()));
        let brief = &mut call.brief;
        brief.schema = Some(
            json!({"properties": properties, "required": required, "additionalProperties": false}),
        );
        (brief.always_sends_params, brief.location) = (true, item.task());
        if item.rejection().is_none() {
            brief.cannot_reject = Some(
                "the task has no Reject option; choose one of its options and approve that".into(),
            );
        }
        brief.if_ignored = Some(match &item.defaults {
            None => "it keeps waiting, or fails if the task has a timeout".into(),
            Some(defaults) => {
                let chosen =
                    defaults.iter().map(|option| named(option)).collect::<Vec<_>>().join(", ");
                if defaults.iter().any(|option| Some(&**option) != item.rejection()) {
                    brief.warnings.push(format!("A timeout would choose {chosen} with no review, and Airflow does not say when"));
                }
                format!("Airflow chooses {chosen} if the task times out")
            }
        });
        if self.options.reason_param.as_ref().is_none_or(|param| !item.params.contains_key(param)) {
            brief.limits.push("no reason field: a rejection's reason stays in this queue".into());
        }
        brief
            .limits
            .push("no atomic digest check: the question is compared just before sending".into());
        call
    }

    /// The options and the whole set of params. Left out, the task would get none, not those shown.
    fn response(&self, memo: &Value, verdict: &Verdict) -> (Vec<String>, Value) {
        let mut params = verdict.params().clone();
        let choice = params
            .as_object_mut()
            .filter(|_| memo["yes"].is_null())
            .and_then(|params| params.remove(CHOICE));
        let options = match verdict {
            Verdict::Approve { .. } => choice.as_ref().unwrap_or(&memo["yes"]),
            Verdict::Reject { why, .. } => {
                if let Some(reason) =
                    self.options.reason_param.as_ref().and_then(|param| params.get_mut(param))
                {
                    *reason = why.as_str().into();
                }
                &memo["no"]
            }
        };
        (strings(options).map(str::to_owned).collect(), params)
    }
}

/// Whether what Airflow stored is what was approved. A masked secret cannot be compared.
fn agrees(approved: &Value, stored: &Value) -> bool {
    let changes = crate::model::edit::differences(approved, stored);
    changes.iter().all(|change| change.old.as_ref().is_some_and(crate::model::secrets::is_mask))
}

impl Item {
    /// The address names a task, which may ask again. This names one question.
    fn id(&self) -> String {
        format!("{} {}", self.task_instance.id, self.created_at)
    }

    fn is_waiting(&self) -> bool {
        !self.response_received
            && self.task_instance.state.as_deref().is_some_and(|state| WAITING.contains(&state))
    }

    fn task(&self) -> String {
        let Task { dag_id, task_id, map_index, .. } = &self.task_instance;
        let index = if *map_index < 0 { String::new() } else { format!("[{map_index}]") };
        format!("task {}{index} of {}", named(task_id), named(dag_id))
    }

    fn rejection(&self) -> Option<&str> {
        self.options.iter().map(String::as_str).find(|option| option.eq_ignore_ascii_case("reject"))
    }

    /// The options that an approval can send.
    fn offered(&self) -> Vec<&str> {
        self.options
            .iter()
            .map(String::as_str)
            .filter(|option| Some(*option) != self.rejection())
            .collect()
    }

    fn only_approval(&self) -> Option<&str> {
        <[&str; 1]>::try_from(self.offered())
            .ok()
            .map(|[only]| only)
            .filter(|only| only.eq_ignore_ascii_case("approve"))
    }
}
