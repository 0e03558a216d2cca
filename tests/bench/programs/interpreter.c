// Code from which no path leads to a return: an interpreter whose handlers all end in the dispatch,
// with a cold part and a call that returns a struct. The argument is its thousands of turns.
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

struct Triple {
  unsigned long a, b, c;
};

static volatile unsigned long sink;

APART static struct Triple Spread(unsigned long x) {
  for (int i = 0; i < 20; ++i) sink += x;
  return (struct Triple){x, sink, x ^ sink};
}

static struct Triple (*volatile spread)(unsigned long) = Spread;

APART __attribute__((cold)) static void Report(unsigned long x) {
  char text[32];
  sink += snprintf(text, sizeof text, "%lu", x);
}

APART static void Interpret(const unsigned char* program, long turns) {
  static const void* const handlers[] = {&&add, &&multiply, &&call, &&check, &&loop};
  const unsigned char* next = program;
  unsigned long a = 1, b = 3;
  goto* handlers[*next++];
add:
  a += b;
  goto* handlers[*next++];
multiply:
  b = b * a + 1;
  goto* handlers[*next++];
call:
  a ^= spread(b).c;
  goto* handlers[*next++];
check:
  if (turns % 4 == 0) Report(a);
  goto* handlers[*next++];
loop:
  if (--turns == 0) exit(0);
  next = program;
  goto* handlers[*next++];
}

int main(int argc, char** argv) {
  unsigned char program[64];
  for (int i = 0; i < 64; ++i) program[i] = i < 61 ? i % 3 == 0 : i - 59;
  Interpret(program, argc > 1 ? atol(argv[1]) * 1000 : 1000);
}
