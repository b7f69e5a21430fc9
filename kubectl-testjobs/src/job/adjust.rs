//! Adjusts a Job to what earlier pods have revealed about its image.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::container::list;
use crate::model::{Adjustment, PullPolicy};

pub fn adjust(job: &mut Value, adjustments: &[Adjustment]) {
    let spec = &mut job["spec"]["template"]["spec"];
    for adjustment in adjustments {
        match adjustment {
            Adjustment::AvoidNode { image, node } => {
                if containers(spec).any(|it| is_named(&it["image"], image)) {
                    avoid(spec, node);
                }
            }
            Adjustment::UseCopy { image } => {
                for container in containers(spec).filter(|it| is_named(&it["image"], image)) {
                    container["imagePullPolicy"] = json!("IfNotPresent");
                }
            }
            Adjustment::Pin { image, digest } => {
                // The tag stays for admission policies that demand a tag. The runtime uses the
                // digest.
                let is_unpinned = |it: &&mut Value| it["image"] == *image && !image.contains('@');
                for container in containers(spec).filter(is_unpinned) {
                    container["image"] = json!(format!("{image}@{digest}"));
                }
            }
        }
    }
}

/// Sets the pull policy of each container that has none. The keys of `policies` are images.
pub fn set_pull_policies(job: &mut Value, policies: &BTreeMap<String, PullPolicy>) {
    for container in containers(&mut job["spec"]["template"]["spec"]) {
        let policy = container["image"].as_str().and_then(|image| policies.get(image));
        if let Some(policy) = policy.filter(|_| container["imagePullPolicy"].is_null()) {
            container["imagePullPolicy"] = json!(match policy {
                PullPolicy::Always => "Always",
                PullPolicy::IfNotPresent => "IfNotPresent",
            });
        }
    }
}

fn containers(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
    lists.filter_map(|(_, all)| all.as_array_mut()).flatten()
}

fn is_named(own: &Value, image: &str) -> bool {
    let rest = own.as_str().and_then(|own| own.strip_prefix(image));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('@'))
}

/// Keeps a pod off `node`. The `edit` role cannot read a node's architecture, so each unsuitable
/// node is excluded by name.
fn avoid(spec: &mut Value, node: &str) {
    let required =
        &mut spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = list(&mut required["nodeSelectorTerms"]);
    if terms.is_empty() {
        terms.push(json!({}));
    }
    for term in terms {
        let other = json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
        list(&mut term["matchFields"]).push(other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adjusted(spec: &Value, adjustment: Adjustment) -> Value {
        let mut job = json!({"spec": {"template": {"spec": spec}}});
        adjust(&mut job, &[adjustment]);
        job["spec"]["template"]["spec"].take()
    }

    #[test]
    fn every_container_of_the_image_gets_its_digest_once() {
        let pod = |image: &str| json!({"initContainers": [{"image": image}], "containers": [{"image": image}, {"image": "shop:10"}]});
        let pin = || Adjustment::Pin { image: "shop:1".into(), digest: "sha256:a".into() };
        assert_eq!(adjusted(&pod("shop:1"), pin()), pod("shop:1@sha256:a"));
        assert_eq!(adjusted(&pod("shop:1@sha256:a"), pin()), pod("shop:1@sha256:a"));
    }

    #[test]
    fn a_node_is_ruled_out_of_each_of_the_users_terms() {
        let pod = |terms: Value| {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            json!({"containers": [{"image": "shop:1@sha256:a"}], "affinity": {"nodeAffinity": required}})
        };
        let avoid = |image: &str| Adjustment::AvoidNode { image: image.into(), node: "arm".into() };
        let own = pod(json!([{"matchExpressions": [1]}, {"matchFields": [2]}]));
        let not = json!({"key": "metadata.name", "operator": "NotIn", "values": ["arm"]});
        let both =
            json!([{"matchExpressions": [1], "matchFields": [not]}, {"matchFields": [2, not]}]);
        assert_eq!(adjusted(&own, avoid("shop:1")), pod(both));
        assert_eq!(adjusted(&own, avoid("shop")), own);
    }
}
