// Names the addresses that were hit, each once: from the stored names where it can, and otherwise
// from the binaries, kallsyms and JIT maps of this machine.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "convert/profile/module_names.h"
#include "convert/symbols/binary_names.h"
#include "convert/symbols/jit_names.h"
#include "convert/symbols/kernel_names.h"
#include "convert/symbols/name_opener.h"
#include "convert/symbols/stored_names.h"

namespace unwindfs::symbols {

struct KernelToName {};

struct NameRequest {
  std::variant<BinaryToName, KernelToName, KernelModuleToName, JitToName> module;
  std::vector<uint64_t> addresses;  // As module_names.h defines them, in any order.
  bool is_named_by_a_runtime = false;
};

// Which addresses are looked up: none, those that lack a name, or also those that lack a line.
enum class Lookups { kNone, kNames, kLines };

// Counts addresses. It is called often, by one thread at a time.
using NamingProgress = std::function<void(uint64_t done, uint64_t total)>;

struct NameSources {
  NameOpener& opener;
  profile::RecordedKernel kernel;
  KallsymsFile kallsyms;
  unsigned threads = 1;
  Lookups lookups = Lookups::kNames;
  NamingProgress on_progress;
};

// The request's key in StoredNames. It is made of recorded values only, so it is the same for
// every view of a recording.
std::string NamesKey(const NameRequest& request);

// Gives an entry for the key of each request, and adds what it had to look up to `stored`.
std::map<std::string, profile::ModuleNames> Symbolize(const std::vector<NameRequest>& requests,
                                                      const NameSources& sources,
                                                      StoredNames& stored);

}  // namespace unwindfs::symbols
