//! The user's terminal and standard input, for a program that runs in a pod.

use std::io::{self, IsTerminal, Read};

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use tokio::sync::mpsc;

/// Whether the user is at a terminal, and no pipe is in the way.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// The terminal's columns and rows.
pub fn size() -> Option<(u16, u16)> {
    crossterm::terminal::size().ok()
}

/// While this value exists, every key is passed on as it is typed, Ctrl-C included.
pub struct RawMode(());

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        enable_raw_mode().map(Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        _ = disable_raw_mode();
    }
}

/// Standard input, up to its end. A read cannot be cancelled, so it has a thread that the process
/// does not wait for.
pub fn input() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 32 << 10];
        while let Ok(size @ 1..) = io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer[..size].to_vec()).is_ok()
        {}
    });
    receiver
}
