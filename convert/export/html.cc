// One page with everything in it. Nothing of a profile is in its markup: all is in the data.
#include <optional>
#include <vector>

#include "convert/export/output.h"
#include "convert/export/tree_data.h"
#include "convert/export/web_files.h"

namespace unwindfs::exports {

Result<> WritePage(const ExportInput& input, int fd) {
  StackTree own;
  if (input.tree == nullptr) {
    std::vector<std::optional<size_t>> event_of(input.profile.events.size());
    for (size_t event = 0; event < event_of.size(); ++event) {
      if (!input.event_was_named || event == input.event) event_of[event] = event;
    }
    own.Add(input.profile, event_of);
  }
  const TreeData data = TRY(EncodeTree(input.tree != nullptr ? *input.tree : own, input));
  TextOutput out(fd);
  out.Print(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
      "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<link rel=\"icon\" href=\"data:,\">\n<title>Profile</title>\n<style>\n{}</style>\n{}"
      "<script type=\"text/plain\" id=\"data\">{}</script>\n<script>\n{}</script>\n</html>\n",
      kPageStyle, kPageBody, data.base64, kPageScript);
  return out.Flush();
}

}  // namespace unwindfs::exports
