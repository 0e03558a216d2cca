// Runs jobs on a fixed number of threads: each once however many wait for it, those with a waiting
// reader first, and one at a time for each recording. Any thread may call it.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "convert/base/result.h"
#include "index/recording_id.h"

namespace unwindfs::tree {

struct Content;
using Outcome = Result<std::shared_ptr<const Content>>;

enum class Urgency { kReader, kBackground };

struct JobName {
  std::string path;  // In SOURCE.
  // The state of the recording that the submitter saw. A job takes the recording as it is when it
  // starts, so a queued job serves any state of the same owner's, and a running one only its own.
  index::RecordingId id;
  std::string key;    // What is made of it.
  std::string label;  // The same, for people.
};

struct JobContext {
  Urgency urgency;
  std::stop_token stop;
  std::stop_token awaited;  // Requested once a reader waits for this job, or for its place.
  std::function<void(uint64_t done_bytes, uint64_t total_bytes)> on_progress;
  std::function<void(uint64_t done, uint64_t total)> on_naming;
};

struct JobStatus {
  JobName name;
  bool running = false;
  size_t readers = 0;
  uint64_t done_bytes = 0;
  uint64_t total_bytes = 0;
  std::optional<uint64_t> named_percent;  // Of its addresses, once it is unwound.
};

class Scheduler {
 public:
  using Work = std::function<Outcome(const JobContext&)>;
  using Done = std::function<void(const Outcome&)>;

  explicit Scheduler(unsigned threads);
  ~Scheduler() { Stop(); }

  // `done` is called exactly once, with no lock held. A queued job runs the `work` given last.
  void Submit(JobName name, Urgency urgency, Work work, Done done);

  // Those that run, then the others in the order in which they will.
  std::vector<JobStatus> Jobs() const;
  size_t size() const;

  // Asks running jobs to stop and waits for them. Other jobs, later ones too, end with ECANCELED.
  void Stop();

 private:
  struct Job {
    JobStatus status;
    Work work;
    std::vector<Done> waiters;
    std::stop_source awaited;
  };
  using Queue = std::list<Job>;
  using QueueKey = std::tuple<std::string, uid_t, std::string>;

  static QueueKey KeyOf(const JobName& name) { return {name.path, name.id.owner, name.key}; }
  Queue& QueueFor(const Job& job) { return job.status.readers > 0 ? for_readers_ : background_; }
  Job& FindOrAdd(JobName name, Urgency urgency, Work work);
  void HurryJobsInTheWayOf(const Job& wanted);
  std::optional<Queue::iterator> Runnable();
  void Serve();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::stop_source stop_;
  Queue running_;
  Queue for_readers_;
  Queue background_;
  std::map<QueueKey, Queue::iterator> queued_;
  std::vector<std::thread> threads_;
};

}  // namespace unwindfs::tree
