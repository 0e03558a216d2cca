// The view's table of build ids, as `perf buildid-list` prints it.
#include "convert/base/text.h"
#include "convert/export/export.h"
#include "convert/export/output.h"

namespace unwindfs::exports {

Result<> WriteBuildIds(const ExportInput& input, int fd) {
  TextOutput out(fd);
  for (const perf::BuildIdEntry& entry : input.profile.metadata.build_ids) {
    out.Print("{:<40} {}\n", entry.id.Hex(), EscapedText(entry.path));
  }
  return out.Flush();
}

}  // namespace unwindfs::exports
