# Which backups stay, as a function of a listing (storage.sh) and of the app's history (facts.rs).
#
# It prints `pin FILE` and `delete FILE [RECORD] [KEYS]`. `new` is the backup that has just been stored, and
# without one only what killed backups have left is deleted. Nothing newer than `new` is counted or
# deleted, or two backups that ran side by side would delete each other.
#
# A backup is known by its stem, which is DATABASE/TIME.

function time_of(stem) {
  return substr(stem, index(stem, "/") + 1)
}

function has(stem, ending) {
  return (stem "." ending) in exists
}

function delete_backup(stem, ending) {
  print "delete", stem "." ending, (has(stem, "json") ? stem ".json" : "") (has(stem, "keys") ? " " stem ".keys" : "")
}

# A dump of an earlier release has no record. One whose record makes no sense is left alone.
function kind_of(stem) {
  if (!has(stem, "dump")) {
    return has(stem, "unverified") ? "unverified" : "none"
  }
  if (!has(stem, "json") || reason[stem] == "scheduled" || reason[stem] == "manual") {
    return "routine"
  }
  return reason[stem] == "migration" ? "migration" : "unknown"
}

function newer_of_its_kind(stem,    other, count) {
  for (other in kind) {
    count += kind[other] == kind[stem] && other > stem
  }
  return count
}

# A release may have had several backups before its migration first ran, and names the last of them.
function is_first_of_a_recent_release(stem,    other, later, count) {
  if (first_of[stem] == "-") {
    return 0
  }
  for (other in kind) {
    if (kind[other] != "migration" || other <= stem || first_of[other] == "-") {
      continue
    }
    if (first_of[other] == first_of[stem]) {
      return 0
    }
    count += !(first_of[other] in later)
    later[first_of[other]]
  }
  return count < keep_releases
}

function is_surplus(stem) {
  if (kind[stem] == "routine") {
    return newer_of_its_kind(stem) >= keep + 0
  }
  return kind[stem] == "migration" && newer_of_its_kind(stem) > 0 && !is_first_of_a_recent_release(stem)
}

# The history may know only when a backup's Job ended.
function newest_dump_by(time,    stem, found) {
  for (stem in stems) {
    if (has(stem, "dump") && time_of(stem) <= time && (found == "" || time_of(stem) > time_of(found))) {
      found = stem
    }
  }
  return found
}

# A pin from before the history began has lost its release. It holds until a new one has served for a week.
function has_lost_its_history(stem) {
  return history_since == "" || time_of(stem) < history_since && first_served > week_ago
}

function settle_pins(    time, stem) {
  for (time in pin_ends) {
    if (pin_ends[time] == "" || pin_ends[time] > time_of(new_stem)) {
      is_pinned[newest_dump_by(time)]
    }
  }
  for (stem in stems) {
    if (has(stem, "pin") && has(stem, "dump") && has_lost_its_history(stem)) {
      is_pinned[stem]
    }
    if (stem in is_pinned && !has(stem, "pin")) {
      print "pin", stem ".pin"
    } else if (!(stem in is_pinned) && has(stem, "pin")) {
      print "delete", stem ".pin"
    }
  }
}

function delete_what_is_abandoned(    file) {
  for (file in exists) {
    if (time_of(exists[file]) >= abandoned_before) {
      continue
    }
    if (file ~ /\.partial$/ || file ~ /Z\.(json|keys)$/ && kind_of(exists[file]) == "none") {
      print "delete", file
    }
  }
}

function delete_what_is_surplus(    stem, database) {
  database = substr(new_stem, 1, index(new_stem, "/"))
  for (stem in stems) {
    if (index(stem, database) == 1 && stem <= new_stem) {
      kind[stem] = kind_of(stem)
    }
  }
  for (stem in kind) {
    if (kind[stem] == "unverified" && newer_of_its_kind(stem) > 0) {
      delete_backup(stem, "unverified")
    } else if (kind[new_stem] != "unverified" && !(stem in is_pinned) && is_surplus(stem)) {
      delete_backup(stem, "dump")
    }
  }
}

$1 == "keep-releases" { keep_releases = $2 + 0 }
$1 == "history-since" { history_since = $2; first_served = $3 }
$1 == "pin" { pin_ends[$2] = $3 }
$1 == "record" { reason[$2] = $3; first_of[$2] = $4 }
$1 == "file" && $2 !~ /\.mark$/ {
  exists[$2] = substr($2, 1, index($2, ".") - 1)
  stems[exists[$2]]
}

END {
  if (new == "") {
    delete_what_is_abandoned()
    exit
  }
  new_stem = substr(new, 1, index(new, ".") - 1)
  settle_pins()
  delete_what_is_surplus()
}
