// The flame graph's script, in a real browser.
#include <unistd.h>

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
const type = text => {
  const input = document.getElementById("search");
  input.value = text;
  input.dispatchEvent(new Event("input"));
  return document.getElementById("matched").textContent;
};
)js";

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
      chain.push_back(addresses_.try_emplace(*name, kCode + addresses_.size()).first->second);
    }
    builder_.Sample({.ip = chain[1], .period = weight, .callchain = chain});
  }

  std::vector<std::string> Browse(std::string_view steps) {
    std::string map;
    for (const auto& [name, address] : addresses_) map += fmt::format("{:x} 1 {}\n", address, name);
    WriteFile(*this / "root/tmp/perf-7654321.map", map);
    WriteFile(*this / "raw.data", builder_.Build());
    std::string svg = ExportedText("flamegraph", "--symfs root");
    svg.insert(svg.rfind("</svg>"),
               fmt::format("<script><![CDATA[ {{ {} try {{ {} }} catch (error) {{ say(error); }}\n"
                           "document.documentElement.replaceChildren('\\n' + said.map(line => "
                           "'SAID ' + line + '\\n').join('')); }} ]]></script>",
                           kBrowserHelpers, steps));
    WriteFile(*this / "graph.svg", svg);
    return SplitOn(RunOrDie(fmt::format(
        "timeout 300 chromium --headless --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync "
        "--user-data-dir=browser {} --window-size=1220,800 --dump-dom {} | sed -n 's/^SAID //p'",
        geteuid() == 0 ? "--no-sandbox" : "", Quote("file://" + *this / "graph.svg"))));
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
  EXPECT_THAT(
      Browse(R"js(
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
    say(type("rare"), document.querySelector("#frames path").getAttribute("d") !== "");
    say(type("(unclosed"));
    say(type('ran=1<' + '/script>"\\'), window.ran === undefined);
    dispatchEvent(new KeyboardEvent("keydown", {key: "Escape"}));
    say("cleared", fill("lex") === plain);
  )js"),
      ElementsAre("start 50 20 50", "lex (1 samples, 20.00%)", "zoomed 100 100 40 hidden",
                  "reset 50 50", "Matched: 70.00% true false", "Matched: 50.00%",
                  "Matched: 0.01% true", "Matched: 0.00%", "Matched: 10.00% true", "cleared true"));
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

}  // namespace
}  // namespace unwindfs
