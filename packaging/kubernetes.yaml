# Runs one task. Copy this file for each source server, and create its secret first:
#   kubectl create secret generic penstock-shop --from-env-file=shop.env   # MYSQL_PWD, PGPASSWORD, CONSOLE_TOKEN
# After the cutover, delete the Deployment before you run `penstock reset`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock-shop
data:
  task.yaml: |
    source: mysql://sync:${MYSQL_PWD}@mysql.example.org/shop
    target: postgres://sync:${PGPASSWORD}@postgres.example.org/shop
    workers: 4
    listen: 0.0.0.0:9480
    listen_token: ${CONSOLE_TOKEN}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock-shop
spec:
  replicas: 2  # one active runner and one standby
  selector:
    matchLabels: {app: penstock, task: shop}
  template:
    metadata:
      labels: {app: penstock, task: shop}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: penstock, task: shop}
      containers:
        - name: penstock
          image: penstock
          imagePullPolicy: IfNotPresent
          # A Deployment restarts every container that exits. This script exits only after a failure or SIGTERM. After a
          # cutover (status 0), an invalid task file (2) or a failed precondition (3), the pod stays idle and unready.
          command:
            - sh
            - -c
            - |
              trap 'kill $! 2>/dev/null; wait $!; exit 0' TERM
              penstock "$@" &
              wait $!
              status=$?
              case $status in 0 | 2 | 3) ;; *) exit $status ;; esac
              trap 'exit 0' TERM
              echo "penstock exited with status $status; idling until this pod is deleted" >&2
              while :; do sleep 1; done
            - sh
          # Do not add --yes: at every restart, it would allow deleting rows and overwriting tables that were cut over.
          args: [sync, /etc/penstock/task.yaml, --log-format, json]
          envFrom:
            - secretRef: {name: penstock-shop}
          ports:
            - {name: console, containerPort: 9480}
          # No liveness probe: the runner reconnects after a database outage, and an idle pod must not be restarted.
          readinessProbe:
            httpGet: {path: /healthz, port: console}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: task, mountPath: /etc/penstock, readOnly: true}
      volumes:
        - name: task
          configMap: {name: penstock-shop}
---
apiVersion: v1
kind: Service
metadata:
  name: penstock-shop
spec:
  selector: {app: penstock, task: shop}
  ports:
    - {name: console, port: 9480, targetPort: console}
