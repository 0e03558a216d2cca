// The kinds of row in fates.cc. Each turns the fates that it is given into the code that carries
// them out. A fate that a row cannot carry out has no overload here, and so does not compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "convert/perfdata/features.h"
#include "convert/sanitize/fates.h"

namespace unwindfs::sanitize::rows {

inline constexpr struct Keep {
} kKeep;
inline constexpr struct Zero {
} kZero;
inline constexpr struct Remove {
} kRemove;
// For a record: its pids, event ids, times, addresses and paths go through the Anonymizer. Any
// other row names the function that rewrites it.
inline constexpr struct Rewrite {
} kRewrite;

template <typename Subject, typename Fate>
struct Row {
  Subject subject;
  Fate standard;
  Fate anonymous;

  constexpr const Fate& Under(Policy policy) const {
    return policy == Policy::kStandard ? standard : anonymous;
  }
};

// Records.

using RecordRow = Row<perf::RecordType, RecordFate>;

constexpr RecordFate FateOfRecord(RecordWriter& write, Keep /*fate*/) { return {&write, false}; }
constexpr RecordFate FateOfRecord(RecordWriter& write, Rewrite /*fate*/) { return {&write, true}; }
constexpr RecordFate FateOfRecord(RecordWriter& /*write*/, Remove /*fate*/) { return {}; }

// Under the standard policy the Anonymizer changes only the names of files, so only a mapping can
// be rewritten.
template <typename Standard>
requires(!std::same_as<Standard, Rewrite>) constexpr RecordRow
    Record(perf::RecordType type, Standard standard, auto anonymous, RecordWriter& write) {
  return {type, FateOfRecord(write, standard), FateOfRecord(write, anonymous)};
}
constexpr RecordRow MappingRecord(perf::RecordType type, auto standard, auto anonymous) {
  return {type, FateOfRecord(WriteMmap, standard), FateOfRecord(WriteMmap, anonymous)};
}
// With no writer, a record can only be removed.
constexpr RecordRow Record(perf::RecordType type, Remove /*standard*/, Remove /*anonymous*/) {
  return {type, {}, {}};
}
// The record is not written, but what it says reaches the view in another form.
constexpr RecordRow MergedRecord(perf::RecordType type) {
  return Record(type, kKeep, kKeep, WriteNothing);
}

// Fields of samples and of sample ids. kMembers hold the field once it is parsed.

template <typename Function>
struct FieldFate {
  bool stays = true;
  Function* rewrite = nullptr;  // Null when there is nothing to change.
};

template <typename Parsed, typename Context, auto... kMembers>
struct FieldFates {
  using Function = void(Parsed&, Context&);
  using Fate = FieldFate<Function>;

  static void Clear(Parsed& parsed, Context& /*context*/) { ((parsed.*kMembers = {}), ...); }

  static constexpr Fate Of(Keep /*fate*/) { return {}; }
  static constexpr Fate Of(Remove /*fate*/) { return {.stays = false, .rewrite = Clear}; }
  static constexpr Fate Of(Function* rewrite) { return {.rewrite = rewrite}; }
  static constexpr Fate Of(Zero /*fate*/) {
    static_assert((std::integral<std::remove_reference_t<decltype(Parsed().*kMembers)>> && ...),
                  "a field of variable size cannot be zeroed: remove or rewrite it");
    return {.rewrite = Clear};
  }
};

using SampleIdRow = Row<uint64_t, FieldFate<SampleIdRewrite>>;
using SampleRow = Row<uint64_t, FieldFate<SampleRewrite>>;

template <auto kFirst, auto... kOthers>
constexpr SampleIdRow IdField(uint64_t bits, auto standard, auto anonymous) {
  using Fate = FieldFates<perf::SampleId, Anonymizer, kFirst, kOthers...>;
  return {bits, Fate::Of(standard), Fate::Of(anonymous)};
}

template <auto kFirst, auto... kOthers>
constexpr SampleRow SampleField(uint64_t bits, auto standard, auto anonymous) {
  using Fate = FieldFates<perf::Sample, SampleContext, kFirst, kOthers...>;
  return {bits, Fate::Of(standard), Fate::Of(anonymous)};
}
// WriteSampleBody has no code for such a field, so it can only be removed.
constexpr SampleRow UnwrittenField(uint64_t bits, Remove /*standard*/, Remove /*anonymous*/) {
  return {bits, {.stays = false}, {.stays = false}};
}

// Fields of attrs. A view's attr starts as zeros, and a null function leaves it so.

struct AttrRow {
  AttrRewrite* standard;
  AttrRewrite* anonymous;
};

template <auto... kMembers>
struct AttrFates {
  static void Copy(const AttrContext& context, perf::Attr& view) {
    ((view.*kMembers = context.recorded.*kMembers), ...);
  }

  static constexpr AttrRewrite* Of(Keep /*fate*/) { return Copy; }
  static constexpr AttrRewrite* Of(Zero /*fate*/) { return nullptr; }
  static constexpr AttrRewrite* Of(AttrRewrite* rewrite) { return rewrite; }
};

template <auto... kMembers>
constexpr AttrRow AttrField(auto standard, auto anonymous) {
  return {AttrFates<kMembers...>::Of(standard), AttrFates<kMembers...>::Of(anonymous)};
}

// Header features. A null function removes one.

using FeatureRow = Row<perf::Feature, FeatureRewrite*>;

template <perf::Feature kFeature>
struct FeatureFates {
  static void Copy(perf::Feature feature, const FeatureContext& context, perf::Metadata& view) {
    perf::CopyFeature(feature, context.recorded, view);
  }

  static constexpr FeatureRewrite* Of(Remove /*fate*/) { return nullptr; }
  static constexpr FeatureRewrite* Of(Keep /*fate*/) { return Of(Copy); }
  static constexpr FeatureRewrite* Of(FeatureRewrite* rewrite) {
    static_assert(perf::IsFeatureCopied(kFeature), "no parsed form of this feature can be written");
    return rewrite;
  }
};

template <perf::Feature kFeature>
constexpr FeatureRow HeaderFeature(auto standard, auto anonymous) {
  static_assert(kFeature != perf::Feature::kBuildId && kFeature != perf::Feature::kSampleTime,
                "the writer derives this feature from the view's records");
  return {kFeature, FeatureFates<kFeature>::Of(standard), FeatureFates<kFeature>::Of(anonymous)};
}
// The recorded feature is ignored: the writer derives one from the view's own records.
constexpr FeatureRow DerivedFeature(perf::Feature feature) {
  constexpr auto kNothing = [](perf::Feature, const FeatureContext&, perf::Metadata&) {};
  return {feature, kNothing, kNothing};
}

}  // namespace unwindfs::sanitize::rows
