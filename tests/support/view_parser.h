// Decodes a view for a test, with none of the product's parsers. It knows only what a view may
// hold, and throws on anything else: a stack, registers, or a byte left over in a sample.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "convert/perfdata/attr.h"
#include "convert/perfdata/format.h"

namespace unwindfs {

struct ViewEvent {
  perf::Attr attr;
  uint32_t attr_size = 0;
  std::vector<uint64_t> ids;
};

// Fields that the event lacks are zero.
struct ViewSample {
  size_t event = 0;
  uint16_t misc = 0;
  uint64_t ip = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t time_ns = 0;
  uint64_t addr = 0;
  uint64_t id = 0;
  uint64_t stream_id = 0;
  uint32_t cpu = 0;
  uint64_t period = 0;
  std::vector<uint64_t> read;
  std::vector<uint64_t> callchain;  // With its context markers.
  std::string raw;
  uint64_t branch_hw_index = 0;
  std::vector<uint64_t> branches;
  std::vector<uint64_t> branch_counters;
  uint64_t weight = 0;
  uint64_t data_src = 0;
  uint64_t transaction = 0;
  uint64_t phys_addr = 0;
  uint64_t cgroup = 0;
  uint64_t data_page_size = 0;
  uint64_t code_page_size = 0;

  std::vector<uint64_t> Frames(perf::ContextMarker context) const;
  bool operator==(const ViewSample&) const = default;
};

struct ViewMmap {
  uint16_t misc = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  uint64_t start = 0;
  uint64_t length = 0;
  uint64_t pgoff = 0;
  std::string build_id;  // In hex.
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;
  std::string path;
};

struct ViewRecord {
  perf::RecordType type{};
  uint16_t misc = 0;
  std::string body;
};

struct ParsedView {
  bool is_pipe = false;
  std::vector<ViewEvent> events;
  std::vector<ViewRecord> records;  // All of them, in order.
  std::vector<ViewSample> samples;
  std::vector<std::vector<uint64_t>> user_chains;  // Of each sample, leaf first.
  std::vector<std::vector<uint64_t>> kernel_chains;
  std::vector<ViewMmap> mmaps;
  std::map<perf::Feature, std::string> features;
  std::multimap<std::string, std::string> build_ids;  // Path to hex.

  size_t Count(perf::RecordType type) const;
  std::string Text(perf::Feature feature) const;  // Empty if the feature is missing.
};

ParsedView ParseView(std::string_view bytes);

}  // namespace unwindfs
