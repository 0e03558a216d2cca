#include "convert/audit/export_kind.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cctype>
#include <string_view>

#include "convert/base/file_io.h"

namespace unwindfs::audit {
namespace {

std::string_view KindOfGzipFile(Blob& start) {
  Blob head(16);
  z_stream stream{.next_in = start.data(),
                  .avail_in = static_cast<uInt>(start.size()),
                  .next_out = head.data(),
                  .avail_out = static_cast<uInt>(head.size())};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) return "";
  inflate(&stream, Z_SYNC_FLUSH);
  inflateEnd(&stream);
  const uint8_t first = head[0];
  // A protocol buffer starts with the tag of a field, and pprof's are messages or numbers.
  const bool is_tag = first >= 8 && first < 0x78 && (first % 8 == 0 || first % 8 == 2);
  if (AsText(head).starts_with("{\"profile\":")) return "a file of rows";
  if (first == '{') return "a profile for the Firefox Profiler";
  return is_tag && first != 'P' ? "a pprof profile" : "";
}

std::string_view KindOfExport(int fd) {
  if (faccessat(fd, "metadata", F_OK, 0) == 0 && faccessat(fd, "perf_stream_0", F_OK, 0) == 0) {
    return "a CTF trace";
  }
  Blob start(64 << 10);
  start.resize(ReadFullAt(fd, start, 0).value_or(0));
  const std::string_view text = AsText(start);
  if (text.starts_with("\x1f\x8b")) return KindOfGzipFile(start);
  if (text.empty() || text.find('\0') != std::string_view::npos) return "";
  if (text.starts_with("<?xml") && text.find("<svg") != std::string_view::npos) {
    return "a flame graph";
  }
  if (text.starts_with("<!DOCTYPE html>")) return "a web page";
  if (text.starts_with("{\n  \"version\"")) return "a profile's report";
  if (text.starts_with("{\n  \"event\"")) return "a table of `top`";
  if (text.find("\n\t") != std::string_view::npos) return "the text of `perf script`";
  const std::string_view line = text.substr(0, text.find('\n'));
  const size_t weight = line.find_last_not_of("0123456789");
  if (weight != std::string_view::npos && weight + 1 < line.size() && line[weight] == ' ') {
    return line.find(';') != std::string_view::npos ? "folded stacks" : "";
  }
  return "";
}

}  // namespace

Result<> RefuseExport(int fd) {
  const std::string_view kind = KindOfExport(fd);
  if (kind.empty()) return {};
  return Fail(
      "this is {}, not a perf.data. An export reveals no more than the profile that it is made "
      "from: write that with `unwindfs convert INPUT -o PROFILE.data`, and the same --policy and "
      "selection, and audit it",
      kind);
}

}  // namespace unwindfs::audit
