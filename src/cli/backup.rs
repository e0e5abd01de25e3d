//! `yeanay backup`.

use std::io::{self, Write as _};
use std::path::Path;

use anyhow::{Context as _, Result};

use super::args::Database;
use super::home::Home;
use super::output::Exit;
use crate::model::Invalid;

pub async fn run(home: &Home, path: &Path) -> Result<Exit> {
    let problem = if home.server.is_some() {
        Some("a backup is made on the server's own host, with YEANAY_URL unset".to_owned())
    } else if Database::from_environment().url.is_some() {
        Some("YEANAY_DATABASE is set; back PostgreSQL up with pg_dump".to_owned())
    } else if !home.data.join("queue.db").exists() {
        Some(format!("there is no queue in {}; check YEANAY_HOME", home.data.display()))
    } else if !std::path::absolute(path)?.with_file_name("").is_dir() {
        Some(format!("the folder of {} does not exist; make it first", path.display()))
    } else {
        path.exists().then(|| format!("{} exists; name a new file", path.display()))
    };
    problem.map_or(Ok(()), |problem| Err(Invalid(problem)))?;
    let engine = home.open_local().await?;
    let made = engine.back_up(path).await;
    engine.close().await;
    made.with_context(|| format!("{} was not written", path.display()))?;
    writeln!(
        io::stdout(),
        "Saved the queue to {}. It holds every action and note, so keep it private.",
        path.display()
    )?;
    Ok(Exit::DONE)
}
