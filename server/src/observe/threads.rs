//! INFO's section on threads, which answers whether `io-threads` should change.

use super::info::Report;
use crate::engine::BatchCounts;
use crate::net::Traffic;
use crate::process::threads;

/// A thread that is busier than this makes requests queue.
const SATURATED: f64 = 0.85;
/// The share up to which the remaining I/O threads may be filled by dropping one.
const COMFORTABLE: f64 = 0.5;
/// With less on the main thread, the traffic says nothing about the right number.
const IDLE: f64 = 0.2;

pub(super) fn write(Report { engine, host, text }: &mut Report<'_>) {
    let (shared, load) = (host.shared(), &engine.diagnosis.load);
    let first_loop = usize::from(!shared.is_inline());
    let busy: Vec<_> = (0..first_loop + shared.loops()).map(|it| load.busy_share(it)).collect();
    let (cores, no_traffic) = (threads::usable_cores(), Traffic::default());
    text.field("io_backend", host.backend().name());
    text.field("io_threads", busy.len());
    text.field("usable_cores", cores);
    for (thread, share) in busy.iter().enumerate() {
        let io_loop = thread.checked_sub(first_loop);
        let traffic = io_loop.map_or(&no_traffic, |number| &shared.traffic[number]);
        let clients = io_loop.map_or(0, |number| engine.clients.per_io_loop()[number]);
        let stats = &engine.executor.stats;
        let BatchCounts { batches, requests, .. } =
            io_loop.map_or(stats.total_intake(), |number| stats.intake(number));
        let (reads, writes) = (traffic.reads.get(), traffic.writes.get());
        let (calls, cpu) = (traffic.system_calls.get(), load.cpu_time(thread).as_secs_f64());
        text.field(
            format_args!("io_thread_{thread}"),
            format_args!(
                "clients={clients},reads={reads},writes={writes},busy_perc={:.1},\
                 cpu_seconds={cpu:.3},batches={batches},requests={requests},system_calls={calls},\
                 requests_per_batch={:.2},system_calls_per_request={:.3}",
                share * 100.0,
                requests as f64 / batches.max(1) as f64,
                calls as f64 / requests.max(1) as f64,
            ),
        );
    }
    text.field("io_threads_advice", advice(&busy, cores));
}

/// `busy` begins with the main thread.
fn advice(busy: &[f64], cores: usize) -> &'static str {
    let (main, io) = (busy[0], &busy[1..]);
    let io_total: f64 = io.iter().sum();
    let is_io_bound = match io {
        [] => main > SATURATED,
        _ => io_total / io.len() as f64 > SATURATED,
    };
    match () {
        () if busy.len() > cores => "lower (there are more threads than cores)",
        () if is_io_bound && busy.len() + 1 < cores => "raise (socket work may be the limit)",
        () if is_io_bound => "keep (saturated, but no core is spare)",
        () if main > SATURATED => "keep (commands are the limit: add an instance)",
        () if io.iter().any(|&share| share > SATURATED) => {
            "keep (a few connections fill one thread: spread the load over more)"
        }
        () if main > IDLE && io.len() > 1 && io_total < COMFORTABLE * (io.len() - 1) as f64 => {
            "lower (fewer threads would carry this load in larger batches)"
        }
        () => "keep (no thread is saturated)",
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_advice_follows_the_busiest_part() {
        for (busy, cores, start) in [
            (&[0.95][..], 8, "raise"),
            (&[0.95], 2, "keep (saturated"),
            (&[0.5, 0.9, 0.95], 8, "raise"),
            (&[0.95, 0.5, 0.5], 8, "keep (commands"),
            (&[0.4, 0.95, 0.1], 8, "keep (a few"),
            (&[0.5, 0.1, 0.1, 0.1], 8, "lower (fewer"),
            (&[0.0, 0.0, 0.0], 8, "keep (no thread"),
            (&[0.0, 0.0, 0.0], 2, "lower (there"),
        ] {
            assert!(super::advice(busy, cores).starts_with(start), "{busy:?} on {cores}");
        }
    }
}
