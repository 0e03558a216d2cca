// One attempt at an artifact through a cache: takes it from there, or has it made under the
// recording's lock and publishes it. Its errors do not name the recording.
#pragma once

#include <optional>
#include <string>

#include "fs/job/attempt.h"
#include "index/cache.h"
#include "index/publish.h"

namespace unwindfs::job {

class CachedJob {
 public:
  CachedJob(index::Cache& cache, const Attempt& attempt)
      : cache_(cache),
        attempt_(attempt),
        request_(attempt.request),
        key_(ArtifactKey(request_.spec)) {}

  Result<Product> Run();

  // After a failure: false if the cache remembered it already, or it came from writing the caller's
  // copy. Neither is a reason to try again, or is held against the recording.
  bool failure_is_new() const { return failure_is_new_; }

 private:
  Result<std::optional<Product>> TakeFromCache();
  // These four run under the lock.
  Result<Product> Make();
  Result<Product> MakeView();
  Result<Product> MakeViewFrom(const index::StoredRecording* stored, bool tries_again);
  Result<Product> MakeExport();

  // Puts what the archive has in the place of the view, if the view lacks any of that.
  void TakeFromArchive(const profile::Outline& outline, std::optional<index::StagedFile>& view,
                       uint64_t& checksum);
  Result<index::CachedFile> Publish(index::Publication publication, index::StagedFile& file);
  index::CachedFile InputFile() const;
  Result<> CopyOut(int fd, uint64_t size);

  index::Cache& cache_;
  const Attempt& attempt_;
  const JobRequest& request_;
  const std::string key_;
  index::Likeness likeness_;
  bool failure_is_new_ = true;
};

}  // namespace unwindfs::job
