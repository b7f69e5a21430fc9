//! Pins each image tag to one digest for the length of a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reason::{Cause, Reason};

/// The pinned digest of each image, keyed by the image's name as the user wrote it. An image that
/// did not come from a registry has no digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests(pub BTreeMap<String, String>);

/// A change to the run's later Jobs, based on what earlier pods have shown about an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Adjustment {
    /// Ask for the image by this digest.
    Pin { image: String, digest: String },
    /// Use a node's copy of the pinned image whatever the pull policy, since the registry has dropped it.
    UseCopy { image: String },
    /// Keep the image's pods off this node, which cannot run the image.
    AvoidNode { image: String, node: String },
}

/// The pull policy for an image that could not be pinned before the run, if the user has set no
/// policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
}

impl Digests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Pins the image `pulled` to the digest in a pod's `imageID`. Returns the digest if the image
    /// was not pinned before. `pulled` is `None` for an image that nodes may not pull.
    pub fn learn(&mut self, pulled: Option<&str>, image_id: Option<&str>) -> Option<String> {
        let image = pulled?;
        let (name, digest) = image_id?.trim_start_matches("docker-pullable://").split_once('@')?;
        // A digest under another repository's name cannot be pulled. kind gives such names to the
        // images that it loads.
        let is_new = !self.0.contains_key(image) && repository(name) == repository(image);
        is_new.then(|| self.0.entry(image.into()).or_insert(digest.to_owned()).clone())
    }

    /// Why the result of a pod with this `imageID` does not count, if the pod's digest is not the
    /// pinned one.
    pub fn objection(&self, image: &str, image_id: Option<&str>) -> Option<Cause> {
        let (digest, found) = (self.0.get(image)?, image_id?);
        (found.rsplit_once('@').is_none_or(|(_, own)| own != digest)).then(|| {
            Cause::new(
                Reason::ImageChanged,
                format!("its pod got the image {found}, but the run is pinned to {digest}"),
            )
        })
    }

    pub fn adjustments(&self) -> impl Iterator<Item = Adjustment> {
        let pins = self.0.clone().into_iter();
        pins.map(|(image, digest)| Adjustment::Pin { image, digest })
    }
}

/// Whether the image's name has a registry's host and no digest. `localhost/` with no port is not a
/// registry: it is the prefix of images that were loaded directly into a node.
pub fn is_registry_tag(image: &str) -> bool {
    !image.contains('@') && image.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']))
}

/// An image's name without its tag or digest.
pub fn untagged(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
}

/// An image's repository, normalised so that all ways to write a Docker Hub name are equal.
fn repository(image: &str) -> &str {
    let name = untagged(image);
    let name =
        name.strip_prefix("docker.io/").or(name.strip_prefix("index.docker.io/")).unwrap_or(name);
    name.strip_prefix("library/").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_digest_that_the_images_own_registry_has_is_taken() {
        for (image, image_id, taken) in [
            ("reg:5000/shop:42", "reg:5000/shop@sha256:a", true),
            ("reg:5000/shop", "reg:5000/shop@sha256:a", true),
            ("python:3", "docker.io/library/python@sha256:a", true),
            ("index.docker.io/acme/shop:1", "docker-pullable://acme/shop@sha256:a", true),
            ("shop:1@sha256:a", "docker.io/library/shop@sha256:a", true),
            ("shop:1", "sha256:a", false),
            ("shop:1", "docker://sha256:a", false),
            ("shop:1", "docker.io/library/import-2026-01-01@sha256:a", false),
            ("reg/shop:1", "mirror/shop@sha256:a", false),
        ] {
            let learnt = Digests::default().learn(Some(image), Some(image_id));
            assert_eq!(learnt.as_deref(), taken.then_some("sha256:a"), "{image} {image_id}");
        }
    }

    #[test]
    fn only_a_tag_with_a_registrys_host_is_pulled_anew() {
        for image in ["ghcr.io/a/shop:1", "docker.io/library/python", "localhost:5000/shop:1"] {
            assert!(is_registry_tag(image), "{image}");
        }
        for image in ["shop:1.2", "a/shop:1", "localhost/shop:1", "ghcr.io/shop:1@sha256:a"] {
            assert!(!is_registry_tag(image), "{image}");
        }
    }

    #[test]
    fn the_first_digest_is_pinned_and_any_other_is_rejected() {
        let mut digests = Digests::default();
        assert_eq!(digests.objection("shop:1", Some("shop@sha256:b")), None);
        digests.learn(Some("shop:1"), Some("shop@sha256:a"));
        assert_eq!(digests.learn(Some("shop:1"), Some("shop@sha256:b")), None);
        let objects = |image_id| digests.objection("shop:1", Some(image_id)).is_some();
        assert_eq!(
            ["shop@sha256:a", "shop@sha256:b", "sha256:a"].map(objects),
            [false, true, true]
        );
    }
}
