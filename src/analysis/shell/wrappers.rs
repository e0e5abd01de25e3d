//! Programs that run other programs. Each is looked through to the command inside.

use super::words::{Arguments, Word, names};
use super::{Analyser, Input};
use crate::analysis::{Weight, clip};

/// A name, its options that take a value, and how many operands come before the command.
const PLAIN: [(&str, &str, usize); 15] = [
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("chroot", "--userspec --groups", 1),
    ("command", "", 0),
    ("exec", "-a", 0),
    ("flock", "-w -E --timeout --wait", 1),
    ("ionice", "-c -n --class --classdata", 0),
    ("nice", "-n --adjustment", 0),
    ("nohup", "", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e --input --output --error", 0),
    ("strace", "-e -o -p -s -u", 0),
    ("taskset", "", 1),
    ("time", "-f -o --format --output", 0),
    ("timeout", "-k -s --kill-after --signal", 1),
];
const SYSTEM_FOLDERS: [&str; 4] = ["/bin/", "/sbin/", "/usr/", "/nix/"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "ash", "fish"];
const INTERPRETERS: [&str; 9] =
    ["python", "perl", "ruby", "node", "php", "lua", "deno", "pwsh", "osascript"];
const DATABASE_CLIENTS: [&str; 6] = ["psql", "mysql", "mariadb", "sqlite", "mongosh", "redis-cli"];
const SUDO: &str = "-u -g -h -p -C -D -R -T -U -r -t --user --group --host --prompt --close-from --chdir --chroot --command-timeout --other-user --role --type";
const SSH: &str = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w";
const XARGS: &str =
    "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars";

impl Analyser {
    pub(super) fn command(&mut self, words: &[Word], input: &Input) {
        let Some((program, arguments)) = words.split_first() else { return };
        let name = program.value.rsplit('/').next().unwrap_or_default();
        if program.expands
            && (name.contains(['$', '`', '*', '?', '{', '}', ')']) || !program.value.contains('/'))
        {
            return self.say(
                Weight::Danger,
                format!(
                    "Runs a program whose name is known only when it runs: {}",
                    names([program])
                ),
            );
        }
        if self.place.is_none() {
            self.analysis.commands.push(words.iter().map(|word| word.value.clone()).collect());
        }
        let is_installed = SYSTEM_FOLDERS.iter().any(|folder| program.value.starts_with(folder));
        if program.value.contains('/') && !is_installed {
            self.runs_file(program);
            self.not_analysed(format!("the program {}, which is not shown", names([program])));
        }
        self.nested(|this| {
            if !this.wrapper(name, arguments, input) {
                this.program(name, arguments);
            }
        });
    }

    pub(super) fn assignment(&mut self, name: &str) {
        if matches!(name, "PATH" | "BASH_ENV" | "ENV" | "IFS" | "GIT_SSH_COMMAND")
            || name.starts_with("LD_")
        {
            self.say(
                Weight::Warning,
                format!("Sets {}, which changes what the commands run", clip(name, 40)),
            );
        }
    }

    /// Returns false for a program that is not known to run others.
    fn wrapper(&mut self, name: &str, words: &[Word], input: &Input) -> bool {
        let language = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if let Some((_, valued, skipped)) = PLAIN.iter().find(|(known, ..)| *known == name) {
            let arguments = Arguments::leading(words, valued);
            match arguments.rest.get(*skipped..).unwrap_or_default() {
                _ if name == "command" && arguments.has("-v -V") => {}
                [option, script, ..] if name == "flock" && option.value == "-c" => {
                    self.inline_script(std::slice::from_ref(script), input)
                }
                command => self.command(command, input),
            }
            return true;
        }
        match name {
            "sudo" | "doas" | "pkexec" | "run0" => {
                let arguments = Arguments::leading(words, SUDO);
                self.runs_as(arguments.value("-u --user"), name);
                match self.after_assignments(arguments.rest) {
                    [] => self.fed(&format!("the shell that {name} starts"), input, true),
                    command => self.command(command, input),
                }
            }
            "su" | "runuser" => {
                let arguments =
                    Arguments::mixed(words, "-c -s -g -G -u --command --shell --group --user");
                let user = arguments.value("-u --user").or(arguments
                    .operands
                    .iter()
                    .copied()
                    .find(|word| word.value != "-"));
                self.runs_as(user, name);
                match arguments.value("-c --command") {
                    Some(script) => self.inline_script(std::slice::from_ref(script), input),
                    None if arguments.has("-u --user") => self.command(
                        &arguments.operands.into_iter().cloned().collect::<Vec<_>>(),
                        input,
                    ),
                    None => self.fed(&format!("the shell that {name} starts"), input, true),
                }
            }
            "env" => {
                let arguments =
                    Arguments::leading(words, "-u -C -S -a --unset --chdir --split-string --argv0");
                let rest = arguments
                    .rest
                    .split_first()
                    .filter(|(first, _)| first.value == "-")
                    .map_or(arguments.rest, |(_, rest)| rest);
                let split =
                    arguments.value("-S --split-string").map(|line| shlex::split(&line.value));
                if split == Some(None) {
                    self.not_analysed("the string given to env -S");
                }
                let words: Vec<_> = split
                    .flatten()
                    .iter()
                    .flatten()
                    .map(|word| Word::literal(word))
                    .chain(rest.iter().cloned())
                    .collect();
                let command = self.after_assignments(&words);
                self.command(command, input);
            }
            "xargs" => {
                let arguments = Arguments::leading(words, XARGS);
                let placeholder = arguments
                    .value("-I --replace")
                    .map(|word| &*word.value)
                    .or(arguments.has("-i --replace").then_some("{}"));
                self.with_supplied(arguments.rest, placeholder, "whatever xargs reads");
            }
            "find" => self.find(words),
            "ssh" => {
                // Options may follow the host too.
                let Some((host, rest)) = Arguments::leading(words, SSH).rest.split_first() else {
                    return false;
                };
                self.elsewhere(&host.shown, |this| match Arguments::leading(rest, SSH).rest {
                    [] => this.fed("a remote shell", input, true),
                    command => this.inline_script(command, input),
                });
                if words.iter().any(|word| {
                    ["proxycommand", "localcommand", "remotecommand"]
                        .iter()
                        .any(|key| word.value.to_ascii_lowercase().contains(key))
                }) {
                    self.not_analysed("a command given in an ssh option");
                }
            }
            "kubectl" | "docker" | "podman" => return self.container_exec(name, words, input),
            "eval" => self.inline_script(words, input),
            "watch" => self.inline_script(Arguments::leading(words, "-n --interval").rest, input),
            "trap" => self.inline_script(
                Arguments::leading(words, "").rest.get(..1).unwrap_or_default(),
                input,
            ),
            "alias" => {
                self.say(Weight::Warning, format!("Changes what a name runs: {}", names(words)))
            }
            "source" | "." => self.script_file(name, words.first(), input, true),
            _ if SHELLS.contains(&name) => {
                let arguments = Arguments::leading(words, "-o -O --rcfile --init-file");
                match arguments.rest.first() {
                    Some(script) if arguments.has("-c") => {
                        self.inline_script(std::slice::from_ref(script), input)
                    }
                    file => {
                        self.script_file(name, file.filter(|_| !arguments.has("-s")), input, true)
                    }
                }
            }
            _ if INTERPRETERS.contains(&language) || DATABASE_CLIENTS.contains(&language) => {
                let arguments = Arguments::leading(words, "-c -e -E -m --eval --command --execute");
                let (is_client, is_inline) = (
                    DATABASE_CLIENTS.contains(&language),
                    arguments.has("-c -e -E -m --eval --command --execute --version"),
                );
                if is_client || is_inline {
                    self.not_analysed(format!("what {name} is asked to run"));
                }
                if !is_inline {
                    self.script_file(
                        name,
                        arguments.rest.first().filter(|_| !is_client),
                        input,
                        false,
                    );
                }
            }
            _ => return false,
        }
        true
    }

    fn runs_as(&mut self, user: Option<&Word>, through: &str) {
        self.say(
            Weight::Danger,
            format!(
                "Runs as {}, through {through}",
                user.map_or_else(|| "root".into(), |user| names([user]))
            ),
        );
    }

    fn after_assignments<'w>(&mut self, words: &'w [Word]) -> &'w [Word] {
        let (assignments, command) =
            words.split_at(words.iter().take_while(|word| word.is_assignment()).count());
        assignments
            .iter()
            .filter_map(|word| word.value.split('=').next())
            .for_each(|name| self.assignment(name));
        command
    }

    /// Words that a shell will join and read as a script.
    fn inline_script(&mut self, words: &[Word], input: &Input) {
        if words.iter().any(|word| word.expands && word.value.contains(['$', '`', '{'])) {
            self.say(
                Weight::Danger,
                format!("Runs code that is put together only when it runs: {}", names(words)),
            );
        }
        self.script(
            &words.iter().map(|word| word.value.as_str()).collect::<Vec<_>>().join(" "),
            input,
        );
    }

    fn script_file(
        &mut self,
        interpreter: &str,
        file: Option<&Word>,
        input: &Input,
        is_shell: bool,
    ) {
        match file.filter(|file| !matches!(file.value.as_str(), "-" | "/dev/stdin" | "/dev/fd/0")) {
            Some(file) if file.shown.starts_with("<(") => {
                self.fed(interpreter, &Input::Pipe, is_shell)
            }
            Some(file) => {
                self.runs_file(file);
                self.not_analysed(format!("the script {}, which is not shown", names([file])))
            }
            None => self.fed(interpreter, input, is_shell),
        }
    }

    /// An interpreter that reads its program from standard input.
    fn fed(&mut self, interpreter: &str, input: &Input, is_shell: bool) {
        match input {
            Input::Pipe => self.say(
                Weight::Danger,
                format!("Pipes into {interpreter}, which runs whatever arrives"),
            ),
            Input::Text(script) if is_shell => self.script(script, &Input::Inherited),
            Input::Text(_) => self.not_analysed(format!("the code given to {interpreter}")),
            Input::File(file) => {
                self.runs_file(file);
                self.not_analysed(format!("the script {}, which is not shown", names([file])))
            }
            Input::Inherited => {}
        }
    }

    /// A command that gets more arguments, in place of `placeholder` or else at its end.
    fn with_supplied(&mut self, command: &[Word], placeholder: Option<&str>, description: &str) {
        let fill = |word: &Word| match placeholder {
            Some(placeholder) if word.value == placeholder => Word::supplied(description),
            Some(placeholder) => {
                Word { expands: word.expands || word.value.contains(placeholder), ..word.clone() }
            }
            None => word.clone(),
        };
        let appended =
            (placeholder.is_none() && !command.is_empty()).then(|| Word::supplied(description));
        self.command(
            &command.iter().map(fill).chain(appended).collect::<Vec<_>>(),
            &Input::Inherited,
        );
    }

    fn find(&mut self, words: &[Word]) {
        let roots = names(
            words
                .iter()
                .skip_while(|word| matches!(&*word.value, "-H" | "-L" | "-P"))
                .take_while(|word| !word.value.starts_with(['-', '(', '!'])),
        );
        let found =
            format!("what find matches under {}", if roots.is_empty() { "." } else { &roots });
        let mut rest = words;
        while let Some(word) = rest.split_off_first() {
            match word.value.as_str() {
                "-delete" => self.say(Weight::Danger, format!("Deletes {found}")),
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    self.say(Weight::Danger, format!("Overwrites {}", names(rest.first())))
                }
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let (command, after) = rest.split_at(
                        rest.iter().take_while(|word| !matches!(&*word.value, ";" | "+")).count(),
                    );
                    self.with_supplied(command, Some("{}"), &found);
                    rest = after;
                }
                _ => {}
            }
        }
    }

    fn container_exec(&mut self, name: &str, words: &[Word], input: &Input) -> bool {
        const VALUED: &str = "-n -c -e -u -w -H --namespace --context --container --kubeconfig --env --user --workdir --host";
        let [subcommand, rest @ ..] = Arguments::leading(words, VALUED).rest else { return false };
        let Some((target, rest)) = Arguments::leading(rest, VALUED)
            .rest
            .split_first()
            .filter(|_| subcommand.value == "exec")
        else {
            return false;
        };
        let place =
            format!("{} {}", if name == "kubectl" { "pod" } else { "container" }, target.shown);
        self.elsewhere(&place, |this| this.command(Arguments::leading(rest, VALUED).rest, input));
        true
    }
}
