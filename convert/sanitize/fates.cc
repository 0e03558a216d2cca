#include "convert/sanitize/fates.h"

#include <span>

namespace unwindfs::sanitize {
namespace {

template <typename Subject>
struct Row {
  Subject subject;
  Fate standard;
  Fate anonymous;
};

constexpr Fate kKeep = Fate::kKeep;
constexpr Fate kRewrite = Fate::kRewrite;
constexpr Fate kZero = Fate::kZero;
constexpr Fate kRemove = Fate::kRemove;

// clang-format off

// Under anonymous, every record's pids, event ids, times and addresses are moved: see Disguise.
constexpr Row<perf::RecordType> kRecordFates[] = {
  //                               standard  anonymous
  {perf::RecordType::kSample,            kRewrite, kRewrite},  // Field by field, below.
  {perf::RecordType::kMmap,              kRewrite, kRewrite},  // Executable ones; under standard, also
  {perf::RecordType::kMmap2,             kRewrite, kRewrite},  // those that a sample's address is in.
  {perf::RecordType::kComm,              kKeep,    kRewrite},
  {perf::RecordType::kFork,              kKeep,    kRewrite},
  {perf::RecordType::kExit,              kKeep,    kRewrite},
  {perf::RecordType::kKsymbol,           kKeep,    kRewrite},
  {perf::RecordType::kLost,              kKeep,    kRewrite},
  {perf::RecordType::kLostSamples,       kKeep,    kRewrite},
  {perf::RecordType::kThrottle,          kKeep,    kRewrite},
  {perf::RecordType::kUnthrottle,        kKeep,    kRewrite},
  {perf::RecordType::kRead,              kKeep,    kRewrite},
  {perf::RecordType::kSwitch,            kKeep,    kRewrite},
  {perf::RecordType::kSwitchCpuWide,     kKeep,    kRewrite},
  {perf::RecordType::kNamespaces,        kKeep,    kRemove},
  {perf::RecordType::kCgroup,            kKeep,    kRemove},
  {perf::RecordType::kCallchainDeferred, kRewrite, kRewrite},  // Into the callchains of its samples.
  {perf::RecordType::kBuildId,           kRewrite, kRewrite},  // Into the table of build ids.
  {perf::RecordType::kTextPoke,          kRemove,  kRemove},   // Code.
  {perf::RecordType::kBpfEvent,          kRemove,  kRemove},
  {perf::RecordType::kBpfMetadata,       kRemove,  kRemove},
  {perf::RecordType::kAux,               kRemove,  kRemove},   // Hardware traces, and their plumbing.
  {perf::RecordType::kAuxOutputHwId,     kRemove,  kRemove},
  {perf::RecordType::kItraceStart,       kRemove,  kRemove},
  {perf::RecordType::kAuxtrace,          kRemove,  kRemove},
  {perf::RecordType::kAuxtraceInfo,      kRemove,  kRemove},
  {perf::RecordType::kAuxtraceError,     kRemove,  kRemove},
  {perf::RecordType::kIdIndex,           kRemove,  kRemove},
  {perf::RecordType::kTimeConv,          kRemove,  kRemove},
  {perf::RecordType::kThreadMap,         kRemove,  kRemove},   // Only `perf stat` needs these.
  {perf::RecordType::kCpuMap,            kRemove,  kRemove},
  {perf::RecordType::kEventUpdate,       kRemove,  kRemove},
  {perf::RecordType::kStatConfig,        kRemove,  kRemove},
  {perf::RecordType::kStat,              kRemove,  kRemove},
  {perf::RecordType::kStatRound,         kRemove,  kRemove},
  {perf::RecordType::kFinishedInit,      kRemove,  kRemove},   // An older perf refuses it.
};

constexpr Row<perf::SampleBit> kSampleFates[] = {
  {perf::kSampleIp,           kKeep,    kRewrite},
  {perf::kSampleTid,          kKeep,    kRewrite},
  {perf::kSampleTime,         kKeep,    kRewrite},
  {perf::kSampleAddr,         kKeep,    kZero},
  {perf::kSampleRead,         kKeep,    kRewrite},
  {perf::kSampleCallchain,    kRewrite, kRewrite},  // Unwound, cut where it leaves code, and filtered.
  {perf::kSampleId,           kKeep,    kRewrite},
  {perf::kSampleIdentifier,   kKeep,    kRewrite},
  {perf::kSampleStreamId,     kKeep,    kRewrite},
  {perf::kSampleCpu,          kKeep,    kKeep},
  {perf::kSamplePeriod,       kKeep,    kKeep},
  {perf::kSampleRaw,          kRewrite, kRewrite},  // See payload.h.
  {perf::kSampleBranchStack,  kKeep,    kRewrite},
  {perf::kSampleRegsUser,     kRemove,  kRemove},
  {perf::kSampleRegsIntr,     kRemove,  kRemove},
  {perf::kSampleStackUser,    kRemove,  kRemove},
  {perf::kSampleAux,          kRemove,  kRemove},
  {perf::kSampleWeight,       kKeep,    kKeep},
  {perf::kSampleWeightStruct, kKeep,    kKeep},
  {perf::kSampleDataSrc,      kKeep,    kKeep},
  {perf::kSampleTransaction,  kKeep,    kKeep},
  {perf::kSamplePhysAddr,     kKeep,    kZero},
  {perf::kSampleCgroup,       kKeep,    kRemove},
  {perf::kSampleDataPageSize, kKeep,    kKeep},
  {perf::kSampleCodePageSize, kKeep,    kKeep},
};

constexpr Row<AttrField> kAttrFates[] = {
  {AttrField::kTypeAndConfig,  kKeep,    kKeep},
  {AttrField::kPeriod,         kKeep,    kKeep},
  {AttrField::kLayout,         kRewrite, kRewrite},  // To match the view's samples.
  {AttrField::kFlags,          kRewrite, kRewrite},  // To tell the truth about the view.
  {AttrField::kWakeup,         kKeep,    kKeep},
  {AttrField::kBreakpointType, kKeep,    kKeep},
  {AttrField::kConfig1,        kKeep,    kZero},     // These can hold addresses. A breakpoint's
  {AttrField::kConfig2,        kKeep,    kZero},     // length, in config2, stays.
  {AttrField::kConfig3,        kKeep,    kZero},
  {AttrField::kRegisterMasks,  kZero,    kZero},
  {AttrField::kStackSize,      kZero,    kZero},
  {AttrField::kClock,          kKeep,    kKeep},
  {AttrField::kMaxStack,       kKeep,    kKeep},
  {AttrField::kAuxSizes,       kZero,    kZero},
  {AttrField::kSignalData,     kZero,    kZero},     // A word of the recorder's choosing.
};

constexpr Row<perf::Feature> kFeatureFates[] = {
  {perf::Feature::kTracingData,    kRewrite, kRewrite},  // The formats; under standard, its lists too.
  {perf::Feature::kBuildId,        kRewrite, kRewrite},  // Of the files that the view maps.
  {perf::Feature::kEventDesc,      kRewrite, kRewrite},  // The view's attrs and event names.
  {perf::Feature::kSampleTime,     kRewrite, kRewrite},  // Of the view's samples.
  {perf::Feature::kCmdline,        kRewrite, kRewrite},  // "perf record".
  {perf::Feature::kHostname,       kKeep,    kRewrite},  // "anonymous".
  {perf::Feature::kOsRelease,      kKeep,    kRewrite},  // Its first two numbers.
  {perf::Feature::kVersion,        kKeep,    kRewrite},  // Likewise.
  {perf::Feature::kArch,           kKeep,    kKeep},
  {perf::Feature::kNrCpus,         kKeep,    kKeep},
  {perf::Feature::kCpuDesc,        kKeep,    kKeep},
  {perf::Feature::kCpuId,          kKeep,    kKeep},
  {perf::Feature::kCpuTopology,    kKeep,    kKeep},
  {perf::Feature::kHybridTopology, kKeep,    kKeep},
  {perf::Feature::kCpuPmuCaps,     kKeep,    kKeep},
  {perf::Feature::kBranchStack,    kKeep,    kKeep},
  {perf::Feature::kGroupDesc,      kKeep,    kKeep},
  {perf::Feature::kClockId,        kKeep,    kKeep},
  {perf::Feature::kClockData,      kKeep,    kRemove},
  {perf::Feature::kTotalMem,       kKeep,    kRemove},   // These would fingerprint the machine.
  {perf::Feature::kNumaTopology,   kKeep,    kRemove},
  {perf::Feature::kMemTopology,    kKeep,    kRemove},
  {perf::Feature::kCache,          kKeep,    kRemove},
  {perf::Feature::kPmuMappings,    kKeep,    kRemove},
  {perf::Feature::kPmuCaps,        kKeep,    kRemove},
  {perf::Feature::kAuxtrace,       kRemove,  kRemove},
  {perf::Feature::kBpfProgInfo,    kRemove,  kRemove},
  {perf::Feature::kBpfBtf,         kRemove,  kRemove},
  {perf::Feature::kCompressed,     kRemove,  kRemove},   // A view is one plain file.
  {perf::Feature::kDirFormat,      kRemove,  kRemove},
};

// clang-format on

template <typename Subject>
Fate LookUp(std::span<const Row<Subject>> rows, Subject subject, Policy policy) {
  for (const Row<Subject>& row : rows) {
    if (row.subject == subject) return policy == Policy::kStandard ? row.standard : row.anonymous;
  }
  return kRemove;
}

}  // namespace

Fate Fates::Of(perf::RecordType type) const {
  return LookUp<perf::RecordType>(kRecordFates, type, policy_);
}
Fate Fates::Of(perf::SampleBit field) const {
  return LookUp<perf::SampleBit>(kSampleFates, field, policy_);
}
Fate Fates::Of(AttrField field) const { return LookUp<AttrField>(kAttrFates, field, policy_); }
Fate Fates::Of(perf::Feature feature) const {
  return LookUp<perf::Feature>(kFeatureFates, feature, policy_);
}

uint64_t Fates::SampleBits(Fate fate) const {
  uint64_t bits = 0;
  for (const Row<perf::SampleBit>& row : kSampleFates) {
    if (Of(row.subject) == fate) bits |= row.subject;
  }
  return bits;
}

}  // namespace unwindfs::sanitize
