//! Lays one file over a configuration.
//!
//! Nomad cannot tell an empty string, a zero or `false` from an absent key, so most of those override nothing.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::literal::{self, Item};
use pannier_hcl::{Diagnostic, Diagnostics, Source};
use pannier_model::{Cidr, Preemption, SchedulerAlgorithm, SchedulerConfig, Span};

use crate::{
    AgentConfig, ClientConfig, Endpoints, HostNetwork, HostVolume, LogLevel, Plugins, SelfFence, ServerConfig,
    ServerJoin, fences, keys, outreach,
};

pub(crate) type Outcome = Result<(), Fault>;

pub(crate) fn apply(config: &mut AgentConfig, source: &Source) -> Result<Vec<Diagnostic>, Diagnostics> {
    let items = literal::parse(source).map_err(|fault| fault.within(source))?;
    let mut reader = Reader::default();
    // An agent that ran with the file has to start again.
    literal::repeats(&items).into_iter().for_each(|fault| reader.findings.warn(fault.hint("the last one counts")));
    for item in literal::present(&items) {
        let outcome = reader.top(config, item);
        reader.findings.note(outcome);
    }
    reader.findings.finish(source)
}

#[derive(Default)]
pub(crate) struct Reader {
    findings: Findings,
    /// The keys of the blocks around the item being read.
    path: Vec<String>,
}

impl Reader {
    pub(crate) fn block(&mut self, block: &Item, mut read: impl FnMut(&mut Self, &Item) -> Outcome) -> Outcome {
        let items = block.items()?;
        self.path.push(block.name());
        for item in items {
            if self.findings.is_full() {
                break;
            }
            let outcome = read(self, item);
            self.findings.note(outcome);
        }
        self.path.pop();
        Ok(())
    }

    fn full_name(&self, item: &Item) -> String {
        self.path.iter().cloned().chain([item.name()]).collect::<Vec<_>>().join(".")
    }

    /// Refuses a key that Nomad would, here or further in.
    pub(crate) fn check_known(&mut self, item: &Item) -> Outcome {
        if let Some(known) = keys::of(&self.path.join("."))
            && !known.clone().any(|key| key == item.name())
        {
            let fault = Fault::new(item.at.clone(), format!("unknown key `{}`", self.full_name(item)));
            return Err(fault.suggest(&item.key, known));
        }
        if keys::of(&self.full_name(item)).is_some() { self.block(item, Self::check_known) } else { Ok(()) }
    }

    pub(crate) fn ignore(&mut self, item: &Item) -> Outcome {
        self.check_known(item)?;
        let message = format!("`{}` has no effect in Pannier", self.full_name(item));
        self.findings.warn(Fault::new(item.at.clone(), message));
        Ok(())
    }

    fn top(&mut self, config: &mut AgentConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "name" => set_some(&mut config.name, item.text()?),
            "region" => set(&mut config.region, item.text()?),
            "datacenter" => set(&mut config.datacenter, item.text()?),
            "data_dir" => set_some(&mut config.data_dir, absolute_path(item)?),
            "bind_addr" => set(&mut config.bind_addr, item.text()?),
            "addresses" => self.endpoints(&mut config.addresses, item, address)?,
            "advertise" => self.endpoints(&mut config.advertise, item, address)?,
            "ports" => self.endpoints(&mut config.ports, item, port)?,
            "log_level" => config.log_level = log_level(item)?.unwrap_or(config.log_level),
            "log_json" => config.log_json |= item.flag()?,
            "log_include_location" => config.log_include_location |= item.flag()?,
            "telemetry" => self.block(item, |this, item| this.telemetry(&mut config.telemetry, item))?,
            "leave_on_interrupt" => config.leave_on_interrupt |= item.flag()?,
            "leave_on_terminate" => config.leave_on_terminate |= item.flag()?,
            // Pannier never checks for updates.
            "disable_update_check" => drop(item.flag()?),
            "server" => self.block(item, |this, item| this.server(&mut config.server, item))?,
            "client" => self.block(item, |this, item| this.client(&mut config.client, &mut config.plugins, item))?,
            "plugin" => self.block(item, |this, item| this.plugin(&mut config.plugins, item))?,
            "consul" => self.block(item, |this, item| this.consul(&mut config.consul, item))?,
            "vault" => self.block(item, |this, item| this.vault(&mut config.vault, item))?,
            "acl" => self.block(item, |this, item| this.acl(&mut config.acl, item))?,
            "tls" => self.block(item, |this, item| this.tls(&mut config.tls, item))?,
            "limits" => self.block(item, |this, item| this.limits(&mut config.limits, item))?,
            "ui" => self.block(item, |this, item| this.ui(&mut config.ui, item))?,
            "dns" => self.block(item, |_, item| outreach::read_dns(&mut config.dns, item))?,
            "http_allowed_hosts" => config.http_allowed_hosts.extend(item.texts()?),
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    fn endpoints<T: Default + PartialEq>(
        &mut self,
        endpoints: &mut Endpoints<T>,
        block: &Item,
        read: fn(&Item) -> Result<T, Fault>,
    ) -> Outcome {
        self.block(block, |this, item| {
            match item.name().as_str() {
                "http" => set(&mut endpoints.http, read(item)?),
                "rpc" => set(&mut endpoints.rpc, read(item)?),
                "serf" => set(&mut endpoints.serf, read(item)?),
                _ => this.ignore(item)?,
            }
            Ok(())
        })
    }

    fn server(&mut self, server: &mut ServerConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "enabled" => server.enabled |= item.flag()?,
            "bootstrap_expect" => set(&mut server.bootstrap_expect, item.count()?),
            "data_dir" => set_some(&mut server.data_dir, absolute_path(item)?),
            "server_join" => self.block(item, |this, item| this.join(&mut server.server_join, item))?,
            "retry_join" => server.server_join.retry_join.extend(item.texts()?),
            "start_join" => server.server_join.start_join.extend(item.texts()?),
            "retry_interval" | "retry_max" => self.join(&mut server.server_join, item)?,
            "heartbeat_grace" => set(&mut server.heartbeat_grace, item.duration()?),
            "node_lease" => {
                let lease = item.duration()?;
                if !(Span::secs(1)..=Span::minutes(5)).contains(&lease) {
                    return Err(item.invalid("a lease lasts from \"1s\" to \"5m\""));
                }
                server.node_lease = Some(lease);
            }
            "fence_command" => server.fence_command = item.texts()?,
            "default_fencing" => server.trusts_leases = fences::trusts_leases(item)?,
            "power_fence" => self.block(item, |_, named| fences::add_power_fence(&mut server.power_fences, named))?,
            "webhook" => self.block(item, |_, named| outreach::add_webhook(&mut server.webhooks, named))?,
            "oidc_issuer" => set(&mut server.oidc_issuer, item.text()?),
            "job_max_count" => server.job_max_count = Some(item.count()?).filter(|limit| *limit > 0),
            "client_introduction" => self.block(item, |this, item| match item.name().as_str() {
                // To pass over it would let in the nodes that it keeps out.
                "enforcement" if item.text()? == "strict" => Err(item.invalid(
                    "Pannier has no introduction tokens; `pannier cluster init` and its join tokens admit nodes instead",
                )),
                _ => this.ignore(item),
            })?,
            "job_gc_interval" => set(&mut server.job_gc_interval, item.duration()?),
            "job_gc_threshold" => server.job_gc_threshold = item.duration()?,
            "eval_gc_threshold" => server.eval_gc_threshold = item.duration()?,
            "batch_eval_gc_threshold" => server.batch_eval_gc_threshold = item.duration()?,
            "deployment_gc_threshold" => server.deployment_gc_threshold = item.duration()?,
            "node_gc_threshold" => server.node_gc_threshold = item.duration()?,
            "csi_plugin_gc_threshold" => server.csi_plugin_gc_threshold = item.duration()?,
            "csi_volume_claim_gc_threshold" => server.csi_volume_claim_gc_threshold = item.duration()?,
            "raft_multiplier" => match item.count() {
                Ok(multiplier @ 0..=10) => set(&mut server.raft_multiplier, multiplier),
                _ => self.findings.warn(item.invalid("it has no effect unless it is a whole number from 1 to 10")),
            },
            "raft_snapshot_threshold" => set(&mut server.raft_snapshot_threshold, item.count()?),
            "raft_trailing_logs" => server.raft_trailing_logs = item.count()?,
            "default_scheduler_config" => {
                // As in Nomad, the block replaces the defaults whole, so it turns off what it does not turn on.
                let scheduler = &mut server.default_scheduler_config;
                *scheduler = SchedulerConfig { preemption: Preemption::NONE, ..Default::default() };
                self.block(item, |this, item| this.scheduler(scheduler, item))?;
            }
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    fn scheduler(&mut self, scheduler: &mut SchedulerConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "scheduler_algorithm" => {
                scheduler.algorithm = match item.text()?.as_str() {
                    "" | "binpack" => SchedulerAlgorithm::Binpack,
                    "spread" => SchedulerAlgorithm::Spread,
                    _ => return Err(item.invalid("expected \"binpack\" or \"spread\"")),
                }
            }
            "memory_oversubscription_enabled" => scheduler.oversubscribes_memory = item.flag()?,
            "reject_job_registration" => scheduler.rejects_jobs = item.flag()?,
            "preemption_config" => self.block(item, |this, item| {
                let preemption = &mut scheduler.preemption;
                match item.name().as_str() {
                    "system_scheduler_enabled" => preemption.system = item.flag()?,
                    "sysbatch_scheduler_enabled" => preemption.sysbatch = item.flag()?,
                    "service_scheduler_enabled" => preemption.service = item.flag()?,
                    "batch_scheduler_enabled" => preemption.batch = item.flag()?,
                    _ => this.ignore(item)?,
                }
                Ok(())
            })?,
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    fn join(&mut self, join: &mut ServerJoin, item: &Item) -> Outcome {
        match item.name().as_str() {
            "retry_join" => set(&mut join.retry_join, item.texts()?),
            "start_join" => set(&mut join.start_join, item.texts()?),
            "retry_interval" => set(&mut join.retry_interval, item.duration()?),
            "retry_max" => set(&mut join.retry_max, item.count()?),
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    fn client(&mut self, client: &mut ClientConfig, plugins: &mut Plugins, item: &Item) -> Outcome {
        match item.name().as_str() {
            "enabled" => client.enabled |= item.flag()?,
            "state_dir" => set_some(&mut client.state_dir, absolute_path(item)?),
            "alloc_dir" => set_some(&mut client.alloc_dir, absolute_path(item)?),
            "servers" => client.servers.extend(item.texts()?),
            "server_join" => self.block(item, |this, item| this.join(&mut client.server_join, item))?,
            "node_class" => set(&mut client.node_class, item.text()?),
            "node_pool" => set(&mut client.node_pool, item.text()?),
            "node_max_allocs" => set_some(&mut client.node_max_allocs, item.count()?),
            "default_ineligible" => client.default_ineligible |= item.flag()?,
            "meta" => client.meta.extend(item.map()?),
            "options" => {
                client.options.extend(item.map()?);
                self.block(item, |this, item| this.option(plugins, item))?;
            }
            "network_interface" => set_some(&mut client.network_interface, item.text()?),
            "cgroup_parent" => set_some(&mut client.cgroup_parent, item.text()?),
            "cpu_total_compute" => set_some(&mut client.cpu_total_compute, item.count()?),
            "memory_total_mb" => set_some(&mut client.memory_total_mb, item.count()?),
            "disk_total_mb" => set_some(&mut client.disk_total_mb, item.count()?),
            "disk_free_mb" => set_some(&mut client.disk_free_mb, item.count()?),
            "chroot_env" => client.chroot_env.extend(item.map()?),
            "host_volume" => self.block(item, |this, named| {
                client.host_volumes.insert(named.key.clone(), this.host_volume(named)?);
                Ok(())
            })?,
            "host_volumes_dir" => set_some(&mut client.host_volumes_dir, absolute_path(item)?),
            "host_volume_plugin_dir" => set_some(&mut client.host_volume_plugin_dir, absolute_path(item)?),
            "gc_volumes_on_node_gc" => client.gc_volumes_on_node_gc |= item.flag()?,
            "host_network" => self.block(item, |this, named| {
                client.host_networks.insert(named.key.clone(), this.host_network(named)?);
                Ok(())
            })?,
            "reservable_cores" => set_some(&mut client.reservable_cores, cores(item)?),
            "reserved" => self.block(item, |this, item| {
                match item.name().as_str() {
                    "cpu" => set(&mut client.reserved.cpu, item.count()?),
                    "memory" => set(&mut client.reserved.memory, item.count()?),
                    "disk" => set(&mut client.reserved.disk, item.count()?),
                    "cores" => set(&mut client.reserved.cores, cores(item)?),
                    "reserved_ports" => set(&mut client.reserved.reserved_ports, port_ranges(item)?),
                    _ => this.ignore(item)?,
                }
                Ok(())
            })?,
            "min_dynamic_port" => set(&mut client.min_dynamic_port, port(item)?),
            "max_dynamic_port" => set(&mut client.max_dynamic_port, port(item)?),
            "max_kill_timeout" => client.max_kill_timeout = item.duration()?,
            "replication" => crate::replication::read(&mut client.replication, item)?,
            "gc_interval" => set(&mut client.gc_interval, item.duration()?),
            "gc_disk_usage_threshold" => set(&mut client.gc_disk_usage_threshold, item.percent()?),
            "gc_inode_usage_threshold" => set(&mut client.gc_inode_usage_threshold, item.percent()?),
            "gc_max_allocs" => set(&mut client.gc_max_allocs, item.count()?),
            "drain_on_shutdown" => {
                let drain = client.drain_on_shutdown.get_or_insert_default();
                self.block(item, |this, item| {
                    match item.name().as_str() {
                        "deadline" => drain.deadline = item.duration()?,
                        "force" => drain.force = item.flag()?,
                        "ignore_system_jobs" => drain.ignore_system_jobs = item.flag()?,
                        _ => this.ignore(item)?,
                    }
                    Ok(())
                })?;
            }
            "self_fence" if item.text()? == "reboot" => client.self_fence = Some(SelfFence::Reboot),
            "self_fence" => return Err(item.invalid("the only way to self-fence is \"reboot\"")),
            _ => self.task_setting(client, item)?,
        }
        Ok(())
    }

    fn host_volume(&mut self, named: &Item) -> Result<HostVolume, Fault> {
        let mut volume = HostVolume::default();
        let unnamed =
            |_| Fault::new(named.at.clone(), "a host volume needs a name").hint("host_volume \"name\" { ... }");
        for item in named.items().map_err(unnamed)? {
            match item.name().as_str() {
                "path" => volume.path = item.text()?.into(),
                "read_only" => volume.read_only = item.flag()?,
                _ => self.ignore(item)?,
            }
        }
        if volume.path.as_os_str().is_empty() {
            return Err(Fault::new(named.at.clone(), format!("host volume `{}` has no `path`", named.key)));
        }
        Ok(volume)
    }

    fn host_network(&mut self, named: &Item) -> Result<HostNetwork, Fault> {
        let mut network = HostNetwork::default();
        let unnamed =
            |_| Fault::new(named.at.clone(), "a host network needs a name").hint("host_network \"name\" { ... }");
        for item in named.items().map_err(unnamed)? {
            match item.name().as_str() {
                "cidr" => network.cidr = cidr(item)?,
                "interface" => set_some(&mut network.interface, item.text()?),
                "reserved_ports" => network.reserved_ports = port_ranges(item)?,
                _ => self.ignore(item)?,
            }
        }
        if network.cidr.is_none() && network.interface.is_none() {
            let message = format!("host network `{}` has neither `cidr` nor `interface`", named.key);
            return Err(Fault::new(named.at.clone(), message));
        }
        Ok(network)
    }
}

pub(crate) fn set<T: Default + PartialEq>(slot: &mut T, value: T) {
    if value != T::default() {
        *slot = value;
    }
}

pub(crate) fn set_some<T: Default + PartialEq>(slot: &mut Option<T>, value: T) {
    if value != T::default() {
        *slot = Some(value);
    }
}

fn address(item: &Item) -> Result<Option<String>, Fault> {
    Ok(Some(item.text()?).filter(|text| !text.is_empty()))
}

fn absolute_path(item: &Item) -> Result<PathBuf, Fault> {
    match item.text()? {
        path if path.is_empty() || path.starts_with('/') => Ok(path.into()),
        _ => Err(item.invalid("expected an absolute path")),
    }
}

fn port(item: &Item) -> Result<u16, Fault> {
    item.count().map_err(|_| item.invalid("expected a port, from 1 to 65535"))
}

pub(crate) fn ranges<T: FromStr + PartialOrd>(text: &str) -> Option<Vec<RangeInclusive<T>>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
    };
    text.split(',').filter(|part| !part.trim().is_empty()).map(range).collect()
}

fn port_ranges(item: &Item) -> Result<Vec<RangeInclusive<u16>>, Fault> {
    ranges(&item.text()?).ok_or_else(|| item.invalid("expected ports and ranges, such as \"22,80,8500-8600\""))
}

fn cores(item: &Item) -> Result<BTreeSet<u16>, Fault> {
    /// The most that Linux can be built for.
    const CORES_MAX: usize = 8192;
    let ranges =
        ranges::<u16>(&item.text()?).filter(|all| all.iter().map(ExactSizeIterator::len).sum::<usize>() <= CORES_MAX);
    let ranges = ranges.ok_or_else(|| item.invalid("expected the numbers of cores, such as \"0-3,8\""))?;
    Ok(ranges.into_iter().flatten().collect())
}

pub(crate) fn cidr(item: &Item) -> Result<Option<Cidr>, Fault> {
    match item.text()?.as_str() {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|why| item.invalid(why)),
    }
}

fn log_level(item: &Item) -> Result<Option<LogLevel>, Fault> {
    Ok(Some(match item.text()?.to_lowercase().as_str() {
        "" => return Ok(None),
        "trace" => LogLevel::Trace,
        "debug" => LogLevel::Debug,
        "info" => LogLevel::Info,
        "warn" => LogLevel::Warn,
        "error" => LogLevel::Error,
        "off" => LogLevel::Off,
        _ => return Err(item.invalid("expected \"trace\", \"debug\", \"info\", \"warn\", \"error\" or \"off\"")),
    }))
}
