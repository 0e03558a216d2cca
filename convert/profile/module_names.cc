// The stored form, version 1. Every number is an unsigned LEB128, and a `text` counts into the
// list of strings.
//
//   version, string count, {length, bytes}..., address count, then for each address, ascending:
//     distance from the previous address
//     symbol: text, distance back to its start, size, ELF bias
//     source: text, line
//     count of inlined frames, {text of function, text of file, line}...
#include "convert/profile/module_names.h"

#include <absl/container/flat_hash_map.h>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"

namespace unwindfs::profile {
namespace {

constexpr uint64_t kNamesVersion = 1;

}  // namespace

std::string_view ModuleNames::Keep(std::string_view text) {
  const auto found = strings_.find(text);
  return found != strings_.end() ? *found : *strings_.emplace(text).first;
}

void ModuleNames::Add(uint64_t address, AddressNames names) {
  names.symbol.name = Keep(names.symbol.name);
  names.source.file = Keep(names.source.file);
  for (InlinedFrame& frame : names.inlined) {
    frame.function = Keep(frame.function);
    frame.source.file = Keep(frame.source.file);
  }
  addresses_.emplace(address, std::move(names));
}

const AddressNames* ModuleNames::Find(uint64_t address) const {
  const auto found = addresses_.find(address);
  return found == addresses_.end() ? nullptr : &found->second;
}

Blob ModuleNames::Encode() const {
  ByteWriter strings;
  ByteWriter body;
  // Equal strings are kept once, so a pointer stands for its text.
  absl::flat_hash_map<const char*, uint64_t> numbers;
  const auto put_text = [&](std::string_view text) {
    const auto [entry, is_new] = numbers.try_emplace(text.data(), numbers.size());
    if (is_new) {
      strings.Varint(text.size());
      strings.Append(AsBytes(text));
    }
    body.Varint(entry->second);
  };

  body.Varint(addresses_.size());
  uint64_t previous = 0;
  for (const auto& [address, names] : addresses_) {
    body.Varint(address - std::exchange(previous, address));
    put_text(names.symbol.name);
    body.Varint(address - names.symbol.start);
    body.Varint(names.symbol.size);
    body.Varint(names.symbol.elf_bias);
    put_text(names.source.file);
    body.Varint(names.source.line);
    body.Varint(names.inlined.size());
    for (const InlinedFrame& frame : names.inlined) {
      put_text(frame.function);
      put_text(frame.source.file);
      body.Varint(frame.source.line);
    }
  }

  ByteWriter out;
  out.Varint(kNamesVersion);
  out.Varint(numbers.size());
  out.Append(strings.bytes());
  out.Append(body.bytes());
  return out.ToBlob();
}

std::optional<ModuleNames> ModuleNames::Decode(Bytes bytes) {
  Cursor in(bytes);
  if (in.Varint() != kNamesVersion) return std::nullopt;
  ModuleNames result;
  std::vector<std::string_view> strings(in.Count(in.Varint(), 1));
  for (std::string_view& text : strings) text = result.Keep(AsText(in.Take(in.Varint())));

  bool valid = true;
  const auto get_text = [&] {
    const uint64_t number = in.Varint();
    valid = valid && number < strings.size();
    return valid ? strings[number] : std::string_view();
  };
  const auto get_source = [&] {
    return SourceLine{.file = get_text(), .line = static_cast<uint32_t>(in.Varint())};
  };

  uint64_t address = 0;
  for (uint64_t left = in.Count(in.Varint(), 8); left > 0; --left) {
    address += in.Varint();
    AddressNames names{.symbol = {.name = get_text(),
                                  .start = address - in.Varint(),
                                  .size = in.Varint(),
                                  .elf_bias = in.Varint()},
                       .source = get_source()};
    names.inlined.resize(in.Count(in.Varint(), 3));
    for (InlinedFrame& frame : names.inlined) frame = {get_text(), get_source()};
    result.addresses_.emplace_hint(result.addresses_.end(), address, std::move(names));
  }
  if (!valid || !in.ok() || in.left() != 0) return std::nullopt;
  return result;
}

}  // namespace unwindfs::profile
