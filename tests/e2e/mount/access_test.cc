// Who may read, with real users, and what the mount never shows.
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "tests/e2e/mount/served.h"

namespace unwindfs {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr uid_t kOwner = 61001;
constexpr uid_t kMember = 61002;
constexpr uid_t kStranger = 61003;
constexpr const char* kShared = "allow_other,readers=users";

class Access : public Served {
 protected:
  void SetUp() override {
    REQUIRE_ROOT();
    Served::SetUp();
  }

  CommandResult As(uid_t user, const std::string& command) const {
    return box_.Run(fmt::format("setpriv --reuid={0} --regid={0} {1} env HOME=/none bash -c {2}",
                                user, user == kMember ? "--groups=users" : "--clear-groups",
                                Quote(command)));
  }

  void GiveToOwner(std::string_view name) const {
    ShellOrDie(fmt::format("chown -R {0}:{0} {1}; chmod -R go= {1}", kOwner, Raw(name)));
  }

  // The build directory may be closed to other users.
  std::string ProgramForAnyone() const {
    std::filesystem::copy_file(UnwindfsPath(), box_ / "unwindfs");
    return box_ / "unwindfs";
  }

  // Runs a script as kOwner, in a mount namespace with a /dev/fuse of this mode and an empty
  // /etc/fuse.conf, and in a directory of its own that holds `mnt`.
  CommandResult AsOwnerWithFuse(const std::string& mode, const std::string& script) const {
    WriteFile(box_ / "script", "cd home; HOME=$PWD; " + script);
    return box_.Run(fmt::format(
        "mkdir -p dev home/mnt; chown -R {0} home; : > fuse.conf; "
        "echo owner:x:{0}:{0}::/:/bin/sh | cat /etc/passwd - > passwd; unshare -m bash -ec '"
        "mount -t tmpfs dev dev; mknod -m {1} dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse; "
        "mount --bind passwd /etc/passwd; mount --bind fuse.conf /etc/fuse.conf; "
        "exec setpriv --reuid={0} --regid={0} --clear-groups bash -e script'",
        kOwner, mode));
  }
};

TEST_F(Access, TheOwnerAndAReaderRunPerfReportAndAStrangerStartsNothing) {
  REQUIRE_PERF();
  box_.Compile("app");
  box_.Record("raw/run.data", "./app");
  GiveToOwner("run.data");
  const Mount mount(source_, std::string(kShared) + ",size=exact");

  for (const char* command :
       {"cat $m/run.data", "stat $m/run.data", "getfattr -d $m/run.data", "ls $m/.views/run.data",
        "cat $m/.views/run.data/report.json", "cat $m/.views/run.data/ctf/metadata"}) {
    const CommandResult result = As(kStranger, fmt::format("m={}; {}", mount.path(), command));
    EXPECT_THAT(result.err, HasSubstr("Permission denied")) << command;
    EXPECT_THAT(result.out, IsEmpty()) << command;
  }
  EXPECT_EQ(mount.Unwinds(), 0);
  EXPECT_THAT(StatusOf(mount)["jobs"], IsEmpty());

  for (const uid_t user : {kOwner, kMember}) {
    const CommandResult report = As(user, "perf report --stdio -i " + mount / "run.data");
    EXPECT_EQ(report.status, 0) << report.err;
    EXPECT_THAT(report.out, HasSubstr("middle"));
  }
  EXPECT_THAT(As(kMember, "cat " + Raw("run.data")).err, HasSubstr("Permission denied"));
  EXPECT_THAT(As(kMember, "ls " + mount.cache()).err, HasSubstr("Permission denied"));
  // Nor once it is in the kernel's cache.
  EXPECT_THAT(As(kStranger, "cat " + mount / "run.data").err, HasSubstr("Permission denied"));
}

TEST_F(Access, ADescriptorThatIsHandedOnLetsAStrangerStartNothing) {
  Add("run.data");
  const Mount mount(source_, std::string(kShared) + ",size=exact");
  const UniqueFd handle(open((mount / "run.data").c_str(), O_PATH));
  const std::string path = fmt::format("/proc/self/fd/{}", handle.get());

  EXPECT_EQ(As(kStranger, "stat -L " + path).status, 0);
  EXPECT_THAT(As(kStranger, "cat " + path).err, HasSubstr("Permission denied"));
  EXPECT_EQ(mount.Unwinds(), 0);
}

TEST_F(Access, ListingsAndStatusShowEachUserOnlyWhatItMayRead) {
  Add("mine/run.data");
  Add("project/run.data");
  WriteFile(Raw("broken.data"), NumberedRecording(0).Build().substr(0, 500));
  GiveToOwner("mine");
  ASSERT_EQ(chmod(source_.c_str(), 0711), 0);
  const Mount mount(source_, kShared);
  ASSERT_EQ(OpenErrno(mount / "broken.data"), EIO);

  const std::string find = "cd " + mount.path() + "; find . | sort | xargs";
  EXPECT_EQ(As(kStranger, find).out, ".\n");
  EXPECT_EQ(As(kOwner, find).out, ". ./mine ./mine/run.data\n");
  EXPECT_EQ(As(kMember, find).out,
            ". ./broken.data ./mine ./mine/run.data ./project ./project/run.data\n");
  const std::string status = ProgramForAnyone() + " status " + mount.path();
  EXPECT_THAT(As(kMember, status).out, HasSubstr("broken.data"));
  EXPECT_THAT(As(kOwner, status).out,
              testing::AllOf(HasSubstr("1 unconverted"), Not(HasSubstr("broken.data")),
                             Not(HasSubstr(source_))));
}

TEST_F(Access, WithoutAllowOtherEvenTheOwnerIsRefused) {
  Add("run.data");
  GiveToOwner("run.data");
  const Mount mount(source_);
  EXPECT_THAT(As(kOwner, "cat " + mount / "run.data").err, HasSubstr("Permission denied"));
}

TEST_F(Access, AChangeOfOwnerTakesEffectAtOnce) {
  const std::string view = Add("run.data");
  GiveToOwner("run.data");
  const Mount mount(source_, "allow_other");
  ASSERT_EQ(As(kOwner, "cat " + mount / "run.data").out, view);
  ASSERT_EQ(chown(Raw("run.data").c_str(), kStranger, 0), 0);
  EXPECT_THAT(As(kOwner, "cat " + mount / "run.data").err, HasSubstr("Permission denied"));
  EXPECT_EQ(As(kStranger, "cat " + mount / "run.data").out, view);
}

TEST_F(Access, AWaitingReaderDoesNotGetAnotherUsersRecordingThatTookItsPlace) {
  Gate gate;
  WriteFile(Raw("held.data"), Gate::Recording());
  Add("mine.data", 1);
  Add("theirs.data", 2);
  GiveToOwner("mine.data");
  const Mount mount(source_, "allow_other,debuginfod,jobs=1");
  const Background holder("cat " + mount / "held.data > /dev/null");
  gate.AwaitArrival();
  Background reader(fmt::format("setpriv --reuid={0} --regid={0} --clear-groups cat {1} >{2} 2>&-",
                                kOwner, mount / "mine.data", box_ / "got"));
  ASSERT_TRUE(Eventually([&] { return WaitingReaders(mount) == 2; }));

  std::filesystem::rename(Raw("theirs.data"), Raw("mine.data"));
  gate.Open();
  EXPECT_EQ(reader.Wait(), 1);
  EXPECT_THAT(ReadFile(box_ / "got"), IsEmpty());
}

TEST_F(Access, TheArchiveHasTheSameReaders) {
  REQUIRE_PERF();
  box_.Compile("app");
  box_.RunOrDie("mkdir raw/web");
  box_.Record("raw/web/run.data", "./app");
  GiveToOwner("web");
  const Mount mount(source_, fmt::format("{},eager,archive={}", kShared, box_ / "archive"));
  ASSERT_TRUE(Eventually([&] { return OpenErrno(box_ / "archive/web/run.data") == 0; }));

  for (const uid_t user : {kOwner, kMember}) {
    EXPECT_THAT(As(user, "perf report --stdio -i archive/web/run.data").out, HasSubstr("middle"));
    EXPECT_NE(As(user, "echo >> archive/web/run.data || rm -f archive/web/run.data").status, 0);
  }
  EXPECT_EQ(As(kMember, "ls archive/web").out, "run.data\n");
  for (const char* command : {"cat archive/web/run.data", "ls archive/web"}) {
    EXPECT_THAT(As(kStranger, command).err, HasSubstr("Permission denied")) << command;
  }
}

TEST_F(Access, AnOrdinaryUserMountsReadsAndIsToldOfUnreadableRecordings) {
  const std::string view = Add("mine.data");
  GiveToOwner("mine.data");
  Add("roots.data");
  ASSERT_EQ(chmod(Raw("roots.data").c_str(), 0600), 0);
  const CommandResult result = AsOwnerWithFuse("666", fmt::format(R"(
{0} {1} mnt
trap 'fusermount3 -u mnt' EXIT
daemon=$({0} status mnt | sed -n 's/^pid *//p')
kill -KILL $daemon
while stat -f mnt &>/dev/null; do :; done
{0} {1} mnt
ls mnt; cp mnt/mine.data copy; ! cat mnt/roots.data)",
                                                                  ProgramForAnyone(), source_));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(result.out, "mine.data\n");
  EXPECT_THAT(result.err, HasSubstr("cleared a dead mount"));
  EXPECT_THAT(result.err, testing::ContainsRegex("cannot read roots.data.*chown"));
  EXPECT_THAT(result.err, HasSubstr("roots.data: Permission denied"));
  EXPECT_EQ(ReadFile(box_ / "home/copy"), view);
}

TEST_F(Access, MistakesOfAnOrdinaryUserNameTheirFix) {
  const std::string mount = ProgramForAnyone() + " " + source_;
  EXPECT_THAT(AsOwnerWithFuse("666", mount + " mnt -o allow_other").err,
              HasSubstr("unless /etc/fuse.conf has the line user_allow_other"));
  EXPECT_THAT(AsOwnerWithFuse("600", mount + " mnt").err, HasSubstr("chmod 666 /dev/fuse"));
  EXPECT_THAT(AsOwnerWithFuse("666", mount + " ../dev").err, HasSubstr("directory of your own"));
  EXPECT_THAT(box_.Run("unshare -m sh -c 'mount -t tmpfs none /dev; " + mount + " home/mnt'").err,
              HasSubstr("modprobe fuse"));
}

using Confinement = Served;

TEST_F(Confinement, ADirectoryThatBecomesASymlinkOrMovesOutLeadsNowhere) {
  Add("web/run.data");
  WriteFile(box_ / "outside/secret.data", NumberedRecording(9).Build());
  WriteFile(box_ / "outside/run.data", NumberedRecording(9).Build());
  const Mount mount(source_);
  const UniqueFd directory(open((mount / "web").c_str(), O_RDONLY | O_CLOEXEC));
  const UniqueFd file(open((mount / "web/run.data").c_str(), O_PATH | O_CLOEXEC));

  box_.RunOrDie("mv raw/web outside/web; ln -s ../outside raw/web");
  for (const char* name : {"secret.data", "run.data", "../secret.data"}) {
    EXPECT_FALSE(UniqueFd(openat(directory.get(), name, O_RDONLY | O_CLOEXEC))) << name;
  }
  EXPECT_EQ(OpenErrno(fmt::format("/proc/self/fd/{}", file.get())), ENOENT);
  EXPECT_EQ(OpenErrno(mount / ".views/web/secret.data/report.json"), ENOENT);
  EXPECT_THAT(NamesIn(mount.path()), IsEmpty());
  EXPECT_EQ(mount.Unwinds(), 0);
}

TEST_F(Confinement, ARecordingThatNamesItsOwnViewAsABinaryDoesNotHang) {
  const Mount mount(source_, "jobs=1,size=exact");
  WriteFile(Raw("run.data"), RecordingBuilder()
                                 .Mmap(mount / "run.data", 0x1000, 0x1000)
                                 .Mmap(mount / ".views/run.data/ctf/metadata", 0x2000, 0x1000)
                                 .Sample({.ip = 0x1100, .stack = {1}})
                                 .Sample({.ip = 0x2100, .stack = {1}})
                                 .Build());
  EXPECT_EQ(Background("cat " + mount / "run.data > /dev/null").Wait(), 0);
}

TEST_F(Confinement, NothingUnderAnAnonymousMountNamesAHostOrADirectory) {
  REQUIRE_TOOL("getfattr");
  REQUIRE_TOOL("zstd");
  RecordingBuilder builder;
  builder.TextFeature(perf::Feature::kHostname, "private-host")
      .Mmap("/home/private-user/app", 0x1000, 0x1000)
      .Sample({.ip = 0x1100, .stack = {1}});
  const std::string raw = builder.Build();
  WriteFile(Raw("run.data"), raw);
  WriteFile(Raw("broken.data"), raw.substr(0, raw.size() - 40));
  const auto everything_in = [&](const Mount& mount) {
    return Shell(fmt::format("cd {}; cat *; find . .views -type f -exec cat {{}} + -o -type l "
                             "-printf %l; find .views; zcat .views/run.data/*.gz; "
                             "zstdcat .views/run.data/*.zst; getfattr -Rd . .views; {}",
                             mount.path(), Unwindfs("status . --json")))
        .out;
  };
  const std::string cache = "cache=" + box_ / "cache";
  const std::string standard = everything_in(Mount(source_, cache));
  const std::string anonymous = everything_in(Mount(source_, cache + ",policy=anonymous"));

  EXPECT_THAT(anonymous, HasSubstr("user.unwindfs.error=\"broken.data: "));
  for (const std::string& secret :
       std::vector<std::string>{"private-host", "private-user", box_.path()}) {
    EXPECT_TRUE(standard.find(secret) != std::string::npos) << secret;
    EXPECT_TRUE(anonymous.find(secret) == std::string::npos) << secret;
  }
}

}  // namespace
}  // namespace unwindfs
