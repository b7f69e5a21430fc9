//! SIGINT and SIGTERM. Either ends the process at once, unless a [`Signals`] holds it back.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use tokio::sync::watch;

use crate::model::Exit;

/// How many [`Signals`] hold signals back.
static HOLDS: AtomicUsize = AtomicUsize::new(0);

#[cfg(unix)]
struct Listener {
    interrupt: Signal,
    terminate: Signal,
}

#[cfg(windows)]
struct Listener {
    interrupt: CtrlC,
    terminate: CtrlBreak,
}

impl Listener {
    #[cfg(windows)]
    fn new() -> io::Result<Self> {
        Ok(Self { interrupt: ctrl_c()?, terminate: ctrl_break()? })
    }

    #[cfg(unix)]
    fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
        }
    }
}

/// Acts from another thread, since the main one may be computing, or blocked on a pipe.
pub fn exit_unless_held() -> io::Result<()> {
    let mut listener = Listener::new()?;
    tokio::spawn(async move {
        loop {
            let exit = listener.next().await;
            if HOLDS.load(Ordering::SeqCst) == 0 {
                std::process::exit(exit as i32);
            }
        }
    });
    Ok(())
}

/// While it exists, neither signal ends the process: each waits here.
pub struct Signals {
    listener: Listener,
    /// Counts as one SIGINT once it is true.
    pub also: Option<watch::Receiver<bool>>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let listener = Listener::new()?;
        HOLDS.fetch_add(1, Ordering::SeqCst);
        Ok(Self { listener, also: None })
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Exit {
        let Some(also) = &mut self.also else { return self.listener.next().await };
        let exit = tokio::select! {
            exit = self.listener.next() => exit,
            true = also.wait_for(|&it| it).map(|it| it.is_ok()) => Exit::Interrupted,
        };
        self.also = None;
        exit
    }

    /// Drops `work` at a signal.
    pub async fn abort<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            exit = self.next() => Err(stopped(exit)),
            result = work => result,
        }
    }

    /// Lets a signal end the process during `work`, which must leave nothing to clean up.
    pub fn unheld<T>(&mut self, work: impl FnOnce() -> T) -> anyhow::Result<T> {
        HOLDS.fetch_sub(1, Ordering::SeqCst);
        let result = self.next().now_or_never().map_or_else(|| Ok(work()), |e| Err(stopped(e)));
        HOLDS.fetch_add(1, Ordering::SeqCst);
        result
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        HOLDS.fetch_sub(1, Ordering::SeqCst);
    }
}

fn stopped(exit: Exit) -> anyhow::Error {
    exit.because("stopped by a signal")
}
