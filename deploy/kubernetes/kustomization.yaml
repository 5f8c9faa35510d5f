# See docs/how-to/run-on-kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml

# Built from deploy/Dockerfile.
images:
  - name: nsq-scheduler
    newName: registry.example.com/nsq-scheduler
    newTag: "1"

# Any setting of docs/settings.md. A change here replaces the pods.
configMapGenerator:
  - name: nsq-scheduler-settings
    literals:
      - LOOKUPD_HTTP_ADDRESSES=nsqlookupd:4161
      - SQL_HOST=mariadb
      - SQL_USER=scheduler
