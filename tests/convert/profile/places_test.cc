// Where a stack ran: its host, its cgroup and its process.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include <utility>
#include "convert/profile/cgroup_label.h"
#include "convert/profile/merger.h"
#include "convert/profile/selection.h"
#include "tests/support/built_profile.h"
#include "tests/support/or_die.h"
#include "tests/support/profile_files.h"

namespace unwindfs::profile {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// One thread, which moves to another cgroup after two samples.
Profile MovingThread(std::string_view host, const Selection& selection = {}) {
  RecordingBuilder builder;
  builder.Event({.sample_type = kFramePointerLayout | perf::kSampleCgroup}).Task(7).Comm("app");
  builder.TextFeature(perf::Feature::kHostname, host);
  builder.Cgroup(1, "/system.slice/a.service").Cgroup(2, "/system.slice/b.service");
  for (const uint64_t cgroup : {1, 1, 2}) builder.Sample({.ip = 0x1000, .cgroup = cgroup});
  Profile profile = OrDie(OpenProfile(BuiltProfile(builder).File()));
  OrDie(ReadSelection(profile, ProfileDetail::kStacks, selection, {}));
  return profile;
}

std::vector<std::string> PlacesOf(const Profile& profile) {
  std::vector<std::string> places;
  for (const StackTotals& stack : profile.stacks) {
    const Thread& thread = profile.threads[stack.thread];
    places.push_back(fmt::format("{} {} {}", thread.host, thread.cgroup, stack.samples));
  }
  return places;
}

TEST(Places, AreSelectedByHostAndCgroup) {
  EXPECT_THAT(PlacesOf(MovingThread("web1", {.host = "^web", .cgroup = "b.service"})),
              ElementsAre("web1 /system.slice/b.service 1"));
  EXPECT_THAT(PlacesOf(MovingThread("web1", {.host = "db"})), IsEmpty());
}

TEST(Places, StayApartWhenProfilesAreMerged) {
  ProfileMerger merger;
  for (const char* host : {"web1", "web2", "web1"}) {
    const Profile profile = MovingThread(host);
    merger.SetEvents(profile.events);
    merger.Add(profile, {0});
  }
  EXPECT_THAT(PlacesOf(merger.profile()),
              ElementsAre("web1 /system.slice/a.service 4", "web1 /system.slice/b.service 2",
                          "web2 /system.slice/a.service 2", "web2 /system.slice/b.service 1"));
}

TEST(Places, ACgroupGoesByItsUnitOrContainer) {
  const std::string id = "3f2a1b9c0d1e" + std::string(52, 'f');
  for (const auto& [path, label] : std::vector<std::pair<std::string, std::string>>{
           {"/", "/"},
           {"/jobs/nightly", "/jobs/nightly"},
           {"/system.slice/shopd.service/workers", "shopd.service"},
           {"/user.slice/user-1000.slice/user@1000.service/app.slice/foot.scope", "foot.scope"},
           {"/docker/" + id, "docker 3f2a1b9c0d1e"},
           {"/machine.slice/libpod-" + id + ".scope/container", "podman 3f2a1b9c0d1e"},
           {"/lxc.payload.db/system.slice/cron.service", "cron.service in lxc db"},
           {"/kubepods.slice/kubepods-pod5d1c22ab_17e2.slice/cri-containerd-" + id + ".scope",
            "containerd 3f2a1b9c0d1e in pod 5d1c22ab"}}) {
    EXPECT_EQ(CgroupLabel(path), label);
  }
}

}  // namespace
}  // namespace unwindfs::profile
