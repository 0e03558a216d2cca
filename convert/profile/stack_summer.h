// Adds stacks to a profile, so that each distinct one is there once.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <span>

#include "convert/profile/profile.h"

namespace unwindfs::profile {

class StackSummer {
 public:
  explicit StackSummer(Profile& profile) : profile_(profile), stacks_(0, Hash(), Equal{&profile}) {}

  // `frames` takes the place of the stack's `depth` and `first_frame`. Gives its index.
  uint32_t Add(StackTotals stack, std::span<const LocationId> frames);

 private:
  struct Key {
    uint64_t hash;
    size_t index;
  };
  struct Hash {
    size_t operator()(const Key& key) const { return key.hash; }
  };
  struct Equal {
    const Profile* profile;
    bool operator()(const Key& left, const Key& right) const;
  };

  Profile& profile_;
  absl::flat_hash_set<Key, Hash, Equal> stacks_;
};

}  // namespace unwindfs::profile
