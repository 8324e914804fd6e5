//! Keeps resident memory near the size of the data.
//!
//! *Waste* is the holes in the store's pages, the room in its tables that deletions left, and the
//! holes in the general allocator's slabs. A *run* removes what it can of all three. One starts by
//! the rules of `activedefrag`, or is *urgent* because the waste takes the process past `maxmemory`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use store::{Database, Mover};

use crate::engine::keyspace::Relocation;
use crate::engine::{Engine, Executor, Host, Ticks};
use crate::process::allocator::{self, Usage};

/// How often the store's waste is looked at, without and with a limit.
const LOOK_INTERVALS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(2)];
/// The allocator's figures cost tens of microseconds for each thread, so they are read this often.
/// Under a limit they are also read after much has been freed, at a bounded share of the time.
const READING_INTERVAL: Duration = Duration::from_secs(1);
const READING_COST_DIVISOR: Ticks = 32;
const RELOCATION_STEP: Duration = Duration::from_micros(60);
/// Enough to keep pace with compaction, which frees one page at a time.
const PAGES_RELEASED_PER_STEP: usize = 2;
const URGENT: u32 = 100;
/// By the waste that awaits an urgent pass, in allowances: how much harder writers work on it.
const EFFORTS: [usize; 5] = [1, 1, 4, 8, 16];

/// The waste of one kind that a limit tolerates.
fn allowance(maxmemory: u64) -> usize {
    (maxmemory as usize / 64).max(512 << 10)
}

#[derive(Clone, Copy, Default)]
pub struct DefragCounts {
    /// Blocks and buffers that were moved, and buffers that were found well placed.
    pub moved: u64,
    pub kept: u64,
    /// The length of the runs that have ended.
    ticks: Ticks,
}

struct Run {
    /// Its share of the main thread's time, and what it has left of that.
    percent: u32,
    budget: Ticks,
    /// A pass visits every object, so a run has one only if that is worth it.
    has_pass: bool,
    relocation: Option<Relocation>,
    effort: usize,
    began: Ticks,
    footprint: usize,
    evicted_bytes: usize,
}

#[derive(Default)]
pub struct Defrag {
    run: Option<Run>,
    pub counts: DefragCounts,
    /// The waste that runs could not remove: in pages, and where a pass goes.
    page_floor: usize,
    pass_floor: usize,
    last_look: Ticks,
    next_look: Ticks,
    /// A sum of counters that moves whenever memory may have been freed.
    activity: u64,
    usage: Usage,
    is_usage_stale: bool,
    next_reading: Ticks,
    earliest_reading: Ticks,
    reading_cost: Ticks,
    freed_at_reading: u64,
    purges_asked: u64,
    purges_done: Arc<AtomicU64>,
    purges_reported: u64,
}

impl Defrag {
    pub(in crate::engine) fn reconsider(&mut self) {
        (self.next_look, self.next_reading, self.is_usage_stale) = (0, 0, true);
    }

    #[inline]
    pub(in crate::engine) fn has_work(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.percent == URGENT || run.budget > 0)
    }

    /// The share of the CPU that the present run may take; zero if there is none.
    pub fn percent(&self) -> u32 {
        self.run.as_ref().map_or(0, |run| run.percent)
    }

    /// The multiple of their usual share of the work that writers do.
    #[inline]
    pub(in crate::engine) fn effort(&self) -> usize {
        self.run.as_ref().map_or(1, |run| run.effort)
    }

    /// The time spent in runs: in all, and in the present one.
    pub fn ticks(&self, now: Ticks) -> (Ticks, Ticks) {
        let current = self.run.as_ref().map_or(0, |run| now - run.began);
        (self.counts.ticks + current, current)
    }

    pub fn has_purged(&self, number: u64) -> bool {
        self.purges_done.load(Relaxed) >= number
    }
}

impl Executor {
    /// The share of the work that a writer does for what it has had evicted.
    pub(in crate::engine) fn compact_after_evicting(&mut self) {
        // One batch can evict several times what the limit tolerates as waste.
        if self.has_freed_much() {
            self.read_allocator();
            self.start_run_if_needed(self.config.maxmemory as usize);
        }
        if self.defrag.run.as_ref().is_some_and(|run| run.percent == URGENT && run.has_pass) {
            self.step_defrag();
            return;
        }
        if self.keyspace.pages().holes > allowance(self.config.maxmemory) {
            self.compact_page();
        }
        self.keyspace.release_idle_pages(PAGES_RELEASED_PER_STEP);
    }

    /// Whether the limit calls for an early reading of the allocator's figures.
    fn has_freed_much(&self) -> bool {
        let (limit, freed_before) = (self.config.maxmemory, self.defrag.freed_at_reading);
        limit != 0
            && self.clock.ticks() >= self.defrag.earliest_reading
            && allocator::freed_by_thread() - freed_before > allowance(limit) as u64 / 2
    }

    /// Returns whether there was anything to do.
    pub(in crate::engine) fn step_defrag(&mut self) -> bool {
        if !self.defrag.has_work() {
            return false;
        }
        let start = self.clock.ticks();
        let goes_on = self.compact_page() | self.relocate();
        self.keyspace.release_idle_pages(PAGES_RELEASED_PER_STEP);
        self.clock.advance();
        if let Some(run) = &mut self.defrag.run {
            run.budget = run.budget.saturating_sub(self.clock.ticks() - start);
        }
        if !goes_on && let Some(run) = self.end_run() {
            // What was freed during the run may have left waste behind the pass.
            let freed = run.footprint.saturating_sub(self.keyspace.footprint())
                + (self.eviction.evicted_bytes - run.evicted_bytes);
            self.read_allocator();
            let waste = self.waste();
            self.defrag.page_floor = waste.pages;
            if run.has_pass {
                self.defrag.pass_floor = (waste.tables + waste.slabs).saturating_sub(freed);
            }
            self.defrag.is_usage_stale = true;
        }
        true
    }

    fn end_run(&mut self) -> Option<Run> {
        let run = self.defrag.run.take()?;
        self.defrag.counts.ticks += self.clock.ticks() - run.began;
        Some(run)
    }

    fn compact_page(&mut self) -> bool {
        let moved = self.keyspace.compact_page();
        self.defrag.counts.moved += moved.unwrap_or(0) as u64;
        moved.is_some()
    }

    /// Returns whether the run's pass has further to go.
    fn relocate(&mut self) -> bool {
        let Some(Run { relocation: next @ Some(_), .. }) = &mut self.defrag.run else {
            return false;
        };
        self.clock.advance();
        let end = self.clock.ticks() + self.clock.ticks_in(RELOCATION_STEP);
        let mut mover = Mover::new(&allocator::is_in_sparse_slab);
        allocator::without_thread_cache(|| {
            while let Some(relocation) = *next {
                *next = self.keyspace.relocate(relocation, &mut mover);
                self.clock.advance();
                if self.clock.ticks() >= end {
                    break;
                }
            }
        });
        self.defrag.counts.moved += mover.moved;
        self.defrag.counts.kept += mover.kept;
        next.is_some()
    }

    fn read_allocator(&mut self) {
        self.clock.advance();
        let (start, defrag) = (self.clock.ticks(), &mut self.defrag);
        defrag.usage = allocator::usage().unwrap_or_default();
        self.clock.advance();
        // A reading during which the thread lost its core says little about the next.
        defrag.reading_cost = (self.clock.ticks() - start).min(2 * defrag.reading_cost + 1);
        defrag.earliest_reading = start + defrag.reading_cost * READING_COST_DIVISOR;
        defrag.next_reading = start + self.clock.ticks_in(READING_INTERVAL);
        defrag.earliest_reading = defrag.earliest_reading.min(defrag.next_reading);
        (defrag.freed_at_reading, defrag.is_usage_stale) = (allocator::freed_by_thread(), false);
    }

    fn waste(&self) -> Waste {
        Waste {
            pages: self.keyspace.pages().holes,
            tables: self.keyspace.databases().iter().map(Database::table_slack).sum(),
            slabs: self.defrag.usage.active.saturating_sub(self.defrag.usage.allocated),
        }
    }

    fn start_run_if_needed(&mut self, used: usize) {
        let (waste, limit) = (self.waste(), self.config.maxmemory);
        let allowance = allowance(limit);
        let above = |floor: &mut usize, waste: usize| {
            *floor = waste.min(*floor);
            waste - *floor
        };
        let for_pass = above(&mut self.defrag.pass_floor, waste.tables + waste.slabs);
        let removable = above(&mut self.defrag.page_floor, waste.pages) + for_pass;
        let is_urgent = limit != 0
            && removable > 2 * allowance
            && (used + waste.pages + waste.slabs).saturating_sub(2 * allowance) as u64 > limit;
        let wanted = if is_urgent { Some(URGENT) } else { self.percent_for(removable, used) };
        let Some(percent) = wanted else {
            if !self.config.activedefrag && self.defrag.percent() != URGENT {
                self.end_run();
            }
            return;
        };
        let run = self.defrag.run.get_or_insert(Run {
            percent,
            budget: 0,
            has_pass: false,
            relocation: None,
            effort: 1,
            began: self.clock.ticks(),
            footprint: self.keyspace.footprint(),
            evicted_bytes: self.eviction.evicted_bytes,
        });
        run.percent = run.percent.max(percent);
        let excess = if is_urgent { for_pass / allowance } else { 0 };
        run.effort = EFFORTS[excess.min(EFFORTS.len() - 1)];
        if for_pass > removable / 8 && !std::mem::replace(&mut run.has_pass, true) {
            run.relocation = Some(Relocation::default());
        }
    }

    /// The share of the CPU that `activedefrag` gives to removing this much.
    fn percent_for(&self, removable: usize, used: usize) -> Option<u32> {
        let config = &self.config;
        let (lower, upper) =
            (config.active_defrag_threshold_lower, config.active_defrag_threshold_upper);
        let (least, most) = (config.active_defrag_cycle_min, config.active_defrag_cycle_max);
        let past_lower = (removable * 100 / used.max(1)).checked_sub(lower as usize)?;
        let range = upper.saturating_sub(lower).max(1) as usize;
        let extra = most.saturating_sub(least) as usize * past_lower.min(range) / range;
        (config.activedefrag && removable as u64 >= config.active_defrag_ignore_bytes)
            .then_some((least + extra as u32).min(most))
    }
}

struct Waste {
    pages: usize,
    /// Unlike the others, this is part of `used_memory`.
    tables: usize,
    slabs: usize,
}

impl Engine {
    /// Starts and paces runs, and has freed memory returned early when the limit needs that.
    #[inline]
    pub(in crate::engine) fn watch_waste(&mut self, host: &dyn Host) {
        let defrag = &mut self.executor.defrag;
        if defrag.purges_reported < defrag.purges_asked
            && defrag.has_purged(defrag.purges_reported + 1)
        {
            defrag.purges_reported = defrag.purges_done.load(Relaxed);
            self.conditions.recheck();
        }
        if self.executor.clock.ticks() >= self.executor.defrag.next_look {
            self.look_at_waste(host);
        }
    }

    fn look_at_waste(&mut self, host: &dyn Host) {
        let used = self.used_memory();
        let Executor { defrag, clock, config, keyspace, .. } = &mut self.executor;
        let (now, limit, counts) = (clock.ticks(), config.maxmemory, keyspace.counts);
        let elapsed = now - std::mem::replace(&mut defrag.last_look, now);
        defrag.next_look = now + clock.ticks_in(LOOK_INTERVALS[usize::from(limit != 0)]);
        if let Some(run) = &mut defrag.run {
            let most = clock.ticks_in(LOOK_INTERVALS[0]);
            run.budget = elapsed.min(most) * Ticks::from(run.percent) / 100;
        }
        if limit == 0 && !config.activedefrag {
            self.executor.end_run();
            return;
        }
        let removals = counts.evicted_keys + counts.expired_keys + counts.expired_members;
        let activity = keyspace.changes() + removals + host.shared().lazy_free.freed();
        defrag.is_usage_stale |= std::mem::replace(&mut defrag.activity, activity) != activity;
        if !defrag.is_usage_stale {
            return;
        }
        if now >= defrag.next_reading || self.executor.has_freed_much() {
            self.executor.read_allocator();
        }
        // The reading may be a writer's.
        let defrag = &mut self.executor.defrag;
        if limit != 0
            && defrag.usage.dirty > allowance(limit)
            && (used + defrag.usage.dirty) as u64 > limit
            && defrag.has_purged(defrag.purges_asked)
        {
            defrag.usage.dirty = 0;
            self.purge(host);
        }
        self.executor.start_run_if_needed(used);
    }

    /// Has the lazy-free thread return the allocator's freed pages. Returns the number to give to
    /// [`Defrag::has_purged`].
    pub fn purge(&mut self, host: &dyn Host) -> u64 {
        allocator::flush_thread_cache();
        let (done, main) = (self.executor.defrag.purges_done.clone(), host.shared().waker.clone());
        host.shared().lazy_free.run(move || {
            allocator::purge();
            done.fetch_add(1, Relaxed);
            main.wake();
        });
        self.executor.defrag.purges_asked += 1;
        self.executor.defrag.purges_asked
    }
}
