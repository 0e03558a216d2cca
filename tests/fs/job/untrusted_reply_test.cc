// All that a worker can send back: its reply, and a packed tree.
#include <fcntl.h>
#include <gtest/gtest.h>

#include "convert/base/file_io.h"
#include "convert/export/export.h"
#include "convert/export/packed_tree.h"
#include "fs/job/work_order.h"
#include "tests/support/files.h"
#include "tests/support/or_die.h"

namespace unwindfs {
namespace {

// Each entry is a path and a link target. A file holds its own path.
UniqueFd Packed(const std::vector<std::pair<std::string, std::string>>& entries) {
  UniqueFd fd = OrDie(CreateMemoryFile());
  OrDie(exports::PackTree(fd.get(), [&](exports::TreeSink& sink) -> Result<> {
    for (const auto& [path, target] : entries) {
      target.empty() ? sink.BeginFile(path) : sink.AddSymlink(path, target);
      if (target.empty()) TRY(sink.Append(AsBytes(path)));
    }
    return {};
  }));
  return fd;
}

std::string Encoded(const job::WorkReply& reply) {
  const UniqueFd fd = OrDie(CreateMemoryFile());
  OrDie(job::WriteReply(fd.get(), reply));
  return ReadFd(fd.get());
}

TEST(PackedTree, UnpacksFilesAndLinks) {
  const TempDir dir;
  const UniqueFd packed = Packed({{"z", ""}, {"a/b/c", ""}, {".id/00/link", "../../a/b"}});
  const UniqueFd directory(open(dir.path().c_str(), O_PATH | O_CLOEXEC));
  OrDie(exports::UnpackTree(packed.get(), directory.get()));
  EXPECT_EQ(ReadFile(dir / "z"), "z");
  EXPECT_EQ(ReadFile(dir / ".id/00/link/c"), "a/b/c");
}

TEST(PackedTree, RefusesWhatCouldLeadOutOfIt) {
  for (const char* path : {"", "/etc/x", "../x", "a/../../x", "a//b", "a/", "."}) {
    EXPECT_FALSE(exports::ListPackedTree(Packed({{path, ""}}).get())) << path;
  }
  for (const char* target : {"/etc", "../../x", "..", "b/../../.."}) {
    EXPECT_FALSE(exports::ListPackedTree(Packed({{"a/link", target}}).get())) << target;
  }
  EXPECT_FALSE(exports::ListPackedTree(Packed({{"a", ""}, {"a", ""}}).get()));
  EXPECT_FALSE(exports::ListPackedTree(Packed({{"a/b", ""}, {"a.b", ""}, {"a", "c"}}).get()));
}

TEST(PackedTree, NoChangedByteGivesContentsOutsideTheFile) {
  const std::string sound = ReadFd(Packed({{"a/b", ""}, {"c", "a"}}).get());
  for (size_t i = 0; i < sound.size(); ++i) {
    std::string bytes = sound;
    bytes[i] = '\xff';
    const auto entries = exports::ListPackedTree(MemoryFileWith(bytes).get());
    for (const exports::TreeEntry& entry : entries.value_or(std::vector<exports::TreeEntry>())) {
      EXPECT_TRUE(entry.offset <= 3 && entry.size <= 3 - entry.offset) << i;
    }
  }
}

TEST(WorkReply, ComesThroughWholeOrNotAtAll) {
  const pipeline::Unwinding unwinding{
      .digest = {1, 2},
      .chains = {3, 4, 5},
      .sample_chains = {{6}, {}, {7, 8}},
      .binaries = {{{.path = "/lib"}, {.status = BinaryStatus::kMissing}}}};
  const std::string bytes =
      Encoded({.outcome = "nine", .unwound = index::UnwindingRef::To(unwinding)});
  const job::WorkReply reply = OrDie(job::ReadReply(AsBytes(bytes)));
  EXPECT_TRUE(reply.unwound.value().Copy() == unwinding);
  EXPECT_EQ(reply.outcome, "nine");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(job::ReadReply(AsBytes(bytes).first(size))) << size;
    std::string garbled = bytes;
    garbled[size] = '\xff';
    const Result<job::WorkReply> read = job::ReadReply(AsBytes(garbled));
    EXPECT_TRUE(!read || !read->unwound || read->unwound->chains.size() < bytes.size()) << size;
  }
}

TEST(WorkReply, CannotPutEscapesOnATerminalOrForgeALine) {
  const std::string bytes = Encoded({.error = Error{.message = "a\x1b[2J\nb"}});
  const job::WorkReply reply = OrDie(job::ReadReply(AsBytes(bytes)));
  EXPECT_EQ(reply.error.value().message, "a?[2J?b");
}

}  // namespace
}  // namespace unwindfs
