# shellcheck shell=bash disable=SC2154
# Puts the reconciler and the scenarios' namespaces into the cluster, and takes them out again.

# All that a run creates has this label, or is in a namespace that has it. Nothing else is deleted.
mark=example.delivion.de/e2e
crd=applications.example.delivion.de
installed_kinds=namespaces,customresourcedefinitions,clusterroles,clusterrolebindings,ingressclasses

# Always in the named context, and within a scenario in its namespace.
kubectl() {
  command kubectl --context "$context" ${namespace:+--namespace "$namespace"} "$@"
}

# Prints the latest folder in tests/released.
previous_release() {
  basename --multiple "$root"/tests/released/*/ | sort --version-sort | tail -n 1
}

# Prints what exists of the shipped manifests, whoever made it.
existing_installation() {
  kubectl kustomize "$root/manifests" | kubectl get --ignore-not-found -o name -f -
}

refuse_unless_vacant() {
  local ours existing
  if ! ours=$(kubectl get "$installed_kinds" -l "$mark" -o name); then
    die "cannot read the cluster of the context $context; it takes a cluster admin"
  fi
  if [[ -n $ours ]]; then
    die "another run is under way in $context, or was kept;" \
      "remove it with: scripts/e2e --context $context --clean"
  fi
  existing=$(existing_installation)
  if [[ -n $existing ]]; then
    die "$context already has ${existing//$'\n'/, }. A run would replace and then delete them," \
      "and with the CRD every Application. Use a cluster without app-reconciler."
  fi
}

# manifests_for IMAGE [RELEASE]
manifests_for() {
  local image=$1 release=${2:-} overlay
  overlay=$(mktemp -d -p "$work")
  cp -r "$root/manifests" "$overlay/shipped"
  if [[ -n $release ]]; then
    cp "$root/tests/released/$release/crd.yaml" "$overlay/shipped/crd.yaml"
    cp "$root/tests/released/$release/role.yaml" "$overlay/shipped/base/role.yaml"
  fi
  cat >"$overlay/kustomization.yaml" <<YAML
resources: [shipped]
labels:
  - pairs: {$mark: installation}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/image, value: "$image"}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--rclone-image=$rclone_image"}
YAML
  # An earlier release has no such flag.
  if [[ $image != "$previous_image" ]]; then
    echo "      - {op: add, path: /spec/template/spec/containers/0/args/-, value: \"--restic-image=$restic_image\"}" \
      >>"$overlay/kustomization.yaml"
  fi
  kubectl kustomize "$overlay"
}

# install_reconciler IMAGE [RELEASE]
# Applies the shipped manifests, with the CRD and the Role of RELEASE if one is given.
install_reconciler() {
  local namespace=app-reconciler
  manifests_for "$@" | kubectl apply -f - >/dev/null
  kubectl wait --for=condition=Established "crd/$crd" --timeout="${timeout}s" >/dev/null
  if ! kubectl rollout status deployment/app-reconciler --timeout="${timeout}s" >/dev/null; then
    kubectl get pods,events >&2
    fail "the reconciler did not start; can the cluster's nodes get the image $1?"
  fi
  eventually "the new reconciler leads" only_pod_leads
}

only_pod_leads() {
  local pods holder
  pods=$(kubectl get pods -o jsonpath='{.items[*].metadata.name}')
  holder=$(kubectl get leases -o jsonpath='{.items[*].spec.holderIdentity}')
  echo "pods: $pods; leader: $holder"
  [[ -n $pods && $holder == "$pods"* ]]
}

# Under the strictest Pod Security level, which the database's pods have to meet.
create_namespace() {
  kubectl create -f - <<YAML
apiVersion: v1
kind: Namespace
metadata:
  name: $namespace
  labels:
    $mark: $scenario_name
    pod-security.kubernetes.io/enforce: restricted
YAML
}

# delete_marked KINDS SELECTOR
delete_marked() {
  kubectl delete "$1" -l "$2" --timeout="${timeout}s" >/dev/null
}

delete_namespace() {
  local selector=$mark=$scenario_name namespace=
  delete_marked namespaces "$selector"
}

# Callers test the result, which turns `set -e` off in here.
remove_everything() {
  local our_crd others
  echo "Cleaning up"
  # First, while the reconciler can still take its finalizers off.
  delete_marked namespaces "$mark,$mark!=installation" || return
  our_crd=$(kubectl get customresourcedefinitions -l "$mark" -o name) || return
  if [[ -n $our_crd ]]; then
    others=$(kubectl get "$crd" --all-namespaces --no-headers --ignore-not-found) || return
    if [[ -n $others ]]; then
      echo "e2e: the installation stays, since deleting its CRD would delete these:" >&2
      echo "$others" >&2
      return 1
    fi
  fi
  delete_marked "$installed_kinds" "$mark"
}
