# A Node API with Prisma and a BullMQ worker, which shares its host with another Application.
#
# This file was only rendered and checked by an API server, and no Node app has run from it. The image
# and its commands stand for your own.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata:
  name: api
spec:
  replicas: 3
  template:
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: web
          image: registry.example/api:1.0
          command: [node, dist/server.js]
          # A Secret of your own, such as one with the keys of a payment service.
          envFrom:
            - secretRef: {name: api-payments, optional: true}
          ports:
            - containerPort: 3000
          readinessProbe:
            httpGet: {path: /api/health, port: 3000}
  restartOnChange: true
  generatedSecrets:
    - {name: SESSION_SECRET, encoding: Base64}
  valkey: {enable: true}
  workers:
    - name: jobs
      command: [node, dist/worker.js]
  migrate:
    command: [npx, prisma, migrate, deploy]
    when: NewImage
  expose:
    hosts: [shop.example.com]
    path: /api
  database:
    enable: true
    spec:
      dbname: api
      backup: {schedule: "0 3 * * *", keys: Include}
