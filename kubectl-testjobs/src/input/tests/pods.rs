use serde_json::json;

use super::*;

fn template(manifest: &str, line: &str) -> Result<Request, String> {
    resolve(&format!("--pod-template @pod.yaml {line}"), &[("pod.yaml", manifest.as_bytes())])
}

const EXPORTED_JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata:
  name: old
  uid: old-uid
  finalizers: [example.com/keep]
  labels: {queue: ci, job-name: old, testjobs.dev/run: old}
  annotations: {note: kept, argocd.argoproj.io/tracking-id: x}
spec:
  backoffLimit: 4
  ttlSecondsAfterFinished: 7200
  activeDeadlineSeconds: 5
  futureJobField: {value: 1}
  selector: {matchLabels: {batch.kubernetes.io/controller-uid: old-uid}}
  template:
    metadata:
      creationTimestamp: null
      labels: {app: shop, batch.kubernetes.io/controller-uid: old-uid}
    spec:
      restartPolicy: OnFailure
      futurePodField: [1, true]
      volumes: [{name: key, secret: {secretName: key, defaultMode: 0440}}]
      containers:
      - {name: db, image: postgres:17, livenessProbe: {tcpSocket: {port: 5432}}}
      - name: tests
        image: shop:1
        args: [--url, $(URL), '{test}']
        livenessProbe: {exec: {command: [true]}}
        env: [{name: HOST, valueFrom: {fieldRef: {fieldPath: x}}}, {name: URL, value: //$(HOST)}]
status: {succeeded: 1}
";

#[test]
fn a_job_from_a_cluster_serves_as_a_template() {
    let request = template(EXPORTED_JOB, "--container tests --test a$ --env HOST=db").unwrap();
    let job = job(&request.plan(&[]).unwrap(), &[0]);
    let job = serde_saphyr::to_string(&job).unwrap();
    insta::assert_snapshot!(format!("{}\n\n{job}", request.warnings.join("\n")));
}

#[test]
fn a_hook_that_can_stop_the_test_unseen_gets_a_warning() {
    let manifest = "spec: {containers: [{name: t, image: i, lifecycle: {postStart: {}}}]}";
    assert!(template(manifest, "").unwrap().warnings[0].contains("postStart hook"));
}

#[test]
fn a_template_needs_no_kind_and_no_container() {
    let plan = planned(template("spec: {nodeSelector: {gpu: true}}", "--image i"));
    assert_eq!(plan.parts[0].template["spec"]["nodeSelector"], json!({"gpu": "true"}));
    assert_eq!(container(&plan, 0)["name"], "test");
}

#[test]
fn an_unusable_template_is_refused_with_the_cause() {
    for (manifest, reason) in [
        ("kind: Deployment", "pod.yaml: expected a Job or a Pod, not a Deployment"),
        ("kind: Job\nspec: {}", "no spec.template"),
        ("kind: Job\nspec: {completionMode: Indexed, template: {}}", "an Indexed Job cannot"),
        ("kind: Job\nspec: {backoffLimit: x, template: {}}", "not a valid Job"),
        ("containers: []", "a pod's fields go under spec"),
        ("spec: {containers: {name: a}}", "spec.containers must be a list"),
        ("spec: {containers: [{name: a, env: [A=1]}]}", "containers[0].env[0] must be a mapping"),
        ("spec: {containers: [{name: a, command: ls}]}", "containers[0].command must be a list"),
        ("spec: {containers: [{image: a}]}", "has no name"),
        ("spec: {containers: [{name: a}, {name: b}]}", "no container \"c\", only: a, b"),
        ("spec: {securityContext: 1}", "spec.securityContext must be a mapping"),
        ("[a]", "pod.yaml:1:1"),
    ] {
        assert_refused(template(manifest, "--image i --container c"), reason);
    }
}

#[test]
fn restricted_covers_every_container() {
    let manifest = "spec: {initContainers: [{name: db, securityContext: {runAsUser: 999}}]}";
    let spec = &planned(template(manifest, "--image i --restricted --artifacts /out")).parts[0]
        .template["spec"];
    let pod = json!({
        "runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(spec["securityContext"], pod);
    let mut context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(spec["containers"][0]["securityContext"], context);
    assert_eq!(spec["containers"][1]["securityContext"], context);
    context["runAsUser"] = json!(999);
    assert_eq!(spec["initContainers"][0]["securityContext"], context);
}

#[test]
fn native_sidecars_get_the_linger_as_their_grace() {
    let grace = |manifest| {
        let plan = planned(template(manifest, "--image i --linger 45s"));
        plan.parts[0].template["spec"]["terminationGracePeriodSeconds"].clone()
    };
    assert_eq!(grace("spec: {initContainers: [{name: db, restartPolicy: Always}]}"), 45);
    assert_eq!(grace("spec: {initContainers: [{name: setup}]}"), 10);
    assert_eq!(grace("spec: {terminationGracePeriodSeconds: 2}"), 2);
}

#[test]
fn a_templates_own_tolerations_of_a_lost_node_stay() {
    let count = |toleration: &str| {
        let plan =
            planned(template(&format!("spec: {{tolerations: [{toleration}]}}"), "--image i"));
        plan.parts[0].template["spec"]["tolerations"].as_array().unwrap().len()
    };
    assert_eq!(count("{operator: Exists}"), 1);
    assert_eq!(count("{key: node.kubernetes.io/unreachable, tolerationSeconds: 99}"), 2);
    assert_eq!(count("{operator: Exists, effect: NoSchedule}"), 3);
}

#[test]
fn artifacts_use_the_volume_and_the_helper_that_a_template_has() {
    let manifest = "
spec:
  volumes: [{name: shared, emptyDir: {}}]
  containers:
  - {name: t, image: i, volumeMounts: [{name: shared, mountPath: /out/, subPath: a}]}
  - {name: testjobs-artifacts, image: tar, resources: {limits: {memory: 1Gi}}}";
    let spec = &planned(template(manifest, "--artifacts /out")).parts[0].template["spec"];
    assert_eq!(spec["volumes"].as_array().unwrap().len(), 1);
    let helper = &spec["containers"][1];
    assert_eq!(helper["image"], "tar");
    assert_eq!(helper["resources"], json!({"limits": {"memory": "1Gi"}}));
    let mount = json!({"name": "shared", "mountPath": "/testjobs-artifacts", "subPath": "a", "readOnly": true});
    assert_eq!(helper["volumeMounts"], json!([mount]));
    let without = planned(template(manifest, "")).parts[0].template.clone();
    assert_eq!(without["spec"]["containers"].as_array().unwrap().len(), 1);
}

#[test]
fn what_the_cluster_wrote_into_an_exported_pod_is_dropped() {
    let pod = |metadata: &str| {
        let body = format!(
            "podTemplate:
  kind: Pod
  metadata: {{{metadata} annotations: {{kueue.x-k8s.io/workload: w, karpenter.sh/do-not-disrupt: 'false'}}}}
  spec:
    nodeName: node-7
    containers: [{{name: test, volumeMounts: [{{name: kube-api-access-x2k, mountPath: /var/run}}]}}]
    volumes: [{{name: kube-api-access-x2k}}]
    tolerations: [{{key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: 300}}]"
        );
        job(&planned(suite(&body, "")), &[0])["spec"]["template"].to_string()
    };
    let exported = pod("uid: 5f3a,");
    for gone in ["node-7", "kueue", "kube-api-access", "300"] {
        assert!(!exported.contains(gone), "{gone} is in {exported}");
    }
    assert!(
        exported.contains(r#"do-not-disrupt":"false""#)
            && exported.contains(r#"safe-to-evict":"false""#)
    );
    assert!(pod("").contains("node-7"), "a node that the user chose is dropped");
}

#[test]
fn a_pod_for_gkes_spot_nodes_may_be_evicted() {
    for selector in
        ["cloud.google.com/gke-spot: 'true'", "cloud.google.com/compute-class: autopilot-spot"]
    {
        let body = format!(
            "podTemplate: {{kind: Pod, spec: {{nodeSelector: {{{selector}}}, containers: [{{name: test}}]}}}}"
        );
        let pod = job(&planned(suite(&body, "")), &[0])["spec"]["template"].to_string();
        assert!(!pod.contains("safe-to-evict") && pod.contains("do-not-disrupt"), "{pod}");
    }
}
