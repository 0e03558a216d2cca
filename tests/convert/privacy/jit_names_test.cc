#include "convert/sanitize/jit_names.h"

#include <gmock/gmock.h>

#include <array>

#include "tests/support/seeded_property.h"

namespace unwindfs {
namespace {

using sanitize::WithoutProgramData;

TEST(JitNames, LoseWhatCanBeAProgramsData) {
  const std::vector<std::pair<std::string, std::string>> names = {
      {"JS:*f https://a.test/x.js?token=1#b:3:9", "JS:*f https://a.test/x.js:3:9"},
      {"JS:~ file:///x.mjs#secret:1:1", "JS:~ file:///x.mjs:1:1"},
      {"JS:*g x.js?a=/b c:7", "JS:*g x.js:7"},
      {"JS:*g https://user:secret@a.test/x.js:7:1", "JS:*g https://a.test/x.js:7:1"},
      {"JS:*h data:text/javascript,let key=1:1:20", "JS:*h data:1:20"},
      {"JS:*f app?token=1:1:2", "JS:*f app:1:2"},
      {"JS:*f ?secret:1:2", "JS:*f :1:2"},
      {"JS:~get #size about:blank#secret:1:2", "JS:~get #size about:blank:1:2"},
      {"Script:~ #secret:1:2", "Script:~ :1:2"},
      {"JS:*f https://a.test/x.js;session=1:1:2", "JS:*f https://a.test/x.js:1:2"},
      {"run main.JS?key=1", "run main.JS"},
      {"RegExp:^secret-\\d+$", "RegExp"},
      {"RegExp.> src: 'secret' flags: 'g'", "RegExp"},
  };
  for (const auto& [name, left] : names) EXPECT_EQ(WithoutProgramData(name), left);
}

TEST(JitNames, KeepTheMarksThatLanguagesUse) {
  for (const char* name :
       {"[JIT] Array#each", "[JIT] empty?@/app/set.rb:12", "JS:*get #size /app/a.js:3:1",
        "py::Foo.bar:/app/a.py", "java.util.regex.Pattern.match(int)", "$'Elixir.Enum':'any?'/2",
        "instance void [App] App.Program::Run()[OptimizedTier1]"}) {
    EXPECT_EQ(WithoutProgramData(name), name);
  }
}

TEST(JitNames, DoNotChangeWithAQuery) {
  const auto text = [] {
    constexpr std::string_view kLetters = "ab1 /?#:@.=&,";
    std::string letters;
    for (uint64_t left = 1 + PickBelow(12); left > 0; --left) {
      letters += kLetters[PickBelow(kLetters.size())];
    }
    return letters;
  };
  CheckSeededProperty(500, [&] {
    const std::string start =
        std::array{"JS:*f /a/b.js?", "JS:*f http://h/b#", "JS:*f b?", "JS:~ b#"}[PickBelow(4)];
    RC_ASSERT(WithoutProgramData(start + text() + ":1:2") ==
              start.substr(0, start.size() - 1) + ":1:2");
    const std::string cleaned = WithoutProgramData(text() + text());
    RC_ASSERT(WithoutProgramData(cleaned) == cleaned);
  });
}

}  // namespace
}  // namespace unwindfs
