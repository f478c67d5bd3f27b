//! The binary against a real kube-apiserver, etcd, PostgreSQL and Vault. Run with `scripts/test`.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod backups;
mod behaviour;
mod busy_cluster;
mod causes;
mod chart;
mod cloudnativepg;
mod command;
mod credentials;
mod database_pod;
mod database_settings;
mod deletion;
mod disruption_budget;
mod dry_run;
mod external;
mod faults;
mod files;
mod gitops;
mod hosts;
mod kubeconfigs;
mod limits;
mod manual;
mod metadata;
mod migrations;
mod naming;
mod node_ports;
mod operations;
mod outages;
mod password;
mod postgres;
mod pull_requests;
mod releases;
mod requests;
mod restore;
mod secret_variables;
mod service;
mod services;
mod takeover;
mod upgrade;
mod volumes;
mod workers;
