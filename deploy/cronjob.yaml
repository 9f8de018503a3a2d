# A nightly selection in one pod, on four worker processes that listen on loopback.
# Set the image and the URLs, and put the object store's variables in the Secret distsel-storage.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: distsel-nightly
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 3  # a retry resumes from the cache
      activeDeadlineSeconds: 21600
      podFailurePolicy:
        rules:
          - action: FailJob  # bad input stays bad
            onExitCodes: {containerName: job, operator: In, values: [2]}
          - action: Ignore  # an eviction does not use up a retry
            onPodConditions:
              - {type: DisruptionTarget, status: "True"}
      template:
        metadata:
          labels:
            app.kubernetes.io/name: distsel-nightly
        spec:
          restartPolicy: Never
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
                - --workers=4
                - --memory-limit=2GB
                - --timeout=900
                - --log-format=json
              envFrom:
                - secretRef: {name: distsel-storage}
              resources:
                requests: {cpu: "4", memory: 10Gi}
                limits: {memory: 10Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
---
# Nothing needs to reach the pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distsel-nightly
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: distsel-nightly
  policyTypes: [Ingress]
