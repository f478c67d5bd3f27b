# shellcheck shell=bash disable=SC2154
# For the scenarios whose database is CloudNativePG's. They need a cluster that has its operator.

clusters=clusters.postgresql.cnpg.io

need_cloudnativepg() {
  if ! kubectl get crd "$clusters"; then
    fail "install CloudNativePG's operator in the cluster, or add --skip $scenario_name"
  fi
}

# create_app_with_cluster NAME [FIELD...] leaves the image to the operator.
create_app_with_cluster() {
  postgres_image='' create_app_with_database "$1" "provider: CloudNativePG" "${@:2}"
}

# cluster_field NAME JSONPATH
cluster_field() {
  kubectl get "$clusters" "$1-db" -o jsonpath="{$2}"
}

# Prints what changes when one of the Cluster's pods is replaced or restarts.
instance_runs() {
  kubectl get pods -l "cnpg.io/cluster=$1-db,cnpg.io/podRole=instance" \
    -o jsonpath='{range .items[*]}{.metadata.uid} {.status.containerStatuses[0].restartCount} {end}'
}
