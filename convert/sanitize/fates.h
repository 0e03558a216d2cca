// Applies the one table, in fates.cc, that decides what becomes of every record, sample field, attr
// field and header feature. Whatever has no row is removed.
#pragma once

#include <cstdint>
#include <vector>

#include "convert/perfdata/sample.h"
#include "convert/sanitize/header_rewrites.h"
#include "convert/sanitize/policy.h"
#include "convert/sanitize/record_writers.h"
#include "convert/sanitize/sample_rewrites.h"

namespace unwindfs::sanitize {

struct RecordFate {
  RecordWriter* write = nullptr;  // Null when the record is removed.
  bool rewrites = false;
};

class Fates {
 public:
  explicit Fates(Policy policy);

  RecordFate Of(perf::RecordType type) const;
  bool Stays(perf::Feature feature) const;
  // The bits of sample_type that a view may have.
  uint64_t sample_bits() const { return sample_bits_; }
  // Whether the view has the field with its recorded value.
  bool Keeps(perf::SampleBit field) const { return (unchanged_sample_bits_ & field) != 0; }

  void Apply(perf::SampleId& id, Anonymizer& anonymizer) const {
    for (SampleIdRewrite* rewrite : sample_id_rewrites_) rewrite(id, anonymizer);
  }
  void Apply(perf::Sample& sample, SampleContext& context) const {
    Apply(sample, context.anonymizer);
    for (SampleRewrite* rewrite : sample_rewrites_) rewrite(sample, context);
  }
  perf::Attr ViewAttr(const perf::Attr& recorded, const ViewOptions& options) const;
  // `view` already has its events' attrs.
  void AddFeatures(const FeatureContext& context, perf::Metadata& view) const;

 private:
  Policy policy_;
  uint64_t sample_bits_ = 0;
  uint64_t unchanged_sample_bits_ = 0;
  std::vector<SampleIdRewrite*> sample_id_rewrites_;
  std::vector<SampleRewrite*> sample_rewrites_;
};

}  // namespace unwindfs::sanitize
