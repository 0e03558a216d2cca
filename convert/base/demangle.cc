#include "convert/base/demangle.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

// libiberty.h would otherwise declare a basename that conflicts with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef HAVE_DECL_BASENAME

namespace unwindfs {
namespace {

std::string DemangleWith(std::string_view symbol, int options) {
  std::string mangled(symbol);
  if (!symbol.starts_with("_Z") && !symbol.starts_with("_R")) return mangled;
  const std::unique_ptr<char, decltype(&std::free)> name(cplus_demangle(mangled.c_str(), options),
                                                         &std::free);
  return name ? std::string(name.get()) : mangled;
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
