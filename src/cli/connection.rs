//! Which queue a command works on: the local one, or a server's. It never falls back from one to the other.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::args::Database;
use super::home::{Home, file_error, user, variable};
use crate::model::Invalid;
use crate::model::team::Token;
use crate::net;
use crate::queue::api::{Attach, Call as _, GetStatus};
use crate::queue::{Client, Engine, Error, Member, Merged, Queue, Review as _, TokenSource};

pub const URL: &str = "YEANAY_URL";
pub const TOKEN: &str = "YEANAY_TOKEN";

/// A server that was named in place of the local queue.
pub struct Named {
    pub url: String,
    pub token_file: Option<PathBuf>,
    /// A gate that an agent starts must not reach for a person's token in the keyring.
    pub may_use_login: bool,
}

#[derive(Clone)]
pub enum Connection {
    Local(Engine),
    Server(Client, Proof),
}

#[derive(Clone, Copy)]
pub enum Proof {
    GivenToken,
    /// A person's, which any of their processes can use.
    StoredLogin,
}

impl Connection {
    pub fn queue(&self) -> &dyn Queue {
        match self {
            Self::Local(engine) => engine,
            Self::Server(client, _) => client,
        }
    }

    pub fn member(&self) -> Member {
        match self {
            Self::Local(engine) => Member { queue: Arc::new(engine.clone()), server: None },
            Self::Server(client, _) => client.clone().into(),
        }
    }

    pub fn merged_with(&self, servers: Vec<Client>) -> Merged {
        Merged::new(
            [self.member()].into_iter().chain(servers.into_iter().map(Member::from)).collect(),
        )
    }

    /// Whether an agent that shares this user's account could be the one who is deciding.
    pub fn is_ambient(&self) -> bool {
        !matches!(self, Self::Server(_, Proof::GivenToken))
    }

    /// Refuses a token that can decide, for a gate that an agent starts.
    pub async fn expect_harmless(&self) -> Result<()> {
        if let Self::Server(client, _) = self {
            client.call("", &GetStatus {}).await?.token.expect_harmless()?;
        }
        Ok(())
    }

    /// So that a check does not run for an hour before its result is refused.
    pub async fn expect_attester(&self) -> Result<()> {
        let Self::Server(client, _) = self else { return Ok(()) };
        let Token { name, role, .. } = client.call("", &GetStatus {}).await?.token;
        if Attach::ROUTE.roles.contains(&role) {
            return Ok(());
        }
        Err(Error::Forbidden(format!(
            "the token of {name} has the role {role}, which cannot attach a check; make one with `yeanay token create NAME --role attester`"
        ))
        .into())
    }

    pub async fn close(&self) {
        if let Self::Local(engine) = self {
            engine.close().await;
        }
    }
}

impl Home {
    pub async fn open_queue(&self) -> Result<Connection> {
        Ok(match self.named_server()? {
            Some(server) => server,
            None => Connection::Local(self.open_local().await?),
        })
    }

    pub async fn open_local(&self) -> Result<Engine> {
        Ok(Engine::open(&self.data, self.policy()?, &user()).await?)
    }

    /// For `stats` and `audit`, which on a server's host must not answer from an unused SQLite file.
    pub async fn open_records(&self) -> Result<Connection> {
        match Database::from_environment() {
            database if database.url.is_some() && self.server.is_none() => {
                self.open_team(&database).await
            }
            _ => self.open_queue().await,
        }
    }

    /// The database that is named, or else the server, or else this host's own file.
    pub async fn open_team(&self, database: &Database) -> Result<Connection> {
        Ok(match database.url.is_none().then(|| self.named_server()).transpose()?.flatten() {
            Some(server) => server,
            None => Connection::Local(self.open_database(database).await?),
        })
    }

    /// As [`Home::open_team`], but a reviewer's only server needs no naming.
    pub async fn open_vault(&self, database: &Database) -> Result<Connection> {
        let is_named = database.url.is_some() || self.server.is_some();
        match if is_named { Vec::new() } else { self.config()?.servers()? }.as_slice() {
            [] => self.open_team(database).await,
            [only] => Ok(Connection::Server(only.clone(), Proof::StoredLogin)),
            _ => Err(Invalid(format!(
                "config.toml has several servers; set {URL} to the url of one"
            ))
            .into()),
        }
    }

    /// The database itself, and never a server that the environment names.
    pub async fn open_database(&self, database: &Database) -> Result<Engine> {
        let policy = self.policy()?.pinned();
        Ok(match &database.url {
            Some(url) => Engine::connect(url.parse()?, policy, &user()).await?,
            None => Engine::open(&self.data, policy, &user()).await?,
        })
    }

    /// A proposer that has a token and no url has lost the url, and must not get the local queue's policy.
    pub fn expect_url_with_token(&self) -> Result<(), Invalid> {
        match self.server.is_none() && variable(TOKEN).is_some() {
            true => Err(Invalid(format!(
                "{TOKEN} is set and {URL} is not; set both for a server, or neither for the local queue"
            ))),
            false => Ok(()),
        }
    }

    pub fn named_server(&self) -> Result<Option<Connection>> {
        let Some(named) = &self.server else { return Ok(None) };
        let at_url = |Invalid(problem)| Invalid(format!("the server in {URL} or --url: {problem}"));
        let socket = url::Url::parse(named.url.trim()).ok().filter(|url| url.scheme() == "unix");
        let url = socket.map_or_else(|| net::web_address(&named.url), Ok).map_err(at_url)?;
        if let Some(token) = named.token()? {
            let source: TokenSource = Arc::new(move || Ok(token.clone()));
            return Ok(Some(Connection::Server(
                Client::new(None, url, source).map_err(at_url)?,
                Proof::GivenToken,
            )));
        }
        let servers = if named.may_use_login { self.config()?.servers()? } else { Vec::new() };
        let known = servers.into_iter().find(|server| *server.url() == url).ok_or_else(|| {
            Invalid(format!("{URL} or --url names a server, and there is no token for it; set {TOKEN}, or add it with `yeanay backend add` and log in"))
        })?;
        Ok(Some(Connection::Server(known, Proof::StoredLogin)))
    }

    /// The servers in `config.toml`, which join the local queue.
    pub fn other_servers(&self, connection: &Connection) -> Result<Vec<Client>, Invalid> {
        match connection {
            Connection::Local(_) => self.config()?.servers(),
            Connection::Server(..) => Ok(Vec::new()),
        }
    }

    /// The queue that has a proposal, among this one and those that join it.
    pub async fn locate(&self, connection: &Connection, id: &str) -> Result<Connection> {
        let Connection::Local(local) = connection else { return Ok(connection.clone()) };
        let is_here = match local.proposal(id).await {
            Ok(proposal) => proposal.id == id,
            Err(Error::NotFound(_)) => false,
            Err(error) => return Err(error.into()),
        };
        let servers = if is_here { Vec::new() } else { self.other_servers(connection)? };
        let all = connection.merged_with(servers);
        let server = all.locate(id).await?.0.server.clone();
        Ok(server
            .map_or(connection.clone(), |server| Connection::Server(server, Proof::StoredLogin)))
    }
}

impl Named {
    pub fn from_environment(may_use_login: bool) -> Option<Self> {
        Some(Self {
            url: variable(URL)?.to_string_lossy().into_owned(),
            token_file: None,
            may_use_login,
        })
    }

    pub fn token(&self) -> Result<Option<String>, Invalid> {
        match &self.token_file {
            Some(path) => {
                std::fs::read_to_string(path).map(Some).map_err(|error| file_error(path, &error))
            }
            None => Ok(variable(TOKEN).map(|token| token.to_string_lossy().into_owned())),
        }
    }
}
