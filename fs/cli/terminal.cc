#include "fs/cli/terminal.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

#include "convert/base/file_io.h"
#include "convert/base/text.h"

namespace unwindfs::cli {
namespace {

std::string Cells(double share) {
  constexpr size_t kCells = 20;
  return fmt::format("[{:<{}}] {:3.0f}%", std::string(static_cast<size_t>(share * kCells), '#'),
                     kCells, share * 100);
}

constexpr std::string_view kEraseLine = "\r\x1b[K";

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

Result<> Print(std::string_view text) {
  const Result<> written = WriteAll(STDOUT_FILENO, AsBytes(text));
  return written ? written : InContext("stdout", written.error());
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool IsProgressShown() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void ProgressBar::Show(std::string_view label, uint64_t done_bytes, uint64_t total_bytes) {
  if (total_bytes == 0) return Draw(FormatSize(done_bytes), label);
  ShowShare(label, static_cast<double>(done_bytes) / static_cast<double>(total_bytes),
            FormatSize(total_bytes));
}

void ProgressBar::ShowNaming(std::string_view label, uint64_t done, uint64_t total) {
  const double share = total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total);
  Draw(Cells(share) + " named", label);
}

void ProgressBar::ShowShare(std::string_view label, double share, std::string_view whole) {
  share = std::min(1.0, share);
  std::string line = fmt::format("{} of {}", Cells(share), whole);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  if (elapsed.count() > 2 && share > 0.01) {
    line += fmt::format(", {:.0f} s left", elapsed.count() * (1 - share) / share);
  }
  Draw(std::move(line), label);
}

void ProgressBar::Draw(std::string line, std::string_view label) {
  if (!enabled_) return;
  line += "  " + PrintableLine(label);
  // A line that wraps cannot be erased.
  winsize window{};
  const bool knows_width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1;
  line.resize(std::min<size_t>(line.size(), knows_width ? window.ws_col - 1 : 79));
  visible_ = WriteAll(STDERR_FILENO, AsBytes(std::string(kEraseLine) + line)).has_value();
}

void ProgressBar::Erase() {
  if (std::exchange(visible_, false)) (void)WriteAll(STDERR_FILENO, AsBytes(kEraseLine));
}

void SetUpLogging(LogLevel level) {
  auto logger = std::make_shared<spdlog::logger>("unwindfs", std::make_shared<StderrSink>());
  logger->set_level(
      static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level)));
  spdlog::set_default_logger(std::move(logger));
}

}  // namespace unwindfs::cli
