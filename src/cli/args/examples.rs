//! Puts each line of `examples.txt` into the help of the command that it shows.

use clap::{Command, CommandFactory as _};

use super::Cli;

const EXAMPLES: &str = include_str!("examples.txt");

/// Built only when help is wanted, so that a hook does not pay for it.
pub fn documented() -> Command {
    with_all_examples(Cli::command())
}

/// `help` needs no page for each command that it can be asked about.
pub fn for_man_pages() -> Command {
    with_all_examples(Cli::command().disable_help_subcommand(true))
}

fn with_all_examples(mut root: Command) -> Command {
    // Arguments and nested commands are deferred until now.
    root.build();
    root.mut_subcommands(|command| with_examples(command, "yeanay"))
}

fn with_examples(command: Command, parent: &str) -> Command {
    if command.get_name() == "help" {
        return command;
    }
    let path = format!("{parent} {}", command.get_name());
    let shows_it = |line: &&str| {
        line.strip_prefix(&path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let lines: String = EXAMPLES.lines().filter(shows_it).flat_map(|line| ["\n  ", line]).collect();
    let remarks = command.get_after_help().map(|text| format!("\n\n{text}")).unwrap_or_default();
    command
        .after_help(format!("Examples:{lines}{remarks}"))
        .mut_subcommands(|command| with_examples(command, &path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_its_own_summary() {
        let (root, mut summaries) = (for_man_pages(), std::collections::HashSet::new());
        let mut commands: Vec<_> = root.get_subcommands().collect();
        while let Some(command) = commands.pop() {
            assert!(
                summaries.insert(command.get_about().unwrap().to_string()),
                "{}",
                command.get_name()
            );
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.starts_with("Examples:\n  yeanay "), "{}", command.get_name());
            commands.extend(command.get_subcommands());
        }
    }

    #[test]
    fn every_example_here_and_in_the_manual_is_a_valid_command_line() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let manual: String =
            pages.chain([root.join("README.md")]).flat_map(std::fs::read_to_string).collect();
        let blocks = manual.split("```sh\n").skip(1).flat_map(|rest| rest.split("```").next());
        let digest = format!("sha256:{}", "0".repeat(64));
        for line in blocks.chain([EXAMPLES]).flat_map(str::lines) {
            let words = shlex::split(&line.replace("DIGEST", &digest)).unwrap_or_default();
            let own: Vec<_> = words.iter().skip_while(|word| *word != "yeanay").collect();
            let own: Vec<_> =
                own.into_iter().take_while(|word| !word.starts_with(['<', '>'])).collect();
            if let Some(Err(error)) =
                (!own.is_empty()).then(|| Cli::command().try_get_matches_from(own))
            {
                assert_eq!(error.exit_code(), 0, "{line}: {error}");
            }
        }
    }
}
