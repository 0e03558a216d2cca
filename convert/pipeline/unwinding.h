// All that unwinding a recording found. With the recording, it rebuilds any view without the
// binaries. It holds nothing that the standard policy removes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "convert/base/bytes.h"
#include "convert/base/stop.h"
#include "convert/binary/search.h"
#include "convert/process/mapped_file.h"

namespace unwindfs::pipeline {

// Of the bytes that conversion used: every record, and of each stack the words that were read.
using Digest = std::array<uint64_t, 2>;

// A file that some frame is in, or that had to be told from another with its base name.
struct BinaryUse {
  process::FileIdentity identity;
  binary::BinaryVerdict verdict;

  bool operator==(const BinaryUse&) const = default;
};

struct Unwinding {
  Digest digest{};
  // The distinct callchains, end to end, in the encoding of chain_codec.h.
  Blob chains;
  // For each file of the recording, and each sample with a stack in the order of that file: which
  // chain it has, counting from 0.
  std::vector<std::vector<uint32_t>> sample_chains;
  std::vector<BinaryUse> binaries;

  bool operator==(const Unwinding&) const = default;
};

}  // namespace unwindfs::pipeline
