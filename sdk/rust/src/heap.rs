//! An allocator for an instance that lives for one pass.
//!
//! Rust's own begins by growing the memory, which costs the host two `mprotect` calls for
//! each pass. This one first uses up an arena that the instance starts with.

#![expect(unsafe_code, reason = "an allocator hands out raw memory")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Enough for a settled pass of the bundled plugins.
const ARENA: usize = 128 * 1024;

#[cfg(target_family = "wasm")]
#[global_allocator]
static HEAP: Heap = Heap::new();

struct Heap {
    arena: UnsafeCell<[u8; ARENA]>,
    used: AtomicUsize,
}

// SAFETY: `used` gives each byte of the arena to one caller at a time.
unsafe impl Sync for Heap {}

impl Heap {
    const fn new() -> Self {
        Self {
            arena: UnsafeCell::new([0; ARENA]),
            used: AtomicUsize::new(0),
        }
    }

    fn base(&self) -> *mut u8 {
        self.arena.get().cast()
    }
}

// SAFETY: a block is aligned, lies within the arena, and overlaps no other. All else is
// `System`'s.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let end_after = |used| {
            let padding = self.base().wrapping_add(used).align_offset(layout.align());
            let end = usize::checked_add(used, padding)?.checked_add(layout.size())?;
            (end <= ARENA).then_some(end)
        };
        let taken = self.used.fetch_update(SeqCst, SeqCst, end_after);
        match taken.ok().and_then(end_after) {
            Some(end) => self.base().wrapping_add(end - layout.size()),
            // SAFETY: the caller's promise is the one that `System` asks for.
            None => unsafe { System.alloc(layout) },
        }
    }

    /// Of the arena's blocks, only the last can be used again.
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match block.addr().wrapping_sub(self.base().addr()) {
            start @ ..ARENA => {
                _ = (self.used).compare_exchange(start + layout.size(), start, SeqCst, SeqCst);
            }
            // SAFETY: it is not the arena's, so it came from `System`.
            _ => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and for the size. A large block may grow
        // in place, and so needs no second one beside it.
        unsafe {
            if block.addr().wrapping_sub(self.base().addr()) >= ARENA {
                return System.realloc(block, layout, size);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            new
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes_within_the_arena_and_beyond() {
        let (heap, mut blocks) = (Heap::new(), Vec::new());
        // SAFETY: each block is used within its layout, and freed once.
        unsafe {
            for mark in 0..=u8::MAX {
                let size = 1 + usize::from(mark) * 7;
                let layout = Layout::from_size_align(size, 1 << (mark % 8)).unwrap();
                let block = heap.alloc(layout);
                block.write_bytes(mark, size);
                match mark % 3 {
                    0 => heap.dealloc(block, layout),
                    1 => blocks.push((block, layout, size, mark)),
                    _ => {
                        let grown = Layout::from_size_align(size * 2, layout.align()).unwrap();
                        blocks.push((heap.realloc(block, layout, size * 2), grown, size, mark));
                    }
                }
            }
            let arena = heap.base()..heap.base().add(ARENA);
            assert!(arena.contains(&blocks[0].0) && !arena.contains(&blocks.last().unwrap().0));
            for (block, layout, written, mark) in blocks {
                assert_eq!(block.addr() % layout.align(), 0);
                assert_eq!(
                    std::slice::from_raw_parts(block, written),
                    vec![mark; written]
                );
                heap.dealloc(block, layout);
            }
        }
    }
}
