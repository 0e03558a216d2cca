#include "convert/symbols/symbolizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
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
  size_t addresses = 0;
  size_t reported = 0;  // How many of them count as done.
  Blob encoded;         // The names, once all is done, unless there are none.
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
  Namer(const NameSources& sources, size_t addresses) : sources_(sources), addresses_(addresses) {}

  void Run(NamingJob& job) {
    for (const NameRequest* request : job.requests) {
      std::vector<uint64_t> nameless;
      std::vector<uint64_t> lineless;
      for (const uint64_t address : request->addresses) {
        const profile::AddressNames* known = job.names->Find(address);
        if (known == nullptr) nameless.push_back(address);
        if (known != nullptr && known->source.file.empty()) lineless.push_back(address);
      }
      if (sources_.lookups != Lookups::kNone)
        LookUp(job, *request, std::move(nameless), *job.names);
      if (sources_.lookups == Lookups::kLines) {
        profile::ModuleNames again;
        LookUp(job, *request, std::move(lineless), again);
        if (request->is_named_by_a_runtime) again.RemoveProgramData();
        job.names->Improve(again);
      }
      if (request->is_named_by_a_runtime) job.names->RemoveProgramData();
    }
    if (job.names->size() + job.names->function_start_count() > 0)
      job.encoded = job.names->Encode();
    for (const NameRequest* request : job.requests) AddNamesOfReturnAddresses(*request, *job.names);
    Advance(job, job.addresses);
  }

 private:
  void Advance(NamingJob& job, size_t count) {
    count = std::min(count, job.addresses - job.reported);
    job.reported += count;
    const std::lock_guard lock(progress_mutex_);
    done_ += count;
    if (sources_.on_progress) sources_.on_progress(done_, addresses_);
  }

  void LookUp(NamingJob& job, const NameRequest& request, std::vector<uint64_t> addresses,
              profile::ModuleNames& names) {
    std::ranges::sort(addresses);
    addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
    if (addresses.empty()) return;
    if (const auto* binary = std::get_if<BinaryToName>(&request.module)) {
      const auto on_address = [&, count = size_t{0}]() mutable {
        constexpr size_t kStep = 64;
        if (++count % kStep == 0) Advance(job, kStep);
      };
      if (const std::unique_ptr<NameFiles> files = opener_.Open(*binary)) {
        NameBinary(*binary, *files, addresses, {opener_.locator(), opener_.search(), on_address},
                   names);
      }
      return;
    }
    if (const auto* jit = std::get_if<JitToName>(&request.module)) {
      return jit_.Name(*jit, addresses, names);
    }
    const std::lock_guard lock(kernel_mutex_);
    if (const auto* module = std::get_if<KernelModuleToName>(&request.module)) {
      return kernel_.NameModule(*module, addresses, names);
    }
    kernel_.NameKernel(addresses, names);
  }

  const NameSources& sources_;
  NameOpener& opener_ = sources_.opener;
  JitNamer jit_{opener_.search(), opener_.facts()};
  std::mutex kernel_mutex_;
  KernelNames kernel_{sources_.kernel, sources_.kallsyms, opener_.search(), opener_.facts()};
  const size_t addresses_;
  std::mutex progress_mutex_;
  size_t done_ = 0;
};

}  // namespace

std::string NamesKey(const NameRequest& request) { return std::visit(KeyMaker(), request.module); }

std::map<std::string, profile::ModuleNames> Symbolize(const std::vector<NameRequest>& requests,
                                                      const NameSources& sources,
                                                      StoredNames& stored) {
  std::map<std::string, profile::ModuleNames> result;
  std::map<std::string, size_t> job_of_key;
  std::vector<NamingJob> jobs;
  size_t addresses = 0;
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
    jobs[entry->second].addresses += request.addresses.size();
    addresses += request.addresses.size();
  }

  Namer namer(sources, addresses);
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
  }
  return result;
}

}  // namespace unwindfs::symbols
