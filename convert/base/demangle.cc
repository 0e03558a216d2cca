#include "convert/base/demangle.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <utility>

// libiberty.h would otherwise declare a basename that conflicts with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef HAVE_DECL_BASENAME

namespace unwindfs {
namespace {

std::string Utf8Of(uint32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string bytes(1, static_cast<char>(0xff80 >> more | code >> 6 * more));
  for (int shift = 6 * (more - 1); shift >= 0; shift -= 6) {
    bytes += static_cast<char>(0x80 | (code >> shift & 0x3f));
  }
  return bytes;
}

// At the first letter beyond ASCII in a part of a legacy Rust name, such as "$uf6$", libiberty
// leaves the rest of that part as it is.
std::string WithoutRustEscapes(std::string_view name) {
  constexpr auto kEscapes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"$SP$", "@"},
                                                                    {"$BP$", "*"},
                                                                    {"$RF$", "&"},
                                                                    {"$LT$", "<"},
                                                                    {"$GT$", ">"},
                                                                    {"$LP$", "("},
                                                                    {"$RP$", ")"},
                                                                    {"$C$", ","},
                                                                    {"..", "::"}});
  std::string plain;
  while (!name.empty()) {
    const auto* escape = std::ranges::find_if(
        kEscapes, [name](const auto& entry) { return name.starts_with(entry.first); });
    uint32_t code = 0;
    const char* end =
        name.starts_with("$u")
            ? std::from_chars(name.data() + 2, name.data() + name.size(), code, 16).ptr
            : name.data();
    const size_t digits_end = end - name.data();
    if (escape != kEscapes.end()) {
      plain += escape->second;
      name.remove_prefix(escape->first.size());
    } else if (code != 0 && code <= 0x10ffff && name.substr(digits_end).starts_with('$')) {
      plain += Utf8Of(code);
      name.remove_prefix(digits_end + 1);
    } else {
      plain += name.front();
      name.remove_prefix(1);
    }
  }
  return plain;
}

std::string DemangleWith(std::string_view symbol, int options) {
  if (!symbol.starts_with("_Z") && !symbol.starts_with("_R")) return std::string(symbol);
  // ThinLTO's suffix can hold an E, which libiberty takes for the end of a legacy Rust name.
  const std::string mangled(symbol.substr(0, symbol.find(".llvm.")));
  const std::unique_ptr<char, decltype(&std::free)> name(cplus_demangle(mangled.c_str(), options),
                                                         &std::free);
  if (!name) return std::string(symbol);
  const std::string_view text = name.get();
  const bool is_legacy_rust = mangled.find("17h") != std::string::npos;
  return is_legacy_rust && text.find("$u") != std::string_view::npos ? WithoutRustEscapes(text)
                                                                     : std::string(text);
}

}  // namespace

std::string Demangle(std::string_view symbol) { return DemangleWith(symbol, DMGL_AUTO); }

std::string DemangleSignature(std::string_view symbol) {
  std::string signature = DemangleWith(symbol, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
  // A compiler's copy of a function, or its cold part, is still that function.
  signature.resize(std::min(signature.size(), signature.find(" [clone .")));
  return signature == symbol ? Demangle(symbol) : signature;
}

}  // namespace unwindfs
