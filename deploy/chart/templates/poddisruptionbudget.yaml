apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "broker.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "broker.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # No worker is ready while Redis is down, which is no reason to hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "broker.selector" . | nindent 6 }}
