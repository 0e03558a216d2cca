// A real mount, served by the program that was built with the tests.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tests/support/files.h"
#include "tests/support/shell.h"

namespace unwindfs {

// Starts `unwindfs SOURCE MOUNTPOINT -f` and waits until it is mounted. Leaves neither a mount nor
// a process behind. Every function throws on failure.
class Mount {
 public:
  // `options` is what follows -o. Unless it has a cache=, the cache is private to this object.
  explicit Mount(std::string source, std::string options = "");
  Mount(const Mount&) = delete;
  Mount& operator=(const Mount&) = delete;
  ~Mount();

  const std::string& path() const { return mountpoint_; }
  std::string operator/(std::string_view name) const { return path() + "/" + std::string(name); }
  std::string cache() const { return scratch_ / "cache"; }  // The private one.
  pid_t pid() const { return pid_; }

  std::string Log() const;         // What the daemons have written so far.
  std::string StatusJson() const;  // From `unwindfs status --json`.
  uint64_t Unwinds() const;        // Its `unwinds`.

  // Signals the daemon and returns its exit status, or 128 plus the signal that killed it.
  int Stop();
  int Kill();    // Leaves a dead mount, which Start clears.
  void Start();  // After Stop or Kill, with the same mountpoint and cache.

 private:
  int End(int signal_number);

  TempDir scratch_;
  std::string source_;
  std::string options_;
  std::string mountpoint_;
  pid_t pid_ = -1;
};

bool CanMount();

// Polls until the condition holds. False if it still does not after a minute.
[[nodiscard]] bool Eventually(const std::function<bool()>& condition);

}  // namespace unwindfs

#define REQUIRE_FUSE() REQUIRE(::unwindfs::CanMount(), "access to /dev/fuse")
