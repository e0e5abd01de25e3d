//! `http.request`: where a request really goes, and what it carries.

use serde_json::Value;
use url::{Position, Url};

use super::{Facts, Passage, Reading};
use crate::analysis::address::look_alike;
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::name;
use crate::card::values::{Tree, inline, is_brief};
use crate::model::clip;
use crate::model::detail::Detail;
use crate::model::kind::Kind;
use crate::model::secrets;

pub struct Http<'a> {
    params: &'a Value,
    method: &'a str,
    /// As given, less any secrets.
    text: &'a str,
    url: Option<Url>,
}

impl<'a> Http<'a> {
    pub fn new(params: &'a Value) -> Self {
        let text = secrets::readable(&params["url"]).unwrap_or_default();
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Self { params, method: params["method"].as_str().unwrap_or_default(), text, url }
    }

    fn host(url: &Url) -> String {
        format!(
            "{}{}",
            url.host_str().unwrap_or_default(),
            url.port().map(|port| format!(":{port}")).unwrap_or_default()
        )
    }

    fn destination(&self) -> String {
        name(&clip(
            &self.url.as_ref().map_or_else(
                || self.text.to_owned(),
                |url| Self::host(url) + &url[Position::BeforePath..Position::AfterQuery],
            ),
            160,
        ))
        .into_owned()
    }

    fn header(&self, wanted: &str) -> Option<&'a Value> {
        self.params["headers"]
            .as_object()?
            .iter()
            .find(|(header, _)| header.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value)
    }

    fn body_text(&self) -> Option<Passage<'a>> {
        let text = self.params["body"].as_str()?;
        Some(Passage {
            label: "Body",
            text,
            language: if text.starts_with(['{', '[']) { "json" } else { "" },
        })
    }

    /// The fields that are shown as trees.
    fn trees(&self) -> impl Iterator<Item = (&'static str, Option<&'a Value>)> {
        let body = self.body_text().is_none().then(|| ("Body", self.params.get("body")));
        [("Headers", self.params.get("headers"))].into_iter().chain(body)
    }
}

impl Reading for Http<'_> {
    fn kind(&self) -> Kind {
        Kind::Http
    }

    fn effect(&self) -> String {
        format!("Send {} to {}", name(&clip(self.method, 20)), self.destination())
    }

    fn facts(&self, inside: &[String], facts: &mut Facts) {
        if self.method.trim().eq_ignore_ascii_case("delete") {
            facts.danger(format!("Deletes {}", self.destination()));
        }
        for header in ["X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "Host"] {
            if let Some(value) = self.header(header) {
                facts.warn(format!(
                    "The {header} header can send this elsewhere or change its method: {}",
                    clip(&inline(Some(value)).string, 80)
                ));
            }
        }
        let mut values = self.params["headers"]
            .as_object()
            .into_iter()
            .flatten()
            .flat_map(|(header, value)| [Some(header.as_str()), secrets::readable(value)])
            .flatten();
        if values.any(|text| text.contains(['\r', '\n'])) {
            facts.danger("A header has a line break, which can add headers or a second request");
        }
        let Some(url) = &self.url else {
            return facts.danger("Not analysed: the URL is not a whole http or https address");
        };
        let host = Self::host(url);
        if !url.username().is_empty() || url.password().is_some() {
            facts.warn(format!(
                "What comes before the @ in the URL is a user name; the host is {host}"
            ));
        }
        if self.text.contains(|c: char| c == '\\' || c.is_whitespace()) {
            facts.danger(
                "The URL has a backslash or whitespace, so clients may disagree on where it leads",
            );
        }
        if let Some(why) = url.domain().and_then(|domain| look_alike(domain, inside)) {
            facts.danger(format!("The host {host} {why}"));
        }
        if url.scheme() == "http" {
            facts.warn("Plain http: the request and its credentials are not encrypted");
        }
    }

    fn summary(&self, _: &Detail, body: &mut Document) {
        body.label("Request").field(
            Text::new(Tone::Strong, name(self.method)).plain(format!(" {}", name(self.text))),
        );
        if let Some(url) = &self.url {
            body.label("Host").field(Self::host(url));
            body.label("Path").field(name(url.path()));
            body.label("Query");
            let none = url.query_pairs().next().is_none();
            url.query_pairs().for_each(|(key, value)| {
                body.field(
                    Text::from(format!("{}  ", name(&key))).then(inline(Some(&value.into()))),
                )
            });
            if none {
                body.field(Text::new(Tone::Quiet, "(none)"));
            }
        }
        for (label, value) in self.trees() {
            body.label(label);
            match value {
                Some(value) if !is_brief(value) => body.field("in full below"),
                _ => Tree::plain(Role::Field).value(body, value),
            }
        }
        self.body_text().iter().for_each(|passage| passage.summary(body));
        body.label("Credential").field(inline(self.params.get("credential")));
    }

    fn details(&self, _: &Detail, body: &mut Document) {
        for (label, value) in
            self.trees().filter(|(_, value)| value.is_some_and(|value| !is_brief(value)))
        {
            body.heading(Text::new(Tone::Heading, label));
            Tree::plain(Role::Item).value(body, value);
        }
        self.body_text().iter().for_each(|passage| passage.details(body));
    }
}
