// A command line, understood.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "convert/base/clock.h"
#include "convert/base/log.h"
#include "convert/profile/selection.h"
#include "convert/profile/top_table.h"
#include "fs/config.h"
#include "fs/record/perf_options.h"

namespace unwindfs::cli {

enum class Command {
  kMount,
  kConvert,
  kTop,
  kExplain,
  kPerf,
  kShare,
  kAudit,
  kRecord,
  kStatus,
  kWarm,
  kCacheList,
  kCacheVerify,
  kCachePrune,
  kCacheForget,
};

// `record` and `perf` may also give any status of their command's.
enum class ExitStatus { kSuccess = 0, kFailure = 1, kUsage = 2 };

// The words of a command line of perf's, on either side of its input.
struct PerfCommandLine {
  std::vector<std::string> before;
  std::vector<std::string> after;
};

// Which rows of a table come first, and how many are shown.
struct TopOrder {
  bool by_total = false;
  std::optional<uint64_t> rows;
};

struct Invocation {
  Command command = Command::kMount;
  std::vector<std::string> operands;
  Config config;
  std::string output;
  std::string_view format;  // Empty until parsing is complete, if none was named.
  std::string event;
  std::string symbols;
  std::vector<std::string> bases;
  bool as_shares = false;
  profile::Selection selection;
  std::optional<profile::TimeBound> base_from;
  std::optional<profile::TimeBound> base_to;
  int64_t now_ns = WallClockNs();  // So that one "-2h" is the same time as another.
  profile::TopQuestion top;
  TopOrder order;
  std::string sums_dir;  // The cache in which `top` keeps its sums, if there is one.
  std::vector<std::pair<std::string_view, std::string>> options;  // As they were given.
  record::RecordOptions record;                                   // Its command is the operands.
  PerfCommandLine perf;                                           // Its input is the operand.
  LogLevel log_level = LogLevel::kInfo;
  bool json = false;
  bool force = false;
  bool quiet = false;
  bool help = false;
  bool version = false;

  bool has_base() const { return !bases.empty() || base_from || base_to; }
};

}  // namespace unwindfs::cli
