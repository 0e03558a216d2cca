#include "fs/cli/input_server.h"

#include <fcntl.h>

#include <algorithm>

#include "convert/base/log.h"
#include "fs/cli/input.h"

namespace unwindfs::cli {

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
  // A view in a mount has no bundle, and to look for one would cost many requests.
  perf::RecordingFiles files =
      TRY(listed.is_in_mount
              ? perf::RecordingFiles::FromPath(listed.name)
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

void InputServer::ShowProgress(uint32_t input, double done) {
  const size_t count = query_.inputs.size();
  shown_ = std::max(shown_, (input + done) / static_cast<double>(count));
  bar_.ShowShare(query_.inputs[input].name, shown_, Counted(count, "input"));
}

}  // namespace unwindfs::cli
