// One unit of a large C++ program: record-workloads links many copies, each with its own Work.
#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <regex>
#include <set>
#include <sstream>
#include <unordered_map>
#include <variant>

namespace {

using Field = std::variant<long, double, std::string>;

struct Entry {
  std::string account;
  std::vector<Field> fields;
};

std::deque<Entry> Parse(const std::string& text) {
  const std::regex line(R"((\w+) (\d+) ([\d.]+) ([a-z ]+)\n)");
  std::deque<Entry> entries;
  for (std::sregex_iterator at(text.begin(), text.end(), line), end; at != end; ++at) {
    entries.push_back({(*at)[1], {std::stol((*at)[2]), std::stod((*at)[3]), (*at)[4].str()}});
  }
  return entries;
}

}  // namespace

extern "C" long Work(int rounds) {
  long total = 0;
  for (int round = 0; round < rounds; ++round) {
    std::ostringstream text;
    for (int row = 0; row < 200; ++row) {
      text << "account" << row * round % 37 << ' ' << row << ' ' << row / 7.0 << " paid in full\n";
    }
    std::deque<Entry> entries = Parse(text.str());
    std::ranges::stable_sort(entries, std::greater(), &Entry::fields);
    std::unordered_map<std::string, std::multiset<Field>> by_account;
    for (const Entry& entry : entries) {
      by_account[entry.account].insert(entry.fields.begin(), entry.fields.end());
    }
    const std::map sorted(by_account.begin(), by_account.end());
    total += std::ssize(sorted.begin()->second);
  }
  return total;
}
