# One selection on a cluster that the Dask operator starts for it and removes after it.
# Set the image and the URLs, and put the object store's variables in the Secret distsel-storage.
#
# Whoever reaches the scheduler can run code on the cluster, so the policy comes first and admits
# only this job's pods. It takes a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distsel
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: distsel
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: distsel
---
# The operator labels every pod with this name, and gives the job and the workers DASK_SCHEDULER_ADDRESS.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: distsel
spec:
  job:
    spec:
      restartPolicy: Never  # or else a failing job keeps its cluster
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: job
          image: registry.example.com/distsel:0.1.0
          command:
            - distsel
            - select
            - s3://example-lake/events/
            - --target=churn
            - --out=s3://example-lake/selections/churn
            - --cache=s3://example-lake/distsel-cache
            - --timeout=900
            - --log-format=json
          envFrom:
            - secretRef: {name: distsel-storage}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: tmp, emptyDir: {}}
          containers:
            - name: worker
              image: registry.example.com/distsel:0.1.0
              command:
                - dask
                - worker
                - $(DASK_SCHEDULER_ADDRESS)
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=1
                - --memory-limit=2GB
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
              envFrom:
                - secretRef: {name: distsel-storage}
              resources:
                requests: {cpu: "1", memory: 2304Mi}
                limits: {memory: 2304Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: tmp, emptyDir: {}}
          containers:
            - name: scheduler
              image: registry.example.com/distsel:0.1.0
              command:
                - dask
                - scheduler
                - --port=8786
                - --no-dashboard
                - --dashboard-address=:8787
              ports:
                - {name: tcp-comm, containerPort: 8786}
                - {name: http-dashboard, containerPort: 8787}
              readinessProbe:
                httpGet: {path: /health, port: http-dashboard}
              envFrom:
                - secretRef: {name: distsel-storage}
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: distsel
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
