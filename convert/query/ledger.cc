#include "convert/query/ledger.h"

#include <algorithm>
#include <functional>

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
  Counted& counted = parts.emplace_back(Counted{input, id.selection, worth, id.windows});
  for (profile::WindowId& window : counted.windows) {
    if (id.selection != 0) window.selection = (window.selection * 3 + id.selection) | 1;
  }
  return true;
}

Ledger::Holders Ledger::HoldersOfWindows() const {
  Holders holders;
  for (const auto& [recording, parts] : counted_) {
    for (const Counted& part : parts) {
      for (const profile::WindowId& window : part.windows) {
        holders[{std::get<0>(recording), window.shape}].emplace_back(part.input, window.selection);
      }
    }
  }
  for (const auto& [recording, parts] : counted_) {
    const auto held = holders.find({std::get<0>(recording), std::get<1>(recording)});
    if (held == holders.end()) continue;
    for (const Counted& part : parts) held->second.emplace_back(part.input, part.selection);
  }
  for (auto& [window, inputs] : holders) {
    std::erase_if(inputs, [this](const auto& holder) { return IsSpare(holder.first); });
  }
  return holders;
}

bool Ledger::Close() {
  const Holders holders = HoldersOfWindows();
  const auto is_held_by_another = [&](bool is_base, uint32_t input, profile::WindowId window) {
    const auto held = holders.find({is_base, window.shape});
    return held != holders.end() && std::ranges::any_of(held->second, [&](const auto& holder) {
             return holder.first != input && !IsSpare(holder.first) &&
                    (holder.second == 0 || holder.second == window.selection);
           });
  };
  // A joined profile gives way first, since it may have lost what its windows have.
  for (const bool is_joined : {true, false}) {
    for (const auto& [recording, parts] : counted_) {
      for (const Counted& part : parts) {
        if (part.windows.empty() == is_joined) continue;
        const auto is_held =
            std::bind_front(is_held_by_another, std::get<0>(recording), part.input);
        if (is_joined ? std::ranges::all_of(part.windows, is_held)
                      : is_held(profile::WindowId{std::get<1>(recording), part.selection})) {
          spare_.insert(part.input);
          must_begin_again_ = true;
        }
      }
    }
  }
  return !must_begin_again_;
}

std::vector<std::vector<uint32_t>> Ledger::Splits() const {
  std::set<std::vector<uint32_t>> splits;
  for (const auto& [recording, parts] : counted_) {
    std::vector<uint32_t> inputs;
    for (const Counted& part : parts) {
      if (parts.size() > 1 && !IsSpare(part.input)) inputs.push_back(part.input);
    }
    if (inputs.size() > 1) splits.insert(std::move(inputs));
  }
  for (const auto& [window, holders] : HoldersOfWindows()) {
    std::vector<uint32_t> inputs(holders.size());
    std::ranges::transform(holders, inputs.begin(),
                           [](const auto& holder) { return holder.first; });
    if (inputs.size() > 1) splits.insert(std::move(inputs));
  }
  return {splits.begin(), splits.end()};
}

void Ledger::BeginAgain() {
  counted_.clear();
  must_begin_again_ = false;
}

}  // namespace unwindfs::query
