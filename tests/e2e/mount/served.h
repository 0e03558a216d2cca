// What the tests of the mount share.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/types.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "convert/base/unique_fd.h"
#include "tests/support/mount.h"
#include "tests/support/mount_recordings.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {

// A source directory, and room beside it.
class Served : public testing::Test {
 protected:
  void SetUp() override;

  std::string Raw(std::string_view name) const { return source_ + "/" + std::string(name); }
  // Writes a NumberedRecording, and returns the view that it should have.
  std::string Add(std::string_view name, uint64_t number = 0, size_t samples = 50) const;
  // What `unwindfs convert` makes of a recording in the source.
  std::string Converted(std::string_view name, const std::string& options = "") const;

  PerfSandbox box_;
  const std::string source_ = box_ / "raw";
};

// Holds a conversion for as long as a test likes: the daemon, with the option `debuginfod`, asks
// this local server for the recording's binary, and gets no answer until the gate is opened.
class Gate {
 public:
  Gate();  // Before the mount, which inherits its address.

  static std::string Recording();
  void AwaitArrival();
  void Open();

 private:
  TempDir downloads_;
  UniqueFd listener_;
};

// A shell command in the background. It is killed, if need be, when this goes.
class Background {
 public:
  explicit Background(const std::string& command);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  pid_t pid() const { return pid_; }
  int Wait();  // Its exit status, or 128 plus the signal. -1 if it has not ended in a minute.

 private:
  pid_t pid_ = -1;
};

nlohmann::json StatusOf(const Mount& mount);
// How many readers wait for jobs.
size_t WaitingReaders(const Mount& mount);
std::vector<pid_t> WorkersOf(const Mount& mount);

int OpenErrno(const std::string& path);                          // 0 if it opens for reading.
std::vector<std::string> NamesIn(const std::string& directory);  // Sorted.
std::string AttributeOf(const std::string& path, const std::string& name);  // "" if it has none.
std::string Unwindfs(const std::string& arguments);                         // A command line.

}  // namespace unwindfs

#define REQUIRE_ROOT() REQUIRE(geteuid() == 0, "root")
