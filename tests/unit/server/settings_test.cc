// The decisions that follow from the config, the files' versions and the machine.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "server/options.h"
#include "server/repository/config.h"
#include "server/system/host.h"

namespace tflserve::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

TEST(Policy, PicksVersionsAndKeepsLabelledOnes) {
  EXPECT_THAT(WantedVersions({}, {}, {1, 2, 10}), ElementsAre(10));
  EXPECT_THAT(WantedVersions({.latest = 2}, {}, {1, 2, 10}), ElementsAre(2, 10));
  EXPECT_THAT(WantedVersions({.specific = {1, 3}}, {}, {1, 2, 10}), ElementsAre(1));
  EXPECT_THAT(WantedVersions({}, {{"old", 1}, {"next", 11}}, {1, 2, 10}), ElementsAre(1, 10));
}

TEST(Policy, MovesALabelOnlyToALoadedVersion) {
  EXPECT_THAT(MoveLabels({{"a", 1}}, {{"a", 2}}, {1}), ElementsAre(Pair("a", 1)));
  EXPECT_THAT(MoveLabels({{"a", 1}}, {{"a", 2}}, {1, 2}), ElementsAre(Pair("a", 2)));
  EXPECT_THAT(MoveLabels({{"a", 1}}, {{"b", 2}}, {1}), ElementsAre(Pair("b", 2)));
}

TEST(Config, TakesTheTextFormatsVariations) {
  const StatusOr<ModelConfig> config = ParseModelConfig(
      "\xEF\xBB\xBFmodel_config_list: {  # A comment\r\n"
      "  config: [{name: 'a', base_path: '/m' '/a'; model_type: TENSORFLOW instances: 3}]\r\n}",
      {.instances = 1, .max_queue_length = 7});
  ASSERT_TRUE(config.ok()) << config.status();
  EXPECT_EQ(config->at(0).base_path, "/m/a");
  EXPECT_EQ(config->at(0).settings.limits.instances, 3);
  EXPECT_EQ(config->at(0).settings.limits.max_queue_length, 7);
}

std::string ErrorOf(const std::string& second_model) {
  const std::string first = "model_config_list {\nconfig { name: 'a' base_path: '/a' }\n";
  return ParseModelConfig(first + "config {\n" + second_model + "}}", {}).status().ToString();
}

TEST(Config, ErrorsNameTheLine) {
  EXPECT_THAT(ErrorOf("name: 'a' base_path: '/b'"),
              HasSubstr("line 4: model \"a\" is listed twice"));
  EXPECT_THAT(ErrorOf("base_path: '/b'"), HasSubstr("line 3: the model needs a name"));
  EXPECT_THAT(ErrorOf("name: 'b'\nbase_path: 's3://b'"), HasSubstr("line 5: base_path is"));
  EXPECT_THAT(ErrorOf("name: b"), HasSubstr("line 4, column 7"));
  EXPECT_THAT(ErrorOf("name: 'b' base_path: '/b'\nmodel_version_policy { specific {} }"),
              HasSubstr("line 5: `specific` needs"));
  EXPECT_THAT(ErrorOf(std::string(1, '\0')), HasSubstr("line 4: it has a NUL byte"));
  EXPECT_THAT(ParseModelConfig("# a\rb {}", {}).status().ToString(), HasSubstr("CR alone"));
  EXPECT_THAT(ParseModelConfig("", {}).status().ToString(), HasSubstr("no model_config_list"));
}

// A made-up /proc and /sys.
class Cgroups : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text << "\n";
  }

  std::string root_ = ::testing::TempDir() + "cgroups-XXXXXX";
};

TEST_F(Cgroups, Version2TakesTheTightestLimitOnTheWayUp) {
  const int cores = UsableCores(root_);
  Write("/proc/self/cgroup", "0::/pods/ours");
  Write("/sys/fs/cgroup/pods/ours/cpu.max", "max 100000");
  Write("/sys/fs/cgroup/pods/ours/memory.max", "max");
  EXPECT_EQ(UsableCores(root_), cores);
  Write("/sys/fs/cgroup/pods/cpu.max", "50000 100000");
  Write("/sys/fs/cgroup/pods/memory.max", "3000000");
  Write("/sys/fs/cgroup/memory.max", "4000000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemory(root_), 3'000'000);
}

TEST_F(Cgroups, Version1InAContainerHasItsLimitsAtTheTop) {
  Write("/proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000");
  Write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000000");
  EXPECT_EQ(UsableCores(root_), 1);
  EXPECT_EQ(UsableMemory(root_), 5'000'000);
}

TEST(Options, DefaultsFollowTheMachineAndLeaveGivenValues) {
  const ServeOptions options =
      WithDefaults({.max_queued_bytes = 5}, {.cores = 3, .memory_bytes = 256 << 20, .files = 1024});
  EXPECT_EQ(options.threads, 3);
  EXPECT_EQ(options.repository.limits.instances, 36);
  EXPECT_EQ(options.max_request_bytes, 32 << 20);
  EXPECT_EQ(options.max_queued_bytes, 5);
  EXPECT_EQ(options.max_connections, 320);
}

}  // namespace
}  // namespace tflserve::server
