//! `yeanay serve`.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use rustix::process::{Resource, Rlimit, Signal};
use serde_json::json;

use super::args::Serve;
use super::config::ConfigFile;
use super::home::Home;
use super::mirroring::Mirroring;
use super::output::Exit;
use crate::model::Invalid;
use crate::queue::{Browse as _, Engine, View};
use crate::server::{Listener, Server, Tls, log};
use crate::signals::Endings;

pub async fn run(home: &Home, options: Serve) -> Result<Exit> {
    let Serve { listen, socket, tls_cert, tls_key, behind_proxy, database } = options;
    let tls = tls_cert
        .zip(tls_key)
        .map(|(certificate, key)| Tls::read(&certificate, &key))
        .transpose()?;
    if tls.is_none() && !behind_proxy && !listen.ip().is_loopback() {
        return Err(Invalid(format!(
            "on {listen}, tokens and actions would cross the network unencrypted; give --tls-cert and --tls-key, or --behind-proxy if a proxy provides TLS"
        ))
        .into());
    }
    let (config, mut endings) = (home.config()?, Endings::listen()?);
    let engine = home.open_database(&database).await?;
    expect_policy(home, &engine).await?;
    let webhooks = home.config_file().webhooks(&engine.policy()?.group_names())?;
    // Each waiting agent is a connection.
    let files = rustix::process::getrlimit(Resource::Nofile);
    let _ =
        rustix::process::setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let listener =
        Listener::bind(listen, tls).with_context(|| format!("{listen} cannot be listened on"))?;
    let local = socket
        .map(|path| {
            Listener::bind_local(&path)
                .with_context(|| format!("{} cannot be listened on", path.display()))
        })
        .transpose()?;
    crate::platform::guard_memory();
    crate::platform::use_small_pages();
    let server = Server::new(&engine, config.server).await?;
    let signals = async {
        while endings.next().await == Signal::HUP {
            server.reload_policy();
        }
        log::info("stopping", json!({}));
        server.stop();
        Ok(())
    };
    let leading = tokio::spawn(lead(server.clone(), home.config_file()));
    let serving = server.run([listener].into_iter().chain(local).collect(), webhooks);
    let served = tokio::try_join!(serving, signals);
    server.stop();
    let _ = leading.await;
    server.resign().await;
    engine.close().await;
    log::flush();
    served?;
    Ok(Exit::DONE)
}

/// A server that looks for its policy in the wrong place would let anyone decide anything.
async fn expect_policy(home: &Home, engine: &Engine) -> Result<()> {
    if engine.policy()?.digest().is_some() {
        return Ok(());
    }
    for view in [View::Pending, View::History] {
        if engine
            .list(view, Default::default(), None)
            .await?
            .iter()
            .any(|row| row.proposal.ruling.policy_digest.is_some())
        {
            let path = home.policy_path();
            let problem = format!(
                "there is no {}, though this queue has had a policy; put it there, or write `actions: {{}}` in it",
                path.display()
            );
            return Err(Invalid(problem).into());
        }
    }
    Ok(())
}

/// Mirrors the backends and keeps to the retention, whenever this is the server that leads.
async fn lead(server: Arc<Server>, file: ConfigFile) {
    let mut leads = server.leads.subscribe();
    loop {
        tokio::select! {
            biased;
            () = server.stopped() => return,
            _ = leads.wait_for(|leads| *leads) => {}
        }
        let config = match file.read() {
            Ok(config) => config,
            Err(problem) => {
                server.trouble("config", Some(format!("backends are not mirrored: {problem}")));
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                continue;
            }
        };
        server.trouble("config", None);
        let mut mirroring = Mirroring::start(file.clone(), config, server.engine.clone());
        let report = async {
            loop {
                server.own_backends.send_replace(mirroring.health.borrow_and_update().clone());
                if mirroring.health.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        };
        tokio::select! {
            () = report => {}
            () = server.stopped() => {}
            _ = leads.wait_for(|leads| !*leads) => {}
        }
        mirroring.finish().await;
    }
}
