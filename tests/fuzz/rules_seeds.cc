// Writes first inputs for rules_fuzz.cc into a directory: for each machine, one function whose CFA
// is an expression of the kind that PLTs and realigned stacks have, and a stack that leads through
// it.
#include <dwarf.h>

#include <cstdio>

#include "tests/support/files.h"
#include "tests/support/recording_builder.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: rules_seeds DIRECTORY\n", stderr);
    return 2;
  }
  constexpr uint8_t kCfaExpression = 3;
  constexpr uint8_t kCodeWord = 5;
  int count = 0;
  for (const uint8_t sp : {7, 4, 31}) {
    const uint8_t machine = count / 3;
    const uint8_t from_sp = DW_OP_breg0 + sp;
    const std::vector<std::vector<uint8_t>> expressions = {
        {from_sp, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge, DW_OP_lit3,
         DW_OP_shl, DW_OP_plus},
        {from_sp, 8, DW_OP_deref, DW_OP_plus_uconst, 8},
        {from_sp, 16, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg, DW_OP_dup, DW_OP_swap, DW_OP_drop}};
    for (const auto& expression : expressions) {
      unwindfs::Pack seed;
      seed.U8(machine).U8(1).U8(kCfaExpression).U8(0).U8(expression.size());
      for (const uint8_t byte : expression) seed.U8(byte);
      seed.Fill(3).Fill(2);            // Three plain functions, and no code.
      seed.U8(kCodeWord).U8(4).U8(0);  // The leaf, and no registers.
      seed.U8(kCodeWord).U8(60).U8(1).U8(6);
      for (int frame = 0; frame < 8; ++frame) seed.U8(kCodeWord).U8(frame * 24 + 1);
      unwindfs::WriteFile(std::string(argv[1]) + "/rules-" + std::to_string(count++), seed.str());
    }
  }
}
