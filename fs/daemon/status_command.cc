// `unwindfs status`. It asks through the mount, so it reaches a daemon in any namespace, and the
// kernel tells the daemon who is asking.
#include <sys/xattr.h>

#include <nlohmann/json.hpp>

#include "convert/base/text.h"
#include "fs/cli/terminal.h"
#include "fs/daemon/commands.h"
#include "fs/tree/status.h"

namespace unwindfs::daemon {
namespace {

using Document = nlohmann::ordered_json;

Result<Document> FetchStatus(const std::string& mountpoint) {
  std::string text(tree::kMaxAttributeBytes, '\0');
  const ssize_t size = getxattr(mountpoint.c_str(), std::string(tree::kStatusAttribute).c_str(),
                                text.data(), text.size());
  if (size >= 0) {
    text.resize(size);
    Document document = Document::parse(text, nullptr, false);
    if (document.is_object() && document.contains("unwinds")) return document;
  } else if (errno == ENOTCONN) {
    return Fail("the daemon of {0} has died; mount it again, or clear it with: fusermount3 -uz {0}",
                mountpoint);
  } else if (errno != ENODATA && errno != EOPNOTSUPP) {
    return FailErrno("cannot ask {} for its status", mountpoint);
  }
  return Fail("{} is not the mountpoint of an unwindfs mount", mountpoint);
}

std::string SizeForPeople(const Document& bytes) { return cli::FormatSize(bytes.get<uint64_t>()); }

// Other users choose these names, and must not get to control the terminal with them.
std::string ForTerminal(const Document& value) {
  return PrintableLine(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string JobLine(const Document& job) {
  std::string line =
      fmt::format("{}: {}", ForTerminal(job.at("path")), ForTerminal(job.at("state")));
  if (const Document named = job.value("named_percent", Document()); !named.is_null()) {
    line += fmt::format(", {}% named", named.get<uint64_t>());
  } else if (const auto total = job.at("total_bytes").get<uint64_t>(); total > 0) {
    line += fmt::format(", {}% of {}", job.at("done_bytes").get<uint64_t>() * 100 / total,
                        SizeForPeople(total));
  }
  if (job.at("readers") != 0) line += fmt::format(", {} waiting", ForTerminal(job.at("readers")));
  return line;
}

std::string StatusText(const Document& status) {
  std::string text;
  const auto add = [&](std::string_view heading, const std::string& line) {
    text += fmt::format("{:<10}{}\n", heading, line);
  };
  for (const char* key : {"source", "policy", "pid", "unwinds"}) {
    if (status.contains(key)) add(key, ForTerminal(status.at(key)));
  }
  std::string views;
  for (const char* state : {"ready", "evicted", "unconverted", "failed", "unreadable"}) {
    const Document& count = status.at("views").at(state);
    if (views.empty() || count != 0) {
      views += fmt::format("{}{} {}", views.empty() ? "" : ", ", ForTerminal(count), state);
    }
  }
  add("views", views);
  if (const Document window = status.value("newest_window", Document()); !window.is_null()) {
    add("window", fmt::format("{} is the newest, and {} s old", ForTerminal(window.at("path")),
                              ForTerminal(window.at("age_seconds"))));
  }
  if (status.contains("cache")) {
    const Document& cache = status.at("cache");
    add("cache",
        fmt::format("{} of {} in {} files; the index takes {}",
                    SizeForPeople(cache.at("file_bytes")),
                    SizeForPeople(cache.at("max_file_bytes")), ForTerminal(cache.at("files")),
                    SizeForPeople(cache.at("index_bytes"))));
  }
  if (status.at("backlog") != 0) add("backlog", ForTerminal(status.at("backlog")));
  for (const Document& job : status.at("jobs")) add("job", JobLine(job));
  for (const Document& failure : status.at("failures")) {
    add("failure", ForTerminal(failure.at("error")));
  }
  if (status.at("truncated") == true) add("", "(more jobs or failures are not shown)");
  return text;
}

}  // namespace

Result<> RunStatus(const std::string& mountpoint, bool json) {
  const Document status = TRY(FetchStatus(mountpoint));
  try {
    return cli::Print(json ? status.dump(2) + "\n" : StatusText(status));
  } catch (const Document::exception&) {
    return Fail("{} is served by another version of unwindfs; try --json", mountpoint);
  }
}

}  // namespace unwindfs::daemon
