#include "convert/base/demangle.h"

#include <absl/strings/ascii.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

// libiberty.h would otherwise declare a basename that conflicts with glibc's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#undef HAVE_DECL_BASENAME

namespace unwindfs {
namespace {

std::string Utf8Of(uint32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string bytes(1, static_cast<char>(0xff80 >> more | code >> 6 * more));
  for (int shift = 6 * (more - 1); shift >= 0; shift -= 6) {
    bytes += static_cast<char>(0x80 | (code >> shift & 0x3f));
  }
  return bytes;
}

// At the first letter beyond ASCII in a part of a legacy Rust name, such as "$uf6$", libiberty
// leaves the rest of that part as it is.
std::string WithoutRustEscapes(std::string_view name) {
  constexpr auto kEscapes =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"$SP$", "@"},
                                                                    {"$BP$", "*"},
                                                                    {"$RF$", "&"},
                                                                    {"$LT$", "<"},
                                                                    {"$GT$", ">"},
                                                                    {"$LP$", "("},
                                                                    {"$RP$", ")"},
                                                                    {"$C$", ","},
                                                                    {"..", "::"}});
  std::string plain;
  while (!name.empty()) {
    const auto* escape = std::ranges::find_if(
        kEscapes, [name](const auto& entry) { return name.starts_with(entry.first); });
    uint32_t code = 0;
    const char* end =
        name.starts_with("$u")
            ? std::from_chars(name.data() + 2, name.data() + name.size(), code, 16).ptr
            : name.data();
    const size_t digits_end = end - name.data();
    if (escape != kEscapes.end()) {
      plain += escape->second;
      name.remove_prefix(escape->first.size());
    } else if (code != 0 && code <= 0x10ffff && name.substr(digits_end).starts_with('$')) {
      plain += Utf8Of(code);
      name.remove_prefix(digits_end + 1);
    } else {
      plain += name.front();
      name.remove_prefix(1);
    }
  }
  return plain;
}

// Calls the handler once its thread has used 125 ms more of CPU time. One tick serves for all the
// symbols of that time, so they cost no system call.
class CpuTick {
 public:
  explicit CpuTick(void (*handler)(int)) {
    struct sigaction action {};
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART | SA_NODEFER;
    sigaction(SIGVTALRM, &action, nullptr);
    sigaddset(&action.sa_mask, SIGVTALRM);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, nullptr);
    sigevent event{.sigev_signo = SIGVTALRM, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = gettid();
    if (timer_t made{}; timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &made) == 0) timer_ = made;
  }
  ~CpuTick() {
    if (timer_) timer_delete(*timer_);
  }

  void Request() {
    constexpr itimerspec kOnce{.it_value = {.tv_nsec = 125'000'000}};
    if (!is_pending_.exchange(true) && timer_) timer_settime(*timer_, 0, &kOnce, nullptr);
  }
  void NoteArrival() { is_pending_ = false; }

 private:
  std::optional<timer_t> timer_;
  std::atomic<bool> is_pending_ = false;
};

// One run of libiberty's demanglers for Rust and C++, in the form that leaves the name's memory to
// us. Both can work without end, even printing nothing, and neither can be told to stop.
//
// So a run is stopped in two steps. First its symbol is erased. The only code that allocates is
// that for a Unicode identifier of Rust, which then fails and frees what it has. Whatever still
// runs at the next call of the callback, or a tick later, holds nothing, and is left by a longjmp.
class ItaniumRun {
 public:
  ItaniumRun(std::string symbol, int options) : symbol_(std::move(symbol)), options_(options) {}

  // Empty if it is no such symbol.
  std::string Name() && {
    // libiberty refuses any longer symbol by itself, for fear of the stack.
    constexpr size_t kShortSymbol = 1024;
    constexpr size_t kLargestStack = 512 << 20;
    if (symbol_.size() <= kShortSymbol) {
      Run(this);
    } else if (const size_t stack_bytes = StackBytes(); stack_bytes <= kLargestStack) {
      options_ |= DMGL_NO_RECURSE_LIMIT;
      pthread_attr_t attributes;
      pthread_attr_init(&attributes);
      pthread_attr_setstacksize(&attributes, stack_bytes);
      if (pthread_t thread{}; pthread_create(&thread, &attributes, Run, this) == 0) {
        pthread_join(thread, nullptr);
      }
      pthread_attr_destroy(&attributes);
    }
    return std::move(name_);
  }

 private:
  // It takes a frame and two components for each byte, and d_print_init takes 16 bytes for each
  // pair of a template and a reference to a parameter, each of which it may count twice.
  size_t StackBytes() const {
    size_t references = 0;
    for (size_t at = 1; at < symbol_.size(); ++at) {
      const bool is_reference = symbol_[at - 1] == 'R' || symbol_[at - 1] == 'O';
      if (is_reference && (symbol_[at] == 'T' || symbol_[at] == 'S')) ++references;
    }
    return (2 << 20) + 1024 * symbol_.size() + 64 * references * std::ranges::count(symbol_, 'I');
  }

  static void Append(const char* text, size_t size, void* self) {
    ItaniumRun& run = *static_cast<ItaniumRun*>(self);
    if (run.is_too_long_) siglongjmp(run.exit_, 1);
    run.is_too_long_ = run.size_ + size > kLongestDemangledName;
    if (run.is_too_long_) return run.EraseSymbol();
    std::copy_n(text, size, run.text_ + run.size_);
    run.size_ += size;
  }

  static CpuTick& Tick() {
    thread_local CpuTick tick([](int /*signal*/) {
      Tick().NoteArrival();
      ItaniumRun* run = running_;
      if (run == nullptr) return;
      if (++run->ticks_ > kLastTick) siglongjmp(run->exit_, 1);
      if (run->ticks_ == kLastTick) run->EraseSymbol();
      Tick().Request();
    });
    return tick;
  }

  void EraseSymbol() { std::ranges::fill(symbol_, '\0'); }

  // A legacy Rust symbol is a C++ one too. Rust's has no limit but that on its depth.
  bool Print() {
    const char* symbol = symbol_.c_str();
    if (rust_demangle_callback(symbol, options_ & ~DMGL_NO_RECURSE_LIMIT, Append, this) != 0) {
      return true;
    }
    if (!is_too_long_) size_ = 0;
    return cplus_demangle_v3_callback(symbol, options_, Append, this) != 0;
  }

  static void* Run(void* self) {
    // Only the pages that are written take memory.
    thread_local const auto text = std::make_unique_for_overwrite<char[]>(kLongestDemangledName);
    ItaniumRun& run = *static_cast<ItaniumRun*>(self);
    run.text_ = text.get();
    CpuTick& tick = Tick();
    if (sigsetjmp(run.exit_, 0) == 0) {
      running_ = &run;
      tick.Request();
      run.is_printed_ = run.Print();
    }
    running_ = nullptr;
    if (run.ticks_ >= kLastTick || !(run.is_printed_ || run.is_too_long_)) return nullptr;
    run.name_.assign(run.text_, run.size_).append(run.is_too_long_ ? "\u2026" : "");
    return nullptr;
  }

  static constexpr int kLastTick = 3;  // The first may come at once.
  static inline thread_local std::atomic<ItaniumRun*> running_ = nullptr;

  std::string symbol_;
  int options_;
  char* text_ = nullptr;
  size_t size_ = 0;
  bool is_printed_ = false;
  bool is_too_long_ = false;
  std::atomic<int> ticks_ = 0;
  sigjmp_buf exit_{};
  std::string name_;
};

std::string DemangleItanium(std::string_view symbol, int options) {
  // ThinLTO's suffix can hold an E, which libiberty takes for the end of a legacy Rust name.
  const std::string name =
      ItaniumRun(std::string(symbol.substr(0, symbol.find(".llvm."))), options).Name();
  const bool is_legacy_rust = symbol.find("17h") != std::string_view::npos;
  return is_legacy_rust && name.find("$u") != std::string::npos ? WithoutRustEscapes(name) : name;
}

// libiberty cannot be stopped in a D symbol, so what that may expand to is worked out first. "Q"
// and a distance in base 26 repeat a name, or a type that ends before the "Q".
bool ExpandsWithinLimit(std::string_view symbol) {
  constexpr size_t kLongestSymbol = 16 << 10;  // It may take a frame for each byte.
  constexpr uint64_t kMostExpandedBytes = 16 << 20;
  if (symbol.size() > kLongestSymbol) return false;
  std::vector<uint64_t> before = {0};  // By position: the most that the bytes before it stand for.
  for (size_t at = 0; at < symbol.size() && before.back() <= kMostExpandedBytes; ++at) {
    uint64_t distance = 0;
    for (size_t next = at + 1; symbol[at] == 'Q' && next < symbol.size() && distance <= at;
         ++next) {
      distance = distance * 26 + ((symbol[next] | 0x20) - 'a');
      if (!absl::ascii_isupper(symbol[next])) break;
    }
    uint64_t repeated = 0;
    if (distance > 0 && distance <= at) {
      repeated = absl::ascii_isdigit(symbol[at - distance]) ? distance
                                                            : before[at] - before[at - distance];
    }
    before.push_back(before[at] + 1 + repeated);
  }
  return before.back() <= kMostExpandedBytes;
}

std::string DemangleD(std::string_view symbol, bool with_parameters) {
  if (!ExpandsWithinLimit(symbol)) return "";
  const std::unique_ptr<char, decltype(&std::free)> text(
      dlang_demangle(std::string(symbol).c_str(), DMGL_DLANG), &std::free);
  std::string name = text ? text.get() : "";
  if (name.size() > kLongestDemangledName) return name.substr(0, kLongestDemangledName) + "\u2026";
  // "shop.sum!(long).sum(long) const": the last brackets, unless they are a template's.
  size_t open = name.rfind(')');
  if (with_parameters || open == std::string::npos || name.find('.', open) != std::string::npos) {
    return name;
  }
  for (int depth = 1; depth > 0 && open > 0;) {
    --open;
    depth += name[open] == ')' ? 1 : name[open] == '(' ? -1 : 0;
  }
  return open == 0 || name[open - 1] == '!' ? name : name.substr(0, open);
}

// "camlShop__$2b_86" is Shop.+_86. Later versions part modules by "." or "$", and escape by "$$".
// The number stays, since it is all that tells one anonymous function from another.
std::string DemangleOcaml(std::string_view symbol) {
  std::string name;
  for (symbol.remove_prefix(4); !symbol.empty();) {
    const size_t marks = symbol.starts_with("$$") ? 2 : 1;
    const std::string_view digits = symbol.substr(std::min(marks, symbol.size()), 2);
    uint8_t code = 0;
    const bool is_escape =
        symbol[0] == '$' && digits.size() == 2 && (marks == 2 || absl::ascii_isdigit(digits[0])) &&
        std::from_chars(digits.data(), digits.data() + 2, code, 16).ptr == digits.data() + 2;
    const bool is_dot = symbol[0] == '$' || symbol.starts_with("__");
    name += is_escape ? static_cast<char>(code) : is_dot ? '.' : symbol[0];
    symbol.remove_prefix(is_escape ? marks + 2 : symbol.starts_with("__") ? 2 : 1);
  }
  return name;
}

std::string DemangleWith(std::string_view symbol, bool with_parameters) {
  if (symbol.size() > kLongestDemangledSymbol) return std::string(symbol);
  std::string name;
  if (symbol.starts_with("_Z") || symbol.starts_with("_R")) {
    name = DemangleItanium(symbol, with_parameters ? DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP : 0);
  } else if (symbol.starts_with("_D")) {
    name = DemangleD(symbol, with_parameters);
  } else if (symbol.size() > 4 && symbol.starts_with("caml") && absl::ascii_isupper(symbol[4])) {
    name = DemangleOcaml(symbol);
  }
  return name.empty() ? std::string(symbol) : name;
}

}  // namespace

std::string Demangle(std::string_view symbol) { return DemangleWith(symbol, false); }

std::string DemangleSignature(std::string_view symbol) {
  std::string signature = DemangleWith(symbol, true);
  // A compiler's copy of a function, or its cold part, is still that function.
  signature.resize(std::min(signature.size(), signature.find(" [clone .")));
  return signature == symbol ? Demangle(symbol) : signature;
}

std::string_view WithoutCopySuffix(std::string_view symbol) {
  constexpr auto kWords = std::to_array<std::string_view>({".llvm", ".constprop", ".isra", ".part",
                                                           ".cold", ".lto_priv", ".localalias",
                                                           ".specialized", ".__uniq", ".__part"});
  // Most symbols have no dot, and find is many times as quick as rfind.
  while (symbol.find('.') != std::string_view::npos) {
    std::string_view rest = symbol;
    const size_t last_dot = rest.rfind('.');
    const bool is_numbered = last_dot + 1 < rest.size() &&
                             rest.find_first_not_of("0123456789ABCDEF", last_dot + 1) == rest.npos;
    if (is_numbered) rest = rest.substr(0, last_dot);
    const size_t dot = rest.rfind('.');
    if (dot == 0 || dot == std::string_view::npos) return symbol;
    const std::string_view word = rest.substr(dot);
    const bool is_whole = is_numbered || word == ".cold" || word == ".localalias";
    if (!is_whole || std::ranges::count(kWords, word) == 0) return symbol;
    symbol = rest.substr(0, dot);
  }
  return symbol;
}

}  // namespace unwindfs
