//! The loops that read, write and copy memory. Which is fastest differs by CPU, so all are tried.

/// Every kernel takes lengths that are a multiple of this, at addresses that are too.
pub const BLOCK: usize = 256;
/// The pattern is not zero, which some CPUs and hypervisors store without writing it.
pub const PATTERN: u8 = 0x5a;

#[derive(Clone, Copy)]
pub enum Action {
    /// Returns the XOR of all 64-bit words.
    Read(fn(&[u8]) -> u64),
    /// Fills with [`PATTERN`].
    Write(fn(&mut [u8])),
    Copy(fn(&[u8], &mut [u8])),
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: &'static str,
    pub action: Action,
}

impl Kernel {
    pub fn operation(&self) -> &'static str {
        match self.action {
            Action::Read(_) => "read",
            Action::Write(_) => "write",
            Action::Copy(_) => "copy",
        }
    }

    /// Moves as many bytes as `memory` holds: a copy reads one half and writes the other.
    pub fn pass_over(&self, memory: &mut [u8]) {
        match self.action {
            Action::Read(read) => _ = std::hint::black_box(read(memory)),
            Action::Write(write) => write(memory),
            Action::Copy(copy) => {
                let (from, to) = memory.split_at_mut(memory.len() / 2);
                copy(from, to);
            }
        }
    }
}

/// The kernels that this CPU can run.
pub fn available() -> Vec<Kernel> {
    let portable = [
        Kernel { name: "compiled loop", action: Action::Read(xor_of_words) },
        Kernel { name: "memset", action: Action::Write(|memory| memory.fill(PATTERN)) },
        Kernel { name: "memcpy", action: Action::Copy(|from, to| to.copy_from_slice(from)) },
    ];
    #[cfg(target_arch = "x86_64")]
    let portable = portable.into_iter().chain(x86::available());
    portable.into_iter().collect()
}

fn xor_of_words(memory: &[u8]) -> u64 {
    memory.as_chunks().0.iter().fold(0, |sum, word| sum ^ u64::from_ne_bytes(*word))
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;

    use super::{Action, BLOCK, Kernel, PATTERN, xor_of_words};

    fn is_whole_blocks(memory: &[u8]) -> bool {
        !memory.is_empty()
            && memory.len().is_multiple_of(BLOCK)
            && memory.as_ptr().addr().is_multiple_of(BLOCK)
    }

    fn end_of(memory: &[u8]) -> *const u8 {
        assert!(is_whole_blocks(memory));
        memory.as_ptr_range().end
    }

    /// Runs `$step` for four registers at a time, with `\n` as 0 to 3, while rsi runs over `$range`
    /// and rdi keeps pace from `$to`. Register 4 is loaded from `$scratch` and stored back there.
    macro_rules! sweep {
        ($register:literal, $width:literal, $load:literal, $finish:literal; $range:expr, $to:expr, $scratch:expr; $($step:expr),+) => {
            // SAFETY: `available` offers a kernel only if the CPU has its instructions. Both ranges are
            // equally long, aligned and whole blocks, the callers write only to what they borrow
            // mutably, and `$scratch` has the widest register's size.
            unsafe {
                asm!(
                    concat!($load, " ", $register, "4, [rcx]"),
                    ".p2align 5",
                    "2:",
                    ".irp n, 0, 1, 2, 3",
                    $($step,)+
                    ".endr",
                    concat!("add rsi, 4 * ", $width),
                    concat!("add rdi, 4 * ", $width),
                    "cmp rsi, rdx",
                    "jb 2b",
                    concat!($load, " [rcx], ", $register, "4"),
                    "sfence",
                    $finish,
                    inout("rsi") $range.as_ptr() => _,
                    in("rdx") end_of($range),
                    inout("rdi") $to => _,
                    in("rcx") <[u8]>::as_mut_ptr($scratch),
                    clobber_abi("C"),
                    options(nostack),
                )
            }
        };
    }

    /// One instruction set's kernels. Non-temporal stores skip reading the lines that they replace.
    macro_rules! kernels {
        ($name:literal, $register:literal, $width:literal, $load:literal, $stream:literal, $xor:literal, $finish:literal) => {{
            macro_rules! write_with {
                ($store:literal) => {
                    Action::Write(|memory| {
                        let to = memory.as_mut_ptr();
                        sweep!($register, $width, $load, $finish; memory, to, &mut [PATTERN; 64];
                            concat!($store, " [rdi + \\n * ", $width, "], ", $register, "4"))
                    })
                };
            }
            macro_rules! copy_with {
                ($store:literal) => {
                    Action::Copy(|from, to| {
                        assert!(from.len() == to.len() && is_whole_blocks(to));
                        sweep!($register, $width, $load, $finish; from, to.as_mut_ptr(), &mut [0; 64];
                            concat!($load, " ", $register, "\\n, [rsi + \\n * ", $width, "]"),
                            concat!($store, " [rdi + \\n * ", $width, "], ", $register, "\\n"))
                    })
                };
            }
            let read = Action::Read(|memory| {
                let mut sum = [0; 64];
                sweep!($register, $width, $load, $finish; memory, 0usize, &mut sum;
                    concat!($xor, ", [rsi + \\n * ", $width, "]"));
                xor_of_words(&sum)
            });
            let streaming = concat!($name, " non-temporal");
            [
                Kernel { name: $name, action: read },
                Kernel { name: $name, action: write_with!($load) },
                Kernel { name: streaming, action: write_with!($stream) },
                Kernel { name: $name, action: copy_with!($load) },
                Kernel { name: streaming, action: copy_with!($stream) },
            ]
        }};
    }

    pub fn available() -> Vec<Kernel> {
        let mut all = Vec::from(kernels!("SSE2", "xmm", 16, "movups", "movntps", "xorps xmm4", ""));
        if is_x86_feature_detected!("avx") {
            all.extend(kernels!("AVX", "ymm", 32, "vmovups", "vmovntps", "vxorps ymm4, ymm4", "vzeroupper"));
        }
        if is_x86_feature_detected!("avx512f") {
            all.extend(kernels!(
                "AVX-512",
                "zmm",
                64,
                "vmovups",
                "vmovntps",
                "vpxorq zmm4, zmm4",
                "vzeroupper"
            ));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use isobench_model::units::Bytes;
    use rand::{Rng, SeedableRng};
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;
    use crate::os::Mapping;

    #[test]
    fn every_kernel_touches_every_byte_of_its_range_and_no_other() {
        let mut memory = Mapping::small_pages(Bytes(8 * BLOCK as u64)).unwrap();
        let (memory, inner) = (memory.bytes(), BLOCK..7 * BLOCK);
        for kernel in available() {
            Xoshiro256PlusPlus::seed_from_u64(1).fill_bytes(memory);
            let mut expected = memory.to_vec();
            match kernel.action {
                Action::Read(read) => {
                    assert_eq!(read(&memory[inner.clone()]), xor_of_words(&expected[inner.clone()]))
                }
                Action::Write(_) => expected[inner.clone()].fill(PATTERN),
                Action::Copy(_) => expected.copy_within(BLOCK..4 * BLOCK, 4 * BLOCK),
            }
            kernel.pass_over(&mut memory[inner.clone()]);
            assert!(*memory == expected, "{} with {}", kernel.operation(), kernel.name);
        }
    }
}
