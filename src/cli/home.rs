//! Where the user's files are, and the console's settings from them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Result;
use etcetera::BaseStrategy as _;

use super::args::{Display, Place};
use super::config::{Config, ConfigFile};
use super::connection::{Connection, Named};
use crate::console::keymap::{self, Keymap};
use crate::console::theme::{self, Theme};
use crate::console::{Bundle, Channel, Settings};
use crate::gates::tool::{AgentFiles, Guard};
use crate::model::Invalid;
use crate::model::proposal::Claim;
use crate::queue::PolicyFile;

pub struct Home {
    pub config: PathBuf,
    pub data: PathBuf,
    pub server: Option<Named>,
}

pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// The name under which this user's decisions are recorded.
pub fn user() -> String {
    let name = variable("USER")
        .or_else(|| variable("LOGNAME"))
        .map(|name| name.to_string_lossy().into_owned());
    name.unwrap_or_else(|| format!("uid-{}", rustix::process::getuid().as_raw()))
}

impl Home {
    pub fn find() -> Result<Self> {
        let server = Named::from_environment(true);
        if let Some(home) = variable("YEANAY_HOME") {
            let home = std::path::absolute(home)?;
            return Ok(Self { data: home.join("data"), config: home, server });
        }
        let base = etcetera::choose_base_strategy()
            .map_err(|_| Invalid("there is no home folder; set YEANAY_HOME".into()))?;
        Ok(Self {
            config: base.config_dir().join("yeanay"),
            data: base.data_dir().join("yeanay"),
            server,
        })
    }

    /// For a gate that an agent starts. Once its arguments name a queue, the environment cannot name another.
    pub fn at(Place { config, data, url, token_file }: &Place) -> Result<Self> {
        let server = url.clone().map(|url| Named {
            url,
            token_file: token_file.clone(),
            may_use_login: false,
        });
        Ok(match config.as_ref().zip(data.as_ref()) {
            Some((config, data)) => Self {
                config: std::path::absolute(config)?,
                data: std::path::absolute(data)?,
                server,
            },
            None => {
                let home = Self {
                    server: server.or_else(|| Named::from_environment(false)),
                    ..Self::find()?
                };
                home.expect_url_with_token()?;
                home
            }
        })
    }

    /// Over what an agent must not change: our own files, this program, and settings that a variable has moved.
    pub fn guard(&self, connection: &Connection) -> Guard {
        let attesters_keys = match connection {
            Connection::Local(engine) => engine.policy_sources(),
            Connection::Server(..) => Vec::new(),
        };
        let token_file = self.server.as_ref().and_then(|server| server.token_file.clone());
        let own = [self.policy_path(), self.config_file().0, self.data.clone()]
            .into_iter()
            .chain(attesters_keys)
            .chain(token_file)
            .chain(env::current_exe());
        let variables = ["HOME", "YEANAY_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"]
            .into_iter()
            .chain(AgentFiles::ALL.map(|files| files.variable));
        Guard::new(
            own.chain(AgentFiles::ALL.iter().flat_map(AgentFiles::moved)),
            variables.filter_map(|name| Some((name, variable(name)?.into()))),
        )
    }

    pub fn checkpoint_key(&self) -> PathBuf {
        self.data.join("checkpoint.pem")
    }

    pub fn policy_path(&self) -> PathBuf {
        self.config.join("policy.yaml")
    }

    pub fn policy(&self) -> Result<PolicyFile> {
        Ok(PolicyFile::open(self.policy_path())?)
    }

    pub fn config_file(&self) -> ConfigFile {
        ConfigFile(self.config.join("config.toml"))
    }

    pub fn config(&self) -> Result<Config, Invalid> {
        self.config_file().read()
    }

    /// `queue` is its name in the header.
    pub fn console(
        &self,
        config: &Config,
        display: Display,
        queue: &str,
    ) -> Result<(Settings, Theme), Invalid> {
        let (file, text) = self.bundled_or_own(&keymap::BUNDLED, config.keymap.as_deref())?;
        let keymap = Keymap::parse(&file, &text)?;
        let name = variable("NO_COLOR").map_or(config.theme.as_deref(), |_| Some("monochrome"));
        let (file, text) = self.bundled_or_own(&theme::BUNDLED, name)?;
        let wants_lines = variable("ACCESSIBLE")
            .is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
            || variable("TERM").is_some_and(|term| term == "dumb");
        let settings = Settings {
            keymap,
            reviewer: user(),
            queue: queue.to_owned(),
            has_team: false,
            claim_lasts: config.claim_idle.unwrap_or(Claim::LASTS),
            line_mode: display.plain || config.plain || wants_lines,
            still: display.still || config.still,
            ascii: display.ascii || config.ascii,
            notices: config.notices.clone().unwrap_or(vec![Channel::Bell, Channel::Title]),
        };
        Ok((settings, Theme::parse(&file, &text)?))
    }

    /// The name and text of a keymap or theme that `config.toml` names.
    fn bundled_or_own(
        &self,
        bundle: &Bundle,
        name: Option<&str>,
    ) -> Result<(String, String), Invalid> {
        let name = name.unwrap_or("default");
        if let Some(text) = bundle.get(name) {
            return Ok((name.to_owned(), text.to_owned()));
        }
        let path = self.config.join(name);
        if !path.exists() {
            let bundled = bundle.names();
            return Err(Invalid(format!(
                "config.toml names {name:?}, which is not one of {bundled}, and there is no {}; give a file's name with its .toml",
                path.display()
            )));
        }
        let text = fs::read_to_string(&path).map_err(|error| file_error(&path, &error))?;
        Ok((path.display().to_string(), text))
    }
}

pub fn file_error(path: &Path, error: &io::Error) -> Invalid {
    match error.kind() {
        io::ErrorKind::InvalidData => {
            Invalid(format!("{} is not UTF-8; save it as UTF-8", path.display()))
        }
        _ => Invalid(format!("{}: {error}", path.display())),
    }
}
