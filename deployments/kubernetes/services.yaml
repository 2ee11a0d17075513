# What differs between the services; pod.yaml has the rest. Each memory limit leaves room above --memory.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: config-resolver
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: config-resolver}
  template:
    metadata:
      labels: {app.kubernetes.io/component: config-resolver}
    spec:
      containers:
        - name: lakemill
          args: [config-resolver, --memory=128MiB, --config=/etc/lakemill/lakemill.properties]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: CONFIG_RESOLVER_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://config-resolver:$(NATS_PASSWORD)@$(NATS_ADDRESS)
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: settings, mountPath: /etc/lakemill, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: lakemill-settings}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: table-writer
spec:
  # scaling.yaml sets the replicas.
  selector:
    matchLabels: {app.kubernetes.io/component: table-writer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: table-writer}
    spec:
      containers:
        - name: lakemill
          args: [table-writer, --memory=512MiB]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: TABLE_WRITER_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://table-writer:$(NATS_PASSWORD)@$(NATS_ADDRESS)
            - name: LAKEMILL_HASH_KEY
              valueFrom:
                secretKeyRef: {name: lakemill-writer, key: hash-key, optional: true}
            - name: LAKEMILL_SCHEMA_REGISTRY
              valueFrom:
                secretKeyRef: {name: lakemill-writer, key: schema-registry, optional: true}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 768Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: failure-monitor
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: failure-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: failure-monitor}
    spec:
      containers:
        - name: lakemill
          args: [failure-monitor, --memory=128MiB]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: FAILURE_MONITOR_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://failure-monitor:$(NATS_PASSWORD)@$(NATS_ADDRESS)
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: avro-optimizer
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: avro-optimizer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: avro-optimizer}
    spec:
      containers:
        - name: lakemill
          args: [avro-optimizer, --memory=512MiB]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: AVRO_OPTIMIZER_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://avro-optimizer:$(NATS_PASSWORD)@$(NATS_ADDRESS)
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 768Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hook-runner
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: hook-runner}
  template:
    metadata:
      labels: {app.kubernetes.io/component: hook-runner}
    spec:
      # The pod's first process then reaps those that exec: hooks leave behind.
      shareProcessNamespace: true
      containers:
        - name: lakemill
          args: [hook-runner, --memory=128MiB]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: HOOK_RUNNER_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://hook-runner:$(NATS_PASSWORD)@$(NATS_ADDRESS)
            - name: LAKEMILL_HOOK_SECRET
              valueFrom:
                secretKeyRef: {name: lakemill-hooks, key: secret, optional: true}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 384Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gateway}
    spec:
      containers:
        - name: lakemill
          args: [gateway, --memory=256MiB, "--public-url=http://gateway.lakemill:8181", --insecure=false]
          env:
            - name: NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: lakemill-nats, key: GATEWAY_PASSWORD}
            - name: LAKEMILL_NATS
              value: nats://gateway:$(NATS_PASSWORD)@$(NATS_ADDRESS)
            - name: LAKEMILL_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: lakemill-http, key: token}
            - name: LAKEMILL_HTTP_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: lakemill-http, key: read-token, optional: true}
            - name: LAKEMILL_HTTP_INGEST_TOKEN
              valueFrom:
                secretKeyRef: {name: lakemill-http, key: ingest-token, optional: true}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8181, targetPort: http}
