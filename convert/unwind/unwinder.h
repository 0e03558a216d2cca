// Turns a sample's registers and stack copy into a callchain. Each thread has an Unwinder of its
// own; they share a BinaryStore. The result depends only on the arguments and the binaries.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "convert/base/address.h"
#include "convert/base/bytes.h"
#include "convert/base/stop.h"
#include "convert/cfi/binary_store.h"
#include "convert/perfdata/sample.h"
#include "convert/process/address_space.h"
#include "convert/process/jit_process.h"

namespace unwindfs::unwind {

// Valid until the next call of Unwind.
struct Unwound {
  // Leaf first. The leaf and a frame that a signal interrupted are exact; any other is its return
  // address minus 1. Every frame but the leaf is in an executable mapping.
  std::span<const RuntimeAddr> frames;
  // The offset of each word that was read from the stack copy. No other byte of it was used.
  std::span<const uint16_t> reads;
  Stop stop = Stop::kReachedRoot;
  uint32_t jit_frames = 0;       // Found by following the frame pointer out of JIT code.
  uint32_t analysed_frames = 0;  // Found by a rule that was read from instructions.
  // How many of the outermost frames rest on a step that the sample does not prove.
  uint32_t inferred_frames = 0;
};

// For a sample of a process that has JIT code, which changes over time.
struct JitMoment {
  const process::JitProcess* process = nullptr;
  uint64_t time_ns = 0;
};

class Unwinder {
 public:
  // `arch` is the recording's ARCH feature. Empty means the host's.
  Unwinder(std::string_view arch, cfi::BinaryStore& binaries);
  ~Unwinder();

  // Gives no frames when the registers do not include the program counter.
  Unwound Unwind(const perf::Registers& registers, Bytes stack, const process::AddressSpace& code,
                 size_t max_frames, JitMoment jit = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace unwindfs::unwind
