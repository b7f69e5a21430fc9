apiVersion: v1
kind: Service
metadata:
  name: testjobs-webhook
  namespace: testjobs-system
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: testjobs-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
