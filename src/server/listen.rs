//! Accepts connections, with or without TLS, and lets them finish when the server stops.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject as _;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::log;
use crate::model::Invalid;

/// For a handshake, for a request's headers, and between requests.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_GOODBYE: Duration = Duration::from_secs(10);

pub struct Listener {
    socket: TcpListener,
    tls: Option<Tls>,
}

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, Invalid> {
        let unusable = |path: &Path, what: &str, error: &dyn std::fmt::Display| {
            Invalid(format!("{} is not {what} in PEM form: {error}", path.display()))
        };
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain = chain.map_err(|error| unusable(certificate, "a certificate chain", &error))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| unusable(key, "a private key", &error))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
        let config =
            config.map_err(|error| unusable(certificate, "the certificate of that key", &error))?;
        Ok(Self(Arc::new(config).into()))
    }
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<Tls>) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(4096)?, tls })
    }

    pub fn url(&self) -> Option<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        self.socket.local_addr().ok().map(|address| format!("{scheme}://{address}"))
    }

    pub(super) async fn serve(self, router: Router, mut stopping: watch::Receiver<bool>) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                _ = stopping.wait_for(|stopping| *stopping) => break,
            };
            let Ok((stream, _)) = accepted.inspect_err(|error| {
                log::error("a connection was not accepted", json!({"error": error.to_string()}))
            }) else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let (router, stopping) = (router.clone(), stopping.clone());
            match self.tls.clone() {
                None => connections.spawn(converse(stream, router, stopping)),
                Some(Tls(tls)) => connections.spawn(async move {
                    if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await
                    {
                        converse(stream, router, stopping).await;
                    }
                }),
            };
        }
        drop(self.socket);
        let all_done = async { while connections.join_next().await.is_some() {} };
        let _ = tokio::time::timeout(LONGEST_GOODBYE, all_done).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_buf_size(64 << 10)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = &mut connection => return,
        _ = stopping.wait_for(|stopping| *stopping) => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = connection.await;
}
