# The selectors alone decide what a test Job is, so no other Job depends on the webhook.
# There is no caBundle here: the webhook sets it, and a GitOps tool would revert it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: testjobs
webhooks:
  - name: labelled.testjobs.dev
    namespaceSelector:
      matchExpressions:
        - &exempt
          {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, testjobs-system]}
        # The next entry covers these, and one call is enough.
        - {key: testjobs.dev/policy, operator: NotIn, values: [enabled]}
    objectSelector:
      matchLabels:
        testjobs.dev/test-job: "true"
    rules: &creates
      - {operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    clientConfig: &service
      service: {name: testjobs-webhook, namespace: testjobs-system, path: /mutate}
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    timeoutSeconds: 10

  - name: namespaces.testjobs.dev
    namespaceSelector:
      matchExpressions:
        - *exempt
        - {key: testjobs.dev/policy, operator: In, values: [enabled]}
    objectSelector:
      matchExpressions:
        - {key: testjobs.dev/test-job, operator: NotIn, values: ["false"]}
    rules: *creates
    clientConfig: *service
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    timeoutSeconds: 10

  # Every admitted test Job has the label, and a selector matches the old object as well as the new.
  - name: updates.testjobs.dev
    namespaceSelector:
      matchExpressions:
        - *exempt
    objectSelector:
      matchLabels:
        testjobs.dev/test-job: "true"
    matchConditions:
      - name: not-being-deleted
        expression: "!has(oldObject.metadata.deletionTimestamp)"
      - name: changes-a-guarded-field
        expression: >-
          object.spec.?backoffLimit != oldObject.spec.?backoffLimit ||
          object.spec.?completions != oldObject.spec.?completions ||
          object.spec.?parallelism != oldObject.spec.?parallelism ||
          object.spec.?ttlSecondsAfterFinished != oldObject.spec.?ttlSecondsAfterFinished ||
          object.spec.?activeDeadlineSeconds != oldObject.spec.?activeDeadlineSeconds ||
          object.metadata.?labels != oldObject.metadata.?labels
    rules:
      - {operations: [UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    clientConfig: *service
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    failurePolicy: Ignore
    timeoutSeconds: 5
