// The worker's side of fs/job/worker_process.h: it takes an order, and carries out its verb.
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <functional>
#include <future>
#include <new>
#include <optional>
#include <string>
#include <vector>

#include "convert/audit/audit.h"
#include "convert/base/file_io.h"
#include "convert/base/proto.h"
#include "convert/binary/locator.h"
#include "convert/binary/search.h"
#include "convert/explain/explain.h"
#include "convert/perfdata/recording.h"
#include "convert/pipeline/resolve.h"
#include "convert/pipeline/unwinding.h"
#include "convert/profile/open.h"
#include "convert/profile/trailer.h"
#include "fs/job/channel.h"
#include "fs/job/parent_link.h"
#include "fs/job/work_order.h"
#include "fs/job/worker_process.h"
#include "index/checksum.h"

namespace unwindfs::job {
namespace {

void ResetProcessState() {
  prctl(PR_SET_NAME, kWorkerName);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  signal(SIGBUS, SIG_DFL);   // The parent reads its meaning from the status, also under ASan.
  signal(SIGXFSZ, SIG_IGN);  // The write fails instead, and is reported.
  std::set_new_handler([] { _exit(kWorkerOutOfMemoryStatus); });
  auto logger =
      std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern(static_cast<char>(MessageType::kLog) + std::string("%L%v"));
  logger->set_level(spdlog::level::debug);
  spdlog::set_default_logger(std::move(logger));
}

// A worker does one job and exits. By default a thread's heap grows by a system call for each page,
// and a freed block goes back to the kernel, to be faulted in again.
void GrowHeapsInLargeSteps(const WorkOrder& order) {
  constexpr uint64_t kStepBytes = 16 << 20;
  // Each thread's step counts against the limit, whether it is used or not.
  const uint64_t limit = order.confinement.memory_bytes;
  if (limit != 0 && limit / 16 < kStepBytes * std::max(order.config.threads, 1U)) return;
  mallopt(M_TOP_PAD, kStepBytes);
  mallopt(M_MMAP_THRESHOLD, kStepBytes);
  mallopt(M_TRIM_THRESHOLD, 4 * kStepBytes);
}

binary::BinarySearch SearchFor(const WorkOrder& order, ParentLink& parent) {
  binary::BinarySearch search{.owner_home = order.confinement.owner.home,
                              .buildid_dirs = order.config.buildid_dirs,
                              .symfs = order.config.symfs};
  if (order.config.debuginfod) {
    search.download = [&parent](const BuildId& build_id, binary::Artifact artifact) {
      return parent.Ask(MessageType::kDownload, static_cast<uint8_t>(artifact), build_id.bytes());
    };
  }
  search.open_process_root = [&parent](uint32_t pid) {
    // Most processes have exited, which can be seen from here.
    if (access(fmt::format("/proc/{}", pid).c_str(), F_OK) != 0 && errno == ENOENT)
      return UniqueFd();
    return parent.Ask(MessageType::kProcessRoot, pid);
  };
  search.open_live_files = std::bind_front(&ParentLink::AskForLiveFiles, &parent);
  return search;
}

std::function<void(uint64_t, uint64_t)> ProgressReporter(MessageType type) {
  return [type, next = std::chrono::steady_clock::time_point()](uint64_t done,
                                                                uint64_t total) mutable {
    const auto now = std::chrono::steady_clock::now();
    if (now < next) return;
    next = now + std::chrono::milliseconds(100);
    ParentLink::Tell(type, done, total);
  };
}

std::string WarningAbout(const profile::Report& report) {
  const std::string missed = explain::MissedBinariesWarning(report);
  const std::string lost = explain::LossWarning(report);
  return missed + (missed.empty() || lost.empty() ? "" : ". Also, ") + lost;
}

// A map may be written later.
bool LacksJitNames(const profile::Profile& profile) {
  return std::ranges::any_of(profile.table.locations, [&](const profile::Location& location) {
    const profile::Module& module = profile.table.modules[location.module];
    if (module.kind != process::FileKind::kAnonymous) return false;
    const auto names = profile.names.find(profile::ModuleKey(module));
    return names == profile.names.end() || names->second.Find(location.offset) == nullptr;
  });
}

struct Verbs {
  Result<ResolveReply> operator()(const Resolve& verb) {
    const pipeline::Unwinding stored = order.stored ? order.stored->Copy() : pipeline::Unwinding();
    const perf::RecordingFiles files = TRY(profile::HoldIfPipedView(parent.AskForInput(0, false)));
    resolved = TRY(
        pipeline::Resolve(files,
                          {.convert = {.view = verb.view,
                                       .search = search,
                                       .threads = order.config.threads,
                                       .stored = order.stored ? &stored : nullptr,
                                       .unwinds_again = verb.tries_again,
                                       .trusts_build_ids = verb.window_boot && !verb.looks_up_names,
                                       .ended_ns = static_cast<int64_t>(verb.date_ns),
                                       .on_progress = ProgressReporter(MessageType::kProgress)},
                           .names = verb.names,
                           .looks_up_names = verb.looks_up_names,
                           .drops_unsampled_tasks = verb.drops_unsampled_tasks,
                           .window_boot = verb.window_boot,
                           .may_leave_as_is = verb.may_leave_as_is,
                           .on_naming = ProgressReporter(MessageType::kNaming)},
                          output_fd));
    if (verb.returns_chains) unwinding = std::move(resolved.unwinding);
    const profile::Report& report = resolved.profile.report;
    return ResolveReply{
        .form = resolved.form,
        .samples = report.samples,
        .lost_samples = report.lost_samples,
        .salvaged = report.salvaged,
        .is_damaged = resolved.is_damaged,
        .has_lost_data = resolved.has_lost_data,
        .has_looked_up_names = verb.looks_up_names && verb.view.names != sanitize::NamesMode::kOff,
        .lacks_jit_names =
            resolved.form == profile::Form::kRecording && LacksJitNames(resolved.profile),
        .warning = resolved.is_left_as_is ? "" : WarningAbout(report),
        .new_names = std::move(resolved.new_names),
        .outline = profile::OutlineOf(resolved.profile),
        .input_checksum = resolved.is_left_as_is
                              ? profile::ChecksumInFooter(files.main.get(), report.view_bytes)
                              : std::nullopt,
        .found_no_names = resolved.found_no_names};
  }

  Result<query::Outcome> operator()(const Answer& verb) const {
    const auto sum = [this](uint32_t number, query::SumAction action) {
      return parent.Ask(MessageType::kSum, number, static_cast<uint8_t>(action));
    };
    return query::Answer(verb.query, {std::bind_front(&ParentLink::AskForInput, &parent), output_fd,
                                      order.config.threads, sum});
  }

  Result<pipeline::Joined> operator()(const Join& verb) const {
    const perf::RecordingFiles kept = parent.AskForInput(0, false);
    return pipeline::Join(kept, parent.AskForInput(1, false), verb.shown_as, output_fd);
  }

  Result<audit::AuditReport> operator()(const Audit& verb) const {
    return audit::Audit(parent.AskForInput(0, false), verb.view);
  }

  Result<SurveyReply> operator()(const Survey& verb) const {
    SurveyReply reply;
    for (uint32_t input = 0; input < verb.inputs; ++input) {
      if (const auto outline = profile::ReadOutline(parent.AskForInput(input, false))) {
        reply.outlines.emplace(input, *outline);
      }
    }
    return reply;
  }

  Result<GoneBinaries> operator()(const SeekBinaries& /*verb*/) const {
    const binary::BinaryLocator locator(search, {});
    GoneBinaries gone;
    for (const auto& [identity, verdict] : order.stored.value_or(index::UnwindingRef()).binaries) {
      if (verdict.was_used() && !locator.LocateAgain(identity, verdict).elf) {
        gone.paths.push_back(identity.path);
      }
    }
    return gone;
  }

  Result<handover::HandedOver> operator()(const HandOver& /*verb*/) const {
    const perf::RecordingFiles files = parent.AskForInput(0, false);
    profile::Profile profile = TRY(profile::Open(TRY(profile::Classify(files)), files));
    return handover::WriteFilesForPerf(std::move(profile), search, output_fd);
  }

  const WorkOrder& order;
  ParentLink& parent;
  const int output_fd;
  const binary::BinarySearch search = SearchFor(order, parent);
  std::optional<pipeline::Unwinding> unwinding;
  pipeline::Resolved resolved;  // Kept, since an exit frees it sooner than its destructors would.
};

// Returns only if it cannot reply.
Result<> ServeOrder() {
  const UniqueFd order_file = TRY(ReceiveDescriptor(kParentSocket));
  const UniqueFd reply_file = TRY(ReceiveDescriptor(kParentSocket));
  const UniqueFd output = TRY(ReceiveDescriptor(kParentSocket));
  const SealedBytes order_bytes = TRY(SealedBytes::Map(order_file.get(), UINT64_MAX));
  const WorkOrder order = TRY(ReadOrder(order_bytes.bytes()));
  GrowHeapsInLargeSteps(order);
  ParentLink parent;
  Verbs verbs{order, parent, output.get()};
  const auto carry_out = [&verbs](const auto& verb) {
    return verbs(verb).map([](const auto& reply) { return EncodeProto(reply); });
  };
  const Result<std::string> result =
      EnterSandbox(order.confinement).and_then([&] { return std::visit(carry_out, order.verb); });
  WorkReply reply = result ? WorkReply{.outcome = *result} : WorkReply{.error = result.error()};
  if (result && verbs.unwinding) reply.unwound = index::UnwindingRef::To(*verbs.unwinding);

  std::future<Result<uint64_t>> checksum;
  if (result && order.wants_checksum)
    checksum = std::async(index::ChecksumMappedFile, output.get());
  TRY(WriteReply(reply_file.get(), reply));
  const uint64_t of_output = checksum.valid() ? TRY(checksum.get()) : 0;
  ParentLink::Tell(MessageType::kDone, of_output);
  _exit(EXIT_SUCCESS);
}

}  // namespace

void WorkerMain() {
  ResetProcessState();
  if (const Result<> served = ServeOrder(); !served) spdlog::error(served.error().message);
  _exit(EXIT_FAILURE);
}

}  // namespace unwindfs::job
