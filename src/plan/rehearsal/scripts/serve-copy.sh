#!/usr/bin/env bash
# The sidecar that runs the copy's server, and notes which locks are held in it.

# shellcheck source=src/plan/rehearsal/scripts/copy-client.sh
source "$(dirname "$0")/copy-client.sh"

# Any other exit code would pass for the cause of the pod's failure.
end() {
  trouble >"$RESULT"
  stop_scratch_server
  exit 0
}

if [[ -e $log ]]; then
  touch "$restarted"
fi
touch "$log"
trap end INT TERM
postgres -D "$scratch" -c "listen_addresses=$PGHOST" -c "port=$PGPORT" -c max_connections=50 \
  -c restart_after_crash=off -c cron.launch_active_jobs=off -c log_connections=on \
  -c 'log_line_prefix=%e %h ' 2>>"$log" &
server=$!

until ask "$admin" <<<'' 2>/dev/null || ! kill -0 "$server" 2>/dev/null; do
  sleep 0.1
done
ask "$admin" -f "$scripts/watch-locks.sql" >/dev/null 2>&1 &
touch "$WORK/serving"
wait "$server" || true

# The command fails without its server, and the pod then ends this container.
say "the copy's server has stopped"
touch "$restarted"
sleep 2147483647 &
wait $!
