//! Which digest a tag stands for in one run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reason::{Cause, Reason};

/// By image, as the user named it. An image that no registry served has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests(pub BTreeMap<String, String>);

/// What the run's later Jobs get, by what its pods have shown of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Adjustment {
    Pin { image: String, digest: String },
    AvoidNode { image: String, node: String },
}

impl Digests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the digest in a pod's `imageID` for an image that nodes may pull, and returns it if that had none.
    pub fn learn(&mut self, pulled: Option<&str>, image_id: Option<&str>) -> Option<String> {
        let image = pulled?;
        let (name, digest) = image_id?.trim_start_matches("docker-pullable://").split_once('@')?;
        // Under another name, as kind gives to what it loads, no node could be asked for it.
        let is_new = !self.0.contains_key(image) && repository(name) == repository(image);
        is_new.then(|| self.0.entry(image.into()).or_insert(digest.to_owned()).clone())
    }

    /// Why a pod with this `imageID` does not count.
    pub fn objection(&self, image: &str, image_id: Option<&str>) -> Option<Cause> {
        let (digest, found) = (self.0.get(image)?, image_id?);
        (found.rsplit_once('@').is_none_or(|(_, own)| own != digest)).then(|| {
            Cause::new(
                Reason::ImageChanged,
                format!("its pod got {found}, and the run tests {digest}"),
            )
        })
    }

    pub fn adjustments(&self) -> impl Iterator<Item = Adjustment> {
        let pins = self.0.clone().into_iter();
        pins.map(|(image, digest)| Adjustment::Pin { image, digest })
    }
}

/// An image's name without its tag or digest.
pub fn untagged(image: &str) -> &str {
    let name = image.split('@').next().unwrap_or_default();
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(name, _)| name)
}

/// The same for all ways to write it.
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
    fn the_first_digest_stands_and_no_other_counts() {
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
