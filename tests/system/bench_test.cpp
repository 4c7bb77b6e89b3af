// That the harness runs and adds up. How fast anything is, it does not ask.
#include <nlohmann/json.hpp>

#include "support/catch.hpp"
#include "support/daemon.hpp"

using namespace testing;
using nlohmann::json;

namespace {

/// The one suite of results.json.
json measure(Words words) {
  const TempFolder folder;
  words.insert(words.begin(), {program("shmbench"), "--out", folder / "out", "--rounds", "2", "--slices", "2",
                               "--seconds", "0.002"});
  const Outcome outcome = run(words);
  INFO(outcome.errors);
  REQUIRE(outcome.status == 0);
  json suite = json::parse(read_file(folder / "out/results.json")).at("suites").at(0);
  for (const json& one : suite.at("cases")) CHECK_HAS(outcome.output, one.at("name").get<std::string>());
  return suite;
}

bool has_two_cores() { return std::stoi(run({"nproc"}).output) >= 2; }

}  // namespace

TEST_CASE("the benchmark's ratios follow from its samples, and a missing peer is left out") {
  SKIP_UNLESS(has_two_cores(), "it needs two cores");
  const Daemon daemon;
  const json suite = measure({"cpu", "--only", "ring, adaptive", "--only", "TCP", "--only", "iceoryx2"});
  REQUIRE(suite.at("cases").size() == 3);
  CHECK(suite["cases"][1].at("installed") == false);
  std::vector<double> medians;
  for (const json& one : {suite["cases"][0], suite["cases"][2]}) {
    std::vector<double> values;
    for (const json& sample : one.at("samples"))
      values.push_back(sample.at("figures").at("receiver_cpu_percent"));
    REQUIRE(values.size() == 4);
    std::ranges::sort(values);
    medians.push_back((values[1] + values[2]) / 2);
  }
  REQUIRE(suite.at("ratios").size() == 1);
  CHECK(suite["ratios"][0].at("ratio") == medians[0] / medians[1]);
}

TEST_CASE("the ring buffer study accounts for every frame in every way of waiting") {
  SKIP_UNLESS(has_two_cores(), "it needs two cores");
  const Daemon daemon;
  const json suite = measure({"study", "--only", " 256 slots", "--frames", "1000"});
  CHECK(suite.at("cases").size() == 8);
  for (const json& one : suite.at("cases")) {
    double percent = 0;
    for (const auto& [name, value] : one.at("samples").at(0).at("figures").items())
      percent += name.starts_with("bin_") ? value.get<double>() : 0;
    CHECK(std::abs(percent - 100) < 0.001);
  }
}
