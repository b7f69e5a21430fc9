//! Parses the error with which the API server refuses an object that would exceed a quota.

use k8s_openapi::api::core::v1::{Container, Pod};

use crate::model::amount;

/// One resource of which a quota has too little left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortage<'a> {
    pub quota: &'a str,
    pub resource: &'a str,
    pub requested: &'a str,
    pub limit: &'a str,
}

impl<'a> Shortage<'a> {
    /// Parses a message such as `exceeded quota: q, requested: a=1,b=2, used: a=0,b=0, limited:
    /// a=1,b=1`.
    pub fn all_in(message: &'a str) -> Vec<Self> {
        let parse = || {
            let (quota, rest) =
                message.split_once("exceeded quota: ")?.1.split_once(", requested: ")?;
            let (requested, rest) = rest.split_once(", used: ")?;
            let limits = rest.split_once(", limited: ")?.1.split_whitespace().next()?;
            let pairs = |list: &'a str| list.split(',').filter_map(|pair| pair.split_once('='));
            let shortage = |(resource, requested)| {
                let (_, limit) = pairs(limits).find(|(name, _)| *name == resource)?;
                Some(Self { quota, resource, requested, limit })
            };
            Some(pairs(requested).filter_map(shortage).collect())
        };
        parse().unwrap_or_default()
    }

    /// Whether the refused pod would still exceed the quota if only these pods were using the
    /// quota.
    pub fn stays_beside(&self, pods: &[Pod]) -> bool {
        let used: f64 = pods.iter().map(|pod| self.taken_by(pod)).sum();
        // Quantities are no finer than a thousandth, and the margin absorbs rounding in their sum.
        amount(self.requested).zip(amount(self.limit)).is_some_and(|(a, b)| used + a > b + 0.0005)
    }

    /// A lower bound on how much of the resource a pod uses. Init containers and the runtime's
    /// overhead can add more.
    fn taken_by(&self, pod: &Pod) -> f64 {
        if matches!(self.resource, "pods" | "count/pods") {
            return 1.0;
        }
        let taken = |container: &Container| {
            let resources = container.resources.as_ref()?;
            let (all, name) = match self.resource.strip_prefix("limits.") {
                Some(name) => (&resources.limits, name),
                None => (&resources.requests, self.resource.trim_start_matches("requests.")),
            };
            amount(&all.as_ref()?.get(name)?.0)
        };
        pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(taken).sum()
    }
}

/// A message with the cause and the remedy, if the refused object would exceed even an unused
/// quota.
pub fn never_fits(message: &str) -> Option<String> {
    let too_large = |shortage: &Shortage<'_>| {
        amount(shortage.requested).zip(amount(shortage.limit)).is_some_and(|(a, b)| a > b)
    };
    let Shortage { quota, resource, requested, limit } =
        Shortage::all_in(message).into_iter().find(too_large)?;
    let other_way = if amount(limit) > Some(0.0) {
        ", or ask for less with --requests and --limits"
    } else {
        ""
    };
    Some(format!(
        "it needs {resource}={requested}, and the whole of quota {quota} is {limit}, so it can \
         never fit. Raise the quota{other_way}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(requested: &str, limited: &str) -> String {
        format!(
            "Error creating: pods \"a\" is forbidden: exceeded quota: q, requested: {requested}, \
             used: {limited}, limited: {limited}"
        )
    }

    #[test]
    fn a_pod_has_no_room_beside_others_only_if_their_sum_is_above_the_limit() {
        let resources = serde_json::json!({
            "requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "2"},
        });
        let pod =
            serde_json::json!({"spec": {"containers": [{"name": "a", "resources": resources}]}});
        let pods = vec![serde_json::from_value::<Pod>(pod).unwrap(); 2];
        for (requested, limited, stays) in [
            ("pods=1", "pods=2", true),
            ("count/pods=1", "count/pods=3", false),
            ("limits.cpu=1m", "limits.cpu=4", true),
            ("limits.cpu=1", "limits.cpu=5", false),
            ("cpu=100m", "cpu=300m", false),
            ("requests.cpu=101m", "requests.cpu=300m", true),
            ("memory=1Mi", "memory=256Mi", true),
            ("requests.nvidia.com/gpu=1", "requests.nvidia.com/gpu=1", false),
        ] {
            let message = refusal(requested, limited);
            assert_eq!(Shortage::all_in(&message)[0].stays_beside(&pods), stays, "{requested}");
        }
    }

    #[test]
    fn only_a_request_above_the_whole_limit_never_fits() {
        for (requested, limited, cause) in [
            ("requests.memory=200Mi", "requests.memory=100Mi", Some("requests.memory=200Mi")),
            ("memory=1Gi", "memory=1G", Some("is 1G")),
            ("cpu=500m,pods=1", "cpu=1,pods=0", Some("pods=1")),
            ("requests.nvidia.com/gpu=2", "requests.nvidia.com/gpu=1", Some("gpu=2")),
            ("cpu=1001m", "cpu=1", Some("cpu=1001m")),
            ("memory=2e3", "memory=1k", Some("memory=2e3")),
            ("memory=1G", "memory=1Gi", None),
            ("memory=1Gi", "memory=1073741824", None),
            ("cpu=700m,pods=1", "cpu=0.7,pods=1", None),
            ("cpu=lots", "cpu=1", None),
        ] {
            match (never_fits(&refusal(requested, limited)), cause) {
                (Some(found), Some(cause)) => assert!(found.contains(cause), "{found}"),
                (found, cause) => assert_eq!(found.as_deref(), cause, "{requested}"),
            }
        }
        assert_eq!(never_fits("status unknown for quota: q, resources: pods"), None);
    }
}
