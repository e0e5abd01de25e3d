//! `message.send`: who gets it, and what they will read.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Facts, Passage, Reading};
use crate::analysis::address::{Address, look_alike};
use crate::analysis::{html, listed};
use crate::card::document::{Document, Role, Text, Tone};
use crate::card::text::{count, name, quoted};
use crate::card::values::{inline, is_brief};
use crate::model::action::items;
use crate::model::clip;
use crate::model::detail::Detail;
use crate::model::kind::{Kind, RECIPIENT_FIELDS, strings};

const LABELS: [&str; 3] = ["To", "Cc", "Bcc"];
const RECIPIENTS_IN_SUMMARY: usize = 5;

pub struct Message<'a> {
    params: &'a Value,
    html: Option<html::Rendering>,
}

impl<'a> Message<'a> {
    pub fn new(params: &'a Value) -> Self {
        Self { params, html: params["body"].as_str().and_then(html::render) }
    }

    fn recipients(&self) -> impl Iterator<Item = &'a str> {
        RECIPIENT_FIELDS.into_iter().flat_map(|field| strings(&self.params[field]))
    }

    fn body(&self) -> Option<Passage<'_>> {
        let (label, text) = self
            .html
            .as_ref()
            .map_or(("Body", self.params["body"].as_str()), |html| ("Reads as", Some(&html.text)));
        Some(Passage { label, text: text?, language: "" })
    }
}

fn recipient(text: &str, inside: &[String]) -> Text {
    let (tone, remark) = match Address::parse(text) {
        None => (Tone::Warning, "  not analysed"),
        Some(address) if imitation(address, inside).is_some() => (Tone::Danger, "  LOOK-ALIKE"),
        Some(address) if !inside.is_empty() && !address.is_inside(inside) => {
            (Tone::Warning, "  outside")
        }
        Some(_) => (Tone::Plain, ""),
    };
    Text::from(name(text)).with(tone, remark)
}

fn imitation(address: Address, inside: &[String]) -> Option<String> {
    look_alike(address.domain, inside).or_else(|| look_alike(address.local, &[]))
}

impl Reading for Message<'_> {
    fn kind(&self) -> Kind {
        Kind::Message
    }

    fn effect(&self) -> String {
        let subject = self.params["subject"]
            .as_str()
            .map_or_else(|| "a message".into(), |subject| quoted(&clip(subject, 50)));
        let mut recipients = self.recipients();
        match (recipients.next().map(|first| clip(&name(first), 80)), recipients.count()) {
            (None, _) => format!("Send {subject} to nobody"),
            (Some(only), 0) => format!("Send {subject} to {only}"),
            (Some(first), others) => {
                format!("Send {subject} to {first} and {}", count(others, "other"))
            }
        }
    }

    fn facts(&self, inside: &[String], facts: &mut Facts) {
        let (mut outside, mut unread) = (BTreeSet::new(), Vec::new());
        for text in self.recipients() {
            let Some(address) = Address::parse(text) else {
                unread.push(name(text));
                continue;
            };
            if let Some(why) = imitation(address, inside) {
                facts.danger(format!("The address {} {why}", name(text)));
            }
            outside.extend(
                (!address.is_inside(inside))
                    .then(|| name(&address.domain.to_ascii_lowercase()).into_owned()),
            );
        }
        match (outside.is_empty(), inside.is_empty()) {
            (true, _) => {}
            (false, true) => {
                facts.warn(format!("Goes to {}; policy names no domain as inside", listed(outside)))
            }
            (false, false) => {
                facts.warn(format!("Goes outside {}, to {}", listed(inside), listed(outside)))
            }
        }
        if !unread.is_empty() {
            facts.warn(format!("Not analysed, as not one plain mail address: {}", listed(unread)));
        }
        if self.params["subject"].as_str().is_some_and(|subject| subject.contains(['\r', '\n'])) {
            facts.danger("The subject has a line break, which can add headers and recipients");
        }
        if self.html.as_ref().is_some_and(|html| html.may_hide_text) {
            facts.warn(
                "The HTML has comments, scripts or styles, so a reader may see less than is sent",
            );
        }
    }

    fn summary(&self, detail: &Detail, body: &mut Document) {
        for (label, field) in LABELS.into_iter().zip(RECIPIENT_FIELDS) {
            body.label(label);
            match strings(&self.params[field]).count() {
                0 => body.field(inline(self.params.get(field))),
                1..=RECIPIENTS_IN_SUMMARY => strings(&self.params[field])
                    .for_each(|text| body.field(recipient(text, &detail.guidance.inside_domains))),
                many => body.field(format!("{}, all listed below", count(many, "recipient"))),
            }
        }
        body.label("Subject").field(inline(self.params.get("subject")));
        match self.body() {
            Some(passage) => passage.summary(body),
            None => body.label("Body").field(inline(self.params.get("body"))),
        }
        if let Some(html) = self.html.as_ref().filter(|html| !html.links.is_empty()) {
            body.label("Links").field(listed(html.links.iter().map(|link| name(link))));
        }
        let attachments = &self.params["attachments"];
        body.label("Attachments");
        match items(attachments) {
            [] => body.field(inline(self.params.get("attachments"))),
            list if is_brief(attachments) => {
                list.iter().for_each(|attachment| body.field(inline(Some(attachment))))
            }
            list => {
                let titles = list
                    .iter()
                    .filter_map(|item| {
                        ["filename", "name", "path"].iter().find_map(|key| item[key].as_str())
                    })
                    .map(name);
                body.field(format!(
                    "{}, in full below  {}",
                    count(list.len(), "attachment"),
                    listed(titles)
                ));
            }
        }
    }

    fn details(&self, detail: &Detail, body: &mut Document) {
        for (label, field) in LABELS.into_iter().zip(RECIPIENT_FIELDS) {
            if strings(&self.params[field]).count() > RECIPIENTS_IN_SUMMARY {
                body.heading(Text::new(Tone::Heading, label));
                strings(&self.params[field]).for_each(|text| {
                    body.push(Role::Item, recipient(text, &detail.guidance.inside_domains))
                });
            }
        }
        self.body().iter().for_each(|passage| passage.details(body));
        if self.html.is_some() {
            body.heading(Text::new(Tone::Heading, "HTML as sent"));
            body.block(Role::Verbatim, self.params["body"].as_str().unwrap_or_default(), "html");
        }
        if !is_brief(&self.params["attachments"]) {
            body.heading(Text::new(Tone::Heading, "Attachments"));
            items(&self.params["attachments"])
                .iter()
                .for_each(|attachment| body.push(Role::Item, inline(Some(attachment))));
        }
    }
}
