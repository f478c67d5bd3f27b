# shellcheck shell=sh
# The generated keys, which are files in $KEYS. The spec's are $KEY_NAMES.
#
# A backup has a line for each: NAME FINGERPRINT VALUE. The value is base64, or "-" with `keys: Omit`.
# A key that is lost keeps its line from the backup before. If that has none, both are "-".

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

# Rows may also rest on a key that has left the spec, so this takes all that there are. $1 is the
# keys' file of the backup before.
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
  for key in $(missing_keys); do
    awk -v key="$key" -v choice="$BACKUP_KEYS" '$1 == key { line = $2 " " (choice == "Include" ? $3 : "-") }
      END { print key, (line == "" ? "- -" : line) }' "$1"
  done
}
