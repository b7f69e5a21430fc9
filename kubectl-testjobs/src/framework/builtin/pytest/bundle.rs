//! Packs the pytest plugin into a bundle. The bundle is compressed, since every Job and every pod
//! holds a copy.

use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use flate2::Compression;
use flate2::read::ZlibEncoder;
use k8s_openapi::ByteString;
use serde_json::json;

use crate::framework::Bundle;

macro_rules! modules {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("plugin/", $name, ".py")))),*]
    };
}

/// Each module comes after the modules that it imports.
const MODULES: [(&str, &str); 15] = modules![
    "testjobs_log",
    "testjobs_watch",
    "testjobs_order",
    "testjobs_session",
    "testjobs_broken",
    "testjobs_coverage",
    "testjobs_select",
    "testjobs_depends",
    "testjobs_forks",
    "testjobs_teardown",
    "testjobs_run",
    "testjobs_installed",
    "testjobs_overlay",
    "testjobs_source",
    "testjobs_main"
];
const WORKER_MODULES: [(&str, &str); 4] =
    modules!["testjobs_relay", "testjobs_heartbeat", "testjobs_commands", "testjobs_resident"];

static PACKED: LazyLock<String> = LazyLock::new(|| pack(&MODULES));

fn pack(modules: &[(&str, &str)]) -> String {
    let mut packed = Vec::new();
    ZlibEncoder::new(json!(modules).to_string().as_bytes(), Compression::best())
        .read_to_end(&mut packed)
        .expect("memory can be read");
    json!(ByteString(packed)).as_str().expect("bytes are written as base64").to_owned()
}

pub fn new(timeout: Duration) -> Bundle {
    with(PACKED.clone(), timeout)
}

pub fn for_worker(timeout: Duration) -> Bundle {
    with(pack(&[&MODULES[..], &WORKER_MODULES].concat()), timeout)
}

fn with(packed: String, timeout: Duration) -> Bundle {
    let files = vec![
        ("conftest.py", include_str!("plugin/conftest.py").to_owned()),
        ("plugin.b64", packed),
        ("timeout", timeout.as_secs_f64().to_string()),
    ];
    Bundle { name: "testjobs-pytest", files }
}
