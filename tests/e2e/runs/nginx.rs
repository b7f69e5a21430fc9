//! nginx in front of a namespace's API server.

use std::net::{TcpListener, TcpStream};

use serde_json::json;
use testjobs_tests::{Background, CommandExt, Namespace, Shell, repository, until};

/// The namespace's editor, with a kubeconfig that goes through nginx, and the process of that nginx.
pub fn behind_nginx(ns: &Namespace, directives: &str) -> (Shell, Background) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server = ns.editor().kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let config = include_str!("nginx.conf")
        .replace("{address}", &address.to_string())
        .replace("{cluster}", ns.cluster().dir().to_str().unwrap())
        .replace("{server}", server)
        .replace("{directives}", directives);
    ns.admin().write("nginx.conf", config);
    let mut nginx = ns.admin().command(repository().join("tests/cluster/nginx"));
    let nginx = nginx.args(["-c", "nginx.conf", "-p"]).arg(ns.admin().dir()).start();
    until("nginx", || TcpStream::connect(address).is_ok());
    let user = ns.editor().with_kubeconfig(|config| {
        config["clusters"][0]["cluster"]["server"] =
            json!(format!("https://{address}/k8s/clusters/c-1"));
    });
    (user, nginx)
}
