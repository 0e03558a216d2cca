// Where a daemon's log goes, once it has no terminal.
#pragma once

namespace unwindfs {

// Takes over the program's log. Call it before any thread starts. Lines go to stderr as before,
// but with their priorities if that is the journal.
void StartServiceLog();

// From now on lines go to syslog. Any thread may call it.
void LogToSyslog();

}  // namespace unwindfs
