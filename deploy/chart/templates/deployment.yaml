{{- $repository := required "image.repository: no image is published. Build the Dockerfile, push it to your registry, and name it here." .Values.image.repository }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "broker.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "broker.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A new worker starts as a standby, which counts as ready, and only then does an old one stop.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "broker.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "broker.labels" . | nindent 8 }}
      annotations:
        # Workers read their file when they start, so a change to it must replace them.
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464" }}
        {{- toYaml (mergeOverwrite $scraping .Values.podAnnotations) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "broker.account" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: worker
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # Every address, since a probe goes to the pod's first one, which may be IPv4 or IPv6.
          command: [broker, worker, --listen, "[::]:9464"]
          env:
            - name: BROKER_REDIS_URL
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.redis.secret | quote }}
                  key: {{ .Values.redis.key | quote }}
            - name: BROKER_PREFIX
              value: {{ .Values.redis.prefix | quote }}
            - name: BROKER_IN_CLUSTER_CONTEXT_NAME
              value: {{ .Values.context | replace "$" "$$" | quote }}
            - name: BROKER_CONFIG
              value: /etc/broker/config/workers.yaml
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: monitoring, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: monitoring}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: monitoring}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: monitoring}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/broker/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "broker.name" . }}}
        - name: tmp
          emptyDir: {}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "broker.selector" . | nindent 20 }}
        {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
