#include "convert/sanitize/fates.h"

#include <span>

namespace unwindfs {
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
constexpr Row<RecordType> kRecordFates[] = {
  //                               standard  anonymous
  {RecordType::kSample,            kRewrite, kRewrite},  // Field by field, below.
  {RecordType::kMmap,              kRewrite, kRewrite},  // Executable ones; under standard, also
  {RecordType::kMmap2,             kRewrite, kRewrite},  // those that a sample's address is in.
  {RecordType::kComm,              kKeep,    kRewrite},
  {RecordType::kFork,              kKeep,    kRewrite},
  {RecordType::kExit,              kKeep,    kRewrite},
  {RecordType::kKsymbol,           kKeep,    kRewrite},
  {RecordType::kLost,              kKeep,    kRewrite},
  {RecordType::kLostSamples,       kKeep,    kRewrite},
  {RecordType::kThrottle,          kKeep,    kRewrite},
  {RecordType::kUnthrottle,        kKeep,    kRewrite},
  {RecordType::kRead,              kKeep,    kRewrite},
  {RecordType::kSwitch,            kKeep,    kRewrite},
  {RecordType::kSwitchCpuWide,     kKeep,    kRewrite},
  {RecordType::kNamespaces,        kKeep,    kRemove},
  {RecordType::kCgroup,            kKeep,    kRemove},
  {RecordType::kCallchainDeferred, kRewrite, kRewrite},  // Into the callchains of its samples.
  {RecordType::kBuildId,           kRewrite, kRewrite},  // Into the table of build ids.
  {RecordType::kTextPoke,          kRemove,  kRemove},   // Code.
  {RecordType::kBpfEvent,          kRemove,  kRemove},
  {RecordType::kBpfMetadata,       kRemove,  kRemove},
  {RecordType::kAux,               kRemove,  kRemove},   // Hardware traces, and their plumbing.
  {RecordType::kAuxOutputHwId,     kRemove,  kRemove},
  {RecordType::kItraceStart,       kRemove,  kRemove},
  {RecordType::kAuxtrace,          kRemove,  kRemove},
  {RecordType::kAuxtraceInfo,      kRemove,  kRemove},
  {RecordType::kAuxtraceError,     kRemove,  kRemove},
  {RecordType::kIdIndex,           kRemove,  kRemove},
  {RecordType::kTimeConv,          kRemove,  kRemove},
  {RecordType::kThreadMap,         kRemove,  kRemove},   // Only `perf stat` needs these.
  {RecordType::kCpuMap,            kRemove,  kRemove},
  {RecordType::kEventUpdate,       kRemove,  kRemove},
  {RecordType::kStatConfig,        kRemove,  kRemove},
  {RecordType::kStat,              kRemove,  kRemove},
  {RecordType::kStatRound,         kRemove,  kRemove},
  {RecordType::kFinishedInit,      kRemove,  kRemove},   // An older perf refuses it.
};

constexpr Row<SampleBit> kSampleFates[] = {
  {kSampleIp,           kKeep,    kRewrite},
  {kSampleTid,          kKeep,    kRewrite},
  {kSampleTime,         kKeep,    kRewrite},
  {kSampleAddr,         kKeep,    kZero},
  {kSampleRead,         kKeep,    kRewrite},
  {kSampleCallchain,    kRewrite, kRewrite},  // Unwound, cut where it leaves code, and filtered.
  {kSampleId,           kKeep,    kRewrite},
  {kSampleIdentifier,   kKeep,    kRewrite},
  {kSampleStreamId,     kKeep,    kRewrite},
  {kSampleCpu,          kKeep,    kKeep},
  {kSamplePeriod,       kKeep,    kKeep},
  {kSampleRaw,          kRewrite, kRewrite},  // See payload.h.
  {kSampleBranchStack,  kKeep,    kRewrite},
  {kSampleRegsUser,     kRemove,  kRemove},
  {kSampleRegsIntr,     kRemove,  kRemove},
  {kSampleStackUser,    kRemove,  kRemove},
  {kSampleAux,          kRemove,  kRemove},
  {kSampleWeight,       kKeep,    kKeep},
  {kSampleWeightStruct, kKeep,    kKeep},
  {kSampleDataSrc,      kKeep,    kKeep},
  {kSampleTransaction,  kKeep,    kKeep},
  {kSamplePhysAddr,     kKeep,    kZero},
  {kSampleCgroup,       kKeep,    kRemove},
  {kSampleDataPageSize, kKeep,    kKeep},
  {kSampleCodePageSize, kKeep,    kKeep},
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

constexpr Row<Feature> kFeatureFates[] = {
  {Feature::kTracingData,    kRewrite, kRewrite},  // The formats; under standard, its lists too.
  {Feature::kBuildId,        kRewrite, kRewrite},  // Of the files that the view maps.
  {Feature::kEventDesc,      kRewrite, kRewrite},  // The view's attrs and event names.
  {Feature::kSampleTime,     kRewrite, kRewrite},  // Of the view's samples.
  {Feature::kCmdline,        kRewrite, kRewrite},  // "perf record".
  {Feature::kHostname,       kKeep,    kRewrite},  // "anonymous".
  {Feature::kOsRelease,      kKeep,    kRewrite},  // Its first two numbers.
  {Feature::kVersion,        kKeep,    kRewrite},  // Likewise.
  {Feature::kArch,           kKeep,    kKeep},
  {Feature::kNrCpus,         kKeep,    kKeep},
  {Feature::kCpuDesc,        kKeep,    kKeep},
  {Feature::kCpuId,          kKeep,    kKeep},
  {Feature::kCpuTopology,    kKeep,    kKeep},
  {Feature::kHybridTopology, kKeep,    kKeep},
  {Feature::kCpuPmuCaps,     kKeep,    kKeep},
  {Feature::kBranchStack,    kKeep,    kKeep},
  {Feature::kGroupDesc,      kKeep,    kKeep},
  {Feature::kClockId,        kKeep,    kKeep},
  {Feature::kClockData,      kKeep,    kRemove},
  {Feature::kTotalMem,       kKeep,    kRemove},   // These would fingerprint the machine.
  {Feature::kNumaTopology,   kKeep,    kRemove},
  {Feature::kMemTopology,    kKeep,    kRemove},
  {Feature::kCache,          kKeep,    kRemove},
  {Feature::kPmuMappings,    kKeep,    kRemove},
  {Feature::kPmuCaps,        kKeep,    kRemove},
  {Feature::kAuxtrace,       kRemove,  kRemove},
  {Feature::kBpfProgInfo,    kRemove,  kRemove},
  {Feature::kBpfBtf,         kRemove,  kRemove},
  {Feature::kCompressed,     kRemove,  kRemove},   // A view is one plain file.
  {Feature::kDirFormat,      kRemove,  kRemove},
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

Fate Fates::Of(RecordType type) const { return LookUp<RecordType>(kRecordFates, type, policy_); }
Fate Fates::Of(SampleBit field) const { return LookUp<SampleBit>(kSampleFates, field, policy_); }
Fate Fates::Of(AttrField field) const { return LookUp<AttrField>(kAttrFates, field, policy_); }
Fate Fates::Of(Feature feature) const { return LookUp<Feature>(kFeatureFates, feature, policy_); }

uint64_t Fates::SampleBits(Fate fate) const {
  uint64_t bits = 0;
  for (const Row<SampleBit>& row : kSampleFates) {
    if (Of(row.subject) == fate) bits |= row.subject;
  }
  return bits;
}

}  // namespace unwindfs
