#include "convert/perfdata/tracing_data.h"

#include <gmock/gmock.h>

#include "tests/support/or_die.h"
#include "tests/support/recording_builder.h"

namespace unwindfs {
namespace {

std::string TracingDataWithFields(const std::string& fields) {
  return BuildTracingData(
      {{.id = 7, .system = "demo", .name = "event", .fields = fields, .print_format = "\"a\nb\""}},
      {.kallsyms = "symbols", .printk_formats = "formats", .process_names = "1 init\n"});
}

constexpr const char* kEveryKindOfField =
    "\tfield:char comm[TASK_COMM_LEN];\toffset:8;\tsize:16;\tsigned:0;\n"
    "\tfield:unsigned long args[6];\toffset:24;\tsize:48;\tsigned:0;\n"
    "\tfield:__data_loc char[] name;\toffset:72;\tsize:4;\tsigned:0;\n"
    "\tfield:__rel_loc u32[] words;\toffset:76;\tsize:4;\tsigned:0;\n"
    "\tfield:const char *const * argv;\toffset:80;\tsize:8;\tsigned:0;\n"
    "\tfield:int common_argument;\toffset:88;\tsize:4;\tsigned:1;\n"
    "\tfield:char rest[];\toffset:92;\tsize:0;\n";

TEST(TracingData, ParsesEveryKindOfField) {
  const std::string bytes = TracingDataWithFields(kEveryKindOfField);
  const perf::TracingData data = OrDie(perf::ParseTracingData(AsBytes(bytes)));
  EXPECT_EQ(data.Find(8), nullptr);
  ASSERT_NE(data.Find(7), nullptr);
  std::vector<std::string> fields;
  for (const perf::TraceField& field : data.Find(7)->fields) {
    fields.push_back(fmt::format("{}|{}|{}|{}{}{}{}{}", field.type, field.name, field.array_length,
                                 field.is_signed ? "-" : "", field.is_common ? "C" : "",
                                 field.is_string ? "S" : "", field.is_dynamic ? "D" : "",
                                 field.is_relative ? "R" : ""));
  }
  EXPECT_THAT(fields, testing::ElementsAre(
                          "unsigned short|common_type|0|C", "unsigned char|common_flags|0|C",
                          "unsigned char|common_preempt_count|0|C", "int|common_pid|0|-C",
                          "char|comm|16|S", "unsigned long|args|6|", "__data_loc char[]|name|0|SD",
                          "__rel_loc u32[]|words|0|DR", "const char *const *|argv|0|",
                          "int|common_argument|0|-", "char[]|rest|0|S"));
  EXPECT_EQ(data.Find(7)->print_format, "\"a\nb\"");
  EXPECT_EQ(data.process_names, "1 init\n");
}

TEST(TracingData, WritesWhatTheKernelWrote) {
  const std::string bytes = TracingDataWithFields(
      "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
      "\tfield:__data_loc char[] name;\toffset:24;\tsize:4;\tsigned:0;\n"
      "\tfield:char rest[];\toffset:28;\tsize:0;\tsigned:1;\n");
  const Blob written = perf::WriteTracingData(OrDie(perf::ParseTracingData(AsBytes(bytes))));
  EXPECT_EQ(AsText(written), bytes);
}

TEST(TracingData, DropsLinesAndTrailingBytesThatItDoesNotKnow) {
  const std::string bytes = TracingDataWithFields("STRAY LINE\n") + "STRAY TAIL";
  const Blob written = perf::WriteTracingData(OrDie(perf::ParseTracingData(AsBytes(bytes))));
  EXPECT_THAT(std::string(AsText(written)), testing::Not(testing::HasSubstr("STRAY")));
}

TEST(TracingData, RefusesEveryTruncationAndAMalformedField) {
  const std::string bytes = TracingDataWithFields(kEveryKindOfField);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(perf::ParseTracingData(AsBytes(bytes).first(size))) << size;
  }
  const std::string malformed = TracingDataWithFields("\tfield:int x;\toffset:-1;\tsize:4;\n");
  EXPECT_THAT(perf::ParseTracingData(AsBytes(malformed)).error().message,
              testing::HasSubstr("field 5 is malformed"));
}

}  // namespace
}  // namespace unwindfs
