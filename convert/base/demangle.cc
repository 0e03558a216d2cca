#include "convert/base/demangle.h"

#include <cstdlib>
#include <memory>

// libiberty.h would otherwise declare a basename that conflicts with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef HAVE_DECL_BASENAME

namespace unwindfs {

std::string Demangle(std::string_view symbol) {
  std::string mangled(symbol);
  if (!symbol.starts_with("_Z") && !symbol.starts_with("_R")) return mangled;
  const std::unique_ptr<char, decltype(&std::free)> name(cplus_demangle(mangled.c_str(), DMGL_AUTO),
                                                         &std::free);
  return name ? std::string(name.get()) : mangled;
}

}  // namespace unwindfs
