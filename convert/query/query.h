// A question about any number of profiles, and its answer. It reads only profiles:
// whoever asks resolves what is not a profile yet.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "convert/base/fields.h"
#include "convert/base/result.h"
#include "convert/perfdata/recording_files.h"
#include "convert/profile/amount.h"
#include "convert/profile/selection.h"
#include "convert/profile/top_table.h"
#include "convert/sanitize/policy.h"

namespace unwindfs::query {

struct Input {
  std::string name;
  int64_t modified_ns = 0;  // 0 for a pipe.
  bool is_base = false;
  bool is_listed = false;    // It was found in a directory, so it is skipped if it cannot be read.
  bool is_in_mount = false;  // To open it may be to convert it.
  std::optional<int64_t> start_ns;  // The time of day of its first sample, if its mount knows.
  std::optional<int64_t> named_ns;  // When it starts, if it has the name of a window.
  // Others of its directory were left out for their names, which is right only if its own is true.
  bool vouches_for_names = false;
};
UNWINDFS_FIELDS(Input, name, modified_ns, is_base, is_listed, is_in_mount, start_ns, named_ns,
                vouches_for_names)

// Inputs of one side that `top` adds up together. How they are grouped changes no answer.
struct Hour {
  std::vector<uint32_t> inputs;
  uint32_t sum = 0;  // By which QueryFiles::sum knows it.
};
UNWINDFS_FIELDS(Hour, inputs, sum)

struct Day {
  std::vector<Hour> hours;
  std::optional<uint32_t> sum;  // Nothing if the question is about only a part of it.
};
UNWINDFS_FIELDS(Day, hours, sum)

struct Query {
  std::vector<Input> inputs;
  profile::Selection selection;
  std::string event;
  std::string_view format;  // Empty for the table of `top`.
  profile::TopQuestion top;
  bool has_base = false;
  bool as_shares = false;
  bool resolves_all = false;  // Even a profile must be resolved, to meet a policy or a filter.
  // A selection that is saved is made first, by the real pids and names, and then comes to this.
  std::optional<sanitize::ViewOptions> saved_as;
  profile::Selection base_selection;  // It differs from the other in its times, if at all.
  bool base_is_inputs = false;        // So only those times tell the two apart.
  std::vector<Day> days;

  const profile::Selection& SelectionOf(bool is_base) const {
    return is_base ? base_selection : selection;
  }
};
UNWINDFS_FIELDS(Query, inputs, selection, event, format, top, has_base, as_shares, resolves_all,
                saved_as, base_selection, base_is_inputs, days)

// What there is in the inputs of which a selection left nothing.
struct Contents {
  std::optional<int64_t> first_ns;  // Times of day.
  std::optional<int64_t> last_ns;
  std::vector<std::string> tasks;  // The busiest: "redis-server (pid 812)".
  std::vector<std::string> events;
  std::vector<std::string> hosts;
  std::vector<std::string> cgroups;
};
UNWINDFS_FIELDS(Contents, first_ns, last_ns, tasks, events, hosts, cgroups)

// The inputs, or their base.
struct Side {
  uint64_t profiles = 0;  // That were read.
  uint64_t samples = 0;
  uint64_t weight = 0;
  std::optional<Contents> unselected;  // Set if the selection is empty. There is no output then.
};
UNWINDFS_FIELDS(Side, profiles, samples, weight, unselected)

struct InputFailure {
  uint32_t input = 0;
  std::string message;  // Empty if whoever opens the inputs knows why.
};
UNWINDFS_FIELDS(InputFailure, input, message)

struct Outcome {
  std::vector<InputFailure> failures;
  bool is_answered = false;
  bool has_too_many = false;  // The format is of one profile, and the inputs hold several.
  std::optional<uint32_t> first_profile;  // An input that was a profile already.
  Side now;
  Side base;
  std::string event;
  profile::Unit unit = profile::Unit::kCount;
  std::string loss;      // What the kernel lost while recording, as a phrase.
  std::string nameless;  // If most of the weight has no name: why, and the remedy.
  profile::TopTable table;
  // How many of the profiles do not say where they ran.
  uint64_t without_host = 0;
  uint64_t without_cgroups = 0;
  bool names_mislead = false;  // See Input::vouches_for_names. Nothing else has been done.
};
UNWINDFS_FIELDS(Outcome, failures, is_answered, has_too_many, first_profile, now, base, event, unit,
                loss, nameless, table, without_host, without_cgroups, names_mislead)

// What the base's weights are multiplied by, to compare shares and not amounts.
double ShareFactor(const Outcome& outcome);

enum class SumAction : uint8_t {
  kOpen,    // Gives the file that was kept for these very inputs.
  kCreate,  // Gives an empty one.
  kKeep,    // That is whole now.
};

struct QueryFiles {
  // An input as it is, or the profile that resolving it gives. No main file if that cannot be had.
  // Any thread may call it.
  std::function<perf::RecordingFiles(uint32_t input, bool resolved)> open;
  int output_fd = -1;
  unsigned threads = 1;
  // The sums of an hour or a day. Any action may give no file. Any thread may call it.
  std::function<UniqueFd(uint32_t sum, SumAction)> sum;
};

// A recording counts once on each side, by the best of its profiles there. An input that cannot be
// read is part of the outcome, and not an error.
Result<Outcome> Answer(const Query& query, const QueryFiles& files);

}  // namespace unwindfs::query
