// Watches the filter's output, and drops what it is too slow for.
#include <cstdint>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

int main() {
  using namespace shmbroker;
  Session session = Session::open("pipeline");
  Receiver in = session.receiver("filtered", {.pattern = Pattern::broadcast, .lossy = true});

  std::uint64_t seen = 0;
  Result<Message> message = in.receive();
  for (; message; message = in.receive()) ++seen;
  std::cout << "monitor: saw " << seen << ", missed " << in.missed() << '\n';
  return message.status() == Status::end_of_stream ? 0 : 1;
}
