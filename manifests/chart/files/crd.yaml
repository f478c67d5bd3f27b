apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.example.delivion.de
spec:
  group: example.delivion.de
  names:
    kind: Application
    plural: applications
    shortNames:
    - appr
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: integer
    - jsonPath: .status.database.readyReplicas
      name: Database
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.serving.release
      name: Release
      priority: 1
      type: integer
    - jsonPath: .status.serving.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A web app, with its PostgreSQL, migrations, backups, keys, volumes and Valkey.
        properties:
          spec:
            description: The app that should run.
            properties:
              commonMetadata:
                description: Labels and annotations for every child. Pods and selectors do not get them.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations to add. They cannot replace the reconciler's own.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels to add. They cannot replace the reconciler's own.
                    nullable: true
                    type: object
                type: object
              cronJobs:
                description: CronJobs that run the template's first container. The runs of one never overlap.
                items:
                  properties:
                    args:
                      description: Replaces the container's args.
                      items:
                        type: string
                      nullable: true
                      type: array
                    command:
                      description: Replaces the container's command, and drops its args.
                      items:
                        type: string
                      nullable: true
                      type: array
                    name:
                      description: Makes the CronJob <app>-cron-<name>.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    resources:
                      description: Replaces the container's requests and limits.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    retries:
                      description: How often a run that fails is tried again. The default is 6.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    schedule:
                      description: When to run, in cron's format, such as "0 6 * * *".
                      type: string
                    template:
                      description: Merged over the pod template of each run.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    timeZone:
                      description: The schedule's time zone, such as Europe/Berlin. The default is the cluster's.
                      nullable: true
                      type: string
                    timeout:
                      description: How long a run may take with its retries, such as 10m. When absent, there is no limit.
                      nullable: true
                      type: string
                  required:
                  - name
                  - schedule
                  type: object
                  x-kubernetes-validations:
                  - message: give a command or args, or the job would run the app itself
                    rule: has(self.command) || has(self.args)
                maxItems: 64
                nullable: true
                type: array
                x-kubernetes-validations:
                - message: a name is repeated; give each its own name
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              database:
                description: A PostgreSQL for this app.
                nullable: true
                properties:
                  enable:
                    description: Whether the database runs. Turning it off keeps its volumes.
                    nullable: true
                    type: boolean
                  spec:
                    description: The database's settings.
                    nullable: true
                    properties:
                      backup:
                        description: Scheduled dumps, to a claim or to wherever rclone can write.
                        nullable: true
                        properties:
                          keep:
                            description: How many scheduled and manual backups of this database to keep. The default is 7.
                            format: int32
                            minimum: 1.0
                            nullable: true
                            type: integer
                          keepReleases:
                            description: For how many releases that changed an image to keep the backup from before their migration. The default is 3.
                            format: int32
                            maximum: 100.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          keys:
                            description: Required with generatedSecrets. Include stores the keys with each backup, for anyone who can read that. Omit stores only their fingerprints.
                            enum:
                            - Include
                            - Omit
                            - null
                            nullable: true
                            type: string
                          remote:
                            description: Where rclone puts the backups, such as s3:bucket/folder. When absent, they go to the claim.
                            nullable: true
                            type: string
                          schedule:
                            description: When to back up, in cron's format, such as "0 3 * * *".
                            type: string
                          secret:
                            description: A Secret of your own whose keys are rclone's environment, such as RCLONE_CONFIG_S3_TYPE.
                            nullable: true
                            type: string
                          size:
                            description: The size of the claim <app>-backups. The default is a quarter of disksize for each backup that it may have to hold, and one and a half times the size of the volumes.
                            maxLength: 32
                            nullable: true
                            x-kubernetes-int-or-string: true
                          template:
                            description: Merged over the pod templates of backups, restores and the other Jobs that look into the database.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          timeZone:
                            description: The schedule's time zone, such as Europe/Berlin. The default is the cluster's.
                            nullable: true
                            type: string
                          verify:
                            description: Whether each dump is restored into a scratch server before it counts. The default is true.
                            nullable: true
                            type: boolean
                        required:
                        - schedule
                        type: object
                        x-kubernetes-validations:
                        - message: size is for the claim, which a remote replaces; remove one
                          rule: "!has(self.remote) || !has(self.size)"
                        - message: secret is for a remote; give one, or remove secret
                          rule: has(self.remote) || !has(self.secret)
                      cloudNativePG:
                        description: Merged over the spec of the CloudNativePG Cluster. Lists are replaced, but for managed.roles.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      clustersize:
                        description: "How many instances to run: one primary, the rest standbys. 0 stops the database and keeps its data. The default is 1."
                        format: int32
                        maximum: 32.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      configmap:
                        description: Settings for the database and the app. A name with no data refers to a ConfigMap of your own.
                        nullable: true
                        properties:
                          apiVersion:
                            description: Ignored.
                            nullable: true
                            type: string
                          data:
                            additionalProperties:
                              type: string
                            description: "The content: text in a configmap, base64 in a secret."
                            nullable: true
                            type: object
                          kind:
                            description: Ignored.
                            nullable: true
                            type: string
                          metadata:
                            description: The object's name, labels and annotations.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations for the object.
                                nullable: true
                                type: object
                              creationTimestamp:
                                description: Ignored.
                                nullable: true
                                type: string
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels for the object.
                                nullable: true
                                type: object
                              name:
                                description: The object's name.
                                nullable: true
                                type: string
                              namespace:
                                description: "Ignored: children are always in the Application's namespace."
                                nullable: true
                                type: string
                            type: object
                          stringData:
                            additionalProperties:
                              type: string
                            description: The content as text. It wins over data.
                            nullable: true
                            type: object
                          type:
                            description: "Ignored: the Secret is always Opaque."
                            nullable: true
                            type: string
                        type: object
                      dbname:
                        description: The database's name, unless the secret or the configmap sets POSTGRES_DB. The default is the user's name.
                        nullable: true
                        type: string
                      deletionPolicy:
                        description: What happens to the volumes, or to the Cluster, when the Application is deleted. The default is Retain.
                        enum:
                        - Retain
                        - Delete
                        - null
                        nullable: true
                        type: string
                      disksize:
                        description: The size of each instance's volume. It can grow, never shrink. The default is 1Gi.
                        maxLength: 32
                        nullable: true
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: use a positive size, such as 10Gi
                          rule: "type(self) == int ? self > 0 : self == '' || isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))"
                      extensions:
                        description: Extensions to create in the database. Removing one from the list drops nothing.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 64
                        nullable: true
                        type: array
                      image:
                        description: A Debian-based PostgreSQL image. The default is postgres:18-trixie, chosen once for each database. With CloudNativePG, one of its images. With External, one of the server's major version, for the Jobs.
                        nullable: true
                        type: string
                      imagePullSecrets:
                        description: Secrets for pulling the database's image.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: Labels that a node must have to run the database.
                        nullable: true
                        type: object
                      parameters:
                        additionalProperties:
                          description: IntOrString is a type that can hold an int32 or a string.  When used in JSON or YAML marshalling and unmarshalling, it produces or consumes the inner type.  This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        description: PostgreSQL's settings, for every instance. They win over ALTER SYSTEM, and a change restarts the database.
                        nullable: true
                        type: object
                      podSecurityContext:
                        description: Replaces the security context of the database's pods, where the cluster or the volume decides the user.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      provider:
                        description: Who runs the database. The default is Builtin, and with External, secret says where it is. It cannot change while the other one has data.
                        enum:
                        - Builtin
                        - CloudNativePG
                        - External
                        - null
                        nullable: true
                        type: string
                      resources:
                        description: The database container's requests and limits.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      restore:
                        description: Fills the database from a backup, once, and only if it has no tables. Until then the app has no pods.
                        nullable: true
                        properties:
                          backup:
                            description: Use exactly this backup, by its name as the status gives it. With neither this nor before, the newest is used.
                            nullable: true
                            type: string
                          before:
                            description: Use the newest backup by this time, such as 2026-03-01T14:00:00Z, of the database that the app used then.
                            nullable: true
                            type: string
                          claim:
                            description: The claim that holds the backups. The default place is that of backup.
                            nullable: true
                            type: string
                          from:
                            description: Whose backups to use, as NAMESPACE/NAME. The default is this Application's.
                            nullable: true
                            type: string
                          newKeys:
                            description: Do without the keys that the backup was taken with, as for a staging copy. What they encrypted stays unreadable.
                            nullable: true
                            type: boolean
                          remote:
                            description: The rclone remote that holds the backups.
                            nullable: true
                            type: string
                          secret:
                            description: A Secret of your own whose keys are rclone's environment. The default is that of backup.
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: give either a claim, or a remote with its secret
                          rule: "!has(self.claim) || !has(self.remote) && !has(self.secret)"
                        - message: give either backup or before
                          rule: "!has(self.backup) || !has(self.before)"
                      secret:
                        description: Credentials for the database and the app. A name with no data refers to a Secret of your own.
                        nullable: true
                        properties:
                          apiVersion:
                            description: Ignored.
                            nullable: true
                            type: string
                          data:
                            additionalProperties:
                              type: string
                            description: "The content: text in a configmap, base64 in a secret."
                            nullable: true
                            type: object
                          kind:
                            description: Ignored.
                            nullable: true
                            type: string
                          metadata:
                            description: The object's name, labels and annotations.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations for the object.
                                nullable: true
                                type: object
                              creationTimestamp:
                                description: Ignored.
                                nullable: true
                                type: string
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels for the object.
                                nullable: true
                                type: object
                              name:
                                description: The object's name.
                                nullable: true
                                type: string
                              namespace:
                                description: "Ignored: children are always in the Application's namespace."
                                nullable: true
                                type: string
                            type: object
                          stringData:
                            additionalProperties:
                              type: string
                            description: The content as text. It wins over data.
                            nullable: true
                            type: object
                          type:
                            description: "Ignored: the Secret is always Opaque."
                            nullable: true
                            type: string
                        type: object
                      storageClassName:
                        description: The volumes' storage class. It cannot change later.
                        nullable: true
                        type: string
                      superuser:
                        description: With false, the login owns its database and no more, and a new database's default user is app. The default is true, and with CloudNativePG false.
                        nullable: true
                        type: boolean
                      template:
                        description: Merged over the pod template of the built-in database. It cannot change the server's command, PGDATA or the data's mount.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      tolerations:
                        description: The database pods' tolerations.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - message: "cloudNativePG needs provider: CloudNativePG"
                      rule: "!has(self.cloudNativePG) || has(self.provider) && self.provider == 'CloudNativePG'"
                type: object
              deletionPolicy:
                description: What happens to the volumes, Valkey's claim and the keys when the Application is deleted. The default is Retain. The database has a policy of its own.
                enum:
                - Retain
                - Delete
                - null
                nullable: true
                type: string
              deploymentstatus:
                description: Ignored. Earlier controllers wrote it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              disruptionBudget:
                description: How many of the app's pods an eviction, such as a node's drain, may take away.
                nullable: true
                properties:
                  maxUnavailable:
                    description: How many pods may be away at once, as a number or a percentage.
                    maxLength: 16
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: use a number of pods with no quotes, or a percentage, such as 25%
                      rule: "type(self) == int ? self >= 0 : self.matches('^(100|[0-9]{1,2})%$')"
                  minAvailable:
                    description: How many pods have to stay, as a number or a percentage.
                    maxLength: 16
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: use a number of pods with no quotes, or a percentage, such as 25%
                      rule: "type(self) == int ? self >= 0 : self.matches('^(100|[0-9]{1,2})%$')"
                type: object
                x-kubernetes-validations:
                - message: give either minAvailable or maxUnavailable
                  rule: has(self.minAvailable) != has(self.maxUnavailable)
              expose:
                description: A Service for the containers' ports, named like the Application, and hosts that lead to it.
                nullable: true
                properties:
                  gateway:
                    description: The Gateway to attach an HTTPRoute to, in place of an Ingress.
                    nullable: true
                    properties:
                      name:
                        description: The Gateway's name.
                        minLength: 1
                        type: string
                      namespace:
                        description: The Gateway's namespace. The default is the Application's.
                        nullable: true
                        type: string
                      sectionName:
                        description: One listener of the Gateway. The default is all that allow the route.
                        nullable: true
                        type: string
                    required:
                    - name
                    type: object
                  hosts:
                    description: Host names to route to the Service's first port, by an Ingress unless gateway is given.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: use a DNS name in lower case, such as shop.example.com, with no scheme, port or path
                        rule: self.matches('^([*][.])?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?([.][a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*$') && !self.matches('^[0-9.]*$')
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: set
                  ingress:
                    description: Settings for the Ingress.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for the Ingress.
                        nullable: true
                        type: object
                      className:
                        description: The IngressClass. When absent, a new Ingress gets the cluster's default.
                        nullable: true
                        type: string
                      tlsSecret:
                        description: The Secret with the certificate for the hosts. When absent, they are served over plain HTTP.
                        nullable: true
                        type: string
                    type: object
                  path:
                    description: Route only this prefix, such as /api, so that another Application can share the hosts. The app gets the whole path.
                    nullable: true
                    type: string
                  port:
                    description: The Service's number for the first container port. The default is the container's own.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  service:
                    description: Merged over the Service that would be made without it.
                    nullable: true
                    properties:
                      metadata:
                        description: Labels and annotations for the Service.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations to add. They cannot replace the reconciler's own.
                            nullable: true
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels to add. They cannot replace the reconciler's own.
                            nullable: true
                            type: object
                        type: object
                      spec:
                        description: Any fields of a Service's spec. A list replaces ours, and a selector is ignored.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  type:
                    description: The Service's type. The default is ClusterIP.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    - null
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give either ingress or gateway, not both
                  rule: "!has(self.ingress) || !has(self.gateway)"
                - message: "ingress and gateway need hosts: list at least one, such as shop.example.com"
                  rule: "!has(self.ingress) && !has(self.gateway) || has(self.hosts) && size(self.hosts) > 0"
                - message: "an HTTPRoute takes at most 16 hosts: list fewer, or use a wildcard"
                  rule: "!has(self.gateway) || !has(self.hosts) || size(self.hosts) <= 16"
              externalsecret:
                description: A Secret fetched from a URL and mounted at /external-secret.
                nullable: true
                properties:
                  base64Keys:
                    description: Keys whose values are decoded from base64, for binary files. With env, such a variable holds its file's path.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: use a Secret's key, of up to 253 letters, digits, '-', '_' and '.'
                        rule: self.matches('^[-._a-zA-Z0-9]+$') && self != '.' && !self.startsWith('..')
                    maxItems: 256
                    type: array
                  env:
                    description: Whether the containers also get the keys as environment variables. Their own variables win.
                    nullable: true
                    type: boolean
                  headersSecret:
                    description: "A Secret whose keys and values become request headers. It needs the label example.delivion.de/secret-headers: \"true\"."
                    nullable: true
                    type: string
                  path:
                    description: A JSON Pointer to the object that holds the keys, such as /data/data.
                    nullable: true
                    type: string
                  refreshInterval:
                    description: How often to fetch again, such as 5m. When absent, never on a timer.
                    nullable: true
                    type: string
                  reload:
                    description: Set it to true to fetch again. The reconciler sets it back after a fetch that worked.
                    nullable: true
                    type: boolean
                  url:
                    description: An http or https URL that answers with a JSON object. Empty means no external secret.
                    nullable: true
                    type: string
                type: object
              files:
                additionalProperties:
                  type: string
                description: The text of files that every container can read, by their absolute paths. They are a part of the version.
                nullable: true
                type: object
              generatedSecrets:
                description: Random values that every container gets as variables. Each is made once, and never changed.
                items:
                  properties:
                    bytes:
                      description: How many random bytes it has, from 8 to 512. The default is 32.
                      format: int32
                      nullable: true
                      type: integer
                    encoding:
                      description: How those bytes are written. The default is Hex.
                      enum:
                      - Hex
                      - Base64
                      - null
                      nullable: true
                      type: string
                    name:
                      description: The variable that every container gets, and its key in the Secret <app>-generated.
                      maxLength: 128
                      type: string
                    prefix:
                      description: Text to put before them, such as "base64:".
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                nullable: true
                type: array
              migrate:
                description: A command that has to succeed once, as a Job, before a version of the template gets any pod.
                nullable: true
                properties:
                  accept:
                    description: Lets one image's migration go on although its rehearsal has found these changes.
                    nullable: true
                    properties:
                      changes:
                        description: Each as table or table.column, with the schema unless that is public.
                        items:
                          type: string
                        type: array
                      image:
                        description: The image of the template's first container.
                        type: string
                    required:
                    - changes
                    - image
                    type: object
                  args:
                    description: Replaces the container's args.
                    items:
                      type: string
                    nullable: true
                    type: array
                  backupFirst:
                    description: Whether a backup has to succeed before each attempt at a migration. The default is true where database.spec.backup is set.
                    nullable: true
                    type: boolean
                  command:
                    description: Replaces the container's command, and drops its args.
                    items:
                      type: string
                    nullable: true
                    type: array
                  rehearsalSecrets:
                    description: The Secrets that a rehearsal gets. All others hold a placeholder there.
                    items:
                      type: string
                    nullable: true
                    type: array
                  rehearse:
                    description: Whether each migration first runs on a scratch copy of the database, and stops the release if it fails there or would break the version that serves.
                    nullable: true
                    type: boolean
                  stopFirst:
                    description: Whether the app, its workers and its CronJobs stop before the backup and the migration.
                    nullable: true
                    type: boolean
                  template:
                    description: Merged over the migration's pod template.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  timeout:
                    description: How long the migration may take, such as 10m. The default is 30m.
                    nullable: true
                    type: string
                  when:
                    description: AnyChange, the default, migrates for each change to the template. NewImage migrates only for images, or a command, that have not succeeded on this database.
                    enum:
                    - AnyChange
                    - NewImage
                    - null
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give a command or args, or the job would run the app itself
                  rule: has(self.command) || has(self.args)
              minReadySeconds:
                description: How long a new pod has to be ready to count as available, as on a Deployment.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              progressDeadlineSeconds:
                description: How long a rollout may make no progress before it counts as stuck, as on a Deployment.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              replicas:
                description: How many pods to run. When absent, the count is left to whoever scales the Deployment.
                format: int32
                minimum: 0.0
                type: integer
              restartOnChange:
                description: Whether the app and its workers roll when a Secret or a ConfigMap that their templates name changes.
                nullable: true
                type: boolean
              revisionHistoryLimit:
                description: How many old ReplicaSets to keep, as on a Deployment.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              strategy:
                description: How pods are replaced, as on a Deployment.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              suspend:
                description: While true, no child is written.
                nullable: true
                type: boolean
              template:
                description: A whole pod template, as on a Deployment.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              valkey:
                description: A Valkey for this app, which takes the place of Redis.
                nullable: true
                properties:
                  disksize:
                    description: The size of the claim <app>-valkey. It can grow, never shrink. The default is 1Gi.
                    maxLength: 32
                    nullable: true
                    x-kubernetes-int-or-string: true
                  enable:
                    description: Whether the server runs. Turning it off keeps its claim.
                    nullable: true
                    type: boolean
                  image:
                    description: An image with sh, valkey-server and valkey-cli. The default is valkey/valkey:9.1.0.
                    nullable: true
                    type: string
                  parameters:
                    additionalProperties:
                      description: IntOrString is a type that can hold an int32 or a string.  When used in JSON or YAML marshalling and unmarshalling, it produces or consumes the inner type.  This allows you to have, for example, a JSON field that can accept a name or number.
                      x-kubernetes-int-or-string: true
                    description: Valkey's settings, such as maxmemory-policy. A change restarts the server.
                    nullable: true
                    type: object
                  resources:
                    description: The server's requests and limits. Its data may fill half of the memory limit.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  storageClassName:
                    description: That claim's storage class. It cannot change later.
                    nullable: true
                    type: string
                  template:
                    description: Merged over the server's pod template. It cannot change the server's command or the data's mount.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              volumes:
                description: Claims for the app's files, such as its uploads. One that leaves the spec is kept.
                items:
                  properties:
                    accessMode:
                      description: With ReadWriteOnce, the default, all pods that mount it go to one node. It cannot change later.
                      enum:
                      - ReadWriteOnce
                      - ReadWriteMany
                      - null
                      nullable: true
                      type: string
                    backup:
                      description: Whether the database's scheduled and manual backups take its files too. The default is true.
                      nullable: true
                      type: boolean
                    mountPath:
                      description: Where every container of the app, its workers and its Jobs finds it.
                      type: string
                    name:
                      description: Makes the claim <app>-volume-<name>. It is also the volume's name in the pods.
                      maxLength: 40
                      type: string
                    size:
                      description: Its size. It can grow, never shrink. The default is 1Gi.
                      maxLength: 32
                      nullable: true
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: Its storage class. It cannot change later.
                      nullable: true
                      type: string
                  required:
                  - mountPath
                  - name
                  type: object
                maxItems: 16
                nullable: true
                type: array
              workers:
                description: More Deployments that run the template's first container, and that no Service selects.
                items:
                  properties:
                    args:
                      description: Replaces the container's args.
                      items:
                        type: string
                      nullable: true
                      type: array
                    command:
                      description: Replaces the container's command, and drops its args.
                      items:
                        type: string
                      nullable: true
                      type: array
                    name:
                      description: Makes the Deployment <app>-worker-<name>.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    replicas:
                      description: How many pods to run. When absent, the count is left to whoever scales the Deployment.
                      format: int32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    resources:
                      description: Replaces the container's requests and limits.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    strategy:
                      description: How its pods are replaced, as on a Deployment. The default is the app's strategy.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    template:
                      description: Merged over the worker's pod template.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                maxItems: 64
                nullable: true
                type: array
                x-kubernetes-validations:
                - message: a name is repeated; give each its own name
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
            required:
            - template
            type: object
          status:
            default:
              observedGeneration: -1
            description: What the reconciler last saw.
            nullable: true
            properties:
              availableReplicas:
                description: The Deployment's pods that are available.
                format: int64
                nullable: true
                type: integer
              blockedBy:
                description: The objects that failures rest on. Once one is made, deleted or replaced, its failure is out of date.
                items:
                  properties:
                    object:
                      description: The object's kind and name.
                      type: string
                    reason:
                      description: The reason of the condition.
                      type: string
                    uid:
                      description: Its UID, which is empty if it does not exist.
                      type: string
                  required:
                  - object
                  - reason
                  - uid
                  type: object
                type: array
              children:
                additionalProperties:
                  properties:
                    object:
                      description: Hashes of what was asked for and of what the server stored, as "want/got", without the pod template.
                      type: string
                    pods:
                      description: The same for the pod template.
                      nullable: true
                      type: string
                  required:
                  - object
                  type: object
                description: The reconciler's own record of each child, by which it tells drift from what the server adds.
                type: object
              claims:
                description: The claims of volumes and of Valkey that the app has had. If one of them is gone, that is a loss.
                items:
                  type: string
                type: array
              conditions:
                description: Ready, Synced, and where they apply DatabaseReady, ValkeyReady, BackupReady, ExternalSecretReady, Migrated and SchemaMatches. Stalled is there only while a person has to act.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              database:
                description: The database's instances.
                nullable: true
                properties:
                  lastBackupTime:
                    description: When the last good backup began.
                    format: date-time
                    nullable: true
                    type: string
                  migrationBackup:
                    description: "The backup to go back to: that of the release which SchemaMatches names, or else the first since a release last served."
                    nullable: true
                    properties:
                      time:
                        description: The time to give as restore.before. It is absent if the database had no tables.
                        format: date-time
                        nullable: true
                        type: string
                      version:
                        description: A hash of the version that it was taken for.
                        nullable: true
                        type: string
                    type: object
                  readyReplicas:
                    description: The instances that accept connections.
                    format: int64
                    type: integer
                  replicas:
                    description: The instances that exist.
                    format: int64
                    type: integer
                  restore:
                    description: Which backup the database was restored from, or why the restore was skipped.
                    nullable: true
                    type: string
                required:
                - readyReplicas
                - replicas
                type: object
              format:
                default: 3
                description: Which version of the stored format the installed CRD has. The API server fills it in.
                format: int64
                nullable: true
                type: integer
              formerChildren:
                description: Former children that the template's envFrom still names, and that are left out of the pods.
                items:
                  type: string
                type: array
              lastFetchTime:
                description: When the external secret was last fetched.
                format: date-time
                nullable: true
                type: string
              ledger:
                description: The reconciler's own record of the databases and the logins that the app has used.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              migratedImages:
                description: A hash for each set of images whose migration has succeeded, with its command and its database.
                items:
                  type: string
                type: array
              migratedVersion:
                description: A hash of the last version whose migration succeeded.
                nullable: true
                type: string
              mistakenClaims:
                description: Those claims that are of the wrong storage class and never got a volume. Deleting one loses nothing.
                items:
                  type: string
                type: array
              notices:
                description: What is worth knowing and makes no condition false, such as a field that has no effect.
                items:
                  properties:
                    message:
                      description: What it is about, and what to do.
                      type: string
                    reason:
                      description: One word for it, such as NoEffect or RunFailed.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: The generation that this status describes. It is -1 until a reconciler has reported.
                format: int64
                nullable: true
                type: integer
              readyReplicas:
                description: The Deployment's pods that are ready.
                format: int64
                nullable: true
                type: integer
              releases:
                description: The last ten releases, newest first, and any older one that serves, that a warning names or whose backup is pinned.
                items:
                  properties:
                    backup:
                      description: The backup from before its migration first ran, as restore.backup takes it.
                      nullable: true
                      type: string
                    backupTime:
                      description: When that backup began.
                      format: date-time
                      nullable: true
                      type: string
                    images:
                      description: The images of the template's containers, and then of its init containers.
                      items:
                        type: string
                      type: array
                    migration:
                      description: How its last migration ended. It is absent if none has.
                      enum:
                      - Succeeded
                      - Failed
                      - null
                      nullable: true
                      type: string
                    number:
                      description: It counts from 1.
                      format: int64
                      type: integer
                    record:
                      default:
                        database: ""
                        template: ""
                      description: The reconciler's own notes on it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    rehearsal:
                      description: What the last rehearsal of its migration has found.
                      nullable: true
                      properties:
                        findings:
                          default: []
                          description: What it did there. Those that would break the version that serves come first.
                          items:
                            properties:
                              becomes:
                                description: The new name or type.
                                nullable: true
                                type: string
                              change:
                                description: The first four would break the version that serves.
                                enum:
                                - Drops
                                - Renames
                                - Retypes
                                - Requires
                                - LocksReads
                                - LocksWrites
                                - Rewrites
                                - Deletes
                                type: string
                              name:
                                description: The table or table.column, as migrate.accept takes it.
                                type: string
                              rows:
                                description: How many rows it concerns.
                                format: uint64
                                minimum: 0.0
                                nullable: true
                                type: integer
                              seconds:
                                description: How long the longest such lock was held.
                                format: uint64
                                minimum: 0.0
                                nullable: true
                                type: integer
                              total:
                                description: How many rows the table had.
                                format: uint64
                                minimum: 0.0
                                nullable: true
                                type: integer
                            required:
                            - change
                            - name
                            type: object
                          type: array
                        seconds:
                          description: How long the migration took on the copy.
                          format: uint64
                          minimum: 0.0
                          type: integer
                        unlisted:
                          description: How many more there were than a report has room for.
                          format: uint
                          minimum: 0.0
                          nullable: true
                          type: integer
                        unlistedBreaks:
                          description: Whether any of those would break the version that serves.
                          type: boolean
                      required:
                      - seconds
                      type: object
                    startTime:
                      description: When the reconciler first saw it.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: How far it is, or what has become of it.
                      enum:
                      - Waiting
                      - Rehearsing
                      - Stopping
                      - Restoring
                      - BackingUp
                      - Migrating
                      - Rolling
                      - Serving
                      - Failed
                      - Replaced
                      type: string
                  required:
                  - images
                  - number
                  - state
                  type: object
                type: array
              replicas:
                description: The Deployment's pods.
                format: int64
                nullable: true
                type: integer
              selector:
                description: The label selector of the app's pods.
                nullable: true
                type: string
              serving:
                description: The release that serves. It is absent while none does.
                nullable: true
                properties:
                  image:
                    description: The image of its first container.
                    type: string
                  release:
                    description: Its number.
                    format: int64
                    type: integer
                required:
                - image
                - release
                type: object
              unavailableReplicas:
                description: The Deployment's pods that are wanted and not available.
                format: int64
                nullable: true
                type: integer
              updatedReplicas:
                description: The Deployment's pods that run the current template.
                format: int64
                nullable: true
                type: integer
              urls:
                description: The addresses of expose.hosts. Behind a Gateway, https is assumed.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: Application
        type: object
        x-kubernetes-validations:
        - message: "spec.progressDeadlineSeconds: use more than minReadySeconds"
          rule: "!has(self.spec.minReadySeconds) || !has(self.spec.progressDeadlineSeconds) || self.spec.progressDeadlineSeconds > self.spec.minReadySeconds || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')"
        - message: "the name becomes a label value: use at most 63 characters"
          rule: size(self.metadata.name) <= 63 || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')
        - message: with a database, use a name of at most 40 characters that starts with a letter and has no dots
          rule: "!has(self.spec.database) || !has(self.spec.database.enable) || !self.spec.database.enable || self.metadata.name.matches('^[a-z][-a-z0-9]{0,39}$') || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')"
        - message: with migrate, use a name of at most 55 characters
          rule: "!has(self.spec.migrate) || size(self.metadata.name) <= 55 || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')"
        - message: "shorten a name in spec.cronJobs: with the Application's name it may have 46 characters"
          rule: "!has(self.spec.cronJobs) || self.spec.cronJobs.all(job, size(self.metadata.name) + size(job.name) <= 46) || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')"
        - message: "with expose, the name becomes a Service's: start it with a letter and use no dots"
          rule: "!has(self.spec.expose) || self.metadata.name.matches('^[a-z][-a-z0-9]*$') || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
