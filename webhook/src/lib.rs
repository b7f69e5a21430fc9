//! The admission webhook, which applies the policy of `testjobs-common` to every client's test
//! Jobs.

mod admit;
mod certs;
mod config;
mod metrics;
mod review;
mod routes;
mod server;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::config::Config;
use self::routes::App;
use self::server::Server;

/// Serves until a signal arrives, and then drains. A second signal ends the process at once.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let policy = config.policy()?;
    if config.check {
        return Ok(());
    }
    // Libraries log at most warnings whatever the setting, because their debug events can quote the
    // Secret.
    let filter = Targets::new()
        .with_default(config.log_level.min(tracing::Level::WARN))
        .with_target(module_path!(), config.log_level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    tracing_subscriber::registry().with(json).with(filter).init();

    let mut signals = Signals::listen()?;
    let app = Arc::new(App::new(policy));
    let provider = certs::Provider::new(config.tls_dir)?;
    let tls = app.certificate.acceptor()?;
    let reviews = Server::bind(config.listen, routes::reviews(&app), Some(tls)).await?;
    let probes = Server::bind(config.metrics_listen, routes::probes(&app), None).await?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        mode = ?app.policy.mode,
        listen = %reviews.address()?,
        metrics_listen = %probes.address()?,
        "listening"
    );
    tokio::spawn(provider.keep_current(app.certificate.clone(), app.metrics.clone()));
    tokio::spawn(probes.serve_until(std::future::pending()));
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = tokio::spawn(reviews.serve_until(async { _ = stopped.await }));

    signals.next().await;
    info!(seconds = config.drain_seconds, "draining");
    app.drain();
    let finish = async {
        tokio::time::sleep(Duration::from_secs(config.drain_seconds)).await;
        drop(stop);
        serving.await
    };
    // Either branch ends the process, so cancelling the other future is safe.
    tokio::select! {
        served = finish => served.context("the server failed")?,
        () = signals.next() => bail!("stopped by a second signal"),
    }
    info!("stopped");
    Ok(())
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn listen() -> std::io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        // `recv` is cancel safe.
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
