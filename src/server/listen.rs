//! Accepts connections, with or without TLS, and lets them finish when the server stops.

use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use axum::{Extension, Router};
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener};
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

pub enum Listener {
    Network(TcpListener, Option<Tls>),
    Local(UnixListener, PathBuf),
}

/// The id and user of the process at the other end of a local socket.
#[derive(Clone, Copy)]
pub struct LocalProcess(pub (u32, u32));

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
        Ok(Self::Network(socket.listen(4096)?, tls))
    }

    /// Any user may connect, as on loopback; it is the token that lets them in.
    pub fn bind_local(path: &Path) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
            fs::remove_file(path)?;
        }
        let socket = UnixListener::bind(path)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o666))?;
        Ok(Self::Local(socket, std::path::absolute(path)?))
    }

    pub fn url(&self) -> Option<String> {
        Some(match self {
            Self::Network(socket, tls) => format!(
                "http{}://{}",
                if tls.is_some() { "s" } else { "" },
                socket.local_addr().ok()?
            ),
            Self::Local(_, path) => {
                format!("unix://{}", url::Url::from_file_path(path).ok()?.path())
            }
        })
    }

    /// The next connection's whole conversation.
    async fn accept(
        &self,
        router: &Router,
        stopping: watch::Receiver<bool>,
    ) -> io::Result<BoxFuture<'static, ()>> {
        Ok(match self {
            Self::Network(socket, tls) => {
                let ((stream, _), router) = (socket.accept().await?, router.clone());
                let _ = stream.set_nodelay(true);
                let Some(Tls(tls)) = tls.clone() else {
                    return Ok(Box::pin(converse(stream, router, stopping)));
                };
                Box::pin(async move {
                    if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await
                    {
                        converse(stream, router, stopping).await;
                    }
                })
            }
            Self::Local(socket, _) => {
                let (stream, _) = socket.accept().await?;
                let peer = stream.peer_cred()?;
                let process = LocalProcess((peer.pid().unwrap_or(0) as u32, peer.uid()));
                Box::pin(converse(stream, router.clone().layer(Extension(process)), stopping))
            }
        })
    }

    pub(super) async fn serve(self, router: Router, mut stopping: watch::Receiver<bool>) {
        let (mut connections, for_each) = (JoinSet::new(), stopping.clone());
        loop {
            let accepted = tokio::select! {
                accepted = self.accept(&router, for_each.clone()) => accepted,
                Some(_) = connections.join_next() => continue,
                _ = stopping.wait_for(|stopping| *stopping) => break,
            };
            match accepted {
                Ok(conversation) => drop(connections.spawn(conversation)),
                Err(error) => {
                    log::error(
                        "a connection was not accepted",
                        json!({"error": error.to_string()}),
                    );
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(self);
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
