#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include <algorithm>
#include "convert/base/demangle.h"
#include "convert/binary/host.h"
#include "convert/binary/regular_file.h"
#include "convert/profile/names.h"
#include "convert/symbols/symbolizer.h"
#include "tests/support/perf_tools.h"

namespace unwindfs {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::Not;

std::string NameAt(const profile::ModuleNames& names, uint64_t address) {
  const profile::AddressNames* found = names.Find(address);
  return found != nullptr ? std::string(found->symbol.name) : "";
}

profile::ModuleNames TwoAddresses() {
  profile::ModuleNames names;
  names.Add(0x1010, {.symbol = {"f", 0x1000, 0x20, 0x400},
                     .source = {"a.c", 7},
                     .inlined = {{"g", {"a.h", 300}}}});
  names.Add(0x1018, {.symbol = {"f", 0x1000, 0x20, 0x400}});
  return names;
}

// Indexes that earlier releases wrote hold these bytes.
TEST(StoredNames, VersionOneIsStillRead) {
  const Blob stored = {1,   5, 1,    'f',  3,    'a', '.',  'c',  1,    'g',  3, 'a', '.',
                       'h', 0, 2,    0x90, 0x20, 0,   0x10, 0x20, 0x80, 0x08, 1, 7,   1,
                       2,   3, 0xac, 0x02, 8,    0,   0x18, 0x20, 0x80, 0x08, 4, 0,   0};
  const profile::ModuleNames names = TwoAddresses();
  const profile::ModuleNames decoded =
      profile::ModuleNames::Decode(stored).value_or(profile::ModuleNames());
  ASSERT_EQ(decoded.size(), 2);
  EXPECT_EQ(*decoded.Find(0x1010), *names.Find(0x1010));
  EXPECT_EQ(*decoded.Find(0x1018), *names.Find(0x1018));

  const BuildId id(Blob{0xab, 0xcd});
  EXPECT_EQ(symbols::NamesKey({symbols::BinaryToName{{.path = "/a"}, {.build_id = id}}}),
            "elf abcd");
  EXPECT_EQ(symbols::NamesKey({symbols::BinaryToName{{"/a", {}, 8, 1, 77, 5}}}),
            "file 8:1 77 5 /a");
  EXPECT_EQ(symbols::NamesKey({symbols::KernelToName{}}), "kernel");
  EXPECT_EQ(symbols::NamesKey({symbols::KernelModuleToName{"/lib/a-b.ko.xz", id, 0xc000}}),
            "module c000 a_b");
  EXPECT_EQ(symbols::NamesKey({symbols::JitToName{7, 6}}), "jit 7");
}

TEST(StoredNames, DamagedOrNewerBytesAreNotUsed) {
  const Blob good = TwoAddresses().Encode();
  for (size_t size = 0; size < good.size(); ++size) {
    EXPECT_FALSE(profile::ModuleNames::Decode(Bytes(good).first(size))) << size;
  }
  Blob newer = good;
  newer[0] = 3;
  EXPECT_FALSE(profile::ModuleNames::Decode(newer));

  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    Blob damaged = good;
    damaged[random() % damaged.size()] = random();
    if (const auto names = profile::ModuleNames::Decode(damaged)) {
      EXPECT_TRUE(profile::ModuleNames::Decode(names->Encode()));
    }
  }
}

TEST(Demangle, KnowsCppAndBothRustSchemes) {
  EXPECT_EQ(Demangle("_ZNSt6vectorIiSaIiEE9push_backERKi"),
            "std::vector<int, std::allocator<int> >::push_back");
  EXPECT_EQ(Demangle("_ZN4core3ptr13drop_in_place17h0123456789abcdefE"),
            "core::ptr::drop_in_place");
  EXPECT_EQ(Demangle("_RNvNtCs1234_7mycrate3foo3bar"), "mycrate::foo::bar");
  EXPECT_EQ(Demangle("main"), "main");
  EXPECT_EQ(Demangle("_Znonsense"), "_Znonsense");
}

TEST(JitNames, TheLastCompleteLineWins) {
  profile::ModuleNames names;
  const std::vector<uint64_t> addresses = {0x1000, 0x1080, 0x1100, 0x2000, 0x3000};
  symbols::NameFromJitMap(
      "1000 100 old\nnonsense\n0x1080 0x10 int Foo.bar(int, int)\n2000 10\n3000 10 unfinis",
      addresses, names);
  EXPECT_EQ(NameAt(names, 0x1000), "old");
  EXPECT_EQ(NameAt(names, 0x1080), "int Foo.bar(int, int)");
  EXPECT_EQ(names.size(), 2);
}

TEST(JitNames, AMapThatIsALinkOrAFifoIsNotRead) {
  const PerfSandbox box;
  WriteFile(box / "private", "1000 10 secret\n");
  WriteFile(box / "tmp/perf-7000003.map", "1000 10 inherited\n");
  box.RunOrDie("ln -s ../private tmp/perf-7000001.map; mkfifo tmp/perf-7000002.map");
  const std::vector<uint64_t> addresses = {0x1000};
  profile::ModuleNames names;
  const binary::BinarySearch search{.symfs = {box.path()}};
  const binary::RecordingFacts facts{.jit_processes = {{7000003, {}}}};
  symbols::JitNamer namer(search, facts);
  namer.Name({7000001, 7000002}, addresses, names);
  EXPECT_EQ(names.size(), 0);
  namer.Name({7000004, 7000003}, addresses, names);
  EXPECT_EQ(NameAt(names, 0x1000), "inherited");
}

TEST(JitNames, AnExitedContainersMapIsKnownByTheAddressesThatItCovers) {
  const TempDir images;
  WriteFile(images / "a/tmp/perf-1.map", "1000 10 elsewhere\n9000 10 stray\n");
  WriteFile(images / "b/tmp/perf-1.map", "7000 10 shared\n8000 10 parent\n");
  const binary::BinarySearch search{.symfs = {images / "a", images / "b"}};
  const binary::RecordingFacts facts;
  const auto names_found = [&] {
    profile::ModuleNames names;
    symbols::JitNamer(search, facts)
        .Name({7000001, 7000001}, std::vector<uint64_t>{0x7000, 0x8000, 0x9000}, names);
    return NameAt(names, 0x7000) + "," + NameAt(names, 0x8000) + "," + NameAt(names, 0x9000);
  };
  EXPECT_EQ(names_found(), "shared,parent,");
  WriteFile(images / "b/tmp/perf-2.map", "7000 10 shared\n8000 10 child\n");
  EXPECT_EQ(names_found(), "shared,,");
}

constexpr uint64_t kBootedAt = 0xffffffff81000000;
constexpr std::string_view kKallsyms =
    "ffffffff81000000 T _text\n"
    "ffffffff81000100 t first_alias\n"
    "ffffffff81000100 T schedule\n"
    "ffffffff81000200 T _etext\n"
    "ffffffff81000300 D some_data\n"
    "ffffffffc0001000 t ext4_read\t[ext4]\n";

std::string KernelNameAt(const profile::RecordedKernel& kernel, symbols::KallsymsFile file,
                         const binary::BinarySearch& search = {},
                         const binary::RecordingFacts& facts = {}) {
  profile::ModuleNames names;
  symbols::KernelNames(kernel, file, search, facts)
      .NameKernel(std::vector<uint64_t>{0x110, 0x310}, names);
  EXPECT_EQ(NameAt(names, 0x310), "");
  return NameAt(names, 0x110);
}

TEST(KernelNames, ComeFromTheRunningKernelOnlyIfItIsTheRecordedOne) {
  const BuildId running = binary::RunningKernelBuildId();
  REQUIRE(!running.empty(), "a kernel with a build id");
  const UniqueFd live = MemoryFileWith(kKallsyms);
  const uint64_t other_boot = kBootedAt + 0x200000;
  EXPECT_EQ(KernelNameAt({running, "_text", other_boot}, {live.get()}), "schedule");
  EXPECT_EQ(KernelNameAt({BuildId(Blob{1, 2}), "_text", kBootedAt}, {live.get()}), "");
  EXPECT_EQ(KernelNameAt({running, "_text", 0}, {live.get()}), "");

  const UniqueFd hidden = MemoryFileWith("0000000000000000 T _text\n0000000000000000 T schedule\n");
  EXPECT_EQ(KernelNameAt({running, "_text", kBootedAt}, {hidden.get()}), "");
}

TEST(KernelNames, WithoutABuildIdNeedTheSameMachineAndExtent) {
  const UniqueFd live = MemoryFileWith(kKallsyms);
  const profile::RecordedKernel kernel{{}, "_text", kBootedAt, kBootedAt + 0x200};
  EXPECT_EQ(KernelNameAt(kernel, {live.get()}), "schedule");
  EXPECT_EQ(KernelNameAt(kernel, {live.get()}, {}, {.os_release = "0.1"}), "");
  EXPECT_EQ(KernelNameAt({{}, "_text", kBootedAt, kBootedAt + 0x208}, {live.get()}), "");
  EXPECT_EQ(KernelNameAt({{}, "_text", kBootedAt + 8, kBootedAt + 0x200}, {live.get()}), "");
  EXPECT_EQ(KernelNameAt(kernel, {live.get(), true}, {}, {.os_release = "0.1"}), "schedule");
}

TEST(KernelNames, ComeFromPerfsCacheForAnotherKernel) {
  const TempDir home;
  WriteFile(home / ".debug/[kernel.kallsyms]/0102/kallsyms", kKallsyms);
  const profile::RecordedKernel kernel{BuildId(Blob{1, 2}), "_text", kBootedAt + 0x200000};
  EXPECT_EQ(KernelNameAt(kernel, {}, {.owner_home = home.path()}), "schedule");
}

TEST(KernelNames, ComeFromAPartialCopyOnlyIfTheRunningKernelHasNone) {
  const BuildId running = binary::RunningKernelBuildId();
  REQUIRE(!running.empty(), "a kernel with a build id");
  const TempDir home;
  const std::string copy = home / (".debug/[kernel.kallsyms]/" + running.Hex() + "/kallsyms");
  const std::string partial = "ffffffff81000000 T _text\nffffffff81000100 T copied\n";
  const profile::RecordedKernel kernel{running, "_text", kBootedAt};
  const binary::BinarySearch search{.owner_home = home.path()};
  const UniqueFd live = MemoryFileWith(kKallsyms);
  WriteFile(copy, partial + "ffffffff81000200 t __unsampled\n");
  EXPECT_EQ(KernelNameAt(kernel, {live.get()}, search), "schedule");
  EXPECT_EQ(KernelNameAt(kernel, {}, search), "copied");
  WriteFile(copy, partial + "ffffffff81000200 T _etext\nffffffff81000300 D some_data\n");
  EXPECT_EQ(KernelNameAt(kernel, {live.get()}, search), "copied");
}

TEST(KernelNames, OfAModuleComeFromTheRunningKernelThoughPerfHasACopy) {
  const BuildId running = binary::RunningKernelBuildId();
  REQUIRE(!running.empty(), "a kernel with a build id");
  const TempDir home;
  std::string copy(kKallsyms);
  copy.replace(copy.find("ext4_read"), 4, "gone");
  WriteFile(home / (".debug/[kernel.kallsyms]/" + running.Hex() + "/kallsyms"), copy);
  const UniqueFd live = MemoryFileWith(kKallsyms);
  profile::ModuleNames names;
  symbols::KernelNames({running, "_text", kBootedAt}, {live.get()}, {.owner_home = home.path()}, {})
      .NameModule({"[ext4]", {}, 0xffffffffc0001000}, std::vector<uint64_t>{0x10}, names);
  EXPECT_EQ(NameAt(names, 0x10), "ext4_read");
}

TEST(KernelNames, AModuleMustBeWhereItWas) {
  const UniqueFd file = MemoryFileWith(kKallsyms);
  const auto name = [&](uint64_t kernel_at, const symbols::KernelModuleToName& module,
                        uint64_t offset) {
    profile::ModuleNames names;
    symbols::KernelNames({BuildId(Blob{1}), "_text", kernel_at}, {file.get(), true}, {}, {})
        .NameModule(module, std::vector{offset}, names);
    return NameAt(names, offset);
  };
  const symbols::KernelModuleToName ext4{"/lib/modules/ext4.ko.xz", {}, 0xffffffffc0001000};
  EXPECT_EQ(name(kBootedAt, ext4, 0x10), "ext4_read");
  EXPECT_EQ(name(kBootedAt, ext4, 0x5000), "");
  EXPECT_EQ(name(kBootedAt + 0x200000, ext4, 0x10), "");
  EXPECT_EQ(name(kBootedAt, {ext4.path, {}, 0xffffffffc0000000}, 0x10), "");
  EXPECT_EQ(name(kBootedAt, {"[xfs]", {}, ext4.start}, 0x10), "");
}

constexpr std::string_view kInliningSource = R"(#include <unistd.h>
volatile int sink;
static inline __attribute__((always_inline)) void leaf(void) { sink = getpid(); }
static inline __attribute__((always_inline)) void middle(void) { leaf(); sink = 2; }
static __attribute__((noinline)) void outer(void) { middle(); sink = 3; }
int main(void) { outer(); return sink; }
)";
constexpr const char* kInlinedChain = "leaf app.c:3 < middle app.c:4 < outer app.c:5";

// A request for every byte of the binary's code.
symbols::NameRequest WholeBinary(const std::string& path) {
  const auto elf = binary::ElfFile::FromFd(binary::OpenRegularFile(path).get(), path);
  symbols::NameRequest request{
      symbols::BinaryToName{{.path = path}, {BinaryStatus::kVerified, elf->build_id()}}};
  for (const binary::Segment& segment : elf->segments()) {
    for (uint64_t at = 0; segment.executable && at < segment.file_size; ++at) {
      request.addresses.push_back(Raw(segment.offset) + at);
    }
  }
  return request;
}

profile::Names NamesOf(const symbols::NameRequest& request, symbols::StoredNames& stored,
                       const symbols::NamingProgress& on_progress = {}) {
  const binary::RecordingFacts facts;
  symbols::NameOpener opener({}, facts);
  return symbols::Symbolize({request}, {.opener = opener, .on_progress = on_progress}, stored);
}

// The distinct descriptions, such as kInlinedChain, of the request's addresses.
std::set<std::string> Describe(const symbols::NameRequest& request, symbols::StoredNames& stored) {
  const auto found = NamesOf(request, stored);
  const auto frame = [](std::string_view function, const profile::SourceLine& source) {
    if (source.file.empty()) return std::string(function);
    EXPECT_TRUE(source.file.starts_with('/')) << source.file;
    return fmt::format("{} {}:{}", function, source.file.substr(source.file.rfind('/') + 1),
                       source.line);
  };
  std::set<std::string> descriptions;
  for (const uint64_t address : request.addresses) {
    const profile::AddressNames* names = found.begin()->second.Find(address);
    if (names == nullptr) continue;
    EXPECT_LT(address - names->symbol.start, names->symbol.size);
    std::string text;
    for (const profile::InlinedFrame& call : names->inlined)
      text += frame(call.function, call.source) + " < ";
    descriptions.insert(text + frame(names->symbol.name, names->source));
  }
  return descriptions;
}

std::set<std::string> Describe(const std::string& path) {
  symbols::StoredNames stored;
  return Describe(WholeBinary(path), stored);
}

class BinaryNames : public testing::Test {
 protected:
  void SetUp() override { REQUIRE_TOOL("gcc"); }
  std::string Build(const std::string& flags, const std::string& compiler = "gcc") {
    return box_.Compile("app", kInliningSource, "-O2 -Wl,--build-id " + flags, compiler);
  }
  PerfSandbox box_;
};

TEST_F(BinaryNames, HaveLinesInlinesAndStubsWhateverTheToolchain) {
  REQUIRE_TOOL("clang");
  REQUIRE_TOOL("ld.lld");
  REQUIRE_TOOL("mold");
  for (const char* flags : {"-g", "-gdwarf-4 -no-pie", "-g -gz", "-g -gsplit-dwarf", "-g -m32",
                            "-g -m32 -no-pie -fno-pie", "-g -fuse-ld=lld", "-g -fuse-ld=mold",
                            "-g -fcf-protection -Wl,-z,ibtplt,-z,now"}) {
    EXPECT_THAT(Describe(Build(flags)), IsSupersetOf({kInlinedChain, "getpid@plt", "_start"}))
        << flags;
  }
  EXPECT_THAT(Describe(Build("-g", "clang")), IsSupersetOf({kInlinedChain, "getpid@plt"}));
}

TEST_F(BinaryNames, HaveTheirFilesInEveryVersionOfDwarf) {
  REQUIRE_TOOL("clang");
  box_.RunOrDie(
      "mkdir inc && echo 'volatile int v; static inline __attribute__((always_inline)) "
      "void put(void) { v = 1; }' >inc/put.h");
  for (const char* compiler : {"gcc", "clang"}) {
    for (const char* flags : {"-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-g -gdwarf64"}) {
      const std::string app =
          box_.Compile("app", "#include <put.h>\nint main(void) { put(); return v; }",
                       fmt::format("-O2 -Iinc -Wl,--build-id {}", flags), compiler);
      const symbols::NameRequest request = WholeBinary(app);
      symbols::StoredNames stored;
      const profile::Names found = NamesOf(request, stored);
      std::set<std::string> files;
      for (const uint64_t address : request.addresses) {
        const profile::AddressNames* names = found.begin()->second.Find(address);
        if (names == nullptr || names->symbol.name != "main") continue;
        files.emplace(names->source.file);
        for (const profile::InlinedFrame& call : names->inlined) files.emplace(call.source.file);
      }
      const std::string directory = app.substr(0, app.rfind('/'));
      EXPECT_EQ(files, std::set({directory + "/app.c", directory + "/inc/put.h"}))
          << compiler << flags;
    }
  }
}

TEST_F(BinaryNames, HaveNoFileWhoseNameIsTooLongForAPath) {
  const auto describe = [&](const std::string& file) {
    return Describe(box_.Compile("app", "#line 1 \"" + file + "\"\nint main(void) { return 0; }\n",
                                 "-O2 -gdwarf-5 -Wl,--build-id"));
  };
  const std::string longest(4095, 'x');
  EXPECT_THAT(describe(longest), Contains("main " + longest + ":1"));
  EXPECT_THAT(describe(longest + "x"), Contains(std::string("main")));
}

TEST_F(BinaryNames, CountTheCopyOfADeletedBinaryAsMemory) {
  const std::string app = Build("-g");
  const std::string image = ReadFile(app);
  const auto held = binary::ElfFile::FromImage(Blob(image.begin(), image.end()), app);
  ASSERT_TRUE(held != nullptr);
  const symbols::BinaryToName wanted{
      {.path = app}, {BinaryStatus::kVerified, held->build_id()}, 0, held.get()};
  const binary::RecordingFacts facts;
  symbols::NameOpener opener({}, facts);
  const auto bytes_when_open = [&] {
    const auto files = opener.Open(wanted);
    return files ? files->bytes : size_t{0};
  };
  const size_t when_mapped = bytes_when_open();
  box_.RunOrDie("rm app");
  EXPECT_EQ(bytes_when_open(), when_mapped + image.size());
}

TEST_F(BinaryNames, OfFoldedFunctionsAreTheFirstOnesThoughLaterCodeIsAskedFor) {
  REQUIRE_TOOL("clang");
  REQUIRE_TOOL("ld.gold");
  constexpr std::string_view kTwins = R"(volatile int v;
static inline __attribute__((always_inline)) void a(void) { v = 1; }
static inline __attribute__((always_inline)) void b(void) { v = 1; }
__attribute__((noinline)) void one(void) { a(); }
__attribute__((noinline)) void two(void) { b(); }
int main(void) { one(); two(); return 0; }
)";
  const std::string app = box_.Compile(
      "app", kTwins, "-O2 -g -ffunction-sections -fuse-ld=gold -Wl,--icf=all,--build-id", "clang");
  const std::set<std::string> found = Describe(app);
  EXPECT_THAT(found, Contains(testing::StartsWith("a app.c:2 < ")));
  EXPECT_THAT(found, Not(Contains(testing::StartsWith("b "))));
}

TEST_F(BinaryNames, AreCountedUpToTheLastAsTheyAreLookedUp) {
  const symbols::NameRequest request = WholeBinary(Build("-g"));
  symbols::StoredNames stored;
  std::vector<uint64_t> counts;
  NamesOf(request, stored, [&](uint64_t done, uint64_t total) {
    EXPECT_EQ(total, request.addresses.size());
    counts.push_back(done);
  });
  ASSERT_GT(counts.size(), 2);
  EXPECT_TRUE(std::ranges::is_sorted(counts));
  EXPECT_LT(counts.front(), request.addresses.size());
  EXPECT_EQ(counts.back(), request.addresses.size());
}

TEST_F(BinaryNames, HaveStubsOnAarch64) {
  REQUIRE_TOOL("clang");
  REQUIRE_TOOL("ld.lld");
  const std::string library = box_.Compile(
      "lib", "void one(void); void two(void); void both(void) { one(); two(); }",
      "-shared -nostdlib -fuse-ld=lld -Wl,--build-id", "clang --target=aarch64-linux-gnu");
  EXPECT_EQ(Describe(library), std::set<std::string>({"both", "one@plt", "two@plt"}));
}

TEST_F(BinaryNames, ComeFromASeparateDebugFile) {
  const std::string app = Build("-g");
  box_.RunOrDie(
      "objcopy --only-keep-debug app app.debug && strip app && objcopy "
      "--add-gnu-debuglink=app.debug app");
  EXPECT_THAT(Describe(app), Contains(kInlinedChain));
}

TEST_F(BinaryNames, FollowDwzButOnlyToTheRightFile) {
  REQUIRE_TOOL("dwz");
  const std::string app = Build("-g");
  box_.RunOrDie("cp app twin && dwz -m shared.debug -M shared.debug app twin");
  EXPECT_THAT(Describe(app), Contains(kInlinedChain));
  box_.RunOrDie("rm shared.debug && mkfifo shared.debug");
  EXPECT_THAT(Describe(app), Contains("outer"));
}

TEST_F(BinaryNames, ComeFromMiniDebugInfo) {
  REQUIRE_TOOL("xz");
  const std::string app = Build("");
  box_.RunOrDie("objcopy --only-keep-debug app mini && xz mini && strip app");
  EXPECT_THAT(Describe(app), Not(Contains("outer")));
  box_.RunOrDie("objcopy --add-section .gnu_debugdata=mini.xz app");
  EXPECT_THAT(Describe(app), Contains("outer"));
}

TEST_F(BinaryNames, OutliveTheirBinaryButNoNameIsNotStored) {
  const symbols::NameRequest request = WholeBinary(Build("-g"));
  symbols::StoredNames stored;
  box_.RunOrDie("mv app right");
  Build("-g -O1");
  EXPECT_THAT(Describe(request, stored), IsEmpty()) << "another build is at its path";
  EXPECT_THAT(stored, IsEmpty());

  box_.RunOrDie("mv right app");
  const std::set<std::string> names = Describe(request, stored);
  EXPECT_THAT(names, Contains(kInlinedChain));
  box_.RunOrDie("rm app");
  EXPECT_EQ(Describe(request, stored), names);
}

TEST_F(BinaryNames, OfADamagedBinaryStayWithinIt) {
  const std::string app = Build("-g");
  const std::string good = ReadFile(app);
  const symbols::NameRequest request = WholeBinary(app);
  std::mt19937 random(7);
  size_t named = 0;
  for (int round = 0; round < 150; ++round) {
    std::string damaged = good;
    // The symbols, the DWARF and the section headers are at the end.
    for (int flip = 0; flip < 4; ++flip) damaged[good.size() - 1 - random() % 5500] = random();
    WriteFile(app, damaged);
    symbols::StoredNames stored;
    NamesOf(request, stored);
    for (const auto& entry : stored)
      named += profile::ModuleNames::Decode(entry.second).has_value();
  }
  EXPECT_GT(named, 100);
}

}  // namespace
}  // namespace unwindfs
