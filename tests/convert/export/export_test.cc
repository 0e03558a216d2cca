#include "convert/export/export.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <map>

#include "convert/base/text.h"
#include "convert/export/packed_tree.h"
#include "convert/pipeline/resolve.h"
#include "convert/sanitize/anonymous_names.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"
#include "tests/support/recording_builder.h"
#include "tests/support/view_conversion.h"

namespace unwindfs {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;

TEST(ExportText, EscapesWhatIsNotPrintableUtf8) {
  EXPECT_EQ(EscapedText("na\u00efve \u4e16 \U0001f525"), "na\u00efve \u4e16 \U0001f525");
  EXPECT_EQ(EscapedText("a\n\t\x1b\x7f"), R"(a\x0a\x09\x1b\x7f)");
  EXPECT_EQ(EscapedText("\xff\xc0\xaf\xed\xa0\x80\xe4\xb8"), R"(\xff\xc0\xaf\xed\xa0\x80\xe4\xb8)");
  EXPECT_EQ(EscapedText("\u0085\u2028\uffff"), R"(\xc2\x85\xe2\x80\xa8\xef\xbf\xbf)");
}

TEST(ExportText, AnonymousNamesHoldNoDirectoryOrAddress) {
  EXPECT_EQ(sanitize::AnonymousJitName("py::run:/home/ann lee/app/main.py"), "py::run:main.py");
  EXPECT_EQ(sanitize::AnonymousJitName("py::run:ann lee/main.py"), "py::run:main.py");
  EXPECT_EQ(sanitize::AnonymousJitName("JS:*run /home/ann lee/a.js:1:2"), "JS:*run a.js:1:2");
  EXPECT_EQ(sanitize::AnonymousJitName("JS:~ file:///home/ann/a.mjs:1:2"), "JS:~ file:a.mjs:1:2");
  EXPECT_EQ(sanitize::AnonymousJitName("void A$$Lambda$1/0x00007f3c14001000.run()"),
            "void A$$Lambda$1.run()");
  EXPECT_EQ(sanitize::AnonymousJitName("RegExp:^password$"), "RegExp");
  EXPECT_EQ(sanitize::AnonymousJitName("/home/ann/"), "[jit]");
  EXPECT_EQ(sanitize::AnonymousFunctionName("sort<(lambda at /home/ann/a.cc:1:2)>"),
            "sort<(lambda at a.cc:1:2)>");
  EXPECT_EQ(sanitize::AnonymousFunctionName("_/home/ann/pkg.Run"), "pkg.Run");
  EXPECT_EQ(sanitize::AnonymousFunctionName("type:.eq._/home/ann/pkg.T"), "type:.eq.pkg.T");
  EXPECT_EQ(sanitize::AnonymousFunctionName("sort.F[go.shape.*_/home/ann/pkg.T]"),
            "sort.F[go.shape.*pkg.T]");
  EXPECT_EQ(sanitize::AnonymousFunctionName("lib/odd_/pkg.Run"), "lib/odd_/pkg.Run");
  EXPECT_EQ(sanitize::AnonymousFunctionName("_GLOBAL__sub_I__home_ann_a.cc"), "_GLOBAL__sub_I_");
  EXPECT_EQ(sanitize::AnonymousFunctionName("operator/"), "operator/");
  EXPECT_EQ(sanitize::AnonymousFunctionName("net/http.Serve"), "net/http.Serve");
}

TEST(ExportText, AnonymousJitNamesHoldNoHostQueryOrWindowsDirectory) {
  const std::map<std::string, std::string> expected = {
      {"JS:*f https://ann:pw@corp.example:8443/a/app.js?key=a/b c#x:10:5",
       "JS:*f https:app.js:10:5"},
      {"JS:*f https://corp.example/app.js#/customers/7:1:2", "JS:*f https:app.js:1:2"},
      {"JS:*f https://corp.example:1:2", "JS:*f https:1:2"},
      {"JS:*f https://corp.example:8443", "JS:*f https:"},
      {"JS:*f http://corp.example?next=/a/b:1:2", "JS:*f http:1:2"},
      {"JS:*f blob:https://corp.example/7f3a:1:2", "JS:*f blob:https:7f3a:1:2"},
      {"JS:*f data:text/javascript,let key='a/b':1:2", "JS:*f data:1:2"},
      {"JS:*#f /srv/App.vue?key=a/b:1:2", "JS:*#f App.vue:1:2"},
      {"JS:*f app.js?key=1:1:2", "JS:*f app.js:1:2"},
      {R"(JS:*f C:\Users\ann lee\app.js:1:2)", "JS:*f app.js:1:2"},
      {R"(JS:*f \\corp\share\app.js:1:2)", "JS:*f app.js:1:2"},
      {R"(JS:*f ann\app.js:1:2)", "JS:*f app.js:1:2"},
      {R"(JS:*f file:///C:\Users\ann\app.js:1:2)", "JS:*f file:app.js:1:2"},
      {R"(py::f:C:\Users\ann\main.py)", "py::f:main.py"},
      {"py::f:/home/ann/main.py", "py::f:main.py"},
      {R"(JIT$Shop\Cart::total)", R"(JIT$Shop\Cart::total)"},
      {"JS:*f node:internal/timers:1:2", "JS:*f node:timers:1:2"}};
  for (const auto& [name, shown] :
       {std::pair("JS:*f /bundle?token=SECRET:1:12", "JS:*f bundle:1:12"),
        {"LazyCompile:*f app.js?t=SECRET:1", "LazyCompile:*f app.js:1"},
        {"Script:~ app.js?token=SECRET", "Script:~ app.js"},
        {"Function:^f main#SECRET:3:4", "Function:^f main:3:4"},
        {"JS:*get #size a?SECRET:3:4", "JS:*get #size a:3:4"}}) {
    EXPECT_EQ(sanitize::AnonymousJitName(name), shown);
  }
  for (const auto& [name, shown] : expected) EXPECT_EQ(sanitize::AnonymousJitName(name), shown);
}

class Export : public testing::Test {
 protected:
  static constexpr uint32_t kPid = 7'654'321;  // No process has it.
  static constexpr uint64_t kJit = 0x7f12'3456'0000;

  Export() { builder_.Event({.sample_type = kFramePointerLayout}).Task(kPid); }

  void Chain(std::vector<uint64_t> frames, uint64_t period = 1) {
    frames.insert(frames.begin(), perf::kContextUser);
    builder_.Sample({.ip = frames[1], .period = period, .callchain = frames});
  }
  void JitMap(std::string_view text) { WriteFile(symfs_ / "tmp/perf-7654321.map", text); }

  // Names that were found stay, as they do in a cache.
  profile::Profile Resolved() {
    const perf::RecordingFiles files{
        .main = MemoryFileWith(builder_.Build()),
        .kallsyms = UniqueFd(fcntl(kallsyms_.get(), F_DUPFD_CLOEXEC, 0))};
    pipeline::ResolveOptions options{.convert = options_, .names = names_};
    options.convert.search.symfs = {symfs_.path()};
    options.convert.threads = 2;
    const UniqueFd output = MemoryFileWith("");
    for (auto& [key, names] : OrDie(pipeline::Resolve(files, options, output.get())).new_names) {
      names_[key] = std::move(names);
    }
    return OrDie(OpenProfile(ReadFd(output.get())));
  }
  Result<std::string> Write(std::string_view format, int fd) {
    profile::Profile resolved = Resolved();
    return exports::Export(exports::FormatNamed(format), resolved, event_, fd);
  }
  std::string File(std::string_view format) {
    const UniqueFd output = MemoryFileWith("");
    const Result<std::string> result = Write(format, output.get());
    return result ? ReadFd(output.get()) : result.error().message;
  }
  std::map<std::string, std::string> Tree(std::string_view format) {
    const std::string packed = File(format);
    std::map<std::string, std::string> files;
    for (const auto& entry : OrDie(exports::ListPackedTree(MemoryFileWith(packed).get()))) {
      files[entry.path] = entry.link_target.empty() ? packed.substr(entry.offset, entry.size)
                                                    : "-> " + entry.link_target;
    }
    return files;
  }

  RecordingBuilder builder_;
  pipeline::ConvertOptions options_;
  TempDir symfs_;
  UniqueFd kallsyms_;
  std::string event_;
  symbols::StoredNames names_;
};

TEST_F(Export, WhatHasNoNameShowsAsLibraryAndOffset) {
  builder_.Comm("app").Mmap("/gone/libx.so", 0x10000, 0x1000, {.pgoff = 0x3000});
  Chain({0x10010, 0x10020}, 5);
  Chain({0x10010, 0x10020}, 6);
  Chain({0x99999}, 2);
  EXPECT_EQ(File("folded"), "app;[unknown] 2\napp;libx.so+0x3020;libx.so+0x3010 11\n");
  EXPECT_THAT(File("script"), HasSubstr("app 7654321     1.000002:          5 cpu-clock: \n"
                                        "\t            3010 [unknown] (/gone/libx.so)\n"
                                        "\t            3020 [unknown] (/gone/libx.so)\n\n"));
  EXPECT_TRUE(names_.empty());
}

TEST_F(Export, FollowsThreadNamesForksAndRemapping) {
  JitMap("7f1234560000 100 compiled\n");
  builder_.Comm("parent").Mmap("//anon", kJit, 0x1000).Fork(kPid + 1).Task(kPid + 1);
  Chain({kJit});
  builder_.Mmap("/gone", kJit, 0x1000);
  Chain({kJit});
  builder_.Comm("child", true);
  Chain({kJit});
  builder_.Task(0);
  Chain({kJit});
  EXPECT_EQ(File("folded"),
            "child;[unknown] 1\nparent;compiled 1\nparent;gone+0x0 1\nswapper;[unknown] 1\n");
}

TEST_F(Export, ShowsTheFirstEventWithSamplesUnlessAsked) {
  builder_.Event({.name = "faults:u", .config = 2, .sample_type = kFramePointerLayout})
      .Event({.name = "switches", .config = 3, .sample_type = kFramePointerLayout})
      .Comm("app")
      .On(2);
  Chain({1}, 30);
  builder_.On(1);
  Chain({1}, 20);
  EXPECT_EQ(File("folded"), "app;[unknown] 20\n");
  EXPECT_THAT(File("flamegraph"), HasSubstr("faults:u: 1 samples"));
  const std::map<std::string, std::string> expected = {
      {"switches", "app;[unknown] 30\n"},
      {"faults", "app;[unknown] 20\n"},
      {"cpu-clock", ""},
      {"cpu", "there is no event 'cpu'; the recording has: cpu-clock, faults:u, switches"}};
  for (const auto& [event, folded] : expected) {
    event_ = event;
    EXPECT_EQ(File("folded"), folded);
  }
}

TEST_F(Export, EachEventHasADirectoryWhateverItIsCalled) {
  const std::string long_name(300, 'x');
  for (const std::string& name :
       std::vector<std::string>{"..", "a/b/", "a_b_", "dummy:u", long_name}) {
    builder_.Event({.name = name, .config = 2, .sample_type = kFramePointerLayout});
  }
  builder_.Comm("app").On(3);
  Chain({1}, 7);
  std::map<std::string, std::string> files = Tree("events");
  std::erase_if(files, [](const auto& file) { return file.second.ends_with("</svg>\n"); });
  EXPECT_THAT(files, ElementsAre(Key("..#2/stacks.folded"),
                                 testing::Pair("a_b_#4/stacks.folded", "app;[unknown] 7\n"),
                                 Key("a_b_/stacks.folded"), Key("cpu-clock/stacks.folded"),
                                 Key(long_name.substr(0, 200) + "/stacks.folded")));
}

TEST_F(Export, NamesStoredUnderOnePolicyServeTheOther) {
  kallsyms_ = MemoryFileWith(
      "ffffffff9a400000 T _text\nffffffff9a400100 T schedule\nffffffff9a400200 T idle\n"
      "ffffffffc0001000 t ext4_read\t[ext4]\n");
  JitMap("7f1234560000 100 JS:run /home/ann/app.js:1\n7f1234560100 100 never_sampled\n");
  builder_.ListBuildId("[kernel.kallsyms]", "0102", perf::CpuMode::kKernel)
      .KernelMmap()
      .Mmap("/lib/modules/ext4.ko", 0xffffffffc0001000, 0x1000,
            {.type = perf::RecordType::kMmap, .mode = perf::CpuMode::kKernel})
      .Ksymbol("bpf_prog_1", 0xffffffffc0005000, 0x100)
      .Comm("app")
      .Mmap("//anon", kJit, 0x1000)
      .Sample({.ip = 0xffffffffc0005010,
               .mode = perf::CpuMode::kKernel,
               .callchain = {perf::kContextKernel, 0xffffffffc0005010, 0xffffffffc0001010,
                             kTestKernelBase + 0x110, perf::kContextUser, kJit + 8}});
  options_ = AnonymousOptions();
  Resolved();
  kallsyms_.Reset();
  JitMap("");

  EXPECT_EQ(File("folded"), "app;JS:run app.js:1;schedule;ext4_read;bpf_prog_1 1\n");
  auto bundle = Tree("symbols-tree");
  EXPECT_THAT(bundle, ElementsAre(Key(".build-id/01/02"), Key("[kernel.kallsyms]/0102/elf"),
                                  Key("[kernel.kallsyms]/0102/kallsyms"), Key("perf-5000001.map")));
  EXPECT_EQ(bundle["perf-5000001.map"], "100000000000 9 JS:run app.js:1\n");
  EXPECT_THAT(bundle["[kernel.kallsyms]/0102/kallsyms"],
              AllOf(HasSubstr("fffff00000000100 T schedule\n"), HasSubstr(" T ext4_read\t[ext4]\n"),
                    Not(HasSubstr("idle")), Not(HasSubstr("ffffffff"))));
  EXPECT_THAT(File("script"), AllOf(HasSubstr("(perf-5000001.map)"), Not(HasSubstr("7654321")),
                                    Not(HasSubstr("7f123456")), Not(HasSubstr("ffffffff"))));

  options_ = {};
  EXPECT_EQ(File("folded"), "app;JS:run /home/ann/app.js:1;schedule;ext4_read;bpf_prog_1 1\n");
  options_.view.callchains = sanitize::CallchainFilter::kKernel;
  EXPECT_EQ(File("folded"), "app;schedule;ext4_read;bpf_prog_1 1\n");
}

TEST_F(Export, AKernelCallerAtAFunctionsStartIsTheOneBeforeUnlessItWasInterrupted) {
  kallsyms_ = MemoryFileWith(
      "ffffffff9a400000 T _text\nffffffff9a400100 T do_exit\nffffffff9a400200 T sys_exit\n"
      "ffffffff9a400300 T never_ran\nffffffff9a400400 T copy\n"
      "ffffffff9a400500 T asm_exc_page_fault\nffffffff9a400600 T _etext\n");
  builder_.KernelMmap().Comm("app");
  for (const auto& [leaf, caller] : {std::pair(0x110, 0x300), {0x510, 0x400}}) {
    builder_.Sample(
        {.ip = kTestKernelBase + leaf,
         .mode = perf::CpuMode::kKernel,
         .callchain = {perf::kContextKernel, kTestKernelBase + leaf, kTestKernelBase + caller}});
  }
  EXPECT_EQ(File("folded"), "app;copy;asm_exc_page_fault 1\napp;sys_exit;do_exit 1\n");
  EXPECT_THAT(File("script"), HasSubstr("ffffffff9a400300 sys_exit+0x100 "));
}

TEST_F(Export, AKernelWithoutABuildIdIsBundledAsAPlainKallsyms) {
  kallsyms_ = MemoryFileWith(
      "ffffffff9a400000 T _text\nffffffff9a400100 T schedule\nffffffff9a400200 T idle\n");
  builder_.KernelMmap().Sample({.ip = kTestKernelBase + 0x110, .mode = perf::CpuMode::kKernel});
  EXPECT_THAT(Tree("symbols-tree"),
              ElementsAre(testing::Pair("kallsyms",
                                        "ffffffff9a400000 T _text\nffffffff9a400100 T schedule\n"
                                        "ffffffff9a400200 t __unsampled\n")));
}

TEST_F(Export, JitFunctionsInABundleDoNotOverlap) {
  JitMap("7f1234560000 100 wide\n7f1234560040 10 later\n");
  builder_.Mmap("//anon", kJit, 0x1000);
  Chain({kJit + 0x8, kJit + 0x10, kJit + 0x44, kJit + 0x80});
  EXPECT_EQ(Tree("symbols-tree")["perf-7654321.map"],
            "7f1234560000 11 wide\n7f1234560040 5 later\n7f1234560045 3c wide\n");
}

TEST_F(Export, ARecordingWithoutSamplesGivesEmptyExports) {
  builder_.Round();
  EXPECT_EQ(File("folded"), "");
  EXPECT_EQ(File("script"), "");
  EXPECT_EQ(File("buildids"), "");
  EXPECT_THAT(File("flamegraph"), AllOf(HasSubstr("0 samples"), HasSubstr("</svg>")));
  EXPECT_TRUE(File("pprof").starts_with("\x1f\x8b"));
  EXPECT_TRUE(File("firefox").starts_with("\x1f\x8b"));
  EXPECT_TRUE(File("symbols").starts_with("\x28\xb5\x2f\xfd"));
  EXPECT_THAT(Tree("ctf"), ElementsAre(Key("metadata")));
}

TEST_F(Export, AFullDiskIsAnError) {
  builder_.ListBuildId("[kernel.kallsyms]", "0102", perf::CpuMode::kKernel).KernelMmap();
  Chain({1});
  const UniqueFd full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  for (const std::string_view format : {"pprof", "folded", "flamegraph", "html", "script",
                                        "buildids", "symbols", "firefox", "cpu-pprof"}) {
    const Result<std::string> result = Write(format, full.get());
    ASSERT_FALSE(result);
    EXPECT_EQ(result.error().errno_value, ENOSPC);
  }
}

}  // namespace
}  // namespace unwindfs
