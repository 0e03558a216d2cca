#include "convert/base/demangle.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <malloc.h>

#include <string>
#include <utility>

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

TEST(Demangle, KnowsEachVersionOfOcaml) {
  for (const char* symbol : {"camlShop__leaf_82", "camlShop.leaf_82", "camlShop$leaf_82"}) {
    EXPECT_EQ(Demangle(symbol), "Shop.leaf_82");
  }
  EXPECT_EQ(Demangle("camlStdlib__List__$2b$21_86"), "Stdlib.List.+!_86");
  EXPECT_EQ(Demangle("camlShop$$$2b_86"), "Shop.+_86");
  EXPECT_EQ(Demangle("camlShop$add_7"), "Shop.add_7");
  EXPECT_EQ(Demangle("caml_call_gc"), "caml_call_gc");
}

TEST(Demangle, KnowsD) {
  EXPECT_EQ(Demangle("_D4shop4Cart5totalMxFlZv"), "shop.Cart.total");
  EXPECT_EQ(DemangleSignature("_D4shop4Cart5totalMxFlZv"), "shop.Cart.total(long) const");
  EXPECT_EQ(Demangle("_D4shop__T8checkoutTlZQmFlZv"), "shop.checkout!(long).checkout");
  EXPECT_EQ(Demangle("_Dmain"), "D main");
  EXPECT_EQ(Demangle("_DYNAMIC"), "_DYNAMIC");
}

TEST(Demangle, GivesALongCppNameWhole) {
  std::string symbol = "_ZN5ChainIJ";
  for (int stage = 100; stage < 600; ++stage)
    symbol += fmt::format("24ProcessingStageNumber{}", stage);
  EXPECT_THAT(Demangle(symbol + "EE3runEl"),
              testing::AllOf(testing::StartsWith("Chain<ProcessingStageNumber100, "),
                             testing::EndsWith("Number599>::run")));
}

TEST(Demangle, DoesBoundedWorkOnASymbolThatDoublesItself) {
  // Each argument is a pair of the one before.
  std::string cpp = "_Z1fI1PIiiE";
  for (const char last : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    cpp += fmt::format("S0_IS{0}_S{0}_E", last);
  }
  const std::string name = Demangle(cpp + "Evv");
  EXPECT_THAT(name, testing::StartsWith("f<P<int, int>, P<P<int, int>, P<int, int> >"));
  EXPECT_LE(name.size(), kLongestDemangledName + 3);

  std::string d = "_D1fFHAiAi";
  for (int level = 0; level < 60; ++level) d += "HQgQi";
  EXPECT_EQ(Demangle(d + "Zv"), d + "Zv");
  const std::string deep = "_Z1fI" + std::string(200'000, 'P') + "iEvv";
  EXPECT_EQ(Demangle(deep), deep);
}

TEST(Demangle, GivesUpOnASymbolThatTakesLongAndPrintsNothing) {
  // A pack is looked for in all of a type that doubles itself 35 times.
  std::string type = "S0_IiiE";
  for (const char last : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    type += fmt::format("S0_IS{0}_S{0}_E", last);
  }
  const std::string cpp = "_Z1fIDp1PI" + type + "EEvv";
  // The path of an impl is not printed, and this one binds 62^9 lifetimes.
  const std::string rust = "_RNvMINvC1a1bFGzzzzzzzzz_EuEu1f";
  for (const std::string& symbol : {cpp, rust, cpp + std::string(2000, 'i')}) {
    EXPECT_EQ(Demangle(symbol), symbol);
    EXPECT_EQ(Demangle("_ZN3app3runEv"), "app::run");
  }
}

// libiberty allocates for each such name, so it must not be left at just any moment.
TEST(Demangle, IsStoppedAmongRustsUnicodeNamesAndKeepsNoMemory) {
  // A tuple of two of the one before. The first is a crate with a long name, at offset 8.
  const auto doubling = [](const std::string& crate) {
    std::string symbol = "INvC1a1f" + crate;
    const auto reference = [](size_t offset) {
      constexpr std::string_view kDigits =
          "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
      std::string digits;
      for (size_t rest = offset - 1; rest > 0; rest /= 62) digits.insert(0, 1, kDigits[rest % 62]);
      return "B" + digits + "_";
    };
    for (size_t level = 0, last = 8; level < 40; ++level) {
      const std::string half = reference(std::exchange(last, symbol.size()));
      symbol += fmt::format("T{0}{0}E", half);
    }
    return "_R" + symbol + "E";
  };
  const std::string name(2000, 'x');
  const std::string endless = doubling("Cu2006" + name + "_6ka8i");
  // An identifier that ends within a character prints nothing.
  const std::string slow = doubling("Cu2002" + name + "_9");
  EXPECT_THAT(Demangle(endless),
              testing::AllOf(testing::StartsWith("a::f::<"), testing::EndsWith("\u2026")));
  const size_t before = mallinfo2().uordblks;
  for (int run = 0; run < 20; ++run) EXPECT_LE(Demangle(endless).size(), kLongestDemangledName + 3);
  EXPECT_LE(Demangle(slow).size(), kLongestDemangledName + 3);
  EXPECT_LT(mallinfo2().uordblks, before + 20 * name.size());
}

TEST(Demangle, TakesOffOnlyTheSuffixesOfCompilers) {
  for (const char* symbol : {"f.llvm.12E4", "f.constprop.0.isra.0", "f.part.3.cold", "f.cold.1",
                             "f.lto_priv.0", "f.__uniq.123.llvm.45"}) {
    EXPECT_EQ(WithoutCopySuffix(symbol), "f");
  }
  for (const char* symbol : {"shop.part", "nested.0", ".cold", "main.func1.2", "f.", "f.colder"}) {
    EXPECT_EQ(WithoutCopySuffix(symbol), symbol);
  }
}

}  // namespace
}  // namespace unwindfs
