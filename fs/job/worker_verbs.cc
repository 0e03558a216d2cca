#include "fs/job/worker_verbs.h"

#include <algorithm>

#include "convert/audit/audit_input.h"
#include "convert/base/proto.h"
#include "convert/binary/locator.h"
#include "convert/explain/explain.h"
#include "convert/pipeline/resolve.h"
#include "convert/profile/open.h"
#include "convert/profile/trailer.h"

namespace unwindfs::job {
namespace {

std::string WarningAbout(const profile::Report& report) {
  const std::string missed = explain::MissedBinariesWarning(report);
  const std::string lost = explain::LossWarning(report);
  return missed + (missed.empty() || lost.empty() ? "" : ". Also, ") + lost;
}

// A map may be written later.
bool LacksJitNames(const profile::Profile& profile) {
  return std::ranges::any_of(profile.table.locations, [&](const profile::Location& location) {
    const profile::Module& module = profile.table.modules[location.module];
    if (module.kind != process::FileKind::kAnonymous) return false;
    const auto names = profile.names.find(profile::ModuleKey(module));
    return names == profile.names.end() || names->second.Find(location.offset) == nullptr;
  });
}

struct Verbs {
  Result<ResolveReply> operator()(const Resolve& verb) {
    const pipeline::Unwinding stored = order.stored ? order.stored->Copy() : pipeline::Unwinding();
    const perf::RecordingFiles files = TRY(profile::HoldIfPipedView(services.open(0, false)));
    pipeline::Resolved& resolved = *(remains = std::make_shared<pipeline::Resolved>());
    resolved = TRY(
        pipeline::Resolve(files,
                          {.convert = {.view = verb.view,
                                       .search = services.search,
                                       .threads = order.config.threads,
                                       .stored = order.stored ? &stored : nullptr,
                                       .unwinds_again = verb.tries_again,
                                       .trusts_build_ids = verb.window_boot && !verb.looks_up_names,
                                       .ended_ns = static_cast<int64_t>(verb.date_ns),
                                       .on_progress = services.on_progress},
                           .names = verb.names,
                           .looks_up_names = verb.looks_up_names,
                           .drops_unsampled_tasks = verb.drops_unsampled_tasks,
                           .window_boot = verb.window_boot,
                           .may_leave_as_is = verb.may_leave_as_is,
                           .on_naming = services.on_naming},
                          services.output_fd));
    if (verb.returns_chains) unwinding = std::move(resolved.unwinding);
    const profile::Report& report = resolved.profile.report;
    return ResolveReply{
        .form = resolved.form,
        .samples = report.samples,
        .lost_samples = report.lost_samples,
        .salvaged = report.salvaged,
        .is_damaged = resolved.is_damaged,
        .has_lost_data = resolved.has_lost_data,
        .has_looked_up_names = verb.looks_up_names && verb.view.names != sanitize::NamesMode::kOff,
        .lacks_jit_names =
            resolved.form == profile::Form::kRecording && LacksJitNames(resolved.profile),
        .warning = resolved.is_left_as_is ? "" : WarningAbout(report),
        .new_names = std::move(resolved.new_names),
        .outline = profile::OutlineOf(resolved.profile),
        .input_checksum = resolved.is_left_as_is
                              ? profile::ChecksumInFooter(files.main.get(), report.view_bytes)
                              : std::nullopt,
        .found_no_names = resolved.found_no_names};
  }

  Result<query::Outcome> operator()(const Answer& verb) const {
    return query::Answer(verb.query,
                         {services.open, services.output_fd, order.config.threads, services.sum});
  }

  Result<pipeline::Joined> operator()(const Join& verb) const {
    const perf::RecordingFiles kept = services.open(0, false);
    return pipeline::Join(kept, services.open(1, false), verb.shown_as, services.output_fd);
  }

  Result<audit::AuditReport> operator()(const Audit& verb) const {
    return audit::Audit(services.open(0, false), verb.view);
  }

  Result<SurveyReply> operator()(const Survey& verb) const {
    SurveyReply reply;
    for (uint32_t input = 0; input < verb.inputs; ++input) {
      if (const auto outline = profile::ReadOutline(services.open(input, false))) {
        reply.outlines.emplace(input, *outline);
      }
    }
    return reply;
  }

  Result<GoneBinaries> operator()(const SeekBinaries& /*verb*/) const {
    const binary::BinaryLocator locator(services.search, {});
    GoneBinaries gone;
    for (const auto& [identity, verdict] : order.stored.value_or(index::UnwindingRef()).binaries) {
      if (verdict.was_used() && !locator.LocateAgain(identity, verdict).elf) {
        gone.paths.push_back(identity.path);
      }
    }
    return gone;
  }

  Result<handover::HandedOver> operator()(const HandOver& /*verb*/) const {
    const perf::RecordingFiles files = services.open(0, false);
    profile::Profile profile = TRY(profile::Open(TRY(profile::Classify(files)), files));
    return handover::WriteFilesForPerf(std::move(profile), services.search, services.output_fd);
  }

  const WorkOrder& order;
  const WorkerServices& services;
  std::optional<pipeline::Unwinding> unwinding;
  std::shared_ptr<pipeline::Resolved> remains;
};

}  // namespace

Result<WorkResult> CarryOut(const WorkOrder& order, const WorkerServices& services) {
  Verbs verbs{order, services};
  const auto carry_out = [&verbs](const auto& verb) {
    return verbs(verb).map([](const auto& reply) { return EncodeProto(reply); });
  };
  std::string outcome = TRY(std::visit(carry_out, order.verb));
  return WorkResult{std::move(outcome), std::move(verbs.unwinding), std::move(verbs.remains)};
}

}  // namespace unwindfs::job
