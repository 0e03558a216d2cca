#include "fs/tree/scheduler.h"

#include <gmock/gmock.h>

#include <future>
#include <map>

namespace unwindfs {
namespace {

using testing::ElementsAre;

// Jobs that note their names as they start, and end when the test says so.
class SchedulerTest : public testing::Test {
 protected:
  void Submit(tree::Scheduler& scheduler, const tree::JobName& name,
              tree::Urgency urgency = tree::Urgency::kReader) {
    const auto work = [this, name](const tree::JobContext& context) -> tree::Outcome {
      context.on_progress(1, 2);
      std::unique_lock lock(mutex_);
      awaited_[name.path] = context.awaited;
      started_.push_back(name.path + name.key + std::string(name.id.size, '+'));
      changed_.notify_all();
      if (!changed_.wait(lock, context.stop, [&] { return released_; })) return Fail("stopped");
      return nullptr;
    };
    scheduler.Submit(name, urgency, work, [this](const tree::Outcome& outcome) {
      const std::lock_guard lock(mutex_);
      outcomes_.push_back(outcome ? "done" : outcome.error().message);
      changed_.notify_all();
    });
  }

  std::vector<std::string> AwaitStarted(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return started_.size() >= count; });
    return started_;
  }

  // Returns the names in the order in which they started.
  std::vector<std::string> ReleaseAndAwait(size_t outcomes) {
    std::unique_lock lock(mutex_);
    released_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return outcomes_.size() >= outcomes; });
    return started_;
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool released_ = false;
  std::vector<std::string> started_;
  std::vector<std::string> outcomes_;
  std::map<std::string, std::stop_token> awaited_;
};

TEST_F(SchedulerTest, RunsAJobOnceHoweverManyWait) {
  tree::Scheduler scheduler(4);
  for (int i = 0; i < 20; ++i) Submit(scheduler, {.path = "a"});
  AwaitStarted(1);
  const std::vector<tree::JobStatus> jobs = scheduler.Jobs();
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0].readers, 20);
  EXPECT_EQ(jobs[0].total_bytes, 2);
  EXPECT_THAT(ReleaseAndAwait(20), ElementsAre("a"));
}

TEST_F(SchedulerTest, TellsARunningJobWhenAReaderWaitsForItOrForItsPlace) {
  tree::Scheduler scheduler(2);
  for (const char* path : {"a", "b"}) Submit(scheduler, {.path = path}, tree::Urgency::kBackground);
  AwaitStarted(2);
  EXPECT_FALSE(awaited_["a"].stop_requested());
  Submit(scheduler, {.path = "a"});
  EXPECT_TRUE(awaited_["a"].stop_requested());
  EXPECT_FALSE(awaited_["b"].stop_requested());
  Submit(scheduler, {.path = "c"});
  EXPECT_TRUE(awaited_["b"].stop_requested());
  ReleaseAndAwait(4);
}

TEST_F(SchedulerTest, PutsReadersFirstAndPromotesAJobThatOneJoins) {
  tree::Scheduler scheduler(1);
  for (const char* path : {"a", "b", "c"})
    Submit(scheduler, {.path = path}, tree::Urgency::kBackground);
  AwaitStarted(1);
  Submit(scheduler, {.path = "d"});
  Submit(scheduler, {.path = "c"});
  EXPECT_THAT(ReleaseAndAwait(5), ElementsAre("a", "d", "c", "b"));
}

TEST_F(SchedulerTest, RunsOneJobAtATimeForARecordingAndLetsOthersPass) {
  tree::Scheduler scheduler(2);
  Submit(scheduler, {.path = "a", .key = "1"});
  Submit(scheduler, {.path = "a", .key = "2"});
  Submit(scheduler, {.path = "b"});
  EXPECT_THAT(AwaitStarted(2), testing::UnorderedElementsAre("a1", "b"));
  EXPECT_EQ(ReleaseAndAwait(3).back(), "a2");
}

TEST_F(SchedulerTest, ReadersOfLaterStatesShareOneMoreJobUnlessTheOwnerDiffers) {
  tree::Scheduler scheduler(1);
  Submit(scheduler, {.path = "a"});
  AwaitStarted(1);
  for (uint64_t size = 1; size <= 5; ++size) Submit(scheduler, {.path = "a", .id = {.size = size}});
  EXPECT_EQ(scheduler.size(), 2);
  Submit(scheduler, {.path = "a", .id = {.owner = 7}});
  EXPECT_THAT(ReleaseAndAwait(7), ElementsAre("a", "a+++++", "a"));
}

TEST_F(SchedulerTest, StoppingAnswersEveryone) {
  tree::Scheduler scheduler(1);
  Submit(scheduler, {.path = "running"});
  AwaitStarted(1);
  Submit(scheduler, {.path = "queued"});
  scheduler.Stop();
  Submit(scheduler, {.path = "late"});
  const auto cancelled = testing::StartsWith("the daemon is stopping");
  EXPECT_THAT(outcomes_, testing::UnorderedElementsAre("stopped", cancelled, cancelled));
}

TEST(Scheduler, TurnsAnExceptionIntoAnError) {
  std::promise<tree::Outcome> outcome;
  tree::Scheduler scheduler(1);
  scheduler.Submit(
      {}, tree::Urgency::kReader,
      [](const tree::JobContext&) -> tree::Outcome { throw std::bad_alloc(); },
      [&](const tree::Outcome& result) { outcome.set_value(result); });
  EXPECT_EQ(outcome.get_future().get().error().errno_value, EIO);
}

}  // namespace
}  // namespace unwindfs
