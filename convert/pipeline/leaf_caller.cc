#include "convert/pipeline/leaf_caller.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <utility>

#include "convert/binary/host.h"

namespace unwindfs::pipeline {
namespace {

// The user frames of a chain, leaf first.
std::span<const RuntimeAddr> RecordedUserFrames(std::span<const RuntimeAddr> chain) {
  const auto marker = std::ranges::find(chain, RuntimeAddr{perf::kContextUser});
  return chain.subspan(marker == chain.end() ? chain.size() : marker - chain.begin() + 1);
}

uint64_t LinkRegisterBit(const arch::Machine& machine) {
  return uint64_t{1} << machine.perf_registers[machine.return_column];
}

}  // namespace

LeafCallers::LeafCallers(const perf::Metadata& metadata) {
  const std::string recorded(metadata.Text(perf::Feature::kArch));
  machine_ = arch::MachineOfTask(recorded.empty() ? binary::Host::Current().arch : recorded, 8);
  const bool applies = machine_ != nullptr && machine_->has_link_register() &&
                       std::ranges::none_of(metadata.events, [](const perf::Event& event) {
                         return event.attr.Samples(perf::kSampleStackUser);
                       });
  for (const perf::Event& event : metadata.events) {
    const perf::Attr& attr = event.attr;
    events_.push_back(applies && attr.Samples(perf::kSampleCallchain) &&
                      attr.Samples(perf::kSampleRegsUser) &&
                      (attr.sample_regs_user & LinkRegisterBit(*machine_)) != 0);
  }
}

unwind::Unwound LeafCallers::Find(const perf::Sample& sample, std::span<const RuntimeAddr> chain,
                                  const process::AddressSpace& code,
                                  unwind::Unwinder& unwinder) const {
  const std::span<const RuntimeAddr> frames = RecordedUserFrames(chain);
  const perf::Registers& sampled = sample.user_regs;
  if (frames.empty() || sampled.abi != perf::kAbi64) return {};

  // With no stack to read, the unwinder gets past the leaf only by way of the register.
  const uint64_t link_bit = LinkRegisterBit(*machine_);
  std::array<std::pair<uint64_t, uint64_t>, 3> known = {
      {{link_bit, sampled.values[std::popcount(sampled.mask & (link_bit - 1))]},
       {uint64_t{1} << machine_->perf_registers[machine_->sp], 0},
       {uint64_t{1} << machine_->perf_pc, Raw(frames[0])}}};
  std::ranges::sort(known);
  const std::array<uint64_t, 3> values = {known[0].second, known[1].second, known[2].second};
  const perf::Registers registers{.abi = perf::kAbi64,
                                  .mask = known[0].first | known[1].first | known[2].first,
                                  .values = Words(BytesOf<uint64_t>(values))};
  const std::span<const RuntimeAddr> found = unwinder.Unwind(registers, {}, code, 2).frames;
  // The kernel's frames are return addresses, and the unwinder's are one less.
  if (found.size() < 2 || (frames.size() > 1 && Raw(frames[1]) == Raw(found[1]) + 1)) return {};
  return {.frames = found.subspan(1, 1)};
}

void LeafCallers::Insert(std::span<const RuntimeAddr> caller, size_t begin,
                         std::vector<RuntimeAddr>& chains) {
  const auto frames =
      static_cast<ptrdiff_t>(RecordedUserFrames(std::span(chains).subspan(begin)).size());
  if (frames > 0) chains.insert(chains.end() - frames + 1, caller.begin(), caller.end());
}

}  // namespace unwindfs::pipeline
