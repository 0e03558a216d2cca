// The worker's side of fs/job/worker_process.h.
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <functional>
#include <future>
#include <mutex>
#include <new>
#include <span>
#include <vector>

#include "convert/base/file_io.h"
#include "fs/job/channel.h"
#include "fs/job/worker_process.h"
#include "fs/job/worker_verbs.h"
#include "index/checksum.h"

namespace unwindfs::job {
namespace {

constexpr int kParentSocket = STDIN_FILENO;

// Any thread may call it.
class ParentLink {
 public:
  // Each field goes as it lies in memory.
  template <typename... Fields>
  static void Tell(MessageType type, const Fields&... fields) {
    ByteWriter message;
    Put(type, message);
    (Put(fields, message), ...);
    if (!WriteAll(kParentSocket, message.bytes())) _exit(EXIT_FAILURE);
  }

  template <typename... Fields>
  UniqueFd Ask(MessageType type, const Fields&... fields) {
    const std::lock_guard lock(asking_);
    Tell(type, fields...);
    return Receive();
  }

  std::vector<UniqueFd> AskForLiveFiles(const process::FileIdentity& file, uint32_t pid) {
    const std::lock_guard lock(asking_);
    Tell(MessageType::kLiveFiles, pid, file.major, file.minor, file.inode, AsBytes(file.path));
    std::vector<UniqueFd> answers;
    while (UniqueFd answer = Receive()) answers.push_back(std::move(answer));
    return answers;
  }

  // The worker is not told its name, so its errors can be stored and shown under any name.
  perf::RecordingFiles AskForInput(uint32_t input, bool resolved) {
    const std::lock_guard lock(asking_);
    Tell(MessageType::kInput, input, resolved);
    perf::RecordingFiles files{.main = Receive()};
    if (!files.main) return files;
    files.kallsyms = Receive();
    std::string label;
    files.bundle = Receive(&label);
    files.bundle_is_required = label.starts_with('!');
    files.bundle_name = label.erase(0, 1);
    while (UniqueFd part = Receive()) files.parts.push_back(std::move(part));
    return files;
  }

 private:
  static void Put(Bytes bytes, ByteWriter& out) { out.Append(bytes); }
  static void Put(const auto& field, ByteWriter& out) { out.Append(BytesOf(std::span(&field, 1))); }

  static UniqueFd Receive(std::string* label = nullptr) {
    // Going on without the answer would store short callchains for good.
    Result<UniqueFd> answer = ReceiveDescriptor(kParentSocket, label);
    if (!answer) _exit(EXIT_FAILURE);
    return *std::move(answer);
  }

  std::mutex asking_;
};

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

WorkReply ReplyFor(const Result<WorkResult>& result) {
  if (!result) return {.error = result.error()};
  WorkReply reply{.outcome = result->outcome};
  if (result->unwinding) reply.unwound = index::UnwindingRef::To(*result->unwinding);
  return reply;
}

// Returns only if it cannot reply.
Result<> ServeOrder() {
  const UniqueFd order_file = TRY(ReceiveDescriptor(kParentSocket));
  const UniqueFd reply_file = TRY(ReceiveDescriptor(kParentSocket));
  const UniqueFd output = TRY(ReceiveDescriptor(kParentSocket));
  const SealedBytes order_bytes = TRY(SealedBytes::Map(order_file.get(), UINT64_MAX));
  const WorkOrder order = TRY(ReadOrder(order_bytes.bytes()));
  GrowHeapsInLargeSteps(order);
  ParentLink parent;
  const WorkerServices services{.output_fd = output.get(),
                                .search = SearchFor(order, parent),
                                .open = std::bind_front(&ParentLink::AskForInput, &parent),
                                .on_progress = ProgressReporter(MessageType::kProgress),
                                .on_naming = ProgressReporter(MessageType::kNaming),
                                .sum = [&parent](uint32_t sum, query::SumAction action) {
                                  return parent.Ask(MessageType::kSum, sum,
                                                    static_cast<uint8_t>(action));
                                }};
  const Result<WorkResult> result =
      EnterSandbox(order.confinement).and_then([&] { return CarryOut(order, services); });

  std::future<Result<uint64_t>> checksum;
  if (result && order.wants_checksum)
    checksum = std::async(index::ChecksumMappedFile, output.get());
  TRY(WriteReply(reply_file.get(), ReplyFor(result)));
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
