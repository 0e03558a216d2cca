// The stored form. Every number is an unsigned LEB128, and a `text` counts into the list of
// strings. Version 1 lacks what is in brackets.
//
//   version, string count, {length, bytes}..., address count, then for each address, ascending:
//     distance from the previous address, [since_ns]
//     symbol: text, distance back to its start, size, ELF bias
//     source: text, line, [start line]
//     count of inlined frames, {text of function, source}...
//   [count of addresses without a name, {distance from the previous, distance back to the
//   start}...]
#include "convert/profile/module_names.h"

#include <algorithm>

#include "convert/base/byte_writer.h"
#include "convert/base/cursor.h"
#include "convert/sanitize/jit_names.h"

namespace unwindfs::profile {

std::string_view ModuleNames::Keep(std::string_view text) {
  if (text.empty()) return "";
  for (const std::string_view known : decoded_) kept_.emplace(known.data(), known.size());
  decoded_.clear();
  const absl::string_view kept =
      *kept_.lazy_emplace(absl::string_view(text.data(), text.size()),
                          [&](const auto& make) { make(texts_.emplace_front(text)); });
  return {kept.data(), kept.size()};
}

void ModuleNames::Insert(Key key, AddressNames&& names) {
  AddressNames*& place = key.second == 0 ? first_[key.first] : later_[key];
  if (place != nullptr) return;
  if (blocks_.empty() || blocks_.back().size() == blocks_.back().capacity()) {
    blocks_.emplace_back().reserve(size());
  }
  place = &blocks_.back().emplace_back(std::move(names));
}

ModuleNames::Entries ModuleNames::Sorted() const {
  Entries entries;
  entries.reserve(size());
  for (const auto& [address, names] : first_) entries.emplace_back(Key(address, 0), names);
  for (const auto& [key, names] : later_) entries.emplace_back(key, names);
  std::ranges::sort(entries);
  return entries;
}

void ModuleNames::Add(uint64_t address, AddressNames names, uint64_t since_ns) {
  names.symbol.name = Keep(names.symbol.name);
  names.source.file = Keep(names.source.file);
  for (InlinedFrame& frame : names.inlined) {
    frame.function = Keep(frame.function);
    frame.source.file = Keep(frame.source.file);
  }
  Insert({address, since_ns}, std::move(names));
  function_starts_.erase(address);
}

const AddressNames* ModuleNames::Find(uint64_t address, uint64_t time_ns) const {
  auto later = later_.upper_bound({address, time_ns});
  if (later != later_.begin() && (--later)->first.first == address) return later->second;
  const auto first = first_.find(address);
  return first != first_.end() ? first->second : nullptr;
}

absl::InlinedVector<uint64_t, 1> ModuleNames::TimesOf(uint64_t address) const {
  absl::InlinedVector<uint64_t, 1> times;
  if (first_.contains(address)) times.push_back(0);
  for (auto at = later_.lower_bound({address, 0}); at != later_.end() && at->first.first == address;
       ++at) {
    times.push_back(at->first.second);
  }
  return times;
}

void ModuleNames::AddFunctionStart(uint64_t address, uint64_t start) {
  if (Find(address) == nullptr) function_starts_.emplace(address, start);
}

std::optional<uint64_t> ModuleNames::FunctionStart(uint64_t address) const {
  const auto found = function_starts_.find(address);
  return found != function_starts_.end() ? std::optional(found->second) : std::nullopt;
}

void ModuleNames::Improve(const ModuleNames& other) {
  const auto drop_if_poorer = [](auto& entries, const auto& key, const AddressNames& names) {
    const auto own = entries.find(key);
    const bool is_poorer = own != entries.end() && own->second->source.file.empty() &&
                           own->second->inlined.empty() &&
                           own->second->symbol.name == names.symbol.name;
    if (is_poorer) entries.erase(own);
    return is_poorer;
  };
  for (const auto& [address, names] : other.first_) {
    if (drop_if_poorer(first_, address, *names)) Add(address, *names);
  }
  for (const auto& [key, names] : other.later_) {
    if (drop_if_poorer(later_, key, *names)) Add(key.first, *names, key.second);
  }
  std::optional<uint64_t> taken;
  for (const auto& [key, names] : other.Sorted()) {
    if (key.first != taken && Find(key.first) != nullptr) continue;
    taken = key.first;
    Add(key.first, *names, key.second);
  }
  for (const auto& [address, start] : other.function_starts_) AddFunctionStart(address, start);
}

void ModuleNames::CopyAddress(const ModuleNames& other, uint64_t address) {
  for (const uint64_t since_ns : other.TimesOf(address))
    Add(address, *other.Find(address, since_ns), since_ns);
  if (const auto start = other.FunctionStart(address)) AddFunctionStart(address, *start);
}

void ModuleNames::RemoveProgramData() {
  absl::flat_hash_map<std::pair<const char*, bool>, std::string_view> cleaned;
  const auto clean = [&](std::string_view& text, bool is_file = false) {
    const auto [entry, is_new] = cleaned.try_emplace({text.data(), is_file});
    if (is_new) {
      entry->second = Keep(is_file ? sanitize::FileWithoutProgramData(text)
                                   : sanitize::WithoutProgramData(text));
    }
    text = entry->second;
  };
  const auto clean_all = [&clean](AddressNames& names) {
    clean(names.symbol.name);
    clean(names.source.file, true);
    for (InlinedFrame& frame : names.inlined) {
      clean(frame.function);
      clean(frame.source.file, true);
    }
  };
  for (auto& entry : first_) clean_all(*entry.second);
  for (auto& entry : later_) clean_all(*entry.second);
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

  const Entries entries = Sorted();
  const auto put_source = [&](const SourceLine& source) {
    put_text(source.file);
    body.Varint(source.line);
    body.Varint(source.start_line);
  };

  body.Varint(entries.size());
  uint64_t previous = 0;
  for (const auto& [key, kept] : entries) {
    const AddressNames& names = *kept;
    const auto [address, since_ns] = key;
    body.Varint(address - std::exchange(previous, address));
    body.Varint(since_ns);
    put_text(names.symbol.name);
    body.Varint(address - names.symbol.start);
    body.Varint(names.symbol.size);
    body.Varint(names.symbol.elf_bias);
    put_source(names.source);
    body.Varint(names.inlined.size());
    for (const InlinedFrame& frame : names.inlined) {
      put_text(frame.function);
      put_source(frame.source);
    }
  }
  body.Varint(function_starts_.size());
  std::vector<std::pair<uint64_t, uint64_t>> starts(function_starts_.begin(),
                                                    function_starts_.end());
  std::ranges::sort(starts);
  previous = 0;
  for (const auto& [address, start] : starts) {
    body.Varint(address - std::exchange(previous, address));
    body.Varint(address - start);
  }

  ByteWriter out;
  out.Varint(2);
  out.Varint(numbers.size());
  out.Append(strings.bytes());
  out.Append(body.bytes());
  return out.ToBlob();
}

std::optional<ModuleNames> ModuleNames::Decode(Bytes bytes) {
  ModuleNames result;
  Cursor in(AsBytes(result.texts_.emplace_front(AsText(bytes))));
  const uint64_t version = in.Varint();
  if (version != 1 && version != 2) return std::nullopt;
  const auto get_newer = [&] { return version > 1 ? in.Varint() : 0; };
  std::vector<std::string_view>& strings = result.decoded_;
  strings.resize(in.Count(in.Varint(), 1));
  for (std::string_view& text : strings) {
    text = AsText(in.Take(in.Varint()));
    if (text.empty()) text = result.Keep("");
  }

  bool valid = true;
  const auto get_text = [&] {
    const uint64_t number = in.Varint();
    valid = valid && number < strings.size();
    return valid ? strings[number] : std::string_view();
  };
  const auto get_source = [&] {
    return SourceLine{.file = get_text(),
                      .line = static_cast<uint32_t>(in.Varint()),
                      .start_line = static_cast<uint32_t>(get_newer())};
  };

  uint64_t address = 0;
  uint64_t left = in.Count(in.Varint(), 8);
  result.blocks_.emplace_back().reserve(left);
  for (result.first_.reserve(left); left > 0; --left) {
    address += in.Varint();
    const uint64_t since_ns = get_newer();
    AddressNames names{.symbol = {.name = get_text(),
                                  .start = address - in.Varint(),
                                  .size = in.Varint(),
                                  .elf_bias = in.Varint()},
                       .source = get_source()};
    names.inlined.resize(in.Count(in.Varint(), 3));
    for (InlinedFrame& frame : names.inlined) frame = {get_text(), get_source()};
    result.Insert({address, since_ns}, std::move(names));
  }
  address = 0;
  left = in.Count(get_newer(), 2);
  for (result.function_starts_.reserve(left); left > 0; --left) {
    address += in.Varint();
    result.AddFunctionStart(address, address - in.Varint());
  }
  if (!valid || !in.ok() || in.left() != 0) return std::nullopt;
  return result;
}

}  // namespace unwindfs::profile
