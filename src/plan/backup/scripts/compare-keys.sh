# shellcheck shell=bash disable=SC2154
# Compares the generated keys with those of the backup that storage.sh has found, for check.sh.
#
# A pod has no right to write a Secret, so a key that is missing goes to the reconciler in the
# termination message. Anyone who may read pods can read that. So it is encrypted, with a key that
# only those have who may read Secrets. keys.rs has the other half.

# shellcheck source=src/plan/backup/scripts/keys.sh
source "$scripts/keys.sh"

# What a termination message has room for. The reconciler asks again for the rest.
most_bytes=1400
most_lines=4

# Prints a line for each key that is not the backup's, and adds to $parcel those that it can bring.
# With `only-missing`, a key that has a value is left out.
compare_keys() {
  local key fingerprint value room=$most_bytes
  while read -r key fingerprint value; do
    if has_key "$key"; then
      if [[ $1 != only-missing && $fingerprint != - && $fingerprint != "$(fingerprint "$key")" ]]; then
        complain "$key" "$([[ $value == - ]] && echo lacks || echo differs)"
      fi
    elif [[ $value == - ]]; then
      complain "$key" lacks
    elif ((${#key} + ${#value} * 3 / 4 + 2 > room)); then
      complain "$key" too-long
    else
      room=$((room - ${#key} - ${#value} * 3 / 4 - 2))
      { printf '%s\0' "$key" && base64 -d <<<"$value" && printf '\0'; } >>"$parcel"
    fi
  done <"$WORK/backup-keys"
}

complain() {
  if is_in_the_spec "$1"; then
    echo "$2 $1"
  fi
}

# Each message has a key of its own, so the cipher needs no nonce. The first word tells the
# reconciler that it has the right key.
seal() {
  local salt key
  salt=$(openssl rand -hex 16)
  key=$(printf '%s %s' "$HASH_KEY" "$salt" | sha256sum | cut -c 1-64)
  printf 'sealed %s ' "$salt"
  { printf 'keys\0' && cat "$parcel"; } | openssl enc -chacha20 -K "$key" -iv "$(printf '%032d' 0)" -base64 -A
  echo
}

# Prints the lines for the Job's report. It takes the argument of compare_keys.
report_keys() {
  local parcel=$WORK/parcel
  if [[ ! -e $WORK/backup-keys ]]; then
    return
  fi
  : >"$parcel"
  echo "keys-of $(<"$WORK/name")"
  compare_keys "$1" >"$WORK/complaints"
  head -n "$most_lines" "$WORK/complaints"
  if [[ -s $parcel ]]; then
    seal
  fi
}
