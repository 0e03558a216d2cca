// What readers get: perf on real recordings, and the ways there are to read a file.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <filesystem>
#include <future>

#include "tests/e2e/mount/served.h"
#include "tests/support/profile_files.h"
#include "tests/support/view_parser.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

using Reading = Served;

TEST_F(Reading, PerfShowsTheSameSamplesWithTheirUserFrames) {
  REQUIRE_PERF();
  box_.Compile("app");
  box_.Record("raw/run.data", "./app 200");
  const Mount mount(source_);

  const std::string report = box_.RunOrDie("perf report --stdio -i " + mount / "run.data");
  for (const char* name : {"leaf", "middle", "outer", "main"}) EXPECT_THAT(report, HasSubstr(name));
  const std::string fields = "perf script -F comm,tid,time,period,event -i ";
  EXPECT_EQ(box_.RunOrDie(fields + mount / "run.data"), box_.RunOrDie(fields + Raw("run.data")));
  size_t in_leaf = 0;
  for (const ScriptSample& sample : box_.Script(mount / "run.data")) {
    if (!sample.UserChain().ends_with("leaf")) continue;
    ++in_leaf;
    EXPECT_THAT(sample.UserChain(), testing::EndsWith("main;outer;middle;leaf"));
  }
  EXPECT_GT(in_leaf, 50);
  EXPECT_EQ(mount.Unwinds(), 1);
}

TEST_F(Reading, PerfsChainsOfPythonArePrefixesOfOursInAViewATwentiethTheSize) {
  REQUIRE_PERF();
  REQUIRE_TOOL("python3");
  WriteFile(box_ / "work.py", R"(
import json, re, time
def walk(n): return [walk(n - 1), {"k": str(n)}] if n else re.findall("a+", "banana" * 50)
while time.process_time() < 1: json.loads(json.dumps(walk(30)))
)");
  // The interpreter itself: `python3` may be a shell script that starts many processes.
  box_.Record("raw/python.data", "$(python3 -c 'import sys; print(sys.executable)') work.py");
  const Mount mount(source_);

  const std::vector<ScriptSample> theirs = box_.Script(Raw("python.data"));
  const std::vector<ScriptSample> ours = box_.Script(mount / "python.data");
  ASSERT_EQ(ours.size(), theirs.size());
  ASSERT_GT(ours.size(), 300);
  size_t prefixes = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    std::vector<ScriptFrame> expected = theirs[i].UserFrames();
    if (!expected.empty() && expected.back().dso == "[unknown]") expected.pop_back();
    std::vector<ScriptFrame> found = ours[i].UserFrames();
    found.resize(std::min(found.size(), expected.size()));
    prefixes += found == expected;
  }
  const uint64_t raw_bytes = std::filesystem::file_size(Raw("python.data"));
  const uint64_t view_bytes = std::filesystem::file_size(mount / "python.data");
  RecordProperty("prefixes", fmt::format("{} of {}", prefixes, ours.size()));
  RecordProperty("times_smaller", std::to_string(raw_bytes / view_bytes));
  EXPECT_GE(prefixes * 100, ours.size() * 99);
  EXPECT_GE(raw_bytes, 20 * view_bytes);
}

TEST_F(Reading, ASecretOnTheStackIsNowhereInTheMountOrTheCache) {
  REQUIRE_PERF();
  box_.Compile("app");
  ASSERT_THAT(ReadFile(box_.Record("raw/run.data", "./app")), HasSubstr(kStackSecret));
  const Mount mount(source_);

  const std::string grep = fmt::format("grep -rlF {} ", kStackSecret);
  EXPECT_EQ(Shell(grep + mount.path() + " " + mount / ".views").status, 1);
  EXPECT_EQ(Shell(grep + mount.cache()).status, 1);
  EXPECT_EQ(mount.Unwinds(), 1);
}

TEST_F(Reading, BuildIdsNameLibcWhenItIsOnlyACaller) {
  REQUIRE_PERF();
  box_.Compile("app", R"(
volatile unsigned long sink;
int main(void) { for (long i = 0; i < 200000000; i++) sink += i; __asm__("syscall" :: "a"(60), "D"(0)); }
)");
  // With few samples, none is likely to fall in libc while the program starts.
  ASSERT_TRUE(Eventually([&] {
    box_.Record("raw/run.data", "./app", "-e cpu-clock:u -c 10000000 --call-graph dwarf");
    return box_.Run("perf script -G -F ip,dso -i raw/run.data | grep libc").status == 1;
  }));
  const Mount mount(source_);

  const std::string listed = box_.RunOrDie("perf buildid-list -i " + mount / "run.data");
  EXPECT_THAT(listed, HasSubstr("libc.so.6"));
  EXPECT_THAT(ReadFile(mount / ".views/run.data/buildids.txt"), HasSubstr("libc.so.6"));
}

TEST_F(Reading, ListingAThousandRecordingsConvertsNone) {
  const std::string raw = NumberedRecording(0).Build();
  for (int i = 0; i < 1000; ++i) WriteFile(Raw(fmt::format("{}.data", i)), raw);
  const Mount mount(source_);

  EXPECT_EQ(ShellOrDie("ls -l " + mount.path() + " | grep -c data"), "1000\n");
  EXPECT_EQ(ShellOrDie("find " + mount.path() + " -type f -size +0 | wc -l"), "1000\n");
  ShellOrDie(fmt::format("du -s {0}; test -s {0}/1.data; ls -l {0}/.views/1.data", mount.path()));
  const nlohmann::json status = StatusOf(mount);
  EXPECT_EQ(status["unwinds"], 0);
  EXPECT_EQ(status["views"]["unconverted"], 1000);
  EXPECT_THAT(status["jobs"], IsEmpty());
}

std::string ReadByMmap(const std::string& path) {
  struct stat status {};
  const UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (fstat(fd.get(), &status) != 0) return "";
  void* bytes = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, fd.get(), 0);
  if (bytes == MAP_FAILED) return "";
  std::string contents(static_cast<char*>(bytes), status.st_size);
  munmap(bytes, status.st_size);
  return contents;
}

// It never asks for the size, so it is the one to notice if the kernel holds a wrong one.
std::string ReadBySendfile(const std::string& path) {
  const UniqueFd in(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd out = MemoryFileWith("");
  while (sendfile(out.get(), in.get(), nullptr, 1 << 30) > 0) {
  }
  return ReadFd(out.get());
}

// Where the kernel can, it reads a root daemon's cached files itself, but not those on an overlay.
class EitherPath : public Served, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Served::SetUp();
    if (!GetParam()) return;
    REQUIRE_ROOT();
    box_.RunOrDie(
        "mkdir state; mount -t tmpfs none state; cd state; mkdir lower upper work top; "
        "mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work top");
  }
  void TearDown() override { box_.Run("umount -l state"); }

  std::string CacheOption() const { return "cache=" + box_ / "state/top/cache"; }
};

INSTANTIATE_TEST_SUITE_P(Reading, EitherPath, testing::Bool(), [](const auto& instance) {
  return instance.param ? "ThroughTheDaemon" : "PassedThrough";
});

TEST_P(EitherPath, EveryWayToReadGetsTheExactBytesOnFirstAccess) {
  for (const char* tool : {"bsdtar", "rsync", "cpio", "python3"}) REQUIRE_TOOL(tool);
  const std::vector<std::string> commands = {
      "cat $f",
      "cp $f $out && cat $out",
      "cp -a $f $out && cat $out",
      "tar cf - $f | tar xOf -",
      "tar cSf - $f | tar xOf -",
      "bsdtar cf - $f | tar xOf -",
      "echo $f | cpio -o -H newc | cpio -i --to-stdout",
      "rsync $f $out && cat $out",
      "tail -c 99999999 $f",
      "python3 -c 'import shutil, sys; shutil.copy(*sys.argv[1:])' $f $out && cat $out"};
  const Mount mount(source_, CacheOption());
  int number = 0;
  // The first size is under the estimate and the second over a read request's limit.
  for (const size_t samples : {10, 5000}) {
    const std::string raw = NumberedRecording(0, samples).Build();
    const std::string view = ProfileOf(raw);
    const auto fresh = [&] {
      std::string name = fmt::format("{}.data", ++number);
      WriteFile(Raw(name), raw);
      if (samples > 10) ShellOrDie("ls -l " + mount / name);
      return name;
    };
    for (const std::string& command : commands) {
      const std::string name = fresh();
      EXPECT_TRUE(ShellOrDie(fmt::format("cd {}; f={} out={}; {}", mount.path(), name, box_ / name,
                                         command)) == view)
          << command;
    }
    EXPECT_TRUE(ReadByMmap(mount / fresh()) == view);
    EXPECT_TRUE(ReadBySendfile(mount / fresh()) == view);
    const UniqueFd handle(open((mount / fresh()).c_str(), O_PATH | O_CLOEXEC));
    EXPECT_TRUE(ReadFile(fmt::format("/proc/self/fd/{}", handle.get())) == view);
  }
}

TEST_P(EitherPath, ReadersComeAndGoOnOneViewAndLeaveNothingOpen) {
  const std::string view = Add("run.data");
  const Mount mount(source_, CacheOption() + ",cache-size=1");
  std::vector<std::future<void>> readers(8);
  for (std::future<void>& reader : readers) {
    reader = std::async(std::launch::async, [&] {
      for (int i = 0; i < 200; ++i) ASSERT_EQ(ReadByMmap(mount / "run.data"), view);
    });
  }
  for (std::future<void>& reader : readers) reader.get();
  EXPECT_TRUE(Eventually([&] { return AttributeOf(mount / "run.data", "state") == "evicted"; }));
}

TEST_F(Reading, TwentyReadersAtOnceCauseOneConversionAndARemountNone) {
  Gate gate;
  WriteFile(Raw("run.data"), Gate::Recording());
  const std::string ready = Add("ready.data");
  Mount mount(source_, "debuginfod");
  ASSERT_EQ(ReadFile(mount / "ready.data"), ready);
  std::vector<std::future<std::string>> readers(20);
  for (auto& reader : readers) reader = std::async(ReadBySendfile, mount / "run.data");
  EXPECT_TRUE(Eventually([&] { return WaitingReaders(mount) == 20; }));

  // Those who wait hold up nobody else.
  EXPECT_EQ(ReadFile(mount / "ready.data"), ready);
  EXPECT_THAT(ShellOrDie("ls -l " + mount.path()), HasSubstr("run.data"));
  EXPECT_EQ(AttributeOf(mount / "run.data", "state"), "converting");
  EXPECT_THAT(ShellOrDie(Unwindfs("status " + mount.path())), HasSubstr("20 waiting"));
  gate.Open();
  const std::string view = Converted("run.data");
  for (auto& reader : readers) EXPECT_EQ(reader.get(), view);
  EXPECT_EQ(mount.Unwinds(), 2);

  EXPECT_EQ(mount.Stop(), 0);
  mount.Start();
  EXPECT_EQ(ShellOrDie("find " + mount / "run.data -printf %s"), std::to_string(view.size()));
  EXPECT_EQ(ReadFile(mount / "run.data"), view);
  EXPECT_EQ(mount.Unwinds(), 0);
}

TEST_F(Reading, SizeOptionDecidesWhetherStatConverts) {
  const std::string view = Add("run.data");
  const Mount exact(source_, "size=exact");
  EXPECT_EQ(ShellOrDie("find " + exact / "run.data -printf %s"), std::to_string(view.size()));

  const Mount automatic(source_);
  EXPECT_GT(std::stoull(ShellOrDie("find " + automatic / "run.data -printf %s")), view.size());
  EXPECT_EQ(std::filesystem::file_size(automatic / "run.data"), view.size());

  const Mount estimate(source_, "size=estimate");
  EXPECT_GT(std::filesystem::file_size(estimate / "run.data"), view.size());
  EXPECT_EQ(estimate.Unwinds(), 0);
  EXPECT_EQ(ReadBySendfile(estimate / "run.data"), view);
  EXPECT_EQ(std::filesystem::file_size(estimate / "run.data"), view.size());
}

TEST_F(Reading, ShowsRecordingsAndDirectoriesAndNothingElse) {
  const std::string view = Add("web/no extension");
  NumberedRecording(1).Part(1).Sample({.ip = 0x10001}).WriteDirectory(Raw("threads"));
  WriteFile(Raw("notes.data"), "not a recording");
  WriteFile(Raw("empty.data"), "");
  Add(".views/hidden.data");
  box_.RunOrDie("cd raw; mkfifo fifo; ln -s 'web/no extension' link; ln -s web linked-directory");
  const Mount mount(source_, "cache=" + Raw("cache"));

  EXPECT_THAT(NamesIn(mount.path()), ElementsAre("threads", "web"));
  EXPECT_THAT(NamesIn(mount / ".views"), ElementsAre("threads", "web"));
  EXPECT_EQ(ReadFile(mount / "web/no extension"), view);
  EXPECT_EQ(ReadFile(mount / "threads"), Converted("threads"));
  for (const char* name : {"notes.data", "empty.data", "fifo", "link", "linked-directory", "cache",
                           ".views/hidden.data", ".views/.views", "web/.views"}) {
    EXPECT_EQ(OpenErrno(mount / name), ENOENT) << name;
  }
  EXPECT_EQ(OpenErrno(mount / "threads/data"), ENOTDIR);
  box_.RunOrDie("cp -r " + mount.path() + " copy");
  EXPECT_EQ(box_.RunOrDie("find copy -type f | sort"), "copy/threads\ncopy/web/no extension\n");
  for (const char* change : {"touch new", "rm threads", "echo >> threads", "mv web w", "mkdir d"}) {
    EXPECT_THAT(Shell("export LC_ALL=C; cd " + mount.path() + "; " + change).err,
                HasSubstr("Read-only file system"));
  }
}

TEST_F(Reading, EverythingUnderViewsIsWhatConvertWrites) {
  REQUIRE_PERF();
  box_.Compile("app");
  box_.RunOrDie("mkdir raw/web");
  box_.Record("raw/web/run.data", "./app");
  const Mount mount(source_);
  const std::string views = mount / ".views/web/run.data/";

  EXPECT_THAT(
      NamesIn(views),
      ElementsAre("anonymous", "anonymous.data", "buildids.txt", "cpu.pprof", "ctf", "events",
                  "firefox.json.gz", "flamegraph.svg", "kernel.data", "pack.tar.zst",
                  "profile.pb.gz", "report.html", "report.json", "rows.ndjson.gz", "script.txt",
                  "stacks.folded", "symbols", "symbols.tar.zst", "user.data"));
  const std::map<std::string, std::string> options = {
      {"anonymous.data", "--policy=anonymous"},
      {"user.data", "--callchains=user"},
      {"kernel.data", "--callchains=kernel"},
      {"profile.pb.gz", "--format=pprof"},
      {"stacks.folded", "--format=folded"},
      {"flamegraph.svg", "--format=flamegraph"},
      {"report.html", "--format=html"},
      {"script.txt", "--format=script"},
      {"firefox.json.gz", "--format=firefox"},
      {"rows.ndjson.gz", "--format=rows"},
      {"cpu.pprof", "--format=cpu-pprof"},
      {"events/cpu-clock/flamegraph.svg", "--format=flamegraph"},
      {"symbols.tar.zst", "--format=symbols"},
      {"pack.tar.zst", "--format=pack"},
      {"anonymous/perf.data", "--policy=anonymous"},
      {"anonymous/pack.tar.zst", "--policy=anonymous --format=pack"}};
  for (const auto& [name, option] : options) {
    EXPECT_TRUE(ReadFile(views + name) == Converted("web/run.data", option)) << name;
  }
  box_.RunOrDie(Unwindfs("convert raw/web/run.data --format=ctf -o ctf"));
  EXPECT_EQ(box_.Run("diff -r ctf " + views + "ctf").status, 0);
  EXPECT_EQ(nlohmann::json::parse(ReadFile(views + "report.json"))["samples"],
            box_.CountSamples(Raw("web/run.data")));

  // perf goes straight for a path in the tree, through a link, without listing anything first.
  box_.RunOrDie("rm -r app .debug");
  EXPECT_THAT(box_.RunOrDie(fmt::format("perf --buildid-dir {}symbols report --stdio -i {}", views,
                                        mount / "web/run.data")),
              HasSubstr("middle"));
  EXPECT_EQ(mount.Unwinds(), 1);
}

TEST_F(Reading, ABadRecordingGivesEioAndSaysWhyWhileTheMountKeepsServing) {
  const std::string good = NumberedRecording(0).Build();
  WriteFile(Raw("truncated.data"), good.substr(0, good.size() / 2));
  std::string garbled = good;
  garbled.replace(good.find(NumberedRecording(0).RecordBytes()), 8, 8, '\0');
  WriteFile(Raw("garbled.data"), garbled);
  const std::string view = Add("good.data");
  const Mount mount(source_);

  for (const std::string name : {"truncated.data", "garbled.data"}) {
    for (int attempt = 0; attempt < 3; ++attempt) EXPECT_EQ(OpenErrno(mount / name), EIO);
    EXPECT_EQ(OpenErrno(mount / ".views/" + name + "/stacks.folded"), EIO);
    EXPECT_TRUE(std::filesystem::is_regular_file(mount / name));
    const std::string error = AttributeOf(mount / name, "error");
    EXPECT_THAT(error, testing::AllOf(testing::StartsWith(name), HasSubstr("0x")));
    EXPECT_EQ(AttributeOf(mount / name, "state"), "failed");
    EXPECT_EQ(nlohmann::json::parse(ReadFile(mount / ".views/" + name + "/report.json"))["error"],
              error);
    EXPECT_THAT(ShellOrDie(Unwindfs("status " + mount.path())), HasSubstr(error));
    EXPECT_EQ(ShellOrDie(fmt::format("grep -c {} <<< {}", name, Quote(mount.Log()))), "1\n");

    const CommandResult converted = box_.Run(Unwindfs("convert " + Raw(name) + " -o out.data"));
    EXPECT_EQ(converted.status, 1);
    EXPECT_THAT(converted.err, HasSubstr(error));
    EXPECT_THAT(NamesIn(box_.path()), ElementsAre("raw"));
  }
  EXPECT_EQ(ReadFile(mount / "good.data"), view);
  WriteFile(Raw("truncated.data"), good);
  EXPECT_EQ(ReadFile(mount / "truncated.data"), view);
  EXPECT_EQ(StatusOf(mount)["views"]["failed"], 1);
}

TEST_F(Reading, ExtendedAttributesTellTheStateAndStartNothing) {
  REQUIRE_TOOL("getfattr");
  Add("run.data", 0, 77);
  const Mount mount(source_);
  const std::string dump = "getfattr -d --absolute-names " + mount / "run.data";

  EXPECT_THAT(ShellOrDie(dump), HasSubstr("user.unwindfs.state=\"unconverted\""));
  EXPECT_THAT(ShellOrDie(dump), Not(HasSubstr("samples")));
  EXPECT_EQ(AttributeOf(mount / ".views/run.data/ctf", "state"), "unconverted");
  EXPECT_EQ(mount.Unwinds(), 0);
  ReadFile(mount / "run.data");
  EXPECT_THAT(ShellOrDie(dump), HasSubstr("user.unwindfs.samples=\"77\"\n"
                                          "user.unwindfs.state=\"ready\""));
  EXPECT_EQ(AttributeOf(mount / ".views/run.data", "state"), "ready");
  EXPECT_EQ(AttributeOf(mount / ".views/run.data/user.data", "state"), "unconverted");
}

TEST_P(EitherPath, ARewrittenRecordingGetsANewViewAndAnOpenOneStaysWhole) {
  const std::string old_view = Add("run.data", 1, 5000);
  const Mount mount(source_, CacheOption() + ",cache-size=1");
  const UniqueFd held(open((mount / "run.data").c_str(), O_RDONLY | O_CLOEXEC));
  ASSERT_TRUE(held);

  const auto mtime = std::filesystem::last_write_time(Raw("run.data"));
  const std::string new_view = Add("run.data", 2, 5000);
  std::filesystem::last_write_time(Raw("run.data"), mtime);
  ASSERT_EQ(new_view.size(), old_view.size());
  EXPECT_TRUE(ReadFile(mount / "run.data") == new_view);
  std::filesystem::remove(Raw("run.data"));
  EXPECT_EQ(OpenErrno(mount / "run.data"), ENOENT);
  EXPECT_TRUE(ReadFd(held.get()) == old_view);
}

TEST_F(Reading, ARecordingThatKeepsGrowingGivesASnapshotEachTime) {
  const std::string whole = NumberedRecording(0, 20000).Build({.unfinished = true});
  size_t written = 4000;
  WriteFile(Raw("run.data"), whole.substr(0, written));
  const Mount mount(source_);
  std::atomic<bool> stop = false;
  auto recorder = std::async(std::launch::async, [&] {
    const UniqueFd fd(open(Raw("run.data").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    while (!stop && written + 100 < whole.size()) {
      written += write(fd.get(), &whole[written], 100);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  std::vector<std::string> snapshots(10);
  for (std::string& snapshot : snapshots) snapshot = ReadBySendfile(mount / "run.data");
  stop = true;
  recorder.get();

  size_t samples = 1;
  for (const std::string& snapshot : snapshots) {
    const size_t now = ParseView(snapshot).samples.size();
    EXPECT_GE(now, samples);
    samples = now;
  }
  EXPECT_GT(samples, ParseView(snapshots.front()).samples.size());
  EXPECT_TRUE(ReadFile(mount / "run.data") == Converted("run.data"));
}

}  // namespace
}  // namespace unwindfs
