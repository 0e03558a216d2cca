#include "convert/query/ledger.h"

namespace unwindfs::query {

std::vector<Ledger::Counted>& Ledger::PartsOf(bool is_base, const profile::ProfileId& id) {
  const std::tuple key(is_base, id.shape, id.origin);
  const auto first = counted_.lower_bound({is_base, id.shape, 0});
  if (first == counted_.end()) return counted_[key];
  const auto [side, shape, origin] = first->first;
  if (side != is_base || !id.IsOfSameRecording({shape, origin})) return counted_[key];
  if (origin != 0 || id.origin == 0) return first->second;
  // An anonymous profile is a copy of one recording, and not of each that has its shape.
  auto node = counted_.extract(first);
  node.key() = key;
  return counted_.insert(std::move(node)).position->second;
}

bool Ledger::Offer(uint32_t input, bool is_base, const profile::ProfileId& id,
                   profile::Worth worth) {
  std::vector<Counted>& parts = PartsOf(is_base, id);
  for (const Counted& part : parts) {
    if (part.selection == id.selection ? !worth.IsBetterThan(part.worth) : part.selection == 0) {
      spare_.insert(input);
      return false;
    }
  }
  std::erase_if(parts, [&](const Counted& part) {
    if (id.selection != 0 && part.selection != id.selection) return false;
    spare_.insert(part.input);
    return must_begin_again_ = true;
  });
  parts.push_back({input, id.selection, worth});
  return true;
}

std::vector<std::vector<uint32_t>> Ledger::Splits() const {
  std::vector<std::vector<uint32_t>> splits;
  for (const auto& [recording, parts] : counted_) {
    if (parts.size() < 2) continue;
    std::vector<uint32_t>& inputs = splits.emplace_back();
    for (const Counted& part : parts) inputs.push_back(part.input);
  }
  return splits;
}

void Ledger::BeginAgain() {
  counted_.clear();
  must_begin_again_ = false;
}

}  // namespace unwindfs::query
