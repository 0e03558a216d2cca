// Takes a profile apart and puts it together, with none of the product's code.
#pragma once

#include <string>
#include <string_view>

namespace unwindfs {

struct TrailerParts {
  std::string view;
  std::string head;  // Without the two sizes at its end.
  std::string body;  // Uncompressed.

  static TrailerParts Of(std::string_view profile);  // In file mode.
  std::string File() const;                          // With the right sizes and checksum.
};

}  // namespace unwindfs
