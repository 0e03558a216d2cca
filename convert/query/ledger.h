// Sees to it that a recording counts once, whatever names, links, copies and forms of it are among
// the inputs. Inputs are offered as they are read, so one that has been counted may turn out to be
// a poorer copy of a later one. The count must then begin again. So too for a profile that was
// joined from windows, and those windows.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "convert/profile/profile_id.h"
#include "convert/profile/worth.h"

namespace unwindfs::query {

class Ledger {
 public:
  // False if it adds nothing to those before it.
  bool Offer(uint32_t input, bool is_base, const profile::ProfileId& id, profile::Worth worth);

  // Ends the offers. False if the count must begin again.
  bool Close();

  // The inputs that count of each recording, or window, of which several hold a part.
  std::vector<std::vector<uint32_t>> Splits() const;

  size_t recordings() const { return counted_.size(); }
  void BeginAgain();
  // Whether it has been found to add nothing. That outlasts BeginAgain.
  bool IsSpare(uint32_t input) const { return spare_.contains(input); }

 private:
  struct Counted {
    uint32_t input = 0;
    uint64_t selection = 0;
    profile::Worth worth;
    std::vector<profile::WindowId> windows;  // If it was joined from some.
  };
  // By side and shape, for each window that a joined profile has: who holds it, and which
  // selection.
  using Holders = std::map<std::pair<bool, uint64_t>, std::vector<std::pair<uint32_t, uint64_t>>>;

  Holders HoldersOfWindows() const;
  std::vector<Counted>& PartsOf(bool is_base, const profile::ProfileId& id);

  // By side, shape and origin: the whole recording, or selections of it.
  std::map<std::tuple<bool, uint64_t, uint64_t>, std::vector<Counted>> counted_;
  std::set<uint32_t> spare_;
  bool must_begin_again_ = false;
};

}  // namespace unwindfs::query
