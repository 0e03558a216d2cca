// Runs other programs from a test.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

namespace unwindfs {

struct CommandResult {
  int status = 0;  // The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

// Runs a bash command line, with pipefail and with nothing on its stdin.
CommandResult Shell(const std::string& command);
// Its stdout. Throws, which fails the test, unless it exits with 0.
std::string ShellOrDie(const std::string& command);
std::string Quote(std::string_view word);

std::string UnwindfsPath();  // The program that was built with the tests.
std::string SourcePath(std::string_view relative);

bool HasTool(std::string_view name);
// Where scripts/install-tools puts the programs of a tool in scripts/tools.txt, as in
// ExtraToolBin("perf") + "/perf". Empty when the tool is not installed. For REQUIRE_EXTRA_TOOL.
std::string ExtraToolBin(std::string_view name);
bool InContinuousIntegration();

}  // namespace unwindfs

// Skips the test, saying what it lacks. Under CI=true the test fails instead.
#define REQUIRE(condition, what)                                             \
  do {                                                                       \
    if (condition) break;                                                    \
    if (::unwindfs::InContinuousIntegration()) FAIL() << "needs " << (what); \
    GTEST_SKIP() << "needs " << (what);                                      \
  } while (false)
#define REQUIRE_TOOL(name) REQUIRE(::unwindfs::HasTool(name), name)
#define REQUIRE_EXTRA_TOOL(name)                   \
  REQUIRE(!::unwindfs::ExtraToolBin(name).empty(), \
          "a tool beyond Debian 12: run scripts/install-tools " name)
