# A plan as a plain Job, for use without Helm. Apply rbac.yaml first, and set `image` to your build.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hookwright-plan
  namespace: hookwright
data:
  plan.yaml: |
    crds:
      embedded: true
    certificates:
      - secret: example-tls
        service: example
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hookwright
  namespace: hookwright
spec:
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # A bad plan or a refusal would only repeat.
      - action: FailJob
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: hookwright
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hookwright
          image: localhost/hookwright:0.1.0
          args: [run, --file=/etc/hookwright/plan.yaml]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            - {name: plan, mountPath: /etc/hookwright}
      volumes:
        - name: plan
          configMap: {name: hookwright-plan}
