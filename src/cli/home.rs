//! Where the user's files are, and what `config.toml` says.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::Result;
use etcetera::BaseStrategy as _;

use super::config::{Config, ConfigFile};
use crate::console::Settings;
use crate::console::keymap::Keymap;
use crate::console::theme::{self, Theme};
use crate::model::Invalid;
use crate::model::time::Period;
use crate::queue::{Engine, PolicyFile};

pub struct Home {
    config: PathBuf,
    data: PathBuf,
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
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
        if let Some(home) = variable("YEANAY_HOME") {
            let home = std::path::absolute(home)?;
            return Ok(Self { data: home.join("data"), config: home });
        }
        let base = etcetera::choose_base_strategy()
            .map_err(|_| Invalid("there is no home folder; set YEANAY_HOME".into()))?;
        Ok(Self { config: base.config_dir().join("yeanay"), data: base.data_dir().join("yeanay") })
    }

    pub async fn open_queue(&self) -> Result<Engine> {
        // Using the local queue instead would let an agent's own user decide what a team should.
        if variable("YEANAY_URL").is_some() {
            return Err(Invalid("YEANAY_URL is set, and this version has only the local queue; unset it to use that".into()).into());
        }
        Ok(Engine::open(&self.data, self.policy()?, &user()).await?)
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
    pub fn console(&self, config: &Config, queue: &str) -> Result<(Settings, Theme), Invalid> {
        let mut keymap = Keymap::bundled()?;
        if let Some(name) =
            config.keymap.as_ref().filter(|name| !name.eq_ignore_ascii_case("default"))
        {
            let (file, text) = self.read(name)?;
            keymap = keymap.extend(&file, &text)?;
        }
        let name = config.theme.as_deref().unwrap_or(if variable("NO_COLOR").is_some() {
            "monochrome"
        } else {
            "default"
        });
        let (file, text) = theme::bundled(name)
            .map_or_else(|| self.read(name), |text| Ok((name.to_owned(), text.to_owned())))?;
        let claim_lasts = config.claim_idle.unwrap_or(Period::minutes(15));
        Ok((
            Settings { keymap, reviewer: user(), queue: queue.to_owned(), claim_lasts },
            Theme::parse(&file, &text)?,
        ))
    }

    /// The path and text of a file named in `config.toml`.
    fn read(&self, name: &str) -> Result<(String, String), Invalid> {
        let path = self.config.join(name);
        Ok((
            path.display().to_string(),
            fs::read_to_string(&path).map_err(|error| {
 let bundled = theme::BUNDLED.map(|(name, _)| name).join(", ");
 Invalid(format!("config.toml names {name:?}, which is neither bundled (themes: {bundled}) nor a file beside it: {}", unreadable(&path, &error)))
 })?,
        ))
    }
}

pub fn unreadable(path: &Path, error: &io::Error) -> Invalid {
    Invalid(format!("{}: {error}", path.display()))
}
