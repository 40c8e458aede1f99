// Makes a cast from float to a signed integer saturate, as on the GPU, where x86 would give the lowest integer.
//
// g++ has no option for that, so assembler macros take the place of its conversion instructions. They leave the flags
// alone and work in two registers that the compiler has been told to keep out of. Other CPUs saturate by themselves,
// and clang has an option.
#pragma once

#ifdef __PERIGEE_SPARE_XMM14_XMM15
// clang-format off
__asm__(R"(
  .pushsection .rodata.perigee_limits, "a"
  .balign 32
  .Lfloat_past_int: .fill 8, 4, 0x4f000000
  .Ldouble_highest_int: .double 2147483647, 2147483647, 2147483647, 2147483647
  .Ldouble_past_long: .quad 0x43e0000000000000
  .popsection

  # A lane that is too high converts to 0x80000000, and its mask turns that into 0x7fffffff. NaN becomes 0 first.
  .macro perigee_floats_to_ints value, mask, wide, target
    vcmpordps \value, \value, \mask
    vandps \mask, \value, \value
    vcmpgeps .Lfloat_past_int(%rip), \value, \mask
    .byte 0xc4, 0x41, 0x7a + 4 * \wide, 0x5b, 0xff  # vcvttps2dq from value to value, whose name a macro has taken.
    vpxor \mask, \value, \target
  .endm
  .macro perigee_double_to_long target
    vcmpgesd .Ldouble_past_long(%rip), %xmm15, %xmm14
    vcvttsd2si %xmm15, \target
    vmovq \target, %xmm15
    vpxor %xmm14, %xmm15, %xmm15
    vmovq %xmm15, \target
  .endm

  .macro perigee_vcvttss2sil target, source:vararg
    vxorps %xmm15, %xmm15, %xmm15
    vaddss \source, %xmm15, %xmm15
    perigee_floats_to_ints %xmm15, %xmm14, 0, %xmm15
    vmovd %xmm15, \target
  .endm
  .macro perigee_vcvttps2dq target, source:vararg
    .set .Lmatched, 0
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13
      .ifc \target, %xmm\n
        .set .Lmatched, 1
        vmovups \source, %xmm15
        perigee_floats_to_ints %xmm15, %xmm14, 0, \target
      .endif
      .ifc \target, %ymm\n
        .set .Lmatched, 1
        vmovups \source, %ymm15
        perigee_floats_to_ints %ymm15, %ymm14, 1, \target
      .endif
    .endr
    .ifeq .Lmatched
      .error "unexpected register in a float to int conversion"
    .endif
  .endm
  .macro perigee_vcvttss2siq target, source:vararg
    vxorps %xmm15, %xmm15, %xmm15
    vcvtss2sd \source, %xmm15, %xmm15
    perigee_double_to_long \target
  .endm
  .macro perigee_vcvttsd2siq target, source:vararg
    vxorps %xmm15, %xmm15, %xmm15
    vaddsd \source, %xmm15, %xmm15
    perigee_double_to_long \target
  .endm

  # The minimum passes NaN through, which then gives the lowest int, as it does on the GPU.
  .macro perigee_vcvttsd2sil target, source:vararg
    vmovsd .Ldouble_highest_int(%rip), %xmm15
    vminsd \source, %xmm15, %xmm15
    vcvttsd2si %xmm15, \target
  .endm
  .macro perigee_doubles_to_ints value, target, source:vararg
    vmovapd .Ldouble_highest_int(%rip), \value
    vminpd \source, \value, \value
    vcvttpd2dq \value, \target
  .endm
  .macro perigee_vcvttpd2dqx operands:vararg
    perigee_doubles_to_ints %xmm15, \operands
  .endm
  .macro perigee_vcvttpd2dqy operands:vararg
    perigee_doubles_to_ints %ymm15, \operands
  .endm

  # The commas of an address split it into as many as three arguments, so this moves the target to the front.
  .macro perigee_target_first name, a, b, c, d
    .ifb \c
      \name \b, \a
    .else
      .ifb \d
        \name \c, \a,\b
      .else
        \name \d, \a,\b,\c
      .endif
    .endif
  .endm
  .irp name, vcvttss2sil, vcvttss2siq, vcvttsd2sil, vcvttsd2siq, vcvttps2dq, vcvttpd2dqx, vcvttpd2dqy
    .macro \name operands:vararg
      perigee_target_first perigee_\name, \operands
    .endm
  .endr
)");
// clang-format on
#endif
