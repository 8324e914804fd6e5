//! Loops that are compiled for several instruction sets, of which one is chosen at run time.

use std::sync::atomic::{AtomicBool, Ordering};

static ENABLED: AtomicBool = AtomicBool::new(true);

/// While off, every loop runs in its plain version. The results are the same.
pub fn set_enabled(enabled: bool) {
    ENABLED.store(enabled, Ordering::Relaxed);
}

#[inline]
pub fn is_enabled() -> bool {
    ENABLED.load(Ordering::Relaxed)
}

/// Defines a function in a plain version and in wider ones. Helpers must be `#[inline(always)]`
/// to be widened with it. Every ARM server has NEON, so there the plain version is the wide one.
macro_rules! vectorized {
    ($(#[$doc:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),*) $(-> $out:ty)? $body:block) => {
        $(#[$doc])*
        $vis fn $name($($arg: $type),*) $(-> $out)? {
            #[inline(always)]
            fn plain($($arg: $type),*) $(-> $out)? $body

            #[multiversion::multiversion(targets(
                "x86_64+avx512bw+avx512vl+avx512vbmi2+avx512vpopcntdq+popcnt",
                "x86_64+avx2+popcnt",
                "x86_64+sse4.2+popcnt",
            ))]
            fn wide($($arg: $type),*) $(-> $out)? {
                plain($($arg),*)
            }

            if $crate::vector::is_enabled() { wide($($arg),*) } else { plain($($arg),*) }
        }
    };
}
pub(crate) use vectorized;
