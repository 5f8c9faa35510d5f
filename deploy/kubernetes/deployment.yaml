apiVersion: apps/v1
kind: Deployment
metadata:
  name: nsq-scheduler
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nsq-scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nsq-scheduler
    spec:
      # Longer than SHUTDOWN_GRACE.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      # A Service named "sql" would otherwise set SQL_PORT to a URL.
      enableServiceLinks: false
      # The pod's first process then reaps what scripts leave behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: nsq-scheduler
      containers:
        - name: scheduler
          image: nsq-scheduler
          envFrom:
            - configMapRef:
                name: nsq-scheduler-settings
            - secretRef:
                name: nsq-scheduler-secrets
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: http
              containerPort: 9937
          # /ping answers during an outage or a migration, which a restart would not shorten.
          startupProbe:
            httpGet: {path: /ping, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /ping, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # No CPU limit: throttling makes timers late.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
