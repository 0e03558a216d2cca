// Three threads that sleep, wait for a lock and work. Each prints "THREAD FUNCTION NANOSECONDS" for
// what it timed, and for its whole life with the function "all".
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, noclone)) static void

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t locked;
static volatile long sink;

static long now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Most of the switches, and little of the time.
FUNCTION nap_often(void) {
  for (int i = 0; i < 40; ++i) sink += usleep(2000);
}
FUNCTION sleep_once(void) { sink += usleep(600000); }
FUNCTION wait_for_lock(void) { sink += pthread_mutex_lock(&lock); }
FUNCTION work(void) {
  const long end = now(CLOCK_THREAD_CPUTIME_ID) + 200000000;
  while (now(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (int i = 0; i < 100000; ++i) sink += i;
  }
}

#define TIMED(thread, function)                                           \
  do {                                                                    \
    const long start = now(CLOCK_MONOTONIC);                              \
    function();                                                           \
    printf(thread " " #function " %ld\n", now(CLOCK_MONOTONIC) - start); \
  } while (0)

static void holder(void) {
  pthread_mutex_lock(&lock);
  pthread_barrier_wait(&locked);
  TIMED("holder", sleep_once);
  pthread_mutex_unlock(&lock);
}
static void waiter(void) {
  pthread_barrier_wait(&locked);
  TIMED("waiter", wait_for_lock);
}
static void worker(void) {
  TIMED("worker", nap_often);
  TIMED("worker", work);
  sink += usleep(300000);
}

struct Thread {
  const char* name;
  void (*body)(void);
  pthread_t id;
  long life_ns;
};

static void* run(void* argument) {
  struct Thread* thread = argument;
  const long start = now(CLOCK_MONOTONIC);
  pthread_setname_np(pthread_self(), thread->name);
  thread->body();
  thread->life_ns = now(CLOCK_MONOTONIC) - start;
  return NULL;
}

int main(void) {
  struct Thread threads[] = {{"holder", holder}, {"waiter", waiter}, {"worker", worker}};
  pthread_barrier_init(&locked, NULL, 2);
  for (int i = 0; i < 3; ++i) pthread_create(&threads[i].id, NULL, run, &threads[i]);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i].id, NULL);
  for (int i = 0; i < 3; ++i) printf("%s all %ld\n", threads[i].name, threads[i].life_ns);
}
