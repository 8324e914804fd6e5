//! Creates a ring with the best flags that the kernel takes, and explains a refusal.

use std::io;

use io_uring::{IoUring, Probe, opcode};

use crate::Options;

const SMALLEST_QUEUE: u32 = 16;

/// Also returns whether the ring defers its work until it is entered.
pub fn create(options: &Options) -> io::Result<(IoUring, bool)> {
    let mut entries = options.queue_entries;
    let mut defer = options.defer_taskrun;
    loop {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(entries * 8).setup_submit_all();
        builder.setup_coop_taskrun().setup_taskrun_flag();
        if defer {
            builder.setup_single_issuer().setup_defer_taskrun();
        }
        match builder.build(entries) {
            Ok(uring) => return Ok((uring, defer)),
            Err(error) => match error.raw_os_error() {
                Some(libc::EINVAL) if defer => defer = false,
                Some(libc::ENOMEM) if entries > SMALLEST_QUEUE => entries /= 2,
                _ => return Err(explain(error)),
            },
        }
    }
}

/// Multishot receive is a flag that cannot be probed, but it came with the zero-copy send opcode.
pub fn has_multishot_receive(uring: &IoUring) -> bool {
    let mut probe = Probe::new();
    uring.submitter().register_probe(&mut probe).is_ok() && probe.is_supported(opcode::SendZc::CODE)
}

pub fn explain(error: io::Error) -> io::Error {
    let cause = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "it is denied by a seccomp profile (Docker's default denies it), \
             by the sysctl kernel.io_uring_disabled or by SELinux"
        }
        Some(libc::ENOSYS) => "this kernel has no io_uring, or a seccomp profile hides it",
        Some(libc::EINVAL) => "it needs Linux 5.19 or later",
        Some(libc::ENOMEM) => "the locked-memory limit is too low; raise `ulimit -l`",
        _ => return error,
    };
    io::Error::new(error.kind(), format!("{error}: {cause}"))
}
