//! Checks with kubectl that the relay injects the faults that other tests rely on.

use serde_json::json;
use testjobs_tests::{CommandExt, Delivery, Fate, Kind, Namespace, Relay, Verb, name_of};

#[test]
fn requests_are_counted_refused_or_carried_out_unanswered() {
    let ns = Namespace::new();
    let relay = Relay::start(ns.editor());
    let create = |name| relay.shell().kubectl(&["create", "configmap", name]);

    create("passed").success();
    relay.on_request(|_| Fate::Refuse(500));
    create("refused").exits(1).says("the fault relay answers 500");
    relay.on_request(|_| Fate::LoseReply);
    create("unanswered").exits(1).says("EOF");

    assert_eq!(ns.contents(), ["ConfigMap/passed", "ConfigMap/unanswered"]);
    assert_eq!(relay.count(Verb::Create, "configmaps"), 3);
}

#[test]
fn watch_events_are_dropped_or_repeated_and_a_watch_expires() {
    let ns = Namespace::new();
    let relay = Relay::start(ns.editor());
    relay.on_event(|event| {
        if name_of(&event["object"]) == "lost" { Delivery::Never } else { Delivery::Twice }
    });
    let uri = format!("{}?watch=true&labelSelector=watched", Kind::ConfigMap.path(ns.name()));
    let mut watch = relay.shell().command("kubectl").args(["get", "--raw", &uri]).start();
    watch.until("the watch", |_| relay.count(Verb::Watch, "configmaps") == 1);

    for name in ["lost", "repeated"] {
        ns.add(Kind::ConfigMap, &json!({"metadata": {"name": name, "labels": {"watched": "yes"}}}));
    }
    watch.until("the events", |watch| {
        watch.events("ADDED").len() == 2 && relay.dropped_events() == 1
    });
    relay.expire_watches();

    let seen = watch.wait().success();
    assert!(seen.events("ADDED").iter().all(|event| name_of(&event["object"]) == "repeated"));
    assert_eq!(seen.events("ERROR")[0]["object"]["code"], 410);
}
