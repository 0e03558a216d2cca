// The writers of the export formats, each in the file of its name.
#pragma once

#include "convert/base/result.h"
#include "convert/export/export.h"
#include "convert/profile/profile.h"

namespace unwindfs::exports {

// These need ProfileDetail::kStacks.
Result<> WriteFolded(const profile::Profile& profile, size_t event, int fd);
Result<> WriteFlamegraph(const profile::Profile& profile, size_t event, int fd);
Result<> WritePprof(const profile::Profile& profile, int fd);

// Walks the view that `profile` was read from a second time.
Result<> WriteScript(profile::Profile& profile, int view_fd, int fd);
Result<> WriteSymbolBundle(const profile::Profile& profile, TreeSink& tree);

// These name nothing.
Result<> WriteCtf(int view_fd, TreeSink& tree);
Result<> WriteBuildIds(int view_fd, int fd);

}  // namespace unwindfs::exports
