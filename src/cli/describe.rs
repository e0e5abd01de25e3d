//! The program as other tools want it described: completions, man pages and JSON Schemas.

use std::io::{self, Write as _};

use anyhow::{Context as _, Result};
use schemars::schema_for;

use super::args::{Describe, FileKind, documented, for_man_pages};
use super::config::Config;
use super::output::Exit;
use crate::console::{keymap, theme};
use crate::model::policy;
use crate::model::submission::Submission;

pub fn run(command: Describe) -> Result<Exit> {
    let mut text = Vec::new();
    match command {
        Describe::Completions { shell } => {
            clap_complete::generate(shell, &mut documented(), "yeanay", &mut text);
        }
        Describe::Man { folder } => {
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(for_man_pages(), &folder))
                .with_context(|| folder.display().to_string())?;
            writeln!(
                text,
                "Wrote yeanay.1, and a page for each command, to {}.",
                folder.display()
            )?;
        }
        Describe::Schema { file } => {
            let schema = match file {
                FileKind::Proposal => schema_for!(Submission),
                FileKind::Policy => policy::file_schema(),
                FileKind::Config => schema_for!(Config),
                FileKind::Theme => theme::file_schema(),
                FileKind::Keymap => keymap::file_schema(),
            };
            writeln!(text, "{:#}", schema.to_value())?;
        }
    }
    io::stdout().write_all(&text)?;
    Ok(Exit::DONE)
}
