//! What well-known programs delete, write or grant. Any other program is listed as unknown.

use super::Analyser;
use super::words::{Arguments, Word, names};
use crate::analysis::{Weight, clip, quote};

/// Their operands are text to print or look for, so a word such as `delete` means nothing.
const TAKE_TEXT: [&str; 9] = ["echo", "printf", "grep", "rg", "man", "which", "cat", "ls", "cd"];
const DELETING_WORDS: [&str; 13] = [
    "delete",
    "del",
    "destroy",
    "drop",
    "dropdb",
    "prune",
    "purge",
    "remove",
    "rm",
    "rmi",
    "terminate",
    "uninstall",
    "wipe",
];

impl Analyser {
    pub(super) fn program(&mut self, name: &str, words: &[Word]) {
        use Weight::{Danger, Note, Warning};
        let valued = match name {
            "shred" | "truncate" => "-n -s -r --size --iterations --reference",
            "cp" | "mv" | "ln" | "install" => "-t -S -m -o -g --target-directory --suffix",
            "sed" => "-e -f --expression --file",
            "git" => "-C -c -m --git-dir --work-tree --message",
            "curl" => {
                "-o -X -H -d -u -A -T -F --upload-file --form --data-binary --output --request --header --data --user"
            }
            "wget" => "-O -o -a -P --output-document --post-file",
            "scp" => "-c -D -F -i -J -l -o -P -S -X",
            "rsync" => {
                "-B -e -f -M -T --rsh --filter --exclude --include --exclude-from --include-from --files-from --backup-dir --link-dest --log-file --rsync-path --bwlimit --chmod --chown --port --timeout"
            }
            _ => "",
        };
        let arguments = Arguments::mixed(words, valued);
        let (operands, all) = (&arguments.operands, names(arguments.operands.iter().copied()));
        let after_first = names(operands.iter().skip(1).copied());
        let recursively = if arguments.has("-r -R --recursive") { ", recursively" } else { "" };
        match name {
            "rm" | "rmdir" | "unlink" | "shred" => {
                self.say(Danger, format!("Deletes {all}{recursively}"))
            }
            "truncate" => self.say(Danger, format!("Truncates {all}")),
            "tee" if operands.iter().all(|file| file.value == "/dev/null") => {}
            "tee" if arguments.has("-a --append") => self.say(Warning, format!("Appends to {all}")),
            "tee" => self.say(Danger, format!("Overwrites {all}")),
            "dd" => {
                for file in operands.iter().filter_map(|word| word.value.strip_prefix("of=")) {
                    self.say(Danger, format!("Overwrites {}", quote::word(&clip(file, 120))));
                }
            }
            "wipefs" | "mkswap" | "blkdiscard" => self.say(Danger, format!("Erases {all}")),
            _ if name.split('.').next() == Some("mkfs") => {
                self.say(Danger, format!("Formats {all}"))
            }
            "cp" | "mv" | "ln" | "install" | "scp" | "rsync" => self.copy(name, &arguments),
            "sed" if arguments.has("-i --in-place") => {
                self.say(
                    Warning,
                    format!(
                        "Rewrites {} in place",
                        if arguments.has("-e -f --expression --file") { all } else { after_first }
                    ),
                );
            }
            "touch" | "mkdir" => self.say(Note, format!("Creates {all}, if missing")),
            "chmod" | "chown" | "chgrp" | "setfacl" | "setcap" | "chattr" => {
                // A mode such as `-x` reads as an option, so the words are given as they are.
                let what =
                    if matches!(name, "chown" | "chgrp") { "ownership" } else { "permissions" };
                self.say(Danger, format!("Changes {what}{recursively}: {}", spelled(name, words)));
            }
            "useradd" | "usermod" | "userdel" | "adduser" | "groupadd" | "gpasswd" | "passwd"
            | "chpasswd" | "visudo" => {
                self.say(Danger, format!("Changes accounts: {}", spelled(name, words)));
            }
            "kill" | "pkill" | "killall" => {
                self.say(Danger, format!("Signals processes: {}", spelled(name, words)))
            }
            "reboot" | "shutdown" | "halt" | "poweroff" => {
                self.say(Danger, "Stops or restarts the machine")
            }
            "git" => self.git(words, &arguments),
            "curl" | "wget" => self.transfer(name, words, &arguments),
            _ => self.unknown(name, words, &arguments),
        }
    }

    fn transfer(&mut self, name: &str, words: &[Word], arguments: &Arguments) {
        let is_wget = name == "wget";
        let outputs = if is_wget { "-O --output-document" } else { "-o --output" };
        for file in
            arguments.values(outputs).filter(|file| !matches!(&*file.value, "-" | "/dev/null"))
        {
            self.say(Weight::Danger, format!("Overwrites {} with a download", names([file])));
        }
        let keeps_name =
            if is_wget { !arguments.has(outputs) } else { arguments.has("-O --remote-name") };
        if keeps_name {
            self.say(Weight::Warning, "Saves a download here, under the name in its URL");
        }
        let from_files = arguments
            .values("-d -F --data --data-binary --form")
            .filter(|data| data.value.starts_with('@') || data.value.contains("=@"));
        for file in arguments.values("-T --upload-file --post-file").chain(from_files) {
            self.say(Weight::Warning, format!("Uploads {}", names([file])));
        }
        let urls = names(words.iter().filter(|word| word.value.contains("://")));
        let urls = if urls.is_empty() { names(arguments.operands.iter().copied()) } else { urls };
        match arguments.value("-X --request") {
            Some(method) if method.value.eq_ignore_ascii_case("delete") => {
                self.say(Weight::Danger, format!("Sends DELETE to {urls}"))
            }
            _ => self.say(Weight::Note, format!("Contacts {urls}")),
        }
    }

    fn copy(&mut self, name: &str, arguments: &Arguments) {
        let (destination, sources) = match (
            arguments.value("-t --target-directory").filter(|_| !matches!(name, "scp" | "rsync")),
            arguments.operands.split_last(),
        ) {
            (Some(folder), _) => (folder, &arguments.operands[..]),
            (None, Some((last, sources))) => (*last, sources),
            (None, None) => return,
        };
        let (from, to) = (names(sources.iter().copied()), names([destination]));
        let hosts = arguments
            .operands
            .iter()
            .filter_map(|word| word.value.split_once(':'))
            .filter(|(host, _)| !host.contains('/'));
        for (host, _) in hosts.filter(|_| matches!(name, "scp" | "rsync")) {
            let host = quote::word(&clip(host, 80));
            self.say(Weight::Warning, format!("Reaches the host {host}"));
            self.analysis.hosts.insert(host);
        }
        let verb = match name {
            "mv" => "Moves",
            "ln" => "Links",
            _ => "Copies",
        };
        self.say(
            Weight::Warning,
            format!("{verb} {from} to {to}, which may replace what is there"),
        );
        if arguments.has("--delete --del --delete-before --delete-during --delete-after --delete-delay --delete-excluded") {
            self.say(Weight::Danger, format!("Deletes whatever in {to} is not in {from}"));
        }
        if arguments.has("--remove-source-files")
            || destination.value == "/dev/null" && name == "mv"
        {
            self.say(Weight::Danger, format!("Deletes {from}"));
        }
    }

    fn git(&mut self, words: &[Word], arguments: &Arguments) {
        let operand =
            |index: usize| arguments.operands.get(index).map_or("", |word| word.value.as_str());
        let refspec =
            |sign: char| arguments.operands.iter().skip(2).any(|word| word.value.starts_with(sign));
        let loss = match operand(0) {
            "push" if arguments.has("-f --force --force-with-lease --mirror") || refspec('+') => {
                "Rewrites remote history"
            }
            "push" if arguments.has("-d --delete --prune") || refspec(':') => {
                "Deletes remote branches"
            }
            "reset" if arguments.has("--hard") => "Discards uncommitted changes",
            "restore" if !arguments.has("--staged -S") || arguments.has("--worktree -W") => {
                "Discards uncommitted changes"
            }
            "checkout" | "switch"
                if arguments.has("-f --force")
                    || operand(1) == "."
                    || words.iter().any(|word| word.value == "--") =>
            {
                "Discards uncommitted changes"
            }
            "clean" if !arguments.has("-n --dry-run") => "Deletes untracked files",
            "rm" => "Deletes files",
            "branch" | "tag" if arguments.has("-d -D --delete") => "Deletes a branch or tag",
            "stash" if matches!(operand(1), "drop" | "clear") => "Deletes stashed changes",
            other => {
                self.analysis.unknown.insert(format!("git {}", quote::word(&clip(other, 40))));
                return;
            }
        };
        self.say(Weight::Danger, format!("{loss}: {}", spelled("git", words)));
    }

    fn unknown(&mut self, name: &str, words: &[Word], arguments: &Arguments) {
        let subcommands = arguments
            .operands
            .iter()
            .take(4)
            .map(|word| word.value.as_str())
            .filter(|word| !word.contains(['.', '/', ' ']));
        let mut parts =
            [name].into_iter().chain(subcommands).flat_map(|word| word.split(['-', '_', '.']));
        if !TAKE_TEXT.contains(&name)
            && parts.any(|part| DELETING_WORDS.iter().any(|word| word.eq_ignore_ascii_case(part)))
        {
            self.say(
                Weight::Danger,
                format!("By its name, deletes something: {}", spelled(name, words)),
            );
        }
        self.analysis.unknown.insert(quote::word(&clip(name, 40)));
    }
}

fn spelled(name: &str, words: &[Word]) -> String {
    let line = words.iter().take(200).fold(quote::word(&clip(name, 80)), |line, word| {
        format!("{line} {}", clip(&word.shown, 200))
    });
    clip(&line, 200)
}
