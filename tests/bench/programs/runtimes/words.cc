// Each program here makes up words, counts them and sorts the counts, for about two seconds.
#include <algorithm>
#include <ctime>
#include <map>
#include <string>
#include <vector>

namespace {

[[gnu::noinline]] std::map<std::string, int> CountWords(int count) {
  std::map<std::string, int> counts;
  for (int i = 0; i < count; ++i) ++counts["a rather long word " + std::to_string(i * 7919 % 5003)];
  return counts;
}

[[gnu::noinline]] std::string Commonest(const std::map<std::string, int>& counts) {
  std::vector<std::pair<std::string, int>> rows(counts.begin(), counts.end());
  std::stable_sort(rows.begin(), rows.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return rows[0].first;
}

}  // namespace

int main() {
  while (std::clock() < 2 * CLOCKS_PER_SEC) {
    if (Commonest(CountWords(20000)).empty()) return 1;
  }
}
