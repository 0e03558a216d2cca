// The names of the addresses that were hit in one module: a binary, the kernel, a kernel module
// or a process's JIT code. An address here does not depend on where the module was loaded, or on
// the view: it is a file offset, an offset from the kernel's reference symbol or from a kernel
// module's start, or for JIT code the address in the process that ran.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <forward_list>
#include "convert/base/bytes.h"

namespace unwindfs::profile {

struct Symbol {
  std::string_view name;  // As in the symbol table: not demangled.
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t elf_bias = 0;  // Add to `start` to get the address that the ELF file states.

  bool operator==(const Symbol&) const = default;
};

struct SourceLine {
  std::string_view file;  // Empty when unknown.
  uint32_t line = 0;
  uint32_t start_line = 0;  // Where the function that holds the line is declared, or 0.

  bool operator==(const SourceLine&) const = default;
};

struct InlinedFrame {
  std::string_view function;
  SourceLine source;

  bool operator==(const InlinedFrame&) const = default;
};

struct AddressNames {
  Symbol symbol;
  SourceLine source;  // In the symbol's own code: the call, if something is inlined.
  std::vector<InlinedFrame> inlined;  // Innermost first.

  bool operator==(const AddressNames&) const = default;
};

// Find gives only addresses that have a name, so the others are looked up again when they are next
// needed: their binary or its debug file may be there by then.
//
// A JIT compiler reuses memory, so an address may have several names, each from its `since_ns`
// until the next. Times are those of the samples that the addresses come from.
class ModuleNames {
 public:
  ModuleNames() = default;
  ModuleNames(ModuleNames&&) = default;
  ModuleNames& operator=(ModuleNames&&) = default;

  // Add copies the strings, and leaves the names that an address has from that time as they are.
  // The result of Find lasts as long as this object.
  void Add(uint64_t address, AddressNames names, uint64_t since_ns = 0);
  const AddressNames* Find(uint64_t address, uint64_t time_ns = UINT64_MAX) const;
  // The `since_ns` of each of the address's names, ascending.
  absl::InlinedVector<uint64_t, 1> TimesOf(uint64_t address) const;
  size_t size() const { return first_.size() + later_.size(); }

  // For an address without a name: where the unwind tables say that its function starts.
  void AddFunctionStart(uint64_t address, uint64_t start);
  std::optional<uint64_t> FunctionStart(uint64_t address) const;
  size_t function_start_count() const { return function_starts_.size(); }

  // Takes all that `other` knows of each address that has no name here, and its lines and inlined
  // frames where only the same function is known here.
  void Improve(const ModuleNames& other);
  // Takes all that `other` knows of one address.
  void CopyAddress(const ModuleNames& other, uint64_t address);
  // For JIT code, whose runtime may put a program's data in a name: see sanitize/jit_names.h.
  void RemoveProgramData();

  // Decode gives nothing for damaged bytes, or for a version that this release does not know.
  Blob Encode() const;
  static std::optional<ModuleNames> Decode(Bytes bytes);

 private:
  using Key = std::pair<uint64_t, uint64_t>;  // Address and since_ns.
  using Entries = std::vector<std::pair<Key, const AddressNames*>>;

  std::string_view Keep(std::string_view text);
  void Insert(Key key, AddressNames&& names);  // Whose strings have been kept.
  Entries Sorted() const;

  // A decoded module has one piece of each, since a question may decode thousands.
  std::forward_list<std::string> texts_;
  std::vector<std::vector<AddressNames>> blocks_;  // None outgrows its first capacity.
  absl::flat_hash_set<absl::string_view> kept_;
  std::vector<std::string_view> decoded_;  // They join `kept_` when that is next needed.
  absl::flat_hash_map<uint64_t, AddressNames*> first_;  // Nearly all: those whose since_ns is 0.
  std::map<Key, AddressNames*> later_;
  absl::flat_hash_map<uint64_t, uint64_t> function_starts_;
};

}  // namespace unwindfs::profile
