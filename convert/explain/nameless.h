// Whether most of an answer has no name, and why.
#pragma once

#include <cstdint>
#include <string>

#include "convert/profile/profile.h"
#include "convert/profile/stack_rows.h"

namespace unwindfs::explain {

class NamelessShare {
 public:
  // Of the stacks that the profile has of one event.
  static NamelessShare Of(const profile::Profile& profile, size_t event);

  // It has no advice, until it takes that of one of its profiles.
  static NamelessShare Of(uint64_t weight, const profile::NamelessWeights& nameless);
  void TakeAdvice(const NamelessShare& other);
  bool lacks_advice() const { return Share() > 0.5 && advice_.empty(); }

  NamelessShare& operator+=(const NamelessShare& other);

  // One line, with the reason and the remedy. Empty unless over half of the weight has no name.
  std::string Warning() const;

 private:
  double Share() const;

  double weight_ = 0;
  double innermost_ = 0;  // Of the stacks whose innermost frame has no name.
  double by_frames_ = 0;  // Each stack counts for the share of its frames that have none.
  std::string advice_;    // On the profile that has the most such weight.
  double advised_weight_ = 0;
};

}  // namespace unwindfs::explain
