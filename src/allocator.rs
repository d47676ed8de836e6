//! The process's allocator.
//!
//! mimalloc is quick with the hundreds of small allocations that each call makes. But it copies a large
//! block to grow it, and keeps the old one for a while, so a value that the driver reads by doubling
//! its buffer would take twice its size. The system grows such a block in place, and takes it back
//! when it is freed.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

const LARGE_BYTES: usize = 4 << 20;

pub struct BySize;

/// glibc would otherwise keep large blocks in a heap for each thread, once one has been freed.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn set_up() {
    use std::ffi::c_int;
    const M_MMAP_THRESHOLD: c_int = -3;
    unsafe extern "C" {
        fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    // SAFETY: it takes two numbers, and no other thread has started.
    unsafe { mallopt(M_MMAP_THRESHOLD, LARGE_BYTES as c_int) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn set_up() {}

fn is_large(bytes: usize) -> bool {
    bytes >= LARGE_BYTES
}

// SAFETY: a block's size says which allocator made it, and only that one is given it again.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout.size()) {
            unsafe { System.alloc(layout) }
        } else {
            unsafe { MiMalloc.alloc(layout) }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_large(layout.size()) {
            unsafe { System.alloc_zeroed(layout) }
        } else {
            unsafe { MiMalloc.alloc_zeroed(layout) }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if is_large(layout.size()) {
            unsafe { System.dealloc(block, layout) }
        } else {
            unsafe { MiMalloc.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        match (is_large(layout.size()), is_large(new_size)) {
            (false, false) => unsafe { MiMalloc.realloc(block, layout, new_size) },
            (true, true) => unsafe { System.realloc(block, layout, new_size) },
            // SAFETY: the caller promises that the new size suits this alignment.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}
