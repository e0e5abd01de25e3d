//! The files on a patch's card are the ones that git would change.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt as _;

use yeanay::analysis::patch::{self, Role};

use crate::support::{Background, Home, data};

const NAMES: [&str; 10] = [
    "a.txt",
    "src/b.rs",
    "with space",
    "x b/y.txt",
    "quo\"te",
    "tab\there",
    "ünï/çode",
    "--- a",
    "diff --git a/z",
    "back\\slash",
];
const LINES: [&str; 10] = [
    "one\n",
    "two\n",
    "-- a/x\n",
    "++ b/x\n",
    "@@ -1 +1 @@\n",
    "diff --git a/x b/x\n",
    "\n",
    "dos\r\n",
    "\\ No newline\n",
    "unended",
];

/// Git's `--numstat -z` for a patch, if git can read it.
fn by_git(home: &Home, patch: &str) -> Option<String> {
    home.write(".git/test.patch", patch);
    let outcome =
        Background::start(home.program("git", &["apply", "--numstat", "-z", ".git/test.patch"]))
            .finish();
    (outcome.code == 0 && !outcome.stderr.contains("error:")).then_some(outcome.stdout)
}

fn by_us(patch: &str) -> String {
    let line = |file: &patch::File| match file.binary {
        true => format!("-\t-\t{}\0", file.path()),
        false => format!("{}\t{}\t{}\0", file.added, file.removed, file.path()),
    };
    patch::parse(patch).files.iter().map(line).collect()
}

fn repository() -> Home {
    let home = Home::new();
    home.git(&["init", "-q"]);
    home
}

fn change_something(home: &Home, random: &mut fastrand::Rng) {
    let [name, other] = [(); 2].map(|()| random.choice(NAMES).unwrap());
    let (path, content) = (
        home.path(name),
        (0..random.usize(..25)).map(|_| random.choice(LINES).unwrap()).collect::<String>(),
    );
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    match random.u8(..9) {
        0 => drop(std::fs::remove_file(path)),
        1 | 8 if !path.exists() => drop(std::fs::rename(home.path(other), path)),
        2 if !path.is_symlink() => {
            drop(std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)))
        }
        3 => drop((std::fs::remove_file(&path), std::os::unix::fs::symlink("nowhere", &path))),
        kind => {
            let old = std::fs::read_to_string(home.path(if kind == 4 { other } else { name }))
                .unwrap_or_default();
            drop(std::fs::remove_file(path));
            home.write(
                name,
                if kind == 5 {
                    format!("\0{content}")
                } else if kind == 6 {
                    content
                } else {
                    old + &content
                },
            );
        }
    }
}

#[test]
fn generated_patches_agree_with_git() {
    let (home, mut random) = (repository(), fastrand::Rng::with_seed(8785));
    let (mut patches, mut headers) = (Vec::new(), BTreeSet::new());
    for round in 0..120 {
        (0..random.usize(1..6)).for_each(|_| change_something(&home, &mut random));
        home.git(&["add", "-A"]);
        let options =
            [["-M", "--binary"], ["--find-copies-harder", "-U0"], ["--no-renames", "-U1"]]
                [round % 3];
        patches.push(home.git(&[&["diff", "--cached"][..], &options].concat()));
        home.git(&["commit", "-q", "--allow-empty", "-m", "Next"]);
    }
    for patch in patches.iter().filter(|patch| !patch.is_empty()) {
        assert_eq!(Some(by_us(patch)), by_git(&home, patch), "{patch}");
        let lines = patch::parse(patch).lines;
        assert!(lines.iter().all(|line| line.role != Role::NotAnalysed), "{patch}");
        headers.extend(
            lines
                .iter()
                .filter(|line| line.role == Role::Header)
                .map(|line| patch[line.range()].split(' ').next().unwrap().to_owned()),
        );
    }
    assert!(
        ["rename", "copy", "old", "deleted", "GIT", "Binary"]
            .iter()
            .all(|word| headers.contains(*word)),
        "{headers:?}"
    );

    // Damaged patches: whatever git still reads, we read alike or own up to.
    let mut agreed = 0;
    for _ in 0..400 {
        let mut lines: Vec<_> = random.choice(&patches).unwrap().split_inclusive('\n').collect();
        let at = random.usize(..lines.len().max(1));
        match random.u8(..3) {
            0 if !lines.is_empty() => drop(lines.remove(at).to_owned()),
            1 => lines.insert(at, "--- a/smuggled\n+++ b/smuggled\n@@ -1 +1 @@\n-a\n+b\n"),
            _ => {
                lines.retain(|line| !line.starts_with("diff --git") && !line.starts_with("index "))
            }
        }
        let patch = lines.concat();
        let Some(expected) = by_git(&home, &patch) else { continue };
        let owns_up = patch::parse(&patch).lines.iter().any(|line| line.role == Role::NotAnalysed);
        assert!(
            by_us(&patch) == expected || owns_up,
            "{:?} is not {expected:?}:\n{patch}",
            by_us(&patch)
        );
        agreed += usize::from(by_us(&patch) == expected);
    }
    assert!(agreed > 150, "only {agreed} damaged patches were compared");
}

#[test]
fn recorded_and_hand_written_patches_agree_with_git() {
    let home = repository();
    let recorded = std::fs::read_dir(data("git-diff")).unwrap().map(|entry| {
        String::from_utf8_lossy(&std::fs::read(entry.unwrap().path()).unwrap()).into_owned()
    });
    let hunk = "@@ -1 +1 @@\n-a\n+b\n";
    let written = [
        format!(
            "--- a/first\n+++ b/first\n{hunk}diff --git a/m b/m\nold mode 100644\nnew mode 100755\n--- a/m\n+++ b/m\n{hunk}--- a/last\n+++ b/last\n{hunk}"
        ),
        format!(
            "From: someone\nSubject: a mail\n\n--- f.orig\t2027-01-01 10:00:00 +0000\n+++ f\t2027-01-01 10:00:01 +0000\n{hunk}-- \n2.47\n"
        ),
        format!("--- a/f 2027-01-01 10:00:00 +0000\n+++ b/f 2027-01-01 10:00:01 +0000\n{hunk}"),
        format!("--- a/harmless\n+++ b/target\n{hunk}"),
        format!("--- a/f\n+++ b/f.new\n{hunk}"),
        format!("--- x\n+++ b/xy\n{hunk}--- a/x\n+++ y\n{hunk}"),
        format!("--- x\n+++ x\n{hunk}--- a/y\n+++ b/y\n{hunk}"),
        format!("--- a/d//f\r\n+++ b/d//f\r\n{hunk}"),
        format!("diff --git a/harmless b/harmless\n--- a/target\n+++ b/target\n{hunk}"),
    ];
    for patch in recorded.chain(written) {
        assert_eq!(by_us(&patch), by_git(&home, &patch).unwrap_or_default(), "{patch}");
    }
}
