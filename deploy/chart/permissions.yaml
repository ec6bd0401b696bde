# Written by `make permissions` from workers/cluster/permissions.py. Do not edit.
always:
  Role:
  - apiGroups: ['']
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: ['']
    resources: [secrets]
    verbs: [create, get, update, delete]
  - apiGroups: ['']
    resources: [pods/log]
    verbs: [get]
  - apiGroups: ['']
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: ['']
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: ['']
    resources: [events]
    verbs: [list, watch]
  ClusterRole:
  - apiGroups: ['']
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: ['']
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
jobsAccount:
  Role:
  - apiGroups: ['']
    resources: [serviceaccounts]
    verbs: [create, get]
  ClusterRole: []
ports:
  podip:
    Role: []
    ClusterRole: []
  loadbalancer:
    Role:
    - apiGroups: ['']
      resources: [services]
      verbs: [create, get, update, delete, list, watch]
    ClusterRole: []
  ingress:
    Role:
    - apiGroups: ['']
      resources: [services]
      verbs: [create, get, update, delete]
    - apiGroups: [networking.k8s.io]
      resources: [ingresses]
      verbs: [create, get, update, delete, list, watch]
    ClusterRole: []
