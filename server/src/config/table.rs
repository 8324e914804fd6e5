//! Every directive, declared once. The form of an entry is described at [`directives`].
//!
//! To make one work, read its field and change its status to `Works`. Defaults
//! say what the server does today, so a feature's switch may need a new one too.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::CpuList;
use super::directive::Status::*;
use super::directive::{Directive, Flags, Status, TypedField, default_value, directives};
use super::syntax::*;
use super::values::*;

const PORT: Integer = Integer(0, 65535);
const COUNT: Integer = Integer(0, INT_MAX);
const POSITIVE: Integer = Integer(1, INT_MAX);
const SIGNED: Integer = Integer(-INT_MAX - 1, INT_MAX);
const LONG_COUNT: Integer = Integer(0, LONG_MAX);
const SIZE: Size = Size(0, LONG_MAX);
const ANY_SIZE: Size = Size(0, u64::MAX as i128);
const REQUEST_SIZE: Size = Size(1 << 20, LONG_MAX);
const ANY_NUMBER: usize = usize::MAX;

type Bytes = Vec<u8>;
type Word = &'static str;

const MODULES: &str = "modules";
const WHOLE_SLOTS: &str = "migrating whole slots";

const ALWAYS_LAZY: Status = NoEffect("freeing never holds up clients");
const NO_FORK: Status = NoEffect("ringkv does not fork to save");
const OBSOLETE: Status = NoEffect("Redis ignores it too");
const OWN_BATCHING: Status = NoEffect("ringkv sizes its own batches");
const OWN_PACING: Status = NoEffect("background work paces itself");
const OWN_SLICES: Status = NoEffect("each slice of an array takes its own smallest layout");
const SAME_TITLE: Status = NoEffect("the process title is the command line");
const TEST_HOOK: Status = NoEffect("it serves Redis' own tests");

directives! {
    "Network" {
        /// The TCP port; 0 listens on none.
        port: u16 = "6379", PORT, Works;
        /// The addresses to listen on. `*` is every IPv4 address and `::*` every IPv6 one.
        /// One that begins with `-` is skipped if the host lacks it.
        bind: Vec<BindAddress> = "* -::*", Addresses, Works;
        /// A Unix socket to listen on as well.
        unixsocket: Option<PathBuf> = "", OptionalPath, Works, IMMUTABLE;
        /// The Unix socket's permissions; 0 leaves them to the umask.
        unixsocketperm: u32 = "0", Permissions, Works, IMMUTABLE;
        /// Connections that may wait to be accepted. The kernel caps it at `somaxconn`.
        tcp_backlog: u32 = "511", COUNT, Works, IMMUTABLE;
        /// Seconds of silence before the kernel probes a peer; 0 never probes.
        tcp_keepalive: u32 = "300", COUNT, Works;
        /// Seconds after which an idle client is closed; 0 never closes one.
        timeout: u32 = "0", COUNT, Works;
        /// The most clients at once. It is lowered if descriptors are short.
        maxclients: u32 = "10000", Integer(1, u32::MAX as i128), Works;
        /// The longest argument of a request, and the longest string.
        proto_max_bulk_len: u64 = "512mb", REQUEST_SIZE, Works;
        /// Input that may wait for execution before its client is closed.
        client_query_buffer_limit: u64 = "1gb", REQUEST_SIZE, Works;
        /// Unsent replies that get a client closed.
        client_output_buffer_limit: OutputLimits = "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60",
            LimitsByClass, Works;
        /// A firewall mark for the server's sockets.
        socket_mark_id: u32 = "0", Integer(0, u32::MAX as i128), NotBuilt("socket marks"), IMMUTABLE;
        /// Connections accepted in one turn of the loop.
        max_new_connections_per_cycle: u32 = "10", Integer(1, 1000), OWN_BATCHING;
    }

    "Threads and I/O" {
        /// Threads that serve sockets, the main thread included. `auto` is 1 below four usable
        /// cores, and otherwise one fewer than the cores, at most 8.
        io_threads: IoThreads = "auto", ThreadCount, Works, IMMUTABLE;
        /// The kernel interface for sockets. `auto` takes epoll where io_uring is denied or
        /// too old. Redis lacks this directive.
        io_backend: IoBackend = "auto", Variant, Works, IMMUTABLE;
        /// Optional io_uring features to leave unused. Redis lacks this directive.
        io_uring_disable: Vec<String> = "",
            SomeOf(&["defer-taskrun", "no-iowait", "multishot-receive"]), Works, IMMUTABLE;
        /// The CPUs of the main and I/O threads.
        server_cpulist | "server_cpulist": CpuList = "", Cpus, Works, IMMUTABLE;
        /// The CPUs of the background threads.
        bio_cpulist | "bio_cpulist": CpuList = "", Cpus, Works, IMMUTABLE;
        /// Whether I/O threads read as well as write.
        io_threads_do_reads: bool = "yes", YesNo, NoEffect("they always read"), FILE_ONLY;
        /// Pipelined commands parsed ahead of execution.
        lookahead: u32 = "16", POSITIVE, OWN_BATCHING;
        /// Keys prefetched together.
        prefetch_batch_max_size: u32 = "16", Integer(0, 128), OWN_BATCHING, HIDDEN;
        /// Runs of periodic work per second.
        hz: u32 = "10", Refined(COUNT, "1 to 500", |hz: u32| Ok(hz.clamp(1, 500))), OWN_PACING;
        /// Whether `hz` rises with the number of clients.
        dynamic_hz: bool = "yes", YesNo, OWN_PACING;
    }

    "Security" {
        /// The password that clients give to AUTH; empty asks for none.
        requirepass: Bytes = "", Text, Works, SENSITIVE;
        /// While there is no password, serve only clients on loopback and the Unix socket.
        protected_mode: bool = "yes", YesNo, Works;
        /// Which clients may change protected directives.
        enable_protected_configs: Access = "no", Variant, Works, IMMUTABLE;
        /// Which clients may use DEBUG.
        enable_debug_command: Access = "no", Variant, Works, IMMUTABLE;
        /// Which clients may use MODULE.
        enable_module_command: Access = "no", Variant, Tunes(MODULES), IMMUTABLE;
        /// Defines a user.
        user: Lines = "", EachLine("a name and rules", 1, ANY_NUMBER),
            Works, FILE_ONLY, SENSITIVE;
        /// A file of users.
        aclfile: Option<PathBuf> = "", OptionalPath, Works, IMMUTABLE;
        /// Entries kept in ACL LOG.
        acllog_max_len: u64 = "128", LONG_COUNT, Works;
        /// The channels that a new user may use.
        acl_pubsub_default: Word = "resetchannels", OneOf(&["allchannels", "resetchannels"]), Works;
        /// Gives a command another name, or removes it.
        rename_command: Lines = "", EachLine("a command and its new name", 2, 2),
            Works, FILE_ONLY, SENSITIVE;
    }

    "Process and log" {
        /// Reads other files at this point.
        include: Lines = "", EachLine("a path or a pattern", 1, 1), Works, FILE_ONLY;
        /// The working folder, from which relative paths start.
        dir: PathBuf = ".", Folder, Works, PROTECTED;
        /// Whether to detach and run in the background.
        daemonize: bool = "no", YesNo, Works, IMMUTABLE;
        /// A file that holds the process id. A daemon without one uses `/var/run/redis.pid`.
        pidfile: Option<PathBuf> = "", OptionalPath, Works, IMMUTABLE;
        /// How much is logged.
        loglevel: LogLevel = "notice", Variant, Works;
        /// The log's file; empty is standard output. It can be rotated without a signal.
        logfile: Option<PathBuf> = "", OptionalPath, Works, IMMUTABLE;
        /// Tells a service manager when the server is ready. Under one, `daemonize` is ignored.
        supervised: Word = "no", OneOf(&["upstart", "systemd", "auto", "no"]),
            Works, IMMUTABLE;
        /// Whether to log to syslog too.
        syslog_enabled: bool = "no", YesNo, Works, IMMUTABLE;
        /// The server's name in syslog.
        syslog_ident: Bytes = "redis", Text, Works, IMMUTABLE;
        /// The syslog facility.
        syslog_facility: Word = "local0",
            OneOf(&["user", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"]),
            Works, IMMUTABLE;
        /// The options of SHUTDOWN that SIGINT implies.
        shutdown_on_sigint: Vec<String> = "default", SHUTDOWN_OPTIONS, Works;
        /// The options of SHUTDOWN that SIGTERM implies.
        shutdown_on_sigterm: Vec<String> = "default", SHUTDOWN_OPTIONS, Works;
        /// Whether to change the kernel's OOM score for the process.
        oom_score_adj: Word = "no", OneOf(&["no", "yes", "relative", "absolute"]), Works;
        /// The OOM scores of a primary, a replica and a child. ringkv has no child.
        oom_score_adj_values: [i16; 3] = "0 200 800", OomScores, Works;
        /// The locale by which text is sorted.
        locale_collate: Bytes = "", Text,
            NotBuiltUnless("sorting by locale", "\"\", C, POSIX",
                |c| matches!(&c.locale_collate[..], b"" | b"C" | b"POSIX"));
        /// Loads a module.
        loadmodule: Lines = "", EachLine("a path and arguments", 1, ANY_NUMBER),
            NotBuilt(MODULES), FILE_ONLY, SENSITIVE;
        /// Configures Sentinel mode.
        sentinel: Lines = "", EachLine("a setting", 0, ANY_NUMBER), NotBuilt("Sentinel mode"), FILE_ONLY, SENSITIVE;
        /// Keeps keys and arguments out of the log, where failures of loading and replication name them.
        hide_user_data_from_log: bool = "no", YesNo, Works;
        /// Whether a file log gets the logo.
        always_show_logo: bool = "no", YesNo, NoEffect("there is no logo"), IMMUTABLE;
        /// Whether to rewrite the process title.
        set_proc_title: bool = "no", YesNo, SAME_TITLE, IMMUTABLE;
        /// The form of the process title.
        proc_title_template: Bytes = "{title} {listen-addr} {server-mode}", TITLE_TEMPLATE, SAME_TITLE;
        /// Start-up checks to skip.
        ignore_warnings: Bytes = "", Text, NoEffect("those checks concern fork");
        /// Whether a crash is reported in the log.
        crash_log_enabled: bool = "yes", YesNo, NoEffect("a panic is always logged");
        /// Whether a crash report tests the RAM.
        crash_memcheck_enabled: bool = "no", YesNo, NoEffect("ringkv has no RAM test");
        /// Whether a panic exits in place of aborting.
        use_exit_on_panic: bool = "no", YesNo, TEST_HOOK, HIDDEN;
    }

    "Memory and keyspace" {
        /// The number of databases.
        databases: u32 = "16", POSITIVE, Works, IMMUTABLE;
        /// The memory above which keys are evicted, or else writes refused; 0 is no limit.
        maxmemory: u64 = "0", ANY_SIZE, Works;
        /// What makes room at `maxmemory`.
        maxmemory_policy: MaxmemoryPolicy = "noeviction", Variant, Works;
        /// Keys compared for each eviction.
        maxmemory_samples: u32 = "5", Integer(1, 64), Works;
        /// How long a command may evict before slices take over: 10 is 500 µs, and 100 has no end.
        maxmemory_eviction_tenacity: u32 = "10", Integer(0, 100), Works;
        /// The memory of all clients together above which the largest are closed.
        maxmemory_clients: MemoryShare = "0", SizeOrPercent, Works;
        /// How slowly a key's use counter rises.
        lfu_log_factor: u32 = "10", COUNT, Works;
        /// Minutes in which an idle key's use counter falls by one.
        lfu_decay_time: u32 = "1", COUNT, Works;
        /// Whether to compact memory while serving. What `maxmemory` needs is compacted regardless.
        activedefrag: bool = "yes", YesNo, Works;
        /// Waste that is not worth compacting.
        active_defrag_ignore_bytes: u64 = "2mb", Size(1, LONG_MAX), Works;
        /// The percentage of waste at which compaction starts.
        active_defrag_threshold_lower: u32 = "10", Integer(0, 1000), Works;
        /// The percentage of waste at which compaction works hardest.
        active_defrag_threshold_upper: u32 = "100", Integer(0, 1000), Works;
        /// Compaction's least share of the CPU.
        active_defrag_cycle_min: u32 = "1", Integer(1, 99), Works;
        /// Compaction's greatest share of the CPU.
        active_defrag_cycle_max: u32 = "25", Integer(1, 99), Works;
        /// The largest collection that is compacted in one step.
        active_defrag_max_scan_fields: u64 = "1000", Integer(1, LONG_MAX), OWN_PACING;
        /// How hard to look for expired keys.
        active_expire_effort: u32 = "1", Integer(1, 10), OWN_PACING;
        /// Whether idle time goes to resizing tables.
        activerehashing: bool = "yes", YesNo, NoEffect("tables grow a segment at a time");
        /// Whether evicted values are freed in the background.
        lazyfree_lazy_eviction: bool = "no", YesNo, ALWAYS_LAZY;
        /// Whether expired values are freed in the background.
        lazyfree_lazy_expire: bool = "no", YesNo, ALWAYS_LAZY;
        /// Whether replicas get UNLINK, not DEL, for a key that SPOP or RESTORE removes.
        lazyfree_lazy_server_del: bool = "no", YesNo, Works;
        /// Whether DEL frees in the background.
        lazyfree_lazy_user_del: bool = "no", YesNo, ALWAYS_LAZY;
        /// Whether FLUSHDB and FLUSHALL free in the background.
        lazyfree_lazy_user_flush: bool = "no", YesNo, ALWAYS_LAZY;
        /// Whether SCAN and RANDOMKEY inside a transaction delete expired keys.
        lazyexpire_nested_arbitrary_keys: bool = "yes", YesNo, NoEffect("SCAN and RANDOMKEY may always remove expired keys"), HIDDEN;
        /// Whether the allocator returns memory from threads of its own.
        jemalloc_bg_thread: bool = "yes", YesNo, NoEffect("the allocator's settings are fixed");
        /// Whether to switch off huge pages, which make a fork costly.
        disable_thp: bool = "no", YesNo, NO_FORK, IMMUTABLE;
    }

    "Data types" {
        /// The most fields of a packed hash.
        hash_max_listpack_entries | "hash-max-ziplist-entries": usize = "512", LONG_COUNT, Works;
        /// The longest field or value of a packed hash.
        hash_max_listpack_value | "hash-max-ziplist-value": usize = "64", SIZE, Works;
        /// The most members of a packed set of integers.
        set_max_intset_entries: usize = "512", LONG_COUNT, Works;
        /// The most members of any other packed set.
        set_max_listpack_entries: usize = "128", LONG_COUNT, Works;
        /// The longest member of a packed set.
        set_max_listpack_value: usize = "64", LONG_COUNT, Works;
        /// The most members of a packed sorted set.
        zset_max_listpack_entries | "zset-max-ziplist-entries": usize = "128", LONG_COUNT, Works;
        /// The longest member of a packed sorted set.
        zset_max_listpack_value | "zset-max-ziplist-value": usize = "64", SIZE, Works;
        /// The most elements of a packed list, or -1 to -5 for 4 KB to 64 KB.
        list_max_listpack_size | "list-max-ziplist-size": i32 = "-2", SIGNED, Works;
        /// The largest HyperLogLog in the sparse form.
        hll_sparse_max_bytes: usize = "3000", SIZE, Works;
        /// The size at which a stream starts a new block; 0 is no limit.
        stream_node_max_bytes: usize = "4096", SIZE, Works;
        /// The entries at which a stream starts a new block; 0 is no limit.
        stream_node_max_entries: usize = "100", LONG_COUNT, Works;
        /// Seconds for which a new stream remembers the ids of idempotent XADDs.
        stream_idmp_duration: u64 = "100", Integer(1, 86400), Works;
        /// The most such ids that a new stream remembers for each producer.
        stream_idmp_maxsize: usize = "100", Integer(1, 10000), Works;
        /// The positions in one slice of a new array.
        array_slice_size: usize = "4096",
            Refined(Integer(256, 65536), "a power of two from 256 to 65536", |size: usize| {
                size.is_power_of_two().then_some(size).ok_or("array-slice-size must be a power of two")
            }),
            OWN_SLICES;
        /// The most elements of a sparse slice of an array; 0 keeps every slice dense.
        array_sparse_kmax: usize = "10", Integer(0, 256), OWN_SLICES
            => |c| sparse_bounds(c).ok_or("array-sparse-kmax must be greater than array-sparse-kmin when non-zero");
        /// The elements at which a dense slice of an array may turn sparse again.
        array_sparse_kmin: usize = "5", Integer(0, 256), OWN_SLICES
            => |c| sparse_bounds(c).ok_or("array-sparse-kmin must be less than array-sparse-kmax");
        /// Nodes at each end of a list that stay uncompressed.
        list_compress_depth: u32 = "0", COUNT, NoEffect("lists are not compressed");
        /// The most elements of a packed list, before Redis 3.2.
        list_max_ziplist_entries: Bytes = "", Text, OBSOLETE, FILE_ONLY;
        /// The longest element of a packed list, before Redis 3.2.
        list_max_ziplist_value: Bytes = "", Text, OBSOLETE, FILE_ONLY;
        /// Keeps vector-set commands on the main thread.
        vset_force_single_threaded_execution: bool = "no", YesNo, Tunes("vector sets");
    }

    "Persistence" {
        /// When to write a snapshot.
        save: Vec<SaveRule> = "3600 1 300 100 60 10000", SaveRules, Works;
        /// The snapshot's file.
        dbfilename: Bytes = "dump.rdb", DUMP_NAME, Works, PROTECTED;
        /// Whether a failed snapshot stops writes.
        stop_writes_on_bgsave_error: bool = "yes", YesNo, Works;
        /// Whether snapshots compress strings.
        rdbcompression: bool = "yes", YesNo, Works;
        /// Whether snapshots carry a checksum.
        rdbchecksum: bool = "yes", YesNo, Works, IMMUTABLE;
        /// Whether a snapshot goes to the disk as it is written, so that its last sync is short.
        rdb_save_incremental_fsync: bool = "yes", YesNo, Works;
        /// Whose payloads are checked in depth on loading.
        sanitize_dump_payload: Word = "no", OneOf(&["no", "yes", "clients"]), NoEffect("every payload is checked in depth");
        /// Whether every write is logged to the append-only file (AOF). If this is not set,
        /// the AOF is off only where `save` is empty and the folder holds no AOF.
        appendonly: bool = "yes", YesNo, Works;
        /// The stem of the AOF's file names. If neither this nor `appendonly` is set, it follows
        /// a changed `dbfilename`: `cache.rdb` gives `cache.aof`.
        appendfilename: Bytes = "appendonly.aof", AOF_NAME, Works, IMMUTABLE;
        /// The AOF's folder.
        appenddirname: Bytes = "appendonlydir", AOF_FOLDER_NAME, Works, IMMUTABLE;
        /// How often the AOF is synced.
        appendfsync: Word = "everysec", OneOf(&["everysec", "always", "no"]), Works;
        /// Whether syncing pauses during a rewrite or snapshot.
        no_appendfsync_on_rewrite: bool = "no", YesNo, Works;
        /// The growth at which the AOF is rewritten.
        auto_aof_rewrite_percentage: u32 = "100", COUNT, Works;
        /// The smallest AOF that is rewritten.
        auto_aof_rewrite_min_size: u64 = "64mb", SIZE, Works;
        /// Whether an AOF that ends in mid-command is loaded.
        aof_load_truncated: bool = "yes", YesNo, Works;
        /// Damaged bytes at the AOF's end that may be dropped.
        aof_load_corrupt_tail_max_size: u64 = "0", LONG_COUNT, Works;
        /// Whether a rewritten AOF begins with a snapshot.
        aof_use_rdb_preamble: bool = "yes", YesNo, Works;
        /// Whether the AOF records the time.
        aof_timestamp_enabled: bool = "no", YesNo, Works;
        /// Whether a rewrite goes to the disk as it is written.
        aof_rewrite_incremental_fsync: bool = "yes", YesNo, Works;
        /// Keeps the AOF's outdated files.
        aof_disable_auto_gc: bool = "no", YesNo, Works, HIDDEN;
        /// The CPUs that write a snapshot.
        bgsave_cpulist | "bgsave_cpulist": CpuList = "", Cpus, Works, IMMUTABLE;
        /// The CPUs that rewrite the AOF.
        aof_rewrite_cpulist | "aof_rewrite_cpulist": CpuList = "", Cpus, Works, IMMUTABLE;
        /// Files up to this size are loaded before any client is answered.
        loading_process_events_interval_bytes: u32 = "524288", Integer(1024, INT_MAX), Works, HIDDEN;
        /// Microseconds to wait after saving each key.
        rdb_key_save_delay: i32 = "0", SIGNED, Works, HIDDEN;
        /// Microseconds to wait after loading each key.
        key_load_delay: i32 = "0", SIGNED, Works, HIDDEN;
    }

    "Replication" {
        /// The primary to follow.
        replicaof | "slaveof": Option<Primary> = "no one", HostAndPort, Works, IMMUTABLE;
        /// Replicas that must be current for writes to be taken.
        min_replicas_to_write | "min-slaves-to-write": u32 = "0", COUNT, Works;
        /// Seconds of lag within which a replica counts as current.
        min_replicas_max_lag | "min-slaves-max-lag": u32 = "10", COUNT, Works;
        /// The user with which a replica logs in to its primary.
        masteruser: Bytes = "", Text, Works, SENSITIVE;
        /// That user's password.
        masterauth: Bytes = "", Text, Works, SENSITIVE;
        /// The local address of outgoing connections.
        bind_source_addr: Bytes = "", Text, Works;
        /// Whether a replica refuses clients' writes.
        replica_read_only | "slave-read-only": bool = "yes", YesNo, Works;
        /// Whether a replica answers while its link is down.
        replica_serve_stale_data | "slave-serve-stale-data": bool = "yes", YesNo, Works;
        /// A replica's rank for promotion by Sentinel.
        replica_priority | "slave-priority": u32 = "100", COUNT, Works;
        /// Whether Sentinel lists this replica to clients.
        replica_announced: bool = "yes", YesNo, Works;
        /// The address that a replica gives its primary.
        replica_announce_ip | "slave-announce-ip": Bytes = "", Text, Works;
        /// The port that a replica gives its primary.
        replica_announce_port | "slave-announce-port": u16 = "0", PORT, Works;
        /// Whether a replica leaves eviction to its primary.
        replica_ignore_maxmemory | "slave-ignore-maxmemory": bool = "yes", YesNo, Works;
        /// Whether a replica goes on when its disk fails.
        replica_ignore_disk_write_errors: bool = "no", YesNo, Works;
        /// Writes that a replica may hold during a full sync.
        replica_full_sync_buffer_limit: u64 = "0", SIZE, NoEffect("all but a few megabytes of them go to a temporary file");
        /// Whether a replica frees its old data in the background.
        replica_lazy_flush | "slave-lazy-flush": bool = "no", YesNo, ALWAYS_LAZY;
        /// Recent writes kept for replicas that reconnect. It takes memory only as it fills.
        repl_backlog_size: u64 = "64mb",
            Refined(Size(1, LONG_MAX), "a size", |size: u64| Ok(size.max(16 << 10))), Works;
        /// Seconds for which the backlog outlives the last replica.
        repl_backlog_ttl: u64 = "3600", LONG_COUNT, Works;
        /// Whether a full sync is sent without a file.
        repl_diskless_sync: bool = "yes", YesNo, Works;
        /// Seconds to wait for more replicas before such a sync.
        repl_diskless_sync_delay: u32 = "5", COUNT, Works;
        /// The number of replicas that ends that wait.
        repl_diskless_sync_max_replicas: u32 = "0", COUNT, Works;
        /// With `flushdb`, a replica drops its data before a full sync. Otherwise it keeps them
        /// meanwhile if memory allows. It never loads through a file.
        repl_diskless_load: Word = "disabled",
            OneOf(&["disabled", "on-empty-db", "swapdb", "flushdb"]), Works;
        /// Whether a full sync has a connection of its own.
        repl_rdb_channel: bool = "yes", YesNo, Works, HIDDEN;
        /// Whether the kernel may delay writes to replicas to merge them.
        repl_disable_tcp_nodelay: bool = "no", YesNo, NoEffect("the writes of each turn already leave together");
        /// Seconds between pings to replicas.
        repl_ping_replica_period | "repl-ping-slave-period": u32 = "10", POSITIVE, Works;
        /// Seconds of silence that end a replication link.
        repl_timeout: u32 = "60", POSITIVE, Works;
        /// Whether a snapshot made only for a sync is deleted.
        rdb_del_sync_files: bool = "no", YesNo, Works;
        /// What follows when a replicated command fails.
        propagation_error_behavior: Word = "ignore",
            OneOf(&["ignore", "panic", "panic-on-replicas"]), NoEffect("replication always stops, and the server stays up");
        /// Seconds for which a shutdown waits for replicas.
        shutdown_timeout: u32 = "10", COUNT, Works;
    }

    "Cluster" {
        /// Whether to run as a node of a cluster.
        cluster_enabled: bool = "no", YesNo, Works, IMMUTABLE
            => |c| if c.cluster_enabled && c.replicaof.is_some() { Err("replicaof directive not allowed in cluster mode") } else { Ok(()) };
        /// The file in which a node keeps its view of the cluster.
        cluster_config_file: Bytes = "nodes.conf", Text, Works, IMMUTABLE;
        /// The port of the cluster bus; 0 is `port` plus 10000.
        cluster_port: u16 = "0", PORT, Works, IMMUTABLE;
        /// Milliseconds of silence before a node is suspected.
        cluster_node_timeout: u64 = "15000", LONG_COUNT, Works;
        /// Milliseconds between pings to a node.
        cluster_ping_interval: u64 = "0", LONG_COUNT, Works, HIDDEN;
        /// Whether one unserved slot takes the cluster down.
        cluster_require_full_coverage: bool = "yes", YesNo, Works;
        /// Whether reads go on while the cluster is down.
        cluster_allow_reads_when_down: bool = "no", YesNo, Works;
        /// Whether shard channels go on while the cluster is down.
        cluster_allow_pubsubshard_when_down: bool = "yes", YesNo, Works;
        /// Whether replicas move to primaries that have none.
        cluster_allow_replica_migration: bool = "yes", YesNo, Works;
        /// Replicas that a primary keeps when others move.
        cluster_migration_barrier: u32 = "1", COUNT, Works;
        /// Keeps a replica from standing for election.
        cluster_replica_no_failover | "cluster-slave-no-failover": bool = "no", YesNo, Works;
        /// How stale a replica may be, in node timeouts, and still stand.
        cluster_replica_validity_factor | "cluster-slave-validity-factor": u32 = "10", COUNT, Works;
        /// The address that a node announces.
        cluster_announce_ip: Bytes = "", HOST_OR_IP, Works;
        /// The host name that a node announces.
        cluster_announce_hostname: Bytes = "", HOST_NAME, Works;
        /// A node's name in logs.
        cluster_announce_human_nodename: Bytes = "", NODE_NAME, Works;
        /// The client port that a node announces.
        cluster_announce_port: u16 = "0", PORT, Works;
        /// The TLS port that a node announces.
        cluster_announce_tls_port: u16 = "0", PORT, Works;
        /// The bus port that a node announces.
        cluster_announce_bus_port: u16 = "0", PORT, Works;
        /// How redirections name a node.
        cluster_preferred_endpoint_type: Word = "ip", OneOf(&["ip", "hostname", "unknown-endpoint"]), Works;
        /// Unsent bytes that end a bus link.
        cluster_link_sendbuf_limit: u64 = "0", ANY_SIZE, Works;
        /// The statistics kept for each slot.
        cluster_slot_stats_enabled: Vec<String> = "no", SLOT_STATISTICS, Works;
        /// The percentage of commands checked for whether a cluster would take them.
        cluster_compatibility_sample_ratio: u32 = "0", Integer(0, 100), Works;
        /// The lag at which a migrating slot is handed over.
        cluster_slot_migration_handoff_max_lag_bytes: u64 = "1mb", SIZE, Tunes(WHOLE_SLOTS);
        /// Milliseconds for which a handover may pause writes.
        cluster_slot_migration_write_pause_timeout: u64 = "10000", LONG_COUNT, Tunes(WHOLE_SLOTS);
        /// Milliseconds for which a slot's new owner may catch up.
        cluster_slot_migration_sync_buffer_drain_timeout: u64 = "60000", LONG_COUNT, Tunes(WHOLE_SLOTS), HIDDEN;
        /// Finished migrations that stay listed.
        cluster_slot_migration_max_archived_tasks: u32 = "32", POSITIVE, Tunes(WHOLE_SLOTS), HIDDEN;
    }

    "TLS" {
        /// The port for TLS; 0 listens on none.
        tls_port: u16 = "0", PORT, Works;
        /// Whether a replica connects with TLS.
        tls_replication: bool = "no", YesNo, Works;
        /// Whether the cluster bus uses TLS.
        tls_cluster: bool = "no", YesNo, Works;
        /// The server's certificate.
        tls_cert_file: Option<PathBuf> = "", OptionalPath, Works;
        /// The server's private key.
        tls_key_file: Option<PathBuf> = "", OptionalPath, Works;
        /// That key's passphrase.
        tls_key_file_pass: Bytes = "", Text, Works, SENSITIVE;
        /// The certificate for outgoing connections.
        tls_client_cert_file: Option<PathBuf> = "", OptionalPath, Works;
        /// The private key for outgoing connections.
        tls_client_key_file: Option<PathBuf> = "", OptionalPath, Works;
        /// That key's passphrase.
        tls_client_key_file_pass: Bytes = "", Text, Works, SENSITIVE;
        /// A file of trusted authorities.
        tls_ca_cert_file: Option<PathBuf> = "", OptionalPath, Works;
        /// A folder of trusted authorities.
        tls_ca_cert_dir: Option<PathBuf> = "", OptionalPath, Works;
        /// Diffie-Hellman parameters.
        tls_dh_params_file: Option<PathBuf> = "", OptionalPath, NoEffect("keys are agreed on elliptic curves only");
        /// Whether clients must show a certificate.
        tls_auth_clients: Word = "yes", OneOf(&["no", "yes", "optional"]), Works;
        /// The part of a client's certificate that names its user.
        tls_auth_clients_user: Word = "off", OneOf(&["CN", "off"]), Works;
        /// The versions of TLS on offer.
        tls_protocols: Bytes = "", Text, Works;
        /// The ciphers for TLS 1.2.
        tls_ciphers: Bytes = "", Text, Works;
        /// The ciphers for TLS 1.3.
        tls_ciphersuites: Bytes = "", Text, Works;
        /// Whether the server's order of ciphers wins.
        tls_prefer_server_ciphers: bool = "no", YesNo, Works;
        /// Whether clients may resume a TLS session.
        tls_session_caching: bool = "yes", YesNo, Works;
        /// TLS sessions kept for resuming.
        tls_session_cache_size: u32 = "20480", COUNT, Works;
        /// Seconds for which they are kept.
        tls_session_cache_timeout: u32 = "300", COUNT, Works;
        /// TLS connections accepted in one turn of the loop.
        max_new_tls_connections_per_cycle: u32 = "1", Integer(1, 1000), OWN_BATCHING;
    }

    "Scripts and notifications" {
        /// Milliseconds after which a running script makes others get BUSY; 0 means never.
        busy_reply_threshold | "lua-time-limit": u64 = "5000", LONG_COUNT, Works;
        /// The most memory for the interpreter of scripts, for that of functions, and for one
        /// reply of theirs; 0 means no limit. Redis lacks this directive.
        lua_memory_limit: u64 = "1gb", SIZE, Works;
        /// Whether scripts get `getfenv`, `setfenv` and `newproxy`.
        lua_enable_deprecated_api: bool = "no", YesNo, Works, IMMUTABLE, HIDDEN;
        /// Whether scripts replicate as their effects, before Redis 7.
        lua_replicate_commands: Bytes = "", Text, OBSOLETE, FILE_ONLY;
        /// The changes to keys that are published.
        notify_keyspace_events: EventClasses = "", EventLetters, Works;
        /// Keys remembered for clients' caches.
        tracking_table_max_keys: u64 = "1000000", LONG_COUNT, Works;
    }

    "Diagnosis" {
        /// Microseconds from which a command enters the slow log; -1 logs none.
        slowlog_log_slower_than: i64 = "10000", Integer(-1, LONG_MAX), Works;
        /// Entries kept in the slow log.
        slowlog_max_len: u64 = "128", LONG_COUNT, Works;
        /// Arguments kept in one entry.
        slowlog_entry_max_argc: u32 = "32", Integer(2, INT_MAX), Works;
        /// Bytes kept of one argument.
        slowlog_entry_max_string_len: u64 = "128", Integer(1, LONG_MAX), Works;
        /// Milliseconds from which a delay is recorded; 0 records none.
        latency_monitor_threshold: u64 = "0", LONG_COUNT, Works;
        /// Whether each command has a histogram of its durations.
        latency_tracking: bool = "yes", YesNo, Works;
        /// The percentiles that INFO gives from those histograms.
        latency_tracking_info_percentiles: Vec<f64> = "50 99 99.9", Percentiles, Works;
        /// The HTTP port of `/metrics` and `/health`; 0 listens on none. Redis lacks this directive.
        metrics_port: u16 = "0", PORT, Works, IMMUTABLE;
        /// That port's addresses, as in `bind`. It asks for no password. Redis lacks this directive.
        metrics_bind: Vec<BindAddress> = "127.0.0.1", Addresses, Works, IMMUTABLE;
        /// Whether INFO has histograms of memory per key.
        key_memory_histograms: bool = "no", YesNo, NotBuilt("memory histograms");
        /// Milliseconds of delay after which a backtrace is logged; 0 logs none.
        watchdog_period: u32 = "0", COUNT, NotBuilt("the watchdog"), HIDDEN;
    }
}

fn sparse_bounds(config: &Config) -> Option<()> {
    (config.array_sparse_kmax == 0 || config.array_sparse_kmin < config.array_sparse_kmax)
        .then_some(())
}
