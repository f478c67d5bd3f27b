# shellcheck shell=bash disable=SC2034,SC2154
about="Wagtail runs from one file, and its session, page and image outlast its namespace"

# A picture of one pixel.
picture=iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==

# apply_blog [RESTORE] applies the example, with this run's images and storage.
apply_blog() {
  local database="backup: {remote: 's3:backups', secret: s3-login}${1:+, restore: $1}"
  database+=${postgres_image:+", image: '$postgres_image'"}
  give_storage_login
  sed "s|registry.example/blog:1.0|$wagtail_image|" "$root/manifests/examples/django.yaml" |
    kubectl patch --local -f - --type=merge -p "spec: {database: {spec: {$database}}}" -o yaml |
    kubectl apply -f -
  expect_ready blog
}

manage() {
  in_app blog env DJANGO_SUPERUSER_PASSWORD=a-password python manage.py "$@"
}

# Sets $site to an address that leads to the app from here.
open_site() {
  local said=$work/wagtail-forward
  kubectl port-forward service/blog :80 >"$said" 3>&- &
  eventually "the port is forwarded" grep -q 127.0.0.1 "$said"
  site=http://$(grep -om 1 '127.0.0.1:[0-9]*' "$said")
}

# visit PATH [ARGUMENT...] is a browser that keeps its cookies.
visit() {
  local cookies=$work/wagtail-cookies
  curl -sS --fail --noproxy '*' --max-time "$timeout" -b "$cookies" -c "$cookies" "$site$1" "${@:2}"
}

# submit PATH FIELD... sends a form.
submit() {
  local token field fields=()
  token=$(awk '$6 == "csrftoken" { print $7 }' "$work/wagtail-cookies")
  for field in "${@:2}"; do
    fields+=(-F "$field")
  done
  visit "$1" -H "X-CSRFToken: $token" "${fields[@]}" >/dev/null
}

expect_site() {
  # Anyone who is not logged in is sent to the login page.
  expect "the session is valid" prints 200 visit /admin/images/ -o "$work/wagtail-images" -w '%{http_code}'
  expect "the library has the image" grep -q Pixel "$work/wagtail-images"
  visit /media/original_images/pixel.png -o "$work/served.png"
  expect "the image is served" cmp "$work/pixel.png" "$work/served.png"
  expect "the page is served" says "<title> Our news" visit /news/
}

scenario() {
  trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
  step "start an S3 server, and Wagtail from one file"
  start_storage
  apply_blog

  step "log in, publish a page and upload an image"
  manage createsuperuser --noinput --skip-checks --username admin --email admin@example.com
  open_site
  visit /admin/login/ >/dev/null
  submit /admin/login/ username=admin password=a-password
  submit /admin/pages/add/home/homepage/3/ "title=Our news" slug=news action-publish=action-publish
  base64 -d <<<"$picture" >"$work/pixel.png"
  submit /admin/images/add/ title=Pixel "file=@$work/pixel.png"
  expect_site

  step "queue a job, which the worker runs on the same volume"
  manage rqenqueue --skip-checks os.mkdir /data/from-the-worker
  eventually "the worker has run it" in_app blog test -d /data/from-the-worker

  step "take a backup, and delete the namespace"
  app-reconciler backup --timeout "${timeout}s" blog
  kubectl delete namespace "$namespace" --timeout="${timeout}s"

  step "apply the same file with restore"
  create_namespace
  apply_blog "{}"
  open_site
  expect_site
  expect "the worker's folder is back" in_app blog test -d /data/from-the-worker
}
