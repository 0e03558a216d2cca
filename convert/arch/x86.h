// What x86-64 and i386 have in common.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "convert/arch/code.h"
#include "convert/arch/instruction.h"
#include "convert/arch/machine.h"
#include "convert/base/address.h"
#include "convert/base/bytes.h"

namespace unwindfs::arch::x86 {

// The address after the endbr instruction that is at `address`, or `address` if none is.
uint64_t AfterEndBranch(const Code& code, uint64_t address);

bool FollowsCall(const Code& code, ElfAddr return_address);
std::unique_ptr<Decoder> NewDecoder(const Machine& machine);
std::vector<uint64_t> SomeCasesOf(const Machine& machine, const Code& code, uint64_t jump);
std::vector<FarJump> FarJumpsInto(const Code& code, uint64_t first, uint64_t last);

// The `jmp *slot` of a PLT stub.
struct PltJump {
  uint8_t mod_rm;
  int32_t operand;
  size_t end;  // From the start of the stub.
};
std::optional<PltJump> DecodePltJump(Bytes stub);

}  // namespace unwindfs::arch::x86
