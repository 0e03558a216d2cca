#include "convert/pipeline/naming.h"

#include <fcntl.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "convert/base/text.h"
#include "convert/base/unique_fd.h"
#include "convert/profile/code_changes.h"
#include "convert/sanitize/anonymous_names.h"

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
  const bool is_jit = profile::IsNamedByARuntime(module.kind, module.identity.path);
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

// `found` has names at the original addresses, and `keys` says under which of its keys each module
// of the view is.
Result<> TakeNames(const profile::Names& found, const std::vector<std::string>& keys,
                   const sanitize::Origins& origins, profile::Profile& profile) {
  const std::vector<profile::Module>& modules = profile.table.modules;
  std::vector<std::pair<const profile::ModuleNames*, profile::ModuleNames*>> copies(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    const auto from = found.find(keys[index]);
    if (from == found.end()) continue;
    copies[index] = {&from->second, &profile.names[profile::ModuleKey(modules[index])]};
  }
  for (const profile::Location& location : profile.table.locations) {
    const auto [from, to] = copies[location.module];
    if (from == nullptr) continue;
    const uint64_t address = OriginalAddress(profile, location, origins);
    // An offset in a file, which every policy allows.
    if (const auto start = from->FunctionStart(address))
      to->AddFunctionStart(location.offset, *start);

    // The anonymous policy can give early times one value. Add keeps the first, so that is the
    // latest.
    const auto times = from->TimesOf(address);
    for (auto time = times.rbegin(); time != times.rend(); ++time) {
      profile::AddressNames names = *from->Find(address, *time);
      names.symbol.start += location.offset - address;
      const uint64_t since_ns = origins.ViewTime(*time);
      if (profile.report.policy == sanitize::Policy::kAnonymous) {
        AddAnonymous(modules[location.module], location.offset, since_ns, std::move(names), *to);
      } else {
        to->Add(location.offset, std::move(names), since_ns);
      }
    }
  }
  // Only the samples' times tell which of the functions that an address has held were hit.
  if (profile::ChangesIn(profile.table, profile.names).empty()) return {};
  return profile::ReadSamples(profile, profile::ProfileDetail::kLocations);
}

OpenedBinary HeldFile(const Conversion& conversion, const process::FileIdentity& file) {
  const auto held = conversion.opened.files.find(file);
  return held != conversion.opened.files.end() ? held->second : OpenedBinary();
}

std::vector<symbols::BinaryToName> ExpectedBinaries(const Conversion& conversion) {
  std::vector<symbols::BinaryToName> expected;
  for (const auto& [identity, verdict] : conversion.unwinding.binaries) {
    const OpenedBinary held = HeldFile(conversion, identity);
    if (held.elf != nullptr) expected.push_back({identity, verdict, held.pid, held.elf});
  }
  return expected;
}

}  // namespace

Result<> NameFromBinaries(profile::Profile& profile, const Conversion& conversion,
                          const NamingOptions& options, symbols::StoredNames& stored) {
  // Some may have no frame in the view, and nothing is downloaded for those.
  const bool opens_ahead = stored.empty() && options.lookups != symbols::Lookups::kNone &&
                           options.threads > 1 && !conversion.search.download;
  symbols::NameOpener opener(
      conversion.search, conversion.facts,
      opens_ahead ? ExpectedBinaries(conversion) : std::vector<symbols::BinaryToName>());
  TRY(profile::ReadSamples(profile, profile::ProfileDetail::kLocations));
  const sanitize::Origins& origins = conversion.origins;
  const std::vector<profile::Module>& modules = profile.table.modules;
  UsesByPath uses;
  for (const BinaryUse& use : conversion.unwinding.binaries) uses.emplace(use.identity.path, &use);

  std::vector<std::string> keys(modules.size());
  std::vector<symbols::NameRequest> requests;
  std::vector<std::optional<size_t>> request_of(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    std::optional<symbols::NameRequest> request = RequestFor(modules[index], origins, uses);
    if (!request) continue;
    if (auto* binary = std::get_if<symbols::BinaryToName>(&request->module)) {
      binary->held = HeldFile(conversion, binary->identity).elf;
    }
    request->is_named_by_a_runtime =
        profile::IsNamedByARuntime(modules[index].kind, modules[index].identity.path);
    keys[index] = symbols::NamesKey(*request);
    request_of[index] = requests.size();
    requests.push_back(*std::move(request));
  }
  for (const profile::Location& location : profile.table.locations) {
    if (const auto request = request_of[location.module]) {
      requests[*request].addresses.push_back(OriginalAddress(profile, location, origins));
    }
  }

  // Opened with the owner's rights, which decide whether it shows addresses. Otherwise a forged
  // recording could have the kernel's layout named.
  const UniqueFd running(open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
  const bool is_recorded = options.recorded_kallsyms_fd >= 0;
  const symbols::NameSources sources{
      .opener = opener,
      .kernel = OriginalKernel(profile.kernel, origins),
      .kallsyms = {is_recorded ? options.recorded_kallsyms_fd : running.get(), is_recorded},
      .threads = options.threads,
      .lookups = options.lookups,
      .on_progress = options.on_progress};
  const bool has_only_these =
      stored.empty() && profile.report.policy == sanitize::Policy::kStandard;
  profile::Names found = symbols::Symbolize(requests, sources, stored);
  // A binary's names then need neither a choice nor a change, and are most of them.
  for (size_t index = 0; has_only_these && index < modules.size(); ++index) {
    if (modules[index].kind == process::FileKind::kFile &&
        keys[index] == profile::ModuleKey(modules[index])) {
      if (auto node = found.extract(keys[index]))
        profile.names[keys[index]] = std::move(node.mapped());
    }
  }
  return TakeNames(found, keys, origins, profile);
}

Result<> NameFromProfile(profile::Profile& profile, const profile::Names& names,
                         const sanitize::Origins& origins) {
  TRY(profile::ReadSamples(profile, profile::ProfileDetail::kLocations));
  std::vector<std::string> keys;
  keys.reserve(profile.table.modules.size());
  for (profile::Module module : profile.table.modules) {
    module.identity = process::FileIdentity(origins.File(module.identity));
    module.pid = origins.Pid(module.pid);
    module.mapper_pid = origins.Pid(module.mapper_pid);
    module.start = Raw(origins.Address(RuntimeAddr{module.start}));
    keys.push_back(profile::ModuleKey(module));
  }
  return TakeNames(names, keys, origins, profile);
}

}  // namespace unwindfs::pipeline
