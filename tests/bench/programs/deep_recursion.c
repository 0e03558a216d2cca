// Stacks of up to 50 KiB, in three shapes: a plain descent, a descent by two functions in turn, and
// a search that branches, where two call sites with frames of one size compete at every level.
#include <stdlib.h>
#include <time.h>

#define FRAME(bytes)          \
  volatile char frame[bytes]; \
  frame[0] = (char)depth

static volatile unsigned long sink;

__attribute__((noipa)) static void work(int rounds) {
  for (int i = 0; i < rounds; ++i) sink = sink * 31 + 7;
}

__attribute__((noipa)) static int descend(int depth) {
  FRAME(100);
  work(200);
  return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

static int pong(int depth);

__attribute__((noipa)) static int ping(int depth) {
  FRAME(300);
  work(300);
  return depth == 0 ? 0 : pong(depth - 1) + frame[0];
}

__attribute__((noipa)) static int pong(int depth) {
  FRAME(40);
  return ping(depth) + frame[0];
}

__attribute__((noipa)) static int search(int depth) {
  FRAME(1000);
  work(100);
  if (depth == 0) return 0;
  const int left = search(depth - 1);
  return left + (rand() % 8 == 0 ? search(depth - 1) : 0) + frame[0];
}

int main(void) {
  while (clock() < 3 * CLOCKS_PER_SEC) {
    descend(rand() % 400);
    ping(rand() % 120);
    search(rand() % 28);
  }
}
