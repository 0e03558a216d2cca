// The flame graph's script, in a real browser.
#include "convert/export/event_files.h"
#include "tests/e2e/exports/exports_fixture.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

using testing::ElementsAre;

// It acts as a user would, and `say` reports what the page then shows.
constexpr std::string_view kBrowserHelpers = R"js(
const said = [], say = (...words) => said.push(words.join(" "));
const frames = () => [...document.querySelectorAll("#frames g")];
const frame = name => frames().find(g => g.querySelector("title").textContent.startsWith(name + " ("));
const share = name => frame(name) ? Math.round(100 * frame(name).querySelector("rect").getBBox().width / frame("all").querySelector("rect").getBBox().width) : "hidden";
const fill = name => frame(name).querySelector("rect").getAttribute("fill");
const mouse = (element, type) => {
  element.scrollIntoView({block: "end"});
  const box = element.getBoundingClientRect();
  document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).dispatchEvent(new MouseEvent(type, {bubbles: true}));
};
const label = name => frame(name).querySelector("text").textContent;
const title = name => frame(name).querySelector("title").textContent;
const level = name => Math.round((frame("all").getBBox().y - frame(name).getBBox().y) / 17);
const toggle = id => document.getElementById(id).click();
const summary = picture => [...picture.querySelectorAll("g")].map(g => g.querySelector("title").textContent.split(" (")[0] + " " + g.querySelector("rect").getAttribute("fill")).slice(1).sort().join();
const looksTheSameWithoutScript = () => summary(still) === summary(document.getElementById("frames"));
const type = text => {
  const input = document.getElementById("search");
  input.value = text;
  input.dispatchEvent(new Event("input"));
  return document.getElementById("matched").textContent;
};
)js";

// Stacks of one thread. A frame is "symbol", or "symbol+inlined" with a function inlined in it.
struct GivenStack {
  std::vector<std::string> frames;  // Root first.
  uint64_t weight = 0;
  uint32_t inferred = 0;
  bool is_cut = false;
};

profile::Profile ProfileOf(const std::string& comm, const std::vector<GivenStack>& stacks) {
  profile::Profile made{.threads = {{1, 1, comm}},
                        .events = {{{}, "cpu-clock", profile::Unit::kNanoseconds}}};
  made.table.modules = {{.kind = process::FileKind::kFile, .identity = {.path = "/app"}}};
  profile::ModuleNames& names = made.names[profile::ModuleKey(made.table.modules[0])];
  for (const GivenStack& stack : stacks) {
    made.stacks.push_back({{1, stack.weight},
                           0,
                           0,
                           static_cast<uint32_t>(stack.frames.size()),
                           made.frames.size(),
                           stack.inferred,
                           stack.is_cut});
    made.events[0].samples += 1;
    made.events[0].weight += stack.weight;
    for (size_t depth = stack.frames.size(); depth-- > 0;) {
      const std::vector<std::string> parts = SplitOn(stack.frames[depth], '+');
      profile::AddressNames found{.symbol = {.name = parts[0]}};
      if (parts.size() > 1) found.inlined.push_back({.function = parts[1]});
      names.Add(made.frames.size(), found);
      made.table.locations.push_back({.offset = made.frames.size()});
      made.frames.push_back(made.frames.size());
    }
  }
  profile::AttachNames(made.names, made.table);
  return made;
}

class Flamegraph : public Exports {
 protected:
  static constexpr uint64_t kCode = 0x7f00'0000'0000;

  void SetUp() override {
    REQUIRE_TOOL("chromium");
    builder_.Event({.sample_type = kFramePointerLayout})
        .Task(7654321)
        .Comm("app")
        .Mmap("//anon", kCode, 1 << 24);
  }

  // Root first.
  void Stack(const std::vector<std::string>& names, uint64_t weight) {
    std::vector<uint64_t> chain = {perf::kContextUser};
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      chain.push_back(addresses_.try_emplace(*name, kCode + 2 * addresses_.size()).first->second +
                      1);
    }
    builder_.Sample({.ip = chain[1], .period = weight, .callchain = chain});
  }

  std::vector<std::string> Browse(std::string_view steps) {
    std::string map;
    for (const auto& [name, address] : addresses_) map += fmt::format("{:x} 2 {}\n", address, name);
    WriteFile(*this / "root/tmp/perf-7654321.map", map);
    WriteFile(*this / "raw.data", builder_.Build());
    return BrowsePage(ExportedText("flamegraph", "--symfs root"), steps);
  }

  // For what no JIT map can say.
  std::vector<std::string> BrowseProfile(profile::Profile& shown,
                                         std::optional<exports::ExportBase> base,
                                         std::string_view steps) {
    shown.report.lost_samples = 12;
    std::string svg;
    exports::TextOutput out([&svg](Bytes bytes) {
      svg += AsText(bytes);
      return Result<>();
    });
    exports::PrintFlamegraph({.profile = shown, .base = base}, out);
    EXPECT_TRUE(out.Flush());
    return BrowsePage(svg, steps);
  }

  std::vector<std::string> BrowsePage(std::string svg, std::string_view steps) {
    // Keeps the picture as it is without the script.
    svg.insert(svg.find("<script>"),
               "<script>const still = document.getElementById('frames').cloneNode(true);</script>");
    svg.insert(svg.rfind("</svg>"),
               fmt::format("<script><![CDATA[ {{ {} try {{ {} }} catch (error) {{ say(error); }}\n"
                           "document.documentElement.replaceChildren('\\n' + said.map(line => "
                           "'SAID ' + line + '\\n').join('')); }} ]]></script>",
                           kBrowserHelpers, steps));
    WriteFile(*this / "graph.svg", svg);
    return SplitOn(RunOrDie(Chromium("file://" + *this / "graph.svg") +
                            " | sed -n 's/&lt;/</g; s/&gt;/>/g; s/^SAID //p'"));
  }

  RecordingBuilder builder_;
  std::map<std::string, uint64_t> addresses_;
};

TEST_F(Flamegraph, ZoomsSearchesAndKeepsNamesAsText) {
  Stack({"main", "parse", "lex"}, 2000);
  Stack({"main", "parse", "parse"}, 1999);
  Stack({"main", "parse", "]]></script><script>window.ran=1</script>\"\\"}, 1000);
  Stack({"main", "render"}, 5000);
  Stack({"main", "parse", "rare"}, 1);
  EXPECT_THAT(Browse(R"js(
    say("start", share("parse"), share("lex"), share("render"));
    mouse(frame("lex"), "mouseover");
    say(document.getElementById("details").textContent);
    mouse(frame("parse"), "click");
    say("zoomed", share("main"), share("parse"), share("lex"), share("render"));
    mouse(document.getElementById("reset"), "click");
    say("reset", share("parse"), share("render"));
    const plain = fill("lex");
    say(type("^(lex|render)$"), fill("lex") !== plain, fill("parse") === fill("lex"));
    say(type("parse"));
    say(type("rare"), document.querySelector("#slivers").getAttribute("d") !== "");
    say(type("(unclosed"));
    say(type('ran=1<' + '/script>"\\'), window.ran === undefined);
    dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
    say("cleared", fill("lex") === plain);
  )js"),
              ElementsAre("start 50 20 50", "lex (1 samples, 2.00 \u00b5s, 20.00%)",
                          "zoomed 100 100 40 hidden", "reset 50 50", "Matched: 70.00% true false",
                          "Matched: 50.00%", "Matched: 0.01% true", "Matched: 0.00%",
                          "Matched: 10.00% true", "cleared true"));
}

TEST_F(Flamegraph, DrawsFewOfAHundredThousandStacksAndZoomsToAny) {
  for (int stack = 0; stack < 100'000; ++stack) {
    Stack({fmt::format("a{}", stack / 2000), fmt::format("b{}", stack / 40 % 50),
           fmt::format("c{}", stack % 40)},
          1);
  }
  EXPECT_THAT(Browse(R"js(
    say(frames().length, share("c7"), type("^c7$"));
    mouse(frame("a31"), "click");
    mouse(frame("b12"), "click");
    say(frames().length, frame("c7").querySelector("text").textContent);
  )js"),
              ElementsAre("52 hidden Matched: 2.50%", "44 c7"));
}

TEST_F(Flamegraph, HidesInlinedFramesInvertsAndMarksWhatItDoesNotKnow) {
  const std::string tree =
      "std::_Rb_tree<std::__cxx11::basic_string<char, std::char_traits<char> > >::_M_insert_unique";
  profile::Profile shown = ProfileOf("app", {{{"main+setup", "_Z4findi"}, 200},
                                             {{"main", "_Z4findPKc"}, 100},
                                             {{"main", "_Z4findi"}, 200, 1},
                                             {{"main", tree}, 150},
                                             {{"deep", "_Z4findi"}, 349, 0, true},
                                             {std::vector<std::string>(200, "tower"), 1}});
  EXPECT_THAT(
      BrowseProfile(shown, {}, R"js(
    say(document.getElementById("title").textContent, /lost/.test(document.querySelector(".note").textContent));
    say(looksTheSameWithoutScript(), frames().filter(g => g.textContent.startsWith("tower")).length, document.querySelectorAll(".more").length);
    say(Math.min(...frames().map(g => g.getBBox().y)) < 160, still.querySelectorAll("g").length === frames().length);
    const tree = frames().find(g => g.textContent.includes("basic_string<char"));
    say(tree.querySelector("text").textContent, share("find(char const*)"), label("find(char const*)"));
    const hatched = frame("main").querySelector("rect[fill^=url]");
    say(title("main"), Math.round(100 * hatched.getBBox().width / frame("all").getBBox().width));
    say(level("[cut short]"), level("deep"), share("setup"));
    toggle("hide-inlined");
    say("hidden", share("setup"), frames().filter(g => g.textContent.startsWith("find(int)")).map(g => g.textContent.match(/[\d.]+%/)).sort());
    toggle("invert");
    say("inverted", level("find(int)"), share("find(int)"), level("deep"), type("setup"), type("^main$"));
    mouse(frame("find(int)"), "click");
    say(title("main"));
    toggle("invert");
    toggle("hide-inlined");
    say("back", level("main"), share("setup"));
  )js"),
      ElementsAre("app \u2014 cpu-clock: 6 samples, 1.00 \u00b5s true", "true 6 1", "true true",
                  "\u2026_M_insert_unique 10 find",
                  "main (4 samples, 650 ns, 65.00%; inferred in 31%) 20", "2 3 20",
                  "hidden hidden 34.90%,40.00%", "inverted 1 75 2 Matched: 0.00% Matched: 65.00%",
                  "main (2 samples, 400 ns, 40.00%; inferred in 50%)", "back 2 20"));
}

TEST_F(Flamegraph, ColoursAComparisonByChangeAndSwitchesToTheBase) {
  profile::Profile before = ProfileOf(
      "app-old", {{{"main", "parse"}, 200}, {{"main+draw"}, 200}, {{"main", "gone"}, 100}});
  profile::Profile after = ProfileOf(
      "app-new", {{{"main", "parse"}, 400}, {{"main", "draw"}, 200}, {{"main", "new"}, 400}});
  EXPECT_THAT(
      BrowseProfile(after, exports::ExportBase{.profile = &before}, R"js(
    const tint = name => ["blue", "grey", "red"][1 + Math.sign(parseInt(fill(name).slice(1, 3), 16) - parseInt(fill(name).slice(5), 16))];
    const mode = () => document.getElementById("comparing").textContent;
    say(mode(), looksTheSameWithoutScript(), tint("parse"), tint("draw"), share("gone"));
    say(title("parse"));
    say(title("new"));
    mouse(frame("new"), "click");
    toggle("base");
    say(mode(), share("gone"), tint("gone"), share("new"), level("app-old"));
    toggle("base");
    toggle("shares");
    say(mode(), tint("parse"), tint("draw"));
  )js"),
      ElementsAre("Comparing amounts with the base. true red grey hidden",
                  "parse (1 samples, 400 ns, 40.00%; base 200 ns, 40.00%; +100.0%)",
                  "new (1 samples, 400 ns, 40.00%; new)",
                  "Comparing amounts with the base. Widths are the base's. 20 blue hidden 1",
                  "Comparing shares with the base. grey blue"));
}

}  // namespace
}  // namespace unwindfs
