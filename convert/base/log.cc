#include "convert/base/log.h"

#include <spdlog/spdlog.h>

#include <array>
#include <mutex>

namespace unwindfs {

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  // spdlog makes its default logger on first use, behind a guard that ThreadSanitizer cannot see.
  static std::once_flag made;
  std::call_once(made, spdlog::default_logger_raw);
  const std::string line = fmt::vformat(format, args);
  spdlog::default_logger_raw()->log(kLevels[static_cast<size_t>(level)],
                                    spdlog::string_view_t(line));
}

}  // namespace unwindfs
