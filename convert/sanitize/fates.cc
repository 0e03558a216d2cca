#include "convert/sanitize/fates.h"

#include <algorithm>

#include "convert/sanitize/fate_rows.h"

namespace unwindfs::sanitize {
namespace rows {
namespace {

using perf::Attr;
using perf::Feature;
using perf::RecordType;
using perf::Sample;
using perf::SampleId;
using enum RecordField;

// Each row has the fate under the standard policy, then that under the anonymous one.
// clang-format off

// Samples go field by field, below. So does the sample id that ends each of these records.
constexpr RecordRow kRecords[] = {
  // The executable mappings. Under standard, also those that a sample's data address is in.
  MappingRecord(RecordType::kMmap,   kRewrite, kRewrite),
  MappingRecord(RecordType::kMmap2,  kRewrite, kRewrite),
  Record(RecordType::kComm,          kKeep,    kRewrite, WriteComm),
  Record(RecordType::kFork,          kKeep,    kRewrite, WriteTask),
  Record(RecordType::kExit,          kKeep,    kRewrite, WriteTask),
  Record(RecordType::kKsymbol,       kKeep,    kRewrite, WriteKsymbol),
  Record(RecordType::kLost,          kKeep,    kRewrite, WriteFields<kEventId, kNumber>),
  Record(RecordType::kLostSamples,   kKeep,    kRewrite, WriteFields<kNumber>),
  Record(RecordType::kThrottle,      kKeep,    kRewrite, WriteFields<kTime, kEventId, kEventId>),
  Record(RecordType::kUnthrottle,    kKeep,    kRewrite, WriteFields<kTime, kEventId, kEventId>),
  Record(RecordType::kRead,          kKeep,    kRewrite, WriteFields<kPid, kPid, kCounters>),
  Record(RecordType::kSwitch,        kKeep,    kRewrite, WriteFields<>),
  Record(RecordType::kSwitchCpuWide, kKeep,    kRewrite, WriteFields<kPid, kPid>),
  Record(RecordType::kNamespaces,    kKeep,    kRemove,  WriteFields<kPid, kPid, kNamespaceList>),
  Record(RecordType::kCgroup,        kKeep,    kRemove,  WriteFields<kNumber, kName>),
  MergedRecord(RecordType::kCallchainDeferred),           // Into the callchains of its samples.
  MergedRecord(RecordType::kBuildId),                     // Into the table of build ids.
  Record(RecordType::kTextPoke,      kRemove,  kRemove),  // Code.
  Record(RecordType::kBpfEvent,      kRemove,  kRemove),
  Record(RecordType::kBpfMetadata,   kRemove,  kRemove),
  Record(RecordType::kAux,           kRemove,  kRemove),  // Hardware traces, and their plumbing.
  Record(RecordType::kAuxOutputHwId, kRemove,  kRemove),
  Record(RecordType::kItraceStart,   kRemove,  kRemove),
  Record(RecordType::kAuxtrace,      kRemove,  kRemove),
  Record(RecordType::kAuxtraceInfo,  kRemove,  kRemove),
  Record(RecordType::kAuxtraceError, kRemove,  kRemove),
  Record(RecordType::kIdIndex,       kRemove,  kRemove),
  Record(RecordType::kTimeConv,      kRemove,  kRemove),
  Record(RecordType::kThreadMap,     kRemove,  kRemove),  // Only `perf stat` needs these.
  Record(RecordType::kCpuMap,        kRemove,  kRemove),
  Record(RecordType::kEventUpdate,   kRemove,  kRemove),
  Record(RecordType::kStatConfig,    kRemove,  kRemove),
  Record(RecordType::kStat,          kRemove,  kRemove),
  Record(RecordType::kStatRound,     kRemove,  kRemove),
  Record(RecordType::kFinishedInit,  kRemove,  kRemove),  // An older perf refuses it.
};

// The Anonymizer numbers pids and ids as it meets them, so the order of these rows shows in a view.
constexpr SampleIdRow kSampleIdFields[] = {
  IdField<&SampleId::pid, &SampleId::tid>(perf::kSampleTid,      kKeep, RenumberTask),
  IdField<&SampleId::time_ns>            (perf::kSampleTime,     kKeep, ShiftTime),
  IdField<&SampleId::id>(perf::kSampleId | perf::kSampleIdentifier, kKeep, RenumberEventId),
  IdField<&SampleId::stream_id>          (perf::kSampleStreamId, kKeep, RenumberStreamId),
  IdField<&SampleId::cpu>                (perf::kSampleCpu,      kKeep, kKeep),
};

constexpr SampleRow kSampleFields[] = {
  SampleField<&Sample::ip>            (perf::kSampleIp,           kKeep,          MoveIp),
  SampleField<&Sample::addr>          (perf::kSampleAddr,         kKeep,          kZero),
  SampleField<&Sample::period>        (perf::kSamplePeriod,       kKeep,          kKeep),
  SampleField<&Sample::read>          (perf::kSampleRead,         kKeep,          RenumberCounters),
  SampleField<&Sample::callchain>     (perf::kSampleCallchain,    FilterFrames,   FilterAndMoveFrames),
  SampleField<&Sample::raw>           (perf::kSampleRaw,          FilterPayload,  FilterPayload),
  SampleField<&Sample::branches>      (perf::kSampleBranchStack,  FilterBranches, FilterAndMoveBranches),
  SampleField<&Sample::weight>(perf::kSampleWeight | perf::kSampleWeightStruct, kKeep, kKeep),
  SampleField<&Sample::data_src>      (perf::kSampleDataSrc,      kKeep,          kKeep),
  SampleField<&Sample::transaction>   (perf::kSampleTransaction,  kKeep,          kKeep),
  SampleField<&Sample::phys_addr>     (perf::kSamplePhysAddr,     kKeep,          kZero),
  SampleField<&Sample::cgroup>        (perf::kSampleCgroup,       kKeep,          kRemove),
  SampleField<&Sample::data_page_size>(perf::kSampleDataPageSize, kKeep,          kKeep),
  SampleField<&Sample::code_page_size>(perf::kSampleCodePageSize, kKeep,          kKeep),
  UnwrittenField                      (perf::kSampleRegsUser,     kRemove,        kRemove),
  UnwrittenField                      (perf::kSampleRegsIntr,     kRemove,        kRemove),
  UnwrittenField                      (perf::kSampleStackUser,    kRemove,        kRemove),
  UnwrittenField                      (perf::kSampleAux,          kRemove,        kRemove),
};

// DescribeLayout sets sample_type, read_format and branch_sample_type, whatever the policy.
constexpr AttrRow kAttrFields[] = {
  AttrField<&Attr::type, &Attr::config>(kKeep,        kKeep),
  AttrField<&Attr::sample_period>      (kKeep,        kKeep),
  AttrField<&Attr::flags>              (DescribeFlags, DescribeFlags),
  AttrField<&Attr::wakeup>             (kKeep,        kKeep),  // But see MarkReturnAddresses.
  AttrField<&Attr::bp_type>            (kKeep,        kKeep),
  AttrField<&Attr::config1>            (kKeep,        kZero),  // The configs can hold addresses.
  AttrField<&Attr::config2>            (kKeep,        KeepBreakpointLength),
  AttrField<&Attr::config3>            (kKeep,        kZero),
  AttrField<&Attr::clockid>            (kKeep,        kKeep),
  AttrField<&Attr::sample_max_stack>   (kKeep,        kKeep),
  AttrField<&Attr::sample_regs_user>   (kZero,        kZero),
  AttrField<&Attr::sample_regs_intr>   (kZero,        kZero),
  AttrField<&Attr::sample_stack_user>  (kZero,        kZero),
  AttrField<&Attr::aux_watermark>      (kZero,        kZero),
  AttrField<&Attr::aux_sample_size>    (kZero,        kZero),
  AttrField<&Attr::sig_data>           (kZero,        kZero),  // A word of the recorder's choosing.
};

constexpr FeatureRow kFeatures[] = {
  DerivedFeature(Feature::kBuildId),
  DerivedFeature(Feature::kSampleTime),
  HeaderFeature<Feature::kTracingData>   (KeepFormatsAndLists, KeepFormats),
  HeaderFeature<Feature::kEventDesc>     (kKeep,   DropAddressesFromEventNames),
  HeaderFeature<Feature::kCmdline>       (DropArguments, DropArguments),
  HeaderFeature<Feature::kHostname>      (kKeep,   ReplaceHostname),
  HeaderFeature<Feature::kOsRelease>     (kKeep,   KeepFirstTwoNumbers),
  HeaderFeature<Feature::kVersion>       (kKeep,   KeepFirstTwoNumbers),
  HeaderFeature<Feature::kArch>          (kKeep,   kKeep),
  HeaderFeature<Feature::kNrCpus>        (kKeep,   kKeep),
  HeaderFeature<Feature::kCpuDesc>       (kKeep,   kKeep),
  HeaderFeature<Feature::kCpuId>         (kKeep,   kKeep),
  HeaderFeature<Feature::kCpuTopology>   (kKeep,   kKeep),
  HeaderFeature<Feature::kHybridTopology>(kKeep,   kKeep),
  HeaderFeature<Feature::kCpuPmuCaps>    (kKeep,   kKeep),
  HeaderFeature<Feature::kBranchStack>   (kKeep,   kKeep),
  HeaderFeature<Feature::kGroupDesc>     (kKeep,   kKeep),
  HeaderFeature<Feature::kClockId>       (kKeep,   kKeep),
  HeaderFeature<Feature::kClockData>     (kKeep,   kRemove),
  HeaderFeature<Feature::kTotalMem>      (kKeep,   kRemove),  // These would fingerprint the machine.
  HeaderFeature<Feature::kNumaTopology>  (kKeep,   kRemove),
  HeaderFeature<Feature::kMemTopology>   (kKeep,   kRemove),
  HeaderFeature<Feature::kCache>         (kKeep,   kRemove),
  HeaderFeature<Feature::kPmuMappings>   (kKeep,   kRemove),
  HeaderFeature<Feature::kPmuCaps>       (kKeep,   kRemove),
  HeaderFeature<Feature::kAuxtrace>      (kRemove, kRemove),
  HeaderFeature<Feature::kBpfProgInfo>   (kRemove, kRemove),
  HeaderFeature<Feature::kBpfBtf>        (kRemove, kRemove),
  HeaderFeature<Feature::kCompressed>    (kRemove, kRemove),  // A view is one plain file.
  HeaderFeature<Feature::kDirFormat>     (kRemove, kRemove),
};

// clang-format on

// A second row for one subject would have no effect, or undo the first.
constexpr bool HasNoSubjectTwice(const auto& table) {
  return std::ranges::all_of(table, [&](const auto& row) {
    return std::ranges::count_if(
               table, [&](const auto& other) { return other.subject == row.subject; }) == 1;
  });
}
static_assert(HasNoSubjectTwice(kRecords) && HasNoSubjectTwice(kFeatures));

constexpr bool HasEachSampleBitOnce() {
  uint64_t sum = 0;
  uint64_t all = 0;
  const auto add = [&](const auto& row) {
    sum += row.subject;
    all |= row.subject;
  };
  std::ranges::for_each(kSampleIdFields, add);
  std::ranges::for_each(kSampleFields, add);
  return sum == all && all == perf::kSampleKnownBits;
}
static_assert(HasEachSampleBitOnce());

}  // namespace
}  // namespace rows

Fates::Fates(Policy policy) : policy_(policy) {
  const auto gather = [this](const auto& table, auto& rewrites) {
    for (const auto& row : table) {
      const auto& fate = row.Under(policy_);
      if (fate.stays) sample_bits_ |= row.subject;
      if (fate.stays && fate.rewrite == nullptr) unchanged_sample_bits_ |= row.subject;
      if (fate.rewrite != nullptr) rewrites.push_back(fate.rewrite);
    }
  };
  gather(rows::kSampleIdFields, sample_id_rewrites_);
  gather(rows::kSampleFields, sample_rewrites_);
}

RecordFate Fates::Of(perf::RecordType type) const {
  const auto* row = std::ranges::find(rows::kRecords, type, &rows::RecordRow::subject);
  return row == std::end(rows::kRecords) ? RecordFate() : row->Under(policy_);
}

bool Fates::Stays(perf::Feature feature) const {
  const auto* row = std::ranges::find(rows::kFeatures, feature, &rows::FeatureRow::subject);
  return row != std::end(rows::kFeatures) && row->Under(policy_) != nullptr;
}

perf::Attr Fates::ViewAttr(const perf::Attr& recorded, const ViewOptions& options) const {
  const AttrContext context{recorded, options, *this};
  perf::Attr view;
  DescribeLayout(context, view);
  for (const rows::AttrRow& row : rows::kAttrFields) {
    AttrRewrite* const rewrite = policy_ == Policy::kStandard ? row.standard : row.anonymous;
    if (rewrite != nullptr) rewrite(context, view);
  }
  return view;
}

void Fates::AddFeatures(const FeatureContext& context, perf::Metadata& view) const {
  for (const rows::FeatureRow& row : rows::kFeatures) {
    if (FeatureRewrite* const rewrite = row.Under(policy_)) rewrite(row.subject, context, view);
  }
}

}  // namespace unwindfs::sanitize
