//! The annotations that autoscalers and service meshes read. A user's own value always stays.

use serde_json::Value;

/// The containers that service meshes add to a pod, each with its mesh's name.
pub const MESH_PROXIES: [(&str, &str); 2] =
    [("istio-proxy", "Istio"), ("linkerd-proxy", "Linkerd")];

/// Stops Cluster Autoscaler and Karpenter from removing a running pod's node.
pub fn keep_node(pod: &mut Value) {
    annotate(pod, "karpenter.sh/do-not-disrupt", "true");
    // On GKE Autopilot, this annotation asks for a kind of node that is never a Spot node.
    let placement = ["nodeSelector", "affinity"]
        .map(|key| pod["spec"].get(key).map(Value::to_string).unwrap_or_default())
        .concat();
    if !["cloud.google.com/gke-spot", "autopilot-spot"].iter().any(|it| placement.contains(it)) {
        annotate(pod, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
    }
}

/// Asks Istio and Linkerd for a native sidecar, which is up before the pod's containers and ends after them.
pub fn fit_service_meshes(pod: &mut Value) {
    annotate(pod, "sidecar.istio.io/nativeSidecar", "true");
    // Istio before 1.24 ignores that annotation, and unlike Linkerd does not wait for its proxy by default.
    annotate(pod, "proxy.istio.io/config", "holdApplicationUntilProxyStarts: true");
    // Linkerd 2.19 has a beta name too, but earlier versions know only this one.
    annotate(pod, "config.alpha.linkerd.io/proxy-enable-native-sidecar", "true");
}

fn annotate(pod: &mut Value, key: &str, value: &str) {
    let annotation = &mut pod["metadata"]["annotations"][key];
    if annotation.is_null() {
        *annotation = value.into();
    }
}
