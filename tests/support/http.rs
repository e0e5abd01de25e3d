//! A small HTTP server on loopback for doubles and faulty proxies, and a client to go with it.

use std::collections::HashMap;
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With its query, as it was sent.
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// `None` drops the connection with no answer.
type Handler = Arc<dyn Fn(&Request) -> Option<Response> + Send + Sync>;

#[derive(Clone)]
pub struct Server {
    pub url: String,
    handler: Arc<Mutex<Handler>>,
    log: Arc<Mutex<Vec<(Request, u16)>>>,
}

pub fn reply(status: u16, body: Value) -> Response {
    Response { status, headers: Vec::new(), body: body.to_string() }
}

impl Response {
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }
}

impl Request {
    pub fn new(method: &str, target: &str, body: Value) -> Self {
        Self { method: method.into(), target: target.into(), headers: HashMap::new(), body }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub fn steps(&self) -> Vec<&str> {
        self.target.split('?').next().unwrap().split('/').skip(1).collect()
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.target.split_once('?')?.1.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn send(&self, base: &str) -> Response {
        static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
        });
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let mut request =
            client.request(self.method.parse().unwrap(), format!("{base}{}", self.target));
        for name in ["authorization", "x-api-key"]
            .into_iter()
            .filter(|name| self.headers.contains_key(*name))
        {
            request = request.header(name, self.header(name));
        }
        let request = if self.body.is_null() { request } else { request.json(&self.body) };
        RUNTIME.block_on(async {
            let response = request.send().await.unwrap();
            let headers =
                response.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-"));
            let headers = headers
                .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()))
                .collect();
            Response {
                status: response.status().as_u16(),
                headers,
                body: response.text().await.unwrap(),
            }
        })
    }
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1:0", handler)
    }

    pub fn at(
        address: &str,
        handler: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server =
            Self { url, handler: Arc::new(Mutex::new(Arc::new(handler))), log: Arc::default() };
        let serving = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = serving.clone();
                std::thread::spawn(move || server.answer(stream));
            }
        });
        server
    }

    /// Passes everything on to a real server, until it is told to misbehave.
    pub fn proxy(to: &str) -> Self {
        let to = to.to_owned();
        Self::start(move |request| Some(request.send(&to)))
    }

    /// Handles the next request that `matches` in another way, which may include the usual one.
    pub fn once(
        &self,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        instead: impl FnOnce(&dyn Fn() -> Option<Response>) -> Option<Response> + Send + 'static,
    ) {
        let mut handler = self.handler.lock().unwrap();
        let (usual, instead) = (handler.clone(), Mutex::new(Some(instead)));
        *handler = Arc::new(move |request| {
            let instead = instead.lock().unwrap().take_if(|_| matches(request));
            instead.map_or_else(|| usual(request), |instead| instead(&|| usual(request)))
        });
    }

    /// Drops every connection until the result is called.
    pub fn go_down(&self) -> impl FnOnce() + Send + use<> {
        let usual = std::mem::replace(&mut *self.handler.lock().unwrap(), Arc::new(|_| None));
        let handler = self.handler.clone();
        move || *handler.lock().unwrap() = usual
    }

    /// The requests so far that pass the test, each with the status of its answer, or 0.
    pub fn seen(&self, test: impl Fn(&Request) -> bool) -> Vec<(Request, u16)> {
        self.log.lock().unwrap().iter().filter(|(request, _)| test(request)).cloned().collect()
    }

    fn answer(&self, mut stream: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(&stream);
        let head: Vec<_> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut words = head.first()?.split(' ');
        let mut request = Request::new(words.next()?, words.next()?, Value::Null);
        let headers = head[1..].iter().filter_map(|line| line.split_once(": "));
        request
            .headers
            .extend(headers.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned())));
        let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        request.body = serde_json::from_slice(&body).unwrap_or_default();

        let handler = self.handler.lock().unwrap().clone();
        let response = handler(&request);
        self.log
            .lock()
            .unwrap()
            .push((request, response.as_ref().map_or(0, |response| response.status)));
        let Response { status, headers, body } = response?;
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let message = format!(
            "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
            body.len()
        );
        stream.write_all(message.as_bytes()).ok()
    }
}
