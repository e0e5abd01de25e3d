//! A bare HTTP/1.1 client on one kept connection, for tests and benchmarks that must see every failure.

use std::io::{self, BufRead as _, BufReader, Read as _, Write as _};
use std::net::TcpStream;

use serde_json::Value;

use super::PATIENCE;

pub struct Api {
    address: String,
    pub headers: String,
    connection: Option<BufReader<TcpStream>>,
}

impl Api {
    /// The empty token sends none.
    pub fn new(url: &str, token: &str) -> Self {
        let headers = if token.is_empty() {
            String::new()
        } else {
            format!("authorization: Bearer {token}\r\n")
        };
        Self { address: url.trim_start_matches("http://").to_owned(), headers, connection: None }
    }

    pub fn with(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> (u16, Value) {
        self.try_call("GET", path, "").unwrap()
    }

    #[track_caller]
    pub fn post(&mut self, path: &str, body: &Value) -> (u16, Value) {
        self.try_call("POST", path, &body.to_string()).unwrap()
    }

    /// Does something to a proposal, and asserts the status.
    #[track_caller]
    pub fn act(&mut self, proposal: &Value, act: &str, body: Value, status: u16) -> Value {
        let answer =
            self.post(&format!("/v1/proposals/{}/{act}", super::text(&proposal["id"])), &body);
        assert_eq!(answer.0, status, "{act}: {}", answer.1);
        answer.1
    }

    #[track_caller]
    pub fn propose(&mut self, proposal: &Value) -> Value {
        let (status, answer) = self.post("/v1/proposals", proposal);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    #[track_caller]
    pub fn read(&mut self, proposal: &Value) -> Value {
        self.get(&format!("/v1/proposals/{}", super::text(&proposal["id"]))).1
    }

    /// A body that is not JSON comes as a string.
    pub fn try_call(&mut self, method: &str, path: &str, body: &str) -> io::Result<(u16, Value)> {
        let answer = self.send(method, path, body).and_then(|()| self.receive());
        if !answer.as_ref().is_ok_and(|(status, _)| *status == 200) {
            self.connection = None;
        }
        answer
    }

    pub fn send(&mut self, method: &str, path: &str, body: &str) -> io::Result<()> {
        let head = format!(
            "{method} {path} HTTP/1.1\r\nhost: test\r\ncontent-length: {}\r\n{}\r\n",
            body.len(),
            self.headers
        );
        self.write(&(head + body))
    }

    pub fn write(&mut self, text: &str) -> io::Result<()> {
        if self.connection.is_none() {
            let stream = TcpStream::connect(&self.address)?;
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            self.connection = Some(BufReader::with_capacity(4096, stream));
        }
        self.reader().get_mut().write_all(text.as_bytes())
    }

    /// An event stream has no length, so only its head is read.
    pub fn receive(&mut self) -> io::Result<(u16, Value)> {
        let (status, mut length) = (self.line()?[9..12].parse().unwrap(), 0);
        while let Some((name, value)) = self.line()?.split_once(": ") {
            if name == "content-length" {
                length = value.parse().unwrap();
            }
        }
        let mut body = vec![0; length];
        self.reader().read_exact(&mut body)?;
        Ok((
            status,
            serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()),
        ))
    }

    /// The next audit event of a stream; `None` at its end.
    pub fn next_event(&mut self) -> Option<Value> {
        let started = std::time::Instant::now();
        loop {
            match self.line().ok()?.as_str() {
                ":" if started.elapsed() > PATIENCE => return None,
                // The last chunk.
                "0" => return None,
                line if line.starts_with("data: {\"") => {
                    return serde_json::from_str(&line[6..]).ok();
                }
                _ => {}
            }
        }
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.reader().read_line(&mut line)?;
        if line.ends_with('\n') {
            Ok(line.trim_end().to_owned())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    fn reader(&mut self) -> &mut BufReader<TcpStream> {
        self.connection.as_mut().unwrap()
    }
}
