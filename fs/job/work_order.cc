//   u64 size | a protocol buffer of that size | u8 whether callchains follow | callchains
//
// The callchains stay outside the protocol buffer, which would copy their megabytes.
#include "fs/job/work_order.h"

#include "convert/base/file_io.h"
#include "convert/base/proto.h"
#include "convert/base/text.h"

namespace unwindfs {
UNWINDFS_FIELDS(Error, kind, errno_value, message)
UNWINDFS_FIELDS(JobConfig, symfs, buildid_dirs, debuginfod, threads, memory_bytes, timeout_seconds,
                worker_program)
}  // namespace unwindfs

namespace unwindfs::job {

UNWINDFS_FIELDS(Owner, uid, gid, groups, home)
UNWINDFS_FIELDS(Confinement, owner, parent, memory_bytes, background)

inline auto FieldsOf(WorkOrder& order) {
  return std::tie(order.confinement, order.config, order.wants_checksum, order.verb);
}

inline auto FieldsOf(WorkReply& reply) { return std::tie(reply.error, reply.outcome); }

namespace {

template <typename Message>
Result<> WriteWithChains(int fd, const Message& message,
                         const std::optional<index::UnwindingRef>& chains) {
  ByteWriter out;
  index::WriteSized(out, EncodeProto(message));
  out.U8(chains.has_value());
  std::vector<Bytes> large;
  if (chains) index::WriteUnwinding(out, *chains, large);
  TRY(WriteAll(fd, out.bytes()));
  for (const Bytes bytes : large) TRY(WriteAll(fd, bytes));
  return {};
}

template <typename Message>
Result<Message> ReadWithChains(Bytes bytes, std::optional<index::UnwindingRef> Message::*chains) {
  Cursor in(bytes);
  Message message = TRY(DecodeProto<Message>(index::ReadSized(in)));
  if (in.U8() != 0) message.*chains = TRY(index::ReadUnwinding(in));
  if (!in.ok()) return in.Fail("message");
  return message;
}

}  // namespace

Result<> WriteOrder(int fd, const WorkOrder& order) {
  return WriteWithChains(fd, order, order.stored);
}

Result<WorkOrder> ReadOrder(Bytes bytes) { return ReadWithChains(bytes, &WorkOrder::stored); }

Result<> WriteReply(int fd, const WorkReply& reply) {
  return WriteWithChains(fd, reply, reply.unwound);
}

Result<WorkReply> ReadReply(Bytes bytes) {
  WorkReply reply = TRY(ReadWithChains(bytes, &WorkReply::unwound));
  if (std::optional<Error>& error = reply.error) {
    if (error->kind < ErrorKind::kBadInput || error->kind > ErrorKind::kStale ||
        error->errno_value < 0 || error->errno_value > EHWPOISON) {
      return Fail("unknown kind of error");
    }
    error->message = PrintableLine(error->message);
  }
  return reply;
}

}  // namespace unwindfs::job
