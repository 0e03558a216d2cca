#include "convert/symbols/symbolizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <optional>
#include <utility>

namespace unwindfs::symbols {
namespace {

// The keys are stored: a release that changes one loses the names under it.
struct KeyMaker {
  std::string operator()(const BinaryToName& binary) const {
    if (!binary.verdict.build_id.empty()) return "elf " + binary.verdict.build_id.Hex();
    const process::FileIdentity& file = binary.identity;
    return fmt::format("file {}:{} {} {} {}", file.major, file.minor, file.inode, file.generation,
                       file.path);
  }
  std::string operator()(const KernelToName& /*kernel*/) const { return "kernel"; }
  std::string operator()(const KernelModuleToName& module) const {
    return fmt::format("module {:x} {}", module.start, profile::KernelModuleName(module.path));
  }
  std::string operator()(const JitToName& jit) const { return fmt::format("jit {}", jit.pid); }
};

// All the requests that have one key. Each is one thread's work.
struct NamingJob {
  profile::ModuleNames* names = nullptr;
  std::vector<const NameRequest*> requests;
  Blob encoded;  // The names, once all is done, unless there are none.
};

// Earlier releases stored the names of a frame-pointer chain's callers at their return addresses,
// and the binary may be gone. These are not stored, so that it is asked again.
void AddNamesOfReturnAddresses(const NameRequest& request, profile::ModuleNames& names) {
  for (const uint64_t address : request.addresses) {
    if (names.Find(address) != nullptr) continue;
    for (const uint64_t since_ns : names.TimesOf(address + 1)) {
      const profile::AddressNames& next = *names.Find(address + 1, since_ns);
      if (next.symbol.start <= address) names.Add(address, next, since_ns);
    }
    if (const auto start = names.FunctionStart(address + 1); start && *start <= address) {
      names.AddFunctionStart(address, *start);
    }
  }
}

class Namer {
 public:
  explicit Namer(const NameSources& sources)
      : sources_(sources), search_(SerializedSearch()), locator_(search_, sources.facts) {}

  void Run(NamingJob& job) {
    for (const NameRequest* request : job.requests) {
      std::vector<uint64_t> nameless;
      std::vector<uint64_t> lineless;
      for (const uint64_t address : request->addresses) {
        const profile::AddressNames* known = job.names->Find(address);
        if (known == nullptr) nameless.push_back(address);
        if (known != nullptr && known->source.file.empty()) lineless.push_back(address);
      }
      if (sources_.lookups != Lookups::kNone) LookUp(*request, std::move(nameless), *job.names);
      if (sources_.lookups == Lookups::kLines) {
        profile::ModuleNames again;
        LookUp(*request, std::move(lineless), again);
        if (request->is_named_by_a_runtime) again.RemoveProgramData();
        job.names->Improve(again);
      }
      if (request->is_named_by_a_runtime) job.names->RemoveProgramData();
    }
    if (job.names->size() + job.names->function_start_count() > 0)
      job.encoded = job.names->Encode();
  }

 private:
  binary::BinarySearch SerializedSearch() {
    binary::BinarySearch search = sources_.search;
    if (!search.download) return search;
    search.download = [this](const BuildId& id, binary::Artifact artifact) {
      const std::lock_guard lock(download_mutex_);
      return sources_.search.download(id, artifact);
    };
    return search;
  }

  void LookUp(const NameRequest& request, std::vector<uint64_t> addresses,
              profile::ModuleNames& names) {
    std::ranges::sort(addresses);
    addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
    if (addresses.empty()) return;
    if (const auto* binary = std::get_if<BinaryToName>(&request.module)) {
      return NameBinary(*binary, addresses, locator_, search_, names);
    }
    if (const auto* jit = std::get_if<JitToName>(&request.module)) {
      return jit_.Name(*jit, addresses, names);
    }
    const std::lock_guard lock(kernel_mutex_);
    if (!kernel_) kernel_.emplace(sources_.kernel, sources_.kallsyms, search_, sources_.facts);
    if (const auto* module = std::get_if<KernelModuleToName>(&request.module)) {
      return kernel_->NameModule(*module, addresses, names);
    }
    kernel_->NameKernel(addresses, names);
  }

  const NameSources& sources_;
  std::mutex download_mutex_;
  binary::BinarySearch search_;
  binary::BinaryLocator locator_;
  JitNamer jit_{search_, sources_.facts};
  std::mutex kernel_mutex_;
  std::optional<KernelNames> kernel_;
};

}  // namespace

std::string NamesKey(const NameRequest& request) { return std::visit(KeyMaker(), request.module); }

std::map<std::string, profile::ModuleNames> Symbolize(const std::vector<NameRequest>& requests,
                                                      const NameSources& sources,
                                                      StoredNames& stored) {
  std::map<std::string, profile::ModuleNames> result;
  std::map<std::string, size_t> job_of_key;
  std::vector<NamingJob> jobs;
  for (const NameRequest& request : requests) {
    const std::string key = NamesKey(request);
    const auto [entry, is_new] = job_of_key.try_emplace(key, jobs.size());
    if (is_new) {
      profile::ModuleNames& names = result[key];
      if (const auto found = stored.find(key); found != stored.end()) {
        names = profile::ModuleNames::Decode(found->second).value_or(profile::ModuleNames());
      }
      jobs.push_back({.names = &names});
    }
    jobs[entry->second].requests.push_back(&request);
  }

  Namer namer(sources);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < jobs.size(); index = next++) namer.Run(jobs[index]);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(sources.threads, jobs.size())) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();

  for (const auto& [key, index] : job_of_key) {
    if (!jobs[index].encoded.empty()) stored[key] = std::move(jobs[index].encoded);
    for (const NameRequest* request : jobs[index].requests) {
      AddNamesOfReturnAddresses(*request, *jobs[index].names);
    }
  }
  return result;
}

}  // namespace unwindfs::symbols
