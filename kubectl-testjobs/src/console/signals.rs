//! Handles SIGINT and SIGTERM. Either signal ends the process at once, unless a [`Signals`] defers
//! it.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use tokio::sync::watch;

use crate::model::Exit;

/// The number of [`Signals`] that currently defer signals.
static DEFERRALS: AtomicUsize = AtomicUsize::new(0);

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

/// Spawns the task that ends the process at a signal. The task runs on another thread, since the
/// main thread may be computing, or blocked on a pipe.
pub fn exit_unless_deferred() -> io::Result<()> {
    let mut listener = Listener::new()?;
    tokio::spawn(async move {
        loop {
            let exit = listener.next().await;
            if DEFERRALS.load(Ordering::SeqCst) == 0 {
                std::process::exit(exit as i32);
            }
        }
    });
    Ok(())
}

/// While this value exists, a signal does not end the process, but waits to be read from here.
pub struct Signals {
    listener: Listener,
    /// A condition that counts as one SIGINT when it becomes true.
    pub also: Option<watch::Receiver<bool>>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let listener = Listener::new()?;
        DEFERRALS.fetch_add(1, Ordering::SeqCst);
        Ok(Self { listener, also: None })
    }

    /// Waits for a signal, and returns the exit code for it. The future is cancel safe.
    pub async fn next(&mut self) -> Exit {
        let Some(also) = &mut self.also else { return self.listener.next().await };
        let exit = tokio::select! {
            exit = self.listener.next() => exit,
            true = also.wait_for(|&it| it).map(|it| it.is_ok()) => Exit::Interrupted,
        };
        self.also = None;
        exit
    }

    /// Runs `work`, or drops it and returns an error if a signal arrives first.
    pub async fn abort<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            exit = self.next() => Err(stopped_by(exit)),
            result = work => result,
        }
    }

    /// Lets a signal end the process during `work`, which must leave nothing to clean up.
    pub fn interruptible<T>(&mut self, work: impl FnOnce() -> T) -> anyhow::Result<T> {
        DEFERRALS.fetch_sub(1, Ordering::SeqCst);
        let result = self.next().now_or_never().map_or_else(|| Ok(work()), |e| Err(stopped_by(e)));
        DEFERRALS.fetch_add(1, Ordering::SeqCst);
        result
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        DEFERRALS.fetch_sub(1, Ordering::SeqCst);
    }
}

/// The error for work that was cut short by the signal with this exit code.
pub fn stopped_by(exit: Exit) -> anyhow::Error {
    exit.because(if exit == Exit::Terminated { "stopped by SIGTERM" } else { "stopped by Ctrl-C" })
}
