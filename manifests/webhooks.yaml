# The selectors alone decide which Jobs are test Jobs, so no other Job depends on the webhook. This file has no
# caBundle: the webhook sets that field, and a GitOps tool would revert it to a value stated here.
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
        # The next webhook entry covers these namespaces, and one call for each Job is enough.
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

  # Every admitted test Job has the label. An update that removes the label is still caught, because a selector
  # matches the old object as well as the new object.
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
