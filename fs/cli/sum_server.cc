#include "fs/cli/sum_server.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>
#include <utility>

#include "convert/base/log.h"
#include "convert/query/sum_file.h"
#include "index/checksum.h"

namespace unwindfs::cli {
namespace {

// Each is an open file until then.
constexpr size_t kSumsInACommit = 50;

std::string_view DirectoryOf(std::string_view path) { return path.substr(0, path.rfind('/')); }

// Root may use another user's cache, or make one in that user's home. That user could then read
// the sums of root's profiles, and write the sums that root is shown.
bool IsOwnCache(std::filesystem::path directory) {
  struct stat status {};
  const bool is_new = access(directory.c_str(), F_OK) != 0;
  while (stat(directory.c_str(), &status) != 0) {
    if (!directory.has_relative_path()) return false;
    directory = directory.parent_path();
  }
  return status.st_uid == geteuid() || (is_new && geteuid() != 0);
}

}  // namespace

bool CanUseSums(const query::Query& query) {
  const auto is_relative = [](const profile::Selection& selection) {
    return (selection.from && selection.from->is_relative) ||
           (selection.to && selection.to->is_relative);
  };
  // A sum does not say which of its profiles a stack is from.
  const bool needs_each =
      query.top.grouping == profile::Grouping::kRecording && !query.selection.keeps_every_stack();
  return query.format.empty() && !query.resolves_all && !needs_each &&
         !is_relative(query.selection) && !is_relative(query.base_selection);
}

std::vector<index::SumPlace> PlanSums(query::Query& query, const std::vector<InputState>& states) {
  using Hours = std::map<int64_t, std::vector<uint32_t>>;
  std::map<std::tuple<bool, std::string_view, int64_t>, Hours> days;
  for (uint32_t index = 0; index < states.size(); ++index) {
    const query::Input& input = query.inputs[index];
    if (states[index].stamp == 0) continue;
    const std::string_view path = states[index].path;
    const std::string_view directory = DirectoryOf(path);
    const int64_t time_ns = input.named_ns.value_or(input.modified_ns);
    days[{input.is_base, input.named_ns ? DirectoryOf(directory) : directory,
          profile::StepStart(time_ns, profile::kDayNs)}]
        [profile::StepStart(time_ns, profile::kHourNs)]
            .push_back(index);
  }

  std::vector<index::SumPlace> places;
  const uint64_t release = index::Checksum(AsBytes(UNWINDFS_VERSION), query::kSumFormat);
  for (auto& [key, hours] : days) {
    const auto& [is_base, directory, day_ns] = key;
    query::Day& day = query.days.emplace_back();
    std::vector<uint64_t> keys;
    for (auto& [hour_ns, inputs] : hours) {
      std::vector<uint64_t> stamps;
      for (const uint32_t input : inputs) stamps.push_back(states[input].stamp);
      keys.push_back(index::Checksum(BytesOf<uint64_t>(stamps), release));
      places.push_back({std::string(directory), hour_ns, profile::kHourNs, query.event, keys.back(),
                        states[inputs[0]].path});
      day.hours.push_back({std::move(inputs), static_cast<uint32_t>(places.size() - 1)});
    }
    const profile::Selection& selection = query.SelectionOf(is_base);
    if (keys.size() == 1 || (selection.from && selection.from->ns > day_ns) ||
        (selection.to && selection.to->ns - profile::kDayNs < day_ns)) {
      continue;
    }
    day.sum = places.size();
    places.push_back({std::string(directory), day_ns, profile::kDayNs, query.event,
                      index::Checksum(BytesOf<uint64_t>(keys)), places[day.hours[0].sum].path});
  }
  return places;
}

SumServer::SumServer(const Invocation& invocation, const std::vector<index::SumPlace>& places,
                     index::Cache* cache)
    : invocation_(invocation),
      places_(places),
      cache_(cache),
      is_usable_(!invocation.sums_dir.empty() && invocation.config.cache_bytes > 0 &&
                 (cache != nullptr || invocation.config.cache_dir.empty()) &&
                 IsOwnCache(invocation.sums_dir)) {}

index::Cache* SumServer::CacheFor(query::SumAction action) {
  if (!is_usable_) return nullptr;
  const std::string& directory = invocation_.sums_dir;
  if (cache_ == nullptr &&
      (action != query::SumAction::kOpen || access(directory.c_str(), F_OK) == 0)) {
    Result<std::unique_ptr<index::Cache>> opened =
        index::Cache::Open(directory, invocation_.config.cache_bytes);
    is_usable_ = opened.has_value();
    if (opened) {
      own_cache_ = std::move(*opened);
    } else {
      Note(Failure(opened.error()));
    }
    cache_ = own_cache_.get();
  }
  return cache_;
}

int SumServer::Serve(uint32_t sum, query::SumAction action) {
  current_.Reset();
  index::Cache* cache = sum < places_.size() ? CacheFor(action) : nullptr;
  if (cache == nullptr) return -1;
  if (action == query::SumAction::kOpen) {
    std::optional<index::CachedFile> file = cache->sums().Open(places_[sum]).value_or(std::nullopt);
    if (file) current_ = std::move(file->fd);
    return current_.get();
  }
  auto written = being_written_.extract(sum);
  if (action == query::SumAction::kCreate) {
    // What a full disk has cut short is never kept.
    if (being_written_.size() > kSumsInACommit) being_written_.clear();
    Result<index::StagedFile> file = cache->Stage();
    if (file) return being_written_.emplace(sum, *std::move(file)).first->second.fd();
    Note(Failure(file.error()));
  } else if (written) {
    written_.push_back({places_[sum], std::move(written.mapped())});
    if (written_.size() == kSumsInACommit) Publish();
  }
  return -1;
}

void SumServer::Publish() {
  if (written_.empty()) return;
  Note(cache_->sums().Publish(std::exchange(written_, {})));
  has_published_ = true;
}

void SumServer::Finish(bool has_listed_all) {
  current_.Reset();
  being_written_.clear();
  if (!is_usable_ || cache_ == nullptr || places_.empty()) return;
  Publish();
  if (has_published_ || has_listed_all) {
    std::set<std::string_view> directories;
    std::set<std::string_view> paths;
    for (const index::SumPlace& place : places_) {
      directories.insert(place.directory);
      paths.insert(place.path);
    }
    for (const std::string_view directory : directories) {
      Note(cache_->sums().DropOrphans(std::string(directory), [&paths](const std::string& path) {
        return paths.contains(path) || access(path.c_str(), F_OK) == 0;
      }));
    }
  }
  Note(cache_->sums().Tidy(has_published_));
}

void SumServer::Note(const Result<>& result) {
  if (result || std::exchange(has_warned_, true)) return;
  // It is worth a line only where the next question will be slow for it.
  constexpr size_t kManySums = 24;
  Log(places_.size() > kManySums ? LogLevel::kWarning : LogLevel::kDebug,
      "sums are not kept for the next question: {}", result.error().message);
}

}  // namespace unwindfs::cli
