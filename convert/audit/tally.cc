#include "convert/audit/tally.h"

#include <algorithm>

namespace unwindfs::audit {
namespace {

struct LeakText {
  Leak leak;
  const char* kind;
  const char* unit;
  const char* meaning;
};

constexpr std::array<LeakText, kLeakKinds> kLeakTexts = {{
    {Leak::kStack, "stack", "bytes", "copies of user stacks"},
    {Leak::kRegisters, "registers", "values", "user, interrupt and SIMD registers"},
    {Leak::kArguments, "arguments", "words", "the command line"},
    {Leak::kPayloads, "payloads", "bytes", "RAW payloads that may hold program data"},
    {Leak::kStrayFrames, "stray_frames", "addresses", "callers outside all code: stack words"},
    {Leak::kDataMappings, "data_mappings", "mappings", "not code, and no sample refers to them"},
    {Leak::kTraceData, "trace_data", "bytes", "AUX and hardware trace data"},
    {Leak::kKernelCode, "kernel_code", "items", "TEXT_POKE, BPF programs, BTF or a kcore"},
    {Leak::kJitData, "jit_data", "names", "JIT names with a query or a regular expression"},
    {Leak::kPadding, "padding", "bytes", "not zero, and in no field"},
    {Leak::kUnknownRecords, "unknown_records", "records", "unknown or malformed"},
    {Leak::kUnknownFeatures, "unknown_features", "features", "unknown or malformed"},
    {Leak::kForeignBundle, "foreign_bundle", "bundles", "made for another view"},
    {Leak::kOtherFiles, "other_files", "files", "not what the profile gives"},
    {Leak::kEventFields, "event_fields", "bytes", "payloads of harmless or chosen events"},
    {Leak::kKernelTables, "kernel_tables", "bytes", "kallsyms, printk formats, process lists"},
    {Leak::kCodeAddresses, "code_addresses", "addresses", "where code and the kernel were loaded"},
    {Leak::kDataAddresses, "data_addresses", "addresses", "data, physical, breakpoint, probe"},
    {Leak::kPaths, "paths", "paths", "directories of files"},
    {Leak::kHost, "host", "items", "the host's name, kernel build or memory"},
    {Leak::kContainers, "containers", "items", "cgroups and namespaces"},
    {Leak::kInodes, "inodes", "mappings", "device and inode numbers"},
    {Leak::kClock, "clock", "items", "the time of day or the uptime"},
    {Leak::kPids, "pids", "ids", "original pids and tids"},
    {Leak::kNames, "names", "names", "of processes and threads"},
    {Leak::kSymbols, "symbols", "names", "of the functions that were hit"},
    {Leak::kBuildIds, "build_ids", "ids", "which builds of which binaries ran"},
}};

}  // namespace

void Tally::AddNonzero(Leak leak, Bytes bytes) {
  Add(leak, bytes.size() - std::count(bytes.begin(), bytes.end(), 0));
}

std::string_view Tally::Text(Bytes field) {
  const std::string_view text = AsText(field).substr(0, AsText(field).find('\0'));
  AddNonzero(Leak::kPadding, field.subspan(text.size()));
  return text;
}

std::vector<AuditFinding> Tally::Findings(sanitize::Policy policy) const {
  const Leak first_allowed =
      policy == sanitize::Policy::kAnonymous ? Leak::kNames : Leak::kEventFields;
  std::vector<AuditFinding> findings;
  for (const LeakText& text : kLeakTexts) {
    const uint64_t count = counts_[static_cast<size_t>(text.leak)];
    if (count == 0) continue;
    findings.push_back({.kind = text.kind,
                        .count = count,
                        .unit = text.unit,
                        .meaning = text.meaning,
                        .forbidden = text.leak < first_allowed});
  }
  return findings;
}

}  // namespace unwindfs::audit
