#include "fs/tree/status.h"

#include <fnmatch.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <nlohmann/json.hpp>

#include "convert/base/text.h"
#include "fs/job/artifact.h"
#include "fs/tree/archive_mark.h"
#include "fs/tree/paths.h"
#include "fs/tree/rights.h"
#include "index/checksum.h"

namespace unwindfs::tree {
namespace {

using StatusJson = nlohmann::ordered_json;

constexpr size_t kMaxListed = 100;

std::string_view StateAtRest(const index::ArtifactState& state) {
  if (state.cached) return "ready";
  if (state.failure) return "failed";
  return state.size ? "evicted" : "unconverted";
}

// As `record --every` names one: 2026-12-30/140000.data.
bool IsWindow(const SourceEntry& entry) {
  constexpr const char* kName =
      "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]/[0-2][0-9][0-5][0-9][0-6][0-9]*.data";
  const std::string name = ChildPath(BaseName(ParentPath(entry.path)), BaseName(entry.path));
  return entry.is_profile && fnmatch(kName, name.c_str(), 0) == 0;
}

StatusJson DescribeWindow(const std::optional<SourceEntry>& window) {
  if (!window) return nullptr;
  return {{"path", window->path},
          {"age_seconds", std::max<int64_t>(0, time(nullptr) - window->status.st_mtim.tv_sec)}};
}

StatusJson DescribeJob(const JobStatus& job) {
  return {{"path", job.name.label},
          {"state", job.running ? "converting" : "queued"},
          {"readers", job.readers},
          {"done_bytes", job.done_bytes},
          {"named_percent", job.named_percent ? StatusJson(*job.named_percent) : StatusJson()},
          {"total_bytes", job.total_bytes}};
}

// Drops the ends of the lists until the document fits in an extended attribute.
std::string DumpToFit(StatusJson document) {
  while (true) {
    std::string text = document.dump(-1, ' ', false, StatusJson::error_handler_t::replace);
    if (text.size() <= kMaxAttributeBytes) return text;
    document["truncated"] = true;
    for (const char* key : {"jobs", "failures"}) {
      StatusJson& list = document[key];
      list.erase(list.begin() + static_cast<ptrdiff_t>(list.size() / 2), list.end());
    }
  }
}

}  // namespace

std::map<std::string, std::string> StatusBoard::ExtendedAttributes(const Node& node) const {
  if (!node.place.IsOfARecording() || !node.place.inner.empty()) return {};
  ViewRequest request = node.AsRequest();
  if (node.place.IsDirectory()) {
    const Result<SourceEntry> entry = views_.inputs().Inspect(request.path);
    if (!entry || !entry->recording || entry->recording->owner != node.id.owner) return {};
    request.id = *entry->recording;
    if (request.file == nullptr) request.file = &MainView();
  }
  // Jobs first: one that ends between the two questions is then seen in the cache.
  const std::vector<JobStatus> jobs = views_.scheduler().Jobs();
  const index::ArtifactState state = views_.Peek(request);
  std::string_view name = StateAtRest(state);
  const std::string label = request.Label();
  for (const JobStatus& job : jobs) {
    if (state.cached || job.name.label != label) continue;
    name = job.running ? "converting" : "queued";
    break;
  }
  std::map<std::string, std::string> attributes;
  if (state.samples) attributes["user.unwindfs.samples"] = std::to_string(*state.samples);
  if (name == "failed") attributes["user.unwindfs.error"] = state.failure->message;
  // A full disk may have kept the index from remembering the failure.
  if (const auto shown = views_.FailureOf(request);
      shown && (name == "unconverted" || name == "evicted")) {
    name = "failed";
    attributes["user.unwindfs.error"] = *shown;
  }
  attributes["user.unwindfs.state"] = name;
  if (const Result<OpenInput> input = views_.inputs().Open(request.path)) {
    const ArchiveMark mark = ReadArchiveMark(input->files.main.get()).value_or(ArchiveMark());
    if (mark.outline && mark.outline->start_ns != 0) {
      attributes[std::string(kStartAttribute)] = std::to_string(mark.outline->start_ns);
    }
  }
  if (request.file == &WarmFile() && archive_state_) {
    if (std::optional<std::string> archived = archive_state_(request.path)) {
      attributes[std::string(kArchiveAttribute)] = *std::move(archived);
    }
  }
  return attributes;
}

std::optional<uint64_t> StatusBoard::VersionOf(const Node& node) const {
  if (node.place.role != Role::kFile || node.place.file != &MainView()) return std::nullopt;
  // A profile brings its own frames and names, and a recording gains them as binaries turn up.
  uint64_t made = 0;
  if (!node.is_profile || config_.view.names == sanitize::NamesMode::kAdd) {
    const index::ArtifactState state = views_.Peek(node.AsRequest());
    if (!state.cached) return std::nullopt;
    made = state.checksum;
  }
  const std::array<uint64_t, 5> words = {node.id.device, node.id.inode, node.id.size,
                                         static_cast<uint64_t>(node.id.ctime_ns), made};
  const std::string key = job::ArtifactKey(MainView().Spec(config_.view));
  return index::Checksum(AsBytes(key), index::Checksum(BytesOf<uint64_t>(words))) | 1;
}

std::string StatusBoard::Json(const Caller& caller) const {
  const Source& source = views_.inputs().source();
  const Rights rights(config_, caller);
  const bool anonymous = config_.view.policy == sanitize::Policy::kAnonymous;
  StatusJson document = {{"version", UNWINDFS_VERSION},
                         {"policy", anonymous ? "anonymous" : "standard"}};
  if (!anonymous && rights.MayReadAll()) {
    document["source"] = source.root();
    document["pid"] = getpid();
  }
  document["unwinds"] = views_.unwinds();
  document["backlog"] = backlog_();

  StatusJson jobs = StatusJson::array();
  for (const JobStatus& job : views_.scheduler().Jobs()) {
    if (rights.MayRead(job.name.id.owner)) jobs.push_back(DescribeJob(job));
  }
  std::multimap<std::string, index::ShownFailure> recent;
  for (const index::ShownFailure& failure : views_.RecentFailures()) {
    recent.emplace(failure.path, failure);
  }
  std::map<std::string_view, uint64_t> counts = {
      {"ready", 0}, {"evicted", 0}, {"unconverted", 0}, {"failed", 0}, {"unreadable", 0}};
  std::map<std::string, std::string> errors;
  // These are failures of the mount as a whole.
  for (auto [at, end] = recent.equal_range(""); at != end; ++at) {
    errors[std::string(BaseName(at->second.label))] = at->second.message;
  }
  std::optional<SourceEntry> newest;
  // A window from when the clock was ahead would hide that the recorder has stopped.
  const time_t latest = time(nullptr) + 60;
  const auto count = [&](const SourceListing& listing) {
    if (rights.MayReadAll()) counts["unreadable"] += listing.unreadable.size();
    for (const std::string& path : listing.stalled) {
      if (rights.MayReadAll()) errors[path] = path + ": its filesystem does not answer";
    }
    for (const SourceEntry& entry : listing.entries) {
      if (!entry.recording || !rights.MayRead(entry.recording->owner)) continue;
      if (IsWindow(entry) && entry.status.st_mtim.tv_sec <= latest &&
          (!newest || newest->status.st_mtim.tv_sec <= entry.status.st_mtim.tv_sec)) {
        newest = entry;
      }
      const index::ArtifactState state = views_.Peek({entry.path, *entry.recording, &MainView()});
      if (!state.cached && state.failure) errors[entry.path] = state.failure->message;
      for (auto [at, end] = recent.equal_range(entry.path); at != end; ++at) {
        const index::ShownFailure& failure = at->second;
        if (failure.id == *entry.recording) errors[failure.label] = failure.message;
      }
      if (state.cached) errors.erase(entry.path);
      ++counts[errors.contains(entry.path) ? "failed" : StateAtRest(state)];
    }
  };
  source.Walk("", {}, count);
  for (const auto& [state, number] : counts) document["views"][std::string(state)] = number;
  document["newest_window"] = DescribeWindow(newest);

  StatusJson failures = StatusJson::array();
  if (const Result<SourceEntry> root = source.Inspect(""); !root)
    errors["."] = root.error().message;
  for (const auto& [path, error] : errors) failures.push_back({{"path", path}, {"error", error}});
  document["truncated"] = jobs.size() > kMaxListed || failures.size() > kMaxListed;
  for (StatusJson* list : {&jobs, &failures}) {
    if (list->size() > kMaxListed) list->erase(list->begin() + kMaxListed, list->end());
  }
  document["jobs"] = std::move(jobs);
  document["failures"] = std::move(failures);
  if (const Result<index::CacheUsage> usage = views_.cache().Usage()) {
    document["cache"] = {{"recordings", usage->recordings},
                         {"files", usage->files},
                         {"file_bytes", usage->file_bytes},
                         {"max_file_bytes", usage->max_file_bytes},
                         {"index_bytes", usage->index_bytes}};
  }
  return DumpToFit(std::move(document));
}

std::string StatusBoard::Summary() const {
  return fmt::format("{} recordings unwound, {} jobs, {} in the backlog, {} recent failures",
                     views_.unwinds(), views_.scheduler().size(), backlog_(),
                     views_.RecentFailures().size());
}

}  // namespace unwindfs::tree
