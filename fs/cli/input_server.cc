#include "fs/cli/input_server.h"

#include <fcntl.h>

#include <algorithm>

#include "fs/cli/input.h"

namespace unwindfs::cli {

UniqueFd InputServer::Open(uint32_t input, query::InputPart part) {
  if (errors_.contains(input)) return {};
  ShowProgress(input, 0);
  Result<UniqueFd> fd = OpenPart(input, part);
  if (fd) return *std::move(fd);
  errors_.emplace(input, fd.error());
  return {};
}

Error InputServer::ErrorOf(const query::InputFailure& failure) const {
  if (const auto known = errors_.find(failure.input); known != errors_.end()) return known->second;
  return Fail("{}: {}", query_.inputs[failure.input].name, failure.message).value();
}

Result<UniqueFd> InputServer::OpenPart(uint32_t input, query::InputPart part) {
  if (part == query::InputPart::kFile || part == query::InputPart::kBundle) {
    const bool is_bundle = part == query::InputPart::kBundle;
    perf::RecordingFiles files =
        TRY(is_bundle ? OpenWithBundle(input) : OpenInput(query_.inputs[input].name));
    has_warned_ = has_warned_ || WarnOfUnusedSearch(invocation_.config.job, files);
    return std::move(is_bundle ? files.bundle : files.main);
  }
  if (!resolved_.contains(input)) resolved_[input] = TRY(Resolve(input));
  const bool is_view = part == query::InputPart::kResolvedView;
  UniqueFd fd(
      fcntl((is_view ? resolved_[input].view : resolved_[input].bundle).get(), F_DUPFD_CLOEXEC, 0));
  if (!fd) return FailErrno("cannot read {}", query_.inputs[input].name);
  if (!is_view && query_.inputs[input].modified_ns != 0) resolved_.erase(input);
  return fd;
}

Result<perf::RecordingFiles> InputServer::OpenWithBundle(uint32_t input) const {
  perf::RecordingFiles files = TRY(OpenInput(query_.inputs[input].name));
  TRY(FindBundle(query_.inputs[input].is_base ? "" : invocation_.symbols,
                 BundleSearch::kAlsoInMount, files));
  return files;
}

Result<InputServer::Resolved> InputServer::Resolve(uint32_t input) {
  const perf::RecordingFiles files = TRY(OpenWithBundle(input));
  // The worker may have read the header of stdin.
  lseek(files.main.get(), 0, SEEK_SET);
  const std::optional<index::RecordingPlace> place =
      has_cache_ ? PlaceOfInput(files) : std::nullopt;
  job::JobRequest request{.files = &files,
                          .place = place.value_or(index::RecordingPlace()),
                          .spec = {.format = exports::kBundle, .view = invocation_.config.view},
                          .retry_failed = true};
  request.on_progress = [&](uint64_t done, uint64_t total) {
    ShowProgress(input, total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total));
  };
  job::Product bundle =
      TRY(place ? producer_.Produce(request) : producer_.ProduceUncached(request));
  if (!bundle.view.fd) {
    request.spec = request.spec.View();
    bundle.view = TRY(producer_.Produce(request)).file;
  }
  return Resolved{std::move(bundle.view.fd), std::move(bundle.file.fd)};
}

void InputServer::ShowProgress(uint32_t input, double done) {
  const size_t count = query_.inputs.size();
  shown_ = std::max(shown_, (input + done) / static_cast<double>(count));
  bar_.ShowShare(query_.inputs[input].name, shown_, Counted(count, "input"));
}

}  // namespace unwindfs::cli
