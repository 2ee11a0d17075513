# Mirrors a PostgreSQL database. pod.yaml has the rest of it. For a further database, copy this under another name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: postgres-source
spec:
  # One reads the slot, and the other stands by.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: postgres-source}
  template:
    metadata:
      labels: {app.kubernetes.io/component: postgres-source}
    spec:
      containers:
        - name: lakemill
          args: [postgres-source, --memory=256MiB]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: POSTGRES_SOURCE_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://postgres-source:$(NATS_PASSWORD)@$(NATS_ADDRESS)
            - name: LAKEMILL_POSTGRES
              valueFrom:
                secretKeyRef: {name: lakemill-postgres, key: url}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 512Mi}
