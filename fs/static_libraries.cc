// Linked into the static program only, which must never load a library: one from the host would
// bring a second libc with it. The linker sends dlopen and its kin here, by --wrap, and the
// libraries that the other program loads on demand are found among those that are linked in.
#include <capstone.h>
#include <nss.h>
#include <xxhash.h>

#include <map>
#include <string_view>

#include "convert/base/libarchive.h"

namespace {

using Functions = std::map<std::string_view, void*>;

#define FUNCTION(name) {#name, reinterpret_cast<void*>(&(name))},
#define ARCHIVE_FUNCTION(name) FUNCTION(archive_##name)

Functions* LinkedLibrary(std::string_view name) {
  static Functions archive = {UNWINDFS_ARCHIVE_FUNCTIONS(ARCHIVE_FUNCTION)};
  static Functions capstone = {FUNCTION(cs_open) FUNCTION(cs_option) FUNCTION(cs_malloc)
                                   FUNCTION(cs_disasm_iter) FUNCTION(cs_free) FUNCTION(cs_close)};
  if (name.starts_with("libarchive.so")) return &archive;
  return name.starts_with("libcapstone.so") ? &capstone : nullptr;
}

// glibc has the reader of /etc/passwd and /etc/group built in, and would load any other.
[[gnu::constructor]] void UseNoModulesOfTheHost() {
  for (const char* database : {"passwd", "group", "initgroups"}) {
    __nss_configure_lookup(database, "files");
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

void* __wrap_dlopen(const char* name, int /*flags*/) {
  return name != nullptr ? LinkedLibrary(name) : nullptr;
}

void* __wrap_dlsym(void* library, const char* name) {
  if (library == nullptr) return nullptr;
  const Functions& functions = *static_cast<const Functions*>(library);
  const auto found = functions.find(name);
  return found != functions.end() ? found->second : nullptr;
}

int __wrap_dlclose(void* /*library*/) { return 0; }

const char* __wrap_dlerror() { return "the static program loads no library"; }

// Only the shared libxxhash chooses its vectors by the CPU. The values are the same.
XXH64_hash_t XXH3_64bits_dispatch(const void* bytes, size_t size) {
  return XXH3_64bits(bytes, size);
}
XXH64_hash_t XXH3_64bits_withSeed_dispatch(const void* bytes, size_t size, XXH64_hash_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}
XXH_errorcode XXH3_64bits_update_dispatch(XXH3_state_t* state, const void* bytes, size_t size) {
  return XXH3_64bits_update(state, bytes, size);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
