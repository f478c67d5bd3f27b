#!/usr/bin/env bash
# The pod's readiness probe. The kubelet updates this file in running pods.
set -u

# Pods of the first two revisions also call this as their liveness probe, which must not kill a
# server that is only slow.
if [[ $1 == alive ]]; then
  exit 0
fi

volume=${PGDATA%/*}

# The user's ConfigMap may set PGHOST and the like for the app. They must not steer the tools here.
for name in "${!PG@}"; do
  unset "$name"
done

# In the official image, psql and pg_isready are first found as a Perl wrapper, which costs several
# times what they do. The real ones are beside the server.
if hash postgres 2>/dev/null; then
  PATH=${BASH_CMDS[postgres]%/*}:$PATH
fi

# With less than a megabyte free, a table cannot grow. Some network file systems report no size.
volume_is_full() {
  local blocks free_blocks block_size
  read -r blocks free_blocks block_size < <(stat -f -c '%b %a %S' "$volume") || return
  ((blocks > 0 && free_blocks * block_size < 1024 * 1024))
}

# An instance that runs and is not as it should be leaves its reason here, for the pod's events.
if [[ -e $SOCKET_DIR/waiting ]] && cat "$SOCKET_DIR/waiting" 2>/dev/null; then
  exit 1
fi
# A server whose writes fail may well stay up. The primary's Service leads to it all the same.
if [[ ${2:-} == --unless-full && $POD_NAME == *-0 ]] && volume_is_full; then
  echo "No space left on device; raise disksize"
  exit 1
fi
# Over TCP, because the primary sets itself up behind its socket.
address=${LISTEN_ADDRESS/\*/127.0.0.1}
exec pg_isready -h "$address" -U postgres -d template1 -t 4
