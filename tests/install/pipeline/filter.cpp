// Turns each number n into 2n + 1, in place, and broadcasts it.
#include <cstdint>
#include <utility>

#include <shmbroker/shmbroker.hpp>

int main() {
  using namespace shmbroker;
  Session session = Session::open("pipeline");
  Receiver in = session.receiver("raw");  // untyped, since a Consumer's slots are read-only
  Sender out = session.sender("filtered", {.pattern = Pattern::broadcast});
  out.wait_for_receivers(2);  // the sink and the monitor: one that opened late would never see the end

  Result<Message> message = in.receive();
  for (; message; message = in.receive()) {
    Slot<std::uint64_t> number(std::move(*message));
    *number = 2 * *number + 1;
    out.send(std::move(number.message()));
  }
  if (message.status() == Status::end_of_stream) return 0;
  out.abort();
  return 1;
}
