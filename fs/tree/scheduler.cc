#include "fs/tree/scheduler.h"

#include <algorithm>
#include <exception>

namespace unwindfs::tree {
namespace {

Failure Cancelled() { return FailWith(ECANCELED, "the daemon is stopping"); }

Outcome RunGuarded(const Scheduler::Work& work, const JobContext& context) {
  try {
    return work(context);
  } catch (const std::exception& exception) {
    return Failure(Error{.kind = ErrorKind::kSystem,
                         .errno_value = EIO,
                         .message = fmt::format("internal error: {}", exception.what())});
  }
}

}  // namespace

Scheduler::Scheduler(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) threads_.emplace_back([this] { Serve(); });
}

void Scheduler::Submit(JobName name, Urgency urgency, Work work, Done done) {
  std::unique_lock lock(mutex_);
  if (stop_.stop_requested()) {
    lock.unlock();
    return done(Cancelled());
  }
  Job& job = FindOrAdd(std::move(name), urgency, std::move(work));
  if (urgency == Urgency::kReader) {
    ++job.status.readers;
    HurryJobsInTheWayOf(job);
  }
  job.waiters.push_back(std::move(done));
  changed_.notify_one();
}

Scheduler::Job& Scheduler::FindOrAdd(JobName name, Urgency urgency, Work work) {
  for (Job& job : running_) {
    const JobName& other = job.status.name;
    if (other.id == name.id && other.path == name.path && other.key == name.key) return job;
  }
  const auto [slot, added] = queued_.try_emplace(KeyOf(name));
  if (added) slot->second = background_.emplace(background_.end());
  Job& job = *slot->second;
  job.status.name = std::move(name);
  job.work = std::move(work);
  if (urgency == Urgency::kReader && job.status.readers == 0) {
    for_readers_.splice(for_readers_.end(), background_, slot->second);
  }
  return job;
}

void Scheduler::HurryJobsInTheWayOf(const Job& wanted) {
  const bool lacks_a_place =
      !wanted.status.running && running_.size() + for_readers_.size() > threads_.size();
  for (Job& job : running_) {
    if (lacks_a_place || job.status.name.path == wanted.status.name.path)
      job.awaited.request_stop();
  }
}

std::optional<Scheduler::Queue::iterator> Scheduler::Runnable() {
  // A second job for a recording would only hold a thread while it waited for the first's lock.
  const auto is_free = [&](const Job& job) {
    return std::none_of(running_.begin(), running_.end(), [&](const Job& other) {
      return other.status.name.path == job.status.name.path;
    });
  };
  for (Queue* queue : {&for_readers_, &background_}) {
    const auto job = std::find_if(queue->begin(), queue->end(), is_free);
    if (job != queue->end()) return job;
  }
  return std::nullopt;
}

void Scheduler::Serve() {
  std::unique_lock lock(mutex_);
  while (!stop_.stop_requested()) {
    const std::optional<Queue::iterator> next = Runnable();
    if (!next) {
      changed_.wait(lock);
      continue;
    }
    const auto job = *next;
    queued_.erase(KeyOf(job->status.name));
    running_.splice(running_.end(), QueueFor(*job), job);
    job->status.running = true;
    const JobContext context{
        .urgency = job->status.readers > 0 ? Urgency::kReader : Urgency::kBackground,
        .stop = stop_.get_token(),
        .awaited = job->awaited.get_token(),
        .on_progress =
            [&](uint64_t done_bytes, uint64_t total_bytes) {
              const std::lock_guard progress_lock(mutex_);
              job->status.done_bytes = done_bytes;
              job->status.total_bytes = total_bytes;
              job->status.named_percent.reset();
            },
        .on_naming =
            [&](uint64_t done, uint64_t total) {
              const std::lock_guard progress_lock(mutex_);
              job->status.done_bytes = job->status.total_bytes;
              job->status.named_percent =
                  total == 0 ? 0 : std::min<uint64_t>(done * 100 / total, 100);
            }};
    lock.unlock();
    {
      const Outcome outcome = RunGuarded(job->work, context);
      lock.lock();
      Queue finished;
      finished.splice(finished.end(), running_, job);
      changed_.notify_all();
      lock.unlock();
      for (const Done& done : job->waiters) done(outcome);
    }
    lock.lock();
  }
}

std::vector<JobStatus> Scheduler::Jobs() const {
  const std::lock_guard lock(mutex_);
  std::vector<JobStatus> jobs;
  for (const Queue* queue : {&running_, &for_readers_, &background_}) {
    for (const Job& job : *queue) jobs.push_back(job.status);
  }
  return jobs;
}

size_t Scheduler::size() const {
  const std::lock_guard lock(mutex_);
  return running_.size() + queued_.size();
}

void Scheduler::Stop() {
  Queue dropped;
  std::vector<std::thread> threads;
  stop_.request_stop();
  {
    const std::lock_guard lock(mutex_);
    dropped.splice(dropped.end(), for_readers_);
    dropped.splice(dropped.end(), background_);
    queued_.clear();
    threads.swap(threads_);
    changed_.notify_all();
  }
  for (const Job& job : dropped) {
    for (const Done& done : job.waiters) done(Cancelled());
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace unwindfs::tree
