# shellcheck shell=bash disable=SC2034,SC2154
about="The documented move to CloudNativePG keeps the rows, and so do hibernating and deleting"

rows="SELECT count(*), md5(string_agg(id || item, '' ORDER BY id)) FROM orders"

create_store() {
  create_app_with_cluster store "restore: {from: $namespace/shop}"
  expect_ready store
}

scenario() {
  local before
  need_cloudnativepg
  step "start an app on the built-in database, with rows"
  create_app_with_database shop "backup: {schedule: '0 3 * * *', verify: false}"
  expect_ready shop
  eventually "the app connects" app_sql shop "SELECT 1"
  app_sql shop "CREATE TABLE orders (id serial PRIMARY KEY, item text);
    INSERT INTO orders (item) SELECT md5(random()::text) FROM generate_series(1, 1000)"
  before=$(app_sql shop "$rows")

  step "stop its writes, and take a backup"
  edit_app shop /spec/replicas 0
  eventually "the app has no pod" prints "" pod_field shop .metadata.name
  app-reconciler backup --timeout "${timeout}s" shop

  step "create the new Application"
  create_store
  expect "the rows are the same" prints "$before" app_sql store "$rows"
  expect "the new login may write" prints 1001 \
    app_sql store "INSERT INTO orders (item) VALUES ('apple') RETURNING id"
  before=$(app_sql store "$rows")
  kubectl delete appr shop

  step "hibernate it, and delete the Application"
  edit_app store /spec/database/spec/clustersize 0
  eventually "the database has no pod" prints "" instance_runs store
  kubectl delete appr store --cascade=foreground --timeout="${timeout}s"

  step "create the Application again"
  create_store
  expect "the rows are still there" prints "$before" app_sql store "$rows"

  step "delete it with its data"
  edit_app store /spec/database/spec/deletionPolicy Delete
  eventually "it has its finalizer" says example.delivion.de \
    kubectl get appr store -o jsonpath='{.metadata.finalizers}'
  kubectl delete appr store --timeout="${timeout}s"
  eventually "the Cluster and its claims are gone" prints "" \
    kubectl get "$clusters,pvc" -l "app.kubernetes.io/instance in (store, store-db)" -o name
}
