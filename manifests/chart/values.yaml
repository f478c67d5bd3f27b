image:
  # Required. No image is published, so build one from the Dockerfile and push it.
  repository: ""
  # The default is the chart's appVersion. For a tag of only digits, use --set-string.
  tag: ""
  # Such as [{name: registry-login}].
  pullSecrets: []

# Where the reconciler works: "cluster" for every namespace, "namespace" for the release's own, or a
# list of namespaces. Only "cluster" gives it a ClusterRole.
scope: cluster

# One leads, and the others stand by.
replicas: 1

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

# These go on the reconciler's pods as they are.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}

# More flags for the reconciler, such as ["--secret-allow=vault.example"].
flags: []

# Whether this release has the CRD and the ClusterRoles for users. A cluster has them only once, so
# turn this off in a second release.
clusterResources: true

# The next two need the Prometheus Operator. Their labels are for its selectors.
podMonitor:
  enabled: false
  labels: {}

alerts:
  enabled: false
  labels: {}
  # BackupIsStale fires when an Application's last good backup is older than this.
  backupHours: 26
