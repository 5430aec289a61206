//! The proxy: an HTTP server on loopback that passes calls on, and hands over each one that has ended.
//!
//! It runs on one thread of its own, which only moves bytes. Whatever parses a body is elsewhere.

mod call;
mod forward;
mod routes;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, io};

pub(crate) use call::{Applied, Ended};
use forward::Forwarder;
pub(crate) use forward::{Hooks, Rewrite};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use routes::Routes;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};

use crate::error::{Error, Result};

/// How long calls that are under way may go on, once the proxy is told to stop.
const LAST_CALLS: Duration = Duration::from_secs(1);
/// Accepting fails while the process is out of file descriptors, and soon works again.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Proxy {
    pub address: SocketAddr,
    /// The variables that send clients here.
    pub variables: Vec<(&'static str, String)>,
    /// Where calls go, if not to their vendors.
    pub remarks: Vec<String>,
    /// Dropping it stops the proxy.
    keep_going: oneshot::Sender<Infallible>,
    thread: JoinHandle<()>,
}

impl Proxy {
    /// Port 0 is any that is free.
    pub fn start(port: u16, upstream: Option<&str>, hooks: Hooks) -> Result<Proxy> {
        let cannot =
            |cause: io::Error| Error::Invalid(format!("cannot listen on port {port}: {cause}"));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(cannot)?;
        let listen = || {
            let _inside = runtime.enter();
            let socket = tokio::net::TcpSocket::new_v4()?;
            // On Windows this would let another program take the port over.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
            socket.listen(1_024)
        };
        let listener = listen().map_err(cannot)?;
        let address = listener.local_addr().map_err(cannot)?;
        let routes = Routes::new(upstream, |name| env::var(name).ok(), address)?;
        let variables = routes.variables.clone();
        let remarks = routes.remarks();
        let (calls, _) = watch::channel(());
        let forwarder = Arc::new(Forwarder::new(routes, hooks, calls.clone())?);
        let (keep_going, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            runtime.block_on(async {
                let accepting = tokio::spawn(accept(listener, forwarder));
                let _ = stopped.await;
                accepting.abort();
                let _ = tokio::time::timeout(LAST_CALLS, calls.closed()).await;
            });
            // This drops the calls that are still under way, and so hands them over as they stand.
            runtime.shutdown_timeout(LAST_CALLS);
        });
        Ok(Proxy {
            address,
            variables,
            remarks,
            keep_going,
            thread,
        })
    }

    /// Returns when every call has been handed over, and the hooks have been dropped.
    pub fn stop(self) {
        drop(self.keep_going);
        let _ = self.thread.join();
    }
}

async fn accept(listener: TcpListener, forwarder: Arc<Forwarder>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        // Without this, each small event of a stream would wait for the last to be acknowledged.
        let _ = stream.set_nodelay(true);
        let forwarder = forwarder.clone();
        let service = service_fn(move |request| {
            let forwarder = forwarder.clone();
            async move { Ok::<_, Infallible>(forwarder.answer(request).await) }
        });
        let mut server = http1::Builder::new();
        server.auto_date_header(false);
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}
