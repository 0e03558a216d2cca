// Which samples the stitcher sees. Any thread may ask.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "convert/perfdata/anchors.h"
#include "convert/perfdata/metadata.h"
#include "convert/perfdata/record.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::pipeline {

class StitchPlan {
 public:
  StitchPlan(const perf::Metadata& recorded, const sanitize::ViewOptions& options)
      : anchors_(perf::AnchorEvents(recorded.events)),
        is_off_(options.stitch == sanitize::StitchMode::kOff ||
                options.callchains == sanitize::CallchainFilter::kKernel),
        is_forecast_(options.stitch == sanitize::StitchMode::kAuto &&
                     std::count(anchors_.begin(), anchors_.end(), true) == 0) {}

  bool IsAnchor(uint16_t event) const { return anchors_[event]; }
  // If true, the view gets no inferred frames: stitching only shows what `on` would gain.
  bool is_forecast() const { return is_forecast_; }
  bool changes_view() const { return !is_off_ && !is_forecast_; }

  // How many samples with a stack this one stands for: 0 if the stitcher is not to see it. A
  // forecast must cost little, so past the start of a recording it sees one stretch in 16.
  uint32_t Weight(const perf::Record& sample) const {
    constexpr uint32_t kHead = 4096;
    constexpr uint32_t kStretch = 512;
    constexpr uint32_t kOneIn = 16;
    if (is_off_) return 0;
    if (!is_forecast_ || sample.ordinal < kHead) return 1;
    return (sample.ordinal - kHead) / kStretch % kOneIn == kOneIn / 2 ? kOneIn : 0;
  }

 private:
  std::vector<bool> anchors_;
  bool is_off_;
  bool is_forecast_;
};

}  // namespace unwindfs::pipeline
