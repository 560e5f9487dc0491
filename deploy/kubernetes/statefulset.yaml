apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: densewatch
spec:
  serviceName: densewatch-pods
  replicas: 1
  podManagementPolicy: Parallel
  template:
    spec:
      automountServiceAccountToken: false
      # Service links would set DENSEWATCH_PORT to a URL, which densewatch reads as its own setting.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: densewatch:0.2.0
          args: [worker]
          envFrom:
            - configMapRef:
                name: densewatch
          # The worker touches this file every second, also while Kafka is down.
          livenessProbe:
            exec:
              command: [sh, -c, 'find "$DENSEWATCH_STATE_DIR/heartbeat" -mmin -5 | grep -q .']
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "2", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/densewatch}
            - {name: scratch, mountPath: /tmp, subPath: worker}
        - name: api
          image: densewatch:0.2.0
          args: [api]
          envFrom:
            - configMapRef:
                name: densewatch
          env:
            - {name: DENSEWATCH_HOST, value: 0.0.0.0}
            - {name: DENSEWATCH_READ_TOKEN_FILE, value: /etc/densewatch/read_token}
            - {name: DENSEWATCH_WRITE_TOKEN_FILE, value: /etc/densewatch/write_token}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # /readyz fails while a feed is mostly rejected or the disk is full, which would hide the page that says why.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "1", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/densewatch}
            - {name: scratch, mountPath: /tmp, subPath: api}
            - {name: tokens, mountPath: /etc/densewatch, readOnly: true}
      volumes:
        - name: scratch
          emptyDir:
            sizeLimit: 256Mi
        - name: tokens
          secret:
            secretName: densewatch-tokens
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
