//! What a thread's seccomp filters would do to a system call, found by running them here.

use super::ptrace::{self, SystemCall, Tid};
use super::{arch, process};
use libc::sock_filter;

/// From the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Outcome {
    Allowed,
    /// The call returns an error, and nothing else happens.
    Fails,
    /// A death, a signal or a wait for a supervisor; or the filter does what we cannot follow.
    Harms,
}

pub struct Filters(Vec<Vec<sock_filter>>);

impl Filters {
    /// Those of a stopped thread. Nothing if it has any and the command cannot read them, which takes `CAP_SYS_ADMIN`
    /// and no filter of its own.
    pub fn of(tid: Tid) -> Option<Self> {
        let mut programs = Vec::new();
        if process::is_strict(tid) {
            programs.push(vec![instruction(libc::BPF_RET, libc::SECCOMP_RET_KILL_THREAD)]);
        } else if process::is_filtered(tid) {
            while let Some(program) = ptrace::seccomp_filter(tid, programs.len()).ok()? {
                programs.push(program);
            }
        }
        Some(Self(programs))
    }

    /// `from` is the address after the instruction that would make the call.
    pub fn judge(&self, (number, arguments): SystemCall, from: u64) -> Outcome {
        let words = [from].into_iter().chain(arguments).flat_map(|word| [word as u32, (word >> 32) as u32]);
        let data = Vec::from_iter([number as u32, arch::AUDIT_ARCH].into_iter().chain(words));
        let outcome =
            |program: &Vec<_>| match run(program, &data).map(|it| (it & libc::SECCOMP_RET_ACTION_FULL, it as u16)) {
                Some((libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG, _)) => Outcome::Allowed,
                Some((libc::SECCOMP_RET_ERRNO, 1..)) => Outcome::Fails,
                _ => Outcome::Harms,
            };
        self.0.iter().map(outcome).max().unwrap_or(Outcome::Allowed)
    }
}

/// Whether the thread is known to be allowed all of these calls.
pub fn allows(tid: Tid, calls: &[SystemCall], from: u64) -> bool {
    Filters::of(tid).is_some_and(|filters| calls.iter().all(|&call| filters.judge(call, from) == Outcome::Allowed))
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// The result of a classic BPF program for `data`, which is a `struct seccomp_data`. Jumps go only forward.
fn run(program: &[sock_filter], data: &[u32]) -> Option<u32> {
    use libc::*;
    const RETURNS_A: u32 = 0x10;
    const X_TO_A: u32 = 0x80;
    let (mut a, mut x, mut memory, mut next) = (0_u32, 0_u32, [0_u32; BPF_MEMWORDS as usize], 0);
    loop {
        let &sock_filter { code, jt, jf, k } = program.get(next)?;
        let (class, operation, mode) = (u32::from(code) & 0x07, u32::from(code) & 0xf0, u32::from(code) & 0xe0);
        let operand = if u32::from(code) & BPF_X != 0 { x } else { k };
        let load = || match mode {
            BPF_ABS => data.get(k as usize / 4).copied(),
            BPF_IMM => Some(k),
            BPF_MEM => memory.get(k as usize).copied(),
            BPF_LEN => Some(size_of_val(data) as u32),
            _ => None,
        };
        let branch = |is_taken| usize::from(if is_taken { jt } else { jf });
        next += 1;
        match (class, operation) {
            (BPF_LD, _) => a = load()?,
            (BPF_LDX, _) => x = load()?,
            (BPF_ST, _) => *memory.get_mut(k as usize)? = a,
            (BPF_STX, _) => *memory.get_mut(k as usize)? = x,
            (BPF_ALU, BPF_ADD) => a = a.wrapping_add(operand),
            (BPF_ALU, BPF_SUB) => a = a.wrapping_sub(operand),
            (BPF_ALU, BPF_AND) => a &= operand,
            (BPF_ALU, BPF_OR) => a |= operand,
            (BPF_ALU, BPF_XOR) => a ^= operand,
            (BPF_ALU, BPF_LSH) => a = a.checked_shl(operand)?,
            (BPF_ALU, BPF_RSH) => a = a.checked_shr(operand)?,
            (BPF_JMP, BPF_JA) => next += k as usize,
            (BPF_JMP, BPF_JEQ) => next += branch(a == operand),
            (BPF_JMP, BPF_JGT) => next += branch(a > operand),
            (BPF_JMP, BPF_JGE) => next += branch(a >= operand),
            (BPF_JMP, BPF_JSET) => next += branch(a & operand != 0),
            (BPF_MISC, X_TO_A) => a = x,
            (BPF_MISC, _) => x = a,
            (BPF_RET, RETURNS_A) => return Some(a),
            (BPF_RET, _) => return Some(k),
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use libc::*;

    /// Gives `action` to `clone` if it has any of the flags in `mask`.
    fn on_clone_with(mask: u32, action: u32) -> Vec<sock_filter> {
        vec![
            instruction(BPF_LD | BPF_W | BPF_ABS, 0),
            sock_filter { jf: 4, ..instruction(BPF_JMP | BPF_JEQ, SYS_clone as u32) },
            instruction(BPF_LD | BPF_W | BPF_ABS, 16),
            instruction(BPF_ALU | BPF_AND, mask),
            sock_filter { jt: 1, ..instruction(BPF_JMP | BPF_JEQ, 0) },
            instruction(BPF_RET, action),
            instruction(BPF_RET, SECCOMP_RET_ALLOW),
        ]
    }

    #[test]
    fn the_worst_of_all_filters_decides_by_number_and_arguments() {
        let actions = [SECCOMP_RET_ERRNO | 1, SECCOMP_RET_TRAP, SECCOMP_RET_LOG, SECCOMP_RET_ERRNO];
        let filters = Filters(Vec::from_iter((0..).zip(actions).map(|(bit, action)| on_clone_with(1 << bit, action))));
        let outcomes = [0, 1, 3, 4, 8].map(|flags| filters.judge((SYS_clone, [flags, 0, 0, 0, 0, 0]), 0));
        assert_eq!(outcomes, [Outcome::Allowed, Outcome::Fails, Outcome::Harms, Outcome::Allowed, Outcome::Harms]);
        assert_eq!(filters.judge((SYS_getpid, [3; 6]), 0), Outcome::Allowed);
    }

    #[test]
    fn a_filter_that_cannot_be_followed_shows_nothing_to_be_safe() {
        let filters = Filters(vec![vec![instruction(BPF_ALU | BPF_DIV, 3), instruction(BPF_RET, SECCOMP_RET_ALLOW)]]);
        assert_eq!(filters.judge((SYS_getpid, [0; 6]), 0), Outcome::Harms);
    }
}
