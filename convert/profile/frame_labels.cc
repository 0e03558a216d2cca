#include "convert/profile/frame_labels.h"

#include <absl/strings/str_cat.h>

#include "convert/base/demangle.h"
#include "convert/base/text.h"

namespace unwindfs::profile {

std::string FunctionName(std::string_view symbol) { return EscapedText(Demangle(symbol)); }

LabelGroup FrameLabeller::Label(const Location& location) {
  const Module& module = profile_.table.modules[location.module];
  if (module.task_state != TaskState::kNone) {
    return {{.function = strings_.Intern(module.identity.path),
             .kind = module.task_state == TaskState::kBlocked     ? FrameKind::kBlocked
                     : module.task_state == TaskState::kPreempted ? FrameKind::kPreempted
                                                                  : FrameKind::kUnnamed}};
  }
  const FrameKind kind = module.in_kernel                               ? FrameKind::kKernel
                         : module.kind == process::FileKind::kAnonymous ? FrameKind::kJit
                         : location.names == nullptr                    ? FrameKind::kUnnamed
                                                                        : FrameKind::kUser;
  if (location.names == nullptr) {
    return {{.function = Nameless(location, module), .kind = kind}};
  }
  LabelGroup labels;
  if (!location.names->inlined.empty()) labels.reserve(location.names->inlined.size() + 1);
  for (const InlinedFrame& frame : location.names->inlined) {
    labels.push_back(Named(frame.function, frame.source, FrameKind::kInlined));
  }
  labels.push_back(Named(location.names->symbol.name, location.names->source, kind));
  return labels;
}

uint32_t FrameLabeller::Nameless(const Location& location, const Module& module) {
  if (module.is_unknown()) return strings_.Intern("[unknown]");
  const bool is_jit = module.kind == process::FileKind::kAnonymous;
  const bool is_by_function = !is_jit && nameless_ == NamelessCode::kByFunction;
  const auto [prefix, is_new] = prefixes_.try_emplace(location.module);
  if (is_new) prefix->second = is_jit ? "[jit]" : EscapedText(BaseName(module.identity.path));
  const uint64_t offset = is_by_function && location.offset_in_symbol != 0
                              ? location.offset - location.offset_in_symbol
                              : location.offset + (location.is_before_return ? 1 : 0);
  return strings_.Intern(absl::StrCat(prefix->second, "+0x", absl::Hex(offset)));
}

FrameLabel FrameLabeller::Named(std::string_view name, const SourceLine& source, FrameKind kind) {
  const auto [function, is_new] = functions_.try_emplace(name.data());
  if (is_new) {
    // These have dots of their own, and a function may be called "cold".
    if (kind != FrameKind::kJit && !source.file.ends_with(".go")) name = WithoutCopySuffix(name);
    function->second.function = namer_ ? namer_(name) : strings_.Intern(FunctionName(name));
    if (detail_ == LabelDetail::kSources) {
      function->second.symbol = strings_.Intern(EscapedText(name));
    }
  }
  FrameLabel label = function->second;
  label.kind = kind;
  if (detail_ != LabelDetail::kFunctions && !source.file.empty()) {
    const auto [file, is_new_file] = files_.try_emplace(source.file.data());
    if (is_new_file) file->second = strings_.Intern(EscapedText(source.file));
    label.file = file->second;
    label.line = source.line;
    label.start_line = source.start_line;
  }
  return label;
}

uint32_t StringTable::Intern(std::string_view text) {
  const auto found = ids_.find(absl::string_view(text.data(), text.size()));
  if (found != ids_.end()) return found->second;
  const uint32_t id = size();
  ids_.emplace(texts_.emplace_back(text), id);
  return id;
}

FrameLabels LabelFrames(const Profile& profile, LabelDetail detail, NamelessCode nameless) {
  FrameLabels labels;
  FrameLabeller labeller(profile, detail, nameless, labels.strings);
  // With room for a caller to label the threads too.
  labels.frames.reserve(profile.table.locations.size() + profile.threads.size() + 1);
  for (const Location& location : profile.table.locations) {
    labels.frames.push_back(labeller.Label(location));
  }
  return labels;
}

std::string ModuleLabel(const Module& module, sanitize::Policy policy) {
  if (module.is_unknown()) return "[unknown]";
  if (module.kind != process::FileKind::kAnonymous) return EscapedText(module.identity.path);
  return fmt::format("{}perf-{}.map", policy == sanitize::Policy::kAnonymous ? "" : "/tmp/",
                     module.mapper_pid);
}

}  // namespace unwindfs::profile
