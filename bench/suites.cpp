// Every case, and every target.
#include "suites.hpp"

#include <shmbroker/text.hpp>

#include "drivers/drivers.hpp"
#include "harness/plots.hpp"

namespace bench {
namespace {

using shmbroker::ChannelOptions;
using shmbroker::Link;
using shmbroker::Wait;
using Path = std::filesystem::path;

const ChannelOptions spinning_ring{.link = Link::ring, .wait = Wait::spin};
const ChannelOptions blocking_ring{.link = Link::ring, .wait = Wait::block};
const ChannelOptions ring_link{.link = Link::ring};
const ChannelOptions defaults{};
const ChannelOptions all_framed{.framing = shmbroker::Framing::every_handle};

constexpr std::nullopt_t any = std::nullopt;
constexpr int jvm_warm_ups = 20;

std::string named(const std::string& name, std::size_t size) {
  return name + ", " + shmbroker::format_size(size);
}

Case iceoryx_case(const std::string& name, bool spins, const Setup& setup) {
  return {.name = name, .driver = iceoryx(spins), .setup = setup, .service = start_iceoryx_daemon};
}

Suite rate(const Path& peers) {
  Suite suite{.name = "rate", .title = "messages a second", .figures = {"million_per_s"}, .plot = plot_bars};
  const Setup small{};
  const Setup large{.size = mib};
  suite.cases = {{"bare ring", bare_ring(), small},
                 {"Aeron, 64 B", aeron(peers), small, 2, jvm_warm_ups},
                 {"ring, batches, 64 B", in_batches(spinning_ring), small},
                 {"ring, 64 B", one_by_one(spinning_ring), small},
                 {"ring, 100 idle senders, 64 B", one_by_one(spinning_ring, 100), small},
                 {"iceoryx2, 64 B", iceoryx2(peers, true), small},
                 iceoryx_case("iceoryx, 64 B", true, small),
                 {"ring, 1 MiB", one_by_one(spinning_ring), large},
                 {"iceoryx2, 1 MiB", iceoryx2(peers, true), large},
                 iceoryx_case("iceoryx, 1 MiB", true, large),
                 {"Aeron, 1 MiB", aeron(peers), large, 2, jvm_warm_ups},
                 {"bare ZeroMQ, 32 B", bare_zeromq(), small},
                 {"default, 64 B", one_by_one(defaults), small},
                 {"default, 1 MiB", one_by_one(defaults), large},
                 {"default, 100 idle senders, 64 B", one_by_one(defaults, 100), small},
                 {"default, batches, 64 B", in_batches(defaults), small},
                 {"every handle framed, 64 B", one_by_one(all_framed), small}};
  suite.ratios = {{"default, 64 B", "ring, 64 B", 0.8},
                  {"default, 1 MiB", "ring, 1 MiB", 0.8},
                  {"default, 64 B", "bare ZeroMQ, 32 B", 5},
                  {"default, 1 MiB", "bare ZeroMQ, 32 B", 5},
                  {"default, 64 B", "iceoryx2, 64 B"},
                  {"default, 100 idle senders, 64 B", "default, 64 B", 0.9},
                  {"ring, 64 B", "iceoryx2, 64 B", 10},
                  {"ring, 64 B", "iceoryx, 64 B", 10},
                  {"ring, 1 MiB", "iceoryx2, 1 MiB", 7},
                  {"ring, batches, 64 B", "Aeron, 64 B", 1.5},
                  {"ring, 100 idle senders, 64 B", "ring, 64 B", 0.9},
                  {"every handle framed, 64 B", "bare ZeroMQ, 32 B"}};
  return suite;
}

Suite shapes(const Path& peers) {
  Suite suite{.name = "shapes",
              .title = "what experiments send, with the default options",
              .figures = {"million_per_s"}};
  const Setup deep{};
  const Setup shallow{.depth = 32};
  const Setup frames{.size = 4 * kib, .depth = 16};
  suite.cases = {{"ring", one_by_one(spinning_ring), deep},
                 {"default", one_by_one(defaults), deep},
                 {"ring, 32 deep", one_by_one(spinning_ring), shallow},
                 {"default, 32 deep", one_by_one(defaults), shallow},
                 {"iceoryx2, 32 deep", iceoryx2(peers, true), shallow},
                 {"parts of frames", in_frames(defaults, false), {.size = frames.size}, 2, 6},
                 {"parts of frames, split", in_frames(defaults, true), {.size = frames.size}, 2, 6},
                 {"parts of frames, 16 deep", in_frames(defaults, false), frames},
                 {"broadcast to 1", broadcast(defaults, 1), deep},
                 {"broadcast to 2", broadcast(defaults, 2), deep},
                 {"broadcast to 8", broadcast(defaults, 8), deep},
                 {"forwarded", forwarded(defaults), deep, 3},
                 {"forwarded, ring", forwarded(ring_link), deep, 3}};
  suite.ratios = {{"ring, 32 deep", "iceoryx2, 32 deep", 4},
                  {"default, 32 deep", "iceoryx2, 32 deep", 4},
                  {"ring, 32 deep", "ring", 0.5},
                  {"default, 32 deep", "default", 0.4},
                  {"parts of frames", "ring", 1},
                  {"parts of frames, split", "ring"},
                  {"parts of frames, 16 deep", "ring"},
                  {"broadcast to 1", "default", 0.8},
                  {"broadcast to 2", "default", 0.4},
                  {"broadcast to 8", "default"},
                  {"forwarded", "default", 1.0 / 3}};
  return suite;
}

Suite latency(const Path& peers) {
  Suite suite{.name = "latency",
              .title = "half a round trip, 64 B",
              .figures = {"p50_ns", "p99_ns", "within_200_ns_percent"},
              .plot = plot_bars};
  const Setup setup{Measure::latency};
  suite.cases = {{"cache line", cache_line(), setup},
                 {"ring, spinning", one_by_one(spinning_ring), setup},
                 {"iceoryx2, spinning", iceoryx2(peers, true), setup},
                 {"Aeron, spinning", aeron(peers), setup, 2, jvm_warm_ups},
                 iceoryx_case("iceoryx, spinning", true, setup),
                 {"futex", futex(), setup},
                 {"ring, blocking", one_by_one(blocking_ring), setup},
                 {"iceoryx2, blocking", iceoryx2(peers, false), setup},
                 iceoryx_case("iceoryx, blocking", false, setup),
                 {"bare ZeroMQ", bare_zeromq(), setup},
                 {"default", one_by_one(defaults), setup},
                 {"default, blocking", one_by_one({.wait = Wait::block}), setup}};
  suite.ratios = {{"ring, spinning", "cache line", any, 2.2},
                  {"ring, spinning", "iceoryx2, spinning", any, 0.45},
                  {"ring, spinning", "ring, spinning", any, 2, "p99_ns", "p50_ns"},
                  {"ring, spinning", "Aeron, spinning", any, 1.4},
                  {"ring, blocking", "futex", any, 1.2},
                  {"default, blocking", "bare ZeroMQ"}};
  return suite;
}

Suite cpu(const Path& peers) {
  Suite suite{.name = "cpu",
              .title = "2,500 messages of 1 MB a second, to a receiver that sleeps",
              .figures = {"receiver_cpu_percent", "sender_cpu_percent", "per_s"},
              .by_placement = false};
  const Setup setup{Measure::cpu, 1'000'000};
  suite.cases = {{"futex", futex(), setup},
                 {"ring, blocking", one_by_one(blocking_ring), setup},
                 {"ring, adaptive", one_by_one(ring_link), setup},
                 {"iceoryx2", iceoryx2(peers, false), setup},
                 iceoryx_case("iceoryx", false, setup),
                 {"default", one_by_one(defaults), setup},
                 {"bare ZeroMQ, 32 B", bare_zeromq(), setup},
                 {"ZeroMQ over TCP", over_tcp("zeromq", false), setup}};
  suite.ratios = {{"ring, blocking", "iceoryx2", any, 0.7},
                  {"ring, adaptive", "iceoryx2", any, 0.7},
                  {"futex", "iceoryx2"},
                  {"ring, adaptive", "ZeroMQ over TCP"},
                  {"default", "bare ZeroMQ, 32 B", any, 1},
                  {"default", "ZeroMQ over TCP"}};
  return suite;
}

Suite sizes(const Path& peers) {
  Suite suite{.name = "sizes",
              .title = "rate against size, 32 deep",
              .figures = {"million_per_s"},
              .plot = plot_against_size};
  for (const std::size_t size : {std::size_t{64}, 4 * kib, 64 * kib, mib, 16 * mib, 100 * mib}) {
    const Setup setup{.size = size, .depth = 32};
    suite.cases.push_back({named("ring", size), one_by_one(spinning_ring), setup});
    suite.cases.push_back({named("iceoryx2", size), iceoryx2(peers, true), setup});
    suite.cases.push_back({named("default", size), one_by_one(defaults), setup});
    for (const char* link : {"ring", "default"}) {
      if (size > 4 * kib) suite.ratios.push_back({named(link, size), named(link, 4 * kib), 0.5, 2});
    }
  }
  return suite;
}

Suite allocator() {
  Suite suite{.name = "allocator",
              .title = "sizes from 64 B to 16 MiB, released out of order, 256 deep",
              .figures = {"million_per_s", "committed_mb", "full_queue_mb"}};
  const Setup mixed{.size = 16 * mib, .depth = 256};
  suite.cases = {{"1 MiB, in order", one_by_one(defaults), {.size = mib, .depth = 256}},
                 {"random", random_sizes(defaults), mixed, 2, 40},
                 {.name = "random, first second",
                  .driver = random_sizes(defaults),
                  .setup = mixed,
                  .only_slice = Seconds(1)}};
  suite.ratios = {{"random", "1 MiB, in order", 1.0 / 3},
                  {"random, first second", "1 MiB, in order", 1.0 / 3},
                  {"random", "random", any, any, "committed_mb", "full_queue_mb"}};
  return suite;
}

Suite payload() {
  const Setup setup{Measure::bandwidth, 64 * mib, 4};
  return {.name = "payload",
          .title = "filling and reading every byte of 64 MiB",
          .figures = {"gb_per_s"},
          .cases = {{"private memory", every_byte(true), setup}, {"messages", every_byte(false), setup}},
          .ratios = {{"messages", "private memory", 0.9}},
          .by_placement = false};
}

Suite attachment() {
  using shmbroker::HugePages;
  const Setup setup{.size = 8 * gib};
  return {.name = "attach",
          .title = "attaching to a prepared session of 8 GiB, and touching all of it",
          .figures = {"ms", "preparation_ms"},
          .cases = {{"4 KiB pages", attach(HugePages::none), setup},
                    {"huge pages", attach(HugePages::any), setup}},
          .ratios = {{"4 KiB pages", "huge pages", 10}},
          .by_placement = false,
          .once = true};
}

Suite study(std::size_t frames) {
  Suite suite{.name = "study",
              .title = "the ring buffer study: frames of 40 kB to two consumers",
              .figures = {"p50_ns", "p99_ns", "within_200_ns_percent", "thousand_per_s",
                          "producer_cpu_percent", "consumers_cpu_percent", "consumer_processes"},
              .by_placement = false,
              .once = true,
              .plot = [](const Suite& measured) { return plot_histograms(measured, ", 1024 slots"); }};
  for (const std::optional<Wait> wait : {std::optional(Wait::spin), {Wait::adaptive}, {Wait::block}, {}}) {
    for (const bool batches : {false, true}) {
      for (std::size_t slots = 256; slots <= 8192; slots *= 2)
        suite.cases.push_back(ring_study(wait, batches, slots, frames));
    }
  }
  return suite;
}

Suite fan_out() {
  const Setup setup{.size = mib, .depth = 128};
  return {.name = "fan-out",
          .title = "regions, and broadcasts of large messages, 128 deep",
          .figures = {"million_per_s", "p50_ns"},
          .cases = {{"plain, 1 MiB", one_by_one(defaults), setup},
                    {"region blocks, 1 MiB", region_blocks(defaults), setup},
                    {"lone block", region_blocks(defaults), {Measure::latency, mib, 128}},
                    {"broadcast to 2, 64 B", broadcast(defaults, 2), {.depth = 128}},
                    {"broadcast to 2, 8 MiB", broadcast(defaults, 2), {.size = 8 * mib, .depth = 128}}},
          .ratios = {{"region blocks, 1 MiB", "plain, 1 MiB", 0.5},
                     {"broadcast to 2, 8 MiB", "broadcast to 2, 64 B"}}};
}

Suite taps() {
  Suite suite{.name = "taps", .title = "a queue with a tap", .figures = {"million_per_s"}};
  for (const std::size_t size : {std::size_t{64}, mib}) {
    const Setup setup{.size = size, .depth = 128};
    suite.cases.push_back({named("no tap", size), one_by_one(defaults), setup});
    for (const auto& [name, driver] : {std::pair("frozen", tapped(defaults, std::nullopt)),
                                       std::pair("every 1000", tapped(defaults, 1000))}) {
      suite.cases.push_back({named(name, size), driver, setup});
      suite.ratios.push_back({named(name, size), named("no tap", size)});
    }
  }
  return suite;
}

Suite network() {
  const Setup setup{Measure::bandwidth, 64 * mib};
  return {.name = "network",
          .title = "64 MiB over TCP on the loopback",
          .figures = {"gb_per_s"},
          .cases = {{"bare libzmq", bare_zeromq_tcp(), setup},
                    {"zeromq", over_tcp("zeromq", false), setup},
                    {"nanomsg", over_tcp("nanomsg", false), setup},
                    {"zeromq into shared memory", over_tcp("zeromq", true), setup},
                    {"ofi into shared memory", over_tcp("ofi", true), setup}},
          .ratios = {{"zeromq", "bare libzmq", 0.9},
                     {"nanomsg", "bare libzmq"},
                     {"ofi into shared memory", "zeromq into shared memory", 1.3}}};
}

}  // namespace

std::vector<Suite> all_suites(const Path& peers, std::size_t frames) {
  return {rate(peers),     shapes(peers),  uneven_suite(),    latency(peers), cpu(peers), sizes(peers),
          allocator(),     payload(),      attachment(),      study(frames),  fan_out(),  network(),
          workers_suite(), daemon_suite(), footprint_suite(), scale_suite(),  taps(),     record_suite()};
}

}  // namespace bench
