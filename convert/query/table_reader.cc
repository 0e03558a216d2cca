#include "convert/query/table_reader.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include <memory>
#include "convert/query/crew.h"
#include "convert/query/sum_file.h"

namespace unwindfs::query {
namespace {

// Sums that would take more memory are not kept, and the next smaller ones answer.
constexpr size_t kMaxPileBytes = 160 << 20;
constexpr size_t kDaysMadeAtOnce = 2;
constexpr size_t kDaysReadAtOnce = 4;

using Builder = std::unique_ptr<profile::StackSumsBuilder>;

// The sums of an hour or a day, while threads add to them.
struct Pile {
  Builder builder;
  std::mutex mutex;
  bool is_whole = true;
  bool is_too_large = false;
};

std::vector<uint32_t> InputsOf(const Day& day) {
  std::vector<uint32_t> inputs;
  for (const Hour& hour : day.hours)
    inputs.insert(inputs.end(), hour.inputs.begin(), hour.inputs.end());
  return inputs;
}

class TableReader {
 public:
  TableReader(const Query& query, const QueryFiles& files, const Ledger& ledger, int64_t step_ns)
      : query_(query),
        files_(files),
        ledger_(ledger),
        is_by_time_(query.top.grouping == profile::Grouping::kTime),
        step_ns_(is_by_time_ ? step_ns : 0),
        crew_(files.threads) {
    reading_.inputs.resize(query.inputs.size());
  }

  Result<TableReading> Read() && {
    std::vector<bool> is_in_a_day(query_.inputs.size());
    for (const Day& day : query_.days) {
      for (const uint32_t input : InputsOf(day)) is_in_a_day[input] = true;
    }
    std::vector<uint32_t> loose;
    for (uint32_t input = 0; input < is_in_a_day.size(); ++input) {
      if (!is_in_a_day[input]) loose.push_back(input);
    }
    ReadEachAlone(loose);

    std::vector<const Day*> missing;
    crew_.ForEach(
        query_.days.size(),
        [&](size_t index) {
          const Day& day = query_.days[index];
          const Stored stored = day.sum
                                    ? UseStored(*day.sum, InputsOf(day), profile::kDayNs, nullptr)
                                    : Stored::kUnfit;
          if (stored == Stored::kUnfit) ReadHours(day, nullptr);
          const std::lock_guard lock(mutex_);
          if (stored == Stored::kMissing) missing.push_back(&day);
        },
        kDaysReadAtOnce);
    std::ranges::sort(missing);
    crew_.ForEach(
        missing.size(), [&](size_t index) { MakeDay(*missing[index]); }, kDaysMadeAtOnce);
    if (error_) return Failure(*error_);
    return std::move(reading_);
  }

 private:
  enum class Stored { kUsed, kUnfit, kMissing };

  bool HasStepsOf(int64_t length_ns) const { return step_ns_ % length_ns == 0; }
  bool IsBase(const std::vector<uint32_t>& inputs) const {
    return query_.inputs[inputs[0]].is_base;
  }

  Stored UseStored(uint32_t sum, const std::vector<uint32_t>& inputs, int64_t length_ns,
                   Pile* day) {
    const auto is_spare = [this](uint32_t input) { return ledger_.IsSpare(input); };
    if (!HasStepsOf(length_ns) || std::ranges::any_of(inputs, is_spare)) return Stored::kUnfit;
    const UniqueFd file = files_.sum(sum, SumAction::kOpen);
    Result<std::vector<Summand>> summands = ReadSummands(file.get());
    if (!summands) return Stored::kMissing;
    if (summands->size() != inputs.size()) return Stored::kUnfit;

    const profile::Selection& selection = query_.SelectionOf(IsBase(inputs));
    std::vector<uint32_t> unsummed;
    bool is_within = true;
    bool is_outside = true;
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Summand& summand = (*summands)[index];
      if (!summand.is_summed) unsummed.push_back(inputs[index]);
      is_within &= !summand.is_summed || summand.IsWithin(selection);
      is_outside &= !summand.is_summed || !summand.span.MayOverlap(selection);
    }
    if (is_within) {
      const Result<profile::StackSums> sums = ReadStackSums(file.get());
      if (!sums) return Stored::kMissing;
      AddHour(*sums, IsBase(inputs), day);
      for (size_t index = 0; index < inputs.size(); ++index) {
        Summand& summand = (*summands)[index];
        if (summand.is_summed) reading_.inputs[inputs[index]].summand = std::move(summand);
      }
    } else if (is_outside) {
      NoteGap(day);
    } else {
      return Stored::kUnfit;
    }
    ReadEachAlone(unsummed);
    return Stored::kUsed;
  }

  void MakeDay(const Day& day) {
    const std::vector<uint32_t> inputs = InputsOf(day);
    Pile pile{Borrow()};
    ReadHours(day, &pile);
    const profile::StackSums sums = GiveBack(std::move(pile.builder));
    AddRows(sums, IsBase(inputs));
    if (pile.is_too_large) {
      Keep(*day.sum, {}, sums);  // Sums of nothing, so that it is not tried again.
    } else if (pile.is_whole) {
      Keep(*day.sum, inputs, sums);
    }
  }

  void ReadHours(const Day& day, Pile* pile) {
    crew_.ForEach(day.hours.size(), [&](size_t index) {
      const Hour& hour = day.hours[index];
      if (UseStored(hour.sum, hour.inputs, profile::kHourNs, pile) != Stored::kUsed) {
        MakeHour(hour, pile);
      }
    });
  }

  void MakeHour(const Hour& hour, Pile* day) {
    Pile pile{Borrow()};
    pile.is_whole = HasStepsOf(profile::kHourNs);
    crew_.ForEach(hour.inputs.size(), [&](size_t index) { AddToHour(hour.inputs[index], pile); });
    const profile::StackSums sums = GiveBack(std::move(pile.builder));
    AddHour(sums, IsBase(hour.inputs), day);
    if (pile.is_whole) {
      Keep(hour.sum, hour.inputs, sums);
    } else {
      NoteGap(day);
    }
  }

  void AddToHour(uint32_t input, Pile& pile) {
    const bool is_hourly = HasStepsOf(profile::kHourNs);
    std::optional<ReadInput> read = ReadOne(input, is_hourly ? profile::kHourNs : step_ns_);
    if (read && !read->summand.is_summed) return AddAlone(input, *read);
    const std::lock_guard lock(pile.mutex);
    // What cannot be read is tried again by every question.
    pile.is_whole &= read ? read->is_whole : reading_.inputs[input].failure.has_value();
    if (!read) return;
    const std::optional<int64_t> step_ns = is_hourly ? profile::kHourNs : StepFor(read->summand);
    if (step_ns) pile.builder->Add(read->profile, read->event, read->times, *step_ns);
    EmptyIfTooLarge(pile, query_.inputs[input].is_base);
  }

  // The rows of a day that is being made are counted once, and not for each of its hours.
  void AddHour(const profile::StackSums& hour, bool is_base, Pile* day) {
    if (day != nullptr) {
      const std::lock_guard lock(day->mutex);
      if (!day->is_too_large) {
        day->builder->Add(hour, profile::kDayNs);
        return EmptyIfTooLarge(*day, is_base);
      }
    }
    AddRows(hour, is_base);
  }

  void EmptyIfTooLarge(Pile& pile, bool is_base) {
    if (pile.builder->bytes() <= kMaxPileBytes) return;
    pile.is_whole = false;
    pile.is_too_large = true;
    AddRows(pile.builder->Take(), is_base);
  }

  static void NoteGap(Pile* day) {
    if (day == nullptr) return;
    const std::lock_guard lock(day->mutex);
    day->is_whole = false;
  }

  Builder Borrow() {
    const std::lock_guard lock(idle_mutex_);
    if (idle_.empty()) return std::make_unique<profile::StackSumsBuilder>();
    Builder builder = std::move(idle_.back());
    idle_.pop_back();
    return builder;
  }

  profile::StackSums GiveBack(Builder builder) {
    profile::StackSums sums = builder->Take();
    const std::lock_guard lock(idle_mutex_);
    idle_.push_back(std::move(builder));
    return sums;
  }

  void Keep(uint32_t sum, const std::vector<uint32_t>& inputs, const profile::StackSums& sums) {
    std::vector<Summand> summands;
    for (const uint32_t input : inputs) {
      const std::optional<Summand>& summand = reading_.inputs[input].summand;
      summands.push_back(summand && summand->is_summed ? *summand : Summand());
    }
    if (!inputs.empty() && std::ranges::none_of(summands, &Summand::is_summed)) return;
    const UniqueFd file = files_.sum(sum, SumAction::kCreate);
    if (file && WriteSumFile(file.get(), std::move(summands), sums))
      files_.sum(sum, SumAction::kKeep);
  }

  void ReadEachAlone(const std::vector<uint32_t>& inputs) {
    crew_.ForEach(inputs.size(), [&](size_t index) {
      if (std::optional<ReadInput> read = ReadOne(inputs[index], step_ns_))
        AddAlone(inputs[index], *read);
    });
  }

  std::optional<ReadInput> ReadOne(uint32_t input, int64_t step_ns) {
    if (ledger_.IsSpare(input)) return std::nullopt;
    Result<std::optional<ReadInput>> read = ReadSummand(query_, files_, input, step_ns);
    if (!read) reading_.inputs[input].failure = read.error().message;
    if (!read || !*read) return std::nullopt;
    reading_.inputs[input].summand = (*read)->summand;
    return *std::move(read);
  }

  void AddAlone(uint32_t input, ReadInput& read) {
    InputReading& reading = reading_.inputs[input];
    const bool is_base = query_.inputs[input].is_base;
    const std::optional<int64_t> step_ns = StepFor(read.summand);
    if (!step_ns) return;
    Builder builder = Borrow();
    builder->Add(read.profile, read.event, read.times, *step_ns);
    const profile::StackRows rows = AddRows(GiveBack(std::move(builder)), is_base);
    read.summand.is_summed = false;
    read.summand.sum = rows.selected;
    reading.summand = read.summand;
    if (explain::NamelessShare::Of(rows.selected.weight, rows.nameless).lacks_advice() &&
        profile::KeepSelectedStacks(read.profile, query_.SelectionOf(is_base))) {
      reading.nameless = explain::NamelessShare::Of(read.profile, read.event);
    }
  }

  std::optional<int64_t> StepFor(const Summand& summand) {
    if (!is_by_time_) return 0;
    if (query_.top.step_ns == 0) {
      return std::max(step_ns_, profile::FittingStep(summand.recorded, query_.top.max_steps));
    }
    const Result<> fits = profile::CheckStepCount(summand.recorded, step_ns_);
    if (fits) return step_ns_;
    const std::lock_guard lock(mutex_);
    error_ = fits.error();
    return std::nullopt;
  }

  // Gives only their totals.
  profile::StackRows AddRows(const profile::StackSums& sums, bool is_base) {
    Result<profile::StackRows> rows = RowsOf(sums, query_.top, query_.SelectionOf(is_base));
    const std::lock_guard lock(mutex_);
    if (!rows) {
      error_ = rows.error();
      return {};
    }
    reading_.selected[is_base ? 1 : 0] += rows->selected;
    reading_.nameless.innermost += rows->nameless.innermost;
    reading_.nameless.by_frames += rows->nameless.by_frames;
    reading_.rows.Add(std::move(rows->rows), is_base);
    reading_.named.Add(std::move(rows->named), is_base);
    if (query_.top.grouping == profile::Grouping::kPid) {
      reading_.processes.Add(sums, rows->of_threads, is_base);
    }
    for (const auto& [time_ns, step] : rows->steps) {
      reading_.steps[time_ns].selected += step.selected;
      reading_.steps[time_ns].all += step.all;
    }
    return {.selected = rows->selected, .nameless = rows->nameless};
  }

  const Query& query_;
  const QueryFiles& files_;
  const Ledger& ledger_;
  const bool is_by_time_;
  const int64_t step_ns_;  // 0 if time does not matter.
  Crew crew_;
  std::mutex idle_mutex_;
  std::vector<Builder> idle_;
  std::mutex mutex_;  // Not for the inputs' readings, which each belong to one thread.
  TableReading reading_;
  std::optional<Error> error_;
};

}  // namespace

Result<TableReading> ReadTableInputs(const Query& query, const QueryFiles& files,
                                     const Ledger& ledger, int64_t step_ns) {
  return TableReader(query, files, ledger, step_ns).Read();
}

}  // namespace unwindfs::query
