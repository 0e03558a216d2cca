// Work for a compiler: a few lines that instantiate much of the standard library.
#include <filesystem>
#include <future>
#include <iostream>
#include <map>
#include <regex>

int main(int /*argc*/, char** argv) {
  const std::regex pattern(argv[1]);
  auto search = std::async([&] {
    std::map<std::string, std::vector<std::string>> by_match;
    for (const auto& entry : std::filesystem::directory_iterator(".")) {
      const std::string name = entry.path();
      std::smatch match;
      if (std::regex_search(name, match, pattern)) by_match[match.str()].push_back(name);
    }
    return by_match.size();
  });
  std::cout << search.get() << '\n';
}
