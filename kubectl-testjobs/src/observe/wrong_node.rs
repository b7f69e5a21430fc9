//! Tells a node that cannot run a run's image from a test that fails.
//!
//! A node may report any digest that it has for an image, and the run is pinned to that digest. With CRI-O,
//! it can be the digest of one architecture's image. With containerd, it can be that of an earlier
//! build with the same content, which the registry has since dropped.

use std::sync::LazyLock;

use regex::Regex;

use super::obstacle::is_missing_image;
use crate::model::{Cause, End, Reason};

/// The whole log of a container whose program the kernel refused, in the words of runc, of runc
/// before 1.1, and of crun.
static REFUSED: LazyLock<Regex> = LazyLock::new(|| {
    let start = r#"exec |standard_init_linux\.go:\d+: exec |\{"msg":"exec container process "#;
    Regex::new(&format!(r"\A({start}).*[Ee]xec format error.*\n?\z")).expect("a valid pattern")
});

/// Why another node may do better than the one on which a pod came to `end`. `pinned` is the digest that the
/// run has chosen. `log` is the end of the pod's log, if the digest may be another architecture's.
pub fn wrong_node(end: &End, pinned: Option<&str>, log: Option<&str>) -> Option<Cause> {
    match end {
        End::CannotStart(cause) if cause.reason == Reason::WrongPlatform => Some(cause.clone()),
        End::CannotStart(Cause { reason: Reason::ImagePull, message }) => {
            let digest = pinned.filter(|it| message.contains(it) && is_missing_image(message))?;
            let message = format!(
                "the registry no longer has {digest}, which a node gave as the digest of the run's image, \
                 so only nodes with a copy can run it. To use all nodes, give the image's current \
                 digest in --image: {message}"
            );
            Some(Cause::new(Reason::ImagePull, message))
        }
        End::Exited(1..) | End::CannotStart(Cause { reason: Reason::InitFailed, .. }) => {
            let (digest, log) = pinned.zip(log.filter(|log| REFUSED.is_match(log)))?;
            let message = format!(
                "{}. Either the image {digest} is for another architecture than this node's, which a \
                 nodeSelector for kubernetes.io/arch avoids, or the program is a script with no #! line",
                log.trim_end()
            );
            Some(Cause::new(Reason::WrongPlatform, message))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PINNED: Option<&str> = Some("sha256:a");

    #[test]
    fn only_the_runtimes_own_refusal_of_a_pinned_image_blames_the_node() {
        let blames_node = |pinned, log| wrong_node(&End::Exited(1), pinned, Some(log)).is_some();
        for log in [
            "exec /bin/sh: exec format error\n",
            "standard_init_linux.go:228: exec user process caused: exec format error\n",
            "exec container process `/bin/sh`: Exec format error\n",
            r#"{"msg":"exec container process `/bin/sh`: Exec format error","level":"error"}"#,
        ] {
            assert!(blames_node(PINNED, log) && !blames_node(None, log), "{log}");
        }
        for log in [
            "",
            "sh: 1: ./tool: Exec format error\n",
            "starting\nexec /bin/sh: exec format error\n",
            "exec /bin/sh: exec format error\nFAILED\n",
        ] {
            assert!(!blames_node(PINNED, log), "{log}");
        }
    }

    #[test]
    fn only_a_pinned_digest_that_the_registry_lacks_rules_a_node_out() {
        let rules_out = |message: &str| {
            let end = End::CannotStart(Cause::new(Reason::ImagePull, message));
            wrong_node(&end, PINNED, None).is_some()
        };
        assert!(rules_out("r.example/shop@sha256:a: not found"));
        assert!(rules_out("reading manifest sha256:a in r.example/shop: manifest unknown"));
        assert!(!rules_out("r.example/sidecar:1: not found"));
        assert!(!rules_out("r.example/shop@sha256:a: connection refused"));
    }
}
