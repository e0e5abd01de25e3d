//! A Codex patch as the change that it makes to the files on disk.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::path::Path;

use serde_json::{Value, json};

use super::files::{File, Files, resolve};
use crate::analysis::codex_patch;
use crate::model::Invalid;
use crate::model::kind::Kind;

/// One file is a `file.write`, which can be edited and undone; several are a `repo.patch`.
pub fn read(patch: &str, folder: &Path, files: &mut Files) -> Result<(Kind, Value), Invalid> {
    let sections = codex_patch::parse(patch)
        .map_err(|problem| Invalid(format!("the patch cannot be read: {problem}")))?;
    let (mut diff, mut seen, root) = (Diff::default(), HashSet::new(), resolve(folder));
    for section in &sections {
        let mut open = |name: &str| {
            let file = files.read(folder, name)?;
            let is_new = seen.insert(file.path.clone());
            if is_new {
                Ok(file)
            } else {
                Err(Invalid(format!("the patch names {name} twice; give each file one section")))
            }
        };
        let (file, destination) =
            (open(section.path)?, section.moves_to.map(&mut open).transpose()?);
        let before = file.as_text()?;
        let after = section
            .apply(before)
            .map_err(|problem| Invalid(format!("{}: {problem}", file.path)))?;
        if (after.is_none() || destination.is_some()) && folder.join(section.path).is_symlink() {
            return Err(Invalid(format!(
                "{} is a link; remove or move it with a command",
                section.path
            )));
        }
        match destination {
            None if sections.len() == 1 => {
                return Ok((Kind::FileWrite, file.written(after.as_deref())));
            }
            None => diff.add(&root, [&file, &file], before, after.as_deref())?,
            Some(to) if to.as_text()?.is_none() => {
                diff.add(&root, [&file, &to], before, after.as_deref())?
            }
            Some(_) if !file.withheld.is_empty() => {
                return Err(Invalid(format!(
                    "{} may hold secrets; move it over another file with a command",
                    section.path
                )));
            }
            Some(overwritten) => {
                diff.add(&root, [&file, &file], before, None)?;
                diff.add(
                    &root,
                    [&overwritten, &overwritten],
                    overwritten.as_text()?,
                    after.as_deref(),
                )?;
            }
        }
    }
    Ok((Kind::Patch, json!({"patch": diff.0, "cwd": root.to_string_lossy()})))
}

/// In git's format.
#[derive(Default)]
struct Diff(String);

impl Diff {
    fn add(
        &mut self,
        root: &Path,
        files: [&File; 2],
        before: Option<&str>,
        after: Option<&str>,
    ) -> Result<(), Invalid> {
        let [from, to] = files.map(|file| {
            Path::new(&file.path)
                .strip_prefix(root)
                .ok()
                .and_then(Path::to_str)
                .unwrap_or(&file.path)
        });
        if [from, to]
            .iter()
            .any(|path| path.contains(|c: char| c.is_control() || "\"\\".contains(c)))
        {
            return Err(Invalid(format!(
                "{from:?} cannot be named in a diff; give it a patch of its own"
            )));
        }
        let _ = writeln!(self.0, "diff --git a/{from} b/{to}");
        let _ = match (before, after) {
            (None, _) => writeln!(self.0, "new file mode 100644"),
            (_, None) => writeln!(self.0, "deleted file mode 100644"),
            _ if from != to => writeln!(self.0, "rename from {from}\nrename to {to}"),
            _ => Ok(()),
        };
        let side = |text: Option<&str>, name: String| text.map_or("/dev/null".into(), |_| name);
        // Only a line feed ends a line, and a bare carriage return must not.
        let shown = [before, after].map(|text| files[0].shown(text).unwrap_or_default());
        let [old, new] =
            shown.each_ref().map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let lines = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .newline_terminated(true)
            .diff_slices(&old, &new);
        let _ = write!(
            self.0,
            "{}",
            lines
                .unified_diff()
                .header(&side(before, format!("a/{from}")), &side(after, format!("b/{to}")))
        );
        Ok(())
    }
}
