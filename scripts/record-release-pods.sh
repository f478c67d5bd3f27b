# shellcheck shell=bash disable=SC2154
# A part of scripts/record-release. There is no kubelet, no provisioner and no CloudNativePG, so their
# reports are made here. The containers of backups and restores, and their databases, really run: as
# local processes, where a volume is a directory and a database a loopback address.

# Of the databases that run, by Application.
declare -A addresses=()

# PostgreSQL refuses to run as root.
as_a_user=()
if ((EUID == 0)); then
  as_a_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
fi

# field OBJECT JSONPATH [FLAG...]
field() {
  kubectl get "$1" -o "jsonpath=$2" "${@:3}"
}

# set_status OBJECT STATUS
set_status() {
  kubectl patch "$1" --subresource status --type merge -p "{\"status\": $2}" >/dev/null
}

# Reports on all but the Jobs' pods, which wait for the story.
play_the_cluster() {
  local name
  for name in $(field pvc '{.items[?(@.status.phase=="Pending")].metadata.name}'); do
    set_status "pvc/$name" '{"phase": "Bound"}'
  done
  for name in $(kubectl get pods -l '!job-name' --field-selector status.phase=Pending -o name); do
    set_status "$name" '{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}'
  done
  for name in $(field clusters '{.items[*].metadata.name}'); do
    report_healthy_cluster "$name"
  done
  for name in $(kubectl get databases -o name); do
    set_status "$name" \
      "{\"applied\": true, \"observedGeneration\": $(field "$name" '{.metadata.generation}')}"
  done
}

report_healthy_cluster() {
  local login='.spec.managed.roles[0]' instances user secret version
  read -r instances user secret <<<"$(
    field "clusters/$1" "{.spec.instances} {$login.name} {$login.passwordSecret.name}"
  )"
  version=$(field "secrets/$secret" '{.metadata.resourceVersion}')
  set_status "clusters/$1" "{
    \"phase\": \"Cluster in healthy state\", \"currentPrimary\": \"$1-1\",
    \"instances\": $instances, \"readyInstances\": $instances,
    \"managedRolesStatus\": {\"passwordStatus\": {\"$user\": {\"resourceVersion\": \"$version\"}}}}"
}

# Prints a Secret as NAME=VALUE lines.
secret_variables() {
  # shellcheck disable=SC2016
  kubectl get "secrets/$1" \
    -o 'go-template={{range $key, $value := .data}}{{$key}}={{base64decode $value}}{{"\n"}}{{end}}'
}

# variables_of POD CONTAINER
# Prints its environment as NAME=VALUE lines. CONTAINER is a JSONPath, here and below.
variables_of() {
  local pod=$1 container=$2 name path secret key value
  local from='{.valueFrom.fieldRef.fieldPath}|{.valueFrom.secretKeyRef.name}|{.valueFrom.secretKeyRef.key}'
  for secret in $(field "pods/$pod" "{$container.envFrom[*].secretRef.name}"); do
    secret_variables "$secret"
  done
  while IFS='|' read -r name path secret key value; do
    if [[ -n $path ]]; then
      value=$(field "pods/$pod" "{.$path}")
    elif [[ -n $secret ]]; then
      value=$(field "secrets/$secret" "{.data.$key}" | base64 -d)
    fi
    echo "$name=$value"
  done < <(field "pods/$pod" "{range $container.env[*]}{.name}|$from|{.value}{'\n'}{end}")
}

# volume_of POD VOLUME
# Prints the directory that stands for it, with a ConfigMap's files in it.
volume_of() {
  local volume=".spec.volumes[?(@.name=='$2')]" directory=$work/pods/$1/$2 claim config_map file
  IFS='|' read -r claim config_map <<<"$(
    field "pods/$1" "{$volume.persistentVolumeClaim.claimName}|{$volume.configMap.name}"
  )"
  if [[ -n $claim ]]; then
    directory=$work/claims/$claim
  fi
  mkdir -p "$directory"
  chmod 777 "$directory"
  if [[ -n $config_map ]]; then
    # shellcheck disable=SC2016
    for file in $(kubectl get "configmaps/$config_map" \
      -o 'go-template={{range $key, $_ := .data}}{{$key}} {{end}}'); do
      field "configmaps/$config_map" "{.data.${file//./\\.}}" >"$directory/$file"
    done
  fi
  echo "$directory"
}

# Prints the version of PostgreSQL that an Application's image stands for.
major_of() {
  local image
  image=$(field "statefulsets/$1-statefulset" '{.spec.template.spec.containers[0].image}')
  image=${image#*:}
  echo "${image%%[!0-9]*}"
}

# prepare_container APP POD CONTAINER
# Sets `command_line` to what runs it here.
prepare_container() {
  local app=$1 pod=$2 container=$3 mark=@local@ variables words volume path directory
  mapfile -t variables < <(variables_of "$pod" "$container")
  mapfile -t words < <(field "pods/$pod" \
    "{range $container.command[*]}{@}{'\n'}{end}{range $container.args[*]}{@}{'\n'}{end}")
  while read -r volume path; do
    # The mark keeps a later mount, such as /tmp, from matching this directory.
    directory=$mark$(volume_of "$pod" "$volume")
    variables=("${variables[@]/=$path/=$directory}")
    words=("${words[@]/#$path/$directory}")
  done < <(field "pods/$pod" "{range $container.volumeMounts[*]}{.name} {.mountPath}{'\n'}{end}")
  install -m 666 /dev/null "$work/termination-log"
  command_line=(
    "${as_a_user[@]}" env -i -C "$work" "${variables[@]/$mark/}"
    "PATH=$(realpath "$tools/postgresql-$(major_of "$app")"):$tools:/usr/bin:/bin"
    "PGHOST=${addresses[$app]}" "LISTEN_ADDRESS=${addresses[$app]}" "RESULT=$work/termination-log"
    "${words[@]/$mark/}"
  )
}

# Starts an Application's primary, unless it runs.
start_database() {
  local app=$1
  if [[ -n ${addresses[$app]:-} ]]; then
    return
  fi
  addresses[$app]=127.0.18.$((${#addresses[@]} + 1))
  eventually kubectl get "pods/$app-statefulset-0"
  prepare_container "$app" "$app-statefulset-0" '.spec.containers[0]'
  start_server "$app" "listening on IPv4" "${command_line[@]}"
  eventually sql "$app" "SELECT 1"
}

# sql APP STATEMENTS
sql() {
  local login
  mapfile -t login < <(secret_variables "$1-connection")
  env -i "${login[@]}" "$tools/postgresql-18/psql" -XAtqw -h "${addresses[$1]}" -c "$2"
}

now() {
  date -u +%FT%TZ
}

running() {
  echo "{\"running\": {\"startedAt\": \"$(now)\"}}"
}

# ended CODE [MESSAGE]
ended() {
  local reason=Completed
  if (($1 != 0)); then
    reason=Error
  fi
  echo "{\"terminated\": {\"exitCode\": $1, \"reason\": \"$reason\", \"message\": \"${2:-}\",
    \"startedAt\": \"$(now)\", \"finishedAt\": \"$(now)\"}}"
}

# container_status POD CONTAINER STATE
container_status() {
  local name image is_ready=false
  read -r name image <<<"$(field "pods/$1" "{$2.name} {$2.image}")"
  if [[ $3 == '{"running"'* && $2 != *initContainers* ]]; then
    is_ready=true
  fi
  echo "[{\"name\": \"$name\", \"image\": \"$image\", \"imageID\": \"\", \"ready\": $is_ready,
    \"restartCount\": 0, \"state\": $3}]"
}

# report_pod POD PHASE STATE [INIT_CONTAINER_STATE]
report_pod() {
  local pod=$1 phase=$2 ready=False main init=null
  if [[ $phase == Running ]]; then
    ready=True
  fi
  main=$(container_status "$pod" '.spec.containers[0]' "$3")
  if [[ -n ${4:-} ]]; then
    init=$(container_status "$pod" '.spec.initContainers[0]' "$4")
  fi
  set_status "pods/$pod" "{\"phase\": \"$phase\", \"startTime\": \"$(now)\",
    \"conditions\": [{\"type\": \"Ready\", \"status\": \"$ready\"}],
    \"initContainerStatuses\": $init, \"containerStatuses\": $main}"
}

# find_new_pod APP ROLE
# Sets `pod` to a Job's pod that has not started, or fails.
find_new_pod() {
  pod=$(field pods '{.items[*].metadata.name}' --field-selector status.phase=Pending \
    -l "example.delivion.de/part-of=$1,example.delivion.de/role=$2")
  [[ -n $pod ]]
}

# run_container APP POD CONTAINER
# Runs it to its end, and sets `state`.
run_container() {
  local message
  prepare_container "$@"
  "${command_line[@]}" || die "a container of $2 failed"
  # As JSON has it.
  message=$(sed -z 's/\n/\\n/g' "$work/termination-log")
  state=$(ended 0 "$message")
}

# run_job APP ROLE
# Runs the next pod of one of the release's own Jobs.
run_job() {
  local app=$1 pod state init_state=
  start_database "$app"
  eventually find_new_pod "$@"
  if [[ -n $(field "pods/$pod" '{.spec.initContainers}') ]]; then
    run_container "$app" "$pod" '.spec.initContainers[0]'
    init_state=$state
  fi
  run_container "$app" "$pod" '.spec.containers[0]'
  report_pod "$pod" Succeeded "$state" "$init_state"
}

# report_migration APP PHASE STATE
# Its command is the user's, so nothing runs.
report_migration() {
  local pod
  eventually find_new_pod "$1" migration
  report_pod "$pod" "$2" "$3"
}

# Leaves an Application's next backup in its dump.
begin_backup() {
  local pod
  eventually find_new_pod "$1" backup
  report_pod "$pod" Pending '{"waiting": {"reason": "PodInitializing"}}' "$(running)"
}

# Leaves an Application's restore with its backup fetched.
begin_restore() {
  local pod state
  eventually find_new_pod "$1" restore
  run_container "$1" "$pod" '.spec.initContainers[0]'
  report_pod "$pod" Running "$(running)" "$state"
}
