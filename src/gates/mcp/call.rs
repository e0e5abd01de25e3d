//! One `tools/call` as a proposal, and the server's reply as a receipt.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::message::{self, Reply, folded};
use crate::gates::tool::{Editor, Form, Guard, Tool, Translation, resolve};
use crate::model::kind::Kind;
use crate::model::mirrored::Brief;
use crate::model::policy::schema::Schema;
use crate::model::proposal::Status;
use crate::model::receipt::Receipt;
use crate::model::submission::Submission;
use crate::model::{Invalid, clip, json};

/// What the proxy knows of its server from the user's own command line, not from the server's word.
#[derive(Debug)]
pub struct Server {
    pub name: String,
    /// For the filesystem server: the folders that it was given.
    pub folders: Option<Vec<PathBuf>>,
}

impl Server {
    pub fn new(name: String, argv: &[String]) -> Self {
        let at = argv.iter().position(|word| word.contains("server-filesystem"));
        let is_local = argv.first().is_some_and(|program| {
            !["docker", "podman", "ssh", "kubectl"]
                .iter()
                .any(|remote| Path::new(program).ends_with(remote))
        });
        let folders = at.filter(|_| is_local).map(|at| {
            argv[at + 1..].iter().filter_map(|folder| std::path::absolute(folder).ok()).collect()
        });
        Self { name, folders }
    }
}

pub struct Call {
    pub request: Value,
    pub tool: Tool,
}

impl Call {
    pub fn read(line: &[u8], server: &Server) -> Result<Self, Invalid> {
        let request = json::parse(line).map_err(|error| Invalid(error.problem))?;
        let params = &request["params"];
        let is_twin = |key: &String| {
            ["name", "arguments"].iter().any(|known| folded(key) == *known && key != known)
        };
        let name = params["name"]
            .as_str()
            .filter(|_| !params.as_object().is_some_and(|params| params.keys().any(is_twin)));
        let name = name.ok_or_else(|| {
            Invalid("a call needs params with one name, and at most one arguments".into())
        })?;
        let mut input = Some(params["arguments"].clone())
            .filter(|arguments| !arguments.is_null())
            .unwrap_or(json!({}));
        let folder = server.folders.iter().flatten().next().cloned().unwrap_or_default();
        let form = match name {
            _ if server.folders.is_none() => Form::Opaque,
            "write_file" => Form::Write(Editor::Filesystem),
            "edit_file" if input["dryRun"] != true => Form::Replace(Editor::Filesystem),
            _ => Form::Opaque,
        };
        // A client's roots can move the server's starting folder, so the path that is shown is the one sent.
        if let Some(path) =
            input["path"].as_str().filter(|path| form != Form::Opaque && !path.starts_with('~'))
        {
            input["path"] = folder.join(path).to_string_lossy().into();
        }
        Ok(Self {
            tool: Tool { name: format!("mcp.{}.{name}", server.name), form, input, folder },
            request,
        })
    }

    pub fn name(&self) -> &str {
        self.request["params"]["name"].as_str().unwrap_or_default()
    }

    /// The call as its client made it.
    pub fn as_sent(&self) -> Tool {
        let input =
            self.request["params"].get("arguments").filter(|arguments| !arguments.is_null());
        Tool { input: input.cloned().unwrap_or(json!({})), ..self.tool.clone() }
    }

    /// `listing` is the tool's entry in `tools/list`, if the proxy saw one.
    pub fn propose(
        &mut self,
        server: &Server,
        guard: &Guard,
        listing: &Value,
        origin: Value,
    ) -> Result<(Translation, Submission), Invalid> {
        let mut brief = Brief {
            cannot_approve: guard.objection(&self.tool),
            claims: claims(listing),
            ..Brief::default()
        };
        let path = resolve(Path::new(self.tool.input["path"].as_str().unwrap_or_default()));
        let may_read = self.tool.form == Form::Opaque
            || server.folders.iter().flatten().any(|folder| path.starts_with(resolve(folder)));
        let translated = brief.cannot_approve.is_none().then(|| match may_read {
            true => self.tool.translate(),
            false => {
                Err(Invalid("the file is outside the folders that the server was given".into()))
            }
        });
        let proposed = match translated {
            Some(Ok(translation)) => translation,
            // Not an error for the client, which would learn of files that the server keeps from it.
            unread => {
                self.tool.form = Form::Opaque;
                let opaque = self.tool.as_it_is();
                brief.warnings.extend(unread.and_then(Result::err).map(|problem| {
                    match opaque.files.withholds {
                        // The problem may quote the old text.
                        true => {
                            "No diff can be shown, and the text that it replaces is withheld".into()
                        }
                        false => format!("No diff can be shown: {problem}"),
                    }
                }));
                opaque
            }
        };
        // Arguments that already fail the schema are the server's to refuse.
        let fits = |schema: &&Value| {
            Schema::foreign((*schema).clone())
                .is_ok_and(|schema| schema.check(&proposed.params).is_ok())
        };
        brief.schema = listing
            .get("inputSchema")
            .filter(|_| proposed.kind == Kind::General)
            .filter(fits)
            .cloned();
        let submission =
            json!({"action": proposed.action(&self.tool.name, &server.name), "origin": origin});
        Ok((proposed, Submission { brief: Some(brief), ..submission.try_into()? }))
    }

    /// The client's own bytes, unless the arguments differ.
    pub fn line_with(&self, arguments: &Value, line: Vec<u8>) -> Vec<u8> {
        if *arguments == self.as_sent().input {
            return line;
        }
        let mut request = self.request.clone();
        request["params"]["arguments"] = arguments.clone();
        format!("{request}\n").into_bytes()
    }

    pub fn key(&self) -> String {
        message::key(&self.request["id"])
    }
}

fn claims(listing: &Value) -> Vec<String> {
    let hints = [
        ("readOnlyHint", "it only reads", "it changes things"),
        ("destructiveHint", "it may destroy data", "it destroys nothing"),
        (
            "idempotentHint",
            "repeating it changes nothing more",
            "repeating it has a further effect",
        ),
        ("openWorldHint", "it reaches outside systems", "it reaches no outside system"),
    ];
    let hints = hints.into_iter().filter_map(|(name, yes, no)| {
        Some(if listing["annotations"][name].as_bool()? { yes } else { no })
    });
    let hints = Some(hints.collect::<Vec<_>>().join("; ")).filter(|hints| !hints.is_empty());
    hints
        .into_iter()
        .chain(listing["description"].as_str().map(|description| clip(description, 1000)))
        .collect()
}

pub fn receipt(reply: &Reply) -> Receipt {
    if reply.result_type == "task" || (reply.task.is_some() && reply.content.is_none()) {
        Receipt::saying(
            Status::Unknown,
            "the server took it as a task, whose end the proxy does not follow",
        )
    } else if reply.is_error == true {
        Receipt::saying(Status::Failed, "the server answered with an error")
    } else {
        Receipt::new(Status::Committed)
    }
}
