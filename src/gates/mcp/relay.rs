//! The two directions of traffic, each on a thread of its own, and what they remember between them.
//!
//! A call leaves `held` under one lock, either to be forwarded or because it was cancelled.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, Read as _, Write};
use std::process::ChildStdin;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::call::{Call, Server};
use super::message::{self, CALL, Message, Reply, key, value};
use crate::gates::not_run;
use crate::model::json::MAX_BYTES;

pub struct Relay {
    pub server: Server,
    to_server: Mutex<Option<ChildStdin>>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
pub struct Memory {
    /// By request id: the call's number, and how to stop its wait.
    held: HashMap<String, (u64, oneshot::Sender<String>)>,
    calls: u64,
    forwarded: HashMap<String, oneshot::Sender<Reply>>,
    /// Requests for `tools/list` that have no answer yet.
    listing: HashSet<String>,
    pub tools: HashMap<String, Value>,
    pub client: Option<String>,
    /// By progress token: how many notices the proxy sent, which the server's must continue from.
    progress: HashMap<String, u64>,
}

pub struct Held {
    pub call: Call,
    pub line: Vec<u8>,
    pub number: u64,
    pub cancelled: oneshot::Receiver<String>,
}

pub enum Forwarded {
    Yes(oneshot::Receiver<Reply>),
    Cancelled,
}

fn to_client(line: &[u8]) {
    let mut out = io::stdout().lock();
    let _ = out.write_all(line).and_then(|()| out.flush());
}

fn say(message: impl std::fmt::Display) {
    to_client(format!("{message}\n").as_bytes());
}

impl Relay {
    pub fn new(server: Server, input: Option<ChildStdin>) -> Self {
        Self { server, to_server: Mutex::new(input), memory: Mutex::default() }
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock()
    }

    /// Returns when the client closes its end, and closes the server's.
    pub fn read_client(&self, mut input: impl BufRead, calls: &mpsc::UnboundedSender<Held>) {
        let mut line = Vec::new();
        while input
            .by_ref()
            .take(MAX_BYTES as u64)
            .read_until(b'\n', &mut line)
            .is_ok_and(|read| read > 0)
        {
            let routed = match line.len() == MAX_BYTES && !line.ends_with(b"\n") {
                true => Err(input
                    .skip_until(b'\n')
                    .map_or_else(|error| error.to_string(), |_| "it is over 64 MiB".into())),
                false => self.route(&line, calls),
            };
            match routed {
                Ok(true) => {
                    drop(self.to_server.lock().as_mut().map(|server| server.write_all(&line)))
                }
                Ok(false) => {}
                Err(problem) => say(message::invalid_request(
                    None,
                    &format!("The review gate did not pass this line on: {problem}"),
                )),
            }
            line.clear();
        }
        self.stop_waiting("the client went away");
        self.to_server.lock().take();
    }

    /// Says whether the line goes to the server as it is.
    fn route(&self, line: &[u8], calls: &mpsc::UnboundedSender<Held>) -> Result<bool, String> {
        let (messages, is_batch) =
            (message::parse(line)?, line.trim_ascii_start().starts_with(b"["));
        let is_call = |message: &Message| {
            message.method.as_deref().is_some_and(|method| message::folded(method.trim()) == CALL)
        };
        if let Some(call) = messages.iter().find(|message| is_call(message)) {
            if is_batch || value(call.id).is_null() {
                return Err("a call needs an id, and a line of its own".into());
            }
            match self.hold(line) {
                Ok(held) => drop(calls.send(held)),
                Err(problem) => say(message::refusal(call, &not_run(problem))),
            }
            return Ok(false);
        }
        let (mut memory, mut is_ours) = (self.memory(), false);
        for message in &messages {
            match message.method.as_deref().unwrap_or_default() {
                "initialize" => {
                    memory.client =
                        value(message.params)["clientInfo"]["name"].as_str().map(str::to_owned)
                }
                "tools/list" => drop(memory.listing.insert(key(&value(message.id)))),
                "notifications/cancelled" => {
                    let id = key(&value(message.params)["requestId"]);
                    memory.forwarded.remove(&id);
                    is_ours = memory
                        .held
                        .remove(&id)
                        .map(|(_, stop)| stop.send("the client cancelled it".into()))
                        .is_some();
                }
                _ => {}
            }
        }
        Ok(is_batch || !is_ours)
    }

    fn hold(&self, line: &[u8]) -> Result<Held, String> {
        let (call, mut memory) =
            (Call::read(line, &self.server).map_err(|error| error.0)?, self.memory());
        if memory.held.contains_key(&call.key()) || memory.forwarded.contains_key(&call.key()) {
            return Err("its id is that of another call which has no answer yet".into());
        }
        let ((stop, cancelled), number) = (oneshot::channel(), memory.calls);
        memory.calls += 1;
        memory.held.insert(call.key(), (number, stop));
        Ok(Held { call, line: line.to_owned(), number, cancelled })
    }

    pub fn read_server(&self, mut output: impl BufRead) {
        let mut line = Vec::new();
        while output.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
            match self.observe(&line) {
                Some(changed) => say(changed),
                None => to_client(&line),
            }
            line.clear();
        }
    }

    /// Gives a line to send in its place, if it is progress that must keep rising.
    fn observe(&self, line: &[u8]) -> Option<Value> {
        let mut memory = self.memory();
        if memory.forwarded.is_empty() && memory.listing.is_empty() {
            return None;
        }
        for message in message::parse(line).ok()? {
            let id = key(&value(message.id));
            match message.method.as_deref() {
                Some("notifications/progress") => {
                    let mut params = value(message.params);
                    let sent = *memory.progress.get(&key(&params["progressToken"]))? as f64;
                    for number in params
                        .as_object_mut()?
                        .iter_mut()
                        .filter(|(name, _)| ["progress", "total"].contains(&name.as_str()))
                        .map(|(_, number)| number)
                    {
                        *number = json!(number.as_f64()? + sent);
                    }
                    return Some(
                        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}),
                    );
                }
                Some(_) => {}
                None if memory.listing.remove(&id) => {
                    for tool in crate::model::action::items(&value(message.result)["tools"]) {
                        memory.tools.extend(
                            tool["name"].as_str().map(|name| (name.to_owned(), tool.clone())),
                        );
                    }
                }
                None => drop(
                    memory
                        .forwarded
                        .remove(&id)
                        .and_then(|waiter| waiter.send(message.reply()?).ok()),
                ),
            }
        }
        None
    }

    /// Blocks while the server is not reading.
    pub fn forward(&self, id: String, number: u64, line: &[u8]) -> Forwarded {
        // Taken first, so that a later cancellation reaches the server after the call.
        let (mut server, mut memory) = (self.to_server.lock(), self.memory());
        let Some(server) = server.as_mut().filter(|_| memory.release(&id, number)) else {
            return Forwarded::Cancelled;
        };
        let (reply, replied) = oneshot::channel();
        memory.forwarded.insert(id, reply);
        drop(memory);
        let _ = server.write_all(line);
        Forwarded::Yes(replied)
    }

    /// Answers a held call, unless it was cancelled: then no more may be said of it.
    pub fn refuse(&self, id: &str, number: u64, line: &[u8], why: &str) {
        if let (true, Ok([request])) =
            (self.memory().release(id, number), message::parse(line).as_deref())
        {
            say(message::refusal(request, why));
        }
    }

    pub fn progress(&self, id: &str, token: &Value, text: &str) {
        let mut memory = self.memory();
        if memory.held.contains_key(id) {
            let sent = memory.progress.entry(key(token)).or_default();
            say(
                json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token, "progress": *sent, "message": text}}),
            );
            *sent += 1;
        }
    }

    pub fn end_progress(&self, token: &Value) {
        self.memory().progress.remove(&key(token));
    }

    pub fn stop_waiting(&self, why: &str) {
        self.memory().held.drain().for_each(|(_, (_, stop))| drop(stop.send(why.to_owned())));
    }

    /// No reply will come to what was forwarded.
    pub fn give_up_replies(&self) {
        self.memory().forwarded.clear();
    }
}

impl Memory {
    /// The number tells this call from a later one that reuses its id.
    fn release(&mut self, id: &str, number: u64) -> bool {
        self.held.get(id).is_some_and(|(held, _)| *held == number) && self.held.remove(id).is_some()
    }
}
