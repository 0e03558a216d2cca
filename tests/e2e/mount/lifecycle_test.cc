// Starting, stopping, and the faults that a daemon meets.
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <filesystem>

#include "fs/daemon/mount_table.h"
#include "tests/e2e/mount/served.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

bool IsMounted(const std::string& path) {
  return ReadFile("/proc/self/mounts").find(" " + path + " ") != std::string::npos;
}

bool HasEnded(pid_t pid) { return Shell(fmt::format("ps -o stat= -p {} | grep -v Z", pid)).status; }

// Unmounts whatever is at a path when the test ends.
struct Unmounter {
  ~Unmounter() {
    if (umount2(path.c_str(), MNT_DETACH) != 0) Shell("fusermount3 -uzq " + path);
  }
  std::string path;
};

using Lifecycle = Served;

TEST_F(Lifecycle, ReturnsOnceMountedAndExitsWhenUnmounted) {
  const std::string view = Add("run.data");
  const Unmounter unmounter{box_ / "mnt"};
  box_.RunOrDie("mkdir mnt; " + Unwindfs("raw mnt -o cache=cache"));
  EXPECT_EQ(ReadFile(box_ / "mnt/run.data"), view);
  EXPECT_THAT(ReadFile("/proc/self/mounts"),
              HasSubstr(fmt::format("{} {} fuse.unwindfs ro,nosuid,nodev", source_, box_ / "mnt")));
  EXPECT_THAT(box_.Run(Unwindfs("raw mnt -o cache=cache")).err, HasSubstr("already mounted"));

  const pid_t daemon = nlohmann::json::parse(box_.RunOrDie(Unwindfs("status mnt --json")))["pid"];
  box_.RunOrDie("fusermount3 -u mnt");
  EXPECT_TRUE(Eventually([&] { return HasEnded(daemon); }));
}

TEST_F(Lifecycle, FirstMistakesFailAndNameTheirFix) {
  box_.RunOrDie("mkdir mnt raw/inside; touch file");
  const Unmounter unmounter{box_ / "mnt"};
  const std::map<std::string, std::string> mistakes = {
      {"raw missing", "mkdir -p missing"},
      {"missing mnt", "mkdir -p missing"},
      {"raw file", "is not a directory"},
      {"file mnt", "unwindfs convert file"},
      {"raw raw/inside", "is inside the source directory"},
      {"raw raw", "is inside the source directory"},
      {"raw/inside raw", "would hide"},
      {"raw mnt -o cache=mnt/cache", "would hide"},
      {"raw mnt -o archive=raw/kept", "choose one outside it"},
      {"raw mnt -o archive=.", "choose one outside it"},
      {"raw mnt -o archive=file", "cannot write to the archive"},
      {"raw mnt -o cache=file", "file"},
      {"status raw", "not the mountpoint of an unwindfs mount"}};
  for (const auto& [arguments, fix] : mistakes) {
    const CommandResult result = box_.Run(Unwindfs(arguments));
    EXPECT_EQ(result.status, 1) << arguments;
    EXPECT_THAT(result.err, HasSubstr(fix)) << arguments;
  }
  EXPECT_THAT(ReadFile("/proc/self/mounts"), testing::Not(HasSubstr(box_.path())));
}

TEST_F(Lifecycle, TellsSystemdOnceMountedAndFeedsItsWatchdog) {
  const UniqueFd systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  (box_ / "notify").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(systemd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const auto await = [&](std::string_view wanted) {
    return Eventually([&] {
      std::string message(1000, '\0');
      recv(systemd.get(), message.data(), message.size(), MSG_DONTWAIT);
      return message.find(wanted) != std::string::npos;
    });
  };
  Add("run.data");
  box_.RunOrDie("mkdir mnt; touch log");
  const Unmounter unmounter{box_ / "mnt"};
  Background daemon(fmt::format(
      "env NOTIFY_SOCKET={0}/notify WATCHDOG_USEC=300000 JOURNAL_STREAM=$(stat -c %d:%i {0}/log) "
      "{1} {0}/raw {0}/mnt -f -o cache={0}/cache 2>>{0}/log",
      box_.path(), Quote(UnwindfsPath())));

  ASSERT_TRUE(await("READY=1"));
  ReadFile(box_ / "mnt/run.data");
  EXPECT_TRUE(await("STATUS=1 recordings unwound"));
  EXPECT_TRUE(await("WATCHDOG=1"));
  kill(daemon.pid(), SIGTERM);
  EXPECT_TRUE(await("STOPPING=1"));
  EXPECT_EQ(daemon.Wait(), 0);
  EXPECT_THAT(ReadFile(box_ / "log"), testing::StartsWith("<6>serving "));
}

TEST_F(Lifecycle, ServesADescriptorThatAHelperMounted) {
  REQUIRE_ROOT();
  const std::string view = Add("run.data");
  const Unmounter unmounter{box_ / "mnt"};
  box_.RunOrDie("mkdir mnt");
  UniqueFd device(open("/dev/fuse", O_RDWR));
  const std::string options =
      fmt::format("fd={},rootmode=40000,user_id=0,group_id=0", device.get());
  ASSERT_EQ(
      mount(source_.c_str(), unmounter.path.c_str(), "fuse.unwindfs", MS_RDONLY, options.c_str()),
      0);
  Background daemon(Unwindfs(fmt::format("{} /dev/fd/{} -f -o cache={} 2>{}", source_, device.get(),
                                         box_ / "cache", box_ / "log")));
  device.Reset();

  EXPECT_EQ(ReadFile(box_ / "mnt/run.data"), view);
  box_.RunOrDie("umount mnt");
  EXPECT_EQ(daemon.Wait(), 0);
  EXPECT_THAT(ReadFile(box_ / "log"), HasSubstr(" at " + box_ / "mnt\n"));
}

TEST(MountTable, FindsAMountByItsConnectionOrElseByItsSource) {
  constexpr std::string_view kTable =
      "20 1 8:1 / / rw shared:1 - ext4 /raw rw\n"
      "30 20 0:41 /web /part ro - fuse.unwindfs /raw ro\n"
      "31 20 0:41 / /mnt/my\\040views ro shared:7 master:2 - fuse.unwindfs /raw ro\n"
      "32 20 0:41 / /bound ro - fuse.unwindfs /raw ro\n"
      "33 20 0:42 / /standard ro - fuse.unwindfs /twice ro\n"
      "34 20 0:43 / /anonymous ro - fuse.unwindfs /twice ro\n";
  EXPECT_EQ(daemon::FindMountpoint(kTable, "pos:\t0\n", "/raw"), "/mnt/my views");
  EXPECT_EQ(daemon::FindMountpoint(kTable, "pos:\t0\n", "/twice"), std::nullopt);
  EXPECT_EQ(daemon::FindMountpoint(kTable, "pos:\t0\nfuse_connection:\t43\n", "/twice"),
            "/anonymous");
  EXPECT_EQ(daemon::FindMountpoint(kTable, "pos:\t0\nfuse_connection:\t44\n", "/raw"),
            std::nullopt);
}

// A reader waits for a conversion that is held at the gate.
class Faults : public Served {
 protected:
  void SetUp() override {
    Served::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    WriteFile(Raw("held.data"), Gate::Recording());
    view_ = Converted("held.data");
    mount_.emplace(source_, "debuginfod");
    reader_.emplace(fmt::format("cat {} > {} 2>&-", *mount_ / "held.data", box_ / "got"));
    gate_.AwaitArrival();
  }
  void TearDown() override { gate_.Open(); }

  Gate gate_;
  std::string view_;
  std::optional<Mount> mount_;
  std::optional<Background> reader_;
};

TEST_F(Faults, AWaitingReaderCanBeInterruptedAndTheConversionGoesOn) {
  kill(reader_->pid(), SIGINT);
  EXPECT_EQ(reader_->Wait(), 128 + SIGINT);
  gate_.Open();
  EXPECT_TRUE(Eventually([&] { return AttributeOf(*mount_ / "held.data", "state") == "ready"; }));
}

TEST_F(Faults, AWaitingReaderSurvivesBeingSuspendedAndCanThenBeKilled) {
  Background other("cat " + *mount_ / "held.data");
  ASSERT_TRUE(Eventually([&] { return WaitingReaders(*mount_) == 2; }));
  kill(reader_->pid(), SIGSTOP);
  kill(other.pid(), SIGSTOP);
  kill(other.pid(), SIGKILL);
  // By the time the daemon has let this one go, it has looked at both.
  EXPECT_EQ(other.Wait(), 128 + SIGKILL);
  kill(reader_->pid(), SIGCONT);
  gate_.Open();
  EXPECT_EQ(reader_->Wait(), 0);
  EXPECT_EQ(ReadFile(box_ / "got"), view_);
}

TEST_F(Faults, SigtermAnswersWaitingReadersAndUnmounts) {
  const std::vector<pid_t> workers = WorkersOf(*mount_);
  ASSERT_THAT(workers, testing::Not(IsEmpty()));
  EXPECT_EQ(mount_->Stop(), 0);
  EXPECT_EQ(reader_->Wait(), 1);
  EXPECT_FALSE(IsMounted(mount_->path()));
  for (const pid_t worker : workers) EXPECT_TRUE(HasEnded(worker));
  gate_.Open();
  mount_->Start();
  EXPECT_EQ(ReadFile(*mount_ / "held.data"), view_);
}

TEST_F(Faults, AKilledDaemonLeavesNoWorkerAndItsDeadMountIsCleared) {
  const std::vector<pid_t> workers = WorkersOf(*mount_);
  mount_->Kill();
  EXPECT_EQ(reader_->Wait(), 1);
  for (const pid_t worker : workers) EXPECT_TRUE(Eventually([&] { return HasEnded(worker); }));
  EXPECT_THAT(Shell(Unwindfs("status " + mount_->path())).err, HasSubstr("has died"));
  gate_.Open();
  mount_->Start();
  EXPECT_THAT(mount_->Log(), HasSubstr("cleared a dead mount"));
  EXPECT_EQ(ReadFile(*mount_ / "held.data"), view_);
}

TEST_F(Faults, AKilledWorkerGivesTheRightBytesOrAnErrorAndLaterTheView) {
  for (const pid_t worker : WorkersOf(*mount_)) kill(worker, SIGKILL);
  gate_.Open();
  const bool succeeded = reader_->Wait() == 0;
  EXPECT_EQ(ReadFile(box_ / "got"), succeeded ? view_ : "");
  ASSERT_TRUE(Eventually([&] { return OpenErrno(*mount_ / "held.data") == 0; }));
  EXPECT_EQ(ReadFile(*mount_ / "held.data"), view_);
}

TEST_F(Faults, ASourceTruncatedMidConversionGivesAnErrorOrTheWholeView) {
  std::filesystem::resize_file(Raw("held.data"), 200);
  gate_.Open();
  const bool succeeded = reader_->Wait() == 0;
  EXPECT_EQ(ReadFile(box_ / "got"), succeeded ? view_ : "");
  EXPECT_EQ(OpenErrno(*mount_ / "held.data"), EIO);
  WriteFile(Raw("held.data"), Gate::Recording());
  EXPECT_EQ(ReadFile(*mount_ / "held.data"), view_);
}

TEST_F(Lifecycle, AFullDiskGivesEnospcAndThenRecovers) {
  REQUIRE_ROOT();
  const std::string small = Add("small.data");
  const std::string large = Add("large.data", 0, 20000);
  const Unmounter unmounter{box_ / "disk"};
  box_.RunOrDie("mkdir disk; mount -t tmpfs -o size=8m none disk");
  const Mount mount(source_, "cache=" + box_ / "disk/cache");
  // Views that nobody has open are evicted to make room.
  const UniqueFd in_use(open((mount / "small.data").c_str(), O_RDONLY | O_CLOEXEC));

  box_.Run("cat /dev/zero > disk/filler");
  EXPECT_EQ(OpenErrno(mount / "large.data"), ENOSPC);
  EXPECT_THAT(AttributeOf(mount / "large.data", "error"), HasSubstr("No space left"));
  EXPECT_EQ(ReadFile(mount / "small.data"), small);
  box_.RunOrDie("rm disk/filler");
  ASSERT_TRUE(Eventually([&] { return OpenErrno(mount / "large.data") == 0; }));
  EXPECT_TRUE(ReadFile(mount / "large.data") == large);
  EXPECT_THAT(StatusOf(mount)["failures"], IsEmpty());
}

TEST_F(Lifecycle, ADamagedCacheIsRebuilt) {
  const std::string view = Add("run.data");
  Mount mount(source_);
  ASSERT_EQ(ReadFile(mount / "run.data"), view);
  mount.Stop();
  ShellOrDie("find " + mount.cache() + " -type f -exec shred -n 1 -x {} +");
  mount.Start();
  EXPECT_EQ(ReadFile(mount / "run.data"), view);
  EXPECT_THAT(mount.Log(), HasSubstr("damaged"));
}

TEST_F(Lifecycle, ForgetsADeletedRecordingButNoneOfASourceThatIsAway) {
  REQUIRE_ROOT();
  const Unmounter disk{box_ / "disk"};
  const Unmounter source{source_};
  box_.RunOrDie("mkdir disk; mount -t tmpfs none disk; mount --bind disk raw");
  const std::string view = Add("kept.data");
  WriteFile(box_ / "other/deleted.data", NumberedRecording(1).Build());
  const std::string cache = "keep-missing=0,cache=" + box_ / "cache";
  const Mount away(source_, cache);
  const Mount present(box_ / "other", cache);
  ReadFile(away / "kept.data");
  ReadFile(present / "deleted.data");

  // The daemon does not keep the filesystem busy.
  ASSERT_TRUE(Eventually([&] { return umount(source_.c_str()) == 0; }));
  EXPECT_THAT(NamesIn(away.path()), IsEmpty());
  // One deletion after the other is forgotten, so the first daemon has had time to err.
  for (int round = 0; round < 2; ++round) {
    WriteFile(box_ / "other/deleted.data", NumberedRecording(1).Build());
    ReadFile(present / "deleted.data");
    box_.RunOrDie("rm other/deleted.data");
    ASSERT_TRUE(Eventually([&] { return StatusOf(present)["cache"]["recordings"] <= 1; }));
  }
  box_.RunOrDie("rmdir raw");
  EXPECT_EQ(OpenErrno(away / "kept.data"), EIO);
  EXPECT_THAT(away.StatusJson(), HasSubstr("cannot reach the source directory"));

  box_.RunOrDie("mkdir raw; mount --bind disk raw");
  EXPECT_THAT(NamesIn(away.path()), ElementsAre("kept.data"));
  EXPECT_EQ(ReadFile(away / "kept.data"), view);
  EXPECT_EQ(away.Unwinds(), 1);
}

}  // namespace
}  // namespace unwindfs
