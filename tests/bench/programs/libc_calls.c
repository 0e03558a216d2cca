// Spends its time all over libc. usage: libc_calls ROUNDS
#include <fnmatch.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { kLines = 100 };
static volatile double sink;

static int by_text(const void* a, const void* b) { return strcoll(*(char**)a, *(char**)b); }

static char* make_line(unsigned* seed) {
  char date[64], line[200];
  const time_t when = rand_r(seed);
  struct tm parts;
  strftime(date, sizeof date, "%A %d %B %Y", gmtime_r(&when, &parts));
  snprintf(line, sizeof line, "%.6f %08x %s", rand_r(seed) / 7.0, rand_r(seed), date);
  return strdup(line);
}

static void work(long rounds) {
  unsigned seed = 1;
  for (long round = 0; round < rounds; round++) {
    regex_t pattern;
    regcomp(&pattern, "([0-9]+)\\.([0-9]*) .*(Mon|Fri)day", REG_EXTENDED);
    char* lines[kLines];
    for (int i = 0; i < kLines; i++) lines[i] = make_line(&seed);
    qsort(lines, kLines, sizeof *lines, by_text);
    for (int i = 0; i < kLines; i++) {
      regmatch_t groups[4];
      double number = 0;
      sscanf(lines[i], "%lf", &number);
      sink = number + fnmatch("*[aeiou]?y*19*", lines[i], 0);
      if (i % 8 == 0) sink = regexec(&pattern, lines[i], 4, groups, 0);
      free(lines[i]);
    }
    regfree(&pattern);
  }
}

int main(int argc, char** argv) { work(atol(argv[argc - 1])); }
