{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "broker.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml (merge (include "broker.labels" . | fromYaml) .Values.podMonitor.labels) | nindent 4 }}
spec:
  # This label's value, kube-broker, becomes the `job` of each series.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "broker.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: monitoring
{{- end }}
