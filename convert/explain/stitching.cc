
// What stitching gained, how far to trust it, and what it would gain.
#include <fmt/core.h>

#include <algorithm>

#include "convert/explain/advice.h"

namespace unwindfs::explain {
namespace {

constexpr uint64_t kEnoughTrials = 100;
constexpr double kTolerableStitchError = 0.01;

std::string StitchErrorText(double error) {
  if (error < 0.0001) return "under 0.01%";
  return error < 0.01 ? fmt::format("about {:.2f}%", 100 * error)
                      : fmt::format("about {:.1f}%", 100 * error);
}

std::string ForecastAdvice(const profile::Report& report) {
  const profile::StitchReport& forecast = report.stitch_forecast;
  // It is scaled up from part of the recording.
  const auto share = [&report](uint64_t count) {
    return ShareText(std::min(count, report.stops[Stop::kStackCopyExhausted]), StackCount(report));
  };
  std::string text = fmt::format(
      "stitch=on would continue about {} of stacks from other samples, and take {} more to a root",
      share(forecast.samples), share(forecast.roots));
  if (forecast.estimated_error && forecast.trials >= kEnoughTrials) {
    text += fmt::format("; {} of the continued ones would have a wrong frame",
                        StitchErrorText(*forecast.estimated_error));
  }
  return text;
}

}  // namespace

std::string StitchingText(const profile::Report& report) {
  const profile::StitchReport& stitched = report.stitched;
  if (stitched.samples == 0) return "";
  const uint64_t stacks = StackCount(report);
  std::string text = fmt::format(
      "Stitching continued {} stacks ({}) with {} frames inferred from other samples. Without it, "
      "{} would reach a root.\n",
      stitched.samples, ShareText(stitched.samples, stacks), stitched.frames,
      ShareText(report.stops[Stop::kReachedRoot] - stitched.roots, stacks));
  if (!stitched.estimated_error) {
    return text + "No known chain was fit for a trial, so their error is unknown.\n";
  }
  text += fmt::format(
      "By {} trial{} on known chains, {} of the continued stacks have a wrong frame.",
      stitched.trials, stitched.trials == 1 ? "" : "s", StitchErrorText(*stitched.estimated_error));
  if (stitched.trials < kEnoughTrials) return text + " So few give only a rough idea.\n";
  // Most trials check frames within a copy, and only an anchor's checks those beyond it.
  if (report.anchors > 0 && report.anchors < kEnoughTrials) {
    text += fmt::format(" But with only {} anchor{}, a rare caller far up the stack can go unseen.",
                        report.anchors, report.anchors == 1 ? "" : "s");
  }
  return text + "\n";
}

std::vector<std::string> StitchingAdvice(const profile::Report& report) {
  std::vector<std::string> advice;
  const uint64_t too_few = StackCount(report) / 1000;
  if (report.stitch_forecast.samples > too_few) advice.push_back(ForecastAdvice(report));
  if (report.stitch == sanitize::StitchMode::kOff &&
      report.stops[Stop::kStackCopyExhausted] > too_few) {
    advice.push_back(fmt::format(
        "stitch=off leaves the cut stacks as they are{}: `unwindfs explain --stitch=on` shows what "
        "continuing them gains",
        report.anchors > 0 ? fmt::format(", and {} anchors unused", report.anchors) : ""));
  }
  if (report.stitched.trials >= kEnoughTrials &&
      report.stitched.estimated_error.value_or(0) > kTolerableStitchError) {
    advice.emplace_back(
        "Inferred frames are often wrong in this recording: use stitch=off, or record for longer "
        "or with a larger copy");
  }
  return advice;
}

}  // namespace unwindfs::explain
