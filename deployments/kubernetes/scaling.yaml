apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: table-writer
spec:
  scaleTargetRef: {name: table-writer}
  # The writers report the lag themselves, so one must always run.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change moves tables between replicas, so go one at a time.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Pods, value: 1, periodSeconds: 60}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(avg_over_time(lakemill_lag_messages{namespace="lakemill"}[1m]))
        # Messages for each replica. Keep it well above what one takes in during lakemill.commit.interval.
        threshold: "500000"
