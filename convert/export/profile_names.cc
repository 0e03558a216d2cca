#include "convert/export/profile_names.h"

#include <optional>

#include "convert/symbols/symbolizer.h"

namespace unwindfs::exports {
namespace {

using UsesByPath = std::multimap<std::string_view, const pipeline::BinaryUse*>;

// A view's identities have build ids that the recording's lack, so they are not simply equal.
symbols::BinaryToName RecordedBinary(const profile::Module& module,
                                     const sanitize::Origins& origins, const UsesByPath& uses) {
  const process::FileIdentity& file = origins.File(module.identity);
  const BuildId& view_id = module.identity.build_id;
  const uint32_t pid = origins.Pid(module.pid);
  const auto [first, past] = uses.equal_range(file.path);
  for (auto entry = first; entry != past; ++entry) {
    const pipeline::BinaryUse& use = *entry->second;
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

}  // namespace

void NameLocations(const ExportInput& input, symbols::StoredNames& stored,
                   profile::Profile& profile) {
  const sanitize::Origins& origins = input.conversion->origins;
  const std::vector<profile::Module>& modules = profile.table.modules;
  UsesByPath uses;
  for (const pipeline::BinaryUse& use : input.conversion->unwinding.binaries) {
    uses.emplace(use.identity.path, &use);
  }

  std::vector<symbols::NameRequest> requests;
  std::vector<std::optional<size_t>> request_of(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    if (std::optional<symbols::NameRequest> request = RequestFor(modules[index], origins, uses)) {
      request_of[index] = requests.size();
      requests.push_back(std::move(*request));
    }
  }
  const auto address_of = [&](const profile::Location& location) {
    const bool is_jit = modules[location.module].kind == process::FileKind::kAnonymous;
    return is_jit ? Raw(origins.Address(RuntimeAddr{location.offset})) : location.offset;
  };
  for (const profile::Location& location : profile.table.locations) {
    if (const auto request = request_of[location.module]) {
      requests[*request].addresses.push_back(address_of(location));
    }
  }

  const symbols::NameSources sources{.search = input.search,
                                     .facts = input.conversion->facts,
                                     .kernel = OriginalKernel(profile.kernel, origins),
                                     .kallsyms = {input.kallsyms_fd, input.kallsyms_is_recorded},
                                     .threads = input.threads};
  profile.names = symbols::Symbolize(requests, sources, stored);

  std::vector<profile::ModuleNames*> names_of(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    if (const auto request = request_of[index]) {
      names_of[index] = &profile.names[symbols::NamesKey(requests[*request])];
    } else if (modules[index].kind == process::FileKind::kKernelSymbol) {
      names_of[index] = &profile.names[fmt::format("ksymbol {}", index)];
    }
  }
  for (profile::Location& location : profile.table.locations) {
    const profile::Module& module = modules[location.module];
    profile::ModuleNames* names = names_of[location.module];
    if (names == nullptr) continue;
    const uint64_t address = address_of(location);
    // The view itself names these.
    if (module.kind == process::FileKind::kKernelSymbol) {
      names->Add(address, {.symbol = {module.identity.path, 0, module.end - module.start}});
    }
    location.names = names->Find(address);
    if (location.names) location.offset_in_symbol = address - location.names->symbol.start;
  }
}

}  // namespace unwindfs::exports
