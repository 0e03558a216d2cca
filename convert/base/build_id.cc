#include "convert/base/build_id.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <charconv>

namespace unwindfs {

BuildId::BuildId(Bytes bytes) {
  bytes = bytes.first(std::min(bytes.size(), kMaxSize));
  if (std::ranges::all_of(bytes, [](uint8_t byte) { return byte == 0; })) return;
  std::ranges::copy(bytes, bytes_.begin());
  size_ = static_cast<uint8_t>(bytes.size());
}

std::optional<BuildId> BuildId::FromHex(std::string_view hex) {
  if (hex.size() % 2 != 0 || hex.size() > 2 * kMaxSize) return std::nullopt;
  Blob bytes(hex.size() / 2);
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* digits = hex.data() + 2 * i;
    if (std::from_chars(digits, digits + 2, bytes[i], 16).ptr != digits + 2) return std::nullopt;
  }
  return BuildId(bytes);
}

std::string BuildId::Hex() const { return absl::BytesToHexString({AsText(bytes()).data(), size_}); }

}  // namespace unwindfs
