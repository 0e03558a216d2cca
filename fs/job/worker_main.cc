// The worker's side of fs/job/worker_process.h.
#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <future>
#include <mutex>
#include <new>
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
  static void Tell(MessageType type, const ByteWriter& body = {}) {
    ByteWriter message;
    message.U8(static_cast<uint8_t>(type));
    message.Append(body.bytes());
    if (!WriteAll(kParentSocket, message.bytes())) _exit(EXIT_FAILURE);
  }

  UniqueFd Ask(MessageType type, const ByteWriter& body) {
    const std::lock_guard lock(asking_);
    Tell(type, body);
    return Receive();
  }

  std::vector<UniqueFd> AskForSeveral(MessageType type, const ByteWriter& body) {
    const std::lock_guard lock(asking_);
    Tell(type, body);
    std::vector<UniqueFd> answers;
    while (UniqueFd answer = Receive()) answers.push_back(std::move(answer));
    return answers;
  }

  UniqueFd AskForSum(uint32_t sum, query::SumAction action) {
    ByteWriter body;
    body.U32(sum);
    body.U8(static_cast<uint8_t>(action));
    return Ask(MessageType::kSum, body);
  }

  // The worker is not told its name, so its errors can be stored and shown under any name.
  perf::RecordingFiles AskForInput(uint32_t input, bool resolved) {
    ByteWriter body;
    body.U32(input);
    body.U8(resolved ? 1 : 0);
    const std::lock_guard lock(asking_);
    Tell(MessageType::kInput, body);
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
  if (limit != 0 && limit / 16 < kStepBytes * std::max(order.threads, 1U)) return;
  mallopt(M_TOP_PAD, kStepBytes);
  mallopt(M_MMAP_THRESHOLD, kStepBytes);
  mallopt(M_TRIM_THRESHOLD, 4 * kStepBytes);
}

binary::BinarySearch SearchFor(const WorkOrder& order, ParentLink& parent) {
  binary::BinarySearch search{.owner_home = order.confinement.owner.home,
                              .buildid_dirs = order.buildid_dirs,
                              .symfs = order.symfs};
  if (order.debuginfod) {
    search.download = [&parent](const BuildId& build_id, binary::Artifact artifact) {
      ByteWriter body;
      body.U8(static_cast<uint8_t>(artifact));
      body.Append(build_id.bytes());
      return parent.Ask(MessageType::kDownload, body);
    };
  }
  search.open_process_root = [&parent](uint32_t pid) {
    // Most processes have exited, which can be seen from here.
    if (access(fmt::format("/proc/{}", pid).c_str(), F_OK) != 0 && errno == ENOENT)
      return UniqueFd();
    ByteWriter body;
    body.U32(pid);
    return parent.Ask(MessageType::kProcessRoot, body);
  };
  search.open_live_files = [&parent](const process::FileIdentity& file, uint32_t pid) {
    ByteWriter body;
    for (const uint32_t field : {pid, file.major, file.minor}) body.U32(field);
    body.U64(file.inode);
    body.Append(AsBytes(file.path));
    return parent.AskForSeveral(MessageType::kLiveFiles, body);
  };
  return search;
}

std::function<void(uint64_t, uint64_t)> ProgressReporter(MessageType type) {
  return [type, next = std::chrono::steady_clock::time_point()](uint64_t done,
                                                                uint64_t total) mutable {
    const auto now = std::chrono::steady_clock::now();
    if (now < next) return;
    next = now + std::chrono::milliseconds(100);
    ByteWriter body;
    body.U64(done);
    body.U64(total);
    ParentLink::Tell(type, body);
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
                                .sum = std::bind_front(&ParentLink::AskForSum, &parent)};
  const Result<WorkResult> result =
      EnterSandbox(order.confinement).and_then([&] { return CarryOut(order, services); });

  std::future<Result<uint64_t>> checksum;
  if (result && order.wants_checksum)
    checksum = std::async(index::ChecksumMappedFile, output.get());
  TRY(WriteReply(reply_file.get(), ReplyFor(result)));
  ByteWriter body;
  body.U64(checksum.valid() ? TRY(checksum.get()) : 0);
  ParentLink::Tell(MessageType::kDone, body);
  _exit(EXIT_SUCCESS);
}

}  // namespace

void WorkerMain() {
  ResetProcessState();
  if (const Result<> served = ServeOrder(); !served) spdlog::error(served.error().message);
  _exit(EXIT_FAILURE);
}

}  // namespace unwindfs::job
