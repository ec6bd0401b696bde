apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "broker.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "broker.labels" . | nindent 4 }}
data:
  workers.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
