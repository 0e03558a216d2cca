// Nothing that hangs or starves elsewhere holds up the daemon.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <array>
#include <filesystem>
#include <stdexcept>

#include "convert/base/bytes.h"
#include "fs/daemon/preflight.h"
#include "tests/e2e/mount/served.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;

// A FUSE mount that answers nothing until it is destroyed.
class HungFilesystem {
 public:
  explicit HungFilesystem(std::string path)
      : path_(std::move(path)), device_(open("/dev/fuse", O_RDWR | O_CLOEXEC)) {
    std::filesystem::create_directories(path_);
    const std::string options =
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0", device_.get());
    if (::mount("hung", path_.c_str(), "fuse", 0, options.c_str()) != 0) {
      throw std::runtime_error("cannot mount on " + path_);
    }
    struct {
      fuse_out_header header;
      fuse_init_out body;
    } reply{{.len = sizeof reply, .unique = TakeRequest()}, {.major = 7, .minor = 31}};
    if (write(device_.get(), &reply, sizeof reply) < 0) throw std::runtime_error("INIT failed");
  }
  HungFilesystem(const HungFilesystem&) = delete;
  HungFilesystem& operator=(const HungFilesystem&) = delete;
  ~HungFilesystem() { umount2(path_.c_str(), MNT_DETACH); }

  // Whoever made a request that has been taken cannot even be killed.
  uint64_t TakeRequest() const {
    std::array<uint8_t, FUSE_MIN_READ_BUFFER> request{};
    pollfd arrival{device_.get(), POLLIN, 0};
    if (poll(&arrival, 1, 60'000) != 1 || read(device_.get(), request.data(), request.size()) < 0) {
      throw std::runtime_error("no request came");
    }
    return Load<fuse_in_header>(request.data()).unique;
  }

 private:
  std::string path_;
  UniqueFd device_;
};

using Stalls = Served;

TEST_F(Stalls, ABinaryOnAHungFilesystemGivesUpItsPlaceAtTheTimeout) {
  REQUIRE_ROOT();
  const std::string view = Add("good.data");
  WriteFile(Raw("held.data"), RecordingBuilder()
                                  .Mmap(box_ / "hung/app", 0x1000, 0x1000)
                                  .Sample({.ip = 0x1100, .stack = {1, 2, 3}})
                                  .Build());
  Mount mount(source_, "jobs=1,job-timeout=1");
  const HungFilesystem hung(box_ / "hung");
  Background reader("cat " + Quote(mount / "held.data") + " 2>/dev/null");
  hung.TakeRequest();
  EXPECT_EQ(reader.Wait(), 1);
  EXPECT_THAT(mount.Log(), HasSubstr("see job-timeout"));
  EXPECT_EQ(ReadFile(mount / "good.data"), view);
  EXPECT_EQ(mount.Stop(), 0);
}

TEST_F(Stalls, AHungDirectoryInSourceHoldsUpNothingElse) {
  REQUIRE_ROOT();
  const std::string view = Add("good.data");
  const std::string other = Add("nfs/host.data", 1);
  Mount mount(source_, "eager");
  EXPECT_EQ(ReadFile(mount / "nfs/host.data"), other);
  {
    const HungFilesystem hung(Raw("nfs"));
    EXPECT_THAT(mount.StatusJson(), HasSubstr("nfs: its filesystem does not answer"));
    EXPECT_THAT(NamesIn(mount.path()), testing::ElementsAre("good.data", "nfs"));
    // More than the daemon has threads.
    for (int reader = 0; reader < 20; ++reader) EXPECT_EQ(OpenErrno(mount / "nfs/host.data"), EIO);
    EXPECT_EQ(ReadFile(mount / "good.data"), view);
    const std::string later = Add("later.data", 2);
    EXPECT_EQ(ReadFile(mount / "later.data"), later);
  }
  EXPECT_TRUE(Eventually([&] { return OpenErrno(mount / "nfs/host.data") == 0; }));
  EXPECT_EQ(mount.Unwinds(), 3);

  const HungFilesystem hung(Raw("nfs"));
  EXPECT_THAT(mount.StatusJson(), HasSubstr("does not answer"));
  EXPECT_EQ(mount.Stop(), 0);
  EXPECT_THAT(NamesIn(mount.path()), testing::IsEmpty());
}

TEST_F(Stalls, AReaderDoesNotWaitOnAnEagerWorkerThatGetsNoCpu) {
  REQUIRE_ROOT();
  const Mount mount(source_, "eager");
  const HungFilesystem hung(box_ / "hung");
  // Its worker uses no CPU while it waits for this binary.
  ReplaceFile(Raw("a.data"), RecordingBuilder()
                                 .Mmap(box_ / "hung/app", 0x1000, 0x1000)
                                 .Sample({.ip = 0x1100, .stack = {1, 2, 3}})
                                 .Build());
  const auto has_worker_at = [&](int niceness) {
    const std::vector<pid_t> workers = WorkersOf(mount);
    return workers.size() == 1 && getpriority(PRIO_PROCESS, workers[0]) == niceness;
  };
  ASSERT_TRUE(Eventually([&] { return has_worker_at(19); }));
  const Background reader("cat " + Quote(mount / "a.data") + " 2>/dev/null");
  EXPECT_TRUE(Eventually([&] { return has_worker_at(getpriority(PRIO_PROCESS, mount.pid())); }));
}

TEST_F(Stalls, ACompressedRecordingIsNamedAsSuchByConvertAndInTheLog) {
  Add("a.data");
  const Mount mount(source_);
  for (const std::string program : {"gzip", "xz", "zstd"}) {
    REQUIRE_TOOL(program);
    const std::string name = "a.data." + program;
    box_.RunOrDie(fmt::format("{} -c raw/a.data >raw/{}", program, name));
    const std::string advice = fmt::format("unpack it first, with `{} -dc FILE", program);
    for (const std::string command : {"convert -o view ", "explain ", "audit "}) {
      const CommandResult result = box_.Run(Unwindfs(fmt::format("{}raw/{}", command, name)));
      EXPECT_EQ(result.status, 1) << command;
      EXPECT_THAT(result.err, HasSubstr(advice)) << command;
    }
    EXPECT_THAT(NamesIn(mount.path()), testing::ElementsAre("a.data"));
    EXPECT_THAT(mount.Log(), testing::AllOf(HasSubstr(name + " is not shown"), HasSubstr(advice)));
  }
}

TEST(AppArmor, IsNamedOnlyWhereItConfinesTheMount) {
  const TempDir root;
  const auto refusal = [&](bool uses_fusermount) {
    return daemon::AppArmorRefusal("/srv/m", uses_fusermount, root.path()).value_or("");
  };
  WriteFile(root / "etc/apparmor.d/fusermount3", "");
  WriteFile(root / "proc/self/attr/current", "unconfined\n");
  EXPECT_EQ(refusal(true), "");
  WriteFile(root / "sys/module/apparmor/parameters/enabled", "Y\n");
  EXPECT_THAT(refusal(true), HasSubstr("AppArmor lets fusermount3 mount only in some places"));
  EXPECT_EQ(refusal(false), "");
  WriteFile(root / "proc/self/attr/current", "docker-default (enforce)\n");
  EXPECT_THAT(refusal(false), HasSubstr("to the profile docker-default,"));
}

}  // namespace
}  // namespace unwindfs
