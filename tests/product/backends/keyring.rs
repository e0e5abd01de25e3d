//! Against a real Secret Service: gnome-keyring, on a bus of the test's own.

use std::io::{BufRead as _, BufReader, Write as _};

use super::TOKEN;
use super::github::GitHub;
use crate::support::{Background, Home, Terminal, eventually};

#[test]
#[ignore = "needs dbus-daemon and gnome-keyring"]
fn login_keeps_a_working_secret_in_the_keyring_and_nowhere_else() {
    // Their own folder, because a socket's path must be short and plain.
    let (mut home, session) = (Home::new(), tempfile::tempdir().unwrap());
    let folder = session.path().to_str().unwrap().to_owned();
    let address = format!("unix:path={folder}/bus");
    let rules = "<policy context='default'><allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy>";
    home.write(
        "bus.conf",
        format!("<busconfig><type>session</type><listen>{address}</listen>{rules}</busconfig>"),
    );
    let mut bus = Background::start(
        home.program("dbus-daemon", &["--config-file=bus.conf", "--nofork", "--print-address"]),
    );
    BufReader::new(bus.child().stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    home.variables.extend([("DBUS_SESSION_BUS_ADDRESS", address), ("XDG_RUNTIME_DIR", folder)]);
    let mut keyring = Background::start(
        home.program("gnome-keyring-daemon", &["--foreground", "--unlock", "--components=secrets"]),
    );
    keyring.child().stdin.take().unwrap().write_all(b"test-only").unwrap();
    eventually("the keyring", || {
        home.run(&["doctor"]).stdout.contains("ok    keyring").then_some(())
    });

    let (github, other) = (GitHub::with_runs(1), GitHub::with_runs(1));
    let add = [
        "backend",
        "add",
        "deploys",
        "--kind",
        "github",
        "--url",
        &github.server.url,
        "--repository",
        "example/shop",
    ];
    home.run(&add).expect(0, "run `yeanay login deploys`");
    home.run_with(&["login", "deploys"], "wrong\n").expect(2, "nothing was stored");
    let mut login = Terminal::start(&home.command(&["login", "deploys"]), 120, 10);
    login.wait_for("GitHub token for");
    eventually("echo to be off", || (!login.echoes()).then_some(()));
    login.send(&format!("{TOKEN}\r"));
    assert!(login.exit_code() == 0 && !login.screen().contains(TOKEN));
    home.approve(&home.pending()).expect(0, "confirmed");
    assert!(!home.stored().contains(TOKEN) && !home.read("config.toml").contains(TOKEN));

    let config = home.read("config.toml");
    home.write("config.toml", config.replace(&github.server.url, &other.server.url));
    home.run(&["list"]).expect(1, "no secret is stored");
    assert!(other.server.seen(|_| true).is_empty());
    home.write("config.toml", config);
    home.run(&["logout", "deploys"]).expect(0, "no longer has a secret");
    home.run(&["doctor"]).expect(1, "no secret is stored");
    home.run_with(&["login", "deploys"], TOKEN).expect(0, "is in the keyring");
    home.run(&["backend", "remove", "deploys"]).expect(0, "and its secret from the keyring");
}
