apiVersion: v1
kind: Service
metadata:
  name: nsq-scheduler
spec:
  selector:
    app.kubernetes.io/name: nsq-scheduler
  ports:
    - name: http
      port: 9937
      targetPort: http
