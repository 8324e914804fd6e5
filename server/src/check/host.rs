//! What the kernel and the process's limits mean for a configuration.

use std::fs;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use ring::Backend;

use super::Finding;
use crate::config::{Config, IoBackend};
use crate::net;
use crate::process::{RESERVED_DESCRIPTORS, threads};

/// The kernel's default since 5.16. Some kernels charge each ring's queues to this limit.
const ENOUGH_LOCKED_MEMORY: u64 = 8 << 20;
const HIGHEST_SWAPPINESS: u64 = 10;
const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage/enabled";

pub fn examine(config: &Config) -> Vec<Finding> {
    // As at a start, the cores are counted under the last of these.
    let pinning = [
        ("aof-rewrite-cpulist", &config.aof_rewrite_cpulist),
        ("bgsave-cpulist", &config.bgsave_cpulist),
        ("bio-cpulist", &config.bio_cpulist),
        ("server-cpulist", &config.server_cpulist),
    ]
    .map(|(name, cpus)| {
        let fact = format!("`{name} {cpus}` names no CPU that this process may use");
        threads::pin_current(cpus).err().map(|_| Finding::advice(fact, "name others, or remove it"))
    });
    let has_swap = fs::read_to_string("/proc/swaps").is_ok_and(|list| list.lines().count() > 1);
    let findings = [
        Some(backend(config)),
        Some(cores(threads::choose(config.io_threads).0, threads::usable_cores())),
        sysctl("net.core.somaxconn").map(|limit| backlog(limit, config.tcp_backlog.into())),
        sysctl("net.ipv4.tcp_tw_reuse").map(port_reuse),
        sysctl("vm.swappiness").map(|value| swappiness(value, has_swap)),
        fs::read_to_string(HUGE_PAGES).ok().map(|modes| huge_pages(&modes)),
        getrlimit(Resource::RLIMIT_NOFILE)
            .ok()
            .map(|(_, hard)| descriptors(hard, config.maxclients)),
        getrlimit(Resource::RLIMIT_MEMLOCK)
            .ok()
            .map(|(soft, _)| locked_memory(soft, config.io_backend)),
    ];
    pinning.into_iter().chain(findings).flatten().collect()
}

fn sysctl(name: &str) -> Option<u64> {
    fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok()?.trim().parse().ok()
}

fn set_sysctl(name: &str, value: u64) -> String {
    format!("sysctl -w {name}={value}, and keep it in /etc/sysctl.d")
}

fn backend(config: &Config) -> Finding {
    let fix = match sysctl("kernel.io_uring_disabled") {
        Some(1..) => set_sysctl("kernel.io_uring_disabled", 0),
        _ => "use a newer kernel, and allow io_uring_setup, io_uring_enter and io_uring_register \
              in the container's seccomp profile or the unit's SystemCallFilter"
            .into(),
    };
    match net::choose_backend(config) {
        Err(error) => Finding::error(error, format!("set `io-backend auto`, or {fix}")),
        Ok((options, why))
            if options.backend == Backend::Epoll && config.io_backend == IoBackend::Auto =>
        {
            Finding::advice(format!("epoll will be used, as {why}"), fix)
        }
        Ok((options, why)) => {
            Finding::fine(format!("{} will be used ({why})", options.backend.name()))
        }
    }
}

fn cores(threads: usize, cores: usize) -> Finding {
    let fact = format!("io-threads is {threads}, and usable cores are {cores}");
    match threads {
        _ if threads > 1 && threads >= cores => Finding::advice(
            format!("{fact}: none is left for the kernel's network work and for saving"),
            format!("set `io-threads {}`", threads::automatic(cores)),
        ),
        1 if threads::automatic(cores) > 1 => Finding::advice(
            format!("{fact}: one thread will do all socket work"),
            "set `io-threads auto`, unless other programs need the cores",
        ),
        _ => Finding::fine(fact),
    }
}

fn backlog(limit: u64, wanted: u64) -> Finding {
    let fact = format!("net.core.somaxconn is {limit}, and tcp-backlog is {wanted}");
    if limit >= wanted {
        return Finding::fine(fact);
    }
    let fix = set_sysctl("net.core.somaxconn", wanted);
    Finding::advice(format!("{fact}: a burst of new connections can be dropped"), fix)
}

fn port_reuse(mode: u64) -> Finding {
    let fact = format!("net.ipv4.tcp_tw_reuse is {mode}");
    if mode != 0 {
        return Finding::fine(fact);
    }
    Finding::advice(
        format!("{fact}: clients on this host that reconnect often can run out of ports"),
        set_sysctl("net.ipv4.tcp_tw_reuse", 1),
    )
}

fn swappiness(value: u64, has_swap: bool) -> Finding {
    match value {
        _ if !has_swap => Finding::fine("there is no swap, so vm.swappiness does not matter"),
        ..=HIGHEST_SWAPPINESS => Finding::fine(format!("vm.swappiness is {value}")),
        _ => Finding::advice(
            format!(
                "vm.swappiness is {value}: reading a key that was swapped out stalls every client"
            ),
            set_sysctl("vm.swappiness", 1),
        ),
    }
}

fn huge_pages(modes: &str) -> Finding {
    match modes.split(['[', ']']).nth(1).unwrap_or_default() {
        "always" => Finding::advice(
            "transparent huge pages are `always`: the kernel refills memory that ringkv gave back",
            format!("echo madvise > {HUGE_PAGES} (ringkv asks for huge pages where they are full)"),
        ),
        mode => Finding::fine(format!("transparent huge pages are `{mode}`")),
    }
}

/// The server raises its own limit as far as the hard one.
fn descriptors(hard_limit: u64, maxclients: u32) -> Finding {
    let needed = u64::from(maxclients) + RESERVED_DESCRIPTORS;
    let fact = format!("open files are limited to {hard_limit}, and maxclients needs {needed}");
    let fix = format!("LimitNOFILE={needed} in the unit, or `ulimit -n {needed}` as root");
    match hard_limit {
        ..=RESERVED_DESCRIPTORS => Finding::error(fact, fix),
        _ if hard_limit < needed => Finding::advice(format!("{fact}: it will be lowered"), fix),
        _ => Finding::fine(fact),
    }
}

fn locked_memory(limit: u64, backend: IoBackend) -> Finding {
    let fact = format!("locked memory is limited to {} KB", limit >> 10);
    match limit {
        RLIM_INFINITY => Finding::fine("locked memory is not limited"),
        _ if limit >= ENOUGH_LOCKED_MEMORY || backend == IoBackend::Epoll => Finding::fine(fact),
        _ => Finding::advice(
            format!("{fact}: some kernels then refuse io_uring's rings"),
            "LimitMEMLOCK=8M in the unit, or `ulimit -l 8192` as root",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_is_judged_and_has_its_fix() {
        for (good, bad, fix) in [
            (cores(7, 8), cores(8, 8), "io-threads 7"),
            (cores(1, 2), cores(1, 16), "io-threads auto"),
            (backlog(511, 511), backlog(128, 511), "net.core.somaxconn=511"),
            (port_reuse(2), port_reuse(0), "tcp_tw_reuse=1"),
            (swappiness(60, false), swappiness(60, true), "vm.swappiness=1"),
            (huge_pages("always [madvise] never"), huge_pages("[always] madvise never"), "madvise"),
            (descriptors(10064, 10000), descriptors(1024, 10000), "LimitNOFILE=10064"),
            (locked_memory(0, IoBackend::Epoll), locked_memory(65536, IoBackend::Auto), "MEMLOCK"),
        ] {
            assert_eq!(good.fix, None, "{}", good.fact);
            assert!(bad.fix.is_some_and(|text| text.contains(fix)), "{}", bad.fact);
        }
    }
}
