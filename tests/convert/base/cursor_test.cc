#include "convert/base/cursor.h"

#include <gtest/gtest.h>

#include "convert/base/build_id.h"
#include "convert/base/byte_writer.h"

namespace unwindfs {
namespace {

TEST(Cursor, RemembersItsFirstFailureAndReadsNothingAfterIt) {
  const Blob bytes = {1, 0, 0, 0, 7, 7};
  Cursor in(bytes, 0x1f3c);
  EXPECT_EQ(in.U32(), 1U);
  EXPECT_EQ(in.U32(), 0U);
  EXPECT_EQ(in.U8(), 0U);
  EXPECT_EQ(in.Fail("COMM record").value().message, "COMM record at 0x1f40: need 4 bytes, have 2");
}

TEST(Cursor, RefusesACountWhoseSizeWrapsAroundAndDoesNotQuoteIt) {
  const Blob bytes(16);
  Cursor in(bytes);
  EXPECT_TRUE(in.TakeWords((uint64_t{1} << 61) + 1).empty());
  EXPECT_EQ(in.Fail("chain").value().message, "chain at 0x0: need over 4 GiB, have 16 bytes");
}

TEST(Cursor, AStringNeedsItsNul) {
  Cursor in(AsBytes(std::string_view("one\0two", 7)));
  EXPECT_EQ(in.CString(), "one");
  EXPECT_EQ(in.CString(), "");
  EXPECT_FALSE(in.ok());
}

TEST(Cursor, ReadsEveryLengthOfVarintAndRefusesAnEndlessOne) {
  ByteWriter out;
  for (int bit = 0; bit < 64; ++bit) out.Varint(UINT64_MAX >> bit);
  out.Append(Blob(11, 0x80));
  Cursor in(out.bytes());
  for (int bit = 0; bit < 64; ++bit) EXPECT_EQ(in.Varint(), UINT64_MAX >> bit);
  EXPECT_TRUE(in.ok());
  in.Varint();
  EXPECT_FALSE(in.ok());
}

TEST(BuildId, MatchesItselfPaddedAsOldPerfStoredIt) {
  const BuildId id = BuildId::FromHex("0123456789abcdef").value();
  EXPECT_EQ(id.Hex(), "0123456789abcdef");
  EXPECT_TRUE(id.Matches(BuildId::FromHex("0123456789abcdef" + std::string(24, '0')).value()));
  EXPECT_FALSE(id.Matches(BuildId::FromHex("0123456789abcdef01").value()));
  EXPECT_FALSE(BuildId().Matches(BuildId()));
  EXPECT_TRUE(BuildId(Blob(20, 0)).empty());
  EXPECT_FALSE(BuildId::FromHex("0g"));
}

}  // namespace
}  // namespace unwindfs
