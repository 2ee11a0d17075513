# The services, for a NATS and an S3 store that already run. docs/deployment.md names the secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lakemill

resources:
  - services.yaml
  # To mirror a PostgreSQL database, add this.
  # - postgres.yaml
  # Needs KEDA and Prometheus. Without them, remove this line and scale table-writer by hand.
  - scaling.yaml

patches:
  - path: pod.yaml
    target: {kind: Deployment}

labels:
  - pairs: {app.kubernetes.io/name: lakemill}
    includeSelectors: true

# The minimal image has no shell. For exec: hooks that are scripts, name the Alpine one.
images:
  - {name: lakemill, newName: lakemill, newTag: minimal}

configMapGenerator:
  - name: lakemill-environment
    literals:
      - NATS_ADDRESS=nats:4222
      - LAKEMILL_WAREHOUSE=s3://lake/warehouse
      - AWS_ENDPOINT_URL=http://minio:9000
      - AWS_REGION=us-east-1
      - LAKEMILL_HTTP_HOST=0.0.0.0
      - LAKEMILL_HTTP_PORT=8181
      # Lets Prometheus in with no token. Only the gateway serves more than metrics, and it has one.
      - LAKEMILL_INSECURE=true
      - LAKEMILL_DATA=/scratch
      - LAKEMILL_JSON=true
  - name: lakemill-settings
    files: [lakemill.properties]
