# A Rails app with Sidekiq, Active Storage on a disk, and encrypted attributes.
#
# This file was only rendered and checked by an API server, and no Rails app has run from it. The image
# stands for your own, built from the Dockerfile that `rails new` writes.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata:
  name: tickets
spec:
  replicas: 2
  template:
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: web
          image: registry.example/tickets:1.0
          command: [bin/rails]
          args: [server, --binding, 0.0.0.0, --port, "3000"]
          ports:
            - containerPort: 3000
          readinessProbe:
            httpGet: {path: /up, port: 3000}
  # Rails reads DATABASE_URL and SECRET_KEY_BASE by itself, and Sidekiq reads REDIS_URL.
  files:
    /rails/config/initializers/encryption.rb: |
      ActiveSupport.on_load(:active_record) do
        ActiveRecord::Encryption.config.primary_key = ENV.fetch("ENCRYPTION_KEY")
        ActiveRecord::Encryption.config.key_derivation_salt = ENV.fetch("ENCRYPTION_SALT")
      end
  generatedSecrets:
    - {name: SECRET_KEY_BASE, bytes: 64}
    - {name: ENCRYPTION_KEY}
    - {name: ENCRYPTION_SALT}
  volumes:
    - {name: storage, mountPath: /rails/storage, size: 20Gi}
  valkey:
    enable: true
    resources:
      limits: {memory: 512Mi}
  workers:
    - name: sidekiq
      command: [bundle, exec, sidekiq]
  migrate:
    args: ["db:migrate"]
    when: NewImage
  expose:
    hosts: [tickets.example.com]
  database:
    enable: true
    spec:
      dbname: tickets
      disksize: 10Gi
      # With Omit, a stolen backup does not open the encrypted columns. Keep a copy of the keys yourself.
      backup: {schedule: "0 3 * * *", keys: Omit}
