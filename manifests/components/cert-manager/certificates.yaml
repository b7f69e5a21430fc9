# A long-lived CA signs the serving certificate, so that a renewal does not change the caBundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: testjobs-self-signed
  namespace: testjobs-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: testjobs-root
  namespace: testjobs-system
spec:
  isCA: true
  commonName: testjobs-root
  secretName: testjobs-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: testjobs-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: testjobs-root
  namespace: testjobs-system
spec:
  ca: {secretName: testjobs-root}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
spec:
  dnsNames: [testjobs-webhook.testjobs-system.svc]
  secretName: testjobs-webhook-tls
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {name: testjobs-root}
