//! The files that a command would run. As preconditions, they cannot change while its card waits.

use std::path::{Path, PathBuf};

use super::trail::Trail;
use crate::analysis::shell::Analysis;

/// As paths from `start`. After a `cd`, a name may mean a file in any folder that the command visits.
pub fn scripts(analysis: &Analysis, start: &Path) -> Vec<PathBuf> {
    let (mut trail, mut knows_all_folders) = (Trail::new(PathBuf::new()), true);
    let exists = |folder: &Path| start.join(folder).is_dir();
    for command in &analysis.commands {
        if let Some(reached) = trail.follow(command, expanded, exists) {
            knows_all_folders &= reached.iter().any(|folder| exists(folder));
        }
    }
    let folders: Vec<_> = trail.folders.into_iter().filter(|folder| exists(folder)).collect();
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
    let rest = Path::new(word).strip_prefix("~").ok();
    let at_home = rest.and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    at_home.unwrap_or_else(|| word.into())
}
