//! Installing Kubernetes from release downloads, against a mirror on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::thread;

use testjobs_tests::{CommandExt, Output, repository};

const PROGRAM: &str = "#!/bin/sh\necho released\n";

/// Serves version 1.31.0 in the layout of the official downloads, with `kubelet` as the kubelet's bytes.
fn mirror(kubelet: &'static str) -> String {
    let checksum =
        Command::new("sha256sum").start_with(PROGRAM).wait().success().text()[..64].to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/release", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&socket).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                path if !path.starts_with("/release/v1.31.0/bin/linux/") => (404, ""),
                path if path.ends_with(".sha256") => (200, checksum.as_str()),
                path if path.ends_with("/kubelet") => (200, kubelet),
                _ => (200, PROGRAM),
            };
            write!(socket, "HTTP/1.0 {status} \r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    url
}

fn install(version: &str, mirror: &str, tools: &Path) -> Output {
    Command::new(repository().join("tests/cluster/install"))
        .arg("kubernetes")
        .envs([("K8S_VERSION", version), ("K8S_RELEASE_URL", mirror), ("no_proxy", "127.0.0.1")])
        .env("TESTJOBS_TOOLS", tools)
        .run()
}

#[test]
fn release_downloads_are_installed_once() {
    let tools = tempfile::tempdir().unwrap();
    install("1.31.0", &mirror(PROGRAM), tools.path()).success();

    for program in [
        "kube-apiserver",
        "kube-controller-manager",
        "kube-scheduler",
        "kube-proxy",
        "kubelet",
        "kubectl",
    ] {
        Command::new(tools.path().join("kubernetes-1.31.0/bin").join(program))
            .run()
            .prints("released");
    }
    assert_eq!(install("1.31.0", &mirror("changed"), tools.path()).success().stderr, "");
}

#[test]
fn a_download_with_the_wrong_checksum_installs_nothing() {
    let tools = tempfile::tempdir().unwrap();
    install("1.31.0", &mirror("cut short"), tools.path())
        .exits(1)
        .says("wrong checksum")
        .says("/kubelet");
    assert_eq!(tools.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_version_that_was_never_released_is_named() {
    let tools = tempfile::tempdir().unwrap();
    install("1.31.99", &mirror(PROGRAM), tools.path())
        .exits(1)
        .says("could not download")
        .says("v1.31.99");
    assert_eq!(tools.path().read_dir().unwrap().count(), 0);
}
