# A caller and its leaf, each instruction of 4 bytes. It is never run: upstream.py makes up a sample.
  .option norvc
  .globl _start
  .type _start, @function
_start:
  .cfi_startproc
  .cfi_undefined ra
  jal leaf
  nop
  .cfi_endproc
  .size _start, 8

  .type leaf, @function
leaf:
  .cfi_startproc
  nop
  ret
  .cfi_endproc
  .size leaf, 8
