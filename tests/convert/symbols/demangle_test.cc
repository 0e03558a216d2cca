#include "convert/base/demangle.h"

#include <gtest/gtest.h>

namespace unwindfs {
namespace {

TEST(Demangle, GivesLegacyRustNamesWhole) {
  EXPECT_EQ(Demangle("_ZN3app3foo17h0123456789abcdefE.llvm.12E4"), "app::foo");
  EXPECT_EQ(Demangle("_ZN3app3foo28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.42"),
            "app::foo::{{closure}}");
  EXPECT_EQ(Demangle("_ZN1r13gr$uf6$$udf$e17h0123456789abcdefE"), "r::gr\u00f6\u00dfe");
  EXPECT_EQ(Demangle("_ZN37_$LT$r..$u4e16$$u20$as$u20$r..Run$GT$2go17h0123456789abcdefE"),
            "<r::\u4e16 as r::Run>::go");
}

TEST(Demangle, GivesRustV0NamesWhole) {
  EXPECT_EQ(Demangle("_RNvNtCs1234_7mycrate3foo3bar.llvm.12E4"), "mycrate::foo::bar");
  EXPECT_EQ(Demangle("_RINvCs1234_3app3runAhj4_EB2_"), "app::run::<[u8; 4]>");
  EXPECT_EQ(Demangle("_RNCNvCs1234_3app4main0B3_"), "app::main::{closure#0}");
  EXPECT_EQ(Demangle("_RNvCs1234_3appu9gre_6ka8i"), "app::gr\u00f6\u00dfe");
}

}  // namespace
}  // namespace unwindfs
