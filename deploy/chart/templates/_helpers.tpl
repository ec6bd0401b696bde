{{- define "broker.name" -}}
{{ .Release.Name }}-worker
{{- end }}

{{- define "broker.account" -}}
{{ .Values.serviceAccount.existing | default (include "broker.name" .) }}
{{- end }}

{{- define "broker.selector" -}}
app.kubernetes.io/name: kube-broker
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "broker.labels" -}}
{{ include "broker.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The settings that decide the roles, as the worker will work them out for this context. */}}
{{- define "broker.site" -}}
{{- $shared := .Values.config.kubernetes | default dict }}
{{- $own := get ($shared.context_configs | default dict) .Values.context | default dict }}
{{- range $each := list $shared $own }}
{{- if kindIs "map" $each.remote_identity }}
{{- fail "config.kubernetes.remote_identity: give one name. Helm would reorder a map, whose first match counts." }}
{{- end }}
{{- end }}
namespace: {{ $own.namespace | default $shared.namespace | default .Release.Namespace | quote }}
ports: {{ $own.ports | default $shared.ports | default "podip" | quote }}
identity: {{ $own.remote_identity | default $shared.remote_identity | default "" | quote }}
{{- end }}
