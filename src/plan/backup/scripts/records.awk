# Turns records into lines of a listing: record DATABASE/TIME REASON FIRST-OF USED-SINCE
# A field that a record lacks is "-".

function field(name) {
  return name in fields ? fields[name] : "-"
}

$0 == "{" {
  split("", fields)
}

/^    "[a-zA-Z]+": "[-:.\/a-zA-Z0-9]+",?$/ {
  split($0, parts, "\"")
  if (!(parts[2] in fields)) {
    fields[parts[2]] = parts[4]
  }
}

$0 == "}" && split(field("name"), path, "/") == 4 {
  sub(/\..*/, "", path[4])
  since = field("usedSince")
  if (since != "-") {
    gsub(/[-:]/, "", since)
  }
  print "record", path[3] "/" path[4], field("reason"), field("firstOf"), since
}
