// Counts what a conversion left out of its view.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace unwindfs::sanitize {

struct Removed {
  uint64_t stack_bytes = 0;
  uint64_t register_sets = 0;
  uint64_t payload_bytes = 0;
  uint64_t trace_bytes = 0;
  uint64_t padding_bytes = 0;
  uint64_t frames_outside_code = 0;
  uint64_t data_mappings = 0;
  uint64_t records = 0;
  uint64_t unknown_records = 0;
  uint64_t orphan_records = 0;
  uint64_t features = 0;
  uint64_t unknown_features = 0;

  // As it appears in report.json.
  std::map<std::string, uint64_t> ByName() const {
    return {{"stack_bytes", stack_bytes},
            {"register_sets", register_sets},
            {"payload_bytes", payload_bytes},
            {"trace_bytes", trace_bytes},
            {"padding_bytes", padding_bytes},
            {"frames_outside_code", frames_outside_code},
            {"data_mappings", data_mappings},
            {"records", records},
            {"unknown_records", unknown_records},
            {"orphan_records", orphan_records},
            {"features", features},
            {"unknown_features", unknown_features}};
  }
};

}  // namespace unwindfs::sanitize
