/* Maps fiber stacks and switches between them: directly on x86-64, and through ucontext elsewhere. */
#include "backend/cpu/fiber.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum {
  MAPPING_BYTES = STACK_GUARD_BYTES + FIBER_STACK_BYTES,
  /* A guard splits the mapping in two, and Linux allows a process 65,530 mappings. Later stacks go without. */
  MAX_GUARDED_STACKS = 16 * 1024,
  COLOUR_STEP_BYTES = 5 * 64,
  COLOURS = 64
};

static atomic_int stack_count;

ON_FIBER char *fiber_stack_create(void) {
  char *low =
      mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (low == MAP_FAILED) return NULL;
  if (atomic_fetch_add(&stack_count, 1) < MAX_GUARDED_STACKS)
    mprotect(low, STACK_GUARD_BYTES, PROT_NONE);
  else
    madvise(low, MAPPING_BYTES, MADV_NOHUGEPAGE);
  return low + MAPPING_BYTES;
}

void fiber_stack_free(char *top) {
  munmap(top - MAPPING_BYTES, MAPPING_BYTES);
  atomic_fetch_sub(&stack_count, 1);
}

#ifdef FIBER_FAST_SWITCH

/* Only the callee-saved registers need keeping. Kernels never change the rounding mode. */
__asm__(".pushsection .text\n"
        ".p2align 4\n"
        ".globl fiber_switch, fiber_enter\n"
        ".hidden fiber_switch, fiber_enter\n"
        ".type fiber_switch, @function\n"
        "fiber_switch:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov (%rsi), %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n"
        ".size fiber_switch, . - fiber_switch\n"
        ".type fiber_enter, @function\n"
        "fiber_enter:\n"
        "  .cfi_startproc\n"
        "  .cfi_undefined %rip\n"
        "  mov %r12, %rdi\n"
        "  call *%rbx\n"
        "  ud2\n"
        "  .cfi_endproc\n"
        ".size fiber_enter, . - fiber_enter\n"
        ".popsection\n");

__attribute__((visibility("hidden"))) void fiber_enter(void);

/* What fiber_switch pops. */
typedef struct first_frame {
  void *r15, *r14, *r13;
  void *argument;
  void (*start)(void *argument);
  void *rbp;
  void (*resume)(void);
} first_frame;

ON_FIBER void fiber_prepare(fiber_context *self, char *top, unsigned colour, void (*start)(void *argument),
                            void *argument) {
  first_frame *frame = (first_frame *)(top - (size_t)(colour % COLOURS) * COLOUR_STEP_BYTES) - 1;
  frame->argument = argument;
  frame->start = start;
  frame->rbp = NULL;
  frame->resume = fiber_enter;
  self->stack_pointer = frame;
}

#else

/* makecontext passes only ints, so a new fiber finds its own context here. */
static _Thread_local fiber_context *entered;

ON_FIBER static void enter(void) { entered->start(entered->argument); }

ON_FIBER void fiber_prepare(fiber_context *self, char *top, unsigned colour, void (*start)(void *argument),
                            void *argument) {
  self->start = start;
  self->argument = argument;
  getcontext(&self->registers);
  self->registers.uc_stack.ss_sp = top - FIBER_STACK_BYTES;
  self->registers.uc_stack.ss_size = FIBER_STACK_BYTES - (size_t)(colour % COLOURS) * COLOUR_STEP_BYTES;
  self->registers.uc_link = NULL;
  makecontext(&self->registers, enter, 0);
}

ON_FIBER void fiber_switch(fiber_context *from, fiber_context *to) {
  entered = to;
  swapcontext(&from->registers, &to->registers);
}

#endif
