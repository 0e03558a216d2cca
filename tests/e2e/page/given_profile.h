// A profile whose every sample, name and line a test gives.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "convert/profile/report.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {

inline constexpr uint64_t kGivenDateS = 1'798'639'200;  // 2026-12-30T14:00:00Z

struct GivenSample {
  // Root first. Each is "SYMBOL", or "SYMBOL@LINE" of /src/app.c. A symbol that starts with "z_" is
  // in libz.so.1. In "outer@3|inner@9" the second is inlined.
  std::vector<std::string> frames;
  uint64_t weight = 1'000'000;
  std::string comm = "app";
  uint64_t cgroup = 1;  // 1 is shop.service, and 2 is cron.service.
  size_t event = 0;     // 0 is cpu-clock, and 1 is page-faults.
  uint32_t inferred = 0;
  bool is_cut = false;
};

class GivenProfile {
 public:
  GivenProfile(std::string_view host, uint64_t date_s);

  GivenProfile& Add(uint64_t after_us, const GivenSample& sample);
  GivenProfile& Lose(uint64_t samples);
  std::string File() const;

 private:
  RecordingBuilder builder_;
  std::map<std::string, uint32_t> tasks_;
  std::map<std::string, uint64_t> slots_;
  std::vector<std::string> frames_;  // By slot.
  profile::SampleSet cut_;
  uint64_t samples_ = 0;
};

}  // namespace unwindfs
