//! The ring that the generator and the ceiling both run on.

use std::sync::{Arc, Once};

use anyhow::Result;
use ring::{Backend, Doorbell, Options, Ring};

/// Opens a ring sized for that many connections, which receive messages of about that length.
pub fn open_ring(connections: usize, message_bytes: usize) -> Result<Ring> {
    // The odd cache line keeps the starts of the buffers out of each other's cache sets.
    let (buffer_size, most_buffers) =
        if message_bytes > 8 << 10 { ((64 << 10) + 64, 64) } else { ((16 << 10) + 64, 8192) };
    let options = |backend| Options {
        queue_entries: connections.next_power_of_two().clamp(128, 2048) as u32,
        buffer_count: (2 * connections).next_power_of_two().clamp(64, most_buffers) as u16,
        buffer_size,
        ..Options::new(backend)
    };
    let doorbell = Arc::new(Doorbell::new()?);
    let ring = Ring::new(&options(Backend::IoUring), doorbell.clone()).or_else(|cause| {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| eprintln!("warning: using epoll, which is slower; io_uring: {cause}"));
        Ring::new(&options(Backend::Epoll), doorbell)
    });
    Ok(ring?)
}
