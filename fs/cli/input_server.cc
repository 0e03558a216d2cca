#include "fs/cli/input_server.h"

#include <fcntl.h>

#include <algorithm>

#include "convert/base/log.h"
#include "convert/profile/stack_sums.h"
#include "convert/profile/time_steps.h"
#include "convert/query/input_reader.h"
#include "fs/cli/input.h"

namespace unwindfs::cli {
namespace {

Result<perf::RecordingFiles> OpenAndPrefetch(const std::string& path) {
  constexpr off_t kUsualWindowBytes = 1 << 20;
  perf::RecordingFiles files = TRY(perf::RecordingFiles::FromPath(path));
  posix_fadvise(files.main.get(), 0, kUsualWindowBytes, POSIX_FADV_WILLNEED);
  return files;
}

}  // namespace

const perf::RecordingFiles* InputServer::Open(uint32_t input, bool resolved) {
  if (input >= query_.inputs.size() || errors_.contains(input)) return nullptr;
  ShowProgress(input, 0);
  Log(LogLevel::kDebug, "opening {}", query_.inputs[input].name);
  Result<perf::RecordingFiles> files = OpenFiles(input, resolved);
  if (!files) {
    errors_.emplace(input, files.error());
    return nullptr;
  }
  current_ = *std::move(files);
  return &current_;
}

Error InputServer::ErrorOf(const query::InputFailure& failure) const {
  if (const auto known = errors_.find(failure.input); known != errors_.end()) return known->second;
  return Fail("{}: {}", query_.inputs[failure.input].name, failure.message).value();
}

Result<perf::RecordingFiles> InputServer::OpenFiles(uint32_t input, bool resolved) {
  if (const auto known = of_pipes_.find(input); known != of_pipes_.end()) {
    return job::AsInput(known->second.get());
  }
  const query::Input& listed = query_.inputs[input];
  perf::RecordingFiles files =
      TRY(listed.is_in_mount
              ? OpenInMount(input)
              : OpenInput(listed.name,
                          listed.is_base && !query_.base_is_inputs ? "" : invocation_.symbols));
  if (!resolved) return files;

  sanitize::ViewOptions view = invocation_.config.view;
  if (query_.saved_as) {
    view.policy = sanitize::Policy::kStandard;
    if (view.names == sanitize::NamesMode::kOff) view.names = sanitize::NamesMode::kOn;
  }
  const auto on_progress = [&](uint64_t done, uint64_t total) {
    ShowProgress(input, total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total));
  };
  const auto on_naming = [&](uint64_t done, uint64_t total) {
    bar_.ShowNaming(listed.name, done, total);
  };
  job::Product product = TRY(producer_.Produce(
      {.files = &files,
       .place = PlaceOfInput(files),
       .spec = {.view = view},
       .retry_failed = true,
       .refresh = view.names == sanitize::NamesMode::kAdd,
       .is_quiet = invocation_.command == Command::kExplain,
       .on_progress = on_progress,
       .on_naming = query_.inputs.size() == 1 ? std::function(on_naming) : nullptr}));
  files = job::AsInput(product.file.fd.get());
  if (listed.modified_ns == 0) of_pipes_[input] = std::move(product.file.fd);
  return files;
}

// A view in a mount has no bundle, and to look for one would cost many requests. Even so the daemon
// answers several, and for each it waits for a CPU that the worker keeps busy. So the next window
// of the hour is opened while this one is read.
Result<perf::RecordingFiles> InputServer::OpenInMount(uint32_t input) {
  constexpr size_t kMaxAhead = 16;
  const auto hour_of = [this](uint32_t index) -> std::optional<int64_t> {
    if (index >= query_.inputs.size()) return std::nullopt;
    const query::Input& listed = query_.inputs[index];
    if (!listed.is_in_mount || !listed.named_ns) return std::nullopt;
    if (query::MustStayUnopened(listed, query_.SelectionOf(listed.is_base))) return std::nullopt;
    return profile::StepStart(*listed.named_ns, profile::kHourNs);
  };
  auto early = opened_ahead_.extract(input);
  const uint32_t next = input + 1;
  if (hour_of(input) && hour_of(input) == hour_of(next) && !opened_ahead_.contains(next)) {
    if (opened_ahead_.size() == kMaxAhead) opened_ahead_.erase(opened_ahead_.begin());
    opened_ahead_[next] = std::async(std::launch::async | std::launch::deferred, OpenAndPrefetch,
                                     query_.inputs[next].name);
  }
  return early ? early.mapped().get() : perf::RecordingFiles::FromPath(query_.inputs[input].name);
}

void InputServer::ShowProgress(uint32_t input, double done) {
  const size_t count = query_.inputs.size();
  shown_ = std::max(shown_, (input + done) / static_cast<double>(count));
  bar_.ShowShare(query_.inputs[input].name, shown_, Counted(count, "input"));
}

}  // namespace unwindfs::cli
