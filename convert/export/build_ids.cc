// The view's table of build ids, as `perf buildid-list` prints it.
#include "convert/export/formats.h"
#include "convert/export/output.h"
#include "convert/export/text.h"
#include "convert/export/view_reader.h"

namespace unwindfs {

Result<> WriteBuildIds(int view_fd, int fd) {
  const Metadata metadata = TRY(ReadViewMetadata(view_fd));
  TextOutput out(fd);
  for (const BuildIdEntry& entry : metadata.build_ids) {
    out.Print("{:<40} {}\n", entry.id.Hex(), EscapedText(entry.path));
  }
  return out.Flush();
}

}  // namespace unwindfs
