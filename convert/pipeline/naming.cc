#include "convert/pipeline/naming.h"

#include <deque>
#include <optional>

#include "convert/base/text.h"
#include "convert/sanitize/anonymous_names.h"
#include "convert/symbols/symbolizer.h"

namespace unwindfs::pipeline {
namespace {

using UsesByPath = std::multimap<std::string_view, const BinaryUse*>;

// A view's identities have build ids that the recording's lack, so they are not simply equal.
symbols::BinaryToName RecordedBinary(const profile::Module& module,
                                     const sanitize::Origins& origins, const UsesByPath& uses) {
  const process::FileIdentity& file = origins.File(module.identity);
  const BuildId& view_id = module.identity.build_id;
  const uint32_t pid = origins.Pid(module.pid);
  const auto [first, past] = uses.equal_range(file.path);
  for (auto entry = first; entry != past; ++entry) {
    const BinaryUse& use = *entry->second;
    const bool is_same = file.inode != 0 && use.identity.inode != 0
                             ? process::IsSameInode(file, use.identity)
                             : view_id.Matches(use.verdict.build_id) || file == use.identity ||
                                   (view_id.empty() && process::IsSameInode(file, use.identity));
    if (is_same) return {use.identity, use.verdict, pid};
  }
  return {file, {.status = BinaryStatus::kMissing, .build_id = view_id}, pid};
}

std::optional<symbols::NameRequest> RequestFor(const profile::Module& module,
                                               const sanitize::Origins& origins,
                                               const UsesByPath& uses) {
  switch (module.kind) {
    case process::FileKind::kFile:
    case process::FileKind::kVdso:
      return symbols::NameRequest{RecordedBinary(module, origins, uses)};
    case process::FileKind::kAnonymous:
      return symbols::NameRequest{
          symbols::JitToName{origins.Pid(module.pid), origins.Pid(module.mapper_pid)}};
    case process::FileKind::kKernel:
      return symbols::NameRequest{symbols::KernelToName{}};
    case process::FileKind::kKernelModule: {
      const uint64_t start = Raw(origins.Address(RuntimeAddr{module.start})) - module.start_offset;
      return symbols::NameRequest{symbols::KernelModuleToName{origins.File(module.identity).path,
                                                              module.identity.build_id, start}};
    }
    case process::FileKind::kKernelSymbol:
    case process::FileKind::kSpecial:
      break;
  }
  return std::nullopt;
}

profile::RecordedKernel OriginalKernel(profile::RecordedKernel kernel,
                                       const sanitize::Origins& origins) {
  if (kernel.reference_address == 0) return kernel;
  // Its last byte is in the mapping for certain, and the reference symbol may lie before that.
  const uint64_t last = kernel.end_address - 1;
  const uint64_t shift = Raw(origins.Address(RuntimeAddr{last})) - last;
  kernel.reference_address += shift;
  kernel.end_address += shift;
  return kernel;
}

// Adds one address's names, as the anonymous policy allows them.
void AddAnonymous(const profile::Module& module, uint64_t offset, uint64_t since_ns,
                  profile::AddressNames names, profile::ModuleNames& to) {
  // `perf inject --jit` makes an ELF file of each function that a runtime compiled.
  const bool is_jit = module.kind == process::FileKind::kAnonymous ||
                      BaseName(module.identity.path).starts_with("jitted-");
  std::deque<std::string> texts;
  const auto hide = [&](std::string_view& function, profile::SourceLine& source) {
    function = texts.emplace_back(is_jit ? sanitize::AnonymousJitName(function)
                                         : sanitize::AnonymousFunctionName(function));
    if (is_jit && !source.file.empty())
      source.file = texts.emplace_back(sanitize::AnonymousJitFile(source.file));
    source.file = BaseName(source.file);
  };
  hide(names.symbol.name, names.source);
  for (profile::InlinedFrame& frame : names.inlined) hide(frame.function, frame.source);
  if (names.symbol.elf_bias != 0) names.symbol.elf_bias = profile::kHiddenElfBias;
  to.Add(offset, std::move(names), since_ns);
}

uint64_t OriginalAddress(const profile::Profile& profile, const profile::Location& location,
                         const sanitize::Origins& origins) {
  const bool is_jit = profile.table.modules[location.module].kind == process::FileKind::kAnonymous;
  return is_jit ? Raw(origins.Address(RuntimeAddr{location.offset})) : location.offset;
}

// Names at the original addresses.
struct FoundNames {
  std::map<std::string, profile::ModuleNames> by_key;
  std::vector<std::string> keys;  // Of each module of the view. Empty for one that has no names.
};

FoundNames LookUpInBinaries(const profile::Profile& profile, const ViewNotes& notes,
                            const NamingOptions& options, symbols::StoredNames& stored) {
  const std::vector<profile::Module>& modules = profile.table.modules;
  UsesByPath uses;
  for (const BinaryUse& use : notes.binaries) uses.emplace(use.identity.path, &use);

  FoundNames found{.keys = std::vector<std::string>(modules.size())};
  std::vector<symbols::NameRequest> requests;
  std::vector<std::optional<size_t>> request_of(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    if (auto request = RequestFor(modules[index], notes.origins, uses)) {
      found.keys[index] = symbols::NamesKey(*request);
      request_of[index] = requests.size();
      requests.push_back(std::move(*request));
    }
  }
  for (const profile::Location& location : profile.table.locations) {
    if (const auto request = request_of[location.module]) {
      requests[*request].addresses.push_back(OriginalAddress(profile, location, notes.origins));
    }
  }
  const symbols::NameSources sources{.search = options.search,
                                     .facts = notes.facts,
                                     .kernel = OriginalKernel(profile.kernel, notes.origins),
                                     .kallsyms = options.kallsyms,
                                     .threads = options.threads};
  found.by_key = symbols::Symbolize(requests, sources, stored);
  return found;
}

FoundNames LookUpInBundle(const profile::Profile& profile, const KeptNames& kept,
                          const sanitize::Origins& origins) {
  FoundNames found{.by_key = profile::DecodeNames(kept.names).value_or(profile::Names())};
  found.keys.reserve(profile.table.modules.size());
  for (profile::Module module : profile.table.modules) {
    module.identity = process::FileIdentity(origins.File(module.identity));
    module.pid = origins.Pid(module.pid);
    module.mapper_pid = origins.Pid(module.mapper_pid);
    module.start = Raw(origins.Address(RuntimeAddr{module.start}));
    found.keys.push_back(profile::ModuleKey(module));
  }
  return found;
}

// True for each module whose names need no change, and have no address that the view lacks.
// Outside JIT code each offset is one location, so it is enough to count them.
std::vector<bool> UsableAsFound(const profile::Profile& profile, const FoundNames& found) {
  const std::vector<profile::Module>& modules = profile.table.modules;
  std::vector<bool> usable(modules.size());
  if (profile.policy == sanitize::Policy::kAnonymous) return usable;
  absl::flat_hash_map<std::string, int> sharers;
  for (const std::string& key : found.keys) ++sharers[key];
  std::vector<const profile::ModuleNames*> names(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    const auto entry = found.by_key.find(found.keys[index]);
    const bool is_jit = modules[index].kind == process::FileKind::kAnonymous;
    if (entry != found.by_key.end() && !is_jit && sharers[entry->first] == 1) {
      names[index] = &entry->second;
    }
  }
  std::vector<size_t> hits(modules.size());
  for (const profile::Location& location : profile.table.locations) {
    const profile::ModuleNames* own = names[location.module];
    if (own != nullptr && (own->Find(location.offset, 0) || own->FunctionStart(location.offset))) {
      ++hits[location.module];
    }
  }
  for (size_t index = 0; index < modules.size(); ++index) {
    usable[index] = names[index] != nullptr &&
                    hits[index] == names[index]->size() + names[index]->function_start_count();
  }
  return usable;
}

}  // namespace

profile::Names NameFrames(const profile::Profile& profile, const ViewNotes& notes,
                          const NamingOptions& options, symbols::StoredNames& stored) {
  const std::vector<profile::Module>& modules = profile.table.modules;
  FoundNames found = notes.kept ? LookUpInBundle(profile, *notes.kept, notes.origins)
                                : LookUpInBinaries(profile, notes, options, stored);
  profile::Names result;
  std::vector<std::pair<const profile::ModuleNames*, profile::ModuleNames*>> copies(modules.size());
  const std::vector<bool> usable = UsableAsFound(profile, found);
  for (size_t index = 0; index < modules.size(); ++index) {
    const auto from = found.by_key.find(found.keys[index]);
    if (from == found.by_key.end()) continue;
    const auto [to, is_new] = result.try_emplace(profile::ModuleKey(modules[index]));
    if (is_new && usable[index]) {
      to->second = std::move(from->second);
    } else {
      copies[index] = {&from->second, &to->second};
    }
  }
  for (const profile::Location& location : profile.table.locations) {
    const auto [from, to] = copies[location.module];
    if (from == nullptr) continue;
    const uint64_t address = OriginalAddress(profile, location, notes.origins);
    // An offset in a file, which every policy allows.
    if (const auto start = from->FunctionStart(address))
      to->AddFunctionStart(location.offset, *start);
    // The anonymous policy can give early times one value. Add keeps the first, so that is the
    // latest.
    const auto times = from->TimesOf(address);
    for (auto time = times.rbegin(); time != times.rend(); ++time) {
      profile::AddressNames names = *from->Find(address, *time);
      names.symbol.start += location.offset - address;
      const uint64_t since_ns = notes.origins.ViewTime(*time);
      if (profile.policy == sanitize::Policy::kAnonymous) {
        AddAnonymous(modules[location.module], location.offset, since_ns, std::move(names), *to);
      } else {
        to->Add(location.offset, std::move(names), since_ns);
      }
    }
  }
  return result;
}

}  // namespace unwindfs::pipeline
