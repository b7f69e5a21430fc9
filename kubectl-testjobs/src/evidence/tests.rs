//! Tests for a running batch's progress, as seen by its follower and in its log.

use std::sync::Arc;

use jiff::SignedDuration;

use super::Collector;
use crate::engine::Progress::{At, NoTestBegan, Unknown};
use crate::k8s::scripted::Api;
use crate::model::{FrameworkConfig, Plan, Test, TestId};
use crate::observe::{Container, PodView};

#[tokio::test(start_paused = true)]
async fn progress_is_unknown_only_if_the_log_may_hide_it() {
    let api = Api::default();
    let mut plan = Plan::new("image", ["TestA", "TestB"].map(Test::named).into());
    plan.parts[0].framework = Some(FrameworkConfig::new("go"));
    let collector = Collector::new(api.cluster(), Arc::new(plan), None);
    let now = collector.cluster.now();
    let [start, later] = [3, 2].map(|hours| now - SignedDuration::from_hours(hours));
    api.write_log("began", &format!("{later} \x16=== RUN   TestB\n{now} output\n"));
    api.write_log("compiling", &format!("{start} output\n"));
    api.write_log("rotated", &format!("{later} output\n"));

    for (name, followed, expected) in [
        ("began", Unknown, At(later)),
        // This pod's follower has stalled.
        ("began", At(start), At(later)),
        ("compiling", Unknown, NoTestBegan),
        ("rotated", Unknown, Unknown),
        ("rotated", NoTestBegan, NoTestBegan),
        ("rotated", At(start), At(start)),
        ("gone", Unknown, Unknown),
        ("gone", At(start), At(start)),
    ] {
        let pod =
            PodView { name: name.into(), test: Container::Running(start), ..PodView::default() };
        let progress = collector.progress(&[TestId(0), TestId(1)], &pod, followed).await;
        assert_eq!(progress, expected, "{name} {followed:?}");
    }
}
