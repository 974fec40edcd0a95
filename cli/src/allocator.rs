//! The allocator, for librdkafka too.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// It runs before the first allocation, which comes before `main` and reserves the first arena.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".preinit_array")]
static KEEP_ARENAS_SMALL: extern "C" fn() = {
    /// In one of the default 1 GiB, each thread looks for memory in another place, and what the
    /// others have freed lies idle. The peak of `frazil run` is then higher, and varies more.
    const ARENA_KIB: std::ffi::c_long = 32 << 10;

    extern "C" fn keep_arenas_small() {
        use mimalloc::sys::{mi_option_arena_reserve, mi_option_set};
        // SAFETY: this only stores a number, and there is no other thread yet.
        unsafe { mi_option_set(mi_option_arena_reserve, ARENA_KIB) }
    }
    keep_arenas_small
};
