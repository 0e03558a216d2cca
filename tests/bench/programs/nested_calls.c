// Works for a tenth of a second, as many calls deep as its argument says, and then sleeps.
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noipa)) static void descend(int depth) {
  if (depth > 0) descend(depth - 1);
  for (int i = 0; depth == 0 && i < 1000000; ++i) sink = sink * 31 + 7;
}

int main(int count, char** arguments) {
  while (clock() < CLOCKS_PER_SEC / 10) descend(count > 1 ? atoi(arguments[1]) : 0);
  usleep(1000);
}
