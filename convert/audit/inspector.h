// Accounts for every byte of the attrs, features and records that it is shown. A byte is either
// in a field that it knows, or counted as a leak.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "convert/audit/address_evidence.h"
#include "convert/audit/audit.h"
#include "convert/audit/environment.h"
#include "convert/audit/tally.h"
#include "convert/base/cursor.h"
#include "convert/perfdata/attr.h"
#include "convert/perfdata/tracing_data.h"

namespace unwindfs::audit {

class Inspector {
 public:
  explicit Inspector(sanitize::ViewOptions options) : options_(std::move(options)) {}

  Result<> InspectEvent(Bytes attr, Words ids);
  void InspectFeature(uint64_t feature, Bytes body);
  // Not the records that hold attrs, features or other records: the walker unwraps those.
  void InspectRecord(perf::RecordType type, uint16_t misc, Bytes body);

  Tally& tally() { return tally_; }
  AuditReport Finish();

 private:
  struct AuditedEvent {
    perf::Attr attr;
    std::string name;
  };

  // inspector.cc
  perf::Attr InspectAttr(Bytes bytes);
  const AuditedEvent* EventOf(perf::RecordType type, Bytes body) const;
  bool KeepsPayload(std::string_view event_name) const;
  void InspectEventName(std::string_view name);
  void InspectPath(std::string_view path);
  void InspectTime(uint64_t time_ns);
  uint32_t InspectTasks(Cursor& in);  // A pid and a tid. Gives the pid.

  // inspect_samples.cc
  void InspectSample(const AuditedEvent& event, uint16_t misc, Cursor& in);
  void InspectSampleTail(const perf::Attr& attr, Cursor& in);
  uint32_t InspectSampleId(const perf::Attr& attr, Cursor in);
  void InspectCallchain(uint32_t pid, perf::CpuMode mode, Words entries);
  void InspectPayload(const AuditedEvent& event, Bytes payload);
  void InspectRegisters(uint64_t mask, Cursor& in);
  // Not through perf::ReadFormat: the audit shares no record parser with the converter.
  static void SkipCounters(uint64_t read_format, Cursor& in);

  // inspect_records.cc. The bool results are false for an unknown type.
  bool InspectKernelRecord(perf::RecordType type, uint16_t misc, const perf::Attr& attr,
                           uint32_t pid, Cursor& in);
  bool InspectToolRecord(perf::RecordType type, Cursor& in);
  void InspectMmap(perf::RecordType type, uint16_t misc, Cursor& in);
  void InspectBuildId(Cursor& in);
  bool InspectEventUpdate(Cursor& in);

  // inspect_features.cc
  bool InspectKnownFeature(perf::Feature feature, Cursor& in);
  bool InspectHardwareFeature(perf::Feature feature, Cursor& in);
  bool InspectTracingData(Bytes bytes);
  void InspectEventDescriptions(Cursor& in);
  void InspectGroups(Cursor& in);
  std::string_view FeatureString(Cursor& in);
  enum FieldType { kU32, kU64, kString };
  void SkipFeatureList(std::initializer_list<FieldType> item, Cursor& in);

  sanitize::ViewOptions options_;
  Tally tally_;
  AddressEvidence addresses_;
  EnvironmentNames environment_;
  std::vector<AuditedEvent> events_;
  absl::flat_hash_map<uint64_t, size_t> event_by_id_;
  perf::TracingData tracing_;
  std::set<std::string, std::less<>> paths_;
  std::set<std::string, std::less<>> names_;
  std::set<std::string, std::less<>> libraries_;
  std::set<std::string, std::less<>> build_ids_;
  std::optional<uint64_t> first_time_ns_;
  uint64_t samples_ = 0;
  uint32_t cpus_ = 0;
  bool layouts_differ_ = false;
};

}  // namespace unwindfs::audit
