# What scripts/record-release gives to a release. Between them, these specs set every field.
# scripts/record-release-story.sh takes them to the states that their comments name.

# A generated password, and the defaults. The tests run this database on real PostgreSQL.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  replicas: 2
  template:
    spec:
      containers: [{name: web, image: "shop:1", ports: [{containerPort: 8080}]}]
  expose: {}
  database:
    enable: true
    spec: {dbname: shop, clustersize: 2}
---
# A given password, embedded objects, and everything that places and sizes the database.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: embedded}
spec:
  replicas: 1
  strategy: {type: Recreate}
  deploymentstatus: {replicas: 1}
  template:
    metadata:
      labels: {tier: web}
      annotations: {example.com/scrape: "true"}
    spec:
      nodeSelector: {disk: ssd}
      tolerations: [{key: spot, operator: Exists}]
      initContainers:
        - {name: prepare, image: "embedded:1", command: [./prepare]}
        - {name: proxy, image: "proxy:1", restartPolicy: Always, ports: [{containerPort: 9000}]}
      containers:
        - name: web
          image: "embedded:1"
          ports: [{name: http, containerPort: 8080}, {containerPort: 5353, protocol: UDP}]
          env: [{name: MODE, value: live}]
          envFrom: [{configMapRef: {name: own-config}, prefix: OWN_}]
          resources: {requests: {cpu: 0.5, memory: 1024Mi}}
          readinessProbe: {httpGet: {path: /, port: http}}
          volumeMounts: [{name: cache, mountPath: /cache}]
      volumes: [{name: cache, emptyDir: {}}]
  expose: {type: NodePort, port: 80}
  externalsecret:
    url: http://127.0.0.1:18200/v1/secret/data/recorded
    path: /data/data
    headersSecret: vault-token
    refreshInterval: 1h
    reload: true
  database:
    enable: true
    spec:
      clustersize: 3
      disksize: 2048Mi
      storageClassName: growing
      image: postgres:15
      deletionPolicy: Delete
      resources: {requests: {cpu: 0.25}, limits: {memory: 1Gi}}
      nodeSelector: {disk: ssd}
      tolerations: [{key: database, operator: Exists, effect: NoSchedule}]
      imagePullSecrets: [{name: registry}]
      configmap:
        apiVersion: v1
        kind: ConfigMap
        type: ignored
        metadata:
          name: embedded-config
          namespace: ignored
          creationTimestamp: "2020-01-01T00:00:00Z"
          labels: {team: shop}
          annotations: {example.com/note: settings}
        data: {POSTGRES_DB: orders}
        stringData: {TZ: UTC}
      secret:
        apiVersion: v1
        kind: Secret
        type: Opaque
        metadata:
          name: embedded-login
          namespace: ignored
          creationTimestamp: "2020-01-01T00:00:00Z"
          labels: {team: shop}
          annotations: {example.com/note: login}
        data: {POSTGRES_USER: b3JkZXJz}
        stringData: {POSTGRES_PASSWORD: "a given p@ss/wörd"}
---
# The user's own Secret and ConfigMap, and no replicas.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: referring}
spec:
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}
  template:
    spec:
      containers: [{name: web, image: "referring:1", ports: [{containerPort: 8443}]}]
  expose: {type: LoadBalancer}
  database:
    enable: true
    spec:
      disksize: 1073741824
      deletionPolicy: Retain
      configmap: {metadata: {name: own-config}}
      secret: {metadata: {name: own-login}}
---
# An external secret with no database, and a Service for a container that declares no port.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: fetching}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "fetching:1"}]
  expose: {type: ClusterIP, port: 80}
  database: {enable: false}
  externalsecret: {url: "http://127.0.0.1:18200/v1/sys/seal-status"}
---
# Only what is required. It is suspended once it has its Deployment.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: suspended}
spec:
  template:
    spec:
      containers: [{name: web, image: "suspended:1"}]
---
# Every other kind of child, and a migration with no database.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: whole}
spec:
  replicas: 2
  minReadySeconds: 0
  revisionHistoryLimit: 3
  progressDeadlineSeconds: 900
  commonMetadata:
    labels: {team: shop}
    annotations: {example.com/note: everywhere}
  template:
    spec:
      containers: [{name: web, image: "whole:1", ports: [{containerPort: 8080}]}]
  migrate: {command: [./manage], args: [migrate], timeout: 10m}
  workers:
    - {name: mail, command: [./work], args: [mail], replicas: 2, resources: {requests: {cpu: 0.1}}}
    - {name: scaled, args: [scaled]}
  cronJobs:
    - name: report
      schedule: "0 6 29 2 *"
      timeZone: Europe/Berlin
      command: [./report]
      args: [--all]
      resources: {limits: {memory: 256Mi}}
  disruptionBudget: {minAvailable: 1}
  expose:
    hosts: [whole.example.com, "*.whole.example.com"]
    ingress:
      className: public
      tlsSecret: whole-tls
      annotations: {example.com/note: ingress}
    service:
      metadata:
        labels: {tier: web}
        annotations: {example.com/note: service}
      spec: {sessionAffinity: ClientIP}
  externalsecret:
    url: http://127.0.0.1:18200/v1/secret/data/binary
    path: /data/data
    headersSecret: vault-token
    env: true
    base64Keys: [KEYSTORE]
---
# CloudNativePG and an HTTPRoute. It has backups, and does not say whether one comes first.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: operated}
spec:
  replicas: 2
  template:
    spec:
      containers: [{name: web, image: "operated:1", ports: [{containerPort: 8080}]}]
  migrate: {command: [./migrate]}
  disruptionBudget: {maxUnavailable: 50%}
  expose:
    hosts: [operated.example.com]
    gateway: {name: public, namespace: gateways, sectionName: https}
  database:
    enable: true
    spec:
      provider: CloudNativePG
      clustersize: 2
      image: postgresql:18.4
      extensions: [pg_trgm]
      parameters: {work_mem: 8MB}
      cloudNativePG: {primaryUpdateMethod: switchover}
      backup: {schedule: "0 3 29 2 *"}
---
# Settled after a second version's migration, with a backup to a claim before it.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: migrated}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "migrated:1"}]
  migrate: {command: [./migrate], backupFirst: true}
  database:
    enable: true
    spec:
      provider: Builtin
      superuser: false
      extensions: [pg_trgm]
      parameters: {max_connections: 50, work_mem: 8MB}
      podSecurityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      backup: {schedule: "0 3 29 2 *", timeZone: Europe/Berlin, keep: 3, verify: true, size: 2Gi}
---
# Two backups of PostgreSQL 15 at a remote. Then it gets a restore, which is skipped.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: remote}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "remote:1"}]
  migrate: {command: [./migrate], backupFirst: false}
  database:
    enable: true
    spec:
      image: postgres:15
      backup: {schedule: "0 3 29 2 *", verify: false, remote: "s3:backups/all", secret: s3-login}
---
# Settled after a restore and a migration. It is suspended until `before` can be given: the time of
# the first backup of `remote`.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: restored}
spec:
  suspend: true
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "restored:1"}]
  migrate: {command: [./migrate]}
  database:
    enable: true
    spec:
      restore: {from: recorded/remote, remote: "s3:backups/all", secret: s3-login}
---
# Its second version's migration fails, and the first version serves.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: failed}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "failed:1"}]
  migrate: {command: [./migrate]}
  database:
    enable: true
    spec:
      backup: {schedule: "0 3 29 2 *"}
---
# Caught in its second version's migration, while the first version serves.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: migrating}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "migrating:1"}]
  migrate: {command: [./migrate]}
  workers: [{name: mail, args: [mail], replicas: 1}]
  database:
    enable: true
    spec:
      backup: {schedule: "0 3 29 2 *"}
---
# Caught in the backup before its second version's migration.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: preparing}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "preparing:1"}]
  migrate: {command: [./migrate], backupFirst: true}
  database:
    enable: true
    spec:
      backup: {schedule: "0 3 29 2 *"}
---
# Caught in a scheduled backup. The other schedules are rare, so that they start no Job meanwhile.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: backing-up}
spec:
  replicas: 1
  template:
    spec:
      containers: [{name: web, image: "backing-up:1"}]
  database:
    enable: true
    spec:
      backup: {schedule: "* * * * *"}
---
# Caught in a restore from the claim of `migrated`, which it gets once it has been scaled to 3 pods.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: restoring}
spec:
  template:
    spec:
      containers: [{name: web, image: "restoring:1"}]
  workers: [{name: mail, args: [mail], replicas: 1}]
  cronJobs: [{name: report, schedule: "0 6 29 2 *", args: [report]}]
  database: {enable: true}
---
apiVersion: v1
kind: Secret
metadata: {name: s3-login}
stringData:
  RCLONE_CONFIG_S3_TYPE: s3
  RCLONE_CONFIG_S3_PROVIDER: Rclone
  RCLONE_CONFIG_S3_ENDPOINT: http://127.0.0.1:18300
  RCLONE_CONFIG_S3_ACCESS_KEY_ID: recorded
  RCLONE_CONFIG_S3_SECRET_ACCESS_KEY: recorded
---
apiVersion: v1
kind: ConfigMap
metadata: {name: own-config}
data: {POSTGRES_DB: own}
---
apiVersion: v1
kind: Secret
metadata: {name: own-login}
stringData: {POSTGRES_USER: own, POSTGRES_PASSWORD: a referenced password}
---
apiVersion: v1
kind: Secret
metadata:
  name: vault-token
  labels: {example.delivion.de/secret-headers: "true"}
stringData: {X-Vault-Token: recorded}
