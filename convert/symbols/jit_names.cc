#include "convert/symbols/jit_names.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "convert/base/file_io.h"
#include "convert/binary/regular_file.h"

namespace unwindfs::symbols {
namespace {

constexpr size_t kMaxJitMapBytes = 1 << 30;

// Consumes a number and the spaces after it. Java writes "0x" before it, and the others do not.
std::optional<uint64_t> TakeHexField(std::string_view& line) {
  if (line.starts_with("0x")) line.remove_prefix(2);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(line.begin(), line.end(), value, 16);
  if (error != std::errc() || end == line.end() || *end != ' ') return std::nullopt;
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', end - line.begin())));
  return value;
}

std::optional<std::string> ReadJitMap(const std::string& path) {
  // Anyone may make a link in /tmp, to a file that is not theirs to read.
  struct stat named {};
  struct stat opened {};
  const UniqueFd fd = binary::OpenRegularFile(path);
  if (!fd || lstat(path.c_str(), &named) != 0 || fstat(fd.get(), &opened) != 0 ||
      named.st_dev != opened.st_dev || named.st_ino != opened.st_ino) {
    return std::nullopt;
  }
  Result<std::string> text = ReadToEnd(fd.get(), kMaxJitMapBytes);
  return text ? std::optional(std::move(*text)) : std::nullopt;
}

// The pid by which a running process knows itself, if it is in a container.
std::optional<std::string> InnermostPid(uint32_t pid) {
  const UniqueFd fd(open(fmt::format("/proc/{}/status", pid).c_str(), O_RDONLY | O_CLOEXEC));
  const std::string status = fd ? ReadToEnd(fd.get(), 1 << 20).value_or("") : "";
  const size_t start = status.find("\nNStgid:");
  if (start == std::string::npos) return std::nullopt;
  const std::string line = status.substr(start, status.find('\n', start + 1) - start);
  return line.substr(line.rfind('\t') + 1);
}

std::optional<std::string> FindJitMap(uint32_t pid, const binary::BinarySearch& search) {
  const std::string path = fmt::format("/tmp/perf-{}.map", pid);
  std::optional<std::string> map;
  if (!search.symfs.empty()) map = ReadJitMap(search.symfs + path);
  if (map) return map;
  if (const auto own_pid = InnermostPid(pid)) {
    const UniqueFd root_fd = search.open_process_root ? search.open_process_root(pid) : UniqueFd();
    const std::string root = root_fd ? fmt::format("/proc/self/fd/{}", root_fd.get())
                                     : fmt::format("/proc/{}/root", pid);
    map = ReadJitMap(fmt::format("{}/tmp/perf-{}.map", root, *own_pid));
  }
  return map ? map : ReadJitMap(path);
}

}  // namespace

void NameFromJitMap(std::string_view map, std::span<const uint64_t> addresses,
                    profile::ModuleNames& names) {
  std::vector<profile::Symbol> symbols(addresses.size());
  // A last line without its newline is still being written.
  for (size_t end = 0; (end = map.find('\n')) != std::string_view::npos;) {
    std::string_view line = map.substr(0, end);
    map.remove_prefix(end + 1);
    const std::optional<uint64_t> start = TakeHexField(line);
    const std::optional<uint64_t> size = TakeHexField(line);
    if (!start || !size || line.empty()) continue;
    auto at = std::lower_bound(addresses.begin(), addresses.end(), *start);
    for (; at != addresses.end() && *at - *start < *size; ++at) {
      symbols[at - addresses.begin()] = {.name = line, .start = *start, .size = *size};
    }
  }
  for (size_t index = 0; index < addresses.size(); ++index) {
    if (!symbols[index].name.empty()) names.Add(addresses[index], {.symbol = symbols[index]});
  }
}

void NameJit(const JitToName& jit, std::span<const uint64_t> addresses,
             const binary::BinarySearch& search, profile::ModuleNames& names) {
  // Add keeps the first name, so a child's own map comes before the one that it inherited.
  if (const auto map = FindJitMap(jit.pid, search)) NameFromJitMap(*map, addresses, names);
  if (jit.mapper_pid == jit.pid) return;
  if (const auto map = FindJitMap(jit.mapper_pid, search)) NameFromJitMap(*map, addresses, names);
}

}  // namespace unwindfs::symbols
