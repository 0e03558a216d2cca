#include "fs/job/work_order.h"

#include <algorithm>

#include "convert/base/file_io.h"

namespace unwindfs::job {
namespace {

constexpr uint64_t kMaxNameEntries = 1 << 20;

// Orders and replies end alike.
Result<> WriteTail(int fd, ByteWriter& out, const symbols::StoredNames& names,
                   const std::optional<index::UnwindingRef>& unwinding) {
  out.U64(names.size());
  for (const auto& [key, data] : names) {
    index::WriteSized(out, key);
    index::WriteSized(out, Bytes(data));
  }
  out.U8(unwinding.has_value());
  std::vector<Bytes> large;
  if (unwinding) index::WriteUnwinding(out, *unwinding, large);
  TRY(WriteAll(fd, out.bytes()));
  for (const Bytes bytes : large) TRY(WriteAll(fd, bytes));
  return {};
}

Result<> ReadTail(Cursor& in, symbols::StoredNames& names,
                  std::optional<index::UnwindingRef>& unwinding) {
  uint64_t count = in.U64();
  if (count > kMaxNameEntries) return Fail("names for more than {} binaries", kMaxNameEntries);
  for (; count > 0 && in.ok(); --count) {
    Blob& data = names[index::ReadSizedText(in)];
    const Bytes bytes = index::ReadSized(in);
    data.assign(bytes.begin(), bytes.end());
  }
  if (in.U8() != 0) unwinding = TRY(index::ReadUnwinding(in));
  if (!in.ok()) return in.Fail("message");
  return {};
}

}  // namespace

Result<> WriteOrder(int fd, const WorkOrder& order) {
  ByteWriter out;
  out.U8(static_cast<uint8_t>(order.spec.kind));
  out.U8(static_cast<uint8_t>(order.spec.view.policy));
  out.U8(static_cast<uint8_t>(order.spec.view.callchains));
  index::WriteSized(out, order.spec.event);
  const Owner& owner = order.confinement.owner;
  out.U32(owner.uid);
  out.U32(owner.gid);
  index::WriteSized(out, owner.home);
  out.U32(order.confinement.parent);
  out.U64(order.confinement.memory_bytes);
  out.U8(order.confinement.background);
  index::WriteSized(out, order.symfs);
  index::WriteSized(out, order.buildid_dir);
  out.U8(order.debuginfod);
  out.U32(order.threads);
  out.U32(order.parts);
  out.U8(order.is_for_cache);
  out.U32(order.spec.view.keep_payload.size());
  for (const std::string& event : order.spec.view.keep_payload) index::WriteSized(out, event);
  out.U32(owner.groups.size());
  for (const gid_t group : owner.groups) out.U32(group);
  return WriteTail(fd, out, order.names, order.stored);
}

Result<WorkOrder> ReadOrder(Bytes bytes) {
  Cursor in(bytes);
  WorkOrder order{
      .spec = {.kind = static_cast<ArtifactKind>(in.U8()),
               .view = {.policy = static_cast<sanitize::Policy>(in.U8()),
                        .callchains = static_cast<sanitize::CallchainFilter>(in.U8())},
               .event = index::ReadSizedText(in)},
      .confinement = {.owner = {.uid = in.U32(), .gid = in.U32(), .home = index::ReadSizedText(in)},
                      .parent = static_cast<pid_t>(in.U32()),
                      .memory_bytes = in.U64(),
                      .background = in.U8() != 0},
      .symfs = index::ReadSizedText(in),
      .buildid_dir = index::ReadSizedText(in),
      .debuginfod = in.U8() != 0,
      .threads = in.U32(),
      .parts = in.U32(),
      .is_for_cache = in.U8() != 0};
  order.spec.view.keep_payload.resize(in.Count(in.U32(), 8));
  for (std::string& event : order.spec.view.keep_payload) event = index::ReadSizedText(in);
  order.confinement.owner.groups.resize(in.Count(in.U32(), 4));
  for (gid_t& group : order.confinement.owner.groups) group = in.U32();
  TRY(ReadTail(in, order.names, order.stored));
  return order;
}

Result<> WriteReply(int fd, const WorkReply& reply) {
  ByteWriter out;
  out.U8(reply.error.has_value());
  if (reply.error) {
    out.U8(static_cast<uint8_t>(reply.error->kind));
    out.U32(reply.error->errno_value);
    index::WriteSized(out, reply.error->message);
  }
  out.U64(reply.samples);
  out.U8(reply.salvaged);
  index::WriteSized(out, reply.warning);
  return WriteTail(fd, out, reply.new_names, reply.unwound);
}

Result<WorkReply> ReadReply(Bytes bytes) {
  Cursor in(bytes);
  WorkReply reply;
  if (in.U8() != 0) {
    reply.error = {.kind = static_cast<ErrorKind>(in.U8()),
                   .errno_value = static_cast<int>(in.U32()),
                   .message = PrintableLine(AsText(index::ReadSized(in)))};
    const Error& error = *reply.error;
    if (error.kind < ErrorKind::kBadInput || error.kind > ErrorKind::kStale ||
        error.errno_value < 0 || error.errno_value > EHWPOISON) {
      return Fail("unknown kind of error");
    }
  }
  reply.samples = in.U64();
  reply.salvaged = in.U8() != 0;
  reply.warning = PrintableLine(AsText(index::ReadSized(in)));
  TRY(ReadTail(in, reply.new_names, reply.unwound));
  return reply;
}

std::string PrintableLine(std::string_view text) {
  std::string line(text.substr(0, 2000));
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return line;
}

}  // namespace unwindfs::job
