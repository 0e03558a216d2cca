#include "fs/cli/optional_cache.h"

#include "convert/base/log.h"

namespace unwindfs::cli {

Result<std::unique_ptr<index::Cache>> OpenOptionalCache(const Config& config) {
  if (config.cache_dir.empty()) return nullptr;
  return index::Cache::Open(config.cache_dir, config.cache_bytes);
}

void MaintainOptionalCache(const Config& config, index::Cache* cache) {
  if (cache == nullptr) return;
  if (const Result<> kept = cache->Maintain(); !kept) {
    Log(LogLevel::kWarning, "cache {}: {}", config.cache_dir, kept.error().message);
  }
}

}  // namespace unwindfs::cli
