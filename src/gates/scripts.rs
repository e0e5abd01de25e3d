//! The files that a command would run. As preconditions, they cannot change while its card waits.

use std::path::{Path, PathBuf};

use crate::analysis::shell::Analysis;

const MOST_FOLDERS: usize = 8;

/// As paths from `start`. After a `cd`, a name may mean a file in any folder that the command visits.
pub fn scripts(analysis: &Analysis, start: &Path) -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::new()];
    for words in &analysis.commands {
        if let [program, to] = words.as_slice()
            && ["cd", "pushd"].contains(&program.as_str())
            && folders.len() < MOST_FOLDERS
        {
            folders.push(folders[folders.len() - 1].join(to));
        }
    }
    let mut found = Vec::new();
    for name in &analysis.scripts {
        let mut places: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
        if places.iter().any(|place| start.join(place).exists()) {
            places.retain(|place| start.join(place).is_file());
        } else {
            // It must then stay absent. A bare word is more likely a subcommand, as in `deno run`.
            places.retain(|place| {
                name.contains(['.', '/']) && start.join(place).try_exists().is_ok()
            });
        }
        found.extend(places);
    }
    found
}
