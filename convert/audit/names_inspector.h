// Accounts for what a trailer or a bundle says about a view: its id, its report and its names. Like
// the rest of the audit it has its own parsers, and counts what they do not know as a leak.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "convert/audit/tally.h"
#include "convert/base/result.h"

namespace unwindfs::audit {

class NamesInspector {
 public:
  explicit NamesInspector(Tally& tally) : tally_(tally) {}

  // `bytes` start with a trailer. Gives its size.
  Result<size_t> InspectTrailer(Bytes bytes);
  Result<> InspectManifest(Bytes bytes);

  void Path(std::string_view path);
  void Pid(uint64_t pid);
  void Address(uint64_t address);
  void Bias(uint64_t elf_bias);
  void Function(std::string_view name, bool is_jit);

 private:
  Result<> InspectMessage(Bytes bytes, uint32_t report_field);
  void InspectReport(std::string_view bytes);
  void InspectLibrary(std::string_view bytes);
  void InspectModule(std::string_view key, Bytes bytes);

  Tally& tally_;
  std::set<std::string, std::less<>> injected_;  // The keys of what `perf inject --jit` made.
};

// Whether these bytes, which follow a perf.data, start as a trailer does.
bool StartsAsTrailer(Bytes bytes);

}  // namespace unwindfs::audit
