name: app
prune: true
secrets:
  - {secret: db, keys: {password: {random: 16}, url: {text: "old://${password}"}}}
stages:
  - apply:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: made}, data: {a: '1', b: '2'}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}, data: {a: '1', b: '2'}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {a: '1', b: '2'}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted-dropped}, data: {a: '1', b: '2'}}
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {a: '1', b: '2'}}
      - {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, imagePullSecrets: [{name: a}, {name: b}]}
  - {phase: cleanup, delete: [cm/runtime]}
