# An inference server on the pod's loopback, and hstar in front of it for clients to talk to.
#
# Stopping: for 5 s the pod leaves the Service, then hstar drains for up to 60 s. The server is a
# native sidecar, so Kubernetes stops it only when hstar has exited.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hstar
spec:
  replicas: 1 # more need Redis and volumes of their own: see docs/reference/deployment.md
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8484"
        prometheus.io/path: /metrics
    spec:
      # A Service named hstar would set HSTAR_PORT=tcp://..., which is not a port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 80
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: server
          image: ghcr.io/ggml-org/llama.cpp:server-cuda
          restartPolicy: Always
          args:
            - --host
            - 127.0.0.1
            - --port
            - "8080"
            - --jinja
            - --parallel
            - "1"
            - --n-gpu-layers
            - "999"
            - --ctx-size
            - "32768"
            # MiB of host memory for idle conversations. The memory requested below must hold this too.
            - --cache-ram
            - "6144"
            - --hf-repo
            - Qwen/Qwen3-4B-GGUF
          env:
            - { name: HOME, value: /models }
          resources:
            requests: { cpu: "2", memory: 12Gi }
            limits: { memory: 16Gi, nvidia.com/gpu: 1 }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: models, mountPath: /models }
            - { name: scratch, mountPath: /tmp }
      containers:
        - name: hstar
          image: hstar:0.1.0
          env:
            - name: HSTAR_CONFIG
              value: /etc/hstar/hstar.yaml
          envFrom:
            - secretRef:
                name: hstar
                optional: true
          ports:
            - name: http
              containerPort: 8484
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          # Only readiness depends on the server: restarting hstar would not mend it.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 160Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /var/lib/hstar }
            - { name: settings, mountPath: /etc/hstar, readOnly: true }
      volumes:
        - name: settings
          configMap: { name: hstar }
        - name: state
          persistentVolumeClaim: { claimName: hstar-state }
        - name: models
          persistentVolumeClaim: { claimName: hstar-models }
        - name: scratch
          emptyDir: {}
