// Log lines go to spdlog's default logger, which the program sets up. Any thread may log.
#pragma once

#include <fmt/core.h>

namespace unwindfs {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void LogFormatted(LogLevel level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  LogFormatted(level, format, fmt::make_format_args(args...));
}

}  // namespace unwindfs
