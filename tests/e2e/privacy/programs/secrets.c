// Puts a different secret in each place that a recording can capture. They are spelled in lower
// case here and raised at run time, so the binary holds none of them.
#include <ctype.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

KEEP static char* raised(char* to, const char* from) {
  for (size_t i = 0; i <= strlen(from); i++) to[i] = (char)toupper(from[i]);
  return to;
}

KEEP static uint64_t raised_word(const char* eight_letters) {
  static char text[9];
  uint64_t word;
  memcpy(&word, raised(text, eight_letters), sizeof word);
  return word;
}

KEEP void probed(const char* text) { __asm__ volatile("" : : "r"(text) : "memory"); }

KEEP void spin(uint64_t secret) {
  for (int i = 0; i < 3000000; i++) __asm__ volatile("" : "+r"(secret));
}

int main(void) {
  static char text[64];
  char on_stack[32];
  raised(on_stack, "stack-secret");
  probed(raised(text, "probe-secret"));
  const int fd = open(raised(text, "mapping-secret"), O_RDWR | O_CREAT, 0600);
  if (mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED) return 1;
  unlink(text);
  lseek(fd, (off_t)raised_word("tracepnt"), SEEK_SET);
  do spin(raised_word("register"));
  while (clock() < CLOCKS_PER_SEC / 20);
  __asm__ volatile("" : : "r"(on_stack) : "memory");
  return 0;
}
