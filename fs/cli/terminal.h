// What the commands show to a person: results on stdout, and on stderr the log and a progress bar.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "convert/base/log.h"
#include "convert/base/result.h"

namespace unwindfs::cli {

Result<> Print(std::string_view text);
// "1.5 MiB"
std::string FormatSize(uint64_t bytes);
// "1 file", "2 files"
std::string Counted(uint64_t count, std::string_view noun);

// Whether stderr is a terminal that can redraw a line.
bool IsProgressShown();

// One line, which is erased at the end. One thread at a time may call it.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted) : enabled_(wanted && IsProgressShown()) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  // With a total of 0 it shows only how much is done.
  void Show(std::string_view label, uint64_t done_bytes, uint64_t total_bytes);
  // `whole` is what the share is of, such as "96 inputs".
  void ShowShare(std::string_view label, double share, std::string_view whole);
  // The step after unwinding, which counts addresses.
  void ShowNaming(std::string_view label, uint64_t done, uint64_t total);
  void Erase();

 private:
  void Draw(std::string line, std::string_view label);

  const bool enabled_;
  bool visible_ = false;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Lines read "unwindfs: warning: text". When stderr is the journal they carry its priorities.
void SetUpLogging(LogLevel level);

}  // namespace unwindfs::cli
