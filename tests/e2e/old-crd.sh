# shellcheck shell=bash disable=SC2034,SC2154
about="Under the last release's CRD and Role, nothing changes until the new ones are applied"
installs_itself=true

scenario() {
  step "install $image with the CRD and the Role of $(previous_release)"
  install_reconciler "$image" "$(previous_release)"
  app_manifest shop | kubectl create -f -
  eventually "the status names the command" says "OutdatedCrd.*app-reconciler crd" verdict shop
  expect "nothing is made" prints "" kubectl get deployments -o name

  step "apply the shipped manifests"
  install_reconciler "$image"
  eventually "the app gets ready" expect_ready shop
}
