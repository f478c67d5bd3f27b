# Which backup a restore takes, as a function of a listing (storage.sh). It prints that one, if any.
#
#   exactly=FILE          that one, and only thus an unverified one
#   mark=MARK since=TIME  the newest that is in a folder with this mark, or was begun since then
#   before=TIME           the newest by then, of the database that the app used at that time
#   none of them          the newest

function database_of(file) {
  return substr(file, 1, index(file, "/") - 1)
}

function time_of(file) {
  return substr(file, index(file, "/") + 1, 16)
}

# A record tells since when the app has used its database, and the reconciler when the app has moved.
function note_move(time) {
  if (time != "-" && time <= before && time > last_move) {
    last_move = time
  }
}

# A recovered database has a new folder, and goes on with the same time.
function was_in_use(file) {
  return time_of(file) >= last_move || time_of(file) == before || (database_of(file), last_move) in used_since
}

function is_wanted(file) {
  if (mark != "") {
    return database_of(file) in marked || since != "" && time_of(file) >= since
  }
  return before == "" || time_of(file) <= before && was_in_use(file)
}

$1 == "moved" { note_move($2) }
$1 == "record" { note_move($5); used_since[database_of($2), $5] }
$1 == "file" && $2 == database_of($2) "/" mark ".mark" { marked[database_of($2)] }
$1 == "file" && $2 == exactly { chosen = $2 }
$1 == "file" && $2 ~ /Z\.dump$/ && exactly == "" { dumps[$2] }

END {
  for (file in dumps) {
    if (is_wanted(file) && (chosen == "" || time_of(file) > time_of(chosen))) {
      chosen = file
    }
  }
  print chosen
}
