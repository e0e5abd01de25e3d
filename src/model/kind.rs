//! The built-in kinds of action and the params that each one knows.

use serde_json::Value;

use super::action::{is_id, items};
use super::shape::{
    self, ANY, BOOLEAN, Field, LIST, OBJECT, Shape, TEXT, is_list_of, optional, required,
};
use super::{Invalid, keywords, secrets};
use crate::analysis::{patch, plan};

keywords! {
    Kind {
        Shell = "shell.exec",
        Patch = "repo.patch",
        FileWrite = "file.write",
        Sql = "sql.exec",
        Records = "record.update",
        Message = "message.send",
        Http = "http.request",
        Terraform = "terraform.apply",
        Deployment = "github.deployment",
        Run = "vault.run",
        General = "general",
    }
}

pub const RECIPIENT_FIELDS: [&str; 3] = ["to", "cc", "bcc"];

const ARGV: Shape = Shape("a list of one or more strings", |value| {
    is_list_of(value, Value::is_string) && !items(value).is_empty()
});
const CONTENT: Shape =
    Shape("a string, or null for no file", |value| value.is_string() || value.is_null());
const ADDRESSES: Shape = Shape("an address or a list of addresses", |value| {
    value.is_string() || is_list_of(value, Value::is_string)
});
const RECORDS: Shape = Shape("a list of objects, each with an id and an after", |value| {
    is_list_of(value, |record| is_id(&record["id"]) && record.get("after").is_some())
});

impl Kind {
    /// The kind of a type that policy gives no `card`.
    pub fn of_type(name: &str) -> Self {
        Self::ALL
            .iter()
            .copied()
            .find(|kind| kind.name().eq_ignore_ascii_case(name))
            .unwrap_or(Self::General)
    }

    fn fields(self) -> &'static [Field] {
        const SHELL: &[Field] = &[
            optional("argv", ARGV),
            optional("command", TEXT),
            optional("cwd", TEXT),
            optional("piped_input", BOOLEAN),
        ];
        const PATCH: &[Field] = &[required("patch", TEXT)];
        const FILE: &[Field] =
            &[required("path", TEXT), optional("before", CONTENT), required("after", CONTENT)];
        const SQL: &[Field] =
            &[required("statement", TEXT), optional("dialect", TEXT), optional("transaction", ANY)];
        const BATCH: &[Field] = &[required("records", RECORDS)];
        const MESSAGE: &[Field] = &[
            required("to", ADDRESSES),
            optional("cc", ADDRESSES),
            optional("bcc", ADDRESSES),
            optional("subject", ANY),
            optional("body", ANY),
            optional("attachments", ANY),
        ];
        const HTTP: &[Field] = &[
            required("method", TEXT),
            required("url", Shape("a string", |url| secrets::readable(url).is_some())),
            optional("headers", OBJECT),
            optional("body", ANY),
            optional("credential", ANY),
        ];
        const PLAN: &[Field] = &[required(
            "plan",
            Shape("the object that `show -json` prints", |plan| {
                plan.is_object() && !secrets::is_mask(plan)
            }),
        )];
        const DEPLOYMENT: &[Field] = &[
            required("sha", TEXT),
            optional("ref", TEXT),
            optional("workflow", TEXT),
            optional("base", TEXT),
            optional(
                "commits",
                Shape("a list of strings", |list| is_list_of(list, Value::is_string)),
            ),
            optional("patch", TEXT),
        ];
        const RUN: &[Field] = &[
            required("run", TEXT),
            required("token", TEXT),
            optional("lasts", TEXT),
            required("credentials", LIST),
            optional("first_call", TEXT),
            optional("process", OBJECT),
            optional("parent", OBJECT),
        ];
        match self {
            Self::Run => RUN,
            Self::Deployment => DEPLOYMENT,
            Self::Shell => SHELL,
            Self::Patch => PATCH,
            Self::FileWrite => FILE,
            Self::Sql => SQL,
            Self::Records => BATCH,
            Self::Message => MESSAGE,
            Self::Http => HTTP,
            Self::Terraform => PLAN,
            Self::General => &[],
        }
    }

    pub fn knows(self, param: &str) -> bool {
        self.fields().iter().any(|field| field.name == param)
    }

    /// Params that say what runs or where. They are never masked: a reviewer must read them.
    pub fn executed_params(self) -> &'static [&'static str] {
        match self {
            Self::Shell => &["argv", "command", "cwd", "piped_input"],
            Self::Patch => &["patch"],
            Self::Deployment => &["sha", "patch"],
            Self::FileWrite => &["path", "before", "after"],
            Self::Sql => &["statement", "dialect"],
            Self::Message => &RECIPIENT_FIELDS,
            Self::Http => &["method", "url"],
            Self::Run => &["token", "lasts", "credentials"],
            Self::Records | Self::Terraform | Self::General => &[],
        }
    }

    /// Params that pass are ones this kind's card can show in full.
    pub fn check(self, params: &Value) -> Result<(), Invalid> {
        shape::check_known(params, "params.", self.fields())?;
        match (self, params["argv"].is_null(), params["command"].is_null()) {
            (Self::Shell, true, true) => {
                Err(Invalid("params.argv or params.command is missing".into()))
            }
            (Self::Shell, false, false) => {
                Err(Invalid("params has both argv and command; keep the one that runs".into()))
            }
            _ => Ok(()),
        }
    }

    /// The params' own list of targets. The general kind knows of none.
    pub fn targets(self, params: &Value) -> Vec<Value> {
        match self {
            Self::Records => {
                items(&params["records"]).iter().map(|record| record["id"].clone()).collect()
            }
            Self::Message => RECIPIENT_FIELDS
                .iter()
                .flat_map(|field| strings(&params[field]))
                .map(Value::from)
                .collect(),
            Self::Patch => patch::parse(patch_text(params))
                .files
                .iter()
                .map(|file| file.path().into())
                .collect(),
            Self::Terraform => {
                let resources = plan::resources(&params["plan"]["resource_changes"]);
                resources
                    .iter()
                    .filter(|resource| resource.does_anything())
                    .map(|resource| resource.address.into())
                    .collect()
            }
            Self::Shell
            | Self::FileWrite
            | Self::Sql
            | Self::Http
            | Self::Deployment
            | Self::Run
            | Self::General => Vec::new(),
        }
    }

    /// For the general kind, any list may be one of targets, so the longest counts.
    pub fn target_count(self, params: &Value) -> usize {
        if self == Self::General { longest_list(params) } else { self.targets(params).len() }
    }
}

/// The `patch` param; empty if there is none.
pub fn patch_text(params: &Value) -> &str {
    params["patch"].as_str().unwrap_or_default()
}

/// A string, or the strings in a list.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_str().into_iter().chain(items(value).iter().filter_map(Value::as_str))
}

fn longest_list(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(longest_list).fold(items.len(), usize::max),
        Value::Object(fields) => fields.values().map(longest_list).fold(0, usize::max),
        _ => 0,
    }
}
