#include <gmock/gmock.h>

#include "convert/sanitize/anonymous_names.h"

namespace unwindfs {
namespace {

TEST(AnonymousJitFile, KeepsOnlyTheBaseNameOfAPathOrAUrl) {
  for (const char* file :
       {"app.js", "/home/ann lee/app.js", "C:\\ann\\app.js", "file:///home/ann/app.js?user=ann",
        "https://ann:word@ann.example/app.js#ann"}) {
    EXPECT_THAT(
        sanitize::AnonymousJitFile(file),
        testing::AllOf(testing::EndsWith("app.js"), testing::Not(testing::HasSubstr("ann"))));
  }
  EXPECT_THAT(sanitize::AnonymousJitFile("data:text/javascript,let ann"),
              testing::Not(testing::HasSubstr("ann")));
}

}  // namespace
}  // namespace unwindfs
