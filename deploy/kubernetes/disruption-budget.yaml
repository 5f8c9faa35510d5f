apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nsq-scheduler
spec:
  maxUnavailable: 1
  # While the database is away no pod is ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nsq-scheduler
