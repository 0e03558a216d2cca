// Opens one input of a query as a profile, by the shortest way, unless its time rules it out.
#pragma once

#include <optional>

#include "convert/profile/selection.h"
#include "convert/query/query.h"

namespace unwindfs::query {

struct OpenedInput {
  profile::SampleTimes times;
  std::optional<profile::Profile> profile;  // Nothing if it is outside the selection's time.
  bool was_profile = false;                 // The input itself was no recording.
  bool is_self_contained = false;  // The profile depends on nothing but the input's own file.
};

// Whether its mount's listing puts it outside the selection's time. To open it might convert it.
bool MustStayUnopened(const Input& input, const profile::Selection& selection);

// An error with an empty message is one that QueryFiles::open met.
Result<OpenedInput> OpenInput(const Query& query, const profile::Selection& selection,
                              const QueryFiles& files, uint32_t index);

// The event of an input that is added to those of others. Of a window it is by default the first,
// even with no samples, since a stretch in which every thread waited is still of the same
// recording.
Result<size_t> ChooseAddedEvent(const Query& query, uint32_t index,
                                const profile::Profile& profile);

// Whether an input that vouches for names does not start when its name says.
bool DoNamesMislead(const Query& query, const QueryFiles& files);

}  // namespace unwindfs::query
