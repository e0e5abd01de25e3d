//! The folders that a command may be in, as far as its `cd`s tell.

use std::path::{Path, PathBuf};

const MOST_FOLDERS: usize = 32;

pub struct Trail {
    /// The first is where it starts.
    pub folders: Vec<PathBuf>,
    /// Where those of the last `cd` begin.
    latest: usize,
    /// The last `cd` named a folder that is there, by a relative path.
    went_nearby: bool,
}

impl Trail {
    pub fn new(start: PathBuf) -> Self {
        Self { folders: vec![start], latest: 0, went_nearby: false }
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
        let is_way_back = self.went_nearby && to.iter().all(|step| step == "..");
        // The last `cd` may have failed or been in a subshell, unless this one is the way back from it.
        if !is_way_back {
            reached.extend(
                earlier.iter().map(|folder| folder.join(&to)).filter(|other| exists(other)),
            );
        }
        self.went_nearby = to.is_relative() && reached.first().is_some_and(|folder| exists(folder));
        reached.dedup();
        reached.truncate(MOST_FOLDERS - self.folders.len());
        self.latest = self.folders.len();
        self.folders.extend(reached);
        Some(&self.folders[self.latest..])
    }
}
