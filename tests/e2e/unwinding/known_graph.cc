#include "tests/e2e/unwinding/known_graph.h"

#include <map>
#include <stdexcept>

#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

constexpr std::string_view kPrelude = R"(
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>
#define FRAME __attribute__((noinline))
static volatile unsigned long sink;
#define Spin() for (int i = 0; i < 500000; i++) sink = sink + i
#define REPEAT(call) for (clock_t end = clock() + CLOCKS_PER_SEC / 1000 * 80; clock() < end;) call
)";

}  // namespace

const std::string_view kPlainProgram = R"(
FRAME void leaf(void) { Spin(); }
FRAME void middle(void) { volatile char pad[40]; pad[0] = 0; leaf(); sink += pad[0]; }
FRAME void outer(void) { middle(); }
int main(void) { REPEAT(outer()); }
)";

const profile::LibraryReport& KnownProfile::Library(std::string_view suffix) const {
  for (const profile::LibraryReport& library : report.libraries) {
    if (library.path.ends_with(suffix)) return library;
  }
  throw std::runtime_error("the report does not name " + std::string(suffix));
}

std::vector<ScriptSample> KnownProfile::In(const std::string& leaf) const {
  const testing::Matcher<std::string> is_leaf = testing::MatchesRegex(leaf);
  std::vector<ScriptSample> found;
  for (const ScriptSample& sample : samples) {
    const std::vector<ScriptFrame> frames = sample.UserFrames();
    if (!frames.empty() && is_leaf.Matches(frames[0].symbol)) found.push_back(sample);
  }
  return found;
}

testing::AssertionResult HaveChain(const std::vector<ScriptSample>& samples,
                                   const std::string& chain) {
  std::map<std::string, size_t> counts;
  for (const ScriptSample& sample : samples) ++counts[sample.UserChain()];
  const testing::Matcher<std::string> is_right = testing::MatchesRegex("(" + chain + ")");
  size_t wrong = 0;
  std::string listing;
  for (const auto& [names, count] : counts) {
    if (is_right.Matches(names)) continue;
    wrong += count;
    if (listing.size() < 2000)
      listing += "\n  " + std::to_string(count) + " " + names.substr(0, 700);
  }
  if (samples.size() >= 30 && wrong * 100 <= samples.size()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << wrong << " of " << samples.size() << " samples are not " << chain << listing;
}

std::string KnownGraph::Build(const std::string& name, std::string_view source,
                              const std::string& flags, const std::string& compiler) const {
  return box_.Compile(
      name, std::string(kPrelude).append(source),
      "-O1 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -Wl,--build-id=sha1 " + flags,
      compiler);
}

KnownProfile KnownGraph::Convert(const std::string& recording, binary::BinarySearch search) const {
  search.owner_home = box_.path();
  const ConvertedView view = ConvertPathOrDie(recording, {.search = std::move(search)});
  WriteFile(box_ / "view.data", view.bytes);
  // Kernel names take perf longer to load than all the rest.
  return {.report = view.report,
          .samples = box_.Script(box_ / "view.data", "--kallsyms /dev/null --max-stack 10000")};
}

}  // namespace unwindfs
