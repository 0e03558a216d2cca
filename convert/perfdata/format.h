// The numbers of the perf.data format. They are spelled out here because recordings may come from
// a kernel newer than the headers that unwindfs is built with.
#pragma once

#include <cstdint>
#include <string_view>

namespace unwindfs::perf {

inline constexpr std::string_view kPerfMagic = "PERFILE2";
inline constexpr std::string_view kSwappedPerfMagic = "2ELIFREP";
inline constexpr std::string_view kOldPerfMagic = "PERFFILE";
inline constexpr uint64_t kFileHeaderSize = 104;
inline constexpr uint64_t kPipeHeaderSize = 16;
inline constexpr uint64_t kRecordHeaderSize = 8;  // u32 type, u16 misc, u16 size
inline constexpr uint64_t kMaxRecordSize = 0xfff8;
inline constexpr uint32_t kNoPid = UINT32_MAX;  // The pid of the kernel's mappings.

enum class RecordType : uint32_t {
  kMmap = 1,
  kLost,
  kComm,
  kExit,
  kThrottle,
  kUnthrottle,
  kFork,
  kRead,
  kSample,
  kMmap2,
  kAux,
  kItraceStart,
  kLostSamples,
  kSwitch,
  kSwitchCpuWide,
  kNamespaces,
  kKsymbol,
  kBpfEvent,
  kCgroup,
  kTextPoke,
  kAuxOutputHwId,
  kCallchainDeferred,
  // From here on they are written by perf, not by the kernel, and have no sample id.
  kAttr = 64,
  kEventType,
  kTracingData,
  kBuildId,
  kFinishedRound,
  kIdIndex,
  kAuxtraceInfo,
  kAuxtrace,
  kAuxtraceError,
  kThreadMap,
  kCpuMap,
  kStatConfig,
  kStat,
  kStatRound,
  kEventUpdate,
  kTimeConv,
  kFeature,
  kCompressed,
  kFinishedInit,
  kCompressed2,
  kBpfMetadata,
};

constexpr bool IsKernelRecord(RecordType type) { return type < RecordType::kAttr; }
constexpr bool IsKnownKernelRecord(RecordType type) {
  return type >= RecordType::kMmap && type <= RecordType::kCallchainDeferred;
}

enum class Feature : uint32_t {
  kTracingData = 1,
  kBuildId,
  kHostname,
  kOsRelease,
  kVersion,
  kArch,
  kNrCpus,
  kCpuDesc,
  kCpuId,
  kTotalMem,
  kCmdline,
  kEventDesc,
  kCpuTopology,
  kNumaTopology,
  kBranchStack,
  kPmuMappings,
  kGroupDesc,
  kAuxtrace,
  kStat,
  kCache,
  kSampleTime,
  kMemTopology,
  kClockId,
  kDirFormat,
  kBpfProgInfo,
  kBpfBtf,
  kCompressed,
  kCpuPmuCaps,
  kClockData,
  kHybridTopology,
  kPmuCaps,
};

// Bits of Attr::sample_type.
enum SampleBit : uint64_t {
  kSampleIp = 1 << 0,
  kSampleTid = 1 << 1,
  kSampleTime = 1 << 2,
  kSampleAddr = 1 << 3,
  kSampleRead = 1 << 4,
  kSampleCallchain = 1 << 5,
  kSampleId = 1 << 6,
  kSampleCpu = 1 << 7,
  kSamplePeriod = 1 << 8,
  kSampleStreamId = 1 << 9,
  kSampleRaw = 1 << 10,
  kSampleBranchStack = 1 << 11,
  kSampleRegsUser = 1 << 12,
  kSampleStackUser = 1 << 13,
  kSampleWeight = 1 << 14,
  kSampleDataSrc = 1 << 15,
  kSampleIdentifier = 1 << 16,
  kSampleTransaction = 1 << 17,
  kSampleRegsIntr = 1 << 18,
  kSamplePhysAddr = 1 << 19,
  kSampleAux = 1 << 20,
  kSampleCgroup = 1 << 21,
  kSampleDataPageSize = 1 << 22,
  kSampleCodePageSize = 1 << 23,
  kSampleWeightStruct = 1 << 24,
  kSampleKnownBits = (1 << 25) - 1,
};

// Bits of Attr::read_format.
enum ReadBit : uint64_t {
  kReadTimeEnabled = 1 << 0,
  kReadTimeRunning = 1 << 1,
  kReadId = 1 << 2,
  kReadGroup = 1 << 3,
  kReadLost = 1 << 4,
  kReadKnownBits = (1 << 5) - 1,
};

// The bits of Attr::branch_sample_type that matter here.
enum BranchBit : uint64_t {
  kBranchCallStack = 1 << 11,
  kBranchHwIndex = 1 << 17,
  kBranchCounters = 1 << 19,
  kBranchKnownBits = (1 << 20) - 1,
};

// The bits of Attr::flags that matter here.
enum AttrFlag : uint64_t {
  kAttrDisabled = 1ULL << 0,
  kAttrInherit = 1ULL << 1,
  kAttrFreq = 1ULL << 10,
  kAttrMmapData = 1ULL << 17,
  kAttrSampleIdAll = 1ULL << 18,
  kAttrExcludeCallchainKernel = 1ULL << 21,
  kAttrExcludeCallchainUser = 1ULL << 22,
  kAttrWriteBackward = 1ULL << 27,
  kAttrNamespaces = 1ULL << 28,
  kAttrAuxOutput = 1ULL << 31,
  kAttrCgroup = 1ULL << 32,
  kAttrTextPoke = 1ULL << 33,
  kAttrDeferCallchain = 1ULL << 38,
  kAttrDeferOutput = 1ULL << 39,
};

// Values of Attr::type. Larger ones are numbered at boot, and named in PMU_MAPPINGS.
enum EventType : uint32_t {
  kTypeHardware,
  kTypeSoftware,
  kTypeTracepoint,
  kTypeHwCache,
  kTypeRaw,
  kTypeBreakpoint,
};

// Bits of a record's `misc`. The high ones mean different things in different records.
enum MiscBit : uint16_t {
  kMiscCpuModeMask = 7,
  kMiscMmapData = 1 << 13,
  kMiscCommExec = 1 << 13,
  kMiscForkExec = 1 << 13,  // Made up by perf for a task that was already running.
  kMiscSwitchOut =
      1 << 13,  // Also of a sample that unwindfs took of a thread that it found blocked.
  kMiscMmapBuildId = 1 << 14,
  kMiscBuildIdSize = 1 << 15,
};

enum class CpuMode : uint16_t { kUnknown, kKernel, kUser, kHypervisor, kGuestKernel, kGuestUser };

constexpr CpuMode CpuModeOf(uint16_t misc) { return static_cast<CpuMode>(misc & kMiscCpuModeMask); }

// Callchain entries that are not frames, but say whose frames follow.
enum ContextMarker : uint64_t {
  kContextHypervisor = -32ULL,
  kContextKernel = -128ULL,
  kContextUser = -512ULL,
  kContextUserDeferred = -640ULL,  // Followed by a cookie, which is no address.
  kContextGuest = -2048ULL,
  kContextGuestKernel = -2176ULL,
  kContextGuestUser = -2560ULL,
};

constexpr bool IsContextMarker(uint64_t entry) { return entry >= -4095ULL; }

// The `abi` word before a block of registers.
enum RegsAbi : uint64_t { kAbiNone = 0, kAbi32 = 1, kAbi64 = 2, kAbiSimd = 4 };

}  // namespace unwindfs::perf
