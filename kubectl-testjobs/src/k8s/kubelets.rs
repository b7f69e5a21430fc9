//! A new node, as on EKS, runs pods before its kubelet has the certificate to serve their logs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// The wait is for each kubelet and not for each request, since some kubelets never get a certificate.
const CERTIFICATE_WAIT: Duration = Duration::from_mins(2);

/// After this long with no refusal, a kubelet's address may be that of another new node.
const FORGET_AFTER: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct NewKubelets {
    /// The first and the latest refusal by each kubelet that has no certificate, by its address.
    refusals: Mutex<HashMap<String, (Instant, Instant)>>,
    no_wait_guards: AtomicUsize,
}

/// No kubelet is waited for while this guard lives.
pub struct NoWaitGuard<'a>(&'a NewKubelets);

impl Drop for NoWaitGuard<'_> {
    fn drop(&mut self) {
        self.0.no_wait_guards.fetch_sub(1, Relaxed);
    }
}

impl NewKubelets {
    pub fn stop_waiting(&self) -> NoWaitGuard<'_> {
        self.no_wait_guards.fetch_add(1, Relaxed);
        NoWaitGuard(self)
    }

    /// Whether the API server's `message` is of a kubelet whose certificate is still worth waiting for.
    pub(super) fn may_recover(&self, message: &str) -> bool {
        if !message.contains("remote error: tls: internal error") {
            return false;
        }
        let (address, now) = (message.split('/').nth(2).unwrap_or_default(), Instant::now());
        let mut all = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|_, (_, latest)| now - *latest < FORGET_AFTER);
        let (first, latest) = all.entry(address.to_owned()).or_insert((now, now));
        *latest = now;
        now - *first < CERTIFICATE_WAIT && self.no_wait_guards.load(Relaxed) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_kubelet_is_waited_for_once_unless_waiting_is_stopped() {
        let kubelets = NewKubelets::default();
        let waits = |node, pod| {
            kubelets.may_recover(&format!(
                r#"Get "https://{node}:10250/containerLogs/ci/{pod}/test": remote error: tls: internal error"#
            ))
        };
        assert!(waits("old", "a") && !kubelets.may_recover("pods \"a\" not found"));
        tokio::time::sleep(CERTIFICATE_WAIT).await;
        assert!(!waits("old", "b") && waits("new", "c"));
        tokio::time::sleep(FORGET_AFTER).await;
        assert!(waits("old", "d"));
        let guard = kubelets.stop_waiting();
        assert!(!waits("old", "e") && !waits("unknown", "f"));
        drop(guard);
        assert!(waits("old", "g"));
    }
}
