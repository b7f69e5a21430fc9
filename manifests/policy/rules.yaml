# common/src/policy has these rules in Rust, with their reasons. An end-to-end test holds both to the same result.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: testjobs
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, testjobs-system]}
    resourceRules:
      - {operations: [CREATE, UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
  matchConditions:
    # A sharded Job stays as it is, so that the policy below can deny it.
    - name: is-not-sharded
      expression: >-
        request.operation != "CREATE" || object.spec.?completionMode.orValue("") != "Indexed" ||
        object.spec.?completions.orValue(object.spec.?parallelism.orValue(1)) == 1
    - name: was-a-test-job
      expression: >-
        request.operation != "UPDATE" || (!has(oldObject.metadata.deletionTimestamp) &&
        oldObject.metadata.?labels[?"testjobs.dev/test-job"].orValue("") == "true")
  variables:
    # settings.yaml replaces the first three.
    - {name: ttl, expression: '{"default": 3600, "min": 60, "max": 604800}'}
    - {name: deadline, expression: "86400"}
    - {name: ownLabels, expression: "{}"}
    - name: keys
      expression: '["testjobs.dev/test-job"] + dyn(variables.ownLabels).map(key, string(key))'
    - name: labels
      expression: >-
        variables.keys.transformMapEntry(_, key,
          {key: key in dyn(variables.ownLabels) ? string(dyn(variables.ownLabels)[key]) : "true"})
    # Whether Argo CD or Flux would create the Job again, for the new Job and for any old one.
    - name: isSynced
      expression: >-
        (request.operation == "CREATE" ? [object.metadata] : [object.metadata, oldObject.metadata]).all(job,
          !["argocd.argoproj.io/hook", "helm.sh/hook"].exists(key, job.?annotations[?key].hasValue()) &&
          !(has(job.ownerReferences) && job.ownerReferences.exists(owner, owner.?controller.orValue(false))) &&
          (job.?annotations[?"argocd.argoproj.io/tracking-id"].hasValue() ||
            ["argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"]
              .exists(key, job.?labels[?key].hasValue())))
    - name: givenTtl
      expression: int(object.spec.?ttlSecondsAfterFinished.orValue(variables.ttl["default"]))
    - name: boundTtl
      expression: >-
        variables.givenTtl < variables.ttl["min"] ? variables.ttl["min"] :
        variables.givenTtl > variables.ttl["max"] ? variables.ttl["max"] : variables.givenTtl
    # A label that the Job's own selector uses stays as it is on its pods.
    - name: podKeys
      expression: >-
        variables.keys.filter(key, !object.spec.?selector.?matchLabels[?key].hasValue() &&
          !object.spec.?selector.?matchExpressions.orValue([]).exists(each, each.key == key))
    - name: jobKeys
      expression: >-
        variables.keys.filter(key, request.operation == "CREATE" ||
          oldObject.metadata.?labels[?key].orValue("-") == variables.labels[key])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.operation != "CREATE" ? [] :
          [
            JSONPatch{op: "add", path: "/spec/backoffLimit", value: 0},
            JSONPatch{op: "add", path: "/spec/completions", value: 1},
            JSONPatch{op: "add", path: "/spec/parallelism", value: 1},
            JSONPatch{op: "add", path: "/spec/template/spec/restartPolicy", value: "Never"},
            JSONPatch{op: "add", path: "/spec/activeDeadlineSeconds", value: object.spec.?activeDeadlineSeconds.orValue(variables.deadline)}
          ] +
          (variables.isSynced ? [] : [JSONPatch{op: "add", path: "/spec/ttlSecondsAfterFinished", value: variables.boundTtl}]) +
          (object.spec.template.?metadata.?labels.hasValue() ? [] : [JSONPatch{op: "add", path: "/spec/template/metadata/labels", value: {}}]) +
          variables.podKeys.map(key,
            JSONPatch{op: "add", path: "/spec/template/metadata/labels/" + jsonpatch.escapeKey(key), value: variables.labels[key]})
    # An update keeps what met the policy.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.operation != "UPDATE" ? [] :
          (oldObject.spec.?backoffLimit.orValue(-1) != 0 ? [] : [JSONPatch{op: "add", path: "/spec/backoffLimit", value: 0}]) +
          (oldObject.spec.?completions.orValue(-1) != 1 ? [] :
            [JSONPatch{op: "add", path: "/spec/completions", value: 1}] +
            (oldObject.spec.?parallelism.orValue(-1) != 1 ? [] : [JSONPatch{op: "add", path: "/spec/parallelism", value: 1}])) +
          (has(object.spec.activeDeadlineSeconds) || !has(oldObject.spec.activeDeadlineSeconds) ? [] :
            [JSONPatch{op: "add", path: "/spec/activeDeadlineSeconds", value: oldObject.spec.activeDeadlineSeconds}]) +
          (variables.isSynced || object.spec.?ttlSecondsAfterFinished == oldObject.spec.?ttlSecondsAfterFinished ? [] :
            [JSONPatch{op: "add", path: "/spec/ttlSecondsAfterFinished",
              value: has(object.spec.ttlSecondsAfterFinished) ? variables.boundTtl : oldObject.spec.ttlSecondsAfterFinished}])
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.metadata.labels) ? [] : [JSONPatch{op: "add", path: "/metadata/labels", value: {}}]) +
          variables.jobKeys.map(key,
            JSONPatch{op: "add", path: "/metadata/labels/" + jsonpatch.escapeKey(key), value: variables.labels[key]})
    # Most users may not read admission policies, so this tells `doctor` which kind is in force.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          request.dryRun && object.metadata.?generateName.orValue("") == "testjobs-doctor-" ?
          [JSONPatch{op: "add", path: "/metadata/labels/testjobs.dev~1admitted-by", value: "policy"}] : []
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: testjobs
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, testjobs-system]}
    resourceRules:
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
  validations:
    - expression: object.spec.?completionMode.orValue("") != "Indexed" || object.spec.?completions.orValue(1) == 1
      messageExpression: >-
        "spec.completions: an Indexed Job with " + string(object.spec.completions) + " completions cannot be a test Job, " +
        "which runs one pod and would report that shard's result for all shards; create a Job for each shard, " +
        "or label this Job testjobs.dev/test-job=false"
