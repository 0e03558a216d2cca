#include "convert/audit/names_inspector.h"

#include <absl/strings/escaping.h>
#include <zstd.h>

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <sstream>
#include <vector>

#include "convert/base/cursor.h"
#include "convert/base/text.h"
#include "convert/sanitize/anonymizer.h"
#include "convert/sanitize/anonymous_names.h"
#include "convert/sanitize/jit_names.h"

namespace unwindfs::audit {
namespace {

constexpr std::string_view kAuditedTrailerMagic = "unwindfs trailer";
constexpr uint64_t kMaxAuditedTrailer = 256 << 20;

// Calls `number` or `bytes` for each field of a protocol buffer. Throws if it is malformed.
template <typename OnNumber, typename OnBytes>
void ForEachField(std::string_view message, OnNumber number, OnBytes bytes) {
  for (protozero::pbf_reader in(message.data(), message.size()); in.next();) {
    const uint32_t field = in.tag();
    if (in.wire_type() == protozero::pbf_wire_type::varint) {
      number(field, in.get_uint64());
    } else if (in.wire_type() == protozero::pbf_wire_type::length_delimited) {
      const protozero::data_view view = in.get_view();
      bytes(field, std::string_view(view.data(), view.size()));
    } else {
      in.skip();
    }
  }
}

void IgnoreNumber(uint32_t /*field*/, uint64_t /*value*/) {}

// Counts, or one more message of them.
bool HoldsOnlyCounts(std::string_view message, int depth = 1) {
  bool holds = true;
  ForEachField(message, IgnoreNumber, [&](uint32_t /*field*/, std::string_view inner) {
    holds = holds && depth > 0 && HoldsOnlyCounts(inner, depth - 1);
  });
  return holds;
}

// The plainest cases are judged here too, so that a fault in the policy's rule cannot hide them.
bool HoldsProgramData(std::string_view name) {
  return name.find_first_of("?#", name.find('/')) != std::string_view::npos ||
         (name.starts_with("JS:") && name.find('?') != std::string_view::npos) ||
         name.starts_with("RegExp:") || sanitize::WithoutProgramData(name) != name;
}

// Such as "x86_64" or "stack_bytes".
bool IsKeyword(std::string_view text) {
  return text.size() <= 32 &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

}  // namespace

bool StartsAsTrailer(Bytes bytes) {
  return !bytes.empty() &&
         kAuditedTrailerMagic.starts_with(AsText(bytes).substr(0, kAuditedTrailerMagic.size()));
}

Result<size_t> NamesInspector::InspectTrailer(Bytes bytes) {
  Cursor in(bytes);
  in.Skip(kAuditedTrailerMagic.size());
  const uint32_t version = in.U32();
  const uint32_t flags = in.U32();
  in.U64();  // The id's shape, which is a hash of what every policy leaves.
  tally_.AddIfSet(Leak::kHost, in.U64());
  in.U64();
  tally_.AddIfSet(Leak::kClock, in.U64());
  const uint64_t plain_size = in.U64();
  const uint64_t packed_size = in.U64();
  if (in.ok() && version != 3) {
    return Fail("its trailer is damaged, or is of version {} and needs a newer unwindfs", version);
  }
  if (std::max(plain_size, packed_size) > kMaxAuditedTrailer) {
    return Fail("its trailer is damaged, or is over the limit of {} MiB", kMaxAuditedTrailer >> 20);
  }
  tally_.AddIfSet(Leak::kPadding, flags >> 2);
  const Bytes packed = in.Take(packed_size);
  tally_.AddNonzero(Leak::kPadding, in.Take(AlignUp(packed_size, 8) - packed_size));
  in.Skip(16);
  if (!in.ok()) return Fail("its trailer is cut short, as by a copy that did not end");

  // One frame, since zstd skips those of another kind unseen.
  Blob body(plain_size);
  if (ZSTD_findFrameCompressedSize(packed.data(), packed.size()) != packed.size() ||
      ZSTD_decompress(body.data(), body.size(), packed.data(), packed.size()) != body.size() ||
      body.empty() || !InspectMessage(body, 1)) {
    return Fail("its trailer is damaged");
  }
  return in.position();
}

Result<> NamesInspector::InspectManifest(Bytes bytes) {
  constexpr size_t kHeaderBytes = 24;
  return InspectMessage(bytes.subspan(std::min(bytes.size(), kHeaderBytes)), 4);
}

// The names are in the field after the report's.
Result<> NamesInspector::InspectMessage(Bytes bytes, uint32_t report_field) {
  try {
    ForEachField(AsText(bytes), IgnoreNumber, [&](uint32_t field, std::string_view inner) {
      if (field == report_field) return InspectReport(inner);
      if (field != report_field + 1) {
        const bool is_window_id = report_field == 1 && field == 3;  // Of a trailer.
        return tally_.Add(Leak::kUnknownFeatures,
                          (field < report_field || is_window_id) && HoldsOnlyCounts(inner) ? 0 : 1);
      }
      std::vector<std::string_view> entry;
      ForEachField(inner, IgnoreNumber,
                   [&entry](uint32_t /*field*/, std::string_view part) { entry.push_back(part); });
      if (entry.size() != 2) return tally_.Add(Leak::kUnknownFeatures);
      InspectModule(entry[0], AsBytes(entry[1]));
    });
  } catch (const protozero::exception&) {
    return Fail("it is damaged: its manifest is malformed");
  }
  return {};
}

void NamesInspector::InspectReport(std::string_view bytes) {
  enum : uint32_t { kArch = 2, kLibrary = 12, kRemoved = 13, kCutSamples = 14 };
  enum : uint32_t { kDate = 22, kWindowFrom = 26, kBoot = 28, kSampleStops = 29, kGap = 30 };
  const auto keyword = [this](uint32_t /*field*/, std::string_view text) {
    tally_.Add(Leak::kUnknownFeatures, IsKeyword(text) ? 0 : 1);
  };
  const auto small_codes = [this](uint32_t /*field*/, std::string_view codes) {
    const auto is_small = [](uint8_t code) { return code < 16; };
    tally_.Add(Leak::kUnknownFeatures, std::ranges::all_of(codes, is_small) ? 0 : 1);
  };
  ForEachField(
      bytes,
      [this](uint32_t field, uint64_t value) {
        if (field == kDate || (field >= kWindowFrom && field <= kBoot)) {
          tally_.AddIfSet(Leak::kClock, value);
        }
      },
      [&](uint32_t field, std::string_view inner) {
        if (field == kArch) return keyword(field, inner);
        if (field == kLibrary) return InspectLibrary(inner);
        if (field == kRemoved) return ForEachField(inner, IgnoreNumber, keyword);
        if (field == kSampleStops) return ForEachField(inner, IgnoreNumber, small_codes);
        if (field == kGap) tally_.Add(Leak::kClock);
        if (field != kCutSamples)
          tally_.Add(Leak::kUnknownFeatures, HoldsOnlyCounts(inner) ? 0 : 1);
      });
}

void NamesInspector::InspectLibrary(std::string_view bytes) {
  enum : uint32_t { kPath = 1, kBuildId = 3 };
  std::string_view path;
  ForEachField(bytes, IgnoreNumber, [&](uint32_t field, std::string_view inner) {
    if (field == kPath) {
      path = inner;
      // Leading slashes alone name no directory, as in "//anon".
      Path(path.substr(std::min(path.find_first_not_of('/'), path.size())));
    } else if (field == kBuildId && inner.size() <= 20) {
      if (!BaseName(path).starts_with("jitted-")) return;
      injected_.insert("elf " + absl::BytesToHexString({inner.data(), inner.size()}));
    } else {
      tally_.Add(Leak::kUnknownFeatures, HoldsOnlyCounts(inner) ? 0 : 1);
    }
  });
}

// The layout is drawn in profile/module_names.cc.
void NamesInspector::InspectModule(std::string_view key, Bytes bytes) {
  std::istringstream words{std::string(key)};
  std::string kind;
  words >> kind;
  Path(key);
  for (uint64_t pid = 0; kind == "jit" && words >> pid;) Pid(pid);
  if (uint64_t start = 0; kind == "module" && words >> std::hex >> start) Address(start);
  const bool is_jit = kind == "jit" || injected_.contains(key);

  Cursor in(bytes);
  const uint64_t version = in.Varint();
  const auto newer = [&] { return version > 1 ? in.Varint() : 0; };
  std::vector<std::string_view> texts(in.Count(in.Varint(), 1));
  for (std::string_view& text : texts) text = AsText(in.Take(in.Varint()));
  enum Use : uint8_t { kAsFunction = 1, kAsFile = 2 };
  std::vector<uint8_t> uses(texts.size() + 1);  // The last is for numbers that are out of range.
  const auto text = [&](Use use) { uses[std::min<uint64_t>(in.Varint(), texts.size())] |= use; };
  const auto source = [&] {
    text(kAsFile);
    in.Varint();
    newer();
  };

  uint64_t address = 0;
  for (uint64_t left = in.Count(in.Varint(), 8); left > 0; --left) {
    address += in.Varint();
    if (kind == "jit") Address(address);
    newer();
    text(kAsFunction);
    in.Varint();
    in.Varint();
    Bias(in.Varint());
    source();
    for (uint64_t inlined = in.Count(in.Varint(), 3); inlined > 0; --inlined) {
      text(kAsFunction);
      source();
    }
  }
  for (uint64_t left = 2 * in.Count(newer(), 2); left > 0; --left) in.Varint();
  const bool is_whole = in.ok() && in.left() == 0 && version <= 2 && uses.back() == 0;
  tally_.Add(Leak::kUnknownFeatures, is_whole ? 0 : 1);

  for (size_t index = 0; index < texts.size(); ++index) {
    if (uses[index] == 0) tally_.Add(Leak::kPadding, texts[index].size());
    if ((uses[index] & kAsFunction) != 0) Function(texts[index], is_jit);
    if ((uses[index] & kAsFile) == 0) continue;
    Path(texts[index]);
    if (is_jit && (texts[index].find_first_of("?#") != std::string_view::npos ||
                   HoldsProgramData(texts[index]))) {
      tally_.Add(Leak::kJitData);
    }
  }
}

void NamesInspector::Path(std::string_view path) {
  tally_.Add(Leak::kPaths, BaseName(path) != path ? 1 : 0);
}

void NamesInspector::Pid(uint64_t pid) {
  tally_.Add(Leak::kPids, pid < sanitize::kFirstSyntheticPid ? 1 : 0);
}

void NamesInspector::Address(uint64_t address) {
  // A function, or the kernel's reference symbol, may start before the mapping that it was hit in.
  constexpr uint64_t kSlack = uint64_t{1} << 30;
  const bool is_synthetic = (address >= sanitize::kSyntheticUserStart - kSlack &&
                             address <= sanitize::kSyntheticUserEnd) ||
                            (address >= sanitize::kSyntheticKernelStart - kSlack &&
                             address <= sanitize::kSyntheticKernelEnd);
  tally_.Add(Leak::kCodeAddresses, is_synthetic ? 0 : 1);
}

// A program that is not position-independent runs at the addresses that it was linked for. A bias
// of 1 says only that there is one.
void NamesInspector::Bias(uint64_t elf_bias) {
  tally_.Add(Leak::kCodeAddresses, elf_bias > 1 ? 1 : 0);
}

void NamesInspector::Function(std::string_view name, bool is_jit) {
  if (name.empty()) return;
  tally_.Add(Leak::kSymbols);
  if (is_jit && HoldsProgramData(name)) tally_.Add(Leak::kJitData);
  const std::string allowed =
      is_jit ? sanitize::AnonymousJitName(name) : sanitize::AnonymousFunctionName(name);
  tally_.Add(Leak::kPaths, allowed != name ? 1 : 0);
}

}  // namespace unwindfs::audit
