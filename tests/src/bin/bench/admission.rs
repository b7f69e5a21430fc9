//! Times a Job's creation through the API server: with no policy, with the webhook, and with the
//! same rules as a `MutatingAdmissionPolicy` in each of its two styles. Needs Kubernetes 1.34.
//!
//! The creates are dry runs. Storage would add the same time to every variant, and make the ratios
//! look better.

use std::time::Instant;

use serde_json::{Value, json};
use testjobs_tests::{Cluster, Flags, Kind, until};

use crate::samples::Samples;
use crate::samples::Target::AtMost;

const CREATES: usize = 500;

/// Each variant's name, and the namespace label that turns the variant on with the value `enabled`.
const VARIANTS: [(&str, &str); 4] = [
    ("no policy", "none"),
    ("policy with a JSON patch", "json-patch"),
    ("policy with an apply configuration", "apply-configuration"),
    ("webhook", "testjobs.dev/policy"),
];

pub fn run(repeats: usize) {
    let api_server = "--feature-gates=MutatingAdmissionPolicy=true \
                      --runtime-config=admissionregistration.k8s.io/v1beta1=true";
    let cluster = Cluster::own(Flags { api_server, ..Flags::default() });
    cluster.deploy_webhook();
    cluster.admin().kubectl_with(&["create", "-f-"], include_str!("policies.yaml")).success();
    let namespaces = VARIANTS.map(|(_, label)| {
        let ns = cluster.namespace();
        ns.label(&json!({label: "enabled"}));
        ns
    });
    let job: Value = serde_json::from_str(include_str!("job.json")).unwrap();
    let create = |way: usize| {
        let path = format!("{}?dryRun=All", Kind::Job.path(namespaces[way].name()));
        cluster.api().post(&path, &job).unwrap()
    };
    until("the policies and the webhook to give the same Job", || {
        let [none, patch, apply, webhook] = [0, 1, 2, 3].map(|way| outcome(create(way)));
        webhook != none && webhook == patch && webhook == apply
    });

    let mut medians = VARIANTS.map(|_| Samples::default());
    for _ in 0..repeats {
        let mut times = VARIANTS.map(|_| Samples::default());
        for _ in 0..CREATES {
            for (way, times) in times.iter_mut().enumerate() {
                let start = Instant::now();
                create(way);
                times.push(start.elapsed().as_secs_f64() * 1000.0);
            }
        }
        medians.iter_mut().zip(times).for_each(|(medians, times)| medians.push(times.median()));
    }
    for ((name, _), medians) in VARIANTS.iter().zip(&medians) {
        medians.report(&format!("{name}: median of {CREATES} creates, ms"));
    }
    for way in [1, 2] {
        medians[3]
            .ratio_to(&medians[way])
            .judge(&format!("webhook / {}", VARIANTS[way].0), AtMost(1.2));
    }
}

/// A created Job's labels and spec, without the Job's UID, which differs each time.
fn outcome(mut job: Value) -> String {
    let uid = job["metadata"]["uid"].take();
    format!("{} {}", job["metadata"]["labels"], job["spec"]).replace(uid.as_str().unwrap(), "")
}
