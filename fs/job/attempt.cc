#include "fs/job/attempt.h"

#include "convert/base/file_io.h"
#include "convert/base/log.h"

namespace unwindfs::job {
namespace {

// A recorder only appends, so what was read of a file that has grown is a snapshot of it. After
// any other change, the worker may have read some of the old and some of the new.
Result<> CheckSnapshot(const Attempt& attempt, const ResolveReply& reply) {
  if (attempt.is_pipe) return {};
  const index::RecordingId now = TRY(index::RecordingId::Of(*attempt.request.files));
  // A saved pipe can look finished between any two records, but it is growing every time.
  const bool is_being_recorded = !reply.input_checksum && (reply.salvaged || attempt.is_last);
  if (now == attempt.id || (is_being_recorded && now.size > attempt.id.size)) return {};
  return KeepsChanging();
}

void LogWarnings(const std::string& name, const ResolveReply& reply) {
  if (reply.salvaged) {
    Log(LogLevel::kWarning,
        "{}: salvaged up to its last whole record: its recorder was killed, or is still running",
        name);
  }
  if (!reply.warning.empty()) Log(LogLevel::kWarning, "{}: {}", name, reply.warning);
}

}  // namespace

// An empty file is left alone: ext4 writes out a file at its close once it has been truncated.
Result<> EmptyOutput(int fd) {
  if ((TRY(SizeOfFile(fd)) > 0 && ftruncate(fd, 0) != 0) || lseek(fd, 0, SEEK_SET) != 0) {
    return FailErrno("cannot empty the output");
  }
  return {};
}

Task Attempt::TaskFor(int output_fd) const {
  return {.assignment = {.name = request.files->name,
                         .output_fd = output_fd,
                         .stop = request.stop,
                         .awaited = request.awaited,
                         .on_progress = request.on_progress},
          .owner = id.owner,
          .background = request.background && !is_last && !request.awaited.stop_requested(),
          .may_take_for_ever = is_pipe};
}

Result<Finished<Resolve>> Attempt::MakeProfile(Resolve verb, Task task) const {
  const int output_fd = task.assignment.output_fd;
  bool is_unwound = false;
  verb.view = request.spec.view;
  task.assignment.open_input = InputsOf({request.files});
  task.assignment.on_naming = [&](uint64_t done, uint64_t total) {
    is_unwound = true;
    if (request.on_naming) request.on_naming(done, total);
  };
  TRY(EmptyOutput(output_fd));
  Result<Finished<Resolve>> made = runner.Run(verb, task);

  // A debug file can crash the worker, or take too long. A pipe cannot be read again, but its view
  // is whole by now.
  const int cause = made ? 0 : made.error().errno_value;
  const bool is_costly = cause == ETIME || cause == ENOMEM || cause == EPROTO;
  const bool lost_only_names = !made && is_unwound && (is_pipe || (is_costly && !request.refresh));
  if (lost_only_names) {
    Log(LogLevel::kWarning, "{}: its names could not be looked up: {}", request.files->name,
        made.error().message);
    perf::RecordingFiles view;
    if (is_pipe) {
      view.main = TRY(CreateMemoryFile());
      TRY(ReadInPieces(output_fd, [&](Bytes bytes) { return WriteAll(view.main.get(), bytes); }));
      task.assignment.open_input = InputsOf({&view});
      task.assignment.stop = {};  // It may have been stopped for hanging while it named.
      task.may_take_for_ever = false;
    }
    verb.looks_up_names = false;
    TRY(EmptyOutput(output_fd));
    Finished<Resolve> nameless = TRY(runner.Run(verb, task));
    TRY(CheckSnapshot(*this, nameless.reply));
    return nameless;
  }
  if (!made) return made;
  TRY(CheckSnapshot(*this, made->reply));
  if (!request.is_quiet) LogWarnings(request.files->name, made->reply);
  return made;
}

}  // namespace unwindfs::job
