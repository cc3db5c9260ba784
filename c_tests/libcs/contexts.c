// Enough of <ucontext.h> for the tests of coroutines, on x86-64. musl declares these functions and leaves them to other
// libraries. A function gets no arguments, and the signal mask stays as it is.
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

// Where the assembly keeps each register, among the general ones of a context.
enum { RBX, RBP, R12, R13, R14, R15, RSP, RIP };
_Static_assert(offsetof(ucontext_t, uc_mcontext.gregs) == 40, "the assembly starts there");

__asm__(
    ".text\n"
    ".globl getcontext, swapcontext, setcontext\n"
    "getcontext: mov %rdi, %rsi\n"
    "swapcontext:\n"
    "  mov %rbx, 40(%rdi); mov %rbp, 48(%rdi); mov %r12, 56(%rdi); mov %r13, 64(%rdi); mov %r14, 72(%rdi)\n"
    "  mov %r15, 80(%rdi); lea 8(%rsp), %rax; mov %rax, 88(%rdi); mov (%rsp), %rax; mov %rax, 96(%rdi)\n"
    "  mov %rsi, %rdi\n"
    "setcontext:\n"
    "  mov 40(%rdi), %rbx; mov 48(%rdi), %rbp; mov 56(%rdi), %r12; mov 64(%rdi), %r13; mov 72(%rdi), %r14\n"
    "  mov 80(%rdi), %r15; mov 88(%rdi), %rsp; xor %eax, %eax; jmp *96(%rdi)\n"
    "start_context: call *%r12; mov %rbx, %rdi; test %rdi, %rdi; jnz setcontext; call exit@PLT\n");

__attribute__((visibility("hidden"))) void start_context(void);

void makecontext(ucontext_t *context, void (*function)(), int count, ...) {
  if (count != 0) abort();
  greg_t *saved = context->uc_mcontext.gregs;
  saved[RSP] = ((uintptr_t)context->uc_stack.ss_sp + context->uc_stack.ss_size) & -16;
  saved[RIP] = (uintptr_t)start_context;
  saved[R12] = (uintptr_t)function;
  saved[RBX] = (uintptr_t)context->uc_link;
  saved[RBP] = 0;
}
