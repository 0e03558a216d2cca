#include "convert/base/cpu_limit.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <ctime>

namespace unwindfs {
namespace {

// It is armed for one tick at a time. Work is stopped if it has lasted through a whole tick.
class CpuTimer {
 public:
  CpuTimer() {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { OfThisThread().Tick(); };
    action.sa_flags = SA_RESTART | SA_NODEFER;
    sigaction(SIGVTALRM, &action, nullptr);
    sigaddset(&action.sa_mask, SIGVTALRM);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGVTALRM;
    event._sigev_un._tid = gettid();
    exists_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
  }
  CpuTimer(const CpuTimer&) = delete;
  CpuTimer& operator=(const CpuTimer&) = delete;
  ~CpuTimer() {
    if (exists_) timer_delete(timer_);
  }

  static CpuTimer& OfThisThread() {
    thread_local CpuTimer timer;
    return timer;
  }

  bool Run(void (*work)(void*), void* argument) {
    if (sigsetjmp(exit_, 0) != 0) return false;
    state_ = kWorking;
    if (!is_armed_) Arm();
    work(argument);
    state_ = kIdle;
    return true;
  }

  [[noreturn]] void Stop() {
    state_ = kIdle;
    siglongjmp(exit_, 1);
  }

 private:
  enum State : uint8_t { kIdle, kWorking, kWorkingSinceTick };

  void Arm() {
    const itimerspec once{.it_value = {.tv_nsec = kCpuLimitNs}};
    is_armed_ = true;
    if (exists_) timer_settime(timer_, 0, &once, nullptr);
  }

  void Tick() {
    is_armed_ = false;
    if (state_ == kWorkingSinceTick) Stop();
    if (state_ == kIdle) return;
    state_ = kWorkingSinceTick;
    Arm();
  }

  timer_t timer_{};
  bool exists_ = false;
  std::atomic<bool> is_armed_ = false;
  std::atomic<State> state_ = kIdle;
  sigjmp_buf exit_{};
};

}  // namespace

bool RunWithinCpuLimit(void (*work)(void*), void* argument) {
  return CpuTimer::OfThisThread().Run(work, argument);
}

void StopLimitedWork() { CpuTimer::OfThisThread().Stop(); }

}  // namespace unwindfs
