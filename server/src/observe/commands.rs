//! INFO's sections with a line for each command or error.

use super::info::Report;
use crate::engine::SlowCalls;
use crate::engine::diagnosis::Distribution;

pub(super) fn calls(Report { engine, text, .. }: &mut Report<'_>) {
    for command in engine.registry.all() {
        let stats = &engine.executor.stats.commands[command.id];
        if stats.calls + stats.rejected == 0 {
            continue;
        }
        let micros = engine.executor.clock.duration_of(stats.ticks).as_secs_f64() * 1e6;
        let mut line = format!(
            "calls={},usec={micros:.0},usec_per_call={:.2},rejected_calls={},failed_calls={}",
            stats.calls,
            micros / stats.calls.max(1) as f64,
            stats.rejected,
            stats.failed,
        );
        if let SlowCalls { count: count @ 1.., sum_millis, max_millis } = stats.slow {
            line += &format!(
                ",slowlog_count={count},slowlog_time_ms_sum={sum_millis:.2},\
                 slowlog_time_ms_max={max_millis:.2}"
            );
        }
        text.field(format_args!("cmdstat_{}", command.name), line);
    }
}

pub(super) fn errors(Report { engine, text, .. }: &mut Report<'_>) {
    for (code, count) in &engine.executor.stats.errors {
        let code = String::from_utf8_lossy(code).replace([':', '#'], "_");
        text.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub(super) fn percentiles(Report { engine, text, .. }: &mut Report<'_>) {
    let wanted = &engine.executor.config.latency_tracking_info_percentiles;
    for command in engine.registry.all().filter(|_| !wanted.is_empty()) {
        let Some(durations) = Distribution::of_command(command, &engine.executor) else { continue };
        let values =
            wanted.iter().map(|&at| format!("p{at}={:.3}", durations.percentile_micros(at)));
        let name = format_args!("latency_percentiles_usec_{}", command.name);
        text.field(name, Vec::from_iter(values).join(","));
    }
}
