//! The four shapes of an interrupt's value, and the answer that each takes.
//!
//! A wrong answer can break a thread for good, so only a decision that the interrupt lists is made.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tools::{Names, Tools, rename};
use crate::backends::{Fault, Verdict, named, text, type_name, undecidable};
use crate::card::values::inline;
use crate::model::action::items;
use crate::model::clip;
use crate::model::kind::strings;
use crate::model::mirrored::Call;
use crate::model::policy::schema::resolve;

/// What a plain interrupt is told. `{reason}` in a string of `reject` becomes the reviewer's words.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ approve = …, reject = … }")]
pub struct Answers {
    approve: Value,
    reject: Value,
}

pub struct Question<'a> {
    pub graph: &'a str,
    pub value: &'a Value,
    pub response_schema: &'a Value,
    pub tools: &'a Tools,
    pub answers: Option<&'a Answers>,
}

/// How to answer, kept in the request's memo.
#[derive(Serialize, Deserialize)]
enum Form {
    /// The middleware's default: one answer decides every call of a turn.
    Batched(Vec<Slot>),
    PerCall(Slot),
    /// The older Agent Inbox.
    Inbox(Vec<Slot>),
    Plain(Option<Answers>),
}

#[derive(Serialize, Deserialize)]
struct Slot {
    /// An edit repeats it: with another name, that tool would run unreviewed.
    tool: String,
    names: Names,
    allowed: Vec<String>,
}

impl Question<'_> {
    pub fn read(&self) -> (Vec<Call>, Value) {
        let (calls, form) = self
            .batched()
            .or_else(|| self.per_call())
            .or_else(|| self.inbox())
            .unwrap_or_else(|| self.plain());
        (calls, json!(form))
    }

    fn batched(&self) -> Option<(Vec<Call>, Form)> {
        let (requests, configs) =
            (items(&self.value["action_requests"]), self.value["review_configs"].as_array()?);
        let calls = requests.iter().map(|request| {
            let config = configs.iter().find(|config| config["action_name"] == request["name"])?;
            let allowed = strings(&config["allowed_decisions"]).collect();
            let (mut call, slot) = self.tool_call(&request["name"], request, allowed, config.get("args_schema").cloned())?;
            call.brief.limits.push("other calls of this turn that need no review are not shown, and run with the answer".into());
            Some((call, slot))
        });
        let (calls, slots): (Vec<_>, _) = calls.collect::<Option<_>>()?;
        (!calls.is_empty()).then_some((calls, Form::Batched(slots)))
    }

    fn per_call(&self) -> Option<(Vec<Call>, Form)> {
        let (value, root) = (
            Some(self.value).filter(|value| value["type"] == "tool_approval")?,
            self.response_schema,
        );
        let allowed = match root["discriminator"]["mapping"].as_object() {
            Some(mapping) => mapping.keys().map(String::as_str).collect(),
            None => strings(&root["properties"]["type"]["const"]).collect(),
        };
        let arguments = &root["$defs"]["EditedAction"]["properties"]["args"];
        let arguments = arguments["$ref"]
            .as_str()
            .and_then(|target| resolve(root, target))
            .unwrap_or(arguments);
        let schema = arguments.is_object().then(|| {
            let mut schema = arguments.clone();
            schema["$defs"] = root["$defs"].clone();
            schema
        });
        let (call, slot) = self.tool_call(&value["name"], value, allowed, schema)?;
        Some((vec![call], Form::PerCall(slot)))
    }

    fn inbox(&self) -> Option<(Vec<Call>, Form)> {
        const DECISIONS: [(&str, &str); 4] = [
            ("allow_accept", "approve"),
            ("allow_edit", "edit"),
            ("allow_respond", "reject"),
            ("allow_ignore", "ignore"),
        ];
        let requests =
            self.value.as_array().map_or(std::slice::from_ref(self.value), Vec::as_slice);
        let calls = requests.iter().map(|request| {
            let allowed = DECISIONS.into_iter().filter(|(flag, _)| request["config"][flag] == true);
            let asked = json!({"args": request["action_request"]["args"], "description": request["description"]});
            let allowed = allowed.map(|(_, decision)| decision).collect();
            let (mut call, slot) = self.tool_call(&request["action_request"]["action"], &asked, allowed, None)?;
            let sent_as = if slot.allows("reject") { "a response" } else { "ignore, with no reason" };
            call.brief.limits.push(format!("it has no reject, so a rejection goes as {sent_as}; the graph gives that its meaning"));
            Some((call, slot))
        });
        let (calls, slots): (Vec<_>, _) = calls.collect::<Option<_>>()?;
        (!calls.is_empty()).then_some((calls, Form::Inbox(slots)))
    }

    fn plain(&self) -> (Vec<Call>, Form) {
        let params =
            if self.value.is_object() { self.value.clone() } else { json!({"value": self.value}) };
        let mut call = Call {
            action: json!({"type": type_name(&["langgraph", self.graph]), "params": params}),
            ..Call::default()
        };
        call.title = self.value.as_str().map(|question| format!("Answer {}", named(question)));
        let first = self.value.get(0).unwrap_or(self.value);
        let reviews_tools = ["action_requests", "actionRequests", "action_request"]
            .iter()
            .any(|key| first.get(key).is_some())
            || first["type"] == "tool_approval";
        match self.answers {
            _ if reviews_tools => {
                undecidable(&mut call, "it reviews tool calls in a form that is not known here")
            }
            Some(Answers { approve, reject }) => {
                let shown = |answer| clip(&inline(Some(answer)).string, 80);
                // Part of the digest, so that a changed mapping needs a new decision.
                call.action["preconditions"] = json!({"what_approving_sends": approve});
                call.brief.limits.push(format!(
                    "an approval sends {}, and a rejection sends {}; the graph gives those their meaning",
                    shown(approve), shown(reject)
                ));
                call.brief.limits.push(
                    "the node runs again from its start, and may work out other values".into(),
                );
            }
            None => undecidable(
                &mut call,
                &format!(
                    "nothing says what this interrupt takes for yes and no; add what the graph expects to the backend in config.toml, like answers.{} = {{ approve = true, reject = false }}",
                    named(self.graph)
                ),
            ),
        }
        (vec![call], Form::Plain(self.answers.cloned()))
    }

    fn tool_call(
        &self,
        tool: &Value,
        request: &Value,
        allowed: Vec<&str>,
        schema: Option<Value>,
    ) -> Option<(Call, Slot)> {
        let (tool, arguments) =
            (tool.as_str()?, Some(&request["args"]).filter(|args| args.is_object())?);
        let (mut call, names) = self.tools.call(tool, arguments, schema.filter(Value::is_object));
        let slot = Slot {
            tool: tool.to_owned(),
            names,
            allowed: allowed.into_iter().map(str::to_owned).collect(),
        };
        // The default description only repeats the arguments, which an edit would outdate.
        let description = text(&request["description"]);
        let repeats = description.contains(&format!("\n\nTool: {tool}\nArgs: "));
        call.rationale = Some(description.to_owned()).filter(|words| !words.is_empty() && !repeats);
        call.editable.extend(slot.allows("edit").then(String::new));
        if !slot.allows("approve") && !slot.allows("edit") {
            call.brief.cannot_approve = Some("the graph takes no approval for this tool".into());
        }
        match ["reject", "ignore", "respond"].into_iter().find(|decision| slot.allows(decision)) {
            None => {
                call.brief.cannot_reject = Some("the graph takes no rejection for this tool".into())
            }
            Some("respond") => call
                .brief
                .limits
                .push("a rejection skips the tool, and reaches the model as its result".into()),
            Some(_) => {}
        }
        Some((call, slot))
    }
}

impl Slot {
    fn allows(&self, decision: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == decision)
    }

    /// The decision's type, and its arguments or message.
    fn decide(&self, verdict: &Verdict) -> Result<(&'static str, Value), Fault> {
        let (choices, content): (&[_], _) = match verdict {
            Verdict::Approve { params, edited } => {
                let back = self
                    .names
                    .iter()
                    .map(|(argument, param)| (param.clone(), argument.clone()))
                    .collect();
                (if *edited { &["edit"] } else { &["approve", "edit"] }, rename(params, &back))
            }
            Verdict::Reject { why, .. } => {
                (&["reject", "ignore", "respond"], format!("{why}. The tool was not run.").into())
            }
        };
        let choice = choices.iter().find(|choice| self.allows(choice));
        Ok((
            choice.ok_or_else(|| {
                Fault::Unsendable(format!("{} no longer takes this decision", named(&self.tool)))
            })?,
            content,
        ))
    }

    fn for_middleware(&self, verdict: &Verdict) -> Result<Value, Fault> {
        Ok(match self.decide(verdict)? {
            ("approve", _) => json!({"type": "approve"}),
            ("edit", args) => {
                json!({"type": "edit", "edited_action": {"name": self.tool, "args": args}})
            }
            (decision, message) => json!({"type": decision, "message": message}),
        })
    }

    fn for_inbox(&self, verdict: &Verdict) -> Result<Value, Fault> {
        Ok(match self.decide(verdict)? {
            ("approve", _) => json!({"type": "accept", "args": null}),
            ("edit", args) => json!({"type": "edit", "args": {"action": self.tool, "args": args}}),
            ("reject", message) => json!({"type": "response", "args": message}),
            _ => json!({"type": "ignore", "args": null}),
        })
    }
}

/// The value to resume with.
pub fn resume(form: &Value, verdicts: &[Verdict]) -> Result<Value, Fault> {
    let each = |slots: &[Slot], decide: fn(&Slot, &Verdict) -> Result<Value, Fault>| {
        slots
            .iter()
            .zip(verdicts)
            .map(|(slot, verdict)| decide(slot, verdict))
            .collect::<Result<Value, _>>()
    };
    match (Form::deserialize(form), verdicts) {
        (Ok(Form::Batched(slots)), _) if slots.len() == verdicts.len() => {
            Ok(json!({"decisions": each(&slots, Slot::for_middleware)?}))
        }
        (Ok(Form::Inbox(slots)), _) if slots.len() == verdicts.len() => {
            each(&slots, Slot::for_inbox)
        }
        (Ok(Form::PerCall(slot)), [verdict]) => slot.for_middleware(verdict),
        (Ok(Form::Plain(Some(answers))), [Verdict::Approve { .. }]) => Ok(answers.approve),
        (Ok(Form::Plain(Some(answers))), [Verdict::Reject { why, .. }]) => {
            Ok(with_reason(answers.reject, why))
        }
        _ => Err(Fault::Unsendable("the decisions do not fit the interrupt".into())),
    }
}

fn with_reason(answer: Value, why: &str) -> Value {
    match answer {
        Value::String(words) => words.replace("{reason}", why).into(),
        Value::Array(list) => list.into_iter().map(|item| with_reason(item, why)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (key, with_reason(field, why))).collect()
        }
        other => other,
    }
}

/// Someone else's resume in a few words. Its values are left out: they may be secret.
pub fn describe(resume: &Value, interrupt: &str) -> String {
    let answer = resume.get(interrupt).unwrap_or(resume);
    let answer = answer.get("decisions").unwrap_or(answer);
    let decisions = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
    let types: Vec<_> =
        decisions.iter().filter_map(|decision| decision["type"].as_str()).map(named).collect();
    match resume {
        Value::Null => "the thread was given new input".into(),
        _ if types.is_empty() => "answered".into(),
        _ => types.join(", "),
    }
}
