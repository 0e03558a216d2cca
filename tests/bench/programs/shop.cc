// The program in the README's picture. It serves bursts of orders for six seconds, and half way
// through it starts to sort each one's items.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace shop {

using Items = std::vector<std::string>;

[[gnu::noinline]] void ParseValue(const char*& at, Items& items);

[[gnu::noinline]] void ParseList(const char*& at, Items& items) {
  for (++at; *at != ']'; at += *at == ',' ? 1 : 0) ParseValue(at, items);
  ++at;
}

void ParseValue(const char*& at, Items& items) {
  if (*at == '[') return ParseList(at, items);
  char* end = nullptr;
  items.push_back("item of the catalogue " + std::to_string(std::strtol(at, &end, 10)));
  at = end;
}

[[gnu::noinline]] double PriceOrder(const Items& items, bool sorts) {
  std::map<std::string, int> counts;
  for (const std::string& item : items) ++counts[item];
  Items sorted = sorts ? items : Items();
  std::sort(sorted.begin(), sorted.end());
  return std::pow(1.001, counts.size() + sorted.size());
}

[[gnu::noinline]] unsigned RenderPage(const Items& items, double price) {
  unsigned hash = 0;
  for (const std::string& item : items) {
    char line[96];
    const int length = std::snprintf(line, sizeof line, "<li>%s: %.2f", item.c_str(), price);
    for (int i = 0; i < length; ++i) hash = hash * 31 % 65521 + line[i];
  }
  return hash;
}

[[gnu::noinline]] unsigned HandleRequest(const std::string& request, bool sorts) {
  Items items;
  const char* at = request.c_str();
  ParseValue(at, items);
  return RenderPage(items, PriceOrder(items, sorts));
}

}  // namespace shop

int main() {
  std::string request = "[1]";
  for (int i = 0; i < 400; ++i) {
    const std::string number = std::to_string(i * 7919 % 1009);
    request = i % 40 == 0 ? "[" + request + "," + number + "]" : request.insert(1, number + ",");
  }
  const auto start = std::chrono::steady_clock::now();
  for (double seconds = 0; seconds < 6;) {
    for (int i = 0; i < 4; ++i) shop::HandleRequest(request, seconds > 3);
    usleep(static_cast<unsigned>(2500 * std::pow(std::cos(seconds * 2.2), 4)));
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}
