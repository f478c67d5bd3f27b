- name: recorded/migrated/7724746731505332318-16387/20261229T152302Z.dump
  time: "2026-12-29T15:23:02Z"
  place: claim
  postgresql: 18
  orders: 1 apple, 2 café
- name: recorded/remote/7724746894616611324-5/20261229T152314Z.dump
  time: "2026-12-29T15:23:14Z"
  place: remote
  postgresql: 15
  orders: 1 apple, 2 café
- name: recorded/remote/7724746894616611324-5/20261229T152319Z.dump
  time: "2026-12-29T15:23:19Z"
  place: remote
  postgresql: 15
  orders: 1 apple, 2 café, 3 pear
