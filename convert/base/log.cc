#include "convert/base/log.h"

#include <spdlog/spdlog.h>

#include <array>

namespace unwindfs {

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args) {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  const std::string line = fmt::vformat(format, args);
  spdlog::default_logger_raw()->log(kLevels[static_cast<size_t>(level)],
                                    spdlog::string_view_t(line));
}

}  // namespace unwindfs
