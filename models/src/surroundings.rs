//! The least that the modelled files need of the rest of the server, and of the kernel.

#[derive(Clone)]
pub struct Options {
    /// How many requests arrive, one in each turn of an I/O loop.
    pub requests: u8,
}

pub struct Socket;

pub mod config {
    #[derive(Default)]
    pub struct Config {
        pub server_cpulist: CpuList,
    }

    #[derive(Default)]
    pub struct CpuList;
}

pub mod mail {
    pub type Batch = Vec<u8>;
    pub type Outbox = Vec<u8>;
}

pub mod process {
    pub mod threads {
        pub fn spawn(
            _name: String,
            _cpus: &crate::config::CpuList,
            work: impl FnOnce() + 'static,
        ) -> std::io::Result<std::thread::JoinHandle<()>> {
            Ok(loom::thread::spawn(work))
        }
    }
}

pub mod sys {
    pub mod eventfd {
        use std::io;
        use std::thread::Token;

        pub struct EfdFlags;

        impl EfdFlags {
            pub const EFD_CLOEXEC: u8 = 0;
            pub const EFD_NONBLOCK: u8 = 0;
        }

        pub struct EventFd(Token);

        impl EventFd {
            pub fn from_flags(_flags: u8) -> io::Result<Self> {
                Ok(Self(Token::default()))
            }

            pub fn write(&self, _count: u64) -> io::Result<()> {
                self.0.give();
                Ok(())
            }
        }

        impl std::os::fd::AsFd for EventFd {
            fn as_fd(&self) -> &Token {
                &self.0
            }
        }
    }
}
