//! A rule for x86-64 code that has neither tables nor a frame pointer, as musl's is: found by reading on to its return.
//!
//! Only what moves the stack pointer is interpreted. Any path from a call to a return pops the same frame, so a path that
//! meets an unknown instruction is given up for another.

use super::rule::{Base, Place, Rule};
use crate::base::WORD;
use crate::base::address::Address;
use crate::os::kernel::probe::try_read;

/// These trade how tangled a function may be against the time for each new call site, and against stack.
const MOST_STEPS: usize = 1000;
const MOST_BRANCHES: usize = 48;
const MOST_WAITING: usize = 12;
/// No instruction is longer.
const LONGEST: usize = 15;
/// Its number in an instruction.
const FRAME_POINTER: u8 = 5;

/// What a signal handler returns to, with the stack pointer at the context that the kernel has saved.
const RETURN_FROM_SIGNAL: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
const SIGNAL_FRAME: Rule = Rule {
    caller: saved(libc::REG_RSP),
    is_indirect: true,
    return_address: saved(libc::REG_RIP),
    frame_pointer: Some(saved(libc::REG_RBP)),
    is_guess: false,
};

const fn saved(register: i32) -> Place {
    Place(
        Base::StackPointer,
        core::mem::offset_of!(libc::ucontext_t, uc_mcontext.gregs) as i32 + register * WORD as i32,
    )
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Effect {
    None,
    /// It adds so many bytes to the stack pointer.
    Moves(i32),
    PopsFramePointer,
    /// It loads a register that calls preserve, with this number, from this distance above the stack pointer.
    Restores(u8, i32),
    Jumps(i32),
    Branches(i32),
    /// A return, or a jump through a register, which may be a call in its place.
    Leaves,
}

/// A way from the call towards a return.
#[derive(Clone, Copy, Default)]
struct Path {
    at: Address,
    /// The stack pointer's distance from where it was at the call, and the greatest so far.
    height: i32,
    greatest: i32,
    frame_pointer_at: Option<i32>,
    /// The size of the frame below the registers that it has pushed, and the lowest place that one is loaded from.
    locals: i32,
    lowest_restored: Option<i32>,
}

/// The rule for the call that returns to `start`, unless its function never returns or restores its stack from a register.
pub fn rule_from(start: Address) -> Option<Rule> {
    if try_read(start) == Some(RETURN_FROM_SIGNAL) { Some(SIGNAL_FRAME) } else { path_from(start)?.rule() }
}

/// How much of the frame that a call returns to at `start` lies below all the registers that it has saved for its caller.
pub fn locals_from(start: Address) -> Option<usize> {
    let path = path_from(start)?;
    path.lowest_restored.map_or(path.locals, |lowest| lowest.min(path.locals)).try_into().ok()
}

fn path_from(start: Address) -> Option<Path> {
    // The stack is aligned at every call. A path that has run on into the next function, after a call that never returns,
    // ends at another height. A signal may also come after a system call, where the stack need not be aligned.
    let is_after_system_call = try_read(start.saturating_sub(2)) == Some([0x0f_u8, 0x05]);
    let is_plausible = |height: i32| height >= 0 && (height % 16 == 8 || is_after_system_call);
    let (mut waiting, mut count) = ([Path { at: start, ..Path::default() }; MOST_WAITING], 1usize);
    let (mut branches, mut seen, mut steps) = ([0u32; MOST_BRANCHES], 0, 0..MOST_STEPS);
    loop {
        count = count.checked_sub(1)?;
        let mut path = waiting[count];
        while let Some((length, effect)) = try_read::<[u8; LONGEST]>(path.at).and_then(|code| decode(&code)) {
            steps.next()?;
            path.at += length;
            match effect {
                Effect::None => {}
                Effect::Moves(bytes) => {
                    if path.height == 0 && bytes > WORD as i32 {
                        path.locals = bytes;
                    }
                    path.height = path.height.checked_add(bytes)?;
                }
                Effect::PopsFramePointer => {
                    // A word below the greatest height was pushed on the way, and is not on the stack yet.
                    if path.height == path.greatest {
                        path.frame_pointer_at = Some(path.height);
                    }
                    path.height = path.height.checked_add(WORD as i32)?;
                }
                Effect::Restores(register, distance) => {
                    let place = path.height.checked_add(distance)?;
                    path.lowest_restored = Some(path.lowest_restored.map_or(place, |lowest| lowest.min(place)));
                    if register == FRAME_POINTER && place >= path.greatest {
                        path.frame_pointer_at = Some(place);
                    }
                }
                Effect::Jumps(distance) | Effect::Branches(distance) => {
                    if branches[..seen].contains(&(path.at.get() as u32)) {
                        break;
                    }
                    *branches.get_mut(seen)? = path.at.get() as u32;
                    seen += 1;
                    let target = Path { at: path.at.wrapping_offset(distance as isize), ..path };
                    if effect == Effect::Jumps(distance) {
                        path = target;
                    } else if count < MOST_WAITING {
                        (waiting[count], count) = (target, count + 1);
                    }
                }
                Effect::Leaves if is_plausible(path.height) => return Some(path),
                Effect::Leaves => break,
            }
            path.greatest = path.greatest.max(path.height);
        }
    }
}

impl Path {
    fn rule(self) -> Option<Rule> {
        let place = |offset| Place(Base::StackPointer, offset);
        Some(Rule {
            caller: place(self.height.checked_add(WORD as i32)?),
            is_indirect: false,
            return_address: place(self.height),
            frame_pointer: self.frame_pointer_at.map(place),
            is_guess: true,
        })
    }
}

/// The length and the effect of the instruction that `code` starts with.
fn decode(code: &[u8]) -> Option<(usize, Effect)> {
    let prefixes = code.iter().position(|byte| !matches!(byte, 0x2e | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3))?;
    let rex = Some(code[prefixes]).filter(|byte| byte >> 4 == 4);
    let start = prefixes + usize::from(rex.is_some());
    let has = |bit: u8| rex.is_some_and(|rex| rex & bit != 0);
    let (is_wide, extends_register, extends_operand) = (has(8), has(4), has(1));
    let full = if code[..prefixes].contains(&0x66) && !is_wide { 2 } else { 4 };
    let code = &code[start..];
    let small = |at: usize| Some(i32::from(*code.get(at)? as i8));
    let large = |at: usize| Some(i32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    // An instruction with an operand byte at this place, and a constant of this size.
    let plain = |at: usize, constant: usize| Some((at + operand_length(code.get(at..)?)? + constant, Effect::None));
    let word = WORD as i32;
    let (length, effect) = match *code {
        [0x83, 0xc4, ..] if is_wide && !extends_operand => (3, Effect::Moves(small(2)?)),
        [0x83, 0xec, ..] if is_wide && !extends_operand => (3, Effect::Moves(-small(2)?)),
        [0x81, 0xc4, ..] if is_wide && !extends_operand => (6, Effect::Moves(large(2)?)),
        [0x81, 0xec, ..] if is_wide && !extends_operand => (6, Effect::Moves(large(2)?.checked_neg()?)),
        // Other ways to set the stack pointer.
        [0x01 | 0x29 | 0x81 | 0x83 | 0x89, operand, ..] if operand & 0xc7 == 0xc4 && !extends_operand => return None,
        [0x03 | 0x2b | 0x8b | 0x8d, operand, ..] if operand & 0x38 == 0x20 && !extends_register => return None,
        [0x8b, operand @ ..0xc0, 0x24, ..] if is_wide && operand & 7 == 4 && !extends_operand && !has(2) => {
            let register = operand >> 3 & 7 | u8::from(extends_register) << 3;
            let distance = [Some(0), small(3), large(3)][usize::from(operand >> 6)]?;
            let is_preserved = matches!(register, 3 | FRAME_POINTER | 12..);
            (plain(1, 0)?.0, if is_preserved { Effect::Restores(register, distance) } else { Effect::None })
        }
        [0x5d, ..] if !extends_operand => (1, Effect::PopsFramePointer),
        [0x58..=0x5f, ..] => (1, Effect::Moves(word)),
        [0x50..=0x57, ..] => (1, Effect::Moves(-word)),
        [0x6a, ..] => (2, Effect::Moves(-word)),
        [0x68, ..] => (5, Effect::Moves(-word)),
        [0xff, operand, ..] if operand >> 3 & 7 == 6 => (plain(1, 0)?.0, Effect::Moves(-word)),
        [0xff, operand, ..] if operand >> 3 & 7 == 4 => (plain(1, 0)?.0, Effect::Leaves),
        [0xc3, ..] => (1, Effect::Leaves),
        [0xeb, ..] => (2, Effect::Jumps(small(1)?)),
        [0xe9, ..] => (5, Effect::Jumps(large(1)?)),
        [0x70..=0x7f, ..] => (2, Effect::Branches(small(1)?)),
        [0x0f, 0x80..=0x8f, ..] => (6, Effect::Branches(large(2)?)),
        [0x0f, 0x05 | 0xc8..=0xcf, ..] => (2, Effect::None),
        [0x0f, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6, ..] => plain(2, 1)?,
        [0x0f, 0x10..=0x2f | 0x40..=0x76 | 0x7e | 0x7f | 0x90..=0x9f | 0xa3 | 0xab..=0xfe, ..] => plain(2, 0)?,
        [first @ 0..0x40, ..] if first & 7 < 4 => plain(1, 0)?,
        [first @ 0..0x40, ..] if first & 7 < 6 => (if first & 1 == 0 { 2 } else { 1 + full }, Effect::None),
        [0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6, ..] => plain(1, 1)?,
        [0x69 | 0x81 | 0xc7, ..] => plain(1, full)?,
        [0xf6, operand, ..] if operand & 0x38 == 0 => plain(1, 1)?,
        [0xf7, operand, ..] if operand & 0x38 == 0 => plain(1, full)?,
        [0x63 | 0x84..=0x8d | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff, ..] => plain(1, 0)?,
        [0x90..=0x99 | 0xa4..=0xa7 | 0xaa..=0xaf, ..] => (1, Effect::None),
        [0xa8 | 0xb0..=0xb7, ..] => (2, Effect::None),
        [0xb8..=0xbf, ..] if is_wide => (9, Effect::None),
        [0xa9 | 0xb8..=0xbf, ..] => (1 + full, Effect::None),
        [0xe8, ..] => (5, Effect::None),
        _ => return None,
    };
    Some((start + length, effect))
}

/// The length of a ModR/M byte, with the index byte and the displacement that it calls for.
fn operand_length(code: &[u8]) -> Option<usize> {
    let (mode, register) = (code.first()? >> 6, code[0] & 7);
    let has_index = mode != 3 && register == 4;
    let base = if has_index { code.get(1)? & 7 } else { register };
    let displacement = match mode {
        0 if base == 5 => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    Some(1 + usize::from(has_index) + displacement)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the return address and the frame pointer are, by this code.
    fn places(code: &[u8]) -> Option<(i32, Option<i32>)> {
        let padded = [code, &[0xf4; LONGEST]].concat();
        rule_from(Address::of(&padded[..])).map(|rule| (rule.return_address.1, rule.frame_pointer.map(|place| place.1)))
    }

    #[test]
    fn pops_and_additions_lead_to_the_return_address() {
        // mov rax, [rsp + 8]; add rsp, 24; pop rbp; pop r13; ret
        let code = [0x48, 0x8b, 0x44, 0x24, 8, 0x48, 0x83, 0xc4, 24, 0x5d, 0x41, 0x5d, 0xc3];
        assert_eq!(places(&code), Some((40, Some(24))));
    }

    #[test]
    fn registers_that_are_loaded_and_not_popped_are_no_locals() {
        // mov r12, [rsp + 16]; mov rbp, [rsp + 32]; add rsp, 40; ret
        let code = [0x4c, 0x8b, 0x64, 0x24, 16, 0x48, 0x8b, 0x6c, 0x24, 32, 0x48, 0x83, 0xc4, 40, 0xc3];
        assert_eq!(places(&code), Some((40, Some(32))));
        let padded = [&code[..], &[0xf4; LONGEST]].concat();
        assert_eq!([0, 5, 10].map(|skipped| locals_from(Address::of(&padded[skipped..]))), [16, 32, 40].map(Some));
    }

    #[test]
    fn a_call_that_never_returns_and_a_loop_are_passed_by() {
        // je +8; call; (the next function:) push rbp; pop rbp; ret; (the target:) pop rbx; ret
        assert_eq!(places(&[0x74, 8, 0xe8, 0, 0, 0, 0, 0x55, 0x5d, 0xc3, 0x5b, 0xc3]), Some((8, None)));
        // je +2; jmp -4; pop rbx; ret
        assert_eq!(places(&[0x74, 2, 0xeb, 0xfc, 0x5b, 0xc3]), Some((8, None)));
    }

    #[test]
    fn a_function_that_is_jumped_to_saves_nothing_of_this_frame() {
        // pop rbx; jmp +0; push rbp; pop rbp; ret
        assert_eq!(places(&[0x5b, 0xeb, 0, 0x55, 0x5d, 0xc3]), Some((8, None)));
    }

    #[test]
    fn a_stack_pointer_from_a_register_gives_no_rule() {
        // lea rsp, [rbp - 8]; pop rbx; ret
        assert_eq!(places(&[0x48, 0x8d, 0x65, 0xf8, 0x5b, 0xc3]), None);
    }
}
