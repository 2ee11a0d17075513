# A patch for every service.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8181"
        prometheus.io/path: /metrics
    spec:
      # SIGTERM commits what is in hand, which may take 25 s.
      terminationGracePeriodSeconds: 30
      # A Service named lakemill-http would set LAKEMILL_HTTP_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lakemill
          image: lakemill
          envFrom:
            - configMapRef: {name: lakemill-environment}
            # Pods with LAKEMILL_S3_CREDENTIALS=iam need no keys.
            - secretRef: {name: lakemill-s3, optional: true}
          ports:
            - {name: http, containerPort: 8181}
          # /healthz stays up through an outage of the bus or the warehouse, which no restart would mend.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {sizeLimit: 10Gi}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
