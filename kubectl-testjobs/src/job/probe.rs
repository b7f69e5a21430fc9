//! Builds the plan for image probes: pods that only pull an image, so that their status shows its
//! digest.

use std::time::Duration;

use serde_json::json;

use super::container::{named, remove};
use crate::model::{Keep, Part, PartId, Plan, Settings, Test};

/// The TTL is short because only the client that created a probe reads its record.
const TTL: Duration = Duration::from_mins(10);

/// Returns a plan with one test for each of `parts`, named after the part's image.
pub fn plan(plan: &Plan, parts: &[&Part]) -> Plan {
    let settings = Settings {
        parallelism: plan.settings.parallelism,
        start_timeout: plan.settings.start_timeout,
        run_timeout: plan.settings.run_timeout,
        pull_policies: plan.settings.pull_policies.clone(),
        keep: Keep::None,
        linger: Duration::ZERO,
        ttl: plan.settings.ttl.min(TTL),
        record_ttl: TTL,
        ..Settings::default()
    };
    let test = |(position, part): (usize, &&Part)| Test {
        part: PartId(position),
        ..Test::named(&part.image)
    };
    Plan {
        parts: parts.iter().copied().map(bare).collect(),
        labels: plan.labels.clone(),
        settings,
        tests: parts.iter().enumerate().map(test).collect(),
    }
}

/// Reduces a part to what decides its pod's node, admission and right to pull, and removes anything
/// that the pod would wait for or run. An image without `true` fails to start, but the pod's status
/// still shows the image's id.
fn bare(part: &Part) -> Part {
    let mut template = part.template.clone();
    let spec = &mut template["spec"];
    let mut container = named(&mut spec["containers"], &part.container).take();
    for field in ["env", "envFrom", "volumeMounts", "volumeDevices", "workingDir", "lifecycle"] {
        remove(&mut container, field);
    }
    spec["containers"] = json!([container]);
    for field in ["initContainers", "volumes"] {
        remove(spec, field);
    }
    Part {
        image: part.image.clone(),
        container: part.container.clone(),
        command: vec!["true".into()],
        job: part.job.clone(),
        template,
        ..Part::default()
    }
}
