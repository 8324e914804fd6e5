//! Sockets and wake-ups as completions, on io_uring or epoll.
