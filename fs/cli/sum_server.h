// Groups a table's inputs into hours and days, and keeps their sums for its worker.
//
// A sum's key is made of the stamps of its inputs, as this caller has just seen them. So it is
// found only by a question about exactly those files, in that state, by a caller who may read them
// all.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "convert/query/query.h"
#include "fs/cli/input_list.h"
#include "fs/cli/invocation.h"
#include "index/sums.h"

namespace unwindfs::cli {

// Whether the question can be answered from sums.
bool CanUseSums(const query::Query& query);

// Sets the query's days. Gives the place of each of their sums, by its number.
std::vector<index::SumPlace> PlanSums(query::Query& query, const std::vector<InputState>& states);

// Whatever goes wrong with the cache only makes the question slower.
class SumServer {
 public:
  // All must outlive it. Without `cache`, it opens the caller's own when it has a use for it.
  SumServer(const Invocation& invocation, const std::vector<index::SumPlace>& places,
            index::Cache* cache);

  // For job::Assignment::serve_sum.
  int Serve(uint32_t sum, query::SumAction action);
  // `has_listed_all` is false if some windows were left out.
  void Finish(bool has_listed_all);

 private:
  index::Cache* CacheFor(query::SumAction action);
  void Publish();
  void Note(const Result<>& result);

  const Invocation& invocation_;
  const std::vector<index::SumPlace>& places_;
  index::Cache* cache_;
  std::unique_ptr<index::Cache> own_cache_;
  bool is_usable_;
  bool has_published_ = false;
  bool has_warned_ = false;
  UniqueFd current_;
  std::map<uint32_t, index::StagedFile> being_written_;
  std::vector<index::Sums::NewSum> written_;
};

}  // namespace unwindfs::cli
