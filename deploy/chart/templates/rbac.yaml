{{- if .Values.rbac.create }}
{{- $site := include "broker.site" . | fromYaml }}
{{- $all := .Files.Get "permissions.yaml" | fromYaml }}
{{- if not (hasKey $all.ports $site.ports) }}
{{- fail (printf "config.kubernetes.ports: write one of %s" (keys $all.ports | sortAlpha | join ", ")) }}
{{- end }}
{{- $groups := list $all.always (get $all.ports $site.ports) }}
{{- if eq $site.identity "SERVICE_ACCOUNT" }}
{{- $groups = append $groups $all.jobsAccount }}
{{- end }}
{{- $name := printf "kube-broker-chart:%s:%s" .Release.Namespace .Release.Name }}
{{- range $kind := ternary (list "Role") (list "Role" "ClusterRole") .Values.rbac.namespaceOnly }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $site.namespace | quote }}
  {{- end }}
  labels: {{- include "broker.labels" $ | nindent 4 }}
rules:
  {{- range $group := $groups }}
  {{- range get $group $kind }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $site.namespace | quote }}
  {{- end }}
  labels: {{- include "broker.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "broker.account" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
