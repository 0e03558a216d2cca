#include "fs/cli/logging.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>
#include <mutex>

#include "convert/base/file_io.h"
#include "convert/base/text.h"
#include "fs/cli/terminal.h"

namespace unwindfs::cli {
namespace {

// The variable is inherited, so it counts only if it describes stderr: see systemd.exec(5).
bool StderrIsJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

class StderrSink : public spdlog::sinks::base_sink<std::mutex> {
 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    constexpr std::array kPriorities = {"<7>", "<6>", "<4>", "<3>"};
    constexpr std::array kLabels = {
        "unwindfs: debug: ", "unwindfs: ", "unwindfs: warning: ", "unwindfs: "};
    const size_t level = std::clamp<int>(message.level - spdlog::level::debug, 0, 3);
    // File names may hold newlines and escapes.
    const std::string line = fmt::format(
        "{}{}{}\n", IsProgressShown() ? kEraseLine : "", (journal_ ? kPriorities : kLabels)[level],
        PrintableLine({message.payload.data(), message.payload.size()}));
    (void)WriteAll(STDERR_FILENO, AsBytes(line));
  }
  void flush_() override {}

 private:
  const bool journal_ = StderrIsJournal();
};

}  // namespace

void SetUpLogging(LogLevel level) {
  auto logger = std::make_shared<spdlog::logger>("unwindfs", std::make_shared<StderrSink>());
  logger->set_level(
      static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level)));
  spdlog::set_default_logger(std::move(logger));
}

}  // namespace unwindfs::cli
