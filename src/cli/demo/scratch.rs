//! The folder that the sample agents change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context as _, Result};
use serde_json::{Map, Value};

use crate::gates::git::{git, git_output};
use crate::model::action::id_text;
use crate::model::action::{Action, items};

const FILES: [(&str, &str); 6] = [
    (
        "accounts.json",
        r#"{"account-31": {"plan": "free", "seats": 1}, "account-58": {"plan": "team", "seats": 12}, "account-77": {"plan": "free", "seats": 3}}"#,
    ),
    (
        "billing/retry.py",
        "import time\n\nMAX_ATTEMPTS = 10\n\n\ndef should_retry(attempt: int) -> bool:\n    time.sleep(2 ** attempt)\n    return attempt < MAX_ATTEMPTS\n",
    ),
    ("billing/test_retry.py", "def test_retries_ten_times():\n    assert should_retry(9)\n"),
    ("build/app.bin", "stale\n"),
    ("build/app.map", "stale\n"),
    ("deploy.yaml", "service: shop\nreplicas: 10\nimage: shop:2.4\n"),
];

type Files = BTreeMap<PathBuf, Vec<u8>>;

#[derive(Clone)]
pub struct Scratch {
    pub path: PathBuf,
    /// The commit that holds the first state of the files. Without git there is none.
    pub base: Option<String>,
}

impl Scratch {
    pub async fn create(path: PathBuf) -> Result<Self> {
        let mut scratch = Self { path, base: None };
        FILES.iter().try_for_each(|(name, text)| scratch.write(name, text))?;
        scratch.base = scratch.commit().await.ok();
        Ok(scratch)
    }

    async fn commit(&self) -> Result<String> {
        let identity = [
            "-c",
            "user.name=demo",
            "-c",
            "user.email=demo@example.com",
            "-c",
            "commit.gpgsign=false",
        ];
        for step in [
            &["init", "--quiet"][..],
            &["add", "--force", "."],
            &["commit", "--quiet", "--message=Start"],
        ] {
            git_output(git(&self.path).args(identity).args(step)).await?;
        }
        git_output(git(&self.path).args(["rev-parse", "--short", "HEAD"])).await
    }

    /// Performs an approved action, and says what was done. Nothing here uses the network.
    pub async fn perform(&self, id: &str, action: &Action) -> Result<String> {
        let params = action.params();
        let text = |name: &str| params[name].as_str().unwrap_or_default();
        let (file, content) = match action.type_name() {
            "repo.patch" => {
                let patch = self.path.with_file_name("patch");
                fs::write(&patch, text("patch"))?;
                git_output(git(&self.path).arg("apply").arg(&patch)).await?;
                return Ok("applied the patch in the scratch folder".into());
            }
            "file.write" => (text("path").to_owned(), text("after").to_owned()),
            "account.merge" => ("accounts.json".to_owned(), self.merged_accounts(params)?),
            // There is no bank, mail server, database or cloud here, so the request is filed instead.
            other => (format!("outbox/{other}-{id}.json"), format!("{params:#}\n")),
        };
        self.write(&file, &content)?;
        Ok(format!("wrote {file} in the scratch folder"))
    }

    fn merged_accounts(&self, params: &Value) -> Result<String> {
        let mut accounts: Map<_, _> =
            serde_json::from_slice(&fs::read(self.path.join("accounts.json"))?)?;
        accounts.extend(
            items(&params["records"])
                .iter()
                .map(|record| (id_text(&record["id"]), record["after"].clone())),
        );
        accounts.retain(|_, account| !account.is_null());
        Ok(format!("{:#}\n", Value::from(accounts)))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, text)?)
    }

    pub fn files(&self) -> io::Result<Files> {
        let (mut files, mut folders) = (Files::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.path.join(&folder))? {
                let (entry, git) = (entry?, Path::new(".git"));
                let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
                if kind.is_dir() && path != git {
                    folders.push(path);
                } else if kind.is_file() {
                    files.insert(path, fs::read(entry.path())?);
                }
            }
        }
        Ok(files)
    }

    pub fn changes_since(&self, before: &Files) -> io::Result<BTreeMap<PathBuf, &'static str>> {
        let after = self.files()?;
        let change = |path: &PathBuf| match (before.get(path), after.get(path)) {
            (None, _) => Some((path.clone(), "created")),
            (_, None) => Some((path.clone(), "deleted")),
            (old, new) => (old != new).then(|| (path.clone(), "changed")),
        };
        Ok(before.keys().chain(after.keys()).filter_map(change).collect())
    }
}
