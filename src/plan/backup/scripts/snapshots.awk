# Which snapshots of the volumes stay, and which one a restore takes, as functions of a listing (files.sh).
#
#   volume=NAME after=TIME  prints ID TIME STATE of the first at or after that time, or else of the newest.
#                           If that one is incomplete, the best complete one follows.
#   neither of them         prints the ID of each that is to go
#
# A snapshot is known by the dump that it was taken with. One that lacks files which could not be read
# is incomplete.

function is_better(id, other,    is_after) {
  is_after = after != "" && time[id] >= after
  if (is_after != (after != "" && time[other] >= after)) {
    return is_after
  }
  return is_after ? time[id] < time[other] : time[id] > time[other]
}

function print_the_best(wanted_state,    id, chosen) {
  for (id in time) {
    if (of[id] == volume && state[id] ~ wanted_state && (chosen == "" || is_better(id, chosen))) {
      chosen = id
    }
  }
  if (chosen != "") {
    print chosen, time[chosen], state[chosen]
  }
  return state[chosen]
}

# A volume's last complete snapshot outlasts its dump, since the volume may be lost or out of reach.
function print_the_surplus(    id, last) {
  for (id in time) {
    if (state[id] == "complete" && time[id] > last[of[id]]) {
      last[of[id]] = time[id]
    }
  }
  for (id in time) {
    if (!(stem[id] in has_dump) && time[id] != last[of[id]]) {
      print id
    }
  }
}

$1 == "file" && sub(/\.(dump|unverified)$/, "", $2) { has_dump[$2] }

# A row of restic's table: ID DATE TIME VOLUME DATABASE/TIME[+incomplete]
$1 ~ /^[0-9a-f]+$/ && $5 ~ /^[0-9]+-[0-9]+\/[0-9]+T[0-9]+Z(\+incomplete)?$/ {
  state[$1] = sub(/\+incomplete$/, "", $5) ? "incomplete" : "complete"
  of[$1] = $4 ""
  stem[$1] = $5
  time[$1] = substr($5, index($5, "/") + 1)
}

END {
  if (volume == "") {
    print_the_surplus()
  } else if (print_the_best(".") == "incomplete") {
    print_the_best("^complete")
  }
}
