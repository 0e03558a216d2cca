#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>
#include <utility>

#include "convert/base/demangle.h"
#include "convert/profile/amount.h"
#include "convert/profile/short_name.h"

namespace unwindfs {
namespace {

TEST(Labels, ShortenArgumentsAndEndInTheFunctionsOwnName) {
  const std::pair<const char*, const char*> cases[] = {
      {"std::_Rb_tree<std::pair<int const, long>, std::less<int> >::find",
       "std::|_Rb_tree<…>::|find"},
      {"shapes::Spinner<int>::Outer", "shapes::|Spinner<int>::|Outer"},
      {"std::operator<< <std::char_traits<char> >", "std::|operator<< <…>"},
      {"std::less<std::vector<int> >::operator()", "std::|less<…>::|operator()"},
      {"Ptr<Node<long>, 12345>::operator->", "Ptr<…>::|operator->"},
      {"Call<&Big::operator>, decltype (a->b)>::operator<=>", "Call<…>::|operator<=>"},
      {"my_operator<std::vector<int> >", "my_operator<…>"},
      {"Big::operator/=", "Big::|operator/="},
      {"(anonymous namespace)::Name[abi:cxx11]", "Name"},
      {"Sort(std::vector<int>&)::{lambda(Row const&, Row const&)#1}::operator()",
       "Sort(…)::|{lambda(…)#1}::|operator()"},
      {"<alloc::vec::Vec<alloc::string::String> as core::ops::Drop>::drop",
       "<alloc::vec::Vec<…> as core::ops::Drop>::|drop"},
      {"net/http.(*connReader).Read", "net/|http.(*connReader).Read"},
      {"slices.Sort[go.shape.[]string]", "slices.Sort[…]"},
      {"[kernel.kallsyms]+0x10", "[kernel.kallsyms]+0x10"},
      {"never<closed::at all", "never<closed::at all"},
      {"ends::", "ends::"},
      {"", ""}};
  for (const auto& [name, parts] : cases) {
    EXPECT_EQ(fmt::to_string(fmt::join(profile::ShortNameParts(name), "|")), parts);
  }
}

TEST(Labels, SignaturesTellOverloadsApartButNotClones) {
  EXPECT_EQ(DemangleSignature("_ZNK3Map4FindEi"), "Map::Find(int) const");
  EXPECT_EQ(DemangleSignature("_ZN3Map4FindEPKc.isra.0.cold"), "Map::Find(char const*)");
  EXPECT_EQ(DemangleSignature("_Z3MaxIiET_S0_"), "Max<int>(int)");
  EXPECT_EQ(DemangleSignature("plain.part.0"), "plain.part.0");
}

TEST(Labels, AmountsHaveThreeDigitsAndAUnit) {
  using enum profile::Unit;
  EXPECT_EQ(profile::FormatAmount(999, kNanoseconds), "999 ns");
  EXPECT_EQ(profile::FormatAmount(12'345'678, kNanoseconds), "12.3 ms");
  EXPECT_EQ(profile::FormatAmount(999'900'000, kNanoseconds), "1.00 s");
  EXPECT_EQ(profile::FormatAmount(7'200'000'000'000, kNanoseconds), "7200 s");
  EXPECT_EQ(profile::FormatAmount(99'999, kCount), "99999");
  EXPECT_EQ(profile::FormatAmount(4'560'000'000, kCount), "4.56 G");
}

}  // namespace
}  // namespace unwindfs
