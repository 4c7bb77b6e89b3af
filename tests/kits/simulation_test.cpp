// The routing and shaping of the time frame kit, on a simulated clock and network.
#include <numeric>
#include <random>
#include <set>

#include "support/payload.hpp"
#include "support/wiring.hpp"
#include "timeframe/core/shaping.hpp"

using namespace testing;
using namespace timeframe::detail;

namespace {

using Span = timeframe::detail::Duration;
constexpr std::uint64_t part_size = 44000000;  // a 250th of 11 GB
constexpr Span alone = 8ms;                    // a part that has the link to itself
constexpr Span period = 25ms;

/// Transfers to one builder share its link equally. Heartbeats reach each sender with a delay of its own.
class Farm {
 public:
  struct Fate {
    Time published{};
    std::map<std::size_t, std::size_t> parts{};  // by the builder that got them
    std::size_t most_at_once = 0;
    std::vector<Span> delays{};  // by sender
  };

  Farm(const std::vector<double>& priorities, std::size_t builders, double factor = 1) : builders_(builders) {
    for (const double priority : priorities) settings_.senders.push_back({.priority = priority});
    settings_.stagger_factor = factor;
    settings_.buffer_size = 16 * gib;
    for (std::size_t index = 0; index < priorities.size(); ++index) {
      senders_.emplace_back(*this, index);
      every(1s, Time(1ms * (random_() % 1000)), [this, index] { exchange_heartbeats(senders_[index]); });
    }
    for (std::size_t builder = 0; builder < builders; ++builder) start(builder);
    run_for(3s);
  }

  void start(std::size_t builder) { builders_[builder].share.emplace(senders_.size(), timeout, random_()); }
  void leave(std::size_t builder) { builders_[builder].share->leave(now); }
  void kill(std::size_t builder) {
    builders_[builder].share.reset();
    for (const Transfer& transfer : std::exchange(builders_[builder].transfers, {}))
      --senders_[transfer.sender].under_way[builder];
  }

  void publish(std::size_t count) {
    for (; count > 0; --count, ++next_id) {
      fates[next_id] = {.published = now, .delays = std::vector<Span>(senders_.size())};
      for (Node& sender : senders_) {
        if (!sender.shaper.has_room(part_size)) FAIL("a buffer is full");
        sender.shaper.add_part(next_id, part_size, numbered(memory_.allocate(8), next_id), now);
        turn(sender);
      }
      run_for(period);
    }
  }

  void run_for(Span span) {
    const Time end = now + span;
    while (events_.begin()->first <= end) {
      const auto event = events_.extract(events_.begin());
      now = event.key();
      event.mapped()();
    }
    now = end;
  }

  /// The builder that got all its parts.
  [[nodiscard]] std::optional<std::size_t> builder_of(std::uint64_t id) const {
    const auto& parts = fates.at(id).parts;
    if (parts.size() != 1 || parts.begin()->second != senders_.size()) return std::nullopt;
    return parts.begin()->first;
  }

  static constexpr Span timeout = 3s;
  Time now{};
  std::uint64_t next_id = 0;
  std::map<std::uint64_t, Fate> fates;

 private:
  struct Transfer {
    std::size_t sender;
    std::uint64_t id;
    Span served_at_end;
  };
  struct Target {
    std::optional<Share> share;
    std::deque<Transfer> transfers;
    Span served{};  // the link's time that each transfer has had
    Time updated{};
    std::uint64_t version = 0;
  };

  struct Node final : Links {
    Node(Farm& of, std::size_t place) : farm(of), index(place) {}

    bool try_send(std::size_t builder, Message& message) override {
      if (!is_connected(builder)) return false;
      ++under_way[builder];
      farm.begin(builder, index, number_of(message));
      return true;
    }
    bool has_all_but(std::size_t builder, std::size_t count) override { return under_way[builder] <= count; }
    bool is_connected(std::size_t builder) override { return farm.builders_[builder].share.has_value(); }

    Farm& farm;
    std::size_t index;
    Counters counters;
    Router router{farm.builders_.size(), timeout, {}};
    Shaper shaper{farm.settings_, farm.settings_.senders[index].priority, router, *this, counters};
    std::vector<std::size_t> under_way = std::vector<std::size_t>(farm.builders_.size());
    Time alarm{};
  };

  void every(Span interval, Time first, const std::function<void()>& call) {
    events_.emplace(first, [=, this] {
      call();
      every(interval, first + interval, call);
    });
  }

  /// The end of a transfer wakes its sender here, so the shaper's looks for that are left out.
  void turn(Node& sender) {
    const Time next = sender.shaper.turn(now).part;
    if (next == Time::max() || std::exchange(sender.alarm, next) == next) return;
    events_.emplace(next, [&] { turn(sender); });
  }

  void exchange_heartbeats(Node& sender) {
    for (std::size_t builder = 0; builder < builders_.size(); ++builder) {
      std::optional<Share>& share = builders_[builder].share;
      if (!share) continue;
      share->decide(now);
      sender.router.hear(builder, share->heartbeat(), now);
      if (!share->heartbeat().asks) continue;
      share->hear(sender.index, share->heartbeat().term, sender.router.position_for(builder), now);
      sender.router.note_answered(builder);
    }
    for (const std::size_t builder : sender.router.expire(now)) sender.shaper.forget(builder);
    turn(sender);
  }

  void begin(std::size_t builder, std::size_t sender, std::uint64_t id) {
    Target& target = builders_[builder];
    serve(target);
    target.transfers.push_back({sender, id, target.served + alone});
    Fate& fate = fates.at(id);
    fate.most_at_once = std::max(fate.most_at_once, target.transfers.size());
    fate.delays[sender] = now - fate.published;
    plan_end(builder);
  }

  void serve(Target& target) const {
    if (!target.transfers.empty()) target.served += (now - target.updated) / std::ssize(target.transfers);
    target.updated = now;
  }

  void plan_end(std::size_t builder) {
    Target& target = builders_[builder];
    if (target.transfers.empty()) return;
    const Span left = (target.transfers.front().served_at_end - target.served) * std::ssize(target.transfers);
    events_.emplace(now + std::max(left, Span()), [this, &target, builder, version = ++target.version] {
      if (version != target.version || target.transfers.empty()) return;
      serve(target);
      const Transfer done = target.transfers.front();
      target.transfers.pop_front();
      ++fates.at(done.id).parts[builder];
      target.share->note_frame(done.id);
      --senders_[done.sender].under_way[builder];
      plan_end(builder);
      turn(senders_[done.sender]);
    });
  }

  Session memory_ = open_with({"name=c,type=push,method=bind,address=inproc://none,transport=zeromq"});
  Settings settings_;
  std::mt19937_64 random_{7};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::multimap<Time, std::function<void()>> events_;
  std::vector<Target> builders_;
  std::deque<Node> senders_;
};

std::vector<double> in_turn(std::size_t senders) {
  std::vector<double> priorities(senders);
  std::iota(priorities.begin(), priorities.end(), 0.0);
  return priorities;
}

}  // namespace

TEST_CASE("250 senders agree on 1,500 builders, learn to take turns, and lose only frames of the dead") {
  Farm farm(in_turn(250), 1500);
  const auto dies = [](std::uint64_t builder) { return builder % 10 == 3; };
  const auto leaves = [](std::uint64_t builder) { return builder % 10 == 7; };
  const auto each = [](auto is_one, auto call) {
    for (std::size_t builder = 0; builder < 1500; ++builder) {
      if (is_one(builder)) call(builder);
    }
  };
  const std::uint64_t first = farm.next_id = 1400;
  farm.publish(360);
  const Time death = farm.now;
  each(dies, [&](std::size_t builder) { farm.kill(builder); });
  each(leaves, [&](std::size_t builder) { farm.leave(builder); });
  farm.publish(200);
  each(dies, [&](std::size_t builder) { farm.start(builder); });
  farm.publish(160);
  farm.run_for(8s);

  CHECK(farm.fates.at(first).most_at_once == 250);
  for (std::uint64_t id = first + 240; id < first + 260; ++id) CHECK(farm.fates.at(id).most_at_once <= 2);
  std::size_t lost = 0;
  std::set<std::size_t> substitutes;
  for (const auto& [id, fate] : farm.fates) {
    INFO("frame " << id);
    const std::size_t home = id % 1500;
    const std::optional<std::size_t> builder = farm.builder_of(id);
    if (!builder) {
      ++lost;
      REQUIRE((dies(home) && fate.published <= death));
    } else if (builder != home) {
      substitutes.insert(*builder);
      REQUIRE((dies(home) || leaves(home)));
    }
    if (id + 20 >= farm.next_id) REQUIRE((builder == home) == !leaves(home));
  }
  // Those that were under way: a tenth of the 80 that start within 250 transfers.
  CHECK((lost >= 1 && lost <= 9));
  CHECK(substitutes.size() > 30);
}

TEST_CASE("a part waits for its transfer time, times its priority, times the factor") {
  const double factor = GENERATE(0.0, 1.0, 2.5);
  Farm farm({0, 1, 3}, 16, factor);
  for (int frame = 0; frame < 4; ++frame) {
    farm.publish(1);
    farm.run_for(1s);
  }
  const auto step = std::chrono::duration_cast<Span>(alone * factor);
  const std::vector<Span> expected{0s, step, 3 * step};
  for (std::size_t sender = 0; sender < 3; ++sender)
    CHECK(std::chrono::abs(farm.fates.at(3).delays[sender] - expected[sender]) < 10us);
}

TEST_CASE("by default a quarter of a transfer lies between two senders' parts") {
  Farm farm({0, 1}, 16, Settings().stagger_factor);
  for (int frame = 0; frame < 4; ++frame) {
    farm.publish(1);
    farm.run_for(1s);
  }
  CHECK(std::chrono::abs(farm.fates.at(3).delays[1] - alone * 5 / 4) < 10us);
}

TEST_CASE("senders of equal priority send together") {
  Farm farm({0, 2, 2}, 16);
  for (int frame = 0; frame < 4; ++frame) {
    farm.publish(1);
    farm.run_for(1s);
  }
  const Farm::Fate& fate = farm.fates.at(3);
  CHECK(fate.delays[1] > 0s);
  CHECK(std::chrono::abs(fate.delays[1] - fate.delays[2]) < 10us);
  CHECK(fate.most_at_once == 2);
}

TEST_CASE("builders that join and leave at random cost no frame") {
  Farm farm(in_turn(5), 6);
  std::mt19937 random(GENERATE(1U, 2U, 3U));
  for (int change = 0; change < 20; ++change) {
    const std::size_t builder = random() % 6;
    farm.leave(builder);
    farm.publish(240 + random() % 40);
    farm.kill(builder);
    farm.publish(random() % 200);
    farm.start(builder);
    farm.publish(120 + random() % 40);
  }
  farm.run_for(8s);
  for (const auto& [id, fate] : farm.fates) REQUIRE(farm.builder_of(id));
}
