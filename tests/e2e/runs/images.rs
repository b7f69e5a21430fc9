//! An image name that comes to mean another image on the node. `registry.rs` covers the tags of a
//! registry.

use serde_json::json;
use testjobs_tests::{Cluster, CommandExt, Kind, Namespace, Recorder};

use super::support::*;

/// Loads busybox under this name, with this `$CODE`.
fn load(ns: &Namespace, image: &str, code: u8) {
    let rootfs = tempfile::tempdir().unwrap();
    Cluster::add_busybox(rootfs.path());
    let config = json!({"Env": ["PATH=/bin", format!("CODE={code}")]});
    ns.cluster().load_rootfs(image, rootfs.path(), &config);
}

#[test]
fn a_loaded_image_needs_no_probe_and_a_run_of_its_predecessor_is_not_resumed() {
    let ns = Namespace::new();
    let (image, pods) = (format!("localhost/{}:1", ns.name()), Recorder::begin(&ns, Kind::Pod));
    let words = format!("run -o json --if-exists resume --image {image}");
    let resume = || ns.script(&words, &["a"], r#"exit "$CODE""#).run();
    load(&ns, &image, 0);
    let first = resume().success();
    assert!(!first.stderr.contains("ull"), "{}", first.stderr);
    assert_eq!(pods.tests(), ["a"]);
    resume().success();

    load(&ns, &image, 7);

    let old = first.report().test("a").last_attempt().image_id.clone().unwrap();
    resume().exits(2).says(old.rsplit('@').next().unwrap()).says("now means sha256:");
}
