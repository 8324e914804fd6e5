//! A drop-in replacement for Redis on io_uring.
