// Spends a third of a second in leaf(), called by caller(), with a secret on its stack. With an
// argument it never ends.
#include <stdio.h>
#include <time.h>

__attribute__((noipa)) unsigned leaf(const char* text) {
  unsigned state = 0;
  for (unsigned i = 0; i < 1000000; ++i) state = state * 31 + text[i % 8];
  return state;
}

__attribute__((noipa)) unsigned caller(void) {
  char secret[32];
  snprintf(secret, sizeof secret, "stack-secret-%d", 42);
  return leaf(secret) + 1;
}

int main(int argc, char** argv) {
  (void)argv;
  while (argc > 1 || clock() < CLOCKS_PER_SEC / 3) caller();
}
