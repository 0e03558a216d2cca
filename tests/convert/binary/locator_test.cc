#include "convert/binary/locator.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "convert/binary/provenance.h"
#include "convert/binary/regular_file.h"
#include "tests/support/elf_builder.h"
#include "tests/support/files.h"
#include "tests/support/shell.h"

namespace unwindfs {
namespace {

constexpr std::string_view kOtherId = "ffeeddccbbaa99887766554433221100ffeeddcc";
constexpr int64_t kSecond = 1'000'000'000;
const std::string kIdLink = "/.build-id/00/" + std::string(ElfBuilder::kDefaultId.substr(2));

BuildId IdOf(std::string_view hex) { return BuildId::FromHex(hex).value_or(BuildId()); }
ElfBuilder WithCfi() { return ElfBuilder().Function(0x1000, 0x100); }
binary::FileStamp StampAt(const std::string& path) {
  return binary::StampOf(binary::OpenRegularFile(path).get()).value_or(binary::FileStamp());
}
bool HasDebugFrame(const binary::ElfFile& elf) { return elf.has_debug_frame(); }

class Locator : public testing::Test {
 protected:
  binary::LocatedBinary Locate() const {
    return binary::BinaryLocator(search_, facts_).Locate(file_);
  }

  // As a recording without build ids has it, made a moment after the file was.
  void RecordInode() {
    const binary::FileStamp stamp = StampAt(path_);
    file_.identity = {path_,       {},          stamp.major,
                      stamp.minor, stamp.inode, stamp.generation.value_or(0)};
    facts_.created_ns = facts_.modified_ns = stamp.changed_ns;
  }

  TempDir dir_;
  std::string path_ = dir_ / "bin/app";
  binary::BinarySearch search_{.owner_home = dir_ / "home",
                               .buildid_dirs = {dir_ / "no-ids", dir_ / "ids"},
                               .symfs = {dir_ / "image", dir_ / "symfs"}};
  binary::RecordingFacts facts_;
  process::MappedFile file_{.identity = {.path = path_, .build_id = IdOf(ElfBuilder::kDefaultId)}};
};

TEST_F(Locator, LooksInEachPlace) {
  for (const std::string& place :
       {path_, dir_ / "home/.debug" + kIdLink + "/elf", dir_ / "ids" + kIdLink + "/elf",
        dir_ / "symfs" + path_, dir_ / "symfs/usr/lib/debug" + kIdLink,
        dir_ / "symfs/.debug" + kIdLink}) {
    EXPECT_EQ(Locate().verdict.status, BinaryStatus::kMissing);
    WriteFile(place, WithCfi().Build());
    EXPECT_EQ(Locate().verdict,
              (binary::BinaryVerdict{BinaryStatus::kVerified, file_.identity.build_id, place}));
    unlink(place.c_str());
  }
}

TEST_F(Locator, DropsTheSuffixOfADeletedFile) {
  WriteFile(path_, WithCfi().Build());
  file_.identity.path += " (deleted)";
  EXPECT_EQ(Locate().verdict.found_path, path_);
}

TEST_F(Locator, LooksUnderTheRootOfTheProcess) {
  WriteFile(dir_ / "root" + path_, WithCfi().Build());
  file_.first_pid = getpid();
  search_.open_process_root = [this](uint32_t) {
    return UniqueFd(open((dir_ / "root").c_str(), O_PATH));
  };
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kVerified);
}

TEST_F(Locator, NeverUsesAnotherBuildId) {
  const std::string other = WithCfi().Id(kOtherId).Build();
  WriteFile(path_, other);
  WriteFile(dir_ / "ids" + kIdLink + "/elf", other);
  WriteFile(dir_ / "symfs" + path_, WithCfi().Id("").Build());
  search_.download = [&](const BuildId&, binary::Artifact) { return MemoryFileWith(other); };
  const binary::LocatedBinary located = Locate();
  EXPECT_EQ(located.elf, nullptr);
  EXPECT_EQ(located.verdict,
            (binary::BinaryVerdict{BinaryStatus::kChanged, file_.identity.build_id, ""}));
}

TEST_F(Locator, LooksPastACopyWithoutCfiOrCode) {
  WriteFile(dir_ / "home/.debug" + kIdLink + "/elf", ElfBuilder().Build());
  WriteFile(dir_ / "ids" + kIdLink + "/elf", WithCfi().AsDebugFile().Build());
  WriteFile(path_, WithCfi().Build());
  EXPECT_EQ(Locate().verdict.found_path, path_);
}

TEST_F(Locator, DownloadsOnlyWhatIsNotAtHand) {
  int downloads = 0;
  search_.download = [&](const BuildId&, binary::Artifact) {
    ++downloads;
    return MemoryFileWith(WithCfi().Build());
  };
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kVerified);
  WriteFile(path_, WithCfi().Build());
  EXPECT_EQ(Locate().verdict.found_path, path_);
  EXPECT_EQ(downloads, 1);
}

TEST_F(Locator, WithoutABuildIdUsesOnlyTheUnchangedInode) {
  search_.symfs.clear();
  WriteFile(path_, WithCfi().Build());
  RecordInode();
  EXPECT_EQ(Locate().verdict,
            (binary::BinaryVerdict{BinaryStatus::kVerified, IdOf(ElfBuilder::kDefaultId), path_}));
  facts_.created_ns = facts_.modified_ns -= kSecond;
  EXPECT_EQ(Locate().verdict, binary::BinaryVerdict{BinaryStatus::kChanged});
}

TEST_F(Locator, CallsAFileFromSymfsUnverified) {
  file_.identity.build_id = {};
  WriteFile(dir_ / "symfs" + path_, WithCfi().Build());
  const binary::LocatedBinary located = Locate();
  EXPECT_EQ(located.verdict.status, BinaryStatus::kUnverified);
  EXPECT_EQ(
      binary::BinaryLocator(search_, facts_).LocateAgain(file_.identity, located.verdict).verdict,
      located.verdict);
}

TEST_F(Locator, DoesNotGuessBetweenImagesThatDifferAtOnePath) {
  WriteFile(dir_ / "image" + path_, WithCfi().Id(kOtherId).Build());
  WriteFile(dir_ / "symfs" + path_, WithCfi().Build());
  EXPECT_EQ(Locate().verdict.found_path, dir_ / "symfs" + path_);
  file_.identity.build_id = {};
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kMissing);
  WriteFile(dir_ / "image" + path_, WithCfi().Build());
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kUnverified);
}

TEST_F(Locator, TrustsTheTableForAReusedPathOnlyIfTheInodeBearsItOut) {
  WriteFile(path_, WithCfi().Build());
  RecordInode();
  file_.identity.build_id = IdOf(ElfBuilder::kDefaultId);
  file_.build_id_from_table = file_.path_is_reused = true;
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kVerified);
  ++file_.identity.inode;
  EXPECT_EQ(Locate().verdict, binary::BinaryVerdict{BinaryStatus::kChanged});
}

TEST_F(Locator, FindsADebugFileByBuildIdOrByChecksum) {
  const auto debug = ElfBuilder().Function(0x1000, 9, {}, {.in_debug_frame = true}).AsDebugFile();
  const auto find = [this](const ElfBuilder& binary) {
    const auto elf = binary::ElfFile::FromFd(MemoryFileWith(binary.Build()).get(), "");
    const auto found =
        binary::BinaryLocator(search_, facts_).FindDebugFile(file_.identity, *elf, HasDebugFrame);
    return found ? found->path() : "";
  };
  const std::string by_id = dir_ / "symfs/usr/lib/debug" + kIdLink + ".debug";
  WriteFile(by_id, debug.Build());
  EXPECT_EQ(find(ElfBuilder()), by_id);

  const std::string by_link = dir_ / "bin/.debug/app.dbg";
  WriteFile(by_link, ElfBuilder(debug).Id("").Build());
  const std::string gzipped =
      ShellOrDie("gzip -c " + Quote(by_link));  // It ends with a CRC and a size.
  const auto crc = Load<uint32_t>(AsBytes(gzipped).last(8).data());
  EXPECT_EQ(find(ElfBuilder().Id("").Link("app.dbg", crc)), by_link);
  EXPECT_EQ(find(ElfBuilder().Id("").Link("app.dbg", crc + 1)), "");
  EXPECT_EQ(find(ElfBuilder().Id(kOtherId).Link("app.dbg", crc)), "");
}

TEST_F(Locator, UsesItsOwnVdsoOnlyForARecordingOfThisBoot) {
  REQUIRE(!binary::OwnVdso().empty(), "a vdso");
  const binary::Host host = binary::Host::Current();
  file_ = {.kind = process::FileKind::kVdso, .identity = {.path = "[vdso]"}};
  const binary::RecordingFacts here{host.arch, host.hostname,           host.os_release, {},
                                    {},        host.booted_ns + kSecond};
  facts_ = here;
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kVerified);
  facts_.os_release += "-other";
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kMissing);
  facts_ = here;
  facts_.modified_ns -= 60 * kSecond;
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kMissing);
  facts_ = here;
  file_.identity.build_id = IdOf(kOtherId);
  EXPECT_EQ(Locate().verdict.status, BinaryStatus::kMissing);
}

TEST_F(Locator, TakesAFileOfPerfInjectThatIsNewerThanItsMappingButNotThanTheRecording) {
  for (const auto& [name, status] : {std::pair("jitted-7-0.so", BinaryStatus::kVerified),
                                     std::pair("built.so", BinaryStatus::kChanged)}) {
    path_ = dir_ / name;
    WriteFile(path_, WithCfi().Build());
    RecordInode();
    file_.first_time_ns = kSecond;
    facts_.wall_offset_ns = facts_.modified_ns - 60 * kSecond;
    EXPECT_EQ(Locate().verdict.status, status) << name;
    facts_.modified_ns -= kSecond;
    for (const bool is_pipe : {true, false}) {
      facts_.is_pipe = is_pipe;
      EXPECT_EQ(Locate().verdict.status, BinaryStatus::kChanged) << name << is_pipe;
    }
  }
}

TEST_F(Locator, OpensNothingButRegularFiles) {
  const std::string fifo = dir_ / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  ASSERT_EQ(symlink(fifo.c_str(), (dir_ / "link").c_str()), 0);
  const UniqueFd watch(inotify_init1(IN_NONBLOCK));
  ASSERT_GE(inotify_add_watch(watch.get(), fifo.c_str(), IN_CLOSE), 0);
  for (const std::string& path : {fifo, dir_ / "link", dir_.path(), std::string("/dev/null"),
                                  std::string("/proc/self/status")}) {
    EXPECT_FALSE(binary::OpenRegularFile(path)) << path;
    file_.identity.path = path;
    EXPECT_EQ(Locate().verdict.status, BinaryStatus::kMissing) << path;
  }
  std::array<char, 256> event{};
  EXPECT_EQ(read(watch.get(), event.data(), event.size()), -1) << "the FIFO was opened";
}

TEST_F(Locator, SurvivesABinaryThatIsCutShort) {
  const std::string whole = WithCfi().Build();
  for (size_t size = 0; size < whole.size(); size += 61) {
    WriteFile(path_, whole.substr(0, size));
    const binary::LocatedBinary located = Locate();
    EXPECT_EQ(located.elf != nullptr, located.verdict.status == BinaryStatus::kVerified) << size;
  }
}

// The recording runs from second 100 to second 200, and maps the file at second 150.
class Evidence : public testing::Test {
 protected:
  static binary::FileStamp Stamp(int64_t born, int64_t modified, int64_t changed,
                                 uint64_t inode = 7, uint32_t generation = 99) {
    return {8, 1, inode, 0, generation, born * kSecond, modified * kSecond, changed * kSecond};
  }
  binary::Provenance Weigh() const { return {file_, facts_, host_}; }

  process::MappedFile file_{.identity = {"/opt/app", {}, 8, 1, 7, 99},
                            .first_time_ns = 140 * kSecond};
  binary::RecordingFacts facts_{
      .hostname = "host", .created_ns = 100 * kSecond, .modified_ns = 200 * kSecond};
  binary::Host host_{.hostname = "host", .os_release = "6.1", .wall_offset_ns = 10 * kSecond};
};

TEST_F(Evidence, AFileIsUnchangedOnlyIfItsInodeAndCtimeSaySo) {
  EXPECT_TRUE(Weigh().IsUnchanged(Stamp(50, 50, 50)));
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 50, 50, 8)));
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 50, 50, 7, 100))) << "a new file with the old inode";
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 50, 250))) << "rewritten, with its mtime set back";
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 120, 120)))
      << "rewritten before or after it was mapped";
  EXPECT_TRUE(Weigh().IsUnchanged(Stamp(119, 120, 120))) << "built and then run";
}

TEST_F(Evidence, ClocksNarrowTheTimeOfTheMapping) {
  EXPECT_TRUE(Weigh().IsUnchanged(Stamp(119, 170, 170)));
  facts_.last_sample_time_ns = 189 * kSecond;
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(119, 170, 170)));
  facts_.wall_offset_ns = 10 * kSecond;
  EXPECT_TRUE(Weigh().IsUnchanged(Stamp(50, 149, 149)));
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 151, 151)));
}

TEST_F(Evidence, CopyingARecordingDoesNotHideAChange) {
  facts_.os_release = host_.os_release;
  facts_.created_ns = facts_.modified_ns = 900 * kSecond;
  EXPECT_TRUE(Weigh().IsUnchanged(Stamp(50, 50, 50)));
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 500, 500)));
}

TEST_F(Evidence, ALinkExplainsOnlyTheCtimeThatItSet) {
  EXPECT_TRUE(Weigh().IsUnchangedButLinked(Stamp(50, 51, 250), 250 * kSecond));
  EXPECT_FALSE(Weigh().IsUnchangedButLinked(Stamp(50, 51, 260), 250 * kSecond));
  EXPECT_FALSE(Weigh().IsUnchangedButLinked(Stamp(50, 240, 250), 250 * kSecond));
  EXPECT_FALSE(Weigh().IsUnchangedButLinked(Stamp(50, 40, 250), 250 * kSecond));
}

TEST_F(Evidence, AnUnfinishedRecordingIsOfThisBootIfItsClockFits) {
  facts_.hostname.clear();
  EXPECT_TRUE(Weigh().IsSameBoot());
  file_.first_time_ns = 500 * kSecond;
  EXPECT_FALSE(Weigh().IsSameBoot());
}

TEST_F(Evidence, AnInodeNumberAloneMeansNothingOnAnotherHost) {
  facts_.hostname = "other";
  file_.identity.generation = 0;
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 50, 50)));
}

TEST_F(Evidence, ALaterHardLinkDoesNotSpoilAPackagesFile) {
  file_.identity.path = "/usr/lib/libc.so.6";
  EXPECT_TRUE(Weigh().IsUnchanged(Stamp(50, 10, 250)));
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 250, 250)));
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(250, 10, 250)));
  file_.identity.path = "/usr/local/bin/app";
  EXPECT_FALSE(Weigh().IsUnchanged(Stamp(50, 10, 250)));
}

TEST_F(Evidence, OnlyAChangeDuringTheRecordingMisleadsTheTable) {
  EXPECT_FALSE(Weigh().IsReplacement(Stamp(50, 50, 200))) << "linked into perf's cache";
  EXPECT_FALSE(Weigh().IsReplacement(Stamp(250, 250, 250, 8))) << "installed again since";
  EXPECT_TRUE(Weigh().IsReplacement(Stamp(170, 170, 200, 7, 100))) << "rebuilt";
  EXPECT_TRUE(Weigh().IsReplacement(Stamp(50, 50, 170, 8))) << "renamed into place";
  EXPECT_TRUE(Weigh().IsReplacement(Stamp(50, 170, 200))) << "overwritten";
}

}  // namespace
}  // namespace unwindfs
