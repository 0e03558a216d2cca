#include "convert/base/byte_queue.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <string>

namespace unwindfs {
namespace {

// Runs are empty, short, or longer than a block.
TEST(ByteQueue, GivesBackEachRunAsItWasWritten) {
  std::mt19937 random(5);
  ByteQueue queue;
  std::deque<std::string> expected;
  for (int i = 0; i < 3000 || !expected.empty(); ++i) {
    ASSERT_EQ(queue.empty(), expected.empty());
    if (i < 3000 && (expected.empty() || random() % 5 < 3)) {
      queue.Push();
      std::string& run = expected.emplace_back();
      for (uint32_t parts = random() % 3; parts > 0; --parts) {
        const std::string part(random() % (i % 50 == 0 ? 200'000 : 900), static_cast<char>(i));
        queue.back().Append(AsBytes(part));
        run += part;
      }
    } else {
      ASSERT_TRUE(AsText(queue.front()) == expected.front()) << i;
      queue.Pop();
      expected.pop_front();
    }
  }
  EXPECT_TRUE(queue.empty());
}

}  // namespace
}  // namespace unwindfs
