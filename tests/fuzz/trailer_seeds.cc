// Writes the first inputs of trailer_fuzz: a trailer, and its body.
#include "tests/support/built_profile.h"
#include "tests/support/files.h"
#include "tests/support/trailer_parts.h"

int main(int argc, char** argv) {
  using namespace unwindfs;
  if (argc != 2) return 2;
  const std::string file = BuiltProfile(MixedRecording()).File();
  const TrailerParts parts = TrailerParts::Of(file);
  WriteFile(std::string(argv[1]) + "/body", parts.body);
  WriteFile(std::string(argv[1]) + "/trailer", file.substr(parts.view.size()));
  return 0;
}
