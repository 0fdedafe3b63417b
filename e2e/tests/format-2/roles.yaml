---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    hookwright/broad-rules: |
      get, delete on all configmaps: what is to be pruned is no longer named by the plan
      get, delete on all serviceaccounts: what is to be pruned is no longer named by the plan
  name: sample-all
  namespace: sample
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - adopted
  - adopted-dropped
  - app-hookwright-inventory
  - dropped
  - made
  - shared
  resources:
  - configmaps
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - db
  resources:
  - secrets
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - robot
  resources:
  - serviceaccounts
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sample-all
  namespace: sample
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sample-all
subjects:
- kind: ServiceAccount
  name: all
  namespace: sample
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    hookwright/broad-rules: |
      get, delete on all configmaps: what is to be pruned is no longer named by the plan
      get, delete on all serviceaccounts: what is to be pruned is no longer named by the plan
  name: sample-cleanup-cleanup
  namespace: sample
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - app-hookwright-inventory
  resources:
  - configmaps
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sample-cleanup-cleanup
  namespace: sample
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sample-cleanup-cleanup
subjects:
- kind: ServiceAccount
  name: cleanup
  namespace: sample
