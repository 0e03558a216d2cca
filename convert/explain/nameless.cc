#include "convert/explain/nameless.h"

#include <algorithm>

#include "convert/explain/advice.h"
#include "convert/explain/name_coverage.h"

namespace unwindfs::explain {

NamelessShare NamelessShare::Of(const profile::Profile& profile, size_t event) {
  NamelessShare share;
  for (const profile::StackTotals& stack : profile.stacks) {
    if (stack.event != event) continue;
    const auto weight = static_cast<double>(stack.weight);
    size_t frames = 0;
    size_t nameless = 0;
    for (const profile::LocationId id : profile.FramesOf(stack)) {
      const profile::Location& location = profile.table.locations[id];
      if (profile.table.modules[location.module].task_state != profile::TaskState::kNone) continue;
      if (location.names == nullptr && frames == 0) share.innermost_ += weight;
      nameless += location.names == nullptr ? 1 : 0;
      ++frames;
    }
    share.weight_ += weight;
    if (frames > 0) {
      share.by_frames_ += weight * static_cast<double>(nameless) / static_cast<double>(frames);
    }
  }
  if (share.Share() <= 0.5) return share;

  const std::vector<std::string> advice = NameAdvice(profile.report, CoverageOf(profile));
  share.advised_weight_ = share.Share() * share.weight_;
  share.advice_ =
      advice.empty()       ? "Its frames are outside all code that perf saw mapped: record again"
      : !profile.has_names ? advice[0]
                           : advice[0] + "; a profile takes late names with --names=add";
  return share;
}

NamelessShare& NamelessShare::operator+=(const NamelessShare& other) {
  weight_ += other.weight_;
  innermost_ += other.innermost_;
  by_frames_ += other.by_frames_;
  TakeAdvice(other);
  return *this;
}

NamelessShare NamelessShare::Of(uint64_t weight, const profile::NamelessWeights& nameless) {
  NamelessShare share;
  share.weight_ = static_cast<double>(weight);
  share.innermost_ = nameless.innermost;
  share.by_frames_ = nameless.by_frames;
  return share;
}

void NamelessShare::TakeAdvice(const NamelessShare& other) {
  if (other.advised_weight_ <= advised_weight_) return;
  advised_weight_ = other.advised_weight_;
  advice_ = other.advice_;
}

double NamelessShare::Share() const {
  return weight_ > 0 ? std::max(innermost_, by_frames_) / weight_ : 0;
}

std::string NamelessShare::Warning() const {
  if (Share() <= 0.5) return "";
  return fmt::format("{:.0f}% of the weight has no name. {}", 100 * Share(), advice_);
}

}  // namespace unwindfs::explain
