// Profiles whose samples are known, and the program's answers about them.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "tests/support/built_profile.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {

using Weights = std::map<std::string, uint64_t>;

inline constexpr uint64_t kSecond = 1'000'000'000;
inline constexpr uint64_t kBootNs = 1000 * kSecond;
inline constexpr uint64_t kTwoPmUtcNs = 1'798'207'200 * kSecond;  // On 2026-12-25.

// Its samples begin at `start_ns`, a second apart.
class JitStacks {
 public:
  explicit JitStacks(uint64_t start_ns = kTwoPmUtcNs, EventSpec event = {}) {
    event.sample_type = kFramePointerLayout;
    builder.Event(event).Clock(start_ns, kBootNs).At(kBootNs - kSecond);
  }
  JitStacks& Process(uint32_t pid, const std::string& comm) {
    builder.Task(pid).Comm(comm).Mmap("//anon", kBuiltJitStart, 0x10000);
    return *this;
  }
  // Functions go root first.
  JitStacks& Add(uint32_t pid, const std::vector<uint64_t>& functions, uint64_t weight) {
    std::vector<uint64_t> chain = {perf::kContextUser};
    for (auto at = functions.rbegin(); at != functions.rend(); ++at) {
      chain.push_back(kBuiltJitStart + *at * 256 + 8);
    }
    builder.Task(pid).At(kBootNs + kSecond * samples_++);
    builder.Sample({.ip = chain[1], .period = weight, .callchain = chain});
    return *this;
  }

  RecordingBuilder builder;

 private:
  uint64_t samples_ = 0;
};

class Queries : public testing::Test, protected PerfSandbox {
 protected:
  using PerfSandbox::Run;

  void Keep(const std::string& name, const JitStacks& stacks, uint64_t named = UINT64_MAX) {
    WriteFile(*this / name, BuiltProfile(stacks.builder).File(named));
  }
  CommandResult Ask(const std::string& arguments) {
    return Run(fmt::format("TZ=UTC {} {}", Quote(UnwindfsPath()), arguments));
  }
  std::string Answer(const std::string& arguments) {
    const CommandResult result = Ask(arguments);
    EXPECT_EQ(result.status, 0) << arguments << "\n" << result.err;
    return result.out;
  }
  // Empty for an empty selection.
  Weights Folded(const std::string& arguments) {
    const CommandResult result = Ask("convert --format folded -o - " + arguments);
    if (result.status != 0) {
      EXPECT_THAT(result.err, testing::HasSubstr("the selection has no samples")) << arguments;
    }
    Weights weights;
    std::istringstream in(result.out);
    uint64_t weight = 0;
    for (std::string stack; in >> stack >> weight;) weights[stack] += weight;
    return weights;
  }
  nlohmann::json Top(const std::string& arguments) {
    return nlohmann::json::parse(Answer("top --json " + arguments));
  }
  Weights TopColumn(const std::string& arguments, const char* column) {
    Weights weights;
    const nlohmann::json top = Top(arguments);
    for (const nlohmann::json& row : top["rows"]) weights[row["name"]] = row[column];
    return weights;
  }

  void KeepTwoTasks(const std::string& name, uint64_t start_ns = kTwoPmUtcNs) {
    Keep(name, JitStacks(start_ns)
                   .Process(11, "redis")
                   .Process(22, "nginx")
                   .Add(11, {0, 1}, 10)
                   .Add(22, {0, 2}, 20)
                   .Add(11, {0, 1, 1, 3}, 40));
  }
};

}  // namespace unwindfs
