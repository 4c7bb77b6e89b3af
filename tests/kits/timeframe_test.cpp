// Time frame building with real processes and sockets. This process is the consumer.
#include <csignal>
#include <future>
#include <set>

#include "support/child.hpp"
#include "topology.hpp"

using namespace testing;
using namespace timeframe;

namespace {

struct Reader {
  Daemon daemon;
  Session session = Session::open("timeframe", {.size = 256 * mib});
  Receiver in = session.receiver("frames");
  std::set<std::uint64_t> whole;

  Frame next() { return Frame(in.try_receive(patience).value()); }

  /// Takes frames until `holds`, and none twice.
  void take_until(const std::function<bool()>& holds) {
    REQUIRE(eventually([&] {
      while (Result<Message> message = in.try_receive(0s))
        REQUIRE(whole.insert(Frame(std::move(*message)).id()).second);
      return holds();
    }));
  }

  /// Until that many newer ones in a row have come.
  void take_run(std::uint64_t count) {
    const std::uint64_t from = whole.empty() ? 0 : *whole.rbegin() + 1;
    take_until([&] {
      return !whole.empty() && *whole.rbegin() + 1 >= from + count &&
             static_cast<std::uint64_t>(
                 std::distance(whole.lower_bound(*whole.rbegin() + 1 - count), whole.end())) == count;
    });
  }

  /// Until every builder has ended.
  void take_rest() {
    for (Result<Message> message = Status::timeout; (message = in.try_receive(patience));)
      REQUIRE(whole.insert(Frame(std::move(*message)).id()).second);
  }
};

/// A sampler that runs until it is told, with 3 senders and 3 builders.
struct Running : Reader {
  Site site;
  std::vector<std::unique_ptr<Process>> senders;
  std::vector<std::unique_ptr<Process>> builders;
  std::unique_ptr<Process> sampler = site.start("sampler");
  std::string ledger;

  explicit Running(const std::string& keys) : site(3, 3, keys, R"("rate": 40, "part_size": "64KiB")") {
    for (std::size_t index = 0; index < 3; ++index) {
      senders.push_back(site.start("sender", index));
      builders.push_back(site.start("builder", index));
    }
    take_run(12);
  }

  void await_log(const std::string& part) {
    take_until([&] { return senders[0]->errors().find(part) != std::string::npos; });
  }

  void finish() {
    sampler->signal(SIGINT);
    take_rest();
    ledger = sampler->read_all();
    INFO(ledger + sampler->errors());
    CHECK(sampler->wait() == 0);
    for (const auto& sender : senders) {
      const std::string report = sender->read_all();
      const bool has_lost = total(report, "parts_unrouted") + total(report, "parts_undelivered") != 0;
      CHECK(sender->wait() == (has_lost ? 1 : 0));
      CHECK((!has_lost || total(ledger, "frames_built") < total(ledger, "frames_sent")));
    }
    for (const auto& builder : builders) CHECK(builder->wait() == 0);
    CHECK(total(ledger, "frames_sent") == total(ledger, "frames_built") + total(ledger, "frames_incomplete") +
                                              total(ledger, "frames_dropped"));
    CHECK(accounts_are_zero("timeframe"));
  }
};

/// A builder of this process.
struct Building {
  Builder builder;
  std::future<void> done = std::async(std::launch::async, [this] { builder.run(); });

  explicit Building(const Site& site) : builder(site.topology(), 0) {}
  ~Building() { builder.stop(); }

  [[nodiscard]] bool reaches(Count which, std::uint64_t count) const {
    return eventually([&] { return builder.counter(which) == count; });
  }
};

/// Speaks for both senders of a topology with one builder, and keeps to no rule.
class Impostor {
 public:
  explicit Impostor(const Site& site)
      : session_(open_with(
            {"name=c,type=push,method=connect,transport=zeromq,address=" + site.builder_address(0)})) {}

  static std::string note(std::uint64_t kind, std::uint64_t sender, Numbers values = {},
                          std::uint64_t senders = 2) {
    values.insert(values.begin(), {0x73686d7466010000 | kind, senders << 32U | 1U, sender});
    return {reinterpret_cast<const char*>(values.data()), values.size() * 8};
  }
  void send(const Words& pieces) { out_.send(message_of(session_, pieces)); }
  void send_part(std::uint64_t sender, std::uint64_t id, std::size_t size = 4) {
    send({note(1, sender, {id}), std::string(size, 'x')});
  }
  void end() {
    for (const std::uint64_t sender : {0U, 1U}) send({note(3, sender)});
  }

 private:
  Session session_;
  Sender out_ = session_.sender("c");
};

}  // namespace

TEST_CASE("parts on any transport become whole frames in shared memory") {
  const std::string transport = GENERATE("zeromq", "ofi", "nanomsg", "shmem");
  INFO(transport);
  SKIP_UNLESS(has_plugin(transport), "this build lacks a plugin");
  Reader consumer;
  const Site site(2, 1, std::string(patient) + R"("transport": ")" + transport + "\",");
  Building building(site);
  PartSender plain(site.topology(), 0);
  PartSender pieced(site.topology(), 1);
  for (std::uint64_t id = 100; id < 130; id += 3) {
    CHECK(plain.send(id, numbered(plain.allocate(mib), id)));
    std::array pieces{numbered(pieced.allocate(64), id + 1),
                      numbered(consumer.session.allocate(8 * kib), id + 2)};
    CHECK(pieced.send(id, Message::join(pieces)));
    Frame frame = consumer.next();
    CHECK(frame.id() == id);
    CHECK(frame.missing().empty());
    REQUIRE(frame.part(0).size() == 1);
    REQUIRE(frame.part(1).size() == 2);
    CHECK(Numbers{number_in(frame.part(0)[0]), number_in(frame.part(1)[0]), number_in(frame.part(1)[1])} ==
          numbers(id, 3));
    CHECK(std::move(frame).take());
    CHECK(ERROR_OF(frame.part(0)).errc() == Errc::closed);  // NOLINT(bugprone-use-after-move)
  }
  plain.close();
  pieced.close();
  CHECK(consumer.in.try_receive(patience).status() == Status::end_of_stream);
  building.done.get();
  CHECK(building.builder.counter(Count::frames_built) == 10);
  CHECK((building.builder.counter(Count::copied_bytes) == 0) == (transport == "ofi" || transport == "shmem"));
  CHECK(accounts_are_zero("timeframe"));
}

TEST_CASE("building goes on when a builder and a sender are killed and restarted") {
  const std::string transport = GENERATE("zeromq", "ofi");
  INFO(transport);
  SKIP_UNLESS(has_plugin(transport), "this build lacks a plugin");
  Running run(R"("heartbeat_timeout_ms": 2000, "frame_timeout_ms": 3000, "transport": ")" + transport +
              "\",");
  run.builders[1]->kill();
  run.await_log("is silent");
  run.take_run(12);
  run.builders[1] = run.site.start("builder", 1);
  run.await_log("takes frames from");
  run.take_run(12);

  run.senders[2]->kill();
  run.take_until([&] { return run.builders[0]->errors().find("lacks sender 2") != std::string::npos; });
  run.senders[2] = run.site.start("sender", 2);
  run.take_run(12);
  run.finish();
  INFO(run.ledger);
  CHECK(total(run.builders[1]->read_all(), "frames_built") >= 4);
  CHECK(total(run.ledger, "frames_incomplete") >= 1);
  // The killed builder may have delivered frames whose reports died with it.
  CHECK(run.whole.size() >= total(run.ledger, "frames_built"));
  CHECK(run.whole.size() <= total(run.ledger, "frames_built") + total(run.ledger, "frames_dropped"));
}

TEST_CASE("a builder that is stopped and started again costs no frame") {
  Running run(R"("heartbeat_timeout_ms": 4000, "frame_timeout_ms": 60000,)");
  run.builders[1]->signal(SIGTERM);
  run.await_log("leaves before frame");
  run.take_until([&] { return inspect("timeframe").clients.size() == 3; });
  CHECK(run.builders[1]->wait() == 0);
  run.builders[1] = run.site.start("builder", 1);
  run.await_log("takes frames from");
  run.take_run(12);
  run.finish();
  CHECK(total(run.ledger, "frames_built") == total(run.ledger, "frames_sent"));
  CHECK(run.whole.size() == total(run.ledger, "frames_sent"));
}

TEST_CASE("a sender that runs ahead waits for the others, and a small builder loses no frame") {
  const std::string transport = GENERATE("zeromq", "ofi");
  SKIP_UNLESS(has_plugin(transport), "this build lacks a plugin");
  Reader consumer;
  const Site site(2, 1, patient + (R"("builder_memory": "1MiB", "transport": ")" + transport) + "\",");
  Building building(site);
  PartSender early(site.topology(), 0);
  PartSender late(site.topology(), 1);
  for (std::uint64_t id = 0; id < 100; ++id) early.send(id, numbered(early.allocate(128 * kib), id));
  REQUIRE(building.reaches(Count::parts_received, 4));
  for (std::uint64_t id = 0; id < 100; ++id) {
    if (id != 50) late.send(id, numbered(late.allocate(128 * kib), id));
  }
  for (std::uint64_t id = 0; id < 100; id += id == 49 ? 2 : 1) REQUIRE(consumer.next().id() == id);
  early.close();
  late.close();
  building.done.get();
  CHECK(building.builder.counter(Count::frames_incomplete) == 1);
}

TEST_CASE("a frame does not time out while its sender is held back by another builder") {
  Reader consumer;
  const Site site(2, 2, R"("heartbeat_timeout_ms": 60000, "frame_timeout_ms": 1000, "buffer_size": "2MiB",)");
  const auto stalled = site.start("builder", 1);
  Building building(site);
  PartSender small(site.topology(), 0);
  PartSender large(site.topology(), 1);
  const auto send_all = [](PartSender& sender, std::size_t size, std::uint64_t first, std::uint64_t end) {
    for (std::uint64_t id = first; id < end; ++id) sender.send(id, sender.allocate(size));
  };
  send_all(small, 8, 0, 2);
  send_all(large, 8, 0, 2);
  consumer.take_until([&] { return consumer.whole.size() == 2; });

  stalled->stop();
  send_all(small, 8, 2, 60);
  auto sending = std::async(std::launch::async, [&] { send_all(large, mib, 2, 60); });
  const auto end = std::chrono::steady_clock::now() + 2500ms;  // more than two time-outs of a frame
  consumer.take_until([&] { return std::chrono::steady_clock::now() > end; });
  CHECK(building.builder.counter(Count::frames_incomplete) == 0);
  stalled->resume();
  consumer.take_until([&] { return consumer.whole.size() == 60; });
}

TEST_CASE("a frame does not time out while consumers hold the memory that its parts need") {
  const std::string transport = GENERATE("zeromq", "ofi");
  SKIP_UNLESS(has_plugin(transport), "this build lacks a plugin");
  Reader consumer;
  const Site site(
      2, 1, R"("heartbeat_timeout_ms": 60000, "frame_timeout_ms": 1000, "transport": ")" + transport + "\",");
  Message kept = consumer.session.allocate(226 * mib);  // which leaves room for one part
  Building building(site);
  PartSender first(site.topology(), 0);
  PartSender second(site.topology(), 1);
  for (PartSender* sender : {&first, &second}) sender->send(0, sender->allocate(16 * mib));
  REQUIRE(building.reaches(Count::parts_received, 1));
  CHECK(consumer.in.try_receive(2s).status() == Status::timeout);
  CHECK(building.builder.counter(Count::frames_incomplete) == 0);
  kept.reset();
  CHECK(consumer.next().missing().empty());
}

TEST_CASE("a builder says when it has no consumer, and hands over what it has once one comes") {
  const Daemon daemon;
  const Site site(1, 1, R"("heartbeat_timeout_ms": 1000, "frame_timeout_ms": 60000,)");
  const auto builder = site.start("builder");
  PartSender sender(site.topology(), 0);
  for (std::uint64_t id = 0; id < 20; ++id) sender.send(id, sender.allocate(8));
  REQUIRE(eventually([&] { return builder->errors().find("waiting for a consumer") != std::string::npos; }));
  Receiver in = Session::open("timeframe").receiver("frames");
  for (std::uint64_t id = 0; id < 20; ++id) REQUIRE(Frame(in.try_receive(patience).value()).id() == id);
  sender.close();
  CHECK(builder->wait() == 0);
}

TEST_CASE("a frozen builder is passed over, and takes frames again when it thaws") {
  Running run(R"("heartbeat_timeout_ms": 2000, "frame_timeout_ms": 3000,)");
  run.builders[2]->stop();
  run.await_log("is silent");
  run.take_run(12);
  run.builders[2]->signal(SIGCONT);
  run.await_log("takes frames from");
  run.take_run(12);
  run.finish();
  CHECK(run.whole.size() >= total(run.ledger, "frames_built"));
}

TEST_CASE("late, duplicate and malformed parts are counted and discarded") {
  Reader consumer;
  const Site site(2, 1, patient);
  Building building(site);
  Impostor impostor(site);
  impostor.send_part(0, 5);
  impostor.send_part(0, 5, 9);
  impostor.send({"GET / HTTP/1.1"});
  impostor.send({Impostor::note(1, 1, {5})});
  impostor.send({Impostor::note(1, 1), "no id"});
  impostor.send({Impostor::note(1, 2, {5}), "no such sender"});
  impostor.send({Impostor::note(1, 1, {5}, 3), "another topology"});
  impostor.send_part(1, 5);
  impostor.send_part(1, 5);
  impostor.end();
  CHECK(consumer.next().part(0)[0].size() == 4);
  building.done.get();
  CHECK(building.builder.counter(Count::parts_received) == 2);
  CHECK(building.builder.counter(Count::parts_duplicate) == 1);
  CHECK(building.builder.counter(Count::parts_malformed) == 5);
  CHECK(building.builder.counter(Count::parts_late) == 1);
}

TEST_CASE("a frame that times out is dropped, or delivered with what it lacks") {
  const bool delivers = GENERATE(false, true);
  Reader consumer;
  const Site site(
      2, 1,
      R"("frame_timeout_ms": 50, "incomplete": ")" + std::string(delivers ? "deliver" : "drop") + "\",");
  Building building(site);
  Impostor impostor(site);
  impostor.send_part(1, 7);
  REQUIRE(building.reaches(Count::frames_incomplete, 1));
  impostor.send_part(0, 7);
  impostor.end();
  if (delivers) CHECK(consumer.next().missing() == std::vector<std::size_t>{0});
  CHECK(consumer.in.try_receive(patience).status() == Status::end_of_stream);
  CHECK(building.builder.counter(Count::parts_late) == 1);
}

TEST_CASE("partial frames cannot fill a builder's memory") {
  const std::string bound = GENERATE(R"("frames_in_progress": 4,)", R"("builder_memory": "16MiB",)", "");
  Reader consumer;
  const Site site(2, 1, patient + bound);
  Building building(site);
  Impostor impostor(site);
  for (std::uint64_t id = 0; id < 100; ++id) impostor.send_part(0, id, 4 * mib);
  impostor.send_part(1, 99);
  impostor.end();
  CHECK(consumer.next().id() == 99);
  building.done.get();
  CHECK(building.builder.counter(Count::frames_incomplete) == 99);
  CHECK(building.builder.counter(Count::peak_bytes) <= (bound.empty() ? 132 : 20) * mib);
}

TEST_CASE("a sender whose buffer is full drops and counts, or waits") {
  const bool drops = GENERATE(true, false);
  Reader consumer;
  const Site site(
      1, 1,
      std::string(patient) + R"("buffer_size": "2MiB", "when_full": ")" + (drops ? "drop" : "block") + "\",");
  PartSender sender(site.topology(), 0);
  const auto send = [&](std::uint64_t id) { return sender.send(id, numbered(sender.allocate(mib), id)); };
  CHECK((send(0) && send(1)));
  std::future<bool> third = std::async(std::launch::async, send, 2);
  if (drops) third.wait();
  Building building(site);
  CHECK(third.get() == !drops);
  for (std::uint64_t id = 0; id < (drops ? 2 : 3); ++id) CHECK(consumer.next().id() == id);
  sender.close();
  building.done.get();
  CHECK(sender.counter(Count::parts_overflowed) == (drops ? 1 : 0));
  CHECK(sender.counter(Count::peak_bytes) == 2 * mib);
}

TEST_CASE("a sender refuses what it cannot send, and the part stays the caller's") {
  const Site site(1, 1, R"("max_part_size": 100, "heartbeat_timeout_ms": 300, "frame_timeout_ms": 10,)");
  PartSender sender(site.topology(), 0);
  CHECK_HAS(ERROR_OF(sender.allocate(101)).what(), "max_part_size is 100");
  CHECK(ERROR_OF(sender.send(1, Message())).errc() == Errc::invalid_argument);
  sender.send(5, sender.allocate(8));
  Message part = sender.allocate(8);
  CHECK_HAS(ERROR_OF(sender.send(5, std::move(part))).what(), "ids must rise");
  CHECK(part.size() == 8);
  CHECK_HAS(ERROR_OF(Frame(sender.allocate(8))).what(), "no time frame");
  sender.close();
  CHECK(sender.counter(Count::parts_unrouted) == 1);
  CHECK(ERROR_OF(sender.send(6, std::move(part))).errc() == Errc::closed);
}

TEST_CASE("an interrupt ends a sender's wait for room") {
  const Site site(1, 1, R"("buffer_size": 8,)");
  PartSender sender(site.topology(), 0);
  sender.send(0, sender.allocate(8));
  auto waiting = std::async(std::launch::async, [&, part = sender.allocate(8)]() mutable {
    return ERROR_OF(sender.send(1, std::move(part))).errc();
  });
  sender.interrupt();
  CHECK(waiting.get() == Errc::interrupted);
}

TEST_CASE("a forked child's copy of a part sender is inert") {
  const Site site(1, 1, R"("frame_timeout_ms": 50, "heartbeat_timeout_ms": 400,)");
  PartSender sender(site.topology(), 0);
  CHECK(in_child([&] {
          require(ERROR_OF(sender.close()).errc() == Errc::forked, "it has closed");
          sender.interrupt();
          const PartSender gone = std::move(sender);
        }) == "ok");
  CHECK(sender.send(0, sender.allocate(8)));
}
