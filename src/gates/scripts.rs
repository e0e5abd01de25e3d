//! The files that a command would run. As preconditions, they cannot change while its card waits.

use std::path::{Path, PathBuf};

use crate::analysis::shell::Analysis;

const MOST_FOLDERS: usize = 8;

/// As paths from `start`. After a `cd`, a name may mean a file in any folder that the command visits.
pub fn scripts(analysis: &Analysis, start: &Path) -> Vec<PathBuf> {
    let (mut folders, mut knows_all_folders) = (vec![PathBuf::new()], true);
    for words in &analysis.commands {
        if let [program, to] = words.as_slice()
            && ["cd", "pushd"].contains(&program.as_str())
        {
            // From the start too, since the last `cd` may have been in a subshell.
            let mut reached = vec![expanded(to), folders[folders.len() - 1].join(expanded(to))];
            reached.retain(|folder| start.join(folder).is_dir() && folders.len() < MOST_FOLDERS);
            reached.dedup();
            knows_all_folders &= !reached.is_empty();
            folders.extend(reached);
        }
    }
    let mut found = Vec::new();
    for name in &analysis.scripts {
        let mut places: Vec<_> = folders.iter().map(|folder| folder.join(expanded(name))).collect();
        if places.iter().any(|place| start.join(place).exists()) {
            places.retain(|place| start.join(place).is_file());
        } else {
            // It must then stay absent. A bare word is more likely a subcommand, as in `deno run`.
            places.retain(|place| {
                knows_all_folders
                    && name.contains(['.', '/'])
                    && start.join(place).try_exists().is_ok()
            });
        }
        found.extend(places);
    }
    found
}

fn expanded(word: &str) -> PathBuf {
    let at_home = word.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    at_home.unwrap_or_else(|| word.into())
}
