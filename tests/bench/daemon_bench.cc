// The daemon under many recordings and many readers. Prints Markdown.
//
//   daemon_bench [RECORDINGS [READERS]]
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <future>
#include <random>
#include <vector>

#include "tests/support/mount.h"
#include "tests/support/mount_recordings.h"
#include "tests/support/profile_files.h"

namespace unwindfs {
namespace {

constexpr size_t kStages = 5;
constexpr size_t kSamples = 20;

template <typename Action>
double Milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double Quantile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  return values.at(static_cast<size_t>(fraction * (values.size() - 1)));
}

double OpenMilliseconds(const std::string& path) {
  UniqueFd fd;
  const double time = Milliseconds([&] { fd.Reset(open(path.c_str(), O_RDONLY | O_CLOEXEC)); });
  if (!fd) throw std::runtime_error("cannot open " + path);
  return time;
}

class DaemonBenchmark {
 public:
  DaemonBenchmark(size_t recordings, size_t readers)
      : recordings_(recordings), readers_(readers), mount_(source_.path()) {
    // They differ, since a copy of a known recording is not unwound again.
    for (size_t i = 0; i < recordings_; ++i) {
      const std::string raw = NumberedRecording(i, kSamples).Build();
      views_.push_back(ProfileOf(raw));
      WriteFile(source_ / Name(i), raw);
    }
  }

  void Run() {
    fmt::print("## The daemon, with {} recordings and {} readers\n\n", recordings_, readers_);
    fmt::print(
        "The readers read every recording's view, in {} stages, and then all of them twice more. "
        "After each they open a view that is cached, and a plain file; those opens are timed. "
        "Memory and descriptors are the daemon's, after the stage.\n\n",
        kStages);
    const std::string unconverted = Listing("none converted");
    if (mount_.Unwinds() != 0) throw std::runtime_error("ls -l converted a recording");
    Check(0);
    fmt::print(
        "| Stage | Unwinds | Seconds | Cached open, ms: median | 99% | worst | Plain open, ms: 99% "
        "| Resident MB | Descriptors |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|\n");
    for (size_t stage = 0; stage < kStages; ++stage) {
      Stage("converting", stage * recordings_ / kStages, (stage + 1) * recordings_ / kStages);
    }
    for (int pass = 0; pass < 2; ++pass) Stage("all cached", 0, recordings_);
    fmt::print(
        "\n| `ls -l`, median of 5 | Mount, s | Source, s | Ratio |\n|---|--:|--:|--:|\n{}{}\n",
        unconverted, Listing("all converted"));
  }

 private:
  static std::string Name(size_t number) { return fmt::format("{:06}.data", number); }

  void Check(size_t number) const {
    if (ReadFile(mount_ / Name(number)) != views_[number])
      throw std::runtime_error("a view is wrong");
  }

  std::string Listing(std::string_view state) const {
    const auto list = [&](const std::string& directory) {
      return Milliseconds([&] {
        const std::string count = ShellOrDie("ls -l " + Quote(directory) + " | grep -c data$");
        if (std::stoull(count) != recordings_) throw std::runtime_error("a listing is short");
      });
    };
    std::vector<double> mounted;
    std::vector<double> plain;
    for (int run = 0; run < 5; ++run) {
      mounted.push_back(list(mount_.path()) / 1000);
      plain.push_back(list(source_.path()) / 1000);
    }
    return fmt::format("| {} | {:.2f} | {:.2f} | {:.1f} |\n", state, Quantile(mounted, 0.5),
                       Quantile(plain, 0.5), Quantile(mounted, 0.5) / Quantile(plain, 0.5));
  }

  // The views before `first` are cached, and so is the very first.
  void Stage(std::string_view name, size_t first, size_t end) const {
    std::vector<double> cached(end - first);
    std::vector<double> plain(end - first);
    std::atomic<size_t> next = first;
    const auto reader = [&](size_t seed) {
      std::mt19937 random(seed);
      for (size_t number = next++; number < end; number = next++) {
        Check(number);
        const std::string other = Name(random() % std::max<size_t>(first, 1));
        cached[number - first] = OpenMilliseconds(mount_ / other);
        plain[number - first] = OpenMilliseconds(source_ / other);
      }
    };
    const double time = Milliseconds([&] {
      std::vector<std::future<void>> readers(readers_);
      for (size_t i = 0; i < readers_; ++i) readers[i] = std::async(std::launch::async, reader, i);
      for (std::future<void>& finished : readers) finished.get();
    });
    const std::string status = ReadFile(fmt::format("/proc/{}/status", mount_.pid()));
    const double resident_mb = std::stod(status.substr(status.find("VmRSS:") + 6)) / 1024;
    const auto descriptors = std::distance(
        std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", mount_.pid())), {});
    fmt::print("| {} | {} | {:.1f} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.1f} | {} |\n", name,
               mount_.Unwinds(), time / 1000, Quantile(cached, 0.5), Quantile(cached, 0.99),
               Quantile(cached, 1), Quantile(plain, 0.99), resident_mb, descriptors);
    std::fflush(stdout);
  }

  const size_t recordings_;
  const size_t readers_;
  const TempDir source_;
  const Mount mount_;
  std::vector<std::string> views_;
};

}  // namespace
}  // namespace unwindfs

int main(int argc, char** argv) {
  try {
    const size_t recordings = argc > 1 ? std::stoull(argv[1]) : 10'000;
    const size_t readers = argc > 2 ? std::stoull(argv[2]) : 64;
    if (recordings < unwindfs::kStages || readers == 0) throw std::runtime_error("too few");
    unwindfs::DaemonBenchmark(recordings, readers).Run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "daemon_bench [RECORDINGS [READERS]]: %s\n", error.what());
    return 1;
  }
}
