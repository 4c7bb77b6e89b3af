// Sending 2^32 messages would take minutes, so this writes the send orders of a long run into the tickets.
#include <bit>
#include <sstream>

#include "proto/tickets.hpp"
#include "support/fixture.hpp"

namespace {

/// This process's own mapping of it.
shmbroker::proto::Control writable_control() {
  std::istringstream maps(testing::read_file("/proc/self/maps"));
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:shmbroker-control") != std::string::npos && line.find(" rw-s ") != std::string::npos)
      return shmbroker::proto::Control(std::bit_cast<std::byte*>(std::stoull(line, nullptr, 16)));
  }
  throw std::runtime_error("this process has no session open");
}

}  // namespace

TEST_CASE("redelivered and inherited messages keep their order however long the run") {
  using namespace testing;
  Fixture test;
  Sender out = test.sender({.redeliver = 1});
  Actor first({"open", "receiver"});
  Actor second({"open", "receiver"});
  send_numbers(out, 0, 12);

  // A library that keeps 32 bits has them wrap among these messages. Ours may have them wrap between any two.
  const bool is_long = GENERATE(true, false);
  const proto::Control control = writable_control();
  for (proto::TicketId id = 0, left = 12; left != 0; ++id) {
    proto::Ticket& ticket = control.ticket(id);
    if (proto::state_of(ticket).phase != proto::Phase::sent) continue;
    const std::uint64_t number = proto::send_order(ticket);
    proto::set_place_and_order(ticket, proto::journal_place(ticket),
                               is_long ? number * 3'000'000'001 : number - 3);
    if (!is_long) ticket.shares = 12345;
    --left;
  }
  for (Actor* worker : {&first, &second}) {
    worker->tell("take count=3");
    worker->tell("share");
  }
  for (Actor* worker : {&first, &second}) worker->kill();
  Receiver in = test.receiver();
  CHECK(receive_numbers(in, 12) == numbers(0, 12));
}
