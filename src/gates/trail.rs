//! The folders that a command may be in, as far as its `cd`s tell.

use std::path::{Path, PathBuf};

const MOST_FOLDERS: usize = 32;

pub struct Trail {
    /// The first is where it starts.
    pub folders: Vec<PathBuf>,
    /// Where those of the last `cd` begin.
    latest: usize,
}

impl Trail {
    pub fn new(start: PathBuf) -> Self {
        Self { folders: vec![start], latest: 0 }
    }

    /// If the command is a `cd`, gives the folders that it may lead to; none once there are too many.
    pub fn follow(
        &mut self,
        command: &[String],
        expand: impl Fn(&str) -> PathBuf,
        exists: impl Fn(&Path) -> bool,
    ) -> Option<&[PathBuf]> {
        let (program, arguments) = command.split_first()?;
        if !["cd", "pushd"].contains(&program.rsplit('/').next()?) {
            return None;
        }
        let to = expand(arguments.last().map_or("~", String::as_str));
        let (earlier, latest) = self.folders.split_at(self.latest);
        let mut reached: Vec<_> = latest.iter().map(|folder| folder.join(&to)).collect();
        // The last `cd` may have failed or been in a subshell, unless this one is the way back from it.
        if !to.iter().all(|step| step == "..") {
            reached.extend(
                earlier.iter().map(|folder| folder.join(&to)).filter(|other| exists(other)),
            );
        }
        reached.dedup();
        reached.truncate(MOST_FOLDERS - self.folders.len());
        self.latest = self.folders.len();
        self.folders.extend(reached);
        Some(&self.folders[self.latest..])
    }
}
