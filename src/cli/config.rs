//! `config.toml`: what it says, and changes to it that keep the user's own text.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context as _, Result};
use serde::Deserialize;
use toml::Spanned;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

use super::home::file_error;
use crate::backends::{Mirror, Mirrors, Settings};
use crate::console::{Channel, error_at, parse_toml};
use crate::model::Invalid;
use crate::model::time::{Period, Retention};
use crate::queue::{Client, Engine};
use crate::server::{self, Webhook, WebhookSettings};

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub theme: Option<String>,
    pub keymap: Option<String>,
    pub claim_idle: Option<Period>,
    pub retention: Option<Retention>,
    pub plain: bool,
    pub still: bool,
    pub ascii: bool,
    pub notices: Option<Vec<Channel>>,
    pub server: server::Settings,
    #[schemars(with = "Vec<Settings>")]
    backends: Vec<Spanned<Settings>>,
    #[schemars(with = "Vec<WebhookSettings>")]
    webhooks: Vec<Spanned<WebhookSettings>>,
}

#[derive(Clone)]
pub struct ConfigFile(pub PathBuf);

impl Config {
    fn parse(file: &str, text: &str) -> Result<Self, Invalid> {
        let config: Self = parse_toml(file, text)?;
        for (index, entry) in config.backends.iter().enumerate() {
            let name = &entry.get_ref().name;
            let problem = |problem| {
                error_at(file, text, entry.span().start, format!("backend {name:?}: {problem}"))
            };
            if config.backends().take(index).any(|other| other.name.eq_ignore_ascii_case(name)) {
                return Err(problem("another backend has this name; give each its own".into()));
            }
            entry.get_ref().check().map_err(|invalid| problem(invalid.0))?;
        }
        if config.server.lease < Period::seconds(1) {
            return Err(Invalid(format!("{file}: server.lease must be at least 1s")));
        }
        Ok(config)
    }

    pub fn backends(&self) -> impl Iterator<Item = &Settings> {
        self.backends.iter().map(Spanned::get_ref)
    }

    pub fn backend(&self, name: &str) -> Result<&Settings, Invalid> {
        self.backends().find(|settings| settings.name == name).ok_or_else(|| {
            let names: Vec<_> = self.backends().map(|settings| &*settings.name).collect();
            Invalid(match names.is_empty() {
                true => format!("there is no backend {name:?}; add it with `yeanay backend add`"),
                false => {
                    format!("there is no backend {name:?}; config.toml has {}", names.join(", "))
                }
            })
        })
    }

    pub fn servers(&self) -> Result<Vec<Client>, Invalid> {
        self.backends().filter(|settings| settings.is_server()).map(Settings::client).collect()
    }

    pub fn mirrored(&self) -> impl Iterator<Item = &Settings> {
        self.backends().filter(|settings| !settings.is_server())
    }

    pub fn mirrors(&self, queue: &Engine) -> Result<Mirrors, Invalid> {
        let mirrors = self.mirrored().map(Mirror::new).collect::<Result<_, _>>()?;
        Ok(Mirrors::new(Arc::new(queue.clone()), mirrors))
    }
}

impl ConfigFile {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn read(&self) -> Result<Config, Invalid> {
        Config::parse(&self.0.display().to_string(), &self.text()?)
    }

    /// Only a server reads their variables. `groups` are policy's.
    pub fn webhooks(&self, groups: &[String]) -> Result<Vec<Webhook>, Invalid> {
        let (file, text, mut names) = (self.0.display().to_string(), self.text()?, Vec::new());
        let webhook = |entry: Spanned<WebhookSettings>| {
            let (at, settings) = (entry.span().start, entry.into_inner());
            let name = settings.name.clone();
            let made = match settings.groups.iter().find(|group| !groups.contains(group)) {
                Some(group) => {
                    Err(Invalid(format!("policy has no group {group:?}; mend its spelling")))
                }
                None if names.contains(&name) => {
                    Err(Invalid("another webhook has this name".into()))
                }
                None => Webhook::new(settings),
            };
            names.push(name.clone());
            made.map_err(|problem| {
                error_at(&file, &text, at, format!("webhook {name:?}: {problem}"))
            })
        };
        Config::parse(&file, &text)?.webhooks.into_iter().map(webhook).collect()
    }

    pub fn add_backend(&self, entry: Table) -> Result<Settings> {
        // Checked by itself first, so that an error does not name a line that was never written.
        let settings: Settings = toml::from_str(&entry.to_string())?;
        settings.check()?;
        if self.read()?.backends().any(|other| other.name.eq_ignore_ascii_case(&settings.name)) {
            return Err(Invalid(format!(
                "there already is a backend {:?}; remove it or choose another name",
                settings.name
            ))
            .into());
        }
        self.change_backends(|backends| backends.push(entry))?;
        Ok(settings)
    }

    pub fn remove_backend(&self, name: &str) -> Result<()> {
        self.change_backends(|backends| {
            backends.retain(|entry| entry.get("name").and_then(Item::as_str) != Some(name))
        })
    }

    fn text(&self) -> Result<String, Invalid> {
        match fs::read_to_string(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            text => text.map_err(|error| file_error(&self.0, &error)),
        }
    }

    fn change_backends(&self, change: impl FnOnce(&mut ArrayOfTables)) -> Result<()> {
        let mut document: DocumentMut = self.text()?.parse()?;
        let entry = document.entry("backends").or_insert(Item::None);
        let mut backends = std::mem::take(entry).into_array_of_tables().unwrap_or_default();
        change(&mut backends);
        *entry = Item::ArrayOfTables(backends);
        crate::durable::replace(&self.0, &document.to_string())
            .with_context(|| self.0.display().to_string())
    }
}
