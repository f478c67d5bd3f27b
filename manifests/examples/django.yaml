# Wagtail, a Django app, with a key, uploads and a queue. Its backups have the rows, the key and the uploads.
#
# This file was run: it is what the scenario `wagtail` of scripts/e2e applies, with the backups going
# to S3. The image is a project from `wagtail start shop /app`, with django-rq and psycopg installed.
# That project's development settings read local.py. For production, put the same lines into its
# production settings, and serve it with gunicorn.
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata:
  name: blog
spec:
  replicas: 1
  template:
    spec:
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: registry.example/blog:1.0
          workingDir: /app
          command: [python, manage.py]
          args: [runserver, --noreload, --skip-checks, "0.0.0.0:8000"]
          ports:
            - containerPort: 8000
          readinessProbe:
            tcpSocket: {port: 8000}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  files:
    /app/shop/settings/local.py: |
      from os import environ
      from .base import INSTALLED_APPS

      INSTALLED_APPS += ["django.contrib.postgres", "django_rq"]
      SECRET_KEY = environ["SECRET_KEY"]
      # The driver reads the host and the login from the PG* variables.
      DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": environ["PGDATABASE"]}}
      RQ_QUEUES = {"default": {"URL": environ["REDIS_URL"]}}
      MEDIA_ROOT = "/data"
  generatedSecrets:
    - name: SECRET_KEY
  volumes:
    - {name: media, mountPath: /data, size: 1Gi}
  valkey: {enable: true}
  workers:
    - name: queue
      args: [rqworker, --skip-checks]
  migrate:
    args: [migrate, --noinput]
    when: NewImage
  expose: {port: 80}
  database:
    enable: true
    spec:
      dbname: blog
      superuser: false
      backup: {schedule: "0 3 * * *", keys: Include}
