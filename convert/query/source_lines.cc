#include "convert/query/source_lines.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "convert/binary/regular_file.h"

namespace unwindfs::query {
namespace {

constexpr size_t kMaxSourceBytes = 32 << 20;
constexpr size_t kMaxLineBytes = 400;

std::string TidyLine(absl::string_view line) {
  std::string text(absl::StripAsciiWhitespace(line).substr(0, kMaxLineBytes));
  std::ranges::replace(text, '\t', ' ');
  return EscapedText(text);
}

}  // namespace

void AddSourceLines(profile::TopTable& table, int64_t start_ns, int64_t base_start_ns) {
  std::map<std::string, std::vector<std::pair<uint32_t, profile::TopRow*>>> by_file;
  for (profile::TopRow& row : table.rows) {
    const size_t colon = row.name.rfind(':');
    uint32_t line = 0;
    if (absl::SimpleAtoi(row.name.substr(colon + 1), &line) && line != 0) {
      by_file[row.name.substr(0, colon)].emplace_back(line, &row);
    }
  }
  for (const auto& [path, rows] : by_file) {
    // What a relative path starts from is not known.
    const UniqueFd file = path.starts_with('/') ? binary::OpenRegularFile(path) : UniqueFd();
    const std::optional<binary::FileStamp> stamp = binary::StampOf(file.get());
    const Result<std::string> text = ReadToEnd(file.get(), kMaxSourceBytes);
    if (!stamp || !text) continue;
    const std::vector<absl::string_view> lines = absl::StrSplit(*text, '\n');
    bool is_newer = false;
    for (const auto& [line, row] : rows) {
      if (stamp->modified_ns > (row->now.total > 0 ? start_ns : base_start_ns)) {
        is_newer = true;
      } else if (line <= lines.size()) {
        row->source = TidyLine(lines[line - 1]);
      }
    }
    table.newer_sources += is_newer ? 1 : 0;
  }
}

}  // namespace unwindfs::query
