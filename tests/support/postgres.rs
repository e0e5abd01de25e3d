//! Real PostgreSQL: a database on the server that `.ci` started, or a server of one's own to restart.

use std::process::Command;

use super::{Background, Home, eventually};

/// The URL of a new, empty database.
pub fn new_database() -> String {
    let settings = std::env::var("YEANAY_TEST_POSTGRES").expect("run this through .ci/peers");
    let name = format!("queue_{}", fastrand::u64(..));
    let mut psql = Home::plainly_named()
        .program("psql", &[&settings, "-c", &format!("CREATE DATABASE {name}")]);
    psql.current_dir("/");
    Background::start(psql).finish().expect(0, "CREATE DATABASE");
    let socket = settings.split(' ').find_map(|setting| setting.strip_prefix("host=")).unwrap();
    format!("postgres://test@localhost/{name}?host={socket}")
}

pub struct Postgres {
    home: Home,
    port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let postgres = Self { home: Home::plainly_named(), port };
        if rustix::process::getuid().is_root() {
            std::os::unix::fs::chown(postgres.home.path(""), Some(65534), None).unwrap();
        }
        Background::start(postgres.command(&[
            "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=test",
            "-D",
            "data",
        ]))
        .finish()
        .expect(0, "");
        postgres.resume();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://test@127.0.0.1:{}/postgres", self.port)
    }

    /// With no goodbye and no checkpoint, so that it has to recover.
    pub fn crash(&self) {
        Background::start(self.command(&["pg_ctl", "stop", "-D", "data", "-m", "immediate"]))
            .finish();
    }

    pub fn resume(&self) {
        let options =
            format!("-c listen_addresses=127.0.0.1 -c unix_socket_directories= -p {}", self.port);
        let start = || {
            Background::start(
                self.command(&["pg_ctl", "start", "-D", "data", "-l", "log", "-o", &options]),
            )
            .finish()
        };
        eventually("PostgreSQL start", || (start().code == 0).then_some(()));
    }

    /// It refuses to run as root.
    fn command(&self, argv: &[&str]) -> Command {
        match rustix::process::getuid().is_root() {
            true => self.home.program(
                "setpriv",
                &[&["--reuid=65534", "--regid=65534", "--clear-groups"], argv].concat(),
            ),
            false => self.home.program(argv[0], &argv[1..]),
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
