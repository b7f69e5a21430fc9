//! Recognises the platforms that `docs/troubleshooting.md` lists.

use serde_json::Value;

use super::finding::Finding;
use crate::job::platforms::MESH_PROXIES;

/// What a user with the `edit` role can see of a cluster's platform.
#[derive(Default)]
pub struct Signs {
    /// The API server's URL.
    pub address: String,
    /// The answer to `/version`.
    pub server: Value,
    /// The answer to `/apis`.
    pub apis: Value,
    /// A test's pod, as admission has changed it.
    pub pod: Value,
}

impl Signs {
    pub fn findings(&self) -> Vec<Finding> {
        let version = self.server["gitVersion"].as_str().unwrap_or_default();
        let serves = |group| named(&self.apis["groups"], group);
        let is_autopilot =
            self.pod["metadata"]["annotations"]["autopilot.gke.io/warden-version"].is_string();
        let known = [
            (version.contains("-eks-"), "EKS: a run waits until a new node can serve logs"),
            (
                is_autopilot,
                "GKE Autopilot: pods are protected from scale-down, unless they select Spot nodes",
            ),
            (
                is_autopilot || serves("karpenter.sh"),
                "an autoscaler removes finished pods with their node, so a late wait runs passed tests \
                 again. submit --driver-image stores results as they come",
            ),
            (
                serves("project.openshift.io"),
                "OpenShift: pods keep their assigned user, and a run leaves out the nodes that cannot \
                 execute the digest that CRI-O reports",
            ),
            (
                self.address.contains("/k8s/clusters/"),
                "Rancher: stored objects are cut to fit requests of 1 MiB",
            ),
        ];
        let known =
            known.into_iter().filter(|(is_seen, _)| *is_seen).map(|(_, fact)| Finding::ok(fact));
        known
            .chain(MESH_PROXIES.iter().filter_map(|&(proxy, mesh)| self.mesh(proxy, mesh)))
            .collect()
    }

    fn mesh(&self, proxy: &str, mesh: &str) -> Option<Finding> {
        let spec = &self.pod["spec"];
        if named(&spec["containers"], proxy) {
            let fact = format!(
                "{mesh}: its proxy is no native sidecar, so a run stops each pod when its test ends"
            );
            let remedy = format!(
                "Upgrade {mesh}. Until then, pods run on after a plain submit, and a driver in the cluster \
                 that crashes is not replaced."
            );
            return Some(Finding::warning(fact, remedy));
        }
        named(&spec["initContainers"], proxy).then(|| {
            Finding::ok(format!("{mesh}: its proxy starts before each test, and ends with it"))
        })
    }
}

fn named(list: &Value, name: &str) -> bool {
    list.as_array().into_iter().flatten().any(|it| it["name"] == name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::finding::Level;
    use super::*;

    fn seen(signs: &Signs) -> Vec<(Level, String)> {
        let start = |it: Finding| (it.level, it.fact.split([':', ' ']).next().unwrap().to_owned());
        signs.findings().into_iter().map(start).collect()
    }

    #[test]
    fn each_platform_is_known_by_its_own_sign() {
        let ok = |name: &str| (Level::Ok, name.to_owned());
        assert_eq!(seen(&Signs::default()), []);
        let eks = Signs {
            server: json!({"gitVersion": "v1.33.5-eks-3025e55"}),
            apis: json!({"groups": [{"name": "batch"}, {"name": "karpenter.sh"}]}),
            pod: json!({"spec": {"initContainers": [{"name": "linkerd-proxy"}]}}),
            ..Signs::default()
        };
        assert_eq!(seen(&eks), ["EKS", "an", "Linkerd"].map(ok));
        let annotations = json!({"autopilot.gke.io/warden-version": "2.9.37"});
        let pod = json!({"metadata": {"annotations": annotations}});
        assert_eq!(seen(&Signs { pod, ..Signs::default() }), ["GKE", "an"].map(ok));
        let openshift = Signs {
            apis: json!({"groups": [{"name": "project.openshift.io"}]}),
            pod: json!({"spec": {"containers": [{"name": "test"}, {"name": "istio-proxy"}]}}),
            ..Signs::default()
        };
        assert_eq!(seen(&openshift), [ok("OpenShift"), (Level::Warning, "Istio".into())]);
    }
}
