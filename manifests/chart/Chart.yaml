apiVersion: v2
name: app-reconciler
description: Turns one Application into a running web app, with an optional PostgreSQL and a Secret fetched from a URL
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.29.0-0"
