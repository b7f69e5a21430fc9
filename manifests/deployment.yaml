apiVersion: apps/v1
kind: Deployment
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
  labels:
    app.kubernetes.io/name: testjobs-webhook
spec:
  replicas: 2
  # An old pod is removed only once a new pod is ready, so a bad policy or image causes no outage.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: testjobs-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: testjobs-webhook
    spec:
      serviceAccountName: testjobs-webhook
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: testjobs-webhook
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: localhost/testjobs:0.1.0
          args:
            - --policy=/etc/testjobs/policy/policy.yaml
          ports:
            # Private GKE clusters let the control plane reach only the ports 443 and 10250.
            - {name: https, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: policy, mountPath: /etc/testjobs/policy, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: testjobs-policy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: testjobs-webhook
