// Collects the distinct callchains of a recording, and which sample has which.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "convert/perfdata/record.h"
#include "convert/pipeline/chain_codec.h"
#include "convert/pipeline/unwinding.h"

namespace unwindfs::pipeline {

class ChainTable {
 public:
  // Chains are told apart by `hash` alone, whose 128 bits make a collision less likely than a
  // fault in the memory that holds them.
  void Add(const perf::Record& sample, uint32_t tid, const Digest& hash,
           const unwind::Unwound& chain) {
    const auto [entry, is_new] = numbers_.try_emplace(hash, numbers_.size());
    if (is_new) chains_.Add(chain, tid);
    if (sample.part >= sample_chains_.size()) sample_chains_.resize(size_t{sample.part} + 1);
    std::vector<uint32_t>& part = sample_chains_[sample.part];
    if (sample.ordinal >= part.size()) part.resize(size_t{sample.ordinal} + 1);
    part[sample.ordinal] = entry->second;
  }
  void Prefetch(const Digest& hash) const { numbers_.prefetch(hash); }

  void MoveInto(Unwinding& unwinding) {
    numbers_ = {};
    unwinding.chains = chains_.TakeBytes();
    unwinding.sample_chains = std::move(sample_chains_);
  }

 private:
  struct FirstWord {
    size_t operator()(const Digest& hash) const { return hash[0]; }
  };
  struct SameWords {
    bool operator()(const Digest& a, const Digest& b) const { return a[0] == b[0] && a[1] == b[1]; }
  };

  absl::flat_hash_map<Digest, uint32_t, FirstWord, SameWords> numbers_;
  ChainEncoder chains_;
  std::vector<std::vector<uint32_t>> sample_chains_;
};

}  // namespace unwindfs::pipeline
