//! An assembler for the few BPF instructions that the probe needs, encoded as RFC 9669 says.

use std::os::fd::{AsRawFd, BorrowedFd};

/// The kernel's `struct bpf_insn`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Instruction {
    opcode: u8,
    registers: u8,
    offset: i16,
    immediate: i32,
}

/// R0 holds results and R1 to R5 arguments. R6 to R9 survive calls.
#[derive(Clone, Copy, Debug)]
pub enum Register {
    R0 = 0,
    R1 = 1,
    R2 = 2,
    R3 = 3,
    R4 = 4,
    R6 = 6,
    R7 = 7,
    R8 = 8,
    R9 = 9,
    /// The end of the stack frame.
    Frame = 10,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(Register),
    Immediate(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(immediate: i32) -> Self {
        Self::Immediate(immediate)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Width {
    U32 = 0x00,
    U64 = 0x18,
}

/// Operations on unsigned 64-bit values.
#[derive(Clone, Copy, Debug)]
pub enum Arithmetic {
    Add = 0x00,
    Subtract = 0x10,
    Multiply = 0x20,
    Divide = 0x30,
    And = 0x50,
    Move = 0xb0,
}

/// Comparisons of unsigned 64-bit values.
#[derive(Clone, Copy, Debug)]
pub enum Comparison {
    Equal = 0x10,
    Above = 0x20,
    AtLeast = 0x30,
    NotEqual = 0x50,
    Below = 0xa0,
}

#[derive(Clone, Copy, Debug)]
pub enum Helper {
    MapLookup = 1,
    MapUpdate = 2,
    MonotonicNanos = 5,
    CurrentCpu = 8,
}

const LOAD_WIDE: u8 = 0x18;
const LOAD: u8 = 0x61;
const STORE: u8 = 0x63;
const ATOMIC: u8 = 0xc3;
const ARITHMETIC: u8 = 0x07;
const JUMP: u8 = 0x05;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
const FROM_REGISTER: u8 = 0x08;
/// The source of a wide load that makes the kernel replace a descriptor by its map.
const MAP_DESCRIPTOR: u8 = 1;

/// A forward jump that does not have its target yet.
#[must_use]
pub struct Jump(usize);

#[derive(Default)]
pub struct Assembler {
    code: Vec<Instruction>,
    returns: Vec<Jump>,
}

impl Assembler {
    pub fn compute(&mut self, operation: Arithmetic, target: Register, operand: impl Into<Operand>) {
        self.emit_with(ARITHMETIC | operation as u8, target, operand.into());
    }

    pub fn set(&mut self, target: Register, operand: impl Into<Operand>) {
        self.compute(Arithmetic::Move, target, operand);
    }

    pub fn set_map(&mut self, target: Register, map: BorrowedFd) {
        self.emit(LOAD_WIDE, target as u8, MAP_DESCRIPTOR, 0, map.as_raw_fd());
        self.emit(0, 0, 0, 0, 0);
    }

    pub fn set_stack_address(&mut self, target: Register, offset: i16) {
        self.set(target, Register::Frame);
        self.compute(Arithmetic::Add, target, i32::from(offset));
    }

    pub fn load(&mut self, width: Width, target: Register, base: Register, offset: i16) {
        self.emit(LOAD | width as u8, target as u8, base as u8, offset, 0);
    }

    pub fn store(&mut self, width: Width, base: Register, offset: i16, value: Register) {
        self.emit(STORE | width as u8, base as u8, value as u8, offset, 0);
    }

    pub fn atomic_add(&mut self, address: Register, value: Register) {
        self.emit(ATOMIC | Width::U64 as u8, address as u8, value as u8, 0, 0);
    }

    pub fn call(&mut self, helper: Helper) {
        self.emit(CALL, 0, 0, 0, helper as i32);
    }

    pub fn jump(&mut self) -> Jump {
        self.emit(JUMP, 0, 0, 0, 0);
        Jump(self.code.len() - 1)
    }

    pub fn jump_if(&mut self, left: Register, comparison: Comparison, right: impl Into<Operand>) -> Jump {
        self.emit_with(JUMP | comparison as u8, left, right.into());
        Jump(self.code.len() - 1)
    }

    /// Makes the next instruction the jump's target.
    pub fn land(&mut self, Jump(from): Jump) {
        self.code[from].offset = (self.code.len() - from - 1) as i16;
    }

    pub fn return_if(&mut self, left: Register, comparison: Comparison, right: impl Into<Operand>) {
        let jump = self.jump_if(left, comparison, right);
        self.returns.push(jump);
    }

    /// Ends the program by returning zero.
    pub fn finish(mut self) -> Vec<Instruction> {
        for jump in std::mem::take(&mut self.returns) {
            self.land(jump);
        }
        self.set(Register::R0, 0);
        self.emit(EXIT, 0, 0, 0, 0);
        self.code
    }

    fn emit_with(&mut self, opcode: u8, target: Register, operand: Operand) {
        match operand {
            Operand::Register(source) => self.emit(opcode | FROM_REGISTER, target as u8, source as u8, 0, 0),
            Operand::Immediate(immediate) => self.emit(opcode, target as u8, 0, 0, immediate),
        }
    }

    fn emit(&mut self, opcode: u8, target: u8, source: u8, offset: i16, immediate: i32) {
        let registers =
            if cfg!(target_endian = "little") { source << 4 | target } else { target << 4 | source };
        self.code.push(Instruction { opcode, registers, offset, immediate });
    }
}

/// Runs code that only computes and jumps, and returns the registers at its exit.
#[cfg(test)]
pub fn interpret(code: &[Instruction], mut registers: [u64; 11]) -> [u64; 11] {
    let mut next = 0;
    loop {
        let Instruction { opcode, registers: pair, offset, immediate } = code[next];
        next += 1;
        let pair = usize::from(if cfg!(target_endian = "little") { pair } else { pair.rotate_left(4) });
        let right = if opcode & 0x08 != 0 { registers[pair >> 4] } else { i64::from(immediate) as u64 };
        let left = &mut registers[pair & 0xf];
        let mut jump_if = |taken: bool| next += if taken { offset as usize } else { 0 };
        match opcode & !0x08 {
            0x07 => *left = left.wrapping_add(right),
            0x17 => *left = left.wrapping_sub(right),
            0x27 => *left = left.wrapping_mul(right),
            0x37 => *left /= right,
            0x57 => *left &= right,
            0xb7 => *left = right,
            0x05 => jump_if(true),
            0x15 => jump_if(*left == right),
            0x25 => jump_if(*left > right),
            0x35 => jump_if(*left >= right),
            0x55 => jump_if(*left != right),
            0xa5 => jump_if(*left < right),
            0x95 => return registers,
            _ => panic!("cannot interpret opcode {opcode:#x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Register::*;
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn instructions_have_their_standard_encoding() {
        let mut asm = Assembler::default();
        asm.load(Width::U64, R6, R1, 8);
        asm.store(Width::U32, Frame, -4, R0);
        asm.return_if(R6, Comparison::Below, R2);
        asm.set_map(R1, std::io::stderr().as_fd());
        asm.call(Helper::MapLookup);
        asm.atomic_add(R0, R1);
        let encoded: Vec<_> =
            asm.finish().iter().map(|i| (i.opcode, i.registers, i.offset, i.immediate)).collect();
        let expected = [
            (0x79, 0x16, 8, 0),
            (0x63, 0x0a, -4, 0),
            (0xad, 0x26, 4, 0),
            (0x18, 0x11, 0, 2),
            (0x00, 0x00, 0, 0),
            (0x85, 0x00, 0, 1),
            (0xdb, 0x10, 0, 0),
            (0xb7, 0x00, 0, 0),
            (0x95, 0x00, 0, 0),
        ];
        assert_eq!(encoded, expected);
        assert_eq!(size_of::<Instruction>(), 8);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_jump_skips_exactly_what_precedes_its_landing(skipped in 0u64..40, after in 0u64..40, taken: bool) {
            let mut asm = Assembler::default();
            let jump = asm.jump_if(R1, Comparison::NotEqual, 0);
            (0..skipped).for_each(|_| asm.compute(Arithmetic::Add, R6, 1));
            asm.land(jump);
            (0..after).for_each(|_| asm.compute(Arithmetic::Add, R7, 1));
            let mut registers = [0; 11];
            registers[1] = u64::from(taken);
            let registers = interpret(&asm.finish(), registers);
            prop_assert_eq!((registers[6], registers[7]), (if taken { 0 } else { skipped }, after));
        }
    }
}
