// What one step of a job costs, at the job's usual size and at ten times that.
#include <sys/resource.h>

#include "drivers/port.hpp"

namespace bench {
namespace {

using namespace shmbroker;

const ChannelOptions over_ring{.link = Link::ring};

/// Each gives the seconds that `count` steps took.
using Job = double (*)(Session& session, std::size_t count);

double open_channels(Session& session, std::size_t count) {
  std::vector<Sender> senders;
  std::vector<Receiver> receivers;
  const auto start = Clock::now();
  for (std::size_t number = 0; number < count; ++number) {
    senders.push_back(session.sender(std::to_string(number), over_ring));
    receivers.push_back(session.receiver(std::to_string(number)));
    send_number(senders.back(), 64, number);
    check_number(number_in(receivers.back().receive().value()), number);
  }
  return seconds_since(start);
}

double send_to_absent_receiver(Session& session, std::size_t count) {
  const auto start = Clock::now();
  for (std::size_t number = 0; number < count; ++number) {
    Sender out = session.sender("reports", over_ring);
    send_number(out, 64, number);
  }
  std::size_t received = 0;
  for (Receiver in = session.receiver("reports"); in.receive();) ++received;
  check_number(received, count);
  return seconds_since(start);
}

double hold_messages(Session& session, std::size_t count) {
  Sender out = session.sender("held", over_ring);
  std::vector<Message> held(count);
  const auto start = Clock::now();
  for (Message& message : held) message = out.allocate(64);
  return seconds_since(start);
}

double open_among_clients(Session& session, std::size_t count) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  std::vector<Session> clients(count);
  for (Session& client : clients) client = Session::open(session.name());
  const auto start = Clock::now();
  for (Session& client : clients) client.sender("status", {.pattern = Pattern::broadcast}).close();
  return seconds_since(start);
}

}  // namespace

Suite scale_suite() {
  struct Kind {
    std::string name;
    Job job;
    std::size_t usual;
  };
  Suite suite{
      .name = "scale", .title = "the cost of one step of a job", .figures = {"us"}, .by_placement = false};
  for (const Kind& kind :
       {Kind{"channels", open_channels, 200}, Kind{"short senders", send_to_absent_receiver, 1000},
        Kind{"held messages", hold_messages, 500'000}, Kind{"clients", open_among_clients, 100}}) {
    for (const std::size_t count : {kind.usual, 10 * kind.usual}) {
      const auto run = [job = kind.job, count] {
        static int runs = 0;
        Session session = Session::open("shmbench-scale-" + std::to_string(++runs), {.size = gib});
        return Figures{{"us", 1e6 * job(session, count) / static_cast<double>(count)}};
      };
      suite.cases.push_back({.name = std::to_string(count) + " " + kind.name, .unpinned = run});
    }
    suite.ratios.push_back({suite.cases.back().name, suite.cases.rbegin()[1].name, std::nullopt, 2});
  }
  return suite;
}

}  // namespace bench
