# What the plan in job.yaml needs, which covers the embedded CRDs. For another plan, replace the roles with:
#
#   hookwright rbac -f PLAN --service-account hookwright/hookwright
apiVersion: v1
kind: Namespace
metadata:
  name: hookwright
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hookwright
  namespace: hookwright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hookwright-hookwright
rules:
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - clusterfederatedtrustdomains.spire.spiffe.io
  - clusterspiffeids.spire.spiffe.io
  - clusterstaticentries.spire.spiffe.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - spire.spiffe.io
  resources:
  - clusterfederatedtrustdomains
  verbs:
  - list
- apiGroups:
  - spire.spiffe.io
  resources:
  - clusterspiffeids
  verbs:
  - list
- apiGroups:
  - spire.spiffe.io
  resources:
  - clusterstaticentries
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hookwright-hookwright
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hookwright-hookwright
subjects:
- kind: ServiceAccount
  name: hookwright
  namespace: hookwright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hookwright-hookwright
  namespace: hookwright
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - example-tls
  - example-tls-ca
  resources:
  - secrets
  verbs:
  - get
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hookwright-hookwright
  namespace: hookwright
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hookwright-hookwright
subjects:
- kind: ServiceAccount
  name: hookwright
  namespace: hookwright
