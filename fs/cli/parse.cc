#include "fs/cli/parse.h"

#include <absl/strings/ascii.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <map>

#include "convert/base/text.h"
#include "fs/cli/option_values.h"
#include "fs/cli/perf_arguments.h"
#include "fs/cli/query_usage.h"
#include "fs/cli/tokenizer.h"
#include "fs/job/sandbox.h"
#include "fs/job/user_database.h"

namespace unwindfs::cli {
namespace {

// What mount(8) and fstab may give to any filesystem. The mount is always read-only, without
// devices or set-uid files, though mount.fuse3 adds "dev,suid" unasked. Names ending in "=" or "-"
// are prefixes.
constexpr auto kIgnoredMountOptions = std::to_array<std::string_view>(
    {"rw",       "ro",     "dev",      "nodev",      "suid",        "nosuid",
     "auto",     "noauto", "user",     "nouser",     "users",       "owner",
     "group",    "nofail", "_netdev",  "defaults",   "sync",        "async",
     "dirsync",  "atime",  "diratime", "nodiratime", "relatime",    "norelatime",
     "lazytime", "silent", "loud",     "nolazytime", "strictatime", "nostrictatime",
     "nonempty", "user=",  "comment=", "subtype=",   "x-",          "X-"});
constexpr auto kFuseMountOptions = std::to_array<std::string_view>(
    {"exec", "noexec", "noatime", "auto_unmount",
     "fsname=", "context=", "fscontext=", "defcontext=", "rootcontext="});

// What people try, in other tools' words.
constexpr auto kGuessedCommands = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{" pack anonymize anonymise send upload publish redact scrub sanitize sanitise zip ",
      "'share'"},
     {" export bundle save ", "'convert' for another format, or 'share' for a file to send"},
     {" flamegraph flame pprof fold unwind ", "'convert'"},
     {" report script annotate ", "'top', or 'perf' and then perf's own command"},
     {" diff compare ", "'top INPUT --base INPUT'"},
     {" show view list ls ", "'top'"},
     {" check inspect ", "'audit' or 'explain'"},
     {" unmount umount ", "'fusermount3 -u MOUNTPOINT'"}});

bool IsListed(std::span<const std::string_view> list, std::string_view item) {
  return std::ranges::any_of(list, [item](std::string_view name) {
    return name.ends_with('=') || name.ends_with('-') ? item.starts_with(name) : item == name;
  });
}

std::string NameInMessages(Command command) {
  return command == Command::kMount ? "a mount" : fmt::format("`{}`", InfoOf(command).name);
}

Failure UnknownOption(Command command, std::string_view typed) {
  typed = typed.substr(0, typed.find('='));
  const std::string_view name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
  std::vector<std::string_view> names;
  for (const OptionInfo& option : AllOptions()) {
    if (option.AppliesTo(command)) {
      names.push_back(option.name);
    } else if (option.name == name) {
      return Fail("'{}' is not an option of {}", typed, NameInMessages(command));
    }
  }
  return Fail("unknown option '{}'{}", typed,
              Suggestion(name, names, typed.starts_with('-') ? "--" : ""));
}

Result<> ApplyOption(Invocation& invocation, const OptionInfo& option, std::string_view value) {
  if (value.empty() && !option.value.empty()) {
    return Fail("{0} needs a value: {0}={1}", option.name, option.value);
  }
  const Result<> applied = option.apply(invocation, value);
  return applied ? applied : InContext(fmt::format("{}={}", option.name, value), applied.error());
}

Result<> ApplyMountOption(Invocation& invocation, std::string_view item) {
  const std::string_view name = item.substr(0, item.find('='));
  for (const OptionInfo& option : AllOptions()) {
    if (option.name != name || !option.AppliesTo(Command::kMount)) continue;
    return ApplyOption(invocation, option, item.substr(std::min(item.size(), name.size() + 1)));
  }
  if (IsListed(kIgnoredMountOptions, item)) return {};
  if (!IsListed(kFuseMountOptions, item)) return UnknownOption(Command::kMount, item);
  invocation.config.fuse_options.emplace_back(item);
  return {};
}

// Removes the command's words from the front of `arguments`.
Result<Command> TakeCommand(std::span<const std::string>& arguments) {
  std::string name = arguments.empty() ? "" : arguments[0];
  const bool is_cache = name == "cache";
  if (is_cache && arguments.size() > 1) name += " " + arguments[1];
  for (const CommandInfo& info : AllCommands()) {
    if (info.name.empty() || info.name != name) continue;
    arguments = arguments.subspan(is_cache ? 2 : 1);
    return info.command;
  }
  if (!is_cache || name == "cache --help" || name == "cache -h") return Command::kMount;
  const Result<size_t> none =
      ParseChoice(arguments.size() > 1 ? arguments[1] : "", "list|verify|prune|forget");
  return InContext("after `cache`", none.error());
}

// A first word that is no command is SOURCE, unless it looks like a slip, or no mountpoint follows.
Result<> CheckForMistypedCommand(const std::vector<std::string>& operands) {
  if (operands.empty() || access(operands[0].c_str(), F_OK) == 0) return {};
  const std::string& word = operands[0];
  if (word == "mount") return Fail("to mount, give no command: unwindfs SOURCE MOUNTPOINT");
  std::vector<std::string_view> names;
  for (const CommandInfo& info : AllCommands()) {
    if (!info.name.empty()) names.push_back(info.name.substr(0, info.name.find(' ')));
  }
  if (std::ranges::count(names, word) > 0) return Fail("put `{}` before the options", word);
  struct stat second {};
  const bool has_mountpoint =
      operands.size() == 2 &&
      (stat(operands[1].c_str(), &second) == 0 ? S_ISDIR(second.st_mode) : errno != ENOENT);
  // What is only near a guess may be a mistyped directory.
  const bool may_be_source = has_mountpoint || word.find('/') != std::string::npos;
  std::map<std::string_view, std::string_view> meanings;
  for (const auto& [guesses, command] : kGuessedCommands) {
    for (std::string_view rest = guesses.substr(1); !rest.empty();) {
      const std::string_view guess = TakeUntil(' ', rest);
      meanings[guess] = command;
      if (!may_be_source || guess == word) names.push_back(guess);
    }
  }
  const std::string lowered = absl::AsciiStrToLower(word);
  const auto meant = meanings.find(ClosestWord(lowered, names));
  const std::string suggestion = meant != meanings.end()
                                     ? fmt::format("; did you mean {}?", meant->second)
                                     : Suggestion(lowered, names);
  if (suggestion.empty() && may_be_source) return {};
  return Fail("unknown command: '{}' is neither a command nor a directory{}", word, suggestion);
}

// The shell makes several words of `--base old*.data`. After an input they are all the base's, and
// before any only the first is.
std::vector<std::string> WithEachBaseMarked(Command command,
                                            std::span<const std::string> arguments) {
  std::vector<std::string> marked;
  bool takes_bases = false;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const std::string& word = arguments[at];
    const bool is_option = word.size() > 1 && word[0] == '-';
    // An option that still lacks its value makes the words so far an error.
    const bool is_value =
        takes_bases && marked.back().starts_with('-') && !Tokenize(command, marked);
    if (takes_bases && !is_option && !is_value) marked.emplace_back("--base");
    if (word == "--") takes_bases = false;
    if (!takes_bases && (word == "--base" || word.starts_with("--base="))) {
      takes_bases = std::ranges::count(marked, "--") == 0 &&
                    !Tokenize(command, marked).value_or(Tokens()).operands.empty();
    }
    marked.push_back(word);
    if (word == "--base" && at + 1 < arguments.size()) marked.push_back(arguments[++at]);
  }
  return marked;
}

Config DefaultConfig() {
  cpu_set_t allowed;
  const unsigned cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : sysconf(_SC_NPROCESSORS_ONLN);
  return {.job = {.threads = std::clamp(cpus, 1U, 8U)}, .jobs = std::clamp(cpus / 2, 2U, 8U)};
}

Result<std::string> DefaultCacheDirectory() {
  const auto absolute = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::string(value != nullptr && value[0] == '/' ? value : "");
  };
  // systemd separates several with colons.
  if (const std::string state = absolute("STATE_DIRECTORY"); !state.empty()) {
    return state.substr(0, state.find(':'));
  }
  if (const std::string state = absolute("XDG_STATE_HOME"); !state.empty()) {
    return state + "/unwindfs";
  }
  const std::string home = job::LookUpOwner(geteuid()).home;
  if (home.empty()) return Fail("this user has no home directory for the cache: give --cache=DIR");
  return home + "/.local/state/unwindfs";
}

Result<> Complete(Invocation& invocation) {
  const Command command = invocation.command;
  const CommandInfo& info = InfoOf(command);
  const std::vector<std::string>& operands = invocation.operands;
  if (operands.size() < info.min_operands || operands.size() > info.max_operands) {
    return Fail("{}; usage: unwindfs {}{}{}",
                operands.size() < info.min_operands
                    ? "too few arguments"
                    : fmt::format("unexpected argument '{}'", operands[info.max_operands]),
                info.name, info.name.empty() ? "" : " ", info.synopsis);
  }
  Config& config = invocation.config;
  if (config.job.debuginfod && job::IsStaticProgram()) {
    return Fail(
        "this static build of unwindfs cannot use debuginfod: install the Debian package, or "
        "supply the binaries with --symfs or --buildid-dir");
  }
  if (command == Command::kMount) {
    config.source = operands[0];
    config.mountpoint = operands[1];
    if (config.readers && !config.allow_other) return Fail("readers needs allow_other too");
    if (config.show_archived && config.archive_dir.empty()) {
      return Fail("show-archived needs archive=DIR too");
    }
  }
  if (command == Command::kRecord) return CompleteRecord(invocation);
  if (command >= Command::kConvert && command <= Command::kShare) TRY(CompleteQuery(invocation));
  const bool needs_cache = command == Command::kMount || command >= Command::kWarm;
  if (needs_cache && config.cache_dir.empty()) config.cache_dir = TRY(DefaultCacheDirectory());
  if (command == Command::kTop) {
    invocation.sums_dir =
        config.cache_dir.empty() ? DefaultCacheDirectory().value_or("") : config.cache_dir;
  }
  return {};
}

}  // namespace

Result<Invocation> ParseArguments(std::span<const std::string> arguments) {
  Invocation invocation{.config = DefaultConfig()};
  if (!arguments.empty() && arguments[0] == "help") {
    arguments = arguments.subspan(1);
    const Command command = TakeCommand(arguments).value_or(Command::kMount);
    return Invocation{
        .command = command, .operands = {arguments.begin(), arguments.end()}, .help = true};
  }
  invocation.command = TRY(TakeCommand(arguments));
  std::vector<std::string> own_arguments;
  if (invocation.command == Command::kRecord) {
    own_arguments = TRY(TakePerfArguments(arguments, invocation));
  } else if (invocation.command == Command::kPerf) {
    own_arguments = TRY(TakePerfCommandLine(arguments, invocation));
  } else {
    own_arguments = WithEachBaseMarked(invocation.command, arguments);
  }
  if (invocation.command == Command::kShare) {
    invocation.output = "profile.tar.zst";
    invocation.config.view.policy = sanitize::Policy::kAnonymous;
  }
  const Tokens tokens = TRY(Tokenize(invocation.command, own_arguments));
  invocation.operands = tokens.operands;
  const bool wants_help = std::ranges::any_of(tokens.options, [](const OptionToken& token) {
    return token.option != nullptr && token.option->name == "help";
  });
  if (wants_help) {
    return Invocation{.command = invocation.command, .operands = tokens.operands, .help = true};
  }
  if (invocation.command == Command::kMount) TRY(CheckForMistypedCommand(tokens.operands));
  if (!tokens.unknown.empty()) return UnknownOption(invocation.command, tokens.unknown[0]);
  for (const OptionToken& token : tokens.options) {
    if (token.option != nullptr) {
      TRY(ApplyOption(invocation, *token.option, token.value));
      invocation.options.emplace_back(token.option->name, token.value);
      continue;
    }
    for (const std::string& item : SplitOptionList(token.value)) {
      TRY(ApplyMountOption(invocation, item));
    }
  }
  if (!invocation.help && !invocation.version) TRY(Complete(invocation));
  return invocation;
}

}  // namespace unwindfs::cli
