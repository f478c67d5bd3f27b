# shellcheck shell=sh
# The generated keys, which are files in $KEYS. The spec's are $KEY_NAMES.
#
# A backup has a line for each: NAME FINGERPRINT VALUE. The value is base64, or "-" with `keys: Omit`.
# For a key that was lost when the backup was taken, both are "-".

has_key() {
  [ -s "$KEYS/$1" ]
}

is_in_the_spec() {
  case " $KEY_NAMES " in
    *" $1 "*) return 0 ;;
    *) return 1 ;;
  esac
}

missing_keys() {
  for key in ${KEY_NAMES:-}; do
    has_key "$key" || echo "$key"
  done
}

fingerprint() {
  { echo "$1" && cat "$KEYS/$1"; } | sha256sum | cut -c 1-64
}

# Rows may also rest on a key that has left the spec, so this takes all that there are.
keys_for_a_backup() {
  for path in "$KEYS"/*; do
    key=${path##*/}
    if ! has_key "$key"; then
      continue
    fi
    value=-
    if [ "$BACKUP_KEYS" = Include ]; then
      value=$(base64 <"$path" | tr -d '\n')
    fi
    echo "$key $(fingerprint "$key") $value"
  done
  missing_keys | sed 's/$/ - -/'
}
